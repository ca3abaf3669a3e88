//! Encrypts a private record's text inside its audit entry. Partners can fetch every entry's bytes to
//! verify the log, so hiding the text only when it is shown would not be enough.

use chancery_proto::audit::Entry;
use ring::aead::{Aad, CHACHA20_POLY1305, LessSafeKey, Nonce, UnboundKey};
use serde_json::{Map, Value};

use crate::access::InternalKey;

const SALT_BYTES: usize = 16;

/// The key of one entry. It can be handed out with that entry, and opens no other.
pub struct InputsKey(pub [u8; 32]);

impl InputsKey {
    /// `None` if `entry` has no private inputs.
    pub fn derive(internal_key: &InternalKey, entry: &Entry) -> Option<Self> {
        Some(Self::from_salt(internal_key, entry.private_inputs.get(..SALT_BYTES)?))
    }

    fn from_salt(internal_key: &InternalKey, salt: &[u8]) -> Self {
        Self(internal_key.sign("audit private inputs", salt).into())
    }

    /// Merges the private inputs into `entry.inputs`. Returns false, and changes nothing, if this is not its key.
    pub fn reveal_inputs(&self, entry: &mut Entry) -> bool {
        let decrypt_inputs = || {
            let mut ciphertext = entry.private_inputs.get(SALT_BYTES..)?.to_vec();
            let (cipher, nonce) = self.create_cipher();
            let plaintext = cipher.open_in_place(nonce, Aad::empty(), &mut ciphertext).ok()?;
            let mut inputs: Map<String, Value> = serde_json::from_str(&entry.inputs).ok()?;
            inputs.extend(serde_json::from_slice::<Map<String, Value>>(plaintext).ok()?);
            Some(Value::Object(inputs).to_string())
        };
        decrypt_inputs().map(|inputs| entry.inputs = inputs).is_some()
    }

    /// Each key encrypts one message, so the nonce is constant.
    fn create_cipher(&self) -> (LessSafeKey, Nonce) {
        let key = UnboundKey::new(&CHACHA20_POLY1305, &self.0).expect("the key has 32 bytes");
        (LessSafeKey::new(key), Nonce::assume_unique_for_key([0; 12]))
    }
}

/// The value for `Entry::private_inputs`: a random salt, then the ciphertext of `inputs`.
pub(super) fn encrypt_inputs(internal_key: &InternalKey, inputs: Map<String, Value>) -> Vec<u8> {
    let salt: [u8; SALT_BYTES] = rand::random();
    let (cipher, nonce) = InputsKey::from_salt(internal_key, &salt).create_cipher();
    let mut buffer = Value::Object(inputs).to_string().into_bytes();
    cipher
        .seal_in_place_append_tag(nonce, Aad::empty(), &mut buffer)
        .expect("the inputs are bounded");
    [&salt[..], &buffer].concat()
}

//! Secrets: the key by which Chancery's processes know each other, and bearer tokens.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};

use crate::{Error, Result};

const SHORTEST_KEY: usize = 32;

/// 256 random bits as text.
pub fn new_secret() -> String {
    BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 32]>())
}

/// A fast hash is enough, since secrets are random and not chosen by people.
pub fn hash_secret(secret: &str) -> [u8; 32] {
    blake3::hash(secret.as_bytes()).into()
}

#[derive(Clone)]
pub struct InternalKey([u8; 32]);

impl InternalKey {
    pub fn new(secret: &str) -> Result<Self> {
        if secret.len() < SHORTEST_KEY {
            return Err(Error::invalid(format!(
                "The internal key needs at least {SHORTEST_KEY} characters."
            )));
        }
        Ok(Self(blake3::derive_key("chancery internal key v1", secret.as_bytes())))
    }

    /// A signature made for one `purpose` is worthless for any other.
    pub fn sign(&self, purpose: &str, message: &[u8]) -> blake3::Hash {
        blake3::Hasher::new_keyed(&self.0)
            .update(purpose.as_bytes())
            .update(&[0])
            .update(message)
            .finalize()
    }

    /// The message behind its signature.
    pub fn seal(&self, purpose: &str, message: &[u8]) -> Vec<u8> {
        [self.sign(purpose, message).as_bytes(), message].concat()
    }

    pub fn unseal<'a>(&self, purpose: &str, sealed: &'a [u8]) -> Option<&'a [u8]> {
        let (signature, message) = sealed.split_first_chunk::<32>()?;
        // `Hash` compares in constant time.
        (self.sign(purpose, message) == *signature).then_some(message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seal_holds_only_for_its_key_purpose_and_bytes() {
        let key = InternalKey::new(&new_secret()).unwrap();
        let mut sealed = key.seal("one", b"text");
        assert_eq!(key.unseal("one", &sealed), Some(&b"text"[..]));
        assert_eq!(key.unseal("other", &sealed), None);
        assert_eq!(InternalKey::new(&new_secret()).unwrap().unseal("one", &sealed), None);
        sealed[33] ^= 1;
        assert_eq!(key.unseal("one", &sealed), None);
    }
}

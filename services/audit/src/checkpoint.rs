//! A tree's size and root as a signed note (c2sp.org/tlog-checkpoint). An extension line holds the
//! verifier's key, so that one saved file is all it takes to check a log.

use base64::{Engine, prelude::BASE64_STANDARD};
use chancery_runtime::{Error, Result, access::InternalKey};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use sha2::{Digest, Sha256};

use crate::merkle::Hash;

const ED25519_NOTE: u8 = 1;

#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub origin: String,
    pub size: u64,
    pub root: Hash,
    pub public_key: Vec<u8>,
}

/// Derived from the firm's key, and so never in the database that it vouches for.
pub struct Signer(Ed25519KeyPair);

impl Signer {
    pub fn new(key: &InternalKey) -> Result<Self> {
        Ed25519KeyPair::from_seed_unchecked(key.sign("audit checkpoint key", &[]).as_bytes())
            .map(Self)
            .map_err(Error::internal)
    }

    pub fn public_key(&self) -> &[u8] {
        self.0.public_key().as_ref()
    }

    pub fn sign(&self, origin: &str, size: u64, root: Hash) -> String {
        let checkpoint =
            Checkpoint { origin: origin.into(), size, root, public_key: self.public_key().into() };
        let text = checkpoint.text();
        let signature = [&checkpoint.key_id(), self.0.sign(text.as_bytes()).as_ref()].concat();
        format!("{text}\n— {origin} {}\n", BASE64_STANDARD.encode(signature))
    }
}

impl Checkpoint {
    fn key_id(&self) -> [u8; 4] {
        let hash = Sha256::new()
            .chain_update(&self.origin)
            .chain_update([b'\n', ED25519_NOTE])
            .chain_update(&self.public_key)
            .finalize();
        [hash[0], hash[1], hash[2], hash[3]]
    }

    /// As c2sp.org/signed-note spells it.
    pub fn verifier_key(&self) -> String {
        format!(
            "{}+{:08x}+{}",
            self.origin,
            u32::from_be_bytes(self.key_id()),
            BASE64_STANDARD.encode([&[ED25519_NOTE], &self.public_key[..]].concat())
        )
    }

    fn text(&self) -> String {
        format!(
            "{}\n{}\n{}\nkey {}\n",
            self.origin,
            self.size,
            BASE64_STANDARD.encode(self.root),
            self.verifier_key()
        )
    }

    /// Fails unless the note is signed by the key that it names. Other signatures, such as a witness's, are passed over.
    pub fn open(note: &str) -> Result<Self> {
        let lines: Vec<_> =
            note.trim_start_matches('\u{feff}').trim().lines().map(str::trim_end).collect();
        let parsed = || {
            let [origin, size, root, key, "", ..] = lines[..] else { return None };
            let public_key =
                BASE64_STANDARD.decode(key.splitn(3, '+').nth(2)?).ok()?.get(1..)?.to_vec();
            Some(Self {
                origin: origin.into(),
                size: size.parse().ok()?,
                root: BASE64_STANDARD.decode(root).ok()?.try_into().ok()?,
                public_key,
            })
        };
        let checkpoint = parsed().ok_or_else(|| {
            Error::invalid("This is not a checkpoint, as `chancery audit checkpoint` prints one.")
        })?;
        let signatures = lines[5..]
            .iter()
            .filter_map(|line| BASE64_STANDARD.decode(line.rsplit(' ').next()?).ok());
        let (key, text) =
            (UnparsedPublicKey::new(&ED25519, &checkpoint.public_key), checkpoint.text());
        let is_signed = signatures.into_iter().any(|it| {
            it.strip_prefix(&checkpoint.key_id())
                .is_some_and(|it| key.verify(text.as_bytes(), it).is_ok())
        });
        is_signed.then(|| checkpoint.clone()).ok_or_else(|| {
            Error::invalid("The checkpoint's signature does not fit it, so it has been changed.")
        })
    }
}

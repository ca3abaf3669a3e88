//! The rules for passwords.

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use chancery_runtime::{Error, Result, actor::off_thread, clock};
use tokio::sync::{Semaphore, SemaphorePermit};
use tonic::Code;

const SHORTEST: usize = 12;
const LONGEST: usize = 500;
const FREE_TRIES: i64 = 5;
const FIRST_WAIT: i64 = 15 * clock::SECOND;
const LONGEST_WAIT: i64 = 900 * clock::SECOND;

/// Each hash takes 19 MB and a core, and strangers may ask for them.
static HASHING: Semaphore = Semaphore::const_new(1);
static WAITING: Semaphore = Semaphore::const_new(64);

fn too_many(message: String) -> Error {
    Error::new(Code::ResourceExhausted, "TOO_MANY_TRIES", message)
}

pub fn place_in_line() -> Result<SemaphorePermit<'static>> {
    WAITING
        .try_acquire()
        .map_err(|_| too_many("Many people are signing in. Try again in a moment.".into()))
}

async fn in_turn<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let turn = HASHING.acquire().await.map_err(Error::internal)?;
    off_thread(move || {
        let _turn = turn;
        work()
    })
    .await
}

pub async fn hash(password: String, email: &str) -> Result<String> {
    let is_guessable = password.to_lowercase().contains(email)
        || password.chars().collect::<std::collections::HashSet<_>>().len() < 5;
    if !(SHORTEST..=LONGEST).contains(&password.chars().count()) {
        return Err(Error::invalid(format!(
            "Choose a password of {SHORTEST} to {LONGEST} characters. A few unrelated words work well."
        )));
    } else if is_guessable {
        return Err(Error::invalid(
            "That password is too easy to guess. A few unrelated words work well.",
        ));
    }
    in_turn(move || {
        Ok(Argon2::default()
            .hash_password(password.as_bytes())
            .map_err(Error::internal)?
            .to_string())
    })
    .await
}

/// Takes as long when there is no hash to compare with.
pub async fn is_right(password: String, hash: Option<String>) -> Result<bool> {
    in_turn(move || match hash {
        Some(hash) => Ok(Argon2::default()
            .verify_password(
                password.as_bytes(),
                &PasswordHash::new(&hash).map_err(Error::internal)?,
            )
            .is_ok()),
        None => Argon2::default()
            .hash_password(password.as_bytes())
            .map(|_| false)
            .map_err(Error::internal),
    })
    .await
}

/// After a few wrong tries, the wait doubles with each.
pub fn check_pace(tries: i64, last_at: i64) -> Result<()> {
    let wait = if tries < FREE_TRIES {
        0
    } else {
        (FIRST_WAIT << (tries - FREE_TRIES).min(10)).min(LONGEST_WAIT)
    };
    match last_at + wait - clock::now() {
        left if left > 0 && wait > 0 => Err(too_many(format!(
            "There were too many wrong tries. Wait {} seconds, or ask an admin for a new invitation.",
            left / clock::SECOND + 1
        ))),
        _ => Ok(()),
    }
}

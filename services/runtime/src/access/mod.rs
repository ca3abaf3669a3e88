//! Who is calling, and what they may do.

mod caller;
mod identify;
mod key;
mod link;
mod roster;

pub(crate) use self::identify::about_call;
pub use self::{
    caller::{Caller, Person},
    identify::{Identity, Refusal, bearer_token, signed},
    key::{InternalKey, hash_secret, new_secret},
    roster::Roster,
};

//! An event's way from a call to the audit log: drafted, kept in the outbox, relayed, confirmed.

mod backlog;
mod draft;
mod inputs;
pub(crate) mod nats;
pub(crate) mod outbox;
mod private_inputs;
mod refusals;

pub(crate) use self::refusals::RefusalCounter;
pub use self::{
    draft::Draft, inputs::take_private_inputs, nats::check_nats, private_inputs::InputsKey,
};

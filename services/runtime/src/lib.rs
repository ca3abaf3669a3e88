//! What every service stands on. A service opens a [`Store`], mounts its generated server on the
//! process's [`Node`], and from then on gets only calls that are identified, admitted, validated
//! and audited (see `stack.rs`).

pub mod access;
pub mod actor;
pub mod audit;
mod call;
pub mod clock;
pub mod contract;
mod error;
pub mod https;
mod limiter;
pub mod metrics;
mod node;
pub mod paging;
mod readiness;
mod replicas;
pub mod serve;
pub mod settings;
mod stack;
pub mod store;
pub mod text;
pub mod tls;
pub mod trace;
pub mod transport;
mod vitals;

pub use access::Caller;
pub use call::{Call, Reply};
pub use error::{Error, Result};
pub use limiter::{ConcurrencyLimiter, Permit};
pub use node::{Limits, Node, NodeConfig, USUAL_ADDRESS};
pub use store::Store;

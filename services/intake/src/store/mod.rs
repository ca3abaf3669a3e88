//! All of the service's SQL.

pub mod accuracy;
pub mod aliases;
pub mod case_documents;
pub mod documents;
pub mod items;
pub mod pending_blobs;
pub mod queue;
pub mod recheck;
pub mod search;

//! Keeps a read-only call from opening a write transaction, by any method of the store.

use crate::{Error, Result};

tokio::task_local! {
    /// The action of the read-only call that this task is serving, if any.
    static READ_ONLY_ACTION: Option<&'static str>;
}

/// Runs `handler`. With a `read_only_action`, its writes fail.
pub(crate) async fn guard_writes<T>(
    read_only_action: Option<&'static str>,
    handler: impl Future<Output = T>,
) -> T {
    READ_ONLY_ACTION.scope(read_only_action, handler).await
}

/// For a write that has no `Call` to say whether it is allowed.
pub(super) fn check_task_may_write() -> Result<()> {
    READ_ONLY_ACTION.try_get().ok().flatten().map_or(Ok(()), |action| Err(write_refused(action)))
}

pub(super) fn write_refused(action: &str) -> Error {
    Error::internal(format!("the read-only call {action} tried to open a write transaction"))
}

//! Read-your-writes for a move. The tasks and intake services poll for moves, so this service calls neither.

use std::time::Duration;

use chancery_runtime::Store;
use tokio::time::{sleep, timeout};

use crate::store;

const FOLLOWER_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(25);

/// Returns whether every follower applied the moves of `case_id` within `FOLLOWER_TIMEOUT`.
pub async fn wait_for_followers(store: &Store, case_id: i64) -> bool {
    let applied = async {
        while !store::moves::is_applied(store, case_id).await.unwrap_or(false) {
            sleep(POLL_INTERVAL).await;
        }
    };
    timeout(FOLLOWER_TIMEOUT, applied).await.is_ok()
}

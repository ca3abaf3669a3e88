//! After a run of failures, calls are refused at once, and one now and then is let through to try.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const FAILURES: u32 = 5;
const REST: Duration = Duration::from_secs(2);

/// The failures in a row, and when the last call was let through or failed.
#[derive(Default)]
pub struct Breaker(Mutex<(u32, Option<Instant>)>);

impl Breaker {
    pub fn is_open(&self) -> bool {
        self.0.lock().0 >= FAILURES
    }

    pub fn lets_through(&self) -> bool {
        let (failures, last) = &mut *self.0.lock();
        if *failures < FAILURES {
            return true;
        }
        last.take_if(|last| last.elapsed() >= REST).map(|_| *last = Some(Instant::now())).is_some()
    }

    pub fn note(&self, has_failed: bool) {
        let mut state = self.0.lock();
        *state =
            if has_failed { (state.0.saturating_add(1), Some(Instant::now())) } else { (0, None) };
    }
}

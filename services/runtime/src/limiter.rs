//! A semaphore that is fair between users and sheds load instead of letting a queue grow.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::oneshot,
    time::{Instant, timeout},
};

use crate::{Error, Result};

/// A user whose oldest waiter has waited this long is overloading the resource, not just bursting.
const MAX_QUEUE_DELAY: Duration = Duration::from_millis(500);
/// Above this total, only users without a waiter may add one.
const MAX_WAITERS: usize = 1024;

tokio::task_local! {
    /// The user whose call this task serves; `None` for Chancery's own work, which is never refused.
    pub(crate) static CURRENT_USER_ID: Option<i64>;
}

pub(crate) fn get_current_user_id() -> Option<i64> {
    CURRENT_USER_ID.try_get().ok().flatten()
}

/// A free permit goes to the waiting user who holds the fewest. The last quarter of the permits is
/// reserved for users who hold none, so one user's flood does not delay another's first call.
pub struct ConcurrencyLimiter {
    state: Arc<Mutex<State>>,
    wait_timeout: Duration,
}

/// Releases the permit when dropped. Until it is granted, dropping it leaves the queue.
pub struct Permit {
    state: Arc<Mutex<State>>,
    user_id: Option<i64>,
    ticket: u64,
}

struct State {
    free_count: usize,
    reserved_count: usize,
    last_ticket: u64,
    /// Users who hold or await a permit, least recently served first.
    users: Vec<UserState>,
}

struct UserState {
    user_id: Option<i64>,
    held_count: usize,
    /// Sorted by ticket.
    waiters: VecDeque<Waiter>,
}

struct Waiter {
    ticket: u64,
    enqueued_at: Instant,
    granted: oneshot::Sender<()>,
}

impl ConcurrencyLimiter {
    pub fn new(permit_count: usize, wait_timeout: Duration) -> Self {
        let state = State {
            free_count: permit_count,
            reserved_count: permit_count / 4,
            last_ticket: 0,
            users: Vec::new(),
        };
        Self { state: Arc::new(Mutex::new(state)), wait_timeout }
    }

    /// Acquires a permit for the caller whose call this task serves.
    pub async fn acquire_permit(&self) -> Result<Permit> {
        self.acquire_permit_for(get_current_user_id()).await
    }

    /// Fails at once if the queue of `user_id` is overloaded, and otherwise after `wait_timeout`.
    /// With `None`, waits without a limit.
    pub async fn acquire_permit_for(&self, user_id: Option<i64>) -> Result<Permit> {
        let (ticket, granted) = self.state.lock().request_permit(user_id)?;
        let permit = Permit { state: self.state.clone(), user_id, ticket };
        let Some(granted) = granted else { return Ok(permit) };
        let granted = match user_id {
            Some(_) => {
                timeout(self.wait_timeout, granted).await.map_err(|_| Error::overloaded())?
            }
            None => granted.await,
        };
        granted.map(|()| permit).map_err(Error::internal)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.state.lock().release_permit(self.user_id, self.ticket);
    }
}

impl State {
    fn find_user(&self, user_id: Option<i64>) -> Option<usize> {
        self.users.iter().position(|user| user.user_id == user_id)
    }

    fn can_grant(&self, user: &UserState) -> bool {
        self.free_count > if user.held_count == 0 { 0 } else { self.reserved_count }
    }

    /// Returns the ticket and, unless the permit is granted at once, the signal for its grant.
    fn request_permit(
        &mut self,
        user_id: Option<i64>,
    ) -> Result<(u64, Option<oneshot::Receiver<()>>)> {
        let index = self.find_user(user_id).unwrap_or_else(|| {
            self.users.push(UserState { user_id, held_count: 0, waiters: VecDeque::new() });
            self.users.len() - 1
        });
        self.last_ticket += 1;
        // `release_permit` leaves no waiter that could be granted, so this overtakes nobody.
        if self.can_grant(&self.users[index]) {
            self.free_count -= 1;
            self.users[index].held_count += 1;
            return Ok((self.last_ticket, None));
        }
        if let Some(oldest) = self.users[index].waiters.front().filter(|_| user_id.is_some()) {
            let waiter_count: usize = self.users.iter().map(|user| user.waiters.len()).sum();
            if oldest.enqueued_at.elapsed() >= MAX_QUEUE_DELAY || waiter_count >= MAX_WAITERS {
                return Err(Error::overloaded());
            }
        }
        let (granted, receiver) = oneshot::channel();
        let waiter = Waiter { ticket: self.last_ticket, enqueued_at: Instant::now(), granted };
        self.users[index].waiters.push_back(waiter);
        Ok((self.last_ticket, Some(receiver)))
    }

    fn release_permit(&mut self, user_id: Option<i64>, ticket: u64) {
        let Some(index) = self.find_user(user_id) else { return };
        let user = &mut self.users[index];
        if let Ok(position) = user.waiters.binary_search_by_key(&ticket, |waiter| waiter.ticket) {
            user.waiters.remove(position);
        } else {
            user.held_count -= 1;
            self.free_count += 1;
        }
        if user.held_count == 0 && user.waiters.is_empty() {
            self.users.remove(index);
        }
        while let Some(index) = self.find_next_user() {
            let mut user = self.users.remove(index);
            if let Some(waiter) = user.waiters.pop_front() {
                user.held_count += 1;
                self.free_count -= 1;
                // If the receiver is gone, its `Permit` is about to be dropped and releases this.
                let _ = waiter.granted.send(());
            }
            self.users.push(user);
        }
    }

    fn find_next_user(&self) -> Option<usize> {
        let candidates = self
            .users
            .iter()
            .enumerate()
            .filter(|(_, user)| !user.waiters.is_empty() && self.can_grant(user));
        candidates.min_by_key(|(_, user)| user.held_count).map(|(index, _)| index)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::{FutureExt, future::join_all};
    use proptest::{prelude::*, test_runner::RngSeed};
    use tokio::time::sleep;

    use super::*;

    const WAIT_TIMEOUT: Duration = Duration::from_secs(2);

    #[tokio::test(start_paused = true)]
    async fn an_overloaded_queue_refuses_only_its_own_user_at_once() {
        let (limiter, started) = (ConcurrencyLimiter::new(1, WAIT_TIMEOUT), Instant::now());
        let held = limiter.acquire_permit_for(Some(1)).await.unwrap();
        let get_refusal_time = async |user_id, delay_millis| {
            sleep(Duration::from_millis(delay_millis)).await;
            let error = limiter.acquire_permit_for(Some(user_id)).await.err().unwrap();
            assert_eq!(error.reason(), "RESOURCE_EXHAUSTED");
            started.elapsed().as_millis()
        };
        let requests = [(1, 0), (1, 400), (1, 600), (2, 600)];
        let times =
            join_all(requests.map(|(user_id, delay)| get_refusal_time(user_id, delay))).await;
        assert_eq!(times, [2000, 2400, 600, 2600]);
        let (next, ()) =
            tokio::join!(biased; limiter.acquire_permit_for(Some(1)), async { drop(held) });
        assert!(next.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_leaves_permits_for_other_users() {
        let limiter = ConcurrencyLimiter::new(8, WAIT_TIMEOUT);
        let try_acquire = |user_id| limiter.acquire_permit_for(Some(user_id)).now_or_never();
        let flood: Vec<_> = (0..100).filter_map(|_| try_acquire(1)).collect();
        let others: Vec<_> = [2, 2, 3, 4].into_iter().filter_map(try_acquire).flatten().collect();
        assert_eq!(flood.len(), 6);
        assert_eq!(Vec::from_iter(others.iter().map(|permit| permit.user_id)), [Some(2), Some(3)]);
    }

    #[tokio::test(start_paused = true)]
    async fn waiting_users_are_served_round_robin() {
        let (limiter, order) = (ConcurrencyLimiter::new(1, WAIT_TIMEOUT), Mutex::new(Vec::new()));
        let run_job = async |user_id| {
            let _permit = limiter.acquire_permit_for(Some(user_id)).await.unwrap();
            order.lock().push(user_id);
            sleep(Duration::from_millis(10)).await;
        };
        join_all([1, 1, 1, 1, 2, 2, 3].map(run_job)).await;
        assert_eq!(*order.lock(), [1, 1, 2, 3, 1, 2, 1]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn permits_are_conserved(permit_count in 1..10_usize, steps in prop::collection::vec((any::<bool>(), 0..4_i64, 0..64_usize), 0..100)) {
            let limiter = ConcurrencyLimiter::new(permit_count, WAIT_TIMEOUT);
            let (mut state, mut tickets) = (limiter.state.lock(), Vec::new());
            for (is_request, user_id, index) in steps {
                if is_request || tickets.is_empty() {
                    tickets.extend(state.request_permit(Some(user_id)).map(|(ticket, _)| (Some(user_id), ticket)));
                } else {
                    let (user_id, ticket) = tickets.remove(index % tickets.len());
                    state.release_permit(user_id, ticket);
                }
                let held_count: usize = state.users.iter().map(|user| user.held_count).sum();
                prop_assert_eq!(held_count + state.free_count, permit_count);
                prop_assert_eq!(state.find_next_user(), None);
            }
            tickets.into_iter().for_each(|(user_id, ticket)| state.release_permit(user_id, ticket));
            prop_assert!(state.users.is_empty() && state.free_count == permit_count);
        }
    }
}

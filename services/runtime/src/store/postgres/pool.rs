//! A connection pool in which every wait has a timeout. sqlx's pool pings each released connection
//! without one, so every silent connection would occupy a slot until TCP gives up.

use std::{
    ops::{Deref, DerefMut},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use sqlx::{Connection, PgConnection};
use tokio::{
    runtime::Handle,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{Instant, sleep, timeout},
};

use super::{PostgresEndpoint, error, watchdog::Backend};

/// A connection that has been idle for longer is pinged before it is used.
const PING_AFTER_IDLE: Duration = Duration::from_secs(1);
const PING_TIMEOUT: Duration = Duration::from_secs(1);
const CLOSE_TIMEOUT: Duration = Duration::from_secs(5);
/// Long enough to bridge a restart of the server.
const CONNECT_RETRY_DURATION: Duration = Duration::from_secs(4);
const CONNECT_RETRY_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
struct Expiry {
    max_idle: Duration,
    max_age: Duration,
}

const DIRECT_EXPIRY: Expiry =
    Expiry { max_idle: Duration::from_mins(10), max_age: Duration::from_mins(30) };
/// In session mode a pooler has only 20 server connections by default, and reassigns one only when
/// its client disconnects. `max_age` makes busy clients take turns too.
const POOLER_EXPIRY: Expiry =
    Expiry { max_idle: Duration::from_millis(100), max_age: Duration::from_millis(500) };

/// Run-time parameters, by name.
pub(super) type Settings = Vec<(&'static str, String)>;

async fn ping(connection: &mut PgConnection) -> bool {
    timeout(PING_TIMEOUT, connection.ping()).await.is_ok_and(|result| result.is_ok())
}

#[derive(Clone)]
pub struct PostgresPool(Arc<State>);

struct State {
    endpoint: PostgresEndpoint,
    settings: Settings,
    acquire_timeout: Duration,
    permits: Arc<Semaphore>,
    idle: Mutex<IdleList>,
}

#[derive(Default)]
struct IdleList {
    /// The most recently used one is last.
    entries: Vec<Entry>,
    has_reaper: bool,
}

struct Entry {
    connection: PgConnection,
    /// `None` behind a pooler.
    backend: Option<Backend>,
    generation: u64,
    opened_at: Instant,
    released_at: Instant,
}

impl Entry {
    fn get_expiry(&self) -> Expiry {
        if self.backend.is_some() { DIRECT_EXPIRY } else { POOLER_EXPIRY }
    }

    fn is_expired(&self, endpoint: &PostgresEndpoint) -> bool {
        let (expiry, now) = (self.get_expiry(), Instant::now());
        self.generation != endpoint.get_generation()
            || now - self.released_at > expiry.max_idle
            || now - self.opened_at > expiry.max_age
    }

    /// `permit` is held until a query that is still running ends, so that cancelled calls cannot
    /// pile more work on the server than the pool's size allows.
    fn close(mut self, permit: Option<OwnedSemaphorePermit>) {
        let Ok(runtime) = Handle::try_current() else { return };
        runtime.spawn(timeout(CLOSE_TIMEOUT, async move {
            if permit.is_some() {
                self.connection.flush().await?;
            }
            self.connection.close().await
        }));
    }
}

impl PostgresPool {
    pub fn new(
        endpoint: PostgresEndpoint,
        max_connections: usize,
        acquire_timeout: Duration,
    ) -> Self {
        Self::with_settings(&endpoint, Vec::new(), max_connections, acquire_timeout)
    }

    pub(super) fn with_settings(
        endpoint: &PostgresEndpoint,
        settings: Settings,
        max_connections: usize,
        acquire_timeout: Duration,
    ) -> Self {
        Self(Arc::new(State {
            endpoint: endpoint.clone(),
            settings,
            acquire_timeout,
            permits: Arc::new(Semaphore::new(max_connections)),
            idle: Mutex::default(),
        }))
    }

    pub fn endpoint(&self) -> &PostgresEndpoint {
        &self.0.endpoint
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub async fn acquire(&self) -> sqlx::Result<PooledConnection> {
        let acquire = async {
            let permit = self.0.permits.clone().acquire_owned().await;
            let permit = permit.map_err(|_| sqlx::Error::PoolClosed)?;
            let entry = match self.take_idle().await {
                Some(entry) => entry,
                None => Box::pin(self.open_connection()).await?,
            };
            Ok(PooledConnection { pool: self.clone(), checkout: Some((entry, permit)) })
        };
        timeout(self.0.acquire_timeout, acquire).await.unwrap_or(Err(sqlx::Error::PoolTimedOut))
    }

    async fn take_idle(&self) -> Option<Entry> {
        loop {
            let mut entry = self.0.idle.lock().entries.pop()?;
            if entry.is_expired(self.endpoint()) {
                entry.close(None);
            } else if entry.released_at.elapsed() < PING_AFTER_IDLE
                || ping(&mut entry.connection).await
            {
                return Some(entry);
            } else if entry.generation == self.endpoint().get_generation() {
                self.endpoint().invalidate_connections();
            }
        }
    }

    async fn open_connection(&self) -> sqlx::Result<Entry> {
        // Ends before `acquire_timeout` does, so that the caller learns the cause.
        let retry_duration = CONNECT_RETRY_DURATION.min(self.0.acquire_timeout * 4 / 5);
        let retry_deadline = Instant::now() + retry_duration;
        loop {
            match self.endpoint().connect_with_settings(&self.0.settings).await {
                Ok((connection, backend)) => {
                    let (generation, now) = (self.endpoint().get_generation(), Instant::now());
                    return Ok(Entry {
                        connection,
                        backend,
                        generation,
                        opened_at: now,
                        released_at: now,
                    });
                }
                Err(cause)
                    if error::is_transient_connect_error(&cause)
                        && Instant::now() < retry_deadline => {}
                Err(cause) => return Err(cause),
            }
            sleep(CONNECT_RETRY_INTERVAL).await;
        }
    }
}

/// Closes expired idle connections, until none is idle.
async fn reap_idle(pool: Weak<State>, interval: Duration) {
    loop {
        sleep(interval).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut idle = pool.idle.lock();
        let expired = idle.entries.extract_if(.., |entry| entry.is_expired(&pool.endpoint));
        expired.for_each(|entry| entry.close(None));
        if idle.entries.is_empty() {
            idle.has_reaper = false;
            return;
        }
    }
}

/// Dropping it without [`PooledConnection::release`] closes it, since it may be in a transaction.
pub struct PooledConnection {
    pool: PostgresPool,
    /// `None` only while it is being consumed.
    checkout: Option<(Entry, OwnedSemaphorePermit)>,
}

impl PooledConnection {
    /// Returns it to the pool. It must not be in a transaction.
    pub fn release(mut self) {
        let Some((mut entry, _permit)) = self.checkout.take() else { return };
        entry.released_at = Instant::now();
        if entry.is_expired(self.pool.endpoint()) {
            return entry.close(None);
        }
        let mut idle = self.pool.0.idle.lock();
        if !std::mem::replace(&mut idle.has_reaper, true) {
            let interval = (entry.get_expiry().max_idle / 2).min(Duration::from_secs(1));
            tokio::spawn(reap_idle(Arc::downgrade(&self.pool.0), interval));
        }
        idle.entries.push(entry);
    }

    /// Closes the socket without waiting for the server.
    pub fn discard(mut self) {
        self.checkout = None;
    }

    /// `None` behind a pooler, where neither settings nor prepared statements outlast a transaction.
    pub(super) fn backend(&self) -> Option<&Backend> {
        self.checkout.as_ref()?.0.backend.as_ref()
    }
}

impl Deref for PooledConnection {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.checkout.as_ref().expect("the connection is checked out").0.connection
    }
}

impl DerefMut for PooledConnection {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.checkout.as_mut().expect("the connection is checked out").0.connection
    }
}

impl Drop for PooledConnection {
    fn drop(&mut self) {
        if let Some((entry, permit)) = self.checkout.take() {
            entry.close(Some(permit));
        }
    }
}

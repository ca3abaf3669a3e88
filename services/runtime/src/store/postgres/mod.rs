//! Postgres through sqlx, directly or behind a connection pooler. Each service has a schema of its own.

mod endpoint;
mod error;
mod pool;
mod request;
mod session;
mod watchdog;

use std::time::Duration;

pub use self::{
    endpoint::{PostgresEndpoint, parse_postgres_url},
    pool::{PooledConnection, PostgresPool},
    session::Session,
};

const MAX_READ_CONNECTIONS: usize = 8;
const READ_ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);
const WRITE_ACQUIRE_TIMEOUT: Duration = Duration::from_secs(10);

pub fn schema_name(service: &str) -> String {
    format!("chancery_{service}")
}

pub fn create_read_pool(endpoint: &PostgresEndpoint, service: &str) -> PostgresPool {
    let settings = get_store_settings(service);
    PostgresPool::with_settings(endpoint, settings, MAX_READ_CONNECTIONS, READ_ACQUIRE_TIMEOUT)
}

pub fn create_write_session(endpoint: &PostgresEndpoint, service: &str) -> Session {
    let settings = get_store_settings(service);
    Session::new(PostgresPool::with_settings(endpoint, settings, 1, WRITE_ACQUIRE_TIMEOUT))
}

fn get_store_settings(service: &str) -> pool::Settings {
    vec![
        ("search_path", schema_name(service)),
        // Changes turn it on for their own transaction; only reads' events go without.
        ("synchronous_commit", "off".into()),
        // A replica that hangs in a transaction must not keep the others from writing.
        ("idle_in_transaction_session_timeout", "5s".into()),
        ("client_min_messages", "warning".into()),
    ]
}

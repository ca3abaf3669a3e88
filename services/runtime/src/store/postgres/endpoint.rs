//! One Postgres address: opening connections to it, and the state that all its pools share.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    time::Duration,
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use sqlx::{Connection, Executor, PgConnection, Row, postgres::PgConnectOptions};
use tokio::{
    sync::{Mutex, MutexGuard},
    time::{Instant, sleep, timeout_at},
};

use super::{error, watchdog::Backend};
use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A pending attempt may be for an address that the server has left, so another starts beside it.
const CONNECT_HEDGE_DELAY: Duration = Duration::from_secs(2);
/// A startup option. A pooler either refuses it or does not pass it on.
const DIRECT_MARKER: (&str, &str) = ("chancery.is_direct", "on");

/// `setting_name` is for the error message, which never repeats the URL.
pub fn parse_postgres_url(setting_name: &str, url: &str) -> Result<PgConnectOptions> {
    let format_error = || {
        Error::invalid(format!(
            "{setting_name} is not an address such as postgres://user:password@host/name. \
             Percent-encode these characters in the password: # as %23, / as %2F, ? as %3F."
        ))
    };
    // `user:12#34@host` is a valid URL, whose host is `user`.
    let remainder = url.split_once("://").map_or("", |(_, remainder)| remainder);
    let (authority, tail) =
        remainder.split_at(remainder.find(['/', '?', '#']).unwrap_or(remainder.len()));
    let before_query_values = tail.split('=').next().unwrap_or_default();
    let is_password_truncated =
        (!authority.contains('@') && authority.contains(':') && before_query_values.contains('@'))
            || tail.split_once('#').is_some_and(|(_, fragment)| fragment.contains('@'));
    if is_password_truncated {
        return Err(format_error());
    }
    url.parse().map_err(|_| format_error())
}

#[derive(Clone)]
pub struct PostgresEndpoint(Arc<State>);

struct State {
    options: PgConnectOptions,
    has_pooler: AtomicBool,
    /// A connection from an earlier generation is not reused.
    generation: AtomicU64,
    probe_lock: Mutex<()>,
}

impl PostgresEndpoint {
    pub fn new(options: PgConnectOptions) -> Self {
        Self(Arc::new(State {
            // PgBouncer refuses this parameter. Since Postgres 12 the default prints floats exactly.
            options: options.extra_float_digits(None),
            has_pooler: AtomicBool::new(false),
            generation: AtomicU64::new(0),
            probe_lock: Mutex::new(()),
        }))
    }

    /// Stops every pool from reusing the connections that are open now: what silenced or broke one
    /// has most likely affected the others too.
    pub fn invalidate_connections(&self) {
        self.0.generation.fetch_add(1, Ordering::Relaxed);
    }

    /// Opens a connection outside any pool.
    pub async fn connect(&self) -> sqlx::Result<PgConnection> {
        hedge(|| PgConnection::connect_with(&self.0.options)).await
    }

    pub(super) fn get_generation(&self) -> u64 {
        self.0.generation.load(Ordering::Relaxed)
    }

    /// Limits the watchdog to one extra connection for each process.
    pub(super) async fn lock_probe(&self) -> MutexGuard<'_, ()> {
        self.0.probe_lock.lock().await
    }

    /// Returns a `Backend` only if the connection has a server session of its own, with `settings` in force.
    pub(super) async fn connect_with_settings(
        &self,
        settings: &[(&'static str, String)],
    ) -> sqlx::Result<(PgConnection, Option<Backend>)> {
        if !self.0.has_pooler.load(Ordering::Relaxed) {
            let options =
                self.0.options.clone().options(settings.iter().cloned()).options([DIRECT_MARKER]);
            match hedge(|| connect_directly(&options)).await {
                Ok((connection, backend)) => {
                    self.0.has_pooler.fetch_or(backend.is_none(), Ordering::Relaxed);
                    return Ok((connection, backend));
                }
                Err(cause) if error::may_be_option_refusal(&cause) => {}
                Err(cause) => return Err(cause),
            }
        }
        let connection = self.connect().await?;
        self.0.has_pooler.store(true, Ordering::Relaxed);
        Ok((connection, None))
    }
}

async fn connect_directly(
    options: &PgConnectOptions,
) -> sqlx::Result<(PgConnection, Option<Backend>)> {
    let mut connection = PgConnection::connect_with(options).await?;
    let query = "SELECT pg_catalog.pg_backend_pid(), pg_catalog.now()::text, \
        pg_catalog.current_setting('chancery.is_direct', true)";
    let rows = connection.fetch_all(query).await?;
    let row = rows.first().ok_or(sqlx::Error::RowNotFound)?;
    let is_direct = row.try_get::<Option<&str>, _>(2)? == Some(DIRECT_MARKER.1);
    let backend = is_direct.then(|| Backend::from_session(row)).transpose()?;
    Ok((connection, backend))
}

/// Returns the result of the first attempt that finishes.
async fn hedge<T, Attempt>(start_attempt: impl Fn() -> Attempt) -> sqlx::Result<T>
where
    Attempt: Future<Output = sqlx::Result<T>>,
{
    let (deadline, mut attempts) = (Instant::now() + CONNECT_TIMEOUT, FuturesUnordered::new());
    let race = async {
        loop {
            attempts.push(start_attempt());
            tokio::select! {
                biased;
                Some(result) = attempts.next() => return result,
                () = sleep(CONNECT_HEDGE_DELAY) => {}
            }
        }
    };
    timeout_at(deadline, race).await.unwrap_or_else(|_| Err(error::timed_out("connecting")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_refused_only_if_an_unencoded_character_truncates_its_password() {
        for password in ["a#b", "12#34", "#a", "a/b", "12/34", "12?34", "a@b#c", "1#a=b"] {
            let url = format!("postgres://user:{password}@host/name");
            let error = parse_postgres_url("database_url", &url).unwrap_err();
            assert!(error.message().contains("%23") && !error.message().contains(&url), "{url}");
        }
        for url in [
            "postgres://user:a%23b@host/name",
            "postgres://user:a@b@host:5432/name",
            "postgres://host:5432/name?user=a@b",
        ] {
            assert_eq!(parse_postgres_url("database_url", url).unwrap().get_host(), "host");
        }
    }
}

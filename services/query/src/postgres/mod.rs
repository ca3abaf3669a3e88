//! A Postgres database as a source. The rules hold even if its user may do far more.

mod guard;
mod outline;
mod rewrite;
mod spelling;
mod survey;

use std::{
    fmt,
    sync::Arc,
    time::{Duration, Instant},
};

use chancery_runtime::{
    Error, Result,
    store::{PostgresEndpoint, PostgresPool},
};
use futures_util::TryStreamExt;
use jiff::{Timestamp, tz::TimeZone};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use sqlx::{
    AssertSqlSafe, Column, Connection, Executor, PgConnection, Row,
    postgres::{PgColumn, PgConnectOptions, PgDatabaseError, types::Oid},
};
use tokio::{sync::Mutex, time::timeout};

use self::{rewrite::Guarded, survey::Survey};
use crate::{
    catalog::Catalog,
    config::SourceConfig,
    refusal::{self, failed, outage},
    rows::{Answer, Bounds, Rows},
    source::{Query, Turn, WORKERS},
};

const PATIENCE: Duration = Duration::from_secs(3);
const SURVEY_TIME: Duration = Duration::from_secs(15);
const SURVEY_KEPT: Duration = Duration::from_secs(5);
/// A failure is kept only for those who were waiting for it.
const FAILURE_KEPT: Duration = Duration::from_millis(200);
/// The most that column names can add to a row in JSON.
const NAMES_BYTES: usize = 128 << 10;
const TIMESTAMPTZ: Oid = Oid(1184);

pub struct Server {
    pool: PostgresPool,
    config: Arc<SourceConfig>,
    time_zone: String,
    /// With the time when it runs out.
    survey: Mutex<Option<(Instant, Result<Arc<Survey>>)>>,
}

/// A query's server process and transaction. Behind a connection pooler, the process goes on to serve other clients.
struct Backend {
    process_id: i32,
    transaction_start_micros: i64,
}

impl Server {
    pub fn new(options: PgConnectOptions, config: Arc<SourceConfig>, time_zone: &TimeZone) -> Self {
        let endpoint = PostgresEndpoint::new(options.application_name("chancery query"));
        let pool = PostgresPool::new(endpoint, WORKERS + 1, PATIENCE);
        let time_zone = match time_zone.iana_name() {
            Some(name) => spelling::literal(name),
            None => {
                format!("INTERVAL '{} seconds'", time_zone.to_offset(Timestamp::now()).seconds())
            }
        };
        Self { pool, config, time_zone, survey: Mutex::default() }
    }

    pub async fn catalog(&self) -> Result<Arc<Catalog>> {
        Ok(self.survey().await?.catalog.clone())
    }

    pub async fn run(self: Arc<Self>, query: Query, turn: Turn) -> Result<Answer> {
        let survey = self.survey().await?;
        // In a task of its own, so that it can stop the engine when the caller is gone.
        let work = async move {
            let guarded = guard::check(&query.sql, &query.parameters, &survey)?;
            self.supervise(&guarded, &query, turn).await
        };
        tokio::spawn(work).await.map_err(Error::internal)?
    }

    async fn survey(&self) -> Result<Arc<Survey>> {
        let mut latest = self.survey.lock().await;
        if let Some((_, survey)) = latest.as_ref().filter(|(until, _)| Instant::now() < *until) {
            return survey.clone();
        }
        let survey = timeout(SURVEY_TIME, Survey::of(&self.pool, &self.config)).await;
        let survey = survey
            .unwrap_or_else(|_| {
                self.pool.endpoint().invalidate_connections();
                Err(silent())
            })
            .map(Arc::new);
        let kept = if survey.is_ok() { SURVEY_KEPT } else { FAILURE_KEPT };
        *latest = Some((Instant::now() + kept, survey.clone()));
        survey
    }

    async fn supervise(&self, guarded: &Guarded, query: &Query, turn: Turn) -> Result<Answer> {
        let mut connection = self.pool.acquire().await.map_err(unreachable)?;
        let mut backend = None;
        let work = async {
            backend = Some(self.begin(&mut connection, query.time).await?);
            let fetched = self.fetch(&mut connection, guarded, query).await;
            if fetched.is_err() {
                connection.execute("ROLLBACK").await.map_err(unreachable)?;
            }
            Ok(fetched)
        };
        let error =
            match turn.cancelled.run_until_cancelled(timeout(query.time + PATIENCE, work)).await {
                Some(Ok(Ok(fetched))) => {
                    connection.release();
                    return fetched;
                }
                Some(Ok(Err(broken))) => broken,
                Some(Err(_)) => {
                    self.pool.endpoint().invalidate_connections();
                    silent()
                }
                None => Error::interrupted(),
            };
        if let Some(backend) = backend {
            let _ = timeout(PATIENCE, self.cancel(backend)).await;
        }
        connection.discard();
        Err(error)
    }

    async fn begin(&self, connection: &mut PgConnection, time: Duration) -> Result<Backend> {
        // Compiling a plan cannot be interrupted, so JIT is off.
        let script = format!(
            "BEGIN READ ONLY; SET LOCAL statement_timeout = {}; SET LOCAL jit = off; SET LOCAL bytea_output = hex; \
             SET LOCAL extra_float_digits = 2; SET LOCAL TIME ZONE {}; \
             SELECT pg_catalog.pg_backend_pid(), (EXTRACT(epoch FROM pg_catalog.now()) * 1000000)::pg_catalog.int8",
            time.as_millis(),
            self.time_zone
        );
        let rows = connection.fetch_all(AssertSqlSafe(script)).await.map_err(unreachable)?;
        let row = rows.first().ok_or_else(silent)?;
        Ok(Backend { process_id: row.try_get(0)?, transaction_start_micros: row.try_get(1)? })
    }

    async fn cancel(
        &self,
        Backend { process_id, transaction_start_micros }: Backend,
    ) -> sqlx::Result<()> {
        let mut other = self.pool.endpoint().connect().await?;
        let cancel = format!(
            "SELECT pg_catalog.pg_cancel_backend(pid) FROM pg_catalog.pg_stat_activity WHERE pid = {process_id} \
             AND (EXTRACT(epoch FROM xact_start) * 1000000)::pg_catalog.int8 = {transaction_start_micros}"
        );
        other.execute(AssertSqlSafe(cancel)).await?;
        other.close().await
    }

    /// Postgres turns every type into JSON, and keeps back a row that is too large to be shown.
    async fn fetch(
        &self,
        connection: &mut PgConnection,
        guarded: &Guarded,
        query: &Query,
    ) -> Result<Answer> {
        let (Guarded { with, select }, bounds) = (guarded, query.bounds);
        let explained = |error| explain(error, query.time);
        let data = format!(
            "{with} SELECT pg_catalog.octet_length(j), CASE WHEN pg_catalog.octet_length(j) <= {} THEN j END FROM \
             (SELECT pg_catalog.to_json(q.*)::pg_catalog.text AS j FROM ({select}) q LIMIT {}) r",
            bounds.bytes + NAMES_BYTES,
            bounds.rows.saturating_add(1).min(i32::MAX as usize)
        );
        let (mut fetched, mut bytes) = (Vec::new(), 0);
        // A prepared statement cannot be more than one.
        let mut stream = connection.fetch(sqlx::query(AssertSqlSafe(data)).persistent(false));
        while let Some(row) = stream.try_next().await.map_err(explained)? {
            if bytes <= bounds.bytes {
                let values = row.try_get::<Option<&str>, _>(1)?.map(values_of).transpose()?;
                let size =
                    values.as_ref().map(|values| values.iter().map(|it| it.get().len()).sum());
                if size.unwrap_or(row.try_get::<i32, _>(0)? as usize) > self.config.max_value_bytes
                    && fetched.len() < bounds.rows
                {
                    return Err(refusal::value_too_large(self.config.max_value_bytes));
                }
                // Twice the limit, since white space in JSON values is dropped later.
                bytes += size.map_or(usize::MAX / 2, |size| size / 2);
                fetched.push(values);
            } else if fetched.last().is_some_and(Option::is_some) {
                fetched.push(None);
            }
        }
        drop(stream);

        // One row of nulls gives the columns' names and types, also when there are no rows.
        let shape = format!(
            "{with} SELECT q.* FROM (SELECT) one LEFT JOIN (SELECT * FROM ({select}) q LIMIT 0) q ON true; ROLLBACK"
        );
        let shape = connection.fetch_all(AssertSqlSafe(shape)).await.map_err(explained)?;
        let columns = shape.first().ok_or_else(silent)?.columns();
        answer_of(fetched, columns, bounds)
    }
}

/// A row is `None` if it was too large to fetch.
fn answer_of(
    fetched: Vec<Option<Vec<Box<RawValue>>>>,
    columns: &[PgColumn],
    bounds: Bounds,
) -> Result<Answer> {
    let mut rows = Rows::new(bounds);
    for values in fetched {
        let Some(values) = values else {
            rows.leave_out();
            break;
        };
        let had_room = rows.add(columns.len().min(values.len()), |index, cell| {
            let (value, is_time) =
                (values[index].get(), columns[index].type_info().oid() == Some(TIMESTAMPTZ));
            match is_time.then(|| value.trim_matches('"').parse::<Timestamp>().ok()).flatten() {
                Some(time) => cell.plain(time.to_string()),
                None => cell.json(value),
            }
            Ok::<_, Error>(())
        })?;
        if !had_room {
            break;
        }
    }
    Ok(rows.finish(columns.iter().map(|column| column.name().to_owned()).collect()))
}

/// By position, since two columns may have one name.
fn values_of(object: &str) -> Result<Vec<Box<RawValue>>> {
    struct Values;
    impl<'de> Visitor<'de> for Values {
        type Value = Vec<Box<RawValue>>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("a row")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut row: A) -> Result<Self::Value, A::Error> {
            let entries =
                std::iter::from_fn(|| row.next_entry::<serde::de::IgnoredAny, _>().transpose());
            entries.map(|entry| entry.map(|(_, value)| value)).collect()
        }
    }
    serde_json::Deserializer::from_str(object).deserialize_map(Values).map_err(Error::internal)
}

fn explain(error: sqlx::Error, time: Duration) -> Error {
    let Some(problem) =
        error.as_database_error().and_then(|it| it.try_downcast_ref::<PgDatabaseError>())
    else {
        return unreachable(error);
    };
    if let Some((_, name)) = problem.message().split_once(rewrite::DECOY) {
        return refusal::no_table(name.trim_end_matches('"'));
    }
    match problem.code() {
        "57014" => refusal::timed_out(time),
        "25006" => refusal::not_a_read(),
        code if code.starts_with("08") || code.starts_with("57") => unreachable(error),
        _ => failed(
            [Some(problem.message()), problem.hint()]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(". "),
        ),
    }
}

/// The driver's own words may name hosts and users, so they go to the log only.
fn unreachable(error: sqlx::Error) -> Error {
    let code = error.as_database_error().and_then(|it| it.code()).unwrap_or_default();
    let problem = match &*code {
        "28000" | "28P01" => "its server refuses the user or the password",
        "3D000" => "its server has no database of that name",
        _ => "its server cannot be reached",
    };
    outage(problem).because(error)
}

fn silent() -> Error {
    outage("its server does not answer")
}

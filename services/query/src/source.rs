//! One database, and the few workers that may query it at a time.

use std::{sync::Arc, time::Duration};

use chancery_proto::{options::Scalar, query::Engine};
use chancery_runtime::{Call, ConcurrencyLimiter, Error, Permit, Result, text::quote};
use jiff::tz::TimeZone;
use tokio_util::sync::CancellationToken;

use crate::{
    catalog::Catalog,
    config::{Address, SourceConfig},
    postgres,
    refusal::OUTAGE,
    rows::{Answer, Bounds, Cut},
    sqlite, tasks,
};

pub const WORKERS: usize = 8;
const USUAL_ROWS: usize = 100;
/// Leaves room under 50,000 characters for the rest of the reply.
const USUAL_BYTES: usize = 48_000;

pub struct Query {
    pub sql: String,
    pub parameters: Vec<Scalar>,
    pub bounds: Bounds,
    pub time: Duration,
}

/// The right to run one query. It lasts until the engine has let go, even if the caller has left.
pub struct Turn {
    pub cancelled: CancellationToken,
    _permit: Permit,
}

enum Database {
    Sqlite(Arc<sqlite::File>),
    Postgres(Arc<postgres::Server>),
    Tasks(TimeZone),
}

pub struct Source {
    pub name: String,
    pub config: Arc<SourceConfig>,
    database: Database,
    limiter: ConcurrencyLimiter,
}

impl Source {
    /// Touches no database, so that one that is down cannot delay the start.
    pub fn configured(name: &str, config: &SourceConfig, time_zone: &TimeZone) -> Result<Self> {
        let (config, time_zone) = (Arc::new(config.clone()), time_zone.clone());
        let database = match config.address().ok_or_else(|| Error::internal("an unchecked url"))? {
            Address::Sqlite(path) => {
                Database::Sqlite(sqlite::File::new(path, config.clone(), time_zone).into())
            }
            Address::Postgres(options) => Database::Postgres(
                postgres::Server::new(*options, config.clone(), &time_zone).into(),
            ),
        };
        Ok(Self::new(name, config, database))
    }

    pub fn tasks(time_zone: &TimeZone) -> Self {
        let config = SourceConfig::whole().for_every_role();
        Self::new(tasks::SOURCE, config.into(), Database::Tasks(time_zone.clone()))
    }

    fn new(name: &str, config: Arc<SourceConfig>, database: Database) -> Self {
        let limiter = ConcurrencyLimiter::new(WORKERS, config.timeout() * 2);
        Self { name: name.to_owned(), config, database, limiter }
    }

    pub fn engine(&self) -> Engine {
        match self.database {
            Database::Sqlite(_) | Database::Tasks(_) => Engine::Sqlite,
            Database::Postgres(_) => Engine::Postgres,
        }
    }

    pub async fn catalog(&self) -> Result<Arc<Catalog>> {
        let catalog = match &self.database {
            Database::Sqlite(file) => file.clone().catalog(self.turn().await?).await,
            Database::Postgres(server) => server.catalog().await,
            Database::Tasks(time_zone) => tasks::catalog(&self.config, time_zone),
        };
        catalog.map_err(|error| self.named(error))
    }

    /// Runs a caller's own SQL within the source's limits. A note says what was left out.
    pub async fn ask(
        &self,
        call: &Call,
        sql: String,
        parameters: Vec<Scalar>,
        max_rows: usize,
    ) -> Result<Answer> {
        let SourceConfig {
            max_sql_characters, max_rows: most_rows, max_result_bytes: bytes, ..
        } = *self.config;
        if sql.chars().nth(max_sql_characters).is_some() {
            return Err(Error::invalid(format!(
                "The SQL is over the limit of {max_sql_characters} characters (max_sql_characters). Shorten it, and pass long values as parameters."
            )));
        }
        if sql.contains('\0') {
            return Err(Error::invalid("The SQL has a NUL character. Take it out."));
        }
        let comfortable_bytes = if max_rows > USUAL_ROWS { bytes } else { bytes.min(USUAL_BYTES) };
        let bounds = Bounds { rows: max_rows.min(most_rows), bytes, comfortable_bytes };
        let mut answer =
            self.run(call, Query { sql, parameters, bounds, time: self.config.timeout() }).await?;

        let advice = "Aggregate, or page with ORDER BY, LIMIT and OFFSET";
        let cut = answer.cut.map(|cut| match cut {
            Cut::Rows if max_rows < most_rows => format!("More rows follow. Raise max_rows, up to {most_rows}. {advice} for more."),
            Cut::Rows => format!("More rows follow, and this source gives {most_rows} at most. {advice}."),
            Cut::Bytes if answer.count == 0 => format!("The first row alone is over the limit of {bytes} bytes. Select fewer columns, or part of a value with substr()."),
            Cut::Bytes if comfortable_bytes < bytes => format!("More rows follow, but they are large. Select fewer columns, or set max_rows above {USUAL_ROWS} for up to {bytes} bytes."),
            Cut::Bytes => format!("More rows follow, past the limit of {bytes} bytes. Select fewer columns. {advice}."),
        });
        answer.note =
            answer.note.into_iter().chain(cut).reduce(|first, second| format!("{first} {second}"));
        Ok(answer)
    }

    pub async fn run(&self, call: &Call, query: Query) -> Result<Answer> {
        let turn = self.turn().await?;
        let _stop_when_dropped = turn.cancelled.clone().drop_guard();
        let answer = match &self.database {
            Database::Sqlite(file) => file.clone().run(query, turn).await,
            Database::Postgres(server) => server.clone().run(query, turn).await,
            Database::Tasks(time_zone) => {
                tasks::run(call, &self.config, time_zone, query, turn).await
            }
        };
        answer.map_err(|error| self.named(error))
    }

    async fn turn(&self) -> Result<Turn> {
        let permit = self.limiter.acquire_permit().await.map_err(|error| {
            error.reworded(format!(
                "The source {} has more queries waiting than it can take. Try again shortly.",
                quote(&self.name)
            ))
        })?;
        Ok(Turn { cancelled: CancellationToken::new(), _permit: permit })
    }

    fn named(&self, error: Error) -> Error {
        if error.reason() != OUTAGE {
            return error;
        }
        let (name, problem) = (&self.name, error.message());
        let message = format!(
            "The source {} cannot be used: {problem}. If this lasts, ask an admin to check query.sources.{name}.",
            quote(name)
        );
        error.reworded(message)
    }
}

//! A firm whose SQL source `shop` is a real database on either engine.

use std::path::PathBuf;

use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row};
use tempfile::TempDir;

use super::{Firm, Mcp, backing};

#[derive(Clone, Copy, PartialEq)]
pub enum Engine {
    Sqlite,
    Postgres,
}

pub enum Database {
    Sqlite {
        path: PathBuf,
        _folder: TempDir,
    },
    /// The URL is a superuser's.
    Postgres {
        url: String,
        _server: backing::Server,
    },
}

impl Database {
    pub async fn new(engine: Engine, script: &str) -> Self {
        let database = match engine {
            Engine::Sqlite => {
                let folder = TempDir::new().unwrap();
                Self::Sqlite { path: folder.path().join("my shop?.db"), _folder: folder }
            }
            Engine::Postgres => {
                let (server, url) = backing::postgres().await;
                Self::Postgres { url, _server: server }
            }
        };
        database.execute(script).await;
        database
    }

    pub fn url(&self) -> String {
        match self {
            Self::Sqlite { path, .. } => format!("sqlite:{}", path.display()),
            Self::Postgres { url, .. } => url.clone(),
        }
    }

    pub async fn execute(&self, script: &str) {
        match self {
            Self::Sqlite { path, .. } => {
                rusqlite::Connection::open(path).unwrap().execute_batch(script).unwrap()
            }
            Self::Postgres { url, .. } => drop(on_postgres(url, script).await),
        }
    }

    /// Differs after any change.
    pub async fn state(&self) -> Vec<u8> {
        match self {
            Self::Sqlite { path, .. } => {
                assert_eq!(path.parent().unwrap().read_dir().unwrap().count(), 1);
                std::fs::read(path).unwrap()
            }
            Self::Postgres { url, .. } => {
                let everything = "SELECT concat(database_to_xml(true, false, ''), \
                    (SELECT array_agg(relname ORDER BY oid) FROM pg_class), \
                    (SELECT array_agg(last_value) FROM pg_sequences), (SELECT count(*) FROM pg_largeobject_metadata), \
                    (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'))";
                on_postgres(url, everything).await.concat().into_bytes()
            }
        }
    }
}

/// The first column of each row.
pub async fn on_postgres(url: &str, script: &str) -> Vec<String> {
    let mut connection = PgConnection::connect(url).await.unwrap();
    let rows = sqlx::raw_sql(AssertSqlSafe(script)).fetch_all(&mut connection).await.unwrap();
    rows.iter().map(|row| row.get_unchecked(0)).collect()
}

pub struct Shop {
    pub partner: Mcp,
    pub firm: Firm,
    pub database: Database,
}

impl Shop {
    /// `settings` follow the source's `url`.
    pub async fn on(database: Database, settings: &str) -> Self {
        let url = database.url();
        let firm = Firm::with_settings(&format!(
            "time_zone = 'Asia/Tokyo'\n[query.sources.shop]\nurl = '{url}'\n{settings}"
        ))
        .await;
        Self { partner: firm.person("pat", "partner").await, firm, database }
    }

    pub async fn query(&self, sql: &str) -> Result<Value, String> {
        self.partner.try_call("query_database", json!({ "sql_query": sql })).await
    }

    pub async fn rows(&self, sql: &str) -> Value {
        self.query(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"))["rows"].take()
    }

    pub async fn refusal(&self, sql: &str) -> String {
        self.query(sql).await.expect_err(sql)
    }
}

/// Makes a test for each engine out of each `async fn(Engine)`.
macro_rules! on_both_engines {
    ($($story:ident),+ $(,)?) => {$(
        mod $story {
            #[tokio::test]
            async fn sqlite() {
                super::$story(crate::support::Engine::Sqlite).await;
            }

            #[tokio::test]
            #[ignore = "needs Postgres; the team suite runs it"]
            async fn postgres() {
                super::$story(crate::support::Engine::Postgres).await;
            }
        }
    )+};
}
pub(crate) use on_both_engines;

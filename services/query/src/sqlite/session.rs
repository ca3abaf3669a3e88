//! A guarded connection, and running a query on it.

use std::{path::Path, sync::Arc, time::Instant};

use chancery_proto::options::{Scalar, scalar};
use chancery_runtime::{Error, Result};
use jiff::tz::TimeZone;
use rusqlite::{
    Connection, ErrorCode, OpenFlags, Statement, StatementStatus,
    config::DbConfig::SQLITE_DBCONFIG_DQS_DML, types::ValueRef,
};

use super::{functions, guard::Guard, lineage::Lineage, survey::Survey};
use crate::{
    catalog::Catalog,
    config::SourceConfig,
    refusal::{self, failed, outage},
    rows::{Answer, Rows},
    source::{Query, Turn},
};

const STEPS_BETWEEN_CHECKS: i32 = 200;
/// How SQLite's message ends for a name in double quotes that is no column.
const MAY_BE_TEXT: &str = "should this be a string literal in single-quotes?";

pub struct Session {
    pub catalog: Arc<Catalog>,
    /// Records which rows each query's result was computed from.
    pub lineage: Option<Lineage>,
    connection: Connection,
    guard: Guard,
    /// What the source is attached as. Callers never learn it, so they cannot get around a stand-in.
    schema: String,
    schema_version: i64,
    max_value_bytes: usize,
}

impl Session {
    pub fn on_file(path: &Path, config: &SourceConfig, time_zone: &TimeZone) -> Result<Self> {
        // An attached file is opened with the connection's own flags.
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY;
        Self::open(flags, &path.to_string_lossy(), config, time_zone, |_, _| Ok(()))
    }

    /// `fill` gets the name of the schema to make its tables in.
    pub fn in_memory(
        config: &SourceConfig,
        time_zone: &TimeZone,
        fill: impl FnOnce(&Connection, &str) -> rusqlite::Result<()>,
    ) -> Result<Self> {
        Self::open(OpenFlags::SQLITE_OPEN_READ_WRITE, ":memory:", config, time_zone, fill)
    }

    fn open(
        flags: OpenFlags,
        path: &str,
        config: &SourceConfig,
        time_zone: &TimeZone,
        fill: impl FnOnce(&Connection, &str) -> rusqlite::Result<()>,
    ) -> Result<Self> {
        let schema = format!("s{:032x}", rand::random::<u128>());
        let surveyed = || {
            let mut connection =
                Connection::open_in_memory_with_flags(flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
            connection.busy_timeout(config.timeout())?;
            connection.execute(&format!("ATTACH ? AS {schema}"), [path])?;
            functions::register(&connection, time_zone)?;
            fill(&connection, &schema)?;
            let version = schema_version(&connection, &schema)?;
            let survey = Survey::of(&mut connection, &schema)?;
            Ok((connection, version, survey))
        };
        let (mut connection, schema_version, survey) = surveyed().map_err(unreadable)?;
        let catalog = Arc::new(Catalog::new(&survey.relations, config)?);
        let max_value_bytes = config.max_value_bytes;
        let guard = Guard::install(&mut connection, &schema, survey, &catalog, max_value_bytes)
            .map_err(unreadable)?;
        Ok(Self {
            catalog,
            lineage: None,
            connection,
            guard,
            schema,
            schema_version,
            max_value_bytes,
        })
    }

    pub fn is_current(&self) -> bool {
        schema_version(&self.connection, &self.schema) == Ok(self.schema_version)
    }

    pub fn run(&mut self, query: &Query, turn: &Turn) -> Result<Answer> {
        let (deadline, cancelled) = (Instant::now() + query.time, turn.cancelled.clone());
        let should_stop = move || Instant::now() > deadline || cancelled.is_cancelled();
        self.connection.progress_handler(STEPS_BETWEEN_CHECKS, Some(should_stop))?;
        self.guard.take_refusal();
        let answer = match self.connection.prepare_cached(&query.sql) {
            Ok(mut statement) => self.fetch(&mut statement, query),
            Err(error) if message_of(&error).ends_with(MAY_BE_TEXT) => {
                self.run_with_quoted_text(query, error)
            }
            Err(error) => Err(self.explain(error, query)),
        };
        self.connection.progress_handler(0, None::<fn() -> bool>)?;
        answer
    }

    /// SQLite's habit of reading "Oslo" as text hides a misspelt column, so it gets a note, and
    /// is not allowed where it would fill a result with the name.
    fn run_with_quoted_text(&self, query: &Query, strict_error: rusqlite::Error) -> Result<Answer> {
        if stands_as_column(&strict_error) {
            return Err(failed(message_of(&strict_error)));
        }
        self.connection.set_db_config(SQLITE_DBCONFIG_DQS_DML, true)?;
        let statement =
            self.connection.prepare(&query.sql).map_err(|error| self.explain(error, query));
        let answer = statement.and_then(|mut statement| self.fetch(&mut statement, query));
        self.connection.set_db_config(SQLITE_DBCONFIG_DQS_DML, false)?;

        let message = message_of(&strict_error);
        let name =
            message.trim_start_matches("no such column: ").rsplit_once(" - ").unwrap_or_default().0;
        let answer = answer?;
        let is_bare_name = |it: &String| {
            it.strip_prefix('"')
                .and_then(|it| it.strip_suffix('"'))
                .is_some_and(|it| !it.contains('"'))
        };
        if answer.columns.iter().any(is_bare_name) {
            return Err(failed(message));
        }
        let note =
            format!("{name} is no column here, so it was read as text. Put text in single quotes.");
        Ok(Answer { note: query.sql.contains(name).then_some(note), ..answer })
    }

    fn fetch<'a>(&'a self, statement: &mut Statement<'a>, query: &Query) -> Result<Answer> {
        if statement.get_status(StatementStatus::Run) == 0 {
            self.guard.check_program(&self.connection, statement, &query.sql)?;
        }
        if statement.parameter_count() != query.parameters.len() {
            return Err(refusal::wrong_parameters(
                statement.parameter_count(),
                query.parameters.len(),
            ));
        }
        let columns: Vec<_> = statement.column_names().map(str::to_owned).collect();
        let Some(lineage) = &self.lineage else {
            return self.fetch_rows(statement, columns, query);
        };
        let mut instrumented =
            lineage.prepare_instrumented(&self.connection, &self.schema, &query.sql);
        if instrumented.is_none() {
            self.guard.take_refusal();
            lineage.mark_unknown();
        }
        // An error's message can quote a value of a row that had not yet passed its conditions.
        self.fetch_rows(instrumented.as_mut().unwrap_or(statement), columns, query)
            .inspect_err(|_| lineage.mark_unknown())
    }

    /// Returns only the first `columns.len()` columns of `statement`.
    fn fetch_rows(
        &self,
        statement: &mut Statement,
        columns: Vec<String>,
        query: &Query,
    ) -> Result<Answer> {
        let explained = |error| self.explain(error, query);
        let mut rows = Rows::new(query.bounds);
        let mut cursor = statement
            .query(rusqlite::params_from_iter(query.parameters.iter().map(bound)))
            .map_err(explained)?;
        while let Some(row) = cursor.next().map_err(explained)? {
            let had_room = rows.add(columns.len(), |index, cell| {
                match row.get_ref(index)? {
                    ValueRef::Null => cell.plain(()),
                    ValueRef::Integer(number) => cell.integer(number),
                    ValueRef::Real(number) => cell.real(number),
                    ValueRef::Text(bytes) => match str::from_utf8(bytes) {
                        Ok(text) => cell.plain(text),
                        Err(_) => cell.blob(bytes),
                    },
                    ValueRef::Blob(bytes) => cell.blob(bytes),
                }
                Ok(())
            });
            if !had_room.map_err(explained)? {
                break;
            }
            if let Some(lineage) = &self.lineage {
                lineage.record_row(row, columns.len());
            }
        }
        Ok(rows.finish(columns))
    }

    fn explain(&self, error: rusqlite::Error, query: &Query) -> Error {
        if let Some(refusal) = self.guard.take_refusal() {
            return refusal;
        }
        let message = message_of(&error)
            .replace(&format!("{}.", self.schema), "")
            .replace(&self.schema, "main");
        if let Some(name) = message.strip_prefix("no such table: ") {
            if query.sql.to_ascii_lowercase().contains("main.") {
                return failed("Name tables without `main.`");
            }
            // A hidden table's decoy fails as `main.name`, spelled as it is stored.
            return refusal::no_table(&name.trim_start_matches("main.").to_lowercase());
        }
        if let Some(name) = message.strip_prefix("no such function: ") {
            return refusal::no_function(name);
        }
        match (&error, error.sqlite_error_code()) {
            (rusqlite::Error::MultipleStatement, _) => refusal::several_statements(),
            (rusqlite::Error::Empty, _) => refusal::no_statement(),
            (_, Some(ErrorCode::OperationInterrupted)) => refusal::timed_out(query.time),
            (_, Some(ErrorCode::TooBig)) => refusal::value_too_large(self.max_value_bytes),
            (_, Some(ErrorCode::ReadOnly)) => refusal::not_a_read(),
            (
                _,
                Some(
                    ErrorCode::DatabaseBusy
                    | ErrorCode::DatabaseCorrupt
                    | ErrorCode::SystemIoFailure
                    | ErrorCode::NotADatabase,
                ),
            ) => unreadable(error),
            // SQLite judges a change to a view, such as a stand-in, before it asks the authorizer.
            _ if message.ends_with("because it is a view")
                || message.ends_with("may not be modified") =>
            {
                refusal::not_a_read()
            }
            _ => failed(message),
        }
    }
}

/// Whether the name that SQLite did not find is a plain one, and stands where nobody would put text.
fn stands_as_column(error: &rusqlite::Error) -> bool {
    let rusqlite::Error::SqlInputError { sql, offset, .. } = error else { return false };
    let Some((before, name)) =
        usize::try_from(*offset).ok().and_then(|at| sql.split_at_checked(at))
    else {
        return false;
    };
    let is_plain = name
        .split('"')
        .nth(1)
        .is_some_and(|name| name.chars().all(|it| it.is_alphanumeric() || "_ ".contains(it)));
    let before = before.trim_end().to_ascii_lowercase();
    let last_word = before
        .trim_end_matches(['(', ' '])
        .rsplit(|it: char| !it.is_alphanumeric())
        .next()
        .unwrap_or_default();
    is_plain
        && ["select", "distinct", "where", "on", "by", "sum", "avg", "min", "max", "count", "total"]
            .contains(&last_word)
}

fn schema_version(connection: &Connection, schema: &str) -> rusqlite::Result<i64> {
    connection
        .prepare_cached(&format!("PRAGMA {schema}.schema_version"))?
        .query_row([], |row| row.get(0))
}

fn bound(parameter: &Scalar) -> ValueRef<'_> {
    match &parameter.value {
        None => ValueRef::Null,
        Some(scalar::Value::Text(text)) => ValueRef::Text(text.as_bytes()),
        Some(scalar::Value::Integer(number)) => ValueRef::Integer(*number),
        Some(scalar::Value::Real(number)) => ValueRef::Real(*number),
        Some(scalar::Value::Boolean(flag)) => ValueRef::Integer((*flag).into()),
    }
}

fn message_of(error: &rusqlite::Error) -> String {
    match error {
        rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
        other => other.to_string(),
    }
}

fn unreadable(error: rusqlite::Error) -> Error {
    let problem = match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => "another program has its file locked",
        Some(ErrorCode::NotADatabase) => "its file is not a SQLite database, or is encrypted",
        Some(ErrorCode::DatabaseCorrupt) => "its file is damaged",
        _ => "its file cannot be read",
    };
    outage(problem).because(error)
}

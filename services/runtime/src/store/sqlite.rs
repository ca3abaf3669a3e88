//! SQLite through rusqlite, which answers a lookup in a tenth of the time that sqlx takes.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::Duration,
};

use memchr::memmem::Finder;
use parking_lot::Mutex;
use rusqlite::{
    Connection, ErrorCode, ToSql,
    functions::{Context, FunctionFlags},
    params_from_iter,
    types::{Assign, ValueRef},
};

use super::{
    row::{Cell, Row},
    sql::{Dialect, Parameter, Repeated, Sql},
    storage_fault,
};
use crate::{Error, Result};

const ROWS_AT_ONCE: usize = 64;

pub fn get_path(directory: &Path, service: &str) -> PathBuf {
    directory.join(format!("{service}.db"))
}

pub fn connect(path: &Path) -> Result<Connection> {
    Ok(configure(open(path)?)?)
}

/// Creates no database, and works on a full disk. Returns `None` for a missing or empty file.
pub fn connect_existing(path: &Path) -> Result<Option<Connection>> {
    // Opening an empty file would also delete its write-ahead log.
    match path.metadata() {
        Ok(metadata) if metadata.len() > 0 => {}
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => {
            return Err(storage_fault(format!("{}: {error}", path.display())));
        }
        _ => return Ok(None),
    }
    let connect = |script: &str| {
        let connection = open(path)?;
        connection.execute_batch(script)?;
        configure(connection)
    };
    let connection = match connect("SELECT count(*) FROM sqlite_master") {
        // The first connection to a database creates its shared-memory file, unless it is exclusive.
        Err(error)
            if matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::SystemIoFailure | ErrorCode::DiskFull)
            ) =>
        {
            connect("PRAGMA locking_mode = EXCLUSIVE")
        }
        result => result,
    };
    Ok(Some(connection?))
}

fn open(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(10))?;
    Ok(connection)
}

fn configure(connection: Connection) -> rusqlite::Result<Connection> {
    connection.set_prepared_statement_cache_capacity(256);
    connection.create_scalar_function("match", 2, FunctionFlags::SQLITE_DETERMINISTIC, is_among)?;
    connection.create_scalar_function(
        "strpos",
        2,
        FunctionFlags::SQLITE_DETERMINISTIC,
        position,
    )?;
    // `fullfsync` is what makes a sync reach the disk on macOS.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON;
         PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY; PRAGMA cache_size = -16384;
         PRAGMA wal_autocheckpoint = 4000; PRAGMA journal_size_limit = 33554432;",
    )?;
    Ok(connection)
}

pub fn query(connection: &Connection, statement: Sql, dialect: Dialect) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    let keep = |row| {
        rows.push(row);
        Ok(())
    };
    for_each_row(connection, statement, dialect, keep).map(|()| rows)
}

pub fn for_each_row(
    connection: &Connection,
    statement: Sql,
    dialect: Dialect,
    mut visit: impl FnMut(Row) -> Result<()>,
) -> Result<()> {
    let (text, parameters) = statement.render(dialect);
    let parameters = parameters.into_iter().map(|parameter| match (parameter, dialect) {
        (Parameter::Ids(ids), Dialect::SqliteByKey) => {
            Parameter::Bytes(ids.sorted.iter().flat_map(|id| id.to_ne_bytes()).collect())
        }
        (parameter, _) => parameter,
    });
    let mut prepared = connection.prepare_cached(&text)?;
    let (columns, mut rows) =
        (prepared.column_count(), prepared.query(params_from_iter(parameters))?);
    while let Some(row) = rows.next()? {
        let mut cells = Vec::with_capacity(columns);
        for column in 0..columns {
            cells.push(match row.get_ref(column)? {
                ValueRef::Null => Cell::Null,
                ValueRef::Text(_) => Cell::Text(row.get(column)?),
                ValueRef::Blob(bytes) => Cell::Bytes(bytes.to_vec()),
                _ => Cell::Integer(row.get(column)?),
            });
        }
        visit(Row(cells.into_iter()))?;
    }
    Ok(())
}

/// The statement's `VALUES` are repeated, by powers of two so that few statements have to be prepared.
pub fn execute_repeated(connection: &Connection, Repeated { text, rows }: &Repeated) -> Result<()> {
    let mut rest = rows.as_slice();
    while let Some(first) = rest.first() {
        let (now, later) = rest.split_at(1 << rest.len().min(ROWS_AT_ONCE).ilog2());
        let more = format!("({}), ", vec!["?"; first.len()].join(",")).repeat(now.len() - 1);
        let text = text.replacen("VALUES (", &format!("VALUES {more}("), 1);
        connection.prepare_cached(&text)?.execute(params_from_iter(now.iter().flatten()))?;
        rest = later;
    }
    Ok(())
}

/// Connections for reading, opened as they are needed.
pub struct Readers {
    path: PathBuf,
    idle: Mutex<Vec<Connection>>,
    writer: Mutex<Weak<Mutex<Connection>>>,
}

impl Readers {
    pub fn new(path: PathBuf) -> Self {
        Self { path, idle: Mutex::default(), writer: Mutex::default() }
    }

    pub fn share(&self, writer: &Arc<Mutex<Connection>>) {
        *self.writer.lock() = Arc::downgrade(writer);
    }

    /// Every commit, even of a read's event, empties the page cache of all connections but the
    /// writer's. So a lookup takes that one, unless it is busy.
    pub fn look_up(&self, statement: Sql) -> Result<Vec<Row>> {
        let writer = self.writer.lock().upgrade();
        match writer.as_ref().and_then(|it| it.try_lock()).filter(|it| it.is_autocommit()) {
            Some(connection) => query(&connection, statement, Dialect::SqliteByKey),
            None => self.query(statement, Dialect::SqliteByKey),
        }
    }

    pub fn query(&self, statement: Sql, dialect: Dialect) -> Result<Vec<Row>> {
        let idle = self.idle.lock().pop();
        let connection = idle.map_or_else(|| connect(&self.path), Ok)?;
        let rows = query(&connection, statement, dialect);
        self.idle.lock().push(connection);
        rows
    }
}

/// `id MATCH ?`, where the parameter is ids in order, as bytes.
fn is_among(call: &mut Context) -> rusqlite::Result<Option<bool>> {
    let (ids, id) = (call.get_raw(0).as_blob()?.as_chunks().0, call.get::<Option<i64>>(1)?);
    Ok(id.map(|id| ids.binary_search_by_key(&id, |it| i64::from_ne_bytes(*it)).is_ok()))
}

/// As Postgres's `strpos`, but in bytes. SQLite's own `instr` and `LIKE` take twice as long.
fn position(call: &mut Context) -> rusqlite::Result<i64> {
    let finder = call
        .get_or_create_aux(1, |wanted| wanted.as_bytes().map(|it| Finder::new(it).into_owned()))?;
    Ok(finder.find(call.get_raw(0).as_bytes()?).map_or(0, |at| at as i64 + 1))
}

impl ToSql for Parameter {
    fn to_sql(&self, target: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Integer(number) => number.to_sql(target),
            Self::Text(text) => text.to_sql(target),
            Self::Bytes(bytes) => bytes.to_sql(target),
            Self::Ids(ids) => ids.json.to_sql(target),
        }
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use ErrorCode::{CannotOpen, DatabaseBusy, DiskFull, ReadOnly, SystemIoFailure};
        match error.sqlite_error_code() {
            Some(DiskFull) => Self::disk_full().because(error),
            Some(SystemIoFailure) => Self::unavailable(
                "The database's disk is full or failing. Ask an admin to check it.",
            )
            .because(error),
            Some(CannotOpen | ReadOnly | DatabaseBusy) => storage_fault(error),
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::precondition(
                "STORE_DAMAGED",
                "A database file is damaged. Ask an admin to run `chancery doctor` and restore a backup.",
            )
            .because(error),
            _ => Self::internal(error),
        }
    }
}

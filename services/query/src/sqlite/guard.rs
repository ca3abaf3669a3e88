//! What holds a SQLite connection to the catalog. Three things do, each by itself for most queries:
//!
//! 1. Names. Temporary views come first when a name is looked up, so a narrowed table resolves to
//!    its stand-in and a hidden one to a decoy that fails as a missing table does.
//! 2. The authorizer allows only reading, of known columns, with harmless functions.
//! 3. The compiled program is checked, since the authorizer is not told of all that a join reads.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use chancery_runtime::{Error, Result};
use parking_lot::Mutex;
use rusqlite::{
    Connection, Statement,
    config::DbConfig,
    hooks::{AuthAction, AuthContext, Authorization},
    limits::Limit,
};

use super::{functions, survey::Survey};
use crate::{
    catalog::{Catalog, quoted},
    refusal::{no_function, no_table, not_a_read, refused},
};

/// After `main` and `temp`.
const ATTACHED_DATABASE: i64 = 2;
/// LIKE cannot be interrupted, and its time grows with the pattern.
const LONGEST_PATTERN: i32 = 1000;

pub struct Guard {
    root_pages: HashSet<i64>,
    /// Why the authorizer said no, which SQLite's own message does not tell.
    refusal: Arc<Mutex<Option<Error>>>,
}

struct Rules {
    schema: String,
    /// Columns by table, in lower case; `None` for all of them.
    readable: HashMap<String, Option<HashSet<String>>>,
    functions: HashSet<String>,
}

impl Guard {
    pub fn install(
        connection: &mut Connection,
        schema: &str,
        survey: Survey,
        catalog: &Catalog,
        max_value_bytes: usize,
    ) -> rusqlite::Result<Self> {
        let offered: HashMap<_, _> = catalog.offered.iter().map(|it| (&it.name, it)).collect();
        for name in &survey.names {
            let query = match offered.get(name) {
                Some(relation) if relation.needs_stand_in() => {
                    relation.stand_in(schema, "LIMIT -1 OFFSET 0")
                }
                Some(_) => continue,
                None => format!("SELECT * FROM main.{}", quoted(name)),
            };
            connection.execute_batch(&format!("CREATE TEMP VIEW {} AS {query}", quoted(name)))?;
        }
        let rules = Rules::new(schema, &survey, catalog, functions::harmless(connection)?);

        connection.execute_batch("PRAGMA query_only = ON")?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DEFENSIVE, true)?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, max_value_bytes as i32)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LIKE_PATTERN_LENGTH, LONGEST_PATTERN)?;
        connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 1)?;

        let refusal = Arc::new(Mutex::new(None));
        let first_refusal = refusal.clone();
        connection.authorizer(Some(move |context: AuthContext| match rules.judge(&context) {
            Ok(()) => Authorization::Allow,
            Err(error) => {
                first_refusal.lock().get_or_insert(error);
                Authorization::Deny
            }
        }))?;
        Ok(Self { root_pages: survey.root_pages, refusal })
    }

    pub fn take_refusal(&self) -> Option<Error> {
        self.refusal.lock().take()
    }

    pub fn check_program(
        &self,
        connection: &Connection,
        statement: &Statement,
        sql: &str,
    ) -> Result<()> {
        if !statement.readonly() || statement.is_explain() != 0 || statement.column_count() == 0 {
            return Err(not_a_read());
        }
        let mut program =
            connection.prepare(&format!("EXPLAIN {sql}")).map_err(|_| not_a_read())?;
        let mut instructions = program.raw_query();
        while let Some(instruction) = instructions.next()? {
            if matches!(instruction.get_ref("opcode")?.as_str(), Ok("OpenRead" | "ReopenIdx")) {
                let (page, database): (i64, i64) = (instruction.get("p2")?, instruction.get("p3")?);
                if database != ATTACHED_DATABASE || !self.root_pages.contains(&page) {
                    return Err(refused(
                        "SQLite's own tables cannot be read. list_tables and describe_table give the schema.",
                    ));
                }
            }
        }
        Ok(())
    }
}

impl Rules {
    fn new(schema: &str, survey: &Survey, catalog: &Catalog, functions: HashSet<String>) -> Self {
        let mut readable = HashMap::new();
        for relation in &catalog.offered {
            let columns = relation.columns.iter().map(|column| column.name.to_ascii_lowercase());
            readable.insert(
                relation.name.to_ascii_lowercase(),
                relation.is_narrowed.then(|| columns.collect::<HashSet<_>>()),
            );
            let own_shadows = survey
                .shadow_tables
                .iter()
                .filter(|it| it.rsplit_once('_').is_some_and(|(table, _)| table == relation.name));
            readable.extend(own_shadows.map(|name| (name.to_ascii_lowercase(), None)));
        }
        for (table, column) in catalog.offered.iter().flat_map(|view| &view.reads) {
            if let Some(columns) =
                readable.entry(table.to_ascii_lowercase()).or_insert_with(|| Some(HashSet::new()))
            {
                columns.extend(column.as_ref().map(|column| column.to_ascii_lowercase()));
            }
        }
        Self { schema: schema.to_owned(), readable, functions }
    }

    fn judge(&self, context: &AuthContext) -> Result<()> {
        match context.action {
            AuthAction::Select | AuthAction::Recursive => Ok(()),
            AuthAction::Read { table_name, column_name }
                if self.may_read(table_name, column_name) =>
            {
                Ok(())
            }
            AuthAction::Read { table_name, .. } => Err(no_table(table_name)),
            AuthAction::Function { function_name }
                if self.functions.contains(&function_name.to_ascii_lowercase()) =>
            {
                Ok(())
            }
            AuthAction::Function { function_name } => Err(no_function(function_name)),
            // Asked by the session and by full-text search, which alone know the schema's name.
            AuthAction::Pragma {
                pragma_name: "schema_version" | "data_version",
                pragma_value: None,
            } if context.database_name == Some(&self.schema) => Ok(()),
            _ => Err(not_a_read()),
        }
    }

    fn may_read(&self, table: &str, column: &str) -> bool {
        let table = table.to_ascii_lowercase();
        let is_sqlites_own =
            table.starts_with("sqlite_") || table.starts_with("pragma_") || table == "dbstat";
        match self.readable.get(&table) {
            _ if table.starts_with("sqlite_") => false,
            Some(None) => true,
            Some(Some(columns)) => {
                column.is_empty() || columns.contains(&column.to_ascii_lowercase())
            }
            // A common table expression that is only counted is reported like a table.
            None => is_json_table(&table) || column.is_empty() && !is_sqlites_own,
        }
    }
}

pub fn is_json_table(name: &str) -> bool {
    ["json_each", "json_tree", "jsonb_each", "jsonb_tree"]
        .iter()
        .any(|it| it.eq_ignore_ascii_case(name))
}

//! Reads what a SQLite database holds, before any rule is applied.

use std::{collections::HashSet, sync::Arc};

use chancery_proto::query::Column;
use parking_lot::Mutex;
use rusqlite::{
    Connection, Result,
    hooks::{AuthAction, AuthContext, Authorization},
};

use crate::catalog::{Relation, quoted};

pub struct Survey {
    pub relations: Vec<Relation>,
    /// Every table and view that is not SQLite's own, with those that cannot be offered.
    pub names: Vec<String>,
    /// Where virtual tables keep their data.
    pub shadow_tables: Vec<String>,
    /// The first pages of those tables and their indexes.
    pub root_pages: HashSet<i64>,
}

const NOT_SQLITES_OWN: &str = r"NOT LIKE 'sqlite\_%' ESCAPE '\'";

impl Survey {
    pub fn of(connection: &mut Connection, schema: &str) -> Result<Self> {
        let listed: Vec<(String, String)> = connection
            .prepare(&format!("SELECT name, type FROM pragma_table_list WHERE schema = ? AND name {NOT_SQLITES_OWN}"))?
            .query_map([schema], |row| row.try_into())?
            .collect::<Result<_>>()?;
        let root_pages = connection
            .prepare(&format!("SELECT rootpage FROM {schema}.sqlite_schema WHERE rootpage > 0 AND tbl_name {NOT_SQLITES_OWN}"))?
            .query_map([], |row| row.get(0))?
            .collect::<Result<_>>()?;

        let (mut relations, mut shadow_tables) = (Vec::new(), Vec::new());
        for (name, kind) in &listed {
            if kind == "shadow" {
                shadow_tables.push(name.clone());
            // A view over a dropped table, or a virtual table of an unknown module, has no columns to give.
            } else if let Ok(columns) = columns(connection, schema, name) {
                relations.push(Relation {
                    name: name.clone(),
                    schema: "main".into(),
                    bare_name: name.clone(),
                    is_view: kind == "view",
                    primary_key: columns
                        .iter()
                        .filter(|it| it.primary_key)
                        .map(|it| it.name.clone())
                        .collect(),
                    columns,
                    ..Relation::default()
                });
            }
        }
        let names: Vec<_> = listed.into_iter().map(|(name, _)| name).collect();
        for index in 0..relations.len() {
            if relations[index].is_view {
                relations[index].reads =
                    view_reads(connection, schema, &relations[index].name, &names, &relations)?;
            }
        }
        Ok(Self { relations, names, shadow_tables, root_pages })
    }
}

fn columns(connection: &Connection, schema: &str, table: &str) -> Result<Vec<Column>> {
    // A foreign key without `to` means the parent's primary key.
    let mut statement = connection.prepare_cached(
        r#"SELECT name, type, NOT "notnull" AND NOT (pk AND type = 'INTEGER'), pk > 0,
             (SELECT k."table" || '.' || coalesce(k."to", (SELECT p.name FROM pragma_table_info(k."table", ?2) p WHERE p.pk = k.seq + 1))
              FROM pragma_foreign_key_list(?1, ?2) k WHERE k."from" = c.name COLLATE NOCASE)
           FROM pragma_table_xinfo(?1, ?2) c WHERE hidden <> 1"#,
    )?;
    let columns = statement.query_map([table, schema], |row| {
        let (name, r#type, nullable, primary_key, references) = row.try_into()?;
        Ok(Column { name, r#type, nullable, primary_key, references })
    })?;
    columns.collect()
}

/// `names` are those of every table and view, as they are stored.
fn view_reads(
    connection: &mut Connection,
    schema: &str,
    view: &str,
    names: &[String],
    relations: &[Relation],
) -> Result<Vec<(String, Option<String>)>> {
    let mut reads = reported_reads(connection, schema, view)?;
    reads.extend(unreported_reads(connection, schema, view, relations)?);
    // A table that is only counted is reported as the view spells it.
    for (table, _) in &mut reads {
        if let Some(name) = names.iter().find(|name| name.eq_ignore_ascii_case(table)) {
            table.clone_from(name);
        }
    }
    // A full-text table has unlisted columns, through which all of its text can be read.
    for table in relations {
        let is_unlisted = |column: &String| column != "ROWID" && table.column(column).is_none();
        if reads
            .iter()
            .any(|(name, column)| *name == table.name && column.as_ref().is_some_and(is_unlisted))
        {
            reads.extend(all_of(table));
        }
    }
    Ok(reads)
}

/// What the authorizer is asked about while the view is compiled.
fn reported_reads(
    connection: &mut Connection,
    schema: &str,
    view: &str,
) -> Result<Vec<(String, Option<String>)>> {
    let reads = Arc::new(Mutex::new(Vec::new()));
    let (seen, own_name) = (reads.clone(), view.to_owned());
    connection.authorizer(Some(move |context: AuthContext| {
        if let AuthAction::Read { table_name, column_name } = context.action {
            // A name without a column or a database may be a common table expression.
            let is_stored = context.database_name.is_some() || !column_name.is_empty();
            if is_stored && table_name != own_name && !super::guard::is_json_table(table_name) {
                seen.lock().push((
                    table_name.to_owned(),
                    Some(column_name.to_owned()).filter(|it| !it.is_empty()),
                ));
            }
        }
        Authorization::Allow
    }))?;
    let _ = connection.prepare(&format!("SELECT * FROM {schema}.{}", quoted(view)));
    connection.authorizer(None::<fn(AuthContext) -> Authorization>)?;
    Ok(std::mem::take(&mut *reads.lock()))
}

/// The authorizer is not told of the columns that USING and NATURAL join on, which an outer join
/// can show. Such a view is taken to read all of each table that it mentions.
fn unreported_reads(
    connection: &Connection,
    schema: &str,
    view: &str,
    relations: &[Relation],
) -> Result<Vec<(String, Option<String>)>> {
    let query = format!("SELECT lower(sql) FROM {schema}.sqlite_schema WHERE name = ?");
    let sql: String = connection.query_row(&query, [view], |row| row.get(0))?;
    let has = |words: [&str; 2]| {
        sql.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| words.contains(&word))
    };
    let is_affected = has(["using", "natural"]) && has(["full", "right"]);
    let mentioned = relations
        .iter()
        .filter(|it| is_affected && it.name != view && sql.contains(&it.name.to_ascii_lowercase()));
    Ok(mentioned.flat_map(all_of).collect())
}

fn all_of(table: &Relation) -> impl Iterator<Item = (String, Option<String>)> {
    table.columns.iter().map(|column| (table.name.clone(), Some(column.name.clone())))
}

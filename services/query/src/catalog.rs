//! Which of a database's tables and columns a source offers. The rules are the same for both engines.

use std::collections::{HashMap, HashSet};

use chancery_proto::query::Column;
use chancery_runtime::{Result, text::quote};

use crate::{config::SourceConfig, refusal::outage};

/// A table or view.
#[derive(Clone, Default)]
pub struct Relation {
    /// As callers write it: with the schema only where the engine needs one.
    pub name: String,
    pub schema: String,
    pub bare_name: String,
    pub is_view: bool,
    pub comment: Option<String>,
    pub columns: Vec<Column>,
    /// Its columns, hidden ones too.
    pub primary_key: Vec<String>,
    /// Columns that the database itself does not let the source read.
    pub forbidden: Vec<String>,
    /// The relations that a view reads, each with a column unless only its rows are counted.
    pub reads: Vec<(String, Option<String>)>,
    /// Tables whose rows include this one's.
    pub parents: Vec<String>,
    /// It may show data from anywhere, so `*` does not cover it.
    pub is_opaque: bool,
    /// Some of its columns are left out.
    pub is_narrowed: bool,
    /// A view over tables that are not offered. A caller's conditions must run after its own,
    /// or their error messages could show rows that it leaves out.
    pub is_fenced: bool,
}

pub struct Catalog {
    /// By name, with their visible columns only.
    pub offered: Vec<Relation>,
    /// Why a table that the settings name is not offered.
    pub remarks: Vec<String>,
}

type ColumnSet<'a> = HashSet<(&'a str, &'a str)>;

impl Relation {
    pub fn column(&self, name: &str) -> Option<&Column> {
        let find =
            |same: fn(&str, &str) -> bool| self.columns.iter().find(|it| same(&it.name, name));
        find(str::eq).or_else(|| find(str::eq_ignore_ascii_case))
    }

    /// Whether queries must go through [`Relation::stand_in`].
    pub fn needs_stand_in(&self) -> bool {
        self.is_narrowed || self.is_fenced
    }

    /// A query for the part that callers may see. `fence` is the engine's way to keep conditions out.
    pub fn stand_in(&self, schema: &str, fence: &str) -> String {
        let columns: Vec<_> = self.columns.iter().map(|column| quoted(&column.name)).collect();
        let fence = if self.is_fenced { fence } else { "" };
        let (schema, table) = (quoted(schema), quoted(&self.bare_name));
        format!("SELECT {} FROM {schema}.{table} {fence}", columns.join(", "))
    }

    fn is_called(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
            || name.split_once('.').is_some_and(|(schema, table)| {
                self.schema.eq_ignore_ascii_case(schema)
                    && self.bare_name.eq_ignore_ascii_case(table)
            })
    }
}

impl Catalog {
    pub fn new(found: &[Relation], config: &SourceConfig) -> Result<Self> {
        refuse_own_store(found)?;
        let hidden = hidden_columns(found, config)?;
        let by_name: HashMap<_, _> = found.iter().map(|it| (it.name.as_str(), it)).collect();
        let takes_all = config.tables.iter().any(|name| name == "*");
        let is_named = |it: &Relation| config.tables.iter().any(|name| it.is_called(name));
        let is_listed = |it: &Relation| is_named(it) || takes_all && !it.is_opaque;

        let absent = config
            .tables
            .iter()
            .filter(|name| *name != "*" && !found.iter().any(|relation| relation.is_called(name)));
        let mut remarks: Vec<_> = absent
            .map(|name| {
                format!("The settings name {}, which cannot be read or is not there.", quote(name))
            })
            .collect();
        let mut offered = Vec::new();
        for relation in found.iter().filter(|it| is_listed(it)) {
            let reads = all_reads(relation, &by_name);
            if reads
                .iter()
                .any(|(table, column)| column.is_some_and(|it| hidden.contains(&(table, it))))
            {
                if is_named(relation) {
                    let name = quote(&relation.name);
                    remarks.push(format!(
                        "The view {name} is left out, since it reads a hidden column."
                    ));
                }
                continue;
            }
            let is_fenced =
                reads.iter().any(|(table, _)| !by_name.get(table).is_some_and(|it| is_listed(it)));
            let mut shown = relation.clone();
            shown.columns.retain(|column| {
                !hidden.contains(&(&relation.name, &column.name))
                    && !relation.forbidden.contains(&column.name)
            });
            shown.is_narrowed = shown.columns.len() < relation.columns.len();
            shown.is_fenced = is_fenced || relation.is_opaque;
            if !shown.columns.is_empty() && (!is_fenced || is_named(relation)) {
                offered.push(shown);
            }
        }
        offered.sort_by_cached_key(|relation| relation.name.to_lowercase());
        drop_keys_to_hidden(&mut offered);
        Ok(Self { offered, remarks })
    }

    pub fn find(&self, name: &str) -> Option<&Relation> {
        let exact = self.offered.iter().find(|relation| relation.name == name);
        exact.or_else(|| self.offered.iter().find(|relation| relation.is_called(name)))
    }
}

pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// Known by the tables that every store has, so that a copy or another path to it is known too.
fn refuse_own_store(found: &[Relation]) -> Result<()> {
    let has = |table: &str, column: &str| {
        found.iter().any(|it| it.bare_name == table && it.column(column).is_some())
    };
    if has("outbox", "entries") && has("replies", "arguments") {
        return Err(outage(
            "it is Chancery's own store, where SQL would get around the access rule",
        ));
    }
    Ok(())
}

fn hidden_columns<'a>(found: &'a [Relation], config: &SourceConfig) -> Result<ColumnSet<'a>> {
    let mut hidden = ColumnSet::new();
    for (index, entry) in config.hide_columns.iter().enumerate() {
        let (table, column) = entry.rsplit_once('.').unwrap_or_default();
        let meant = found.iter().filter(|it| it.is_called(table)).flat_map(|relation| {
            let columns = relation.columns.iter().filter(|it| it.name.eq_ignore_ascii_case(column));
            columns.map(|column| (relation.name.as_str(), column.name.as_str()))
        });
        let meant: Vec<_> = meant.collect();
        // A misspelt or renamed column would otherwise be shown. Its name is not for callers.
        if meant.is_empty() {
            return Err(outage(format!(
                "entry {} of its hide_columns matches no column",
                index + 1
            )));
        }
        hidden.extend(meant);
    }

    // A partition and its parent hold the same rows.
    let links =
        found.iter().flat_map(|child| child.parents.iter().map(|parent| (&*child.name, &**parent)));
    let links: Vec<_> =
        links.flat_map(|(child, parent)| [(child, parent), (parent, child)]).collect();
    let mut waiting: Vec<_> = hidden.iter().copied().collect();
    while let Some((table, column)) = waiting.pop() {
        let relatives =
            links.iter().filter(|(from, _)| *from == table).map(|(_, to)| (*to, column));
        waiting.extend(relatives.filter(|relative| hidden.insert(*relative)));
    }
    Ok(hidden)
}

/// What a view reads, itself or through other views.
fn all_reads<'a>(
    view: &'a Relation,
    by_name: &HashMap<&str, &'a Relation>,
) -> HashSet<(&'a str, Option<&'a str>)> {
    let (mut reads, mut seen, mut waiting) = (HashSet::new(), HashSet::new(), vec![view]);
    while let Some(relation) = waiting.pop() {
        for (table, column) in &relation.reads {
            reads.insert((table.as_str(), column.as_deref()));
            waiting.extend(by_name.get(table.as_str()).filter(|_| seen.insert(table)));
        }
    }
    reads
}

fn drop_keys_to_hidden(offered: &mut [Relation]) {
    let columns = offered.iter().flat_map(|table| {
        table.columns.iter().map(|column| format!("{}.{}", table.name, column.name).to_lowercase())
    });
    let visible: HashSet<_> = columns.collect();
    for column in offered.iter_mut().flat_map(|table| &mut table.columns) {
        column.references.take_if(|target| !visible.contains(&target.to_lowercase()));
    }
}

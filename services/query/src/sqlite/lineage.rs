//! Row lineage: which values of one key column belong to the rows that a query's result was computed from.
//!
//! The query is instrumented, and runs once. Each SELECT on the table gets a last WHERE condition
//! that records the key of every row that passed the others. A top-level SELECT without
//! aggregation returns the key as an extra column instead, so rows past its LIMIT do not count.
//! Whatever cannot be instrumented runs unchanged, and its lineage is unknown.

use std::{collections::BTreeSet, ops::ControlFlow, sync::Arc};

use parking_lot::Mutex;
use rusqlite::{Connection, Row, Statement, functions::FunctionFlags};
use sqlparser::{
    ast::{
        self, BinaryOperator, Expr, GroupByExpr, Ident, ObjectName, Query, Select, SelectItem,
        SetExpr, TableAlias, TableFactor, VisitMut, VisitorMut, visit_expressions,
    },
    dialect::SQLiteDialect,
    parser::Parser,
};

use crate::catalog::quoted;

/// The syntax tree is visited and dropped recursively, and its depth is at most linear in the SQL's length.
const STACK_BYTES_PER_SQL_BYTE: usize = 1024;

#[derive(Clone)]
pub struct Lineage {
    table: &'static str,
    key_column: &'static str,
    /// Random, so that a query cannot call it.
    function_name: String,
    /// `None` once the lineage is unknown.
    keys: Arc<Mutex<Option<BTreeSet<i64>>>>,
}

/// A compiled instruction: its opcode and operands.
type Instruction = (String, String);

impl Lineage {
    pub fn new(table: &'static str, key_column: &'static str) -> Self {
        let function_name = format!("f{:032x}", rand::random::<u128>());
        Self { table, key_column, function_name, keys: Arc::new(Mutex::new(Some(BTreeSet::new()))) }
    }

    /// Must precede the guard, which allows only the functions that exist when it is installed.
    pub fn register_function(&self, connection: &Connection) -> rusqlite::Result<()> {
        let lineage = self.clone();
        connection.create_scalar_function(
            &*self.function_name,
            -1,
            FunctionFlags::SQLITE_INNOCUOUS,
            move |call| {
                lineage.record_keys(
                    (0..call.len()).filter_map(|index| call.get_raw(index).as_i64().ok()),
                );
                Ok(true)
            },
        )
    }

    /// Returns `None` if any row may have contributed.
    pub fn take_keys(&self) -> Option<BTreeSet<i64>> {
        self.keys.lock().take()
    }

    pub(super) fn mark_unknown(&self) {
        *self.keys.lock() = None;
    }

    /// Records the extra columns of a returned row, which follow the query's own `column_count`.
    pub(super) fn record_row(&self, row: &Row, column_count: usize) {
        let values = (column_count..).map_while(|index| row.get_ref(index).ok());
        self.record_keys(values.filter_map(|value| value.as_i64().ok()));
    }

    fn record_keys(&self, new_keys: impl Iterator<Item = i64>) {
        if let Some(keys) = &mut *self.keys.lock() {
            keys.extend(new_keys);
        }
    }

    /// Returns a statement with the result of `sql`, or `None` if it cannot be instrumented. `schema` holds the table.
    pub(super) fn prepare_instrumented<'a>(
        &self,
        connection: &'a Connection,
        schema: &str,
        sql: &str,
    ) -> Option<Statement<'a>> {
        let stack_bytes = sql.len() * STACK_BYTES_PER_SQL_BYTE;
        let instrumented = stacker::maybe_grow(stack_bytes, 2 * stack_bytes, || {
            let (mut query, program) = (parse_query(sql)?, explain_program(connection, sql)?);
            // Equal programs prove that the parser read `sql` as SQLite does.
            if explain_program(connection, &query.to_string())? != program {
                return None;
            }
            let has_aggregate =
                program.iter().any(|(opcode, _)| opcode.starts_with("Agg") || opcode == "Count");
            Instrumenter { lineage: self, schema }.instrument_query(&mut query, has_aggregate)?;
            Some(query.to_string())
        });
        connection.prepare(&instrumented?).ok()
    }
}

struct Instrumenter<'a> {
    lineage: &'a Lineage,
    schema: &'a str,
}

impl Instrumenter<'_> {
    fn instrument_query(&mut self, query: &mut Query, has_aggregate: bool) -> Option<()> {
        if !has_aggregate
            && !has_window_function(query)
            && let SetExpr::Select(select) = &mut *query.body
            && select.distinct.is_none()
            && matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty())
        {
            for key in self.qualify_tables(select) {
                select.projection.push(SelectItem::UnnamedExpr(parse_expression(&key)?));
            }
        }
        query.visit(self).continue_value()?;

        // Instrumented references now name the schema. Any other resolves to this, and fails to compile.
        let trap = format!(
            "WITH {} AS (SELECT * FROM {}) SELECT 1",
            self.lineage.table, self.lineage.function_name
        );
        let trap = parse_query(&trap)?.with?;
        match &mut query.with {
            Some(with) => with.cte_tables.extend(trap.cte_tables),
            None => query.with = Some(trap),
        }
        Some(())
    }

    fn is_table(&self, name: &Ident) -> bool {
        name.value.eq_ignore_ascii_case(self.lineage.table)
    }

    /// Adds the schema to each reference to the table in FROM, and returns each one's key column as SQL.
    fn qualify_tables(&self, select: &mut Select) -> Vec<String> {
        let factors = select.from.iter_mut().flat_map(|from| {
            std::iter::once(&mut from.relation)
                .chain(from.joins.iter_mut().map(|join| &mut join.relation))
        });
        let qualify_table = |factor: &mut TableFactor| {
            let TableFactor::Table { name, alias, args: None, .. } = factor else { return None };
            let [part] = &name.0[..] else { return None };
            let table = part.as_ident().filter(|table| self.is_table(table))?.clone();
            *name = ObjectName::from(vec![Ident::new(self.schema), table.clone()]);
            let alias = alias.get_or_insert(TableAlias {
                explicit: true,
                name: table,
                columns: Vec::new(),
                at: None,
            });
            Some(format!("{}.{}", quoted(&alias.name.value), self.lineage.key_column))
        };
        factors.filter_map(qualify_table).collect()
    }
}

impl VisitorMut for Instrumenter<'_> {
    type Break = ();

    /// A common table expression with the table's name would be mistaken for it.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<()> {
        let mut common_tables = query.with.iter().flat_map(|with| &with.cte_tables);
        if common_tables.any(|table| self.is_table(&table.alias.name)) {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
        let keys = self.qualify_tables(select);
        if keys.is_empty() {
            return ControlFlow::Continue(());
        }
        // SQLite evaluates a correlated subquery after the other conditions, also those pushed down
        // from an outer query. An earlier evaluation would record more keys, never fewer.
        let probe = format!("(SELECT {}({}))", self.lineage.function_name, keys.join(", "));
        let Some(probe) = parse_expression(&probe) else { return ControlFlow::Break(()) };
        select.selection = Some(match select.selection.take() {
            Some(condition) => Expr::BinaryOp {
                left: Box::new(Expr::Nested(Box::new(condition))),
                op: BinaryOperator::And,
                right: Box::new(probe),
            },
            None => probe,
        });
        ControlFlow::Continue(())
    }
}

fn has_window_function(query: &Query) -> bool {
    let find_window = |expression: &Expr| match expression {
        Expr::Function(function) if function.over.is_some() => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    };
    visit_expressions(query, find_window).is_break()
}

fn parse_query(sql: &str) -> Option<Query> {
    match Parser::parse_sql(&SQLiteDialect {}, sql).ok()?.pop()? {
        ast::Statement::Query(query) => Some(*query),
        _ => None,
    }
}

fn parse_expression(sql: &str) -> Option<Expr> {
    Parser::new(&SQLiteDialect {}).try_with_sql(sql).ok()?.parse_expr().ok()
}

fn explain_program(connection: &Connection, sql: &str) -> Option<Vec<Instruction>> {
    let mut statement = connection.prepare(&format!("EXPLAIN {sql}")).ok()?;
    let instructions = statement.raw_query().mapped(|row| {
        let operands = ["p1", "p2", "p3", "p4", "p5"].map(|column| row.get_ref(column).ok());
        Ok((row.get("opcode")?, format!("{operands:?}")))
    });
    instructions.collect::<rusqlite::Result<_>>().ok()
}

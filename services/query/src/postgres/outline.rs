//! Parses a query, makes sure that it only reads, and lists what it names.

use std::{collections::HashSet, ops::ControlFlow};

use chancery_runtime::{Error, Result};
use sqlparser::{
    ast::{
        Expr, GroupByExpr, Ident, ObjectName, Query, Select, SelectItem, SetExpr, Spanned,
        Statement, TableAlias, TableFactor, Visit, Visitor,
    },
    dialect::PostgreSqlDialect,
    parser::{Parser, ParserError},
};

use super::spelling::Piece;
use crate::refusal::{failed, not_a_read, refused};

/// Chains of operators nest without the parser's own limit, and are walked by recursion.
const STACK_BYTES_A_PIECE: usize = 1024;

#[derive(Default)]
pub struct Outline {
    pieces: Vec<Piece>,
    pub tables: Vec<TableUse>,
    pub functions: Vec<Vec<String>>,
    pub types: Vec<String>,
    pub common_tables: HashSet<String>,
    /// The positions of names that the query itself defines.
    pub aliases: HashSet<usize>,
    /// The aliases of anything but a table with its columns' own names.
    pub other_names: HashSet<String>,
    pub has_function_in_from: bool,
    pub groupings: Vec<Grouping>,
}

pub struct TableUse {
    pub parts: Vec<String>,
    /// Of its first piece.
    pub position: usize,
    pub alias: Option<String>,
}

/// A GROUP BY that starts with a column.
pub struct Grouping {
    /// Of its first piece.
    pub position: usize,
    pub columns: Vec<Vec<String>>,
    pub tables: Vec<TableUse>,
}

impl TableUse {
    fn of(factor: &TableFactor) -> Option<Self> {
        let TableFactor::Table { name, alias, args: None, .. } = factor else { return None };
        let position =
            name.0.first().and_then(|part| part.as_ident()).map(position).unwrap_or_default();
        Some(Self {
            parts: parts(name),
            position,
            alias: alias.as_ref().map(|it| it.name.value.clone()),
        })
    }

    pub fn visible_name(&self) -> &str {
        self.alias.as_ref().or(self.parts.last()).map_or("", String::as_str)
    }
}

impl Grouping {
    fn of(select: &Select, pieces: &[Piece]) -> Option<Self> {
        let GroupByExpr::Expressions(keys, _) = &select.group_by else { return None };
        let selected = |number: &str| match select
            .projection
            .get(number.parse::<usize>().ok()?.checked_sub(1)?)?
        {
            SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
            _ => None,
        };
        let columns = keys.iter().filter_map(|key| {
            match if let Expr::Value(number) = key { selected(&number.to_string())? } else { key } {
                Expr::Identifier(name) => Some(vec![name.value.clone()]),
                Expr::CompoundIdentifier(names) => {
                    Some(names.iter().map(|name| name.value.clone()).collect())
                }
                _ => None,
            }
        });
        let factors = select
            .from
            .iter()
            .flat_map(|from| from.joins.iter().map(|join| &join.relation).chain([&from.relation]));
        let position = (keys.first()?.span().start.line as usize).checked_sub(1)?;
        let is_first = pieces.get(position.checked_sub(2)?..position)?
            == ["group", "by"].map(|word| Piece::Word(word.into()));
        is_first.then(|| Self {
            position,
            columns: columns.collect(),
            tables: factors.filter_map(TableUse::of).collect(),
        })
    }
}

impl Outline {
    pub fn of(pieces: &[Piece]) -> Result<Self> {
        let starts_a_query = match &pieces[0] {
            Piece::Word(word) => ["select", "with", "values"].contains(&word.as_str()),
            other => *other == Piece::Mark("("),
        };
        if !starts_a_query {
            return Err(not_a_read());
        }
        let room = pieces.len() * STACK_BYTES_A_PIECE;
        stacker::maybe_grow(room, 2 * room, || {
            let statements = Parser::parse_sql(&PostgreSqlDialect {}, &for_the_parser(pieces))
                .map_err(unreadable)?;
            let mut outline = Self { pieces: pieces.to_vec(), ..Self::default() };
            match &statements[..] {
                [statement] => statement.visit(&mut outline).break_value().map_or(Ok(outline), Err),
                _ => Err(not_a_read()),
            }
        })
    }

    pub fn is_common(&self, table: &TableUse) -> bool {
        matches!(&table.parts[..], [name] if self.common_tables.contains(name))
    }

    fn note_alias(&mut self, alias: &TableAlias) {
        self.aliases.insert(position(&alias.name));
        self.types.extend(
            alias.columns.iter().filter_map(|it| it.data_type.as_ref()).map(ToString::to_string),
        );
    }

    fn note_function_in_from(&mut self, name: &ObjectName) {
        self.has_function_in_from = true;
        self.other_names.extend(parts(name).pop());
        self.functions.push(parts(name));
    }
}

impl Visitor for Outline {
    type Break = Error;

    fn pre_visit_statement(&mut self, statement: &Statement) -> ControlFlow<Error> {
        read_only_if(matches!(statement, Statement::Query(_)))
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        for common in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.common_tables.insert(common.alias.name.value.clone());
            self.note_alias(&common.alias);
        }
        read_only_if(query.locks.is_empty() && !matches!(*query.body, SetExpr::Table(_)))
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Error> {
        self.groupings.extend(Grouping::of(select, &self.pieces));
        read_only_if(select.into.is_none())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        let alias = match factor {
            TableFactor::Table { alias, args: None, .. } => {
                self.tables.extend(TableUse::of(factor));
                alias
            }
            TableFactor::Table { name, alias, .. } | TableFactor::Function { name, alias, .. } => {
                self.note_function_in_from(name);
                alias
            }
            TableFactor::UNNEST { alias, .. } => {
                self.has_function_in_from = true;
                alias
            }
            TableFactor::Derived { alias, .. } | TableFactor::NestedJoin { alias, .. } => alias,
            _ => {
                return ControlFlow::Break(refused(
                    "FROM takes tables, subqueries and functions such as unnest or jsonb_to_recordset.",
                ));
            }
        };
        if let Some(alias) = alias {
            self.note_alias(alias);
            if TableUse::of(factor).is_none() || !alias.columns.is_empty() {
                self.other_names.insert(alias.name.value.clone());
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &Expr) -> ControlFlow<Error> {
        match expression {
            Expr::Function(function) => self.functions.push(parts(&function.name)),
            Expr::Cast { data_type, .. } => self.types.push(data_type.to_string()),
            Expr::TypedString(typed) => self.types.push(typed.data_type.to_string()),
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

/// With a piece on each line, so that a name's line is its position. Some keywords that the parser
/// lacks are left out or respelled; none of them names anything.
fn for_the_parser(pieces: &[Piece]) -> String {
    let mut lines: Vec<_> = pieces.iter().map(Piece::to_string).collect();
    for at in 0..lines.len() {
        let words: Vec<_> = lines[at..].iter().take(4).map(String::as_str).collect();
        let respelled: &[&str] = match words[..] {
            ["top", ..] => &["\"top\""],
            ["isnull", ..] => &["is null"],
            ["symmetric" | "variadic", ..] => &[""],
            ["group", "by", "distinct", ..] => &["group", "by", ""],
            ["exclude", "ties" | "group", ")", ..] => &["", ""],
            ["exclude", "current", "row", ")"] | ["exclude", "no", "others", ")"] => &["", "", ""],
            [")", ".", "*", ..] => &[")", ".", "\"*\""],
            _ => &[],
        };
        lines[at..].iter_mut().zip(respelled).for_each(|(line, word)| *line = (*word).to_owned());
    }
    lines.join("\n")
}

fn read_only_if(holds: bool) -> ControlFlow<Error> {
    if holds { ControlFlow::Continue(()) } else { ControlFlow::Break(not_a_read()) }
}

fn parts(name: &ObjectName) -> Vec<String> {
    name.0
        .iter()
        .map(|part| part.as_ident().map_or_else(|| part.to_string(), |it| it.value.clone()))
        .collect()
}

fn position(name: &Ident) -> usize {
    (name.span.start.line as usize).saturating_sub(1)
}

fn unreadable(error: ParserError) -> Error {
    match error {
        ParserError::RecursionLimitExceeded => failed("The query is nested too deeply"),
        // Its lines are not the caller's.
        ParserError::ParserError(problem) | ParserError::TokenizerError(problem) => {
            failed(format!(
                "Syntax error, or a rare form that must be written another way here. {}",
                problem.split(" at Line: ").next().unwrap_or_default()
            ))
        }
    }
}

//! Holds a query to the catalog. The parser is not Postgres's own, so nothing rests on it alone:
//!
//! 1. The parsed query may name only offered tables and harmless functions.
//! 2. Wherever they stand, its words may not spell another function, or a hidden table with its schema.
//! 3. It runs under a WITH clause in which each narrowed table's name means its stand-in, and each
//!    hidden table's name a decoy. Postgres itself then finds no hidden column, through `*`, a
//!    whole row or a hint in an error.

use chancery_proto::options::Scalar;
use chancery_runtime::{Result, text::quote};

use super::{
    outline::Outline,
    rewrite::{Guarded, rewrite},
    spelling::{Piece, respell},
    survey::{Function, Survey},
};
use crate::{
    catalog::{Relation, quoted},
    refusal::{failed, no_function, no_table, refused},
};

/// Written like functions, but part of the grammar.
const SPECIAL_FORMS: &str = "all any array coalesce cube current_date current_time current_timestamp greatest grouping \
    json json_array json_arrayagg json_exists json_objectagg json_query json_scalar json_serialize json_value \
    least localtime localtimestamp nullif rollup row some trim";
/// Casts to these look names up in the system's catalogs.
const LOOKUP_TYPES: &str = "regclass regcollation regdatabase regnamespace regoper regoperator regproc regprocedure regrole regtype aclitem";
/// What follows one of these goes on with a type's name, as in `time zone`, and does not start one.
const WITHIN_TYPES: [&str; 5] = ["time", "double", "interval", "to", "character"];

pub fn check(sql: &str, parameters: &[Scalar], survey: &Survey) -> Result<Guarded> {
    let pieces = respell(sql, parameters)?;
    let outline = Outline::of(&pieces)?;
    let guard = Guard { survey, outline: &outline, pieces: &pieces };
    guard.check_functions()?;
    guard.check_tables()?;
    for written in &outline.types {
        let written = respell(written, &[])?;
        (0..written.len()).try_for_each(|position| guard.check_type(&written, position))?;
    }
    (0..pieces.len()).try_for_each(|position| guard.check_piece(position))?;
    Ok(rewrite(pieces, &outline, survey))
}

struct Guard<'a> {
    survey: &'a Survey,
    outline: &'a Outline,
    pieces: &'a [Piece],
}

impl Guard<'_> {
    fn check_tables(&self) -> Result<()> {
        let mut tables = self.outline.tables.iter().filter(|table| !self.outline.is_common(table));
        let Some(unknown) = tables.find(|table| self.survey.resolve(table, self.outline).is_none())
        else {
            return Ok(());
        };
        let name = unknown.parts.join(".");
        Err(match self.survey.catalog.find(&name) {
            Some(other) => failed(format!(
                "Postgres tells case apart: write the table as {}",
                quoted(&other.bare_name)
            )),
            None => no_table(&name),
        })
    }

    fn check_functions(&self) -> Result<()> {
        let is_known = |parts: &[String]| match parts {
            [name] if SPECIAL_FORMS.split(' ').any(|form| form == name) => true,
            [name] | [_, name] => self.survey.functions.get(name).is_some_and(|it| it.is_harmless),
            _ => false,
        };
        let unknown = self.outline.functions.iter().find(|parts| !is_known(parts));
        unknown.map_or(Ok(()), |parts| Err(no_function(&parts.join("."))))
    }

    /// Each table is also a type, whose fields would give its columns away.
    fn check_type(&self, pieces: &[Piece], position: usize) -> Result<()> {
        let Some(name) = pieces[position].name() else { return Ok(()) };
        let is_table = |name| self.survey.schemas_by_relation.contains_key(name);
        let goes_on = matches!(pieces[..position].last(), Some(Piece::Word(word)) if WITHIN_TYPES.contains(&word.as_str()));
        if (is_table(name) || is_table(name.trim_start_matches('_')))
            && !self.survey.plain_types.contains(name)
            && !goes_on
        {
            return Err(failed(format!("type \"{name}\" does not exist")));
        }
        Ok(())
    }

    fn at(&self, position: usize, offset: isize) -> Option<&Piece> {
        self.pieces.get(position.checked_add_signed(offset)?)
    }

    fn check_piece(&self, position: usize) -> Result<()> {
        let at = |offset| self.at(position, offset);
        let name = match &self.pieces[position] {
            Piece::Operator(run)
                if self.survey.own_operators.iter().any(|operator| {
                    run.trim_end_matches(['+', '-']) == operator || run == operator
                }) =>
            {
                return Err(refused(format!(
                    "The operator {} is not available. Use Postgres's own.",
                    quote(run)
                )));
            }
            Piece::Word(name) | Piece::Quoted(name) => name.as_str(),
            _ => return Ok(()),
        };
        if LOOKUP_TYPES.split(' ').any(|it| it == name.trim_start_matches('_')) {
            return Err(refused(format!(
                "The type {name} reads the system's catalogs. list_tables and describe_table give the schema."
            )));
        }
        if at(-1) == Some(&Piece::Mark("::"))
            || at(-1).and_then(Piece::name) == Some("returning")
            || matches!(at(1), Some(Piece::Text(_)))
        {
            self.check_type(self.pieces, position)?;
        }
        if self
            .survey
            .functions
            .get(name)
            .is_some_and(|function| self.may_call_harmful(position, name, function))
        {
            return Err(no_function(name));
        }
        let is_in_from = self.outline.tables.iter().any(|table| table.position == position);
        if let Some(table) =
            at(2).and_then(Piece::name).filter(|_| at(1) == Some(&Piece::Mark(".")) && !is_in_from)
        {
            let exists = self
                .survey
                .schemas_by_relation
                .get(table)
                .is_some_and(|schemas| schemas.iter().any(|it| it == name));
            if exists && self.survey.offered(Some(name), table).is_none_or(Relation::needs_stand_in)
            {
                return Err(failed(format!("missing FROM-clause entry for table \"{name}\"")));
            }
        }
        Ok(())
    }

    fn may_call_harmful(&self, position: usize, name: &str, function: &Function) -> bool {
        let follows_dot = self.at(position, -1) == Some(&Piece::Mark("."));
        let qualifier = self.at(position, -2).and_then(Piece::name);
        if self.at(position, 1) == Some(&Piece::Mark("("))
            && !self.outline.aliases.contains(&position)
        {
            return !function.is_harmless
                || function.is_the_firms && follows_dot && qualifier != Some("pg_catalog");
        }
        // `x.name` calls name(x) unless x has such a column. x is a plain value only after `)`, or if a function gives it.
        let may_be_value = qualifier.is_none() || self.outline.has_function_in_from;
        let is_surely_column = || qualifier.is_some_and(|it| self.is_table_with(it, name));
        follows_dot
            && (function.may_harm_a_row || function.may_harm_a_value && may_be_value)
            && !is_surely_column()
    }

    /// Whether all that the query calls `alias` are offered tables with this column.
    fn is_table_with(&self, alias: &str, column: &str) -> bool {
        let has_column = |relation: &Relation| relation.columns.iter().any(|it| it.name == column);
        let mut tables =
            self.outline.tables.iter().filter(|table| table.visible_name() == alias).peekable();
        !self.outline.other_names.contains(alias)
            && tables.peek().is_some()
            && tables.all(|table| self.survey.resolve(table, self.outline).is_some_and(has_column))
    }
}

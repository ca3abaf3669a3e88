//! Turns a checked query into what is sent: one whose names can mean only what is offered.

use std::collections::BTreeMap;

use super::{
    outline::{Grouping, Outline},
    spelling::{Piece, join, literal},
    survey::Survey,
};
use crate::catalog::{Relation, quoted};

/// Starts the message with which a decoy fails.
pub const DECOY: &str = "no such table: ";
const FENCE: &str = "OFFSET 0";
/// Types that Postgres cannot group by.
const WITHOUT_EQUALITY: [&str; 4] = ["json", "json[]", "xml", "point"];

pub struct Guarded {
    /// To go before a statement that has `select` as a subquery.
    pub with: String,
    pub select: String,
}

struct Edit {
    position: usize,
    /// How many pieces are taken out there.
    removed: usize,
    added: Vec<Piece>,
}

impl Edit {
    fn insertion(position: usize, added: Vec<Piece>) -> Self {
        Self { position, removed: 0, added }
    }
}

pub fn rewrite(mut pieces: Vec<Piece>, outline: &Outline, survey: &Survey) -> Guarded {
    let (mut definitions, mut edits) = (BTreeMap::new(), own_functions(&pieces, outline, survey));
    // A name with its schema would get past the WITH clause, so it is replaced by one without.
    for table in outline.tables.iter().filter(|table| table.parts.len() > 1) {
        let Some(relation) = survey.resolve(table, outline).filter(|it| it.needs_stand_in()) else {
            continue;
        };
        let name = format!("offered table {}", definitions.len());
        definitions.insert(name.clone(), relation.stand_in(&relation.schema, FENCE));
        let alias = table.alias.is_none().then(|| Piece::Quoted(relation.bare_name.clone()));
        let added = [Piece::Quoted(name)].into_iter().chain(alias).collect();
        edits.push(Edit { position: table.position, removed: 3, added });
    }
    for grouping in &outline.groupings {
        let added = implied_by_keys(grouping, &pieces, outline, survey);
        edits.push(Edit::insertion(grouping.position, added));
    }
    edits.sort_by_key(|edit| std::cmp::Reverse(edit.position));
    for Edit { position, removed, added } in edits {
        pieces.splice(position..position + removed, added);
    }

    for name in pieces.iter().filter_map(Piece::name) {
        if !definitions.contains_key(name) {
            definitions
                .extend(definition(name, outline, survey).map(|query| (name.to_owned(), query)));
        }
    }
    let definitions = definitions
        .iter()
        .map(|(name, query)| format!("{} AS NOT MATERIALIZED ({query})", quoted(name)));
    let definitions = definitions.collect::<Vec<_>>().join(", ");
    let with = if definitions.is_empty() { definitions } else { format!("WITH {definitions}") };
    Guarded { with, select: join(&pieces) }
}

/// What `name` must mean if the query uses it as a table, unless that is the table itself.
fn definition(name: &str, outline: &Outline, survey: &Survey) -> Option<String> {
    match survey.offered(None, name) {
        Some(relation) => {
            relation.needs_stand_in().then(|| relation.stand_in(&relation.schema, FENCE))
        }
        // A common table's name too: out of its scope, it could be a table newer than the survey.
        None if survey.schemas_by_relation.contains_key(name)
            || outline.common_tables.contains(name) =>
        {
            Some(format!(
                "SELECT WHERE {}::pg_catalog.text::pg_catalog.bool",
                literal(&format!("{DECOY}{name}"))
            ))
        }
        None => None,
    }
}

/// Where the firm has a function of the same name, the call is pointed at Postgres's own.
fn own_functions(pieces: &[Piece], outline: &Outline, survey: &Survey) -> Vec<Edit> {
    let calls = pieces.windows(3).zip(1..).filter(|(around, position)| {
        let is_call = around[0] != Piece::Mark(".")
            && around[2] == Piece::Mark("(")
            && !outline.aliases.contains(position);
        is_call
            && around[1]
                .name()
                .and_then(|name| survey.functions.get(name))
                .is_some_and(|it| it.is_harmless && it.is_in_search_path)
    });
    calls
        .map(|(_, position)| {
            Edit::insertion(position, vec![Piece::Word("pg_catalog".into()), Piece::Mark(".")])
        })
        .collect()
}

/// Grouping by a table's primary key lets a query select its other columns. A stand-in has no key,
/// so those columns are added to the grouping, which changes no group.
fn implied_by_keys(
    grouping: &Grouping,
    pieces: &[Piece],
    outline: &Outline,
    survey: &Survey,
) -> Vec<Piece> {
    let mut added = Vec::new();
    for table in &grouping.tables {
        let Some(relation) = survey.resolve(table, outline).filter(|it| it.is_narrowed) else {
            continue;
        };
        if !is_grouped_by_key(grouping, table.visible_name(), relation) {
            continue;
        }
        for column in
            relation.columns.iter().filter(|it| !WITHOUT_EQUALITY.contains(&it.r#type.as_str()))
        {
            if pieces.iter().any(|piece| {
                piece.name() == Some(&column.name) || *piece == Piece::Operator("*".into())
            }) {
                let [table, column] =
                    [table.visible_name(), &column.name].map(|name| Piece::Quoted(name.to_owned()));
                added.extend([table, Piece::Mark("."), column, Piece::Mark(",")]);
            }
        }
    }
    added
}

fn is_grouped_by_key(grouping: &Grouping, alias: &str, relation: &Relation) -> bool {
    let is_grouped = |name: &String| {
        grouping.columns.iter().any(|parts| {
            matches!(&parts[..], [column] if column == name)
                || matches!(&parts[..], [table, column] if table == alias && column == name)
        })
    };
    !relation.primary_key.is_empty() && relation.primary_key.iter().all(is_grouped)
}

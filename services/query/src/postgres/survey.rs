//! What a Postgres database holds, and which of its functions are harmless.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use chancery_proto::query::Column;
use chancery_runtime::{Error, Result, store::PostgresPool};
use serde::Deserialize;
use sqlx::{AssertSqlSafe, Executor, Row};

use super::outline::{Outline, TableUse};
use crate::{
    catalog::{Catalog, Relation},
    config::SourceConfig,
};

/// Harmless, though not immutable: they depend on the clock, the time zone, a type or chance.
const ALSO_HARMLESS: &str = "age array_to_json array_to_string bernoulli clock_timestamp concat concat_ws convert \
    convert_from convert_to date date_add date_part date_subtract date_trunc enum_first enum_last enum_range extract \
    format gen_random_uuid generate_series json_agg json_agg_strict json_build_array json_build_object \
    json_object_agg json_populate_record json_populate_recordset json_to_record json_to_recordset json_to_tsvector \
    jsonb_agg jsonb_agg_strict jsonb_build_array jsonb_build_object jsonb_object_agg jsonb_populate_record \
    jsonb_populate_recordset jsonb_to_record jsonb_to_recordset jsonb_to_tsvector length make_timestamptz money now \
    numeric overlaps pg_size_pretty phraseto_tsquery plainto_tsquery quote_literal quote_nullable random \
    random_normal row_to_json statement_timestamp system time timeofday timestamp timestamptz timetz timezone to_char \
    to_date to_json to_jsonb to_number to_timestamp to_tsquery to_tsvector transaction_timestamp ts_headline unaccent \
    websearch_to_tsquery";

pub struct Survey {
    pub catalog: Arc<Catalog>,
    /// Every relation, offered or not: the schemas that have one of each name.
    pub schemas_by_relation: HashMap<String, Vec<String>>,
    pub functions: HashMap<String, Function>,
    /// Operators that run only the database's own code.
    pub own_operators: HashSet<String>,
    pub plain_types: HashSet<String>,
}

/// All functions of one name.
#[derive(Default)]
pub struct Function {
    /// Those that come with Postgres or an extension are.
    pub is_harmless: bool,
    /// The firm wrote one of them.
    pub is_the_firms: bool,
    /// A name without a schema could mean that one.
    pub is_in_search_path: bool,
    /// One that is not harmless can be called as `x.name`.
    pub may_harm_a_value: bool,
    pub may_harm_a_row: bool,
}

#[derive(Deserialize)]
struct Overloads {
    name: String,
    is_shipped: bool,
    is_immutable: bool,
    is_visible: bool,
    takes_value: bool,
    takes_row: bool,
}

#[derive(Deserialize)]
struct Document {
    relations: Vec<Found>,
    /// For each name, the shipped ones and the firm's.
    functions: Vec<Overloads>,
    own_operators: HashSet<String>,
    plain_types: HashSet<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Found {
    name: String,
    schema: String,
    bare_name: String,
    kind: char,
    is_reachable: bool,
    comment: Option<String>,
    /// A column's fields, and whether the user may read it. The system's relations have none.
    columns: Vec<(String, String, bool, bool, Option<String>, bool)>,
    reads: Vec<(String, Option<String>)>,
    /// Null for a function that the firm wrote.
    calls: Vec<Option<String>>,
    parents: Vec<String>,
}

impl Survey {
    pub async fn of(pool: &PostgresPool, config: &SourceConfig) -> Result<Self> {
        let script = concat!("SET LOCAL jit = off; ", include_str!("survey.sql"));
        let mut connection = pool.acquire().await.map_err(super::unreachable)?;
        let rows = connection.fetch_all(AssertSqlSafe(script)).await.map_err(super::unreachable)?;
        connection.release();
        let document = rows.first().ok_or_else(super::silent)?.try_get(0)?;
        let Document { relations, functions: overloads, own_operators, plain_types } =
            serde_json::from_str(document).map_err(Error::internal)?;

        let also_harmless: HashSet<_> = ALSO_HARMLESS.split(' ').collect();
        let mut functions: HashMap<String, Function> = HashMap::new();
        for Overloads { name, is_shipped, is_immutable, is_visible, takes_value, takes_row } in
            overloads
        {
            let is_pure = is_immutable && !name.starts_with("pg_");
            let is_harmless = is_shipped && (is_pure || also_harmless.contains(name.as_str()));
            let function = functions.entry(name).or_default();
            function.is_harmless |= is_harmless;
            function.is_the_firms |= !is_shipped;
            function.is_in_search_path |= !is_shipped && is_visible;
            function.may_harm_a_value |= !is_harmless && takes_value;
            function.may_harm_a_row |= !is_harmless && takes_row;
        }

        let mut schemas_by_relation: HashMap<_, Vec<_>> = HashMap::new();
        for found in &relations {
            schemas_by_relation
                .entry(found.bare_name.clone())
                .or_default()
                .push(found.schema.clone());
        }
        let firms = relations.into_iter().filter(|found| !found.columns.is_empty());
        let relations: Vec<_> = firms.map(|found| found.into_relation(&functions)).collect();
        let catalog = Arc::new(Catalog::new(&relations, config)?);
        Ok(Self { catalog, schemas_by_relation, functions, own_operators, plain_types })
    }

    pub fn offered(&self, schema: Option<&str>, name: &str) -> Option<&Relation> {
        let mut namesakes = self.catalog.offered.iter().filter(|it| it.bare_name == name);
        namesakes.find(|it| schema.map_or(it.name == name, |schema| it.schema == schema))
    }

    /// The offered table that a name in FROM means.
    pub fn resolve(&self, table: &TableUse, outline: &Outline) -> Option<&Relation> {
        match &table.parts[..] {
            [name] if !outline.is_common(table) => self.offered(None, name),
            [schema, name] => self.offered(Some(schema), name),
            _ => None,
        }
    }
}

impl Found {
    fn into_relation(self, functions: &HashMap<String, Function>) -> Relation {
        let (mut columns, mut forbidden) = (Vec::new(), Vec::new());
        for (name, r#type, nullable, primary_key, references, may_read) in self.columns {
            if !(may_read && self.is_reachable) {
                forbidden.push(name.clone());
            }
            columns.push(Column { name, r#type, nullable, primary_key, references });
        }
        let is_harmless = |name: &Option<String>| {
            name.as_ref().and_then(|it| functions.get(it)).is_some_and(|it| it.is_harmless)
        };
        let primary_key =
            columns.iter().filter(|it| it.primary_key).map(|it| it.name.clone()).collect();
        Relation {
            name: self.name,
            schema: self.schema,
            bare_name: self.bare_name,
            is_view: matches!(self.kind, 'v' | 'm'),
            comment: self.comment,
            columns,
            primary_key,
            forbidden,
            reads: self.reads,
            parents: self.parents,
            is_opaque: self.kind == 'f' || !self.calls.iter().all(is_harmless),
            ..Relation::default()
        }
    }
}

//! The `[query]` settings.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use chancery_runtime::{
    Caller, Error, Result, settings::list, store::parse_postgres_url, text::word,
};
use serde::Deserialize;
use sqlx::postgres::PgConnectOptions;

use crate::{sales::Mapping, tasks};

const ROLES: [&str; 3] = ["assistant", "partner", "admin"];

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub(crate) sources: BTreeMap<String, SourceConfig>,
    pub(crate) sales: Mapping,
}

#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct SourceConfig {
    pub url: String,
    #[serde(deserialize_with = "list")]
    pub tables: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub hide_columns: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub roles: Vec<String>,
    pub max_sql_characters: usize,
    pub max_rows: usize,
    pub max_result_bytes: usize,
    pub max_value_bytes: usize,
    pub timeout_seconds: f64,
    /// What a relative SQLite path starts from.
    #[serde(skip)]
    folder: PathBuf,
    /// The source is offered only while this file exists.
    #[serde(skip)]
    only_with: Option<PathBuf>,
}

pub enum Address {
    Sqlite(PathBuf),
    Postgres(Box<PgConnectOptions>),
}

impl Default for SourceConfig {
    fn default() -> Self {
        Self {
            url: String::new(),
            tables: Vec::new(),
            hide_columns: Vec::new(),
            roles: vec!["partner".into(), "admin".into()],
            max_sql_characters: 10_000,
            max_rows: 200,
            max_result_bytes: 100_000,
            max_value_bytes: 1_000_000,
            timeout_seconds: 1.0,
            folder: PathBuf::new(),
            only_with: None,
        }
    }
}

impl Config {
    /// Makes SQLite paths start from the folder of the settings file.
    pub fn locate(&mut self, folder: &Path) {
        self.sources.values_mut().for_each(|source| folder.clone_into(&mut source.folder));
    }

    /// Offers all of a SQLite file whenever it exists, unless the name is taken.
    pub fn offer_file(&mut self, name: &str, path: &Path, for_assistants: bool) {
        self.sources.entry(name.to_owned()).or_insert_with(|| {
            let source = SourceConfig {
                url: format!("sqlite:{}", path.display()),
                only_with: Some(path.to_owned()),
                ..SourceConfig::whole()
            };
            if for_assistants { source.for_every_role() } else { source }
        });
    }

    pub fn check(&self) -> Result<()> {
        for (name, source) in &self.sources {
            source
                .check(name)
                .map_err(|problem| Error::invalid(format!("query.sources.{name}{problem}.")))?;
        }
        self.sales.check(|name| self.sources.contains_key(name))
    }

    /// The names of the sources that `caller` may use.
    pub fn sources_for(&self, caller: &Caller) -> Vec<String> {
        let usable = self.sources.iter().filter(|(_, source)| source.admits(caller));
        usable.map(|(name, _)| name.clone()).chain([tasks::SOURCE.to_owned()]).collect()
    }
}

impl SourceConfig {
    pub fn whole() -> Self {
        Self { tables: vec!["*".into()], ..Self::default() }
    }

    pub fn for_every_role(self) -> Self {
        Self { roles: ROLES.map(str::to_owned).into(), ..self }
    }

    pub fn exists(&self) -> bool {
        self.only_with.as_ref().is_none_or(|path| path.exists())
    }

    pub fn admits(&self, caller: &Caller) -> bool {
        let role = word(caller.person.user.role().as_str_name());
        self.roles.iter().any(|it| it.eq_ignore_ascii_case(&role)) && self.exists()
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs_f64(self.timeout_seconds)
    }

    pub fn address(&self) -> Option<Address> {
        match self.url.split_once(':')? {
            ("sqlite", path) => {
                let path = path.strip_prefix("//").unwrap_or(path);
                (!path.is_empty()).then(|| Address::Sqlite(self.folder.join(path)))
            }
            ("postgres" | "postgresql", _) => parse_postgres_url("url", &self.url)
                .ok()
                .map(|options| Address::Postgres(Box::new(options))),
            _ => None,
        }
    }

    fn check(&self, name: &str) -> Result<(), &'static str> {
        let is_role = |role: &String| ROLES.iter().any(|it| it.eq_ignore_ascii_case(role));
        let rules = [
            (!name.eq_ignore_ascii_case(tasks::SOURCE), " has the name of the built-in source"),
            (
                self.address().is_some(),
                ".url must be sqlite:PATH or postgres://user:password@host/name, with #, / and ? in the password percent-encoded",
            ),
            (!self.tables.is_empty(), ".tables is required: name them, or give [\"*\"] for all"),
            (
                self.hide_columns.iter().all(|column| column.contains('.')),
                ".hide_columns takes names such as \"customers.ssn\"",
            ),
            (self.roles.iter().all(is_role), ".roles takes assistant, partner and admin"),
            (
                (1..=100_000).contains(&self.max_sql_characters),
                ".max_sql_characters must be from 1 to 100000",
            ),
            (self.max_rows > 0, ".max_rows must be at least 1"),
            (
                (100..=3_000_000).contains(&self.max_result_bytes),
                ".max_result_bytes must be from 100 to 3000000",
            ),
            (
                (1000..=1_000_000_000).contains(&self.max_value_bytes),
                ".max_value_bytes must be from 1000 to 1000000000",
            ),
            (
                (0.001..=3600.0).contains(&self.timeout_seconds),
                ".timeout_seconds must be from 0.001 to 3600",
            ),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, problem)| Err(problem))
    }
}

//! One `[upstreams.NAME]` section.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use chancery_runtime::{Caller, Error, Result, contract::contract, settings::list, text::word};
use globset::Glob;
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::Deserialize;

const RESERVED: [&str; 3] = ["readonly", "compact", "research"];

#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct Config {
    pub grpc: Option<String>,
    pub mcp: Option<String>,
    #[serde(deserialize_with = "list")]
    pub command: Vec<String>,
    /// In place of gRPC reflection.
    pub descriptor_file: Option<PathBuf>,
    #[serde(deserialize_with = "list")]
    pub roles: Vec<String>,
    pub prefix: Prefix,
    #[serde(deserialize_with = "list")]
    pub allow: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub hide: Vec<String>,
    /// Those that change nothing, though they do not say so.
    #[serde(deserialize_with = "list")]
    pub read_only: Vec<String>,
    pub rename: BTreeMap<String, String>,
    pub token: Option<String>,
    pub headers: BTreeMap<String, String>,
    pub name_caller: bool,
    pub env: BTreeMap<String, String>,
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    pub timeout_seconds: f64,
    pub refresh_seconds: f64,
    pub reply_bytes: usize,
    pub calls_at_once: usize,
    /// Where a command runs.
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "expected text, or false")]
pub enum Prefix {
    Switch(bool),
    Text(String),
}

impl Default for Config {
    fn default() -> Self {
        Self {
            grpc: None,
            mcp: None,
            command: Vec::new(),
            descriptor_file: None,
            roles: vec!["partner".into(), "admin".into()],
            prefix: Prefix::Switch(true),
            allow: Vec::new(),
            hide: Vec::new(),
            read_only: Vec::new(),
            rename: BTreeMap::new(),
            token: None,
            headers: BTreeMap::new(),
            name_caller: false,
            env: BTreeMap::new(),
            ca_file: None,
            cert_file: None,
            key_file: None,
            timeout_seconds: 30.0,
            refresh_seconds: 5.0,
            reply_bytes: 4 << 20,
            calls_at_once: 128,
            folder: PathBuf::new(),
        }
    }
}

pub fn is_plain(name: &str) -> bool {
    !name.is_empty()
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Whether any pattern matches any of a tool's spellings.
pub fn matches(patterns: &[String], spellings: &[String]) -> bool {
    patterns
        .iter()
        .filter_map(|it| Glob::new(it).ok())
        .map(|it| it.compile_matcher())
        .any(|glob| spellings.iter().any(|it| glob.is_match(it)))
}

/// Matches the URIs that a template stands for.
pub fn pattern_of(template: &str) -> String {
    let literals = template.split('{').enumerate().map(|(index, part)| {
        if index == 0 { part } else { part.split_once('}').map_or("", |it| it.1) }
    });
    literals.map(globset::escape).collect::<Vec<_>>().join("*").replace("**", "*")
}

impl Config {
    /// Relative paths are beside the settings file.
    pub fn locate(&mut self, beside: &Path) {
        for path in
            [&mut self.descriptor_file, &mut self.ca_file, &mut self.cert_file, &mut self.key_file]
                .into_iter()
                .flatten()
        {
            *path = beside.join(&*path);
        }
        beside.clone_into(&mut self.folder);
    }

    pub fn check(&self, name: &str) -> Result<()> {
        let is_span = |seconds: f64| (0.05..=3600.0).contains(&seconds);
        let problem = if !is_plain(name) || name.len() > 24 {
            "needs a name of up to 24 letters, digits, dashes and underscores".into()
        } else if RESERVED.contains(&name) || contract().toolsets().contains(&name) {
            format!("clashes with Chancery's own `{name}`. Give it another name")
        } else if [self.grpc.is_some(), self.mcp.is_some(), !self.command.is_empty()]
            .iter()
            .filter(|it| **it)
            .count()
            != 1
        {
            "needs exactly one of grpc, mcp and command".into()
        } else if self.grpc.iter().chain(&self.mcp).any(|url| {
            !url::Url::parse(url).is_ok_and(|it| matches!(it.scheme(), "http" | "https"))
        }) {
            "needs an address that starts with http:// or https://".into()
        } else if let Some(role) =
            self.roles.iter().find(|it| !["assistant", "partner", "admin"].contains(&&***it))
        {
            format!("has the role `{role}`. The roles are assistant, partner and admin")
        } else if let Some(pattern) = [&self.allow, &self.hide, &self.read_only]
            .into_iter()
            .flatten()
            .find(|it| Glob::new(it).is_err())
        {
            format!("has `{pattern}`, which is not a pattern")
        } else if self.rename.values().any(|it| !is_plain(it))
            || Some(self.prefix(name)).is_some_and(|it| !it.is_empty() && !is_plain(&it))
        {
            "may use only letters, digits, dashes and underscores in prefix and rename".into()
        } else if !is_span(self.timeout_seconds)
            || !is_span(self.refresh_seconds)
            || self.reply_bytes < 1024
            || !(1..=100_000).contains(&self.calls_at_once)
        {
            "needs times from 0.05 to 3600 seconds, reply_bytes of at least 1024, and calls_at_once of at least 1".into()
        } else if self.cert_file.is_some() != self.key_file.is_some() {
            "needs both cert_file and key_file, or neither".into()
        } else {
            return self.own_headers().map(drop);
        };
        Err(Error::invalid(format!("[upstreams.{name}] {problem}.")))
    }

    pub fn admits(&self, caller: &Caller) -> bool {
        self.roles.contains(&word(caller.person.user.role().as_str_name()))
    }

    /// With its underscore.
    pub(super) fn prefix(&self, name: &str) -> String {
        match &self.prefix {
            Prefix::Switch(false) => String::new(),
            Prefix::Text(text) if text.is_empty() || text == "false" => String::new(),
            Prefix::Text(text) if text != "true" => format!("{}_", text.trim_end_matches('_')),
            _ => format!("{name}_"),
        }
    }

    pub(super) fn timeout(&self) -> Duration {
        Duration::from_secs_f64(self.timeout_seconds)
    }

    /// The upstream's own credentials. Nothing of a caller's is ever among them.
    pub(super) fn own_headers(&self) -> Result<HeaderMap> {
        let bearer = self.token.iter().map(|token| ("authorization", format!("Bearer {token}")));
        let pairs = bearer
            .chain(self.headers.iter().map(|(name, value)| (&**name, value.clone())))
            .map(|(name, value)| {
                let pair = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
                let (name, mut value) = pair.ok_or_else(|| {
                    Error::invalid(format!(
                        "An upstream's header `{name}` has characters that a header cannot carry."
                    ))
                })?;
                value.set_sensitive(true);
                Ok((name, value))
            });
        pairs.collect()
    }

    /// The PEM files of the authority, and of the client's certificate and key.
    pub(super) fn tls_files(&self) -> Result<[Option<Vec<u8>>; 3]> {
        let read = |path: &Option<PathBuf>| {
            path.as_ref()
                .map(|it| {
                    std::fs::read(it).map_err(|error| {
                        Error::invalid(format!("Cannot read {}: {error}.", it.display()))
                    })
                })
                .transpose()
        };
        Ok([read(&self.ca_file)?, read(&self.cert_file)?, read(&self.key_file)?])
    }
}

//! `chancery.toml`, with the environment on top.

use std::{collections::BTreeMap, num::NonZeroU32, path::Path, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use chancery_gateway::{TrustedNames, is_safe_for_secrets};
use chancery_runtime::{serve::ConnectionLimits, settings::list};
use config::{Config, Environment, File, FileFormat};
use jiff::tz::TimeZone;
use serde::Deserialize;

use crate::{demo, folder::Folder, host::SERVICES, logging};

/// Variables that are arguments and not settings.
const NOT_SETTINGS: [&str; 4] = ["data", "config", "token", "log"];

#[derive(Deserialize)]
#[serde(default)]
pub struct Settings {
    pub time_zone: Option<String>,
    pub public_url: Option<String>,
    pub database_url: Option<String>,
    pub nats_url: Option<String>,
    pub storage_url: Option<String>,
    pub storage: BTreeMap<String, String>,
    pub tls: chancery_runtime::tls::Config,
    pub log_format: logging::Format,
    pub otlp_url: Option<String>,
    pub internal_key: Option<String>,
    pub listen: Option<String>,
    pub grpc_listen: Option<String>,
    pub metrics_listen: Option<String>,
    #[serde(deserialize_with = "list")]
    pub allowed_hosts: Vec<String>,
    #[serde(deserialize_with = "list")]
    pub allowed_origins: Vec<String>,
    pub rate_limit: u32,
    pub limits: Limits,
    pub intake: chancery_intake::Config,
    pub search: chancery_intake::search::Config,
    pub sign_in: chancery_gateway::SignInConfig,
    pub query: chancery_query::Config,
    pub weather: chancery_weather::Config,
    pub workspace: chancery_workspace::Config,
    pub upstreams: BTreeMap<String, chancery_gateway::UpstreamConfig>,
    /// The gRPC addresses, with commas, of each service that runs in other processes.
    pub services: BTreeMap<String, String>,
    /// The file, for a backup.
    #[serde(skip)]
    pub text: String,
}

#[derive(Deserialize)]
#[serde(default)]
pub struct Limits {
    pub request_bytes: usize,
    pub nesting_depth: usize,
    pub call_seconds: u32,
    pub connections: usize,
    pub header_seconds: u32,
    pub idle_seconds: u32,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            time_zone: None,
            public_url: None,
            database_url: None,
            nats_url: None,
            storage_url: None,
            storage: BTreeMap::new(),
            tls: Default::default(),
            log_format: Default::default(),
            otlp_url: None,
            text: String::new(),
            internal_key: None,
            listen: None,
            grpc_listen: None,
            metrics_listen: None,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            rate_limit: 5000,
            limits: Limits::default(),
            intake: Default::default(),
            search: Default::default(),
            sign_in: Default::default(),
            query: Default::default(),
            weather: Default::default(),
            workspace: Default::default(),
            upstreams: BTreeMap::new(),
            services: BTreeMap::new(),
        }
    }
}

impl Default for Limits {
    fn default() -> Self {
        let ConnectionLimits { max_connections, header_timeout, idle_timeout } = Default::default();
        Self {
            request_bytes: 4 << 20,
            nesting_depth: 64,
            call_seconds: 30,
            connections: max_connections,
            header_seconds: header_timeout.as_secs() as u32,
            idle_seconds: idle_timeout.as_secs() as u32,
        }
    }
}

impl Settings {
    pub fn load(given: Option<&Path>, folder: &Folder) -> Result<Self> {
        let path = given.map_or_else(|| folder.settings_file(), Path::to_owned);
        let text = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound && given.is_none() => {
                String::new()
            }
            text => text.with_context(|| format!("Cannot read {}", path.display()))?,
        };
        let file = Config::builder().add_source(File::from_str(&text, FileFormat::Toml));
        let (_, unknown) = Self::read(file.build_cloned())
            .with_context(|| format!("Cannot use {}", path.display()))?;
        ensure!(
            unknown.is_empty(),
            "Unknown setting `{}` in {}. Check its spelling and its [section].",
            unknown.join("`, `"),
            path.display()
        );

        let variables = Environment::with_prefix("CHANCERY")
            .prefix_separator("_")
            .separator("__")
            .ignore_empty(true);
        let (mut settings, unknown) = Self::read(file.add_source(variables).build())
            .context("Cannot use a CHANCERY_ variable")?;
        for key in unknown.iter().filter(|key| !NOT_SETTINGS.contains(&key.as_str())) {
            eprintln!(
                "warning: CHANCERY_{} is not a setting, and is ignored.",
                key.replace('.', "__").to_uppercase()
            );
        }
        let path = std::path::absolute(&path)?;
        let beside = path.parent().unwrap_or(folder.path());
        settings.query.locate(beside);
        settings.tls.locate(beside);
        settings.text = text;
        settings.upstreams.values_mut().for_each(|upstream| upstream.locate(beside));
        settings.search.locate(beside, folder.cache());
        settings.intake.watch = settings.intake.watch.map(|folder| beside.join(folder));
        settings.workspace.locate(beside, folder.path());
        settings.workspace.check(&[path, folder.path().join("store")])?;
        demo::databases::offer(&mut settings.query, folder);
        settings.check()?;
        Ok(settings)
    }

    /// The settings, and the keys that are none.
    fn read(config: Result<Config, config::ConfigError>) -> Result<(Self, Vec<String>)> {
        let mut unknown = Vec::new();
        let mut settings: Self = serde_ignored::deserialize(config?, |key| {
            unknown.push(key.to_string().replace(".?", ""))
        })?;
        let strangers =
            settings.services.extract_if(.., |name, _| !SERVICES.contains(&name.as_str()));
        unknown.extend(strangers.map(|(name, _)| format!("services.{name}")));
        Ok((settings, unknown))
    }

    fn check(&self) -> Result<()> {
        if self
            .database_url
            .as_ref()
            .is_some_and(|url| !url.starts_with("postgres://") && !url.starts_with("postgresql://"))
        {
            bail!(
                "database_url must start with postgres://. Leave it out for SQLite in the data folder."
            );
        }
        ensure!(self.limits.request_bytes >= 1024, "limits.request_bytes must be at least 1024.");
        ensure!(
            (8..=120).contains(&self.limits.nesting_depth),
            "limits.nesting_depth must be from 8 to 120."
        );
        ensure!(self.limits.call_seconds > 0, "limits.call_seconds must be at least 1.");
        ensure!(self.limits.connections >= 16, "limits.connections must be at least 16.");
        ensure!(self.limits.header_seconds > 0, "limits.header_seconds must be at least 1.");
        ensure!(self.limits.idle_seconds > 0, "limits.idle_seconds must be at least 1.");
        self.query.check()?;
        self.upstreams.iter().try_for_each(|(name, upstream)| upstream.check(name))?;
        self.sign_in.check()?;
        self.search.check()?;
        self.weather.check()?;
        self.time_zone()?;
        self.gateway().map(drop)
    }

    /// `public_url` as browsers and OAuth clients spell it.
    pub fn origin(&self) -> Option<String> {
        self.public_url
            .as_ref()
            .map(|url| url.trim_end_matches('/').trim_end_matches(":443").to_lowercase())
    }

    /// What must hold before people send passwords and tokens to `public_url`.
    pub fn check_exposure(&self) -> Result<()> {
        let Some(url) = self.origin() else { return Ok(()) };
        ensure!(
            url.matches('/').count() == 2 && !url.contains(['?', '#', '@']),
            "public_url must be just a scheme and a host, such as https://desk.example.com."
        );
        ensure!(
            is_safe_for_secrets(&url),
            "public_url must start with https://, unless it is on this machine. Put a tunnel or a reverse proxy in front."
        );
        let is_local = is_safe_for_secrets(&url.replace("https:", "http:"));
        ensure!(
            is_local || self.database_url.is_none() || self.internal_key.is_some(),
            "With public_url and database_url, every process needs the same internal_key. `openssl rand -hex 32` makes one."
        );
        Ok(())
    }

    pub fn time_zone(&self) -> Result<TimeZone> {
        let Some(name) = &self.time_zone else { return Ok(TimeZone::system()) };
        TimeZone::get(name).ok().with_context(|| {
            format!("time_zone `{name}` is not a known zone, such as Europe/London.")
        })
    }

    pub fn runtime_limits(&self) -> chancery_runtime::Limits {
        chancery_runtime::Limits {
            request_bytes: self.limits.request_bytes,
            call_time: Duration::from_secs(self.limits.call_seconds.into()),
            rate: NonZeroU32::new(self.rate_limit),
        }
    }

    pub fn connection_limits(&self) -> ConnectionLimits {
        #[cfg(unix)]
        let descriptor_limit =
            rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
        #[cfg(not(unix))]
        let descriptor_limit = None::<u64>;
        // The other half is for stores, files and outgoing connections.
        let available = descriptor_limit.and_then(|limit| usize::try_from(limit / 2).ok());
        ConnectionLimits {
            max_connections: self.limits.connections.min(available.unwrap_or(usize::MAX)),
            header_timeout: Duration::from_secs(self.limits.header_seconds.into()),
            idle_timeout: Duration::from_secs(self.limits.idle_seconds.into()),
        }
    }

    pub fn gateway(&self) -> Result<chancery_gateway::Config> {
        let trusted = TrustedNames::new(
            self.public_url.as_deref(),
            &self.allowed_hosts,
            &self.allowed_origins,
        );
        let trusted = trusted.context("Cannot use public_url or allowed_origins")?;
        Ok(chancery_gateway::Config {
            trusted,
            nesting_depth: self.limits.nesting_depth,
            public_url: self.origin(),
            sign_in: self.sign_in.clone(),
            upstreams: self.upstreams.clone(),
        })
    }
}

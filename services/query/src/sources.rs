//! Which source a call means, among those that its caller may use.

use chancery_runtime::{Caller, Error, Result, text::quote};
use jiff::tz::TimeZone;

use crate::{Config, source::Source};

pub struct Sources {
    configured: Vec<Source>,
    tasks: Source,
}

impl Sources {
    pub fn new(config: &Config, time_zone: &TimeZone) -> Result<Self> {
        let configured =
            config.sources.iter().map(|(name, it)| Source::configured(name, it, time_zone));
        Ok(Self { configured: configured.collect::<Result<_>>()?, tasks: Source::tasks(time_zone) })
    }

    /// The named source, or without a name all of the caller's.
    pub fn some_or_all(&self, caller: &Caller, name: &str) -> Result<Vec<&Source>> {
        if name.trim().is_empty() {
            return Ok(self.usable(caller).chain([&self.tasks]).collect());
        }
        Ok(vec![self.named(caller, name)?])
    }

    /// The named source, or without a name the caller's only one.
    pub fn one(&self, caller: &Caller, name: &str) -> Result<&Source> {
        if !name.trim().is_empty() {
            return self.named(caller, name);
        }
        match self.usable(caller).collect::<Vec<_>>()[..] {
            [] => Ok(&self.tasks),
            [only] => Ok(only),
            _ => {
                Err(Error::invalid(format!("Say which `source` to query: {}.", self.names(caller))))
            }
        }
    }

    /// The one that the settings choose, or else the one called `sales`, or else the only one.
    pub fn sales(&self, caller: &Caller, chosen: Option<&str>) -> Result<&Source> {
        let existing: Vec<_> = self.configured.iter().filter(|it| it.config.exists()).collect();
        let source = match (chosen, &existing[..]) {
            (None, [only]) => Some(*only),
            _ => existing.iter().copied().find(|it| it.name == chosen.unwrap_or("sales")),
        };
        let missing = Error::not_found(
            "There is no sales source that you may use. An admin sets one up with query.sales.source and the source's roles.",
        );
        admitted(source, caller, missing)
    }

    fn named(&self, caller: &Caller, name: &str) -> Result<&Source> {
        let mut all = self.configured.iter().chain([&self.tasks]);
        let source = all.find(|it| it.name.eq_ignore_ascii_case(name.trim()) && it.config.exists());
        if let Some(source) = source.filter(|it| it.config.admits(caller)) {
            return Ok(source);
        }
        let missing =
            format!("There is no source {}. You may use: {}.", quote(name), self.names(caller));
        admitted(source, caller, Error::not_found(missing))
    }

    fn usable(&self, caller: &Caller) -> impl Iterator<Item = &Source> {
        self.configured.iter().filter(|source| source.config.admits(caller))
    }

    fn names(&self, caller: &Caller) -> String {
        self.usable(caller)
            .chain([&self.tasks])
            .map(|it| it.name.as_str())
            .collect::<Vec<_>>()
            .join(", ")
    }
}

fn admitted<'a>(source: Option<&'a Source>, caller: &Caller, missing: Error) -> Result<&'a Source> {
    match source {
        Some(source) if source.config.admits(caller) => Ok(source),
        Some(_) => Err(missing.concealing(None)),
        None => Err(missing),
    }
}

//! A SQLite file as a source.

mod functions;
mod guard;
mod lineage;
mod session;
mod survey;

use std::{path::PathBuf, sync::Arc, time::SystemTime};

use chancery_runtime::{Result, actor::off_thread};
use jiff::tz::TimeZone;
use parking_lot::Mutex;

pub use self::{lineage::Lineage, session::Session};
use crate::{
    catalog::Catalog,
    config::SourceConfig,
    refusal::outage,
    rows::Answer,
    source::{Query, Turn},
};

pub struct File {
    path: PathBuf,
    config: Arc<SourceConfig>,
    time_zone: TimeZone,
    /// Each with the file's time when it was opened, since a connection would not notice a replaced file.
    idle: Mutex<Vec<(Session, SystemTime)>>,
}

impl File {
    pub fn new(path: PathBuf, config: Arc<SourceConfig>, time_zone: TimeZone) -> Self {
        Self { path, config, time_zone, idle: Mutex::default() }
    }

    pub async fn catalog(self: Arc<Self>, turn: Turn) -> Result<Arc<Catalog>> {
        self.with_session(turn, |session, _| Ok(session.catalog.clone())).await
    }

    pub async fn run(self: Arc<Self>, query: Query, turn: Turn) -> Result<Answer> {
        self.with_session(turn, move |session, turn| session.run(&query, turn)).await
    }

    async fn with_session<T: Send + 'static>(
        self: Arc<Self>,
        turn: Turn,
        work: impl FnOnce(&mut Session, &Turn) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        off_thread(move || {
            let modified =
                self.path.metadata().and_then(|file| file.modified()).map_err(|error| {
                    outage("its file is missing or cannot be read")
                        .because(format!("{}: {error}", self.path.display()))
                })?;
            let idle = self.idle.lock().pop();
            let mut session = match idle {
                Some((session, opened)) if opened == modified && session.is_current() => session,
                _ => Session::on_file(&self.path, &self.config, &self.time_zone)?,
            };
            let result = work(&mut session, &turn);
            self.idle.lock().push((session, modified));
            result
        })
        .await
    }
}

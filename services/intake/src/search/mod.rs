//! Search over filed documents. The index is derived from the store, and each process keeps its own.

mod answer;
mod backlog;
mod config;
mod download;
mod embedder;
mod indexer;
mod passages;
mod remote;

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize},
    },
    time::{Duration, Instant},
};

use arc_swap::ArcSwapOption;
use chancery_proto::intake::DocType;
use chancery_runtime::{Node, access::new_secret, actor::Chore, text::word};
use chancery_search::Facets;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

pub use self::config::Config;
use crate::{Intake, document::Record};

/// For what another replica, or an earlier run, has filed.
const LOOK_EVERY: Duration = Duration::from_secs(5);
/// Lets an import's documents share a commit. A search does not wait for it.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) struct Search {
    config: Config,
    folder: PathBuf,
    /// Opened on first use, which keeps it out of every command's start.
    index: ArcSwapOption<indexer::Index>,
    /// Whether anyone has searched, which opens the index even if nothing is filed.
    is_wanted: AtomicBool,
    indexer: Chore,
    backlog: Chore,
    /// Passages per embedding request.
    batch_size: AtomicUsize,
    embedder: OnceCell<Arc<embedder::Embedder>>,
    /// When embedding last failed, and why.
    trouble: Mutex<Option<(Instant, String)>>,
    replica: String,
}

impl Search {
    pub fn new(node: &Node, config: &Config, folder: PathBuf) -> Self {
        Self {
            config: config.clone(),
            folder,
            index: ArcSwapOption::empty(),
            is_wanted: AtomicBool::new(false),
            indexer: node.actors.chore("search indexer", LINGER, LOOK_EVERY),
            backlog: node.actors.chore("search embedder", Duration::ZERO, LOOK_EVERY),
            batch_size: AtomicUsize::new(backlog::MAX_BATCH_SIZE),
            embedder: OnceCell::new(),
            trouble: Mutex::default(),
            replica: new_secret(),
        }
    }

    pub(crate) fn start(intake: &Arc<Intake>) {
        let (indexing, embedding) = (intake.clone(), intake.clone());
        intake
            .node
            .actors
            .spawn_chore(&intake.search.indexer, move || indexing.clone().follow_store());
        intake
            .node
            .actors
            .spawn_chore(&intake.search.backlog, move || embedding.clone().embed_backlog());
    }

    pub fn nudge(&self) {
        self.indexer.nudge();
    }
}

fn facets(record: &Record) -> Option<Facets> {
    Some(Facets {
        client_id: record.client_id?,
        tax_year: record.tax_year,
        doc_type: record.doc_type as i64,
    })
}

/// "bank statement", or nothing for a document of no known type.
fn type_in_words(record: &Record) -> Option<String> {
    (record.doc_type != DocType::Other)
        .then(|| word(&record.doc_type.as_str_name().replace("DOC_TYPE", "TYPE")).replace('_', " "))
}

//! The actor that keeps this process's index level with the store.

use std::{
    collections::HashMap,
    fs::{self, File},
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering},
};

use chancery_runtime::{Caller, Error, Result, actor::off_thread};
use chancery_search::{TERMS_VERSION, VERSION, vectors::Vectors, words::Words};
use parking_lot::{Mutex, RwLock};
use tokio::time::timeout;

use super::{
    Search, facets,
    passages::{PassageContext, split_page},
};
use crate::{
    Intake,
    document::Record,
    store::{
        documents,
        search::{self, Change},
    },
};

const CHANGES_A_COMMIT: i64 = 2000;
const PAGES_AT_ONCE: i64 = 200;
const EMBEDDINGS_AT_ONCE: i64 = 500;

pub struct Index {
    pub words: Words,
    pub vectors: RwLock<Vectors>,
    progress: Mutex<Progress>,
    folder: PathBuf,
    _lock: File,
}

/// The last change that each part has taken in, and the last embedding.
#[derive(Clone, Copy, Default)]
struct Progress {
    words: i64,
    documents: i64,
    embeddings: i64,
}

/// With the change's time, an index knows a store that is not the one it was built from.
fn mark(change: Change) -> String {
    format!("{} {} {VERSION}.{TERMS_VERSION}", change.revision, change.changed_at)
}

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(
        tonic::Code::Unavailable,
        "INDEX_REBUILDING",
        "The search index is being built again. Try again shortly.",
    )
    .because(cause)
}

impl Search {
    pub(super) fn discard(&self, index: &Index) {
        let _ = fs::remove_dir_all(&index.folder);
        self.index.store(None);
        self.indexer.nudge();
    }
}

impl Intake {
    /// The index, and whether it holds all that the store held when this was called. A long rebuild is not waited for.
    pub(super) async fn index(&self) -> Result<(Arc<Index>, bool)> {
        let (changes, embeddings) = search::latest(&self.store).await?;
        let is_level = |index: &Arc<Index>| {
            let progress = *index.progress.lock();
            progress.words >= changes
                && progress.documents >= changes
                && (progress.embeddings >= embeddings || self.search.embedder.get().is_none())
        };
        if let Some(index) = self.search.index.load_full().filter(is_level) {
            return Ok((index, true));
        }
        let caught_up = timeout(self.node.limits.call_time / 2, async {
            self.search.is_wanted.store(true, Ordering::Relaxed);
            // The first run may only find that the index is damaged.
            match self.search.indexer.run_now().await {
                Err(error) if error.reason() == "INDEX_REBUILDING" => {
                    self.search.indexer.run_now().await
                }
                result => result,
            }
        });
        let is_whole = caught_up.await.ok().transpose()?.is_some();
        Ok((self.search.index.load_full().ok_or_else(|| damaged("it is not open yet"))?, is_whole))
    }

    pub(super) async fn follow_store(self: Arc<Self>) -> Result<()> {
        // Read first, so that every embedding up to it is of a revision that the index will know.
        let (last_change, last_embedding) = search::latest(&self.store).await?;
        let index = match self.search.index.load_full() {
            Some(index) => index,
            None if last_change == 0 && !self.search.is_wanted.load(Ordering::Relaxed) => {
                return Ok(());
            }
            None => self.open_index().await?,
        };
        if index.vectors.read().is_mostly_dropped() {
            *index.vectors.write() = Vectors::default();
            let mut progress = index.progress.lock();
            (progress.documents, progress.embeddings) = (0, 0);
        }
        let taken = self.take_changes(&index, last_change).await;
        if taken
            .as_ref()
            .is_err_and(|error| matches!(error.reason(), "INDEX_REBUILDING" | "INTERNAL"))
        {
            self.search.discard(&index);
        }
        taken?;
        self.take_embeddings(&index, last_embedding).await
    }

    async fn open_index(&self) -> Result<Arc<Index>> {
        let (folder, lock) = claim_folder(&self.search.folder).map_err(damaged)?;
        let opening = folder.clone();
        let found = off_thread(move || {
            let words = Words::open(&opening).map_err(damaged)?;
            Ok((words.mark().map_err(damaged)?, words))
        });
        let mut usable = None;
        if let Ok((Some(found), words)) = found.await {
            let revision: i64 =
                found.split(' ').next().and_then(|it| it.parse().ok()).unwrap_or_default();
            let change = search::changes(&self.store, revision - 1, 1).await?.pop();
            usable = change.filter(|change| mark(*change) == found).map(|_| (words, revision));
        }
        let (words, revision) = match usable {
            Some(usable) => usable,
            None => {
                let _ = fs::remove_dir_all(&folder);
                (Words::open(&folder).map_err(damaged)?, 0)
            }
        };
        let progress = Mutex::new(Progress { words: revision, ..Progress::default() });
        let index =
            Arc::new(Index { words, vectors: RwLock::default(), progress, folder, _lock: lock });
        self.search.index.store(Some(index.clone()));
        Ok(index)
    }

    async fn take_changes(&self, index: &Arc<Index>, up_to: i64) -> Result<()> {
        loop {
            let progress = *index.progress.lock();
            let after = progress.words.min(progress.documents);
            let changes = if after < up_to {
                search::changes(&self.store, after, CHANGES_A_COMMIT).await?
            } else {
                Vec::new()
            };
            let Some(last) = changes.last().copied() else { return Ok(()) };
            let latest: HashMap<_, _> =
                changes.iter().map(|change| (change.document_id, change.revision)).collect();
            let filed = search::filed(
                &self.store,
                &Caller::system(),
                latest.keys().copied().collect(),
                search::Filter::default(),
            )
            .await?;
            let filed: HashMap<_, _> =
                filed.into_iter().map(|record| (record.id, record)).collect();
            for change in changes.iter().filter(|it| latest[&it.document_id] == it.revision) {
                let record = filed.get(&change.document_id);
                if change.revision > progress.words {
                    self.take_words(index, change.document_id, record).await?;
                }
                if change.revision > progress.documents {
                    index.vectors.write().revise(
                        change.document_id,
                        change.revision,
                        record.map_or(0, |record| record.uploader_id),
                        record.and_then(facets),
                    );
                }
            }
            if last.revision > progress.words {
                let index = index.clone();
                off_thread(move || index.words.commit(&mark(last)).map_err(damaged)).await?;
            }
            *index.progress.lock() = Progress {
                words: last.revision.max(progress.words),
                documents: last.revision.max(progress.documents),
                ..progress
            };
            self.search.backlog.nudge();
        }
    }

    async fn take_words(
        &self,
        index: &Arc<Index>,
        document_id: i64,
        record: Option<&Record>,
    ) -> Result<()> {
        index.words.remove(document_id).map_err(damaged)?;
        let Some((record, facets)) = record.zip(record.and_then(facets)) else { return Ok(()) };
        let context = PassageContext::load(&self.store, record).await?;
        for first in (1..=record.page_count as i32).step_by(PAGES_AT_ONCE as usize) {
            let (pages, index, context) = (
                documents::pages(&self.store, record, first, PAGES_AT_ONCE).await?,
                index.clone(),
                context.clone(),
            );
            off_thread(move || {
                for page in pages {
                    for (id, passage) in split_page(document_id, page.page as u32, &page.text) {
                        let text = context.format_passage(id, &passage);
                        let phrase_text =
                            [context.get_corrected_values(id), passage.get_phrase_text()].concat();
                        index.words.add(id, facets, &text, &phrase_text).map_err(damaged)?;
                    }
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    async fn take_embeddings(&self, index: &Index, up_to: i64) -> Result<()> {
        let Some(embedder) = self.search.embedder.get() else { return Ok(()) };
        loop {
            let after = index.progress.lock().embeddings;
            if after >= up_to {
                return Ok(());
            }
            let rows =
                search::embeddings(&self.store, &embedder.id, (after, up_to), EMBEDDINGS_AT_ONCE)
                    .await?;
            let mut vectors = index.vectors.write();
            for (_, row) in &rows {
                vectors.add(
                    row.first.document_id,
                    row.revision,
                    embedder.dimensions,
                    &row.vectors,
                    row.is_last,
                );
            }
            index.progress.lock().embeddings = rows.last().map_or(up_to, |(id, _)| *id);
        }
    }
}

/// Processes on Postgres may share a data folder, so each takes the first index that is free.
fn claim_folder(parent: &Path) -> std::io::Result<(PathBuf, File)> {
    fs::create_dir_all(parent)?;
    let mut number = 1;
    loop {
        let lock = File::create(parent.join(format!("{number}.lock")))?;
        match lock.try_lock() {
            Ok(()) => return Ok((parent.join(number.to_string()), lock)),
            Err(fs::TryLockError::WouldBlock) => number += 1,
            Err(fs::TryLockError::Error(error)) => return Err(error),
        }
    }
}

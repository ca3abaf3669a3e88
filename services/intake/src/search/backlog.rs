//! Embeds filed documents in the background: uploaders in round-robin order, newest document first.

use std::sync::{Arc, atomic::Ordering};

use chancery_runtime::{Caller, Error, Result};
use chancery_search::{
    Place, Scope,
    vectors::{Unfinished, Vector},
};
use tonic::Code;

use super::{
    embedder::Embedder,
    passages::{PassageContext, split_page},
};
use crate::{
    Intake,
    store::{
        documents,
        search::{self, Embedded},
    },
};

/// In passages.
pub const MAX_BATCH_SIZE: usize = 64;
/// For one passage, while the model accepts other input.
const MAX_ATTEMPTS: usize = 5;
const MIN_TRUNCATED_BYTES: usize = 100;

/// A document's next passages.
struct Portion {
    revision: i64,
    first: Place,
    passages: Vec<(Place, String)>,
    is_last: bool,
}

impl Intake {
    pub(super) async fn embed_backlog(self: Arc<Self>) -> Result<()> {
        let everything = Scope::default();
        let has_work = self
            .search
            .index
            .load()
            .as_ref()
            .is_some_and(|it| it.vectors.read().unfinished(&everything).next().is_some());
        if !has_work || self.search.recent_trouble().is_some() {
            return Ok(());
        }
        let Some(embedder) = self.search.embedder(true).await else { return Ok(()) };
        let (mut is_holder, mut uploader_id) = (false, i64::MIN);
        loop {
            let (index, is_whole) = self.index().await?;
            let backlog = index.vectors.read().get_next_backlog(uploader_id, MAX_BATCH_SIZE);
            let Some((next_uploader_id, waiting)) = backlog else { break };
            if !is_whole || !self.take_turn().await? {
                break;
            }
            uploader_id = next_uploader_id;
            is_holder = !self.node.is_alone();
            if !self.embed(&embedder, waiting).await? {
                break;
            }
        }
        if is_holder {
            let replica = self.search.replica.clone();
            self.store
                .maintain(async move |transaction| {
                    search::stop_embedding(transaction, &replica).await
                })
                .await?;
        }
        Ok(())
    }

    async fn take_turn(&self) -> Result<bool> {
        if self.node.is_alone() {
            return Ok(true);
        }
        let replica = self.search.replica.clone();
        self.store
            .maintain(async move |transaction| search::ask_to_embed(transaction, &replica).await)
            .await?;
        search::may_embed(&self.store, &self.search.replica).await
    }

    /// Embeds one batch. Returns false if the model is unavailable.
    ///
    /// The batch size halves after a failure that the batch caused, such as exceeding a token
    /// quota, and grows by one after a success.
    async fn embed(&self, embedder: &Embedder, waiting: Vec<Unfinished>) -> Result<bool> {
        let batch_size = self.search.batch_size.load(Ordering::Relaxed);
        let (mut portions, mut texts) = (Vec::new(), Vec::new());
        for document in waiting {
            if texts.len() < batch_size
                && let Some(portion) = self.next_portion(document, batch_size - texts.len()).await?
            {
                texts.extend(portion.passages.iter().map(|(_, text)| text.clone()));
                portions.push(portion);
            }
        }
        let result = match (embedder.passages(texts.clone()).await, &texts[..]) {
            (Ok(vectors), _) => Ok(vectors),
            (Err(error), [text]) => {
                retry_passage(embedder, text.clone(), error).await.map(|vector| vec![vector])
            }
            (Err(error), _) => {
                let is_healthy =
                    self.search.noting_trouble(embedder.check_health().await).is_some();
                if is_healthy {
                    tracing::info!(
                        batch_size = texts.len(),
                        cause = error.cause(),
                        "embedding failed; halving the batch"
                    );
                    self.search.batch_size.store(texts.len() / 2, Ordering::Relaxed);
                }
                return Ok(is_healthy);
            }
        };
        let Some(vectors) = self.search.noting_trouble(result) else { return Ok(false) };
        self.search.batch_size.store(MAX_BATCH_SIZE.min(batch_size + 1), Ordering::Relaxed);
        let (model, mut vectors) = (embedder.id.clone(), vectors.into_iter());
        let keep = self.store.maintain(async move |transaction| {
            for Portion { revision, first, passages, is_last } in portions {
                let mut stored = Vec::new();
                passages
                    .iter()
                    .zip(&mut vectors)
                    .for_each(|((place, _), vector)| vector.write(*place, &mut stored));
                search::keep_embedding(
                    transaction,
                    &model,
                    Embedded { revision, first, is_last, vectors: stored },
                )
                .await?;
            }
            Ok(())
        });
        keep.await.map(|()| true)
    }

    async fn next_portion(
        &self,
        Unfinished { document_id, revision, done }: Unfinished,
        max_passages: usize,
    ) -> Result<Option<Portion>> {
        let found = search::filed(
            &self.store,
            &Caller::system(),
            [document_id].into_iter().collect(),
            search::Filter::default(),
        )
        .await?;
        let Some(record) = found.first() else { return Ok(None) };
        let first = done.map_or(Place { document_id, page: 1, number: 0 }, |done| Place {
            number: done.number + 1,
            ..done
        });
        let context = PassageContext::load(&self.store, record).await?;
        let (mut passages, mut next_page) = (Vec::new(), first.page as i32);
        while passages.len() <= max_passages && i64::from(next_page) <= record.page_count {
            for page in
                documents::pages(&self.store, record, next_page, MAX_BATCH_SIZE as i64).await?
            {
                let remaining = split_page(document_id, page.page as u32, &page.text)
                    .filter(|(id, _)| *id >= first);
                passages.extend(
                    remaining.map(|(id, passage)| (id, context.format_passage(id, &passage))),
                );
            }
            next_page += MAX_BATCH_SIZE as i32;
        }
        let is_last = passages.len() <= max_passages;
        passages.truncate(max_passages);
        Ok(Some(Portion { revision, first, passages, is_last }))
    }
}

/// Retries a passage whose first attempt failed with `error`. After `MAX_ATTEMPTS` it gets a zero
/// vector, so that it blocks no other passage and is still found by its words.
async fn retry_passage(embedder: &Embedder, mut text: String, mut error: Error) -> Result<Vector> {
    for _ in 1..MAX_ATTEMPTS {
        embedder.check_health().await?;
        if error.code() == Code::InvalidArgument {
            text.truncate(text.floor_char_boundary(MIN_TRUNCATED_BYTES.max(text.len() / 2)));
        }
        match embedder.passages(vec![text.clone()]).await {
            Ok(mut vectors) => return Ok(vectors.remove(0)),
            Err(next_error) => error = next_error,
        }
    }
    embedder.check_health().await?;
    // An exhausted quota is not a property of the passage.
    if error.code() == Code::ResourceExhausted {
        return Err(error);
    }
    tracing::warn!(
        cause = error.cause(),
        "skipping a passage after {MAX_ATTEMPTS} failed embedding attempts: {}",
        error.message()
    );
    Ok(Vector::new(&vec![0.0; embedder.dimensions]))
}

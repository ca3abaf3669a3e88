//! `extract_document` with `refresh`, which queues a stored document to be read again.

use std::time::Duration;

use chancery_proto::intake::ExtractDocumentResponse;
use chancery_runtime::{Call, Error, Result};
use tokio::time::{Instant, timeout};

use crate::{
    Intake,
    store::{documents, queue},
};

/// Another replica's completion is not signalled here.
const POLL_INTERVAL: Duration = Duration::from_millis(250);

impl Intake {
    /// Queues the refresh, unless one is queued already, and waits for it until `deadline`.
    pub(super) async fn refresh_document(
        &self,
        call: &Call,
        document_id: i64,
        deadline: Instant,
    ) -> Result<()> {
        let queue_limit = self.config.queue.documents_per_user;
        self.store
            .write(call, async move |transaction, call| {
                documents::get(transaction, call, document_id).await?;
                if !queue::get_refresh_state(transaction, document_id).await?.is_queued {
                    queue::check_capacity(transaction, call.caller().id(), queue_limit).await?;
                    queue::enqueue_refresh(transaction, document_id, call.caller().id()).await?;
                }
                Ok(ExtractDocumentResponse::default())
            })
            .await?;
        self.arrived.notify_one();
        loop {
            let completion = self.settled.notified();
            let state = queue::get_refresh_state(&self.store, document_id).await?;
            if let Some(error) = state.error {
                return Err(Error::precondition(
                    "DOCUMENT_UNREADABLE",
                    format!("{error} The earlier reading stands."),
                ));
            }
            if !state.is_queued || Instant::now() >= deadline {
                return Ok(());
            }
            let _ = timeout(POLL_INTERVAL, completion).await;
        }
    }

    /// Adds the state of the document's last refresh to `response`.
    pub(super) async fn add_refresh_state(
        &self,
        document_id: i64,
        response: ExtractDocumentResponse,
    ) -> Result<ExtractDocumentResponse> {
        let state = queue::get_refresh_state(&self.store, document_id).await?;
        let refresh_note = if state.is_queued {
            Some("A refresh is in progress, and this is the earlier reading. Call again without `refresh` for the result.".to_owned())
        } else {
            state.error.map(|error| {
                format!("The last refresh failed, and the earlier reading stands. {error}")
            })
        };
        let note = refresh_note
            .into_iter()
            .chain(response.note)
            .reduce(|first, second| format!("{first} {second}"));
        Ok(ExtractDocumentResponse { refreshing: state.is_queued, note, ..response })
    }
}

//! Background jobs that match stored documents again: unfiled ones whenever clients or learned
//! aliases change, and filed ones once if an earlier release did not check all their pages. Progress
//! is each document's `match_revision`, so both resume after a restart.

use std::{sync::Arc, time::Duration};

use chancery_proto::intake::Status;
use chancery_runtime::{Node, Result, actor::Chore};
use tokio::time::timeout;

use crate::{
    Intake, arrival,
    clients::ClientSnapshot,
    derivation::{self, Change},
    document::Record,
    store::{documents, recheck},
};

const BATCH_SIZE: i64 = 32;
const UNFILED_POLL_INTERVAL: Duration = Duration::from_secs(5);
/// For documents filed by a replica that still runs the earlier release.
const FILED_POLL_INTERVAL: Duration = Duration::from_secs(600);
/// After this, a call is answered from the previous matches.
const REMATCH_WAIT_TIMEOUT: Duration = Duration::from_secs(3);

pub struct RecheckJobs {
    unfiled: Chore,
    filed: Chore,
}

impl RecheckJobs {
    pub fn new(node: &Node) -> Self {
        Self {
            unfiled: node.actors.chore("intake rematch", Duration::ZERO, UNFILED_POLL_INTERVAL),
            filed: node.actors.chore("intake page check", Duration::ZERO, FILED_POLL_INTERVAL),
        }
    }

    pub fn start(intake: &Arc<Intake>) {
        let (jobs, actors) = (&intake.recheck, &intake.node.actors);
        let (for_unfiled, for_filed) = (intake.clone(), intake.clone());
        actors.spawn_chore(&jobs.unfiled, move || for_unfiled.clone().rematch_unfiled());
        actors.spawn_chore(&jobs.filed, move || for_filed.clone().check_filed());
        jobs.filed.nudge();
    }
}

impl Intake {
    /// Waits until the unfiled documents have been matched against the current clients.
    pub async fn wait_for_rematch(&self) -> Result<()> {
        if self.find_newer_clients().await?.is_some() {
            // The supervisor logs and retries a failure of the job.
            let _ = timeout(REMATCH_WAIT_TIMEOUT, self.recheck.unfiled.run_now()).await;
        }
        Ok(())
    }

    /// The current clients, if some unfiled document was matched against others.
    async fn find_newer_clients(&self) -> Result<Option<Arc<ClientSnapshot>>> {
        let Some((lowest, highest)) = recheck::get_unfiled_revision_range(&self.store).await?
        else {
            return Ok(None);
        };
        let clients = self.load_clients().await?;
        Ok((lowest != clients.revision || highest != clients.revision).then_some(clients))
    }

    async fn rematch_unfiled(self: Arc<Self>) -> Result<()> {
        let mut after_id = 0;
        while let Some(clients) = self.find_newer_clients().await? {
            let batch =
                recheck::list_stale_unfiled(&self.store, &clients.revision, after_id, BATCH_SIZE)
                    .await?;
            let Some(last) = batch.last() else { break };
            after_id = last.id;
            self.recheck_batch(batch, clients).await?;
        }
        Ok(())
    }

    async fn check_filed(self: Arc<Self>) -> Result<()> {
        let mut after_id = 0;
        loop {
            let batch = recheck::list_unchecked_filed(&self.store, after_id, BATCH_SIZE).await?;
            let Some(last) = batch.last() else { return Ok(()) };
            after_id = last.id;
            self.recheck_batch(batch, self.load_clients().await?).await?;
        }
    }

    async fn recheck_batch(&self, batch: Vec<Record>, clients: Arc<ClientSnapshot>) -> Result<()> {
        let mut scanned = Vec::new();
        for record in batch {
            match self.scan_stored_pages(&record, clients.clone()).await {
                Ok(context) => scanned.push((record, context)),
                // One document that cannot be scanned must not block those after it.
                Err(error) if error.code() == tonic::Code::Internal => {
                    tracing::error!(
                        document_id = record.id,
                        cause = error.cause(),
                        "page scan failed"
                    );
                }
                Err(error) => return Err(error),
            }
        }
        self.store
            .write_as_system(async move |transaction| {
                let mut events = Vec::new();
                for (before, context) in scanned {
                    // Skips a document that a call or another replica has changed since the scan.
                    let current = documents::reload(transaction, before.id).await?;
                    let Some(mut record) = current.filter(|record| {
                        record.version == before.version
                            && record.match_revision == before.match_revision
                    }) else {
                        continue;
                    };
                    derivation::apply_change(transaction, &mut record, &context, Change::Rechecked)
                        .await?;
                    if record.status != before.status {
                        let is_filed = record.status == Status::Filed;
                        let action = if is_filed { "file_on_recheck" } else { "review_on_recheck" };
                        events.push(arrival::build_system_event(action, &record, before.client_id));
                    }
                }
                Ok(events)
            })
            .await?;
        self.search.nudge();
        Ok(())
    }
}

//! The workers that read queued documents. The queue is the `documents` table, so it survives a
//! restart, and an expired claim lets another replica take over.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use chancery_paper::Study;
use chancery_proto::{audit::Outcome, intake::Status};
use chancery_runtime::{Error, Node, Result, actor::Chore, audit::Draft, clock, store::Db};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};
use tonic::Code;

use crate::{
    Intake, arrival,
    document::Record,
    reader::{Lane, ReadOutcome},
    store::{
        documents, pending_blobs,
        queue::{self, Job},
    },
};

const WORKERS_PER_LANE: usize = 2;
const CLAIM_LEASE: Duration = Duration::from_secs(15);
/// For jobs that another replica queued.
const POLL_INTERVAL: Duration = Duration::from_secs(5);
/// Doubles after each failed attempt.
const INITIAL_RETRY_DELAY: Duration = Duration::from_secs(1);
const SWEEP_INTERVAL: Duration = Duration::from_hours(1);
/// Far longer than the time between storing an original and committing its document.
const PENDING_BLOB_TIMEOUT: i64 = 3600 * clock::SECOND;

/// The `[intake.queue]` settings.
#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct Config {
    pub documents_per_user: u32,
    max_attempts: std::num::NonZeroU8,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            documents_per_user: 10_000,
            max_attempts: const { std::num::NonZeroU8::new(5).unwrap() },
        }
    }
}

#[derive(Default)]
struct LaneState {
    requeued: Notify,
    /// The round-robin cursor.
    previous_user_id: AtomicI64,
}

#[derive(Clone)]
struct Worker {
    intake: Arc<Intake>,
    lane: Lane,
    /// Indexed by lane.
    lanes: Arc<[LaneState; Lane::ALL.len()]>,
}

pub fn sweeper(node: &Node) -> Chore {
    node.actors.chore("intake sweeper", Duration::ZERO, SWEEP_INTERVAL)
}

pub async fn start(intake: &Arc<Intake>) -> Result<()> {
    // Without other replicas, no claim or upload from before this start is still in progress.
    let is_alone = intake.node.is_alone();
    if is_alone && queue::has_claims(&intake.store).await? {
        intake.store.maintain(queue::drop_claims).await?;
    }
    let lanes = Arc::default();
    for lane in Lane::ALL {
        for number in 1..=WORKERS_PER_LANE {
            let worker = Worker { intake: intake.clone(), lane, lanes: Arc::clone(&lanes) };
            let name = format!("intake pipeline {} {number}", lane.get_name());
            intake.node.actors.spawn(&name, move || worker.clone().run());
        }
    }
    let (swept_intake, min_cutoff) = (intake.clone(), if is_alone { clock::now() } else { 0 });
    intake
        .node
        .actors
        .spawn_chore(&intake.sweeper, move || sweep_blobs(swept_intake.clone(), min_cutoff));
    intake.sweeper.nudge();
    Ok(())
}

impl Worker {
    async fn run(self) -> Result<()> {
        let (intake, state) = (&self.intake, &self.lanes[self.lane as usize]);
        let new_job = if self.lane == Lane::Text { &intake.arrived } else { &state.requeued };
        loop {
            let previous_user_id = state.previous_user_id.load(Ordering::Relaxed);
            let Some(job) =
                queue::claim_next(&intake.store, self.lane, previous_user_id, CLAIM_LEASE).await?
            else {
                if timeout(POLL_INTERVAL, new_job.notified()).await.is_err() {
                    intake.readers.rest().await;
                }
                continue;
            };
            state.previous_user_id.store(job.user_id, Ordering::Relaxed);
            let renew_claim = async {
                loop {
                    sleep(CLAIM_LEASE / 3).await;
                    // A database outage must not discard the reading. `store_study` detects a lost claim.
                    let _ = queue::extend_claim(&intake.store, job.document_id, CLAIM_LEASE).await;
                }
            };
            let result = tokio::select! {
                result = self.process_job(job) => result,
                () = renew_claim => continue,
            };
            if let Err(error) = result {
                self.schedule_retry(job, &error).await?;
                return Err(error);
            }
        }
    }

    async fn process_job(&self, job: Job) -> Result<()> {
        let intake = &self.intake;
        let Some(record) = queue::get_queued(&intake.store, job.document_id).await? else {
            return Ok(());
        };
        let max_attempts = intake.config.queue.max_attempts.get();
        let outcome = if job.failed_attempts < i64::from(max_attempts) {
            self.read_original(&record).await?
        } else {
            ReadOutcome::from_failure(format!(
                "Reading failed in {max_attempts} attempts (intake.queue.max_attempts). The server's log has the cause; extract_document with `refresh` retries."
            ))
        };
        match outcome {
            ReadOutcome::Requeue(lane) => {
                queue::release_claim(&intake.store, job, lane, Duration::ZERO).await?;
                self.lanes[lane as usize].requeued.notify_one();
            }
            ReadOutcome::Done(mut study) => {
                intake.config.claude.improve(&mut study).await;
                store_study(intake, &record, *study).await?;
                intake.settled.notify_waiters();
                intake.search.nudge();
            }
        }
        Ok(())
    }

    async fn read_original(&self, record: &Record) -> Result<ReadOutcome> {
        let Intake { blobs, readers, config, .. } = &*self.intake;
        let result = match blobs.get(&record.blob).await {
            Ok(bytes) => readers.study(&config.limits, self.lane, record.size as u64, bytes).await,
            Err(error) => Err(error),
        };
        match result {
            Err(error) if error.reason() == "ORIGINAL_MISSING" => {
                Ok(ReadOutcome::from_failure(error.message().into()))
            }
            // If the storage works otherwise, the failure is this blob's and counts as an attempt.
            Err(error) if error.code() == Code::Unavailable && blobs.probe().await.is_ok() => {
                Err(Error::internal(error.cause().unwrap_or(error.message())))
            }
            result => result,
        }
    }

    /// An outage of the storage, the database or the directory does not count as an attempt.
    async fn schedule_retry(&self, mut job: Job, error: &Error) -> Result<()> {
        let delay = INITIAL_RETRY_DELAY * (1 << job.failed_attempts.min(8));
        if !matches!(error.code(), Code::Unavailable | Code::ResourceExhausted) {
            job.failed_attempts += 1;
            let cause = error.cause().unwrap_or(error.message());
            tracing::warn!(
                job.document_id,
                job.failed_attempts,
                cause,
                "reading a document failed"
            );
        }
        queue::release_claim(&self.intake.store, job, self.lane, delay).await
    }
}

async fn store_study(intake: &Intake, record: &Record, study: Study) -> Result<()> {
    let refresh_error = find_regression(&intake.store, record, &study).await?;
    let (document_id, reading) = (record.id, intake.prepare_reading(record, study).await?);
    intake
        .store
        .write_as_system(async move |transaction| {
            let Some(mut record) = queue::get_queued(transaction, document_id).await? else {
                return Ok(Vec::new());
            };
            let (is_arrival, previous_client_id) =
                (record.status == Status::Reading, record.concerned());
            if refresh_error.is_none() {
                arrival::apply_reading(transaction, &mut record, &reading).await?;
            }
            let event = if is_arrival {
                arrival::build_arrival_event(&record)
            } else {
                build_refresh_event(&record, previous_client_id, refresh_error.as_deref())
            };
            queue::finish_job(transaction, document_id, refresh_error).await?;
            Ok(vec![event])
        })
        .await
}

/// Returns the read error of a refresh that would replace the stored text with less.
async fn find_regression(db: &Db, record: &Record, study: &Study) -> Result<Option<String>> {
    let Some(read_error) = study.gap.as_ref().filter(|_| record.status != Status::Reading) else {
        return Ok(None);
    };
    let text_length: usize = study.pages.iter().map(|page| page.chars().count()).sum();
    let is_regression = (study.pages.len() as i64) < record.page_count
        || (text_length as i64) < queue::get_text_length(db, record.id).await?;
    Ok(is_regression.then(|| read_error.clone()))
}

fn build_refresh_event(
    record: &Record,
    previous_client_id: Option<i64>,
    error: Option<&str>,
) -> Vec<u8> {
    let mut draft = Draft::by_system("refresh_document");
    draft.entry.record_type = "document".into();
    (draft.entry.record_id, draft.entry.client_id) = (Some(record.id), record.concerned());
    draft.entry.client_ids.extend(previous_client_id);
    draft.entry.inputs =
        json!({ "filename": record.filename, "reason": record.reason }).to_string();
    match error {
        Some(message) => draft.fail(&Error::precondition("DOCUMENT_UNREADABLE", message)),
        None => draft.finish(Outcome::Ok),
    }
}

/// Deletes the originals of deleted documents and of uploads that were never committed.
async fn sweep_blobs(intake: Arc<Intake>, min_cutoff: i64) -> Result<()> {
    let Intake { store, blobs, .. } = &*intake;
    pending_blobs::resolve_expired(store, min_cutoff.max(clock::now() - PENDING_BLOB_TIMEOUT))
        .await?;
    for blob in documents::doomed_blobs(store).await? {
        blobs.delete(&blob).await?;
        store
            .maintain(async move |transaction| documents::forget_blob(transaction, &blob).await)
            .await?;
    }
    blobs.sweep().await
}

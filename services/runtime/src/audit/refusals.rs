//! Counts repeated refusals in one event, so that a flood cannot fill the log.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc, time::Duration};

use chancery_proto::audit::{Entry, Outcome};
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use prost::Message;
use tonic::Code;
use uuid::Uuid;

use super::Draft;
use crate::{
    Error, Result, Store,
    actor::{Chore, Supervisor},
};

/// The longest time for which a count stays in memory.
const FLUSH_INTERVAL: Duration = Duration::from_secs(30);
/// Each caller's denials get an event each up to this rate. All anonymous callers share one quota.
const DENIAL_QUOTA: Quota =
    Quota::per_second(NonZeroU32::new(5).unwrap()).allow_burst(NonZeroU32::new(200).unwrap());
/// The same for calls refused by `rate_limit` or a full queue, which differ in nothing that matters.
const OVERLOAD_QUOTA: Quota =
    Quota::per_minute(NonZeroU32::new(2).unwrap()).allow_burst(NonZeroU32::new(5).unwrap());

/// Refusals with the same key share an event. Every part has a bounded set of values.
#[derive(Eq, Hash, PartialEq)]
struct RefusalKey {
    actor_id: Option<i64>,
    token_id: Option<i64>,
    via: String,
    action: String,
    reason: String,
}

type Counts = Mutex<HashMap<RefusalKey, (Store, Entry)>>;

pub struct RefusalCounter {
    denials: DefaultKeyedRateLimiter<Option<i64>>,
    overloads: DefaultKeyedRateLimiter<Option<i64>>,
    counts: Arc<Counts>,
    /// Writes the counts to their outboxes.
    pub flush_job: Chore,
}

impl RefusalCounter {
    pub fn start(actors: &Supervisor) -> Self {
        let flush_job = actors.chore("refusal counter", FLUSH_INTERVAL, FLUSH_INTERVAL * 10);
        let counts = Arc::<Counts>::default();
        let shared_counts = counts.clone();
        actors.spawn_chore(&flush_job, move || flush_counts(shared_counts.clone()));
        Self {
            denials: RateLimiter::keyed(DENIAL_QUOTA),
            overloads: RateLimiter::keyed(OVERLOAD_QUOTA),
            counts,
            flush_job,
        }
    }

    /// Counts the call if `error` is a refusal past its caller's quota. If this returns false, the call needs its own event.
    pub fn try_count(&self, store: &Store, draft: &Draft, error: &Error) -> bool {
        let (limiter, outcome) = match error.code() {
            Code::Unauthenticated | Code::PermissionDenied => (&self.denials, Outcome::Denied),
            Code::ResourceExhausted => (&self.overloads, Outcome::Error),
            _ => return false,
        };
        let entry = &draft.entry;
        if entry.provisional || limiter.check_key(&entry.actor_id).is_ok() {
            return false;
        }
        let key = RefusalKey {
            actor_id: entry.actor_id,
            token_id: entry.token_id,
            via: entry.via.clone(),
            action: entry.action.clone(),
            reason: error.reason().to_owned(),
        };
        let create_summary = || Entry {
            call_id: Uuid::now_v7().as_bytes().to_vec().into(),
            inputs: "{}".into(),
            outcome: outcome.into(),
            reason: error.reason().to_owned(),
            is_write: Some(entry.is_write.unwrap_or_default()),
            record_id: None,
            client_id: None,
            client_ids: Vec::new(),
            traceparent: String::new(),
            ..entry.clone()
        };
        let mut counts = self.counts.lock();
        let (_, summary) = counts.entry(key).or_insert_with(|| (store.clone(), create_summary()));
        summary.repeat_count += 1;
        summary.duration_micros =
            summary.duration_micros.max(entry.time_micros - summary.time_micros);
        self.flush_job.nudge();
        true
    }
}

async fn flush_counts(counts: Arc<Counts>) -> Result<()> {
    let pending_counts = std::mem::take(&mut *counts.lock());
    let mut result = Ok(());
    for (key, (store, summary)) in pending_counts {
        if let Err(error) = store.record(summary.encode_to_vec()).await {
            // A full writer queue is likely during a flood, so the count waits for the next run.
            let mut counts = counts.lock();
            let newer_count = counts.get(&key).map_or(0, |(_, newer)| newer.repeat_count);
            let repeat_count = summary.repeat_count + newer_count;
            counts.insert(key, (store, Entry { repeat_count, ..summary }));
            result = Err(error);
        }
    }
    result
}

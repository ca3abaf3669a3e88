//! Actors are plain tokio tasks: a bounded mailbox, a loop, and a supervisor that restarts it.

mod mailbox;

use std::{
    collections::BTreeSet,
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use chancery_proto::runtime::ActorVitals;
use futures_util::FutureExt;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::{
    sync::{Notify, oneshot},
    time::{Instant, sleep},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

pub use self::mailbox::{Inbox, Mailbox};
use crate::{Error, Result};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

type ByActor<Metric> = Family<[(&'static str, String); 1], Metric>;

#[derive(Default)]
pub struct Supervisor {
    tasks: TaskTracker,
    stop: CancellationToken,
    restarts: ByActor<Counter>,
    depths: ByActor<Gauge>,
    names: parking_lot::Mutex<BTreeSet<String>>,
}

impl Supervisor {
    /// Runs an actor until it returns `Ok` or the process stops. After an error or a panic it
    /// is started afresh, with a growing pause.
    pub fn spawn<Run>(&self, name: &str, start: impl Fn() -> Run + Send + 'static)
    where
        Run: Future<Output = Result<()>> + Send,
    {
        let name = name.to_owned();
        self.names.lock().insert(name.clone());
        let restarts = self.restarts.get_or_create(&[("actor", name.clone())]).clone();
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(async move {
            let mut pause = SHORTEST_PAUSE;
            loop {
                let started = Instant::now();
                let error = match AssertUnwindSafe(start()).catch_unwind().await {
                    Ok(Ok(())) => return,
                    Ok(Err(error)) => error,
                    Err(_) => Error::internal("it panicked"),
                };
                if started.elapsed() > 10 * LONGEST_PAUSE {
                    pause = SHORTEST_PAUSE;
                }
                // An outage is reported as it begins, and not on every retry after that.
                if pause == 4 * SHORTEST_PAUSE {
                    tracing::warn!(
                        actor = name,
                        cause = error.cause().unwrap_or(error.message()),
                        "keeps failing; retrying"
                    );
                }
                tracing::debug!(actor = name, ?error, "restarting");
                restarts.inc();
                sleep(pause).await;
                pause = (pause * 2).min(LONGEST_PAUSE);
            }
        }));
    }

    pub fn mailbox<Message>(
        &self,
        name: &str,
        capacity: usize,
    ) -> (Mailbox<Message>, Inbox<Message>) {
        let depth = self.depths.get_or_create(&[("actor", name.to_owned())]).clone();
        mailbox::create_mailbox(capacity, depth)
    }

    /// Starts an actor that does `work` whenever the chore falls due.
    pub fn spawn_chore<Run>(&self, chore: &Chore, work: impl Fn() -> Run + Send + Sync + 'static)
    where
        Run: Future<Output = Result<()>> + Send,
    {
        let (shared, work) = (chore.clone(), Arc::new(work));
        self.spawn(&chore.0.name, move || {
            let (chore, work) = (shared.clone(), work.clone());
            async move {
                loop {
                    let mut waiting = chore.due().await;
                    waiting.extend(chore.0.inbox.take_waiting().await);
                    let nudges = chore.0.nudges.load(Ordering::Acquire);
                    let result = work().await;
                    if result.is_ok() {
                        chore.0.served.store(nudges, Ordering::Release);
                    } else {
                        chore.nudge();
                    }
                    for waiter in waiting {
                        let _ = waiter.send(result.clone());
                    }
                    result?;
                }
            }
        });
    }

    /// A chore falls due `linger` after a nudge, so that nudges gather, and `every` so often anyway.
    pub fn chore(&self, name: &str, linger: Duration, every: Duration) -> Chore {
        let (mailbox, inbox) = self.mailbox(name, 4096);
        let (nudges, served, nudged) = Default::default();
        Chore(Arc::new(ChoreState {
            name: name.to_owned(),
            linger,
            every,
            mailbox,
            inbox,
            nudges,
            served,
            nudged,
        }))
    }

    pub(crate) fn vitals(&self) -> Vec<ActorVitals> {
        let of = |name: &String| {
            let label = [("actor", name.clone())];
            let (waiting, restarts) = (
                self.depths.get(&label).map_or(0, |it| it.get()),
                self.restarts.get_or_create(&label).get() as i64,
            );
            ActorVitals { name: name.clone(), waiting, restarts }
        };
        self.names.lock().iter().map(of).collect()
    }

    pub(crate) fn register(&self, registry: &mut Registry) {
        registry.register("restarts", "Restarts after a failure", self.restarts.clone());
        registry.register("mailbox_depth", "Messages waiting", self.depths.clone());
    }

    pub async fn stop(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Runs work that blocks, away from the threads that serve calls.
pub async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)?
}

tokio::task_local! {
    static IN_TRANSACTION: ();
}

/// Runs the body of a write transaction, within which [`assert_outside_transaction`] fails.
pub(crate) fn forbid_remote_calls<Change: Future>(
    change: Change,
) -> impl Future<Output = Change::Output> {
    IN_TRANSACTION.scope((), change)
}

/// Guards a wait for another service or actor, which would block all of a store's writes. Debug builds only.
pub(crate) fn assert_outside_transaction() {
    debug_assert!(
        IN_TRANSACTION.try_with(|()| ()).is_err(),
        "a write transaction must not wait for another service or actor"
    );
}

/// The handle of an actor that brings something up to date, however many ask at once.
#[derive(Clone)]
pub struct Chore(Arc<ChoreState>);

type Waiter = oneshot::Sender<Result<()>>;

struct ChoreState {
    name: String,
    linger: Duration,
    every: Duration,
    mailbox: Mailbox<Waiter>,
    inbox: Inbox<Waiter>,
    nudges: AtomicU64,
    /// The count of nudges when the last successful run began.
    served: AtomicU64,
    nudged: Notify,
}

impl Chore {
    pub fn nudge(&self) {
        self.0.nudges.fetch_add(1, Ordering::AcqRel);
        self.0.nudged.notify_one();
    }

    /// Waits for a run that begins after this call.
    pub async fn run_now(&self) -> Result<()> {
        self.0.mailbox.ask(|reply| reply).await
    }

    /// Waits until every nudge so far is served.
    pub async fn settle(&self) -> Result<()> {
        if self.is_behind() { self.run_now().await } else { Ok(()) }
    }

    fn is_behind(&self) -> bool {
        self.0.served.load(Ordering::Acquire) < self.0.nudges.load(Ordering::Acquire)
    }

    async fn due(&self) -> Vec<Waiter> {
        let nudged = async {
            while !self.is_behind() {
                self.0.nudged.notified().await;
            }
            sleep(self.0.linger).await;
        };
        tokio::select! {
            waiter = self.0.inbox.next() => waiter.into_iter().collect(),
            () = nudged => Vec::new(),
            () = sleep(self.0.every) => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_panicking_actor_is_restarted_and_keeps_its_mail() {
        let supervisor = Supervisor::default();
        let (mailbox, inbox) =
            supervisor.mailbox::<(u32, oneshot::Sender<Result<u32>>)>("halver", 8);
        supervisor.spawn("halver", move || {
            let inbox = inbox.clone();
            async move {
                while let Some((number, reply)) = inbox.next().await {
                    assert!(number % 2 == 0, "odd");
                    let _ = reply.send(Ok(number / 2));
                }
                Ok(())
            }
        });
        let (odd, even) =
            tokio::join!(mailbox.ask(|reply| (3, reply)), mailbox.ask(|reply| (8, reply)));
        assert_eq!(odd.unwrap_err().reason(), "UNAVAILABLE");
        assert_eq!(even.unwrap(), 4);
        assert_eq!(supervisor.vitals()[0].restarts, 1);
    }

    #[cfg(debug_assertions)]
    #[tokio::test]
    #[should_panic(expected = "a write transaction must not wait")]
    async fn waiting_for_an_actor_inside_a_transaction_panics() {
        let (mailbox, _) =
            Supervisor::default().mailbox::<oneshot::Sender<Result<()>>>("closed", 1);
        let _ = forbid_remote_calls(mailbox.ask(|reply| reply)).await;
    }

    #[tokio::test]
    async fn a_full_mailbox_refuses_at_once() {
        let supervisor = Supervisor::default();
        let (mailbox, _inbox) = supervisor.mailbox("idle", 1);
        mailbox.send(|| ()).unwrap();
        assert_eq!(mailbox.send(|| ()).unwrap_err().code(), tonic::Code::ResourceExhausted);
        supervisor.spawn("idle", std::future::pending);
        assert_eq!(supervisor.vitals()[0].waiting, 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_chore_gathers_nudges_and_retries_until_it_succeeds() {
        let supervisor = Supervisor::default();
        let chore = supervisor.chore("flaky", Duration::from_millis(10), Duration::from_secs(3600));
        let runs = Arc::new(AtomicU64::new(0));
        let counted = runs.clone();
        supervisor.spawn_chore(&chore, move || {
            let first = counted.fetch_add(1, Ordering::Relaxed) == 0;
            async move { if first { Err(Error::unavailable("down")) } else { Ok(()) } }
        });
        (0..100).for_each(|_| chore.nudge());
        sleep(Duration::from_secs(60)).await;
        chore.settle().await.unwrap();
        assert_eq!(runs.load(Ordering::Relaxed), 2);
    }
}

//! What the services in one process share.

use std::{
    convert::Infallible,
    num::NonZeroU32,
    path::PathBuf,
    sync::{Arc, LazyLock, OnceLock},
    time::Duration,
};

use chancery_proto::runtime::{Statement, process_service_server::ProcessServiceServer};
use futures_util::future::join_all;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use http::request::Parts;
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tonic::{Code, server::NamedService};
use tower::Service;

use crate::{
    Caller, Error, Result, Store,
    access::{Identity, InternalKey, Refusal, Roster, about_call, signed},
    actor::{Chore, Supervisor, assert_outside_transaction},
    audit::{
        Draft, RefusalCounter,
        nats::Bus,
        outbox::{self, Courier},
    },
    stack::Stack,
    store::{Database, Schema, Transaction},
    transport::{Backends, Request, Response, Transport, service_of},
    vitals::Process,
};

const LONGEST_SETTLING: Duration = Duration::from_secs(2);

/// Where the gateway listens unless it is told otherwise.
pub const USUAL_ADDRESS: &str = "127.0.0.1:7700";

pub struct NodeConfig {
    pub key: InternalKey,
    pub database: Database,
    pub nats_url: Option<String>,
    /// Trusted for NATS.
    pub ca_file: Option<PathBuf>,
    pub time_zone: TimeZone,
    pub limits: Limits,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub request_bytes: usize,
    pub call_time: Duration,
    /// Calls a second for each user.
    pub rate: Option<NonZeroU32>,
}

pub struct Node {
    pub key: InternalKey,
    pub time_zone: TimeZone,
    pub limits: Limits,
    pub actors: Supervisor,
    pub backends: Backends,
    pub roster: Roster,
    /// Where people reach this process's gateway.
    pub known_origin: OnceLock<String>,
    /// Cancelled when the process begins to stop, for streams that would otherwise never end.
    pub closing: CancellationToken,
    database: Database,
    bus: Option<Bus>,
    rates: Option<DefaultKeyedRateLimiter<i64>>,
    pub(crate) refusals: RefusalCounter,
    pub(crate) writable_directories: Mutex<Vec<PathBuf>>,
    stores: Mutex<Vec<Store>>,
    followers: Mutex<Vec<Chore>>,
}

impl Node {
    pub async fn start(config: NodeConfig) -> Result<Arc<Self>> {
        let NodeConfig { key, database, nats_url, ca_file, time_zone, limits } = config;
        let bus = match nats_url {
            Some(url) => Some(Bus::connect(&url, key.clone(), ca_file.as_deref()).await?),
            None => None,
        };
        let (actors, backends) = (Supervisor::default(), Backends::default());
        Ok(Arc::new(Self {
            roster: Roster::follow(&actors, signing(&backends, &key, system_statement())),
            rates: limits.rate.map(|rate| RateLimiter::keyed(Quota::per_second(rate))),
            refusals: RefusalCounter::start(&actors),
            known_origin: OnceLock::new(),
            closing: CancellationToken::new(),
            writable_directories: Mutex::default(),
            stores: Mutex::default(),
            followers: Mutex::default(),
            key,
            time_zone,
            limits,
            actors,
            backends,
            database,
            bus,
        }))
    }

    /// Opens and migrates a service's store, and starts its writer and its outbox's relay.
    pub async fn open_store(self: &Arc<Self>, schema: &'static Schema) -> Result<Store> {
        let store = Store::open(&self.database, schema, &self.actors).await?;
        let courier = match &self.bus {
            Some(bus) => Courier::JetStream(Box::new(bus.clone())),
            None => Courier::Direct(self.transport(system_statement())),
        };
        let relayed = store.clone();
        self.actors
            .spawn_chore(store.relay(), move || outbox::relay(relayed.clone(), courier.clone()));
        if self.stores().is_empty() {
            self.mount(store.clone(), ProcessServiceServer::new(Process(self.clone())));
        }
        self.stores.lock().push(store.clone());
        Ok(store)
    }

    /// Changes an open store before its service starts, for longer than its writer would wait.
    pub async fn prepare_store(
        &self,
        store: &Store,
        change: impl AsyncFnOnce(&Transaction) -> Result<()>,
    ) -> Result<()> {
        self.database.transact(store.service(), change).await
    }

    pub(crate) fn stores(&self) -> Vec<Store> {
        self.stores.lock().clone()
    }

    /// Puts a generated server behind the stack, which is the only way to reach it.
    pub fn mount<S>(self: &Arc<Self>, store: Store, server: S)
    where
        S: Service<Request, Response = Response, Error = Infallible, Future: Send>,
        S: NamedService + Clone + Send + Sync + 'static,
    {
        let stack =
            Arc::new(Stack { node: self.clone(), store, handlers: Transport::in_process(server) });
        self.backends.insert(
            service_of(S::NAME),
            Transport::new(move |request| stack.clone().serve(request)),
            false,
        );
    }

    /// Reaches every service as whoever `statement` names.
    pub fn transport(&self, statement: Statement) -> Transport {
        signing(&self.backends, &self.key, statement)
    }

    /// Reaches every service as Chancery itself, without events.
    pub fn as_system(&self) -> Transport {
        self.transport(system_statement())
    }

    pub fn origin(&self) -> &str {
        static USUAL: LazyLock<String> = LazyLock::new(|| format!("http://{USUAL_ADDRESS}"));
        self.known_origin.get().unwrap_or(&USUAL)
    }

    /// Whether no other process can be using the stores.
    pub fn is_alone(&self) -> bool {
        matches!(self.database, Database::Sqlite(_))
    }

    /// Records the refusal of someone who is not known.
    pub async fn record_stranger(
        &self,
        store: &Store,
        via: &str,
        action: &str,
        refusal: &Error,
    ) -> Result<()> {
        self.record_failure(store, Draft::begin(uuid::Uuid::now_v7(), None, via, action), refusal)
            .await
    }

    /// Records a failed call, or counts it if it is one of a flood of refusals.
    pub async fn record_failure(
        &self,
        store: &Store,
        mut draft: Draft,
        error: &Error,
    ) -> Result<()> {
        if self.refusals.try_count(store, &draft, error) {
            return Ok(());
        }
        store.record(draft.fail(error)).await
    }

    /// Does `work` whenever a user changes.
    pub fn follow_roster<Run>(&self, name: &str, work: impl Fn() -> Run + Send + Sync + 'static)
    where
        Run: Future<Output = Result<()>> + Send,
    {
        let chore = self.actors.chore(name, Duration::ZERO, Duration::from_secs(60));
        self.actors.spawn_chore(&chore, work);
        self.roster.on_change(chore.clone());
        self.followers.lock().push(chore);
    }

    /// Feeds this process's audit service from JetStream, when NATS is configured.
    pub fn consume_events(&self) {
        let Some(bus) = self.bus.clone() else { return };
        let audit = self.transport(system_statement());
        self.actors.spawn("audit consumer", move || bus.clone().consume(audit.clone()));
    }

    /// Checks who is calling. A refusal is recorded in `store` under `action`.
    pub async fn identify(
        &self,
        store: &Store,
        head: &Parts,
        via: &str,
        action: &str,
    ) -> Result<Identity> {
        let identified = self.roster.identify(&self.key, head.uri.path(), &head.headers, via).await;
        self.recording_refusal(store, identified, via, action).await
    }

    pub async fn recording_refusal(
        &self,
        store: &Store,
        identified: Result<Identity, Refusal>,
        via: &str,
        action: &str,
    ) -> Result<Identity> {
        let refusal = match identified {
            Ok(identity) => return Ok(identity),
            Err(refusal) => refusal,
        };
        let (call_id, via, nested) = about_call(refusal.statement.map(|it| *it), via);
        if !nested {
            let draft = Draft::begin(call_id, refusal.caller.as_ref(), &via, action);
            self.record_failure(store, draft, &refusal.error).await?;
        }
        Err(refusal.error)
    }

    /// Counts a call against the user's rate.
    pub fn throttle(&self, caller: &Caller) -> Result<()> {
        match self.rates.as_ref().zip(self.limits.rate) {
            Some((rates, rate)) if rates.check_key(&caller.id()).is_err() => Err(Error::new(
                Code::ResourceExhausted,
                "RATE_LIMITED",
                format!(
                    "You are over the limit of {rate} calls a second (rate_limit). Wait a second and try again."
                ),
            )),
            _ => Ok(()),
        }
    }

    /// The firm's day.
    pub fn today(&self) -> Date {
        self.time_zone.to_datetime(Timestamp::now()).date()
    }

    /// Waits briefly until this process's events are in the log. Any that are not stay in their outbox.
    pub async fn deliver_events(&self) {
        settle(std::slice::from_ref(&self.refusals.flush_job)).await;
        let relays: Vec<_> = self.stores.lock().iter().map(|store| store.relay().clone()).collect();
        settle(&relays).await;
    }

    /// Finishes what is owed, then stops every actor. Listeners must have drained first.
    pub async fn stop(&self) {
        let followers = std::mem::take(&mut *self.followers.lock());
        settle(&followers).await;
        self.deliver_events().await;
        let stores = std::mem::take(&mut *self.stores.lock());
        settle(&stores.iter().map(|store| store.syncer().clone()).collect::<Vec<_>>()).await;
        self.actors.stop().await;
        self.backends.clear();
    }
}

async fn settle(chores: &[Chore]) {
    let _ = timeout(LONGEST_SETTLING, join_all(chores.iter().map(Chore::settle))).await;
}

fn system_statement() -> Statement {
    Caller::system().nested_statement()
}

fn signing(backends: &Backends, key: &InternalKey, statement: Statement) -> Transport {
    let (backends, key) = (backends.clone(), key.clone());
    Transport::new(move |request| {
        assert_outside_transaction();
        backends.send(signed(request, &key, &statement))
    })
}

pub(crate) fn signing_for(
    transport: Transport,
    key: &InternalKey,
    statement: Statement,
) -> Transport {
    let key = key.clone();
    Transport::new(move |request| transport.send(signed(request, &key, &statement)))
}

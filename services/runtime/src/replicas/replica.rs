//! One address of a service, and whether it responds.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use arc_swap::ArcSwap;
use http::{HeaderValue, Method, Uri, header::CONTENT_TYPE};
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};
use tonic::transport::{Channel, Endpoint, Error};
use tower::ServiceExt;

use crate::{
    clock,
    transport::{Request, Response, frame},
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const PROBE_INTERVAL: Duration = Duration::from_millis(250);
/// A response counts as evidence of health for this long.
const RESPONSE_TTL: i64 = clock::SECOND;

/// In order of preference.
#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Health {
    Healthy,
    /// A probe is in flight.
    Unconfirmed,
    /// A call or a probe failed, and no probe has succeeded since.
    Ejected,
}

pub struct Replica {
    endpoint: Endpoint,
    channel: ArcSwap<Channel>,
    /// A probe task runs exactly while this is not `Healthy`.
    health: watch::Sender<Health>,
    /// Zero until the first response.
    responded_at: AtomicI64,
}

impl Replica {
    pub fn new(endpoint: Endpoint) -> Self {
        Self {
            channel: ArcSwap::from_pointee(endpoint.connect_lazy()),
            endpoint,
            health: watch::Sender::new(Health::Healthy),
            responded_at: AtomicI64::new(0),
        }
    }

    pub fn health(&self) -> Health {
        *self.health.borrow()
    }

    pub fn has_responded(&self) -> bool {
        self.responded_at.load(Ordering::Relaxed) != 0
    }

    pub fn has_responded_recently(&self) -> bool {
        clock::now() - self.responded_at.load(Ordering::Relaxed) < RESPONSE_TTL
    }

    /// A failure ejects the replica.
    pub async fn send(self: Arc<Self>, request: Request) -> Result<Response, Error> {
        self.send_on_channel(request).await.inspect_err(|_| self.degrade_health(Health::Ejected))
    }

    /// Whether the replica responds now. Concurrent callers share one probe.
    pub async fn check_health(self: &Arc<Self>) -> bool {
        self.degrade_health(Health::Unconfirmed);
        let mut changes = self.health.subscribe();
        let confirmed = changes.wait_for(|health| *health != Health::Unconfirmed).await;
        confirmed.is_ok_and(|health| *health == Health::Healthy)
    }

    pub fn degrade_health(self: &Arc<Self>, new_health: Health) {
        let mut was_healthy = false;
        self.health.send_if_modified(|health| {
            was_healthy = *health == Health::Healthy;
            let is_worse = new_health > *health;
            *health = new_health.max(*health);
            is_worse
        });
        if was_healthy {
            tokio::spawn(probe_until_healthy(Arc::downgrade(self)));
        }
    }

    async fn send_on_channel(&self, request: Request) -> Result<Response, Error> {
        let channel = Channel::clone(&self.channel.load());
        let response = channel.oneshot(request).await?;
        self.responded_at.store(clock::now(), Ordering::Relaxed);
        Ok(response)
    }

    /// Any response counts: the health service needs neither a store nor a caller.
    async fn send_probe(&self) -> bool {
        let mut request = Request::new(frame(&[]));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = Uri::from_static("/grpc.health.v1.Health/Check");
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        let result = timeout(PROBE_TIMEOUT, self.send_on_channel(request)).await;
        if result.is_err() {
            // The connection may be dead while the address is not. Calls in flight keep the old one.
            self.channel.store(Arc::new(self.endpoint.connect_lazy()));
        }
        matches!(result, Ok(Ok(_)))
    }
}

/// Also ends once the address has left DNS, which drops the replica.
async fn probe_until_healthy(replica: Weak<Replica>) {
    let mut has_failed = false;
    while let Some(replica) = replica.upgrade() {
        let address = replica.endpoint.uri().clone();
        if replica.send_probe().await {
            replica.health.send_replace(Health::Healthy);
            if has_failed {
                tracing::debug!(%address, "replica responds again");
            }
            return;
        }
        replica.health.send_replace(Health::Ejected);
        if !std::mem::replace(&mut has_failed, true) {
            tracing::debug!(%address, "replica ejected until it responds to a probe");
        }
        drop(replica);
        sleep(PROBE_INTERVAL).await;
    }
}

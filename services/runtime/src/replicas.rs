//! Spreads calls over a service's healthy replicas, and tries another when that is safe.

mod replica;

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicI64, AtomicUsize, Ordering},
    },
    time::Duration,
};

use arc_swap::ArcSwap;
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, future::join_all, stream};
use http::Uri;
use http_body_util::{BodyStream, Full, StreamBody};
use parking_lot::Mutex;
use tokio::{
    net::lookup_host,
    time::{sleep, timeout},
};
use tonic::{
    Code, Status,
    body::Body,
    transport::{Certificate, ClientTlsConfig, Endpoint},
};

use self::replica::{Health, Replica};
use crate::{
    Error, Result, clock,
    contract::contract,
    transport::{Request, Response, is_unsent, read_body},
};

const RESOLVE_INTERVAL: i64 = 5 * clock::SECOND;
const RESOLVE_TIMEOUT: Duration = Duration::from_secs(6);
/// A call that waits this long triggers a probe, which tells a slow call from a silent replica.
const SLOW_CALL_THRESHOLD: Duration = Duration::from_millis(500);
/// With the ping interval, the longest that a write waits for a replica that has gone silent.
const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(6);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(2);

/// A request extension that bounds the body of an outside request, which is buffered for retries.
#[derive(Clone, Copy)]
pub struct BufferLimit {
    pub request_bytes: usize,
}

impl BufferLimit {
    /// Buffers more than `request_bytes`, so that the service rejects and audits most oversized calls.
    async fn read_body(self, body: Body) -> Result<Bytes> {
        let limit = self.request_bytes.max(4 << 20).saturating_mul(4);
        read_body(body, limit).await.map_err(|error| match error.code() {
            Code::ResourceExhausted => Error::too_large(self.request_bytes),
            _ => error,
        })
    }
}

/// By socket address.
type ReplicaSet = BTreeMap<String, Arc<Replica>>;

pub struct Replicas {
    /// Each URL with the replicas that its host last resolved to.
    targets: Vec<(Uri, ArcSwap<ReplicaSet>)>,
    tls: ClientTlsConfig,
    resolved_at: AtomicI64,
    next_index: AtomicUsize,
}

pub(crate) fn parse_url(url: &str) -> Result<Uri> {
    let uri =
        url.trim().parse::<Uri>().ok().filter(|uri| {
            matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some()
        });
    uri.ok_or_else(|| {
        Error::invalid(format!("`{url}` is not an address such as http://host:7700."))
    })
}

/// Connects to `address`, and verifies the host of `url`.
pub(crate) fn build_endpoint(url: &Uri, address: Uri, tls: &ClientTlsConfig) -> Result<Endpoint> {
    let endpoint = Endpoint::from(address)
        .origin(url.clone())
        .connect_timeout(Duration::from_secs(3))
        .http2_keep_alive_interval(Duration::from_secs(5))
        .keep_alive_timeout(Duration::from_secs(10));
    if url.scheme_str() == Some("http") {
        return Ok(endpoint);
    }
    let name = url.host().unwrap_or_default().trim_matches(['[', ']']);
    endpoint.tls_config(tls.clone().domain_name(name)).map_err(Error::internal)
}

/// A transport failure as a bare gRPC status.
pub(crate) fn to_unavailable_response(error: tonic::transport::Error) -> Response {
    Status::unavailable(Status::from_error(error.into()).message()).into_http()
}

impl Replicas {
    /// `urls` has commas between them. Each address of a host name is a replica.
    pub fn new(urls: &str, authority: Option<&Path>) -> Result<Self> {
        let tls = match authority {
            Some(path) => ClientTlsConfig::new()
                .ca_certificate(Certificate::from_pem(crate::tls::read(path)?)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        let targets = urls.split(',').map(|url| Ok((parse_url(url)?, ArcSwap::default())));
        Ok(Self {
            targets: targets.collect::<Result<_>>()?,
            tls,
            resolved_at: AtomicI64::new(clock::now()),
            next_index: AtomicUsize::new(0),
        })
    }

    async fn resolve_hosts(&self) {
        join_all(self.targets.iter().map(|(url, known)| self.resolve_host(url, known))).await;
    }

    async fn resolve_host(&self, url: &Uri, known: &ArcSwap<ReplicaSet>) {
        let scheme = url.scheme_str().unwrap_or_default();
        let port = url.port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 });
        let host = format!("{}:{port}", url.host().unwrap_or_default());
        // While a name does not resolve, its last addresses stay in use.
        let Ok(Ok(addresses)) = timeout(RESOLVE_TIMEOUT, lookup_host(host)).await else { return };
        let previous = known.load_full();
        let create_replica = |address: &str| {
            let endpoint = build_endpoint(url, address.parse().ok()?, &self.tls).ok()?;
            let endpoint = endpoint
                .http2_keep_alive_interval(KEEPALIVE_INTERVAL)
                .keep_alive_timeout(KEEPALIVE_TIMEOUT);
            let replica = Arc::new(Replica::new(endpoint));
            // A pod is in DNS before it serves.
            if !previous.is_empty() {
                replica.degrade_health(Health::Unconfirmed);
            }
            Some(replica)
        };
        let current: ReplicaSet = addresses
            .filter_map(|address| {
                let address = format!("{scheme}://{address}");
                let replica =
                    previous.get(&address).cloned().or_else(|| create_replica(&address))?;
                Some((address, replica))
            })
            .collect();
        if !current.is_empty() {
            known.store(Arc::new(current));
        }
    }

    /// Every replica, the healthiest first, with round-robin among the healthy ones.
    fn list_candidates(self: &Arc<Self>) -> Vec<Arc<Replica>> {
        let now = clock::now();
        let claim = |resolved_at| (now - resolved_at > RESOLVE_INTERVAL).then_some(now);
        if self.resolved_at.try_update(Ordering::Relaxed, Ordering::Relaxed, claim).is_ok() {
            let replicas = self.clone();
            tokio::spawn(async move { replicas.resolve_hosts().await });
        }
        let mut candidates = Vec::new();
        for (_, known) in &self.targets {
            candidates.extend(known.load().values().cloned());
        }
        candidates.sort_by_cached_key(|replica| replica.health());
        let healthy_count =
            candidates.iter().take_while(|replica| replica.health() == Health::Healthy).count();
        if healthy_count > 1 {
            let index = self.next_index.fetch_add(1, Ordering::Relaxed) % healthy_count;
            candidates[..healthy_count].rotate_left(index);
        }
        candidates
    }

    pub async fn send(self: Arc<Self>, request: Request) -> Response {
        let (parts, body) = request.into_parts();
        let rpc = contract().at(parts.uri.path());
        let is_read = rpc.is_some_and(|rpc| !rpc.may_write());
        let body = if rpc.is_some_and(|rpc| rpc.descriptor.is_client_streaming()) {
            RetryBody::Stream(Arc::new(Mutex::new(Some(body))))
        } else {
            let limit = parts.extensions.get().copied();
            match limit.unwrap_or(BufferLimit { request_bytes: usize::MAX }).read_body(body).await {
                Ok(bytes) => RetryBody::Buffered(bytes),
                Err(error) => return Status::from(error).into_http(),
            }
        };
        let mut last_error = None;
        for round in 0..2 {
            // No address is known at first, and after a rollout every known one may be gone.
            if round > 0 {
                self.resolve_hosts().await;
            }
            let candidates = self.list_candidates();
            for (index, replica) in candidates.iter().enumerate() {
                let has_fallback = || {
                    candidates[index + 1..].iter().any(|other| other.health() != Health::Ejected)
                };
                // A write cannot be resent, so it needs recent evidence that the replica responds.
                let is_confirmed = replica.health() == Health::Healthy
                    && if is_read {
                        replica.has_responded()
                    } else {
                        replica.has_responded_recently()
                    };
                if !is_confirmed && has_fallback() && !replica.check_health().await {
                    continue;
                }
                let request = Request::from_parts(parts.clone(), body.create_attempt());
                let mut response = replica.clone().send(request).boxed();
                let failover = async {
                    loop {
                        sleep(SLOW_CALL_THRESHOLD).await;
                        if !replica.check_health().await && is_read && has_fallback() {
                            break;
                        }
                    }
                };
                let result = tokio::select! {
                    biased;
                    result = &mut response => Some(result),
                    () = failover => None,
                };
                match result {
                    Some(Ok(response)) => return response,
                    Some(Err(error)) if body.can_retry() && (is_read || is_unsent(&error)) => {
                        last_error = Some(error);
                    }
                    Some(Err(error)) => return to_unavailable_response(error),
                    // Not cancelled, or the replica could log this call id as interrupted.
                    None => drop(tokio::spawn(response)),
                }
            }
        }
        last_error.map_or_else(
            || Status::unavailable("no address of the service resolves and responds").into_http(),
            to_unavailable_response,
        )
    }
}

enum RetryBody {
    Buffered(Bytes),
    /// Taken by the first attempt that reads it.
    Stream(Arc<Mutex<Option<Body>>>),
}

impl RetryBody {
    fn create_attempt(&self) -> Body {
        match self {
            Self::Buffered(bytes) => Body::new(Full::new(bytes.clone())),
            Self::Stream(unread) => {
                let unread = unread.clone();
                let take = async move { BodyStream::new(unread.lock().take().unwrap_or_default()) };
                Body::new(StreamBody::new(stream::once(take).flatten()))
            }
        }
    }

    fn can_retry(&self) -> bool {
        match self {
            Self::Buffered(_) => true,
            Self::Stream(unread) => unread.lock().is_some(),
        }
    }
}

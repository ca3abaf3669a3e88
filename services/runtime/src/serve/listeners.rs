//! Accepts connections within a process-wide limit, times out idle ones, and drains them at exit.

use std::{
    collections::HashMap, convert::Infallible, io, net::SocketAddr, pin::pin, sync::Arc,
    time::Duration,
};

use axum::Router;
use futures_util::FutureExt;
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto::Builder,
};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::Service;

use super::activity::{Activity, RequestBody, RequestGuard, ResponseBody, TrackedStream};

const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a client without an open request gets to acknowledge a graceful shutdown.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(20);
/// Each port may hold this many whatever the others do, so that probes work under overload.
const RESERVED_CONNECTIONS: usize = 16;

#[derive(Clone, Copy)]
pub struct ConnectionLimits {
    /// For all ports together.
    pub max_connections: usize,
    /// From the TCP accept to the end of the first request's headers.
    pub header_timeout: Duration,
    /// Between requests, and for a stalled request body.
    pub idle_timeout: Duration,
}

impl Default for ConnectionLimits {
    fn default() -> Self {
        Self {
            max_connections: 10_000,
            header_timeout: Duration::from_secs(10),
            // Above the 60 s after which nginx and AWS load balancers close their side.
            idle_timeout: Duration::from_secs(75),
        }
    }
}

/// A process's open ports.
#[derive(Clone, Default)]
pub struct Listeners {
    limits: ConnectionLimits,
    closing: CancellationToken,
    tasks: TaskTracker,
    connections: Arc<Mutex<HashMap<ConnectionId, Connection>>>,
}

/// The listener's address and a sequence number.
type ConnectionId = (SocketAddr, u64);

struct Connection {
    activity: Arc<Activity>,
    task: JoinHandle<()>,
}

/// Unregisters a connection when its task ends, even by a panic.
struct Registration(Listeners, ConnectionId);

impl Drop for Registration {
    fn drop(&mut self) {
        self.0.connections.lock().remove(&self.1);
    }
}

impl Listeners {
    pub fn new(limits: ConnectionLimits) -> Self {
        Self { limits, ..Self::default() }
    }

    /// Serves HTTP/1 and HTTP/2 on the listener, and gives its address.
    pub fn serve(&self, listener: TcpListener, router: Router) -> io::Result<SocketAddr> {
        self.spawn_listener(listener, None, router)
    }

    pub fn serve_tls(
        &self,
        listener: TcpListener,
        acceptor: TlsAcceptor,
        router: Router,
    ) -> io::Result<SocketAddr> {
        self.spawn_listener(listener, Some(acceptor), router)
    }

    /// Stops accepting, and waits for the calls in flight.
    pub async fn drain(&self) {
        self.closing.cancel();
        self.tasks.close();
        let _ = timeout(DRAIN_TIMEOUT, self.tasks.wait()).await;
    }

    fn spawn_listener(
        &self,
        listener: TcpListener,
        tls: Option<TlsAcceptor>,
        router: Router,
    ) -> io::Result<SocketAddr> {
        // `with_state` builds each route once, instead of for every request.
        let (address, router) = (listener.local_addr()?, router.with_state(()));
        let listeners = self.clone();
        let accept_loop = async move {
            for sequence in 0..=u64::MAX {
                match listener.accept().await {
                    Ok((stream, _)) if listeners.reserve_capacity(address).await => {
                        let id = (address, sequence);
                        listeners.spawn_connection(id, stream, tls.clone(), router.clone());
                    }
                    Ok(_) => tracing::debug!("closed a connection over limits.connections"),
                    Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                    // Out of file descriptors, most likely.
                    Err(error) => {
                        tracing::debug!(%error, "accept failed");
                        if !listeners.evict_connection().await {
                            sleep(ACCEPT_RETRY_DELAY).await;
                        }
                    }
                }
            }
        };
        self.tasks.spawn(self.closing.clone().run_until_cancelled_owned(accept_loop));
        Ok(address)
    }

    /// Whether the listener at `address` may take one more connection.
    async fn reserve_capacity(&self, address: SocketAddr) -> bool {
        let is_below_limit = self.connections.lock().len() < self.limits.max_connections;
        is_below_limit
            || self.count_connections(address) < RESERVED_CONNECTIONS
            || self.evict_connection().await
    }

    fn count_connections(&self, address: SocketAddr) -> usize {
        self.connections.lock().keys().filter(|(listener, _)| *listener == address).count()
    }

    /// Closes the connection that has waited longest for its client, if any is waiting.
    async fn evict_connection(&self) -> bool {
        let evicted = {
            let mut connections = self.connections.lock();
            let oldest = connections
                .iter()
                .filter(|(_, connection)| connection.activity.is_waiting_for_client())
                .min_by_key(|(_, connection)| connection.activity.last_progress())
                .map(|(id, _)| *id);
            oldest.and_then(|id| connections.remove(&id))
        };
        let Some(Connection { task, .. }) = evicted else { return false };
        task.abort();
        // Its file descriptor is free once the task has ended.
        let _ = task.await;
        true
    }

    fn spawn_connection(
        &self,
        id: ConnectionId,
        stream: TcpStream,
        tls: Option<TlsAcceptor>,
        router: Router,
    ) {
        let _ = stream.set_nodelay(true);
        let activity = Arc::new(Activity::new());
        let (listeners, task_activity) = (self.clone(), activity.clone());
        // Held across the spawn, so that the task cannot unregister before it is registered.
        let mut connections = self.connections.lock();
        let task = self.tasks.spawn(async move {
            let registration = Registration(listeners, id);
            let listeners = &registration.0;
            let Some(tls) = tls else {
                return listeners.serve_connection(stream, router, task_activity).boxed().await;
            };
            let handshake = timeout(listeners.limits.header_timeout, tls.accept(stream)).boxed();
            if let Some(Ok(Ok(stream))) = listeners.closing.run_until_cancelled(handshake).await {
                listeners.serve_connection(stream, router, task_activity).boxed().await;
            }
        });
        connections.insert(id, Connection { activity, task });
    }

    async fn serve_connection(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        router: Router,
        activity: Arc<Activity>,
    ) {
        let ConnectionLimits { header_timeout, idle_timeout, .. } = self.limits;
        let request_activity = activity.clone();
        let service = service_fn(move |request: http::Request<Incoming>| {
            let guard = RequestGuard::new(request_activity.clone());
            let request =
                request.map(|body| RequestBody::new(body, request_activity.clone(), idle_timeout));
            // A router is always ready.
            router.clone().call(request).map(move |Ok(response)| {
                Ok::<_, Infallible>(response.map(|body| ResponseBody { body, _guard: guard }))
            })
        });
        let builder = Builder::new(TokioExecutor::new());
        let stream = TokioIo::new(TrackedStream { stream, activity: activity.clone() });
        let mut connection = pin!(builder.serve_connection(stream, service));
        // A child token has a lock of its own, which each poll takes.
        let closing = self.closing.child_token();
        tokio::select! {
            biased;
            _ = connection.as_mut() => return,
            () = closing.cancelled() => {}
            () = activity.wait_until_idle(header_timeout, idle_timeout) => {}
        }
        // A request that has just arrived is still served.
        connection.as_mut().graceful_shutdown();
        let unresponsive = async {
            sleep(SHUTDOWN_TIMEOUT).await;
            activity.wait_until_idle(Duration::ZERO, SHUTDOWN_TIMEOUT).await;
        };
        tokio::select! {
            biased;
            _ = connection => {}
            () = unresponsive => {}
        }
    }
}

//! Tracks what a connection is doing, through wrappers for its socket and its bodies.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, Sleep, sleep},
};
use tower::BoxError;

/// A request body must deliver this much per idle timeout, so that trickling it is no progress.
const MIN_BODY_PROGRESS_BYTES: usize = 1024;

pub struct Activity {
    accepted_at: Instant,
    /// Milliseconds after `accepted_at`. Incomplete headers do not advance it.
    last_progress: AtomicU64,
    has_request: AtomicBool,
    open_requests: AtomicUsize,
    /// The open requests that are blocked on the client's body.
    blocked_requests: AtomicUsize,
}

impl Activity {
    pub fn new() -> Self {
        Self {
            accepted_at: Instant::now(),
            last_progress: AtomicU64::new(0),
            has_request: AtomicBool::new(false),
            open_requests: AtomicUsize::new(0),
            blocked_requests: AtomicUsize::new(0),
        }
    }

    fn record_progress(&self) {
        self.last_progress.store(self.accepted_at.elapsed().as_millis() as u64, Relaxed);
    }

    pub fn last_progress(&self) -> Instant {
        self.accepted_at + Duration::from_millis(self.last_progress.load(Relaxed))
    }

    /// Whether closing the connection would interrupt no work of the server's.
    pub fn is_waiting_for_client(&self) -> bool {
        self.open_requests.load(Relaxed) <= self.blocked_requests.load(Relaxed)
    }

    /// Completes if the first request's headers take `header_timeout`, or once there has been
    /// neither an open request nor a write for `idle_timeout`.
    pub async fn wait_until_idle(&self, header_timeout: Duration, idle_timeout: Duration) {
        tokio::time::sleep_until(self.accepted_at + header_timeout).await;
        while self.has_request.load(Relaxed) {
            let is_busy = self.open_requests.load(Relaxed) > 0;
            let idle_time = if is_busy { Duration::ZERO } else { self.last_progress().elapsed() };
            if idle_time >= idle_timeout {
                return;
            }
            sleep(idle_timeout - idle_time).await;
        }
    }
}

/// Counts a request as open, from its headers to the end of its response.
pub struct RequestGuard(Arc<Activity>);

impl RequestGuard {
    pub fn new(activity: Arc<Activity>) -> Self {
        activity.has_request.store(true, Relaxed);
        activity.open_requests.fetch_add(1, Relaxed);
        activity.record_progress();
        Self(activity)
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        self.0.record_progress();
        self.0.open_requests.fetch_sub(1, Relaxed);
    }
}

pub struct ResponseBody {
    pub body: axum::body::Body,
    pub _guard: RequestGuard,
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Fails when the client stalls. Time that the handler spends between reads does not count.
pub struct RequestBody {
    body: Incoming,
    activity: Arc<Activity>,
    timeout: Duration,
    /// Both are reset by each `MIN_BODY_PROGRESS_BYTES`.
    remaining_time: Duration,
    received_bytes: usize,
    /// Set while a read is pending.
    timer: Option<Pin<Box<Sleep>>>,
}

impl RequestBody {
    pub fn new(body: Incoming, activity: Arc<Activity>, timeout: Duration) -> Self {
        Self { body, activity, timeout, remaining_time: timeout, received_bytes: 0, timer: None }
    }

    fn stop_timer(&mut self) {
        if let Some(timer) = self.timer.take() {
            self.remaining_time = timer.deadline().saturating_duration_since(Instant::now());
            self.activity.blocked_requests.fetch_sub(1, Relaxed);
        }
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        self.stop_timer();
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        let Poll::Ready(frame) = Pin::new(&mut this.body).poll_frame(context) else {
            let timer = this.timer.get_or_insert_with(|| {
                this.activity.blocked_requests.fetch_add(1, Relaxed);
                Box::pin(sleep(this.remaining_time))
            });
            ready!(timer.as_mut().poll(context));
            let message = "the request body stalled for limits.idle_seconds";
            return Poll::Ready(Some(Err(io::Error::new(io::ErrorKind::TimedOut, message).into())));
        };
        this.stop_timer();
        if let Some(Ok(frame)) = &frame {
            this.received_bytes += frame.data_ref().map_or(0, Bytes::len);
        }
        if this.received_bytes >= MIN_BODY_PROGRESS_BYTES {
            (this.received_bytes, this.remaining_time) = (0, this.timeout);
            this.activity.record_progress();
        }
        Poll::Ready(frame.map(|frame| frame.map_err(Into::into)))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

/// Counts writes as progress: hyper drops a response body while its last chunk is still buffered.
pub struct TrackedStream<S> {
    pub stream: S,
    pub activity: Arc<Activity>,
}

impl<S: AsyncRead + Unpin> AsyncRead for TrackedStream<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for TrackedStream<S> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write(context, buffer));
        self.activity.record_progress();
        Poll::Ready(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffers: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = ready!(Pin::new(&mut self.stream).poll_write_vectored(context, buffers));
        self.activity.record_progress();
        Poll::Ready(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

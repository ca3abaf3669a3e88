//! How a request reaches a service: the same type whether it runs in this process or another.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use arc_swap::ArcSwap;
use bytes::{BufMut, Bytes, BytesMut};
use futures_util::{FutureExt, StreamExt, future::BoxFuture};
use http::{HeaderMap, HeaderValue, Method, header};
use http_body_util::{BodyExt, BodyStream, Full, LengthLimitError, Limited, StreamBody};
use tokio::time::timeout;
use tonic::{Code, Status, body::Body, codegen::Body as HttpBody, transport::ClientTlsConfig};
use tower::{BoxError, Service, ServiceExt};

use crate::{
    Error, Result,
    contract::Rpc,
    replicas::{self, Replicas},
};

pub type Request = http::Request<Body>;
pub type Response = http::Response<Body>;

const FRAME_HEADER: usize = 5;
/// The messages after a stream's first are file chunks, whose size the sender chooses.
const MIN_STREAM_MESSAGE_LIMIT: usize = 4 << 20;

/// A response extension from [`Transport::remote`]: the server cannot have received the request.
#[derive(Clone)]
pub struct Unsent;

/// Whether `error` proves that the server did not begin to process the request.
pub fn is_unsent(error: &(dyn std::error::Error + 'static)) -> bool {
    std::iter::successors(Some(error), |cause| (*cause).source()).any(|cause| {
        cause.is::<tonic::ConnectError>()
            || cause
                .downcast_ref::<hyper::Error>()
                .is_some_and(|error| error.is_canceled() || error.is_closed())
            || cause.downcast_ref::<h2::Error>().is_some_and(|error| {
                error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR)
                    || error.reason() == Some(h2::Reason::REFUSED_STREAM)
            })
    })
}

/// What generated clients are built on. It never fails: no answer becomes a bare gRPC status.
#[derive(Clone)]
pub struct Transport(Arc<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>);

impl Transport {
    pub fn new<Answer>(send: impl Fn(Request) -> Answer + Send + Sync + 'static) -> Self
    where
        Answer: Future<Output = Response> + Send + 'static,
    {
        Self(Arc::new(move |request| send(request).boxed()))
    }

    /// Calls a router or a generated server without a socket.
    pub fn in_process<S, B>(service: S) -> Self
    where
        S: Service<Request, Response = http::Response<B>, Error = Infallible, Future: Send>,
        S: Clone + Send + Sync + 'static,
        B: HttpBody<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        Self::new(move |request| {
            service.clone().oneshot(request).map(|Ok(response)| response.map(Body::new))
        })
    }

    /// HTTP/2 to `url`, connected on first use and again after a failure.
    pub fn remote(url: &str) -> Result<Self> {
        let url = replicas::parse_url(url)?;
        let tls = ClientTlsConfig::new().with_native_roots();
        let channel = replicas::build_endpoint(&url, url.clone(), &tls)?.connect_lazy();
        Ok(Self::new(move |request| {
            channel.clone().oneshot(request).map(|result| {
                result.unwrap_or_else(|error| {
                    let marker = is_unsent(&error).then_some(Unsent);
                    let mut response = replicas::to_unavailable_response(error);
                    if let Some(marker) = marker {
                        response.extensions_mut().insert(marker);
                    }
                    response
                })
            })
        }))
    }

    pub fn send(&self, request: Request) -> BoxFuture<'static, Response> {
        (self.0)(request)
    }

    /// Calls an RPC with a message that is already encoded.
    pub async fn unary(&self, rpc: &Rpc, message: &[u8], headers: HeaderMap) -> Result<Bytes> {
        let mut request = Request::new(frame(&[message]));
        *request.method_mut() = Method::POST;
        *request.uri_mut() = rpc.uri.clone();
        *request.headers_mut() = headers;
        request
            .headers_mut()
            .insert(header::CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
        request.headers_mut().insert(header::TE, HeaderValue::from_static("trailers"));

        let (head, body) = self.send(request).await.into_parts();
        let body = body.collect().await?;
        match Status::from_header_map(body.trailers().unwrap_or(&head.headers)) {
            Some(status) if status.code() == Code::Ok => unframe(body.to_bytes()),
            Some(status) => Err(status.into()),
            None => {
                // gRPC's mapping of HTTP statuses, which generated clients apply too.
                let code = match head.status.as_u16() {
                    400 => Code::Internal,
                    401 => Code::Unauthenticated,
                    403 => Code::PermissionDenied,
                    404 => Code::Unimplemented,
                    413 => Code::OutOfRange,
                    _ => Code::Unavailable,
                };
                Err(Status::new(code, format!("HTTP {} without a gRPC status", head.status)).into())
            }
        }
    }
}

impl Service<Request> for Transport {
    type Response = Response;
    type Error = Infallible;
    type Future = futures_util::future::Map<
        BoxFuture<'static, Response>,
        fn(Response) -> Result<Response, Infallible>,
    >;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        self.send(request).map(Ok)
    }
}

/// Each service's transport, by its short name: `tasks` for `chancery.tasks.v1`.
#[derive(Clone, Default)]
pub struct Backends(Arc<ArcSwap<HashMap<String, Backend>>>);

#[derive(Clone)]
struct Backend {
    transport: Transport,
    is_remote: bool,
}

impl Backends {
    /// `authority` is trusted for https.
    pub fn connect(
        &self,
        name: &str,
        urls: &str,
        authority: Option<&std::path::Path>,
    ) -> Result<()> {
        let replicas = Arc::new(Replicas::new(urls, authority)?);
        self.insert(name, Transport::new(move |request| replicas.clone().send(request)), true);
        Ok(())
    }

    /// By name.
    pub(crate) fn remote(&self) -> BTreeMap<String, Transport> {
        self.0
            .load()
            .iter()
            .filter(|(_, it)| it.is_remote)
            .map(|(name, it)| (name.clone(), it.transport.clone()))
            .collect()
    }

    pub(crate) fn insert(&self, name: &str, transport: Transport, is_remote: bool) {
        self.0.rcu(|backends| {
            let mut backends = HashMap::clone(backends);
            backends.insert(name.to_owned(), Backend { transport: transport.clone(), is_remote });
            backends
        });
    }

    pub fn send(&self, request: Request) -> BoxFuture<'static, Response> {
        match self.0.load().get(service_of(request.uri().path())) {
            Some(backend) => backend.transport.send(request),
            None => {
                let status = Status::unavailable("the service is starting or has stopped");
                std::future::ready(status.into_http()).boxed()
            }
        }
    }

    /// Services hold the node that holds them, so this is what lets them close.
    pub(crate) fn clear(&self) {
        self.0.store(Arc::default());
    }
}

/// The short name in a path or a full name.
pub fn service_of(name: &str) -> &str {
    name.split('.').nth(1).unwrap_or_default()
}

pub(crate) fn unknown_rpc() -> Response {
    Status::unimplemented("This address serves no such RPC. Reflection lists the ones it does.")
        .into_http()
}

/// A request's body, if it is within `limit`. The rest of one that is not is read and dropped for
/// a moment, since a client that is still sending would see a broken connection and not the reason.
pub async fn read_body(
    mut body: impl HttpBody<Data = Bytes, Error: Into<BoxError>> + Unpin,
    limit: usize,
) -> Result<Bytes> {
    if body.size_hint().lower() <= limit as u64 {
        match Limited::new(&mut body, limit).collect().await {
            Ok(body) => return Ok(body.to_bytes()),
            Err(error) if error.is::<LengthLimitError>() => {}
            Err(_) => return Err(Error::interrupted()),
        }
    }
    let _ = timeout(Duration::from_millis(500), async {
        while body.frame().await.is_some_and(|frame| frame.is_ok()) {}
    })
    .await;
    Err(Error::too_large(limit))
}

/// A stream's first message, and the rest of the stream.
pub(crate) async fn first_message(mut body: Body, limit: usize) -> Result<(Bytes, Body)> {
    let mut start = BytesMut::new();
    loop {
        let length = start
            .first_chunk::<FRAME_HEADER>()
            .map(|[_, length @ ..]| u32::from_be_bytes(*length) as usize);
        match length {
            Some(length) if length > limit => return Err(Error::too_large(limit)),
            Some(length) if start.len() >= FRAME_HEADER + length => {
                let first = unframe(start.split_to(FRAME_HEADER + length).freeze())?;
                let rest = followed_by(Body::new(Full::new(start.freeze())), body);
                return Ok((first, limit_messages(rest, limit.max(MIN_STREAM_MESSAGE_LIMIT))));
            }
            _ => {}
        }
        let frame = body
            .frame()
            .await
            .ok_or_else(|| Error::invalid("The stream must have a first message."))?;
        start.extend(frame.map_err(|_| Error::interrupted())?.into_data());
    }
}

/// Fails the stream at the header of a message over `limit`, before a decoder allocates for it.
fn limit_messages(body: Body, limit: usize) -> Body {
    let (mut header, mut remaining) = (Vec::with_capacity(FRAME_HEADER), 0_usize);
    Body::new(StreamBody::new(BodyStream::new(body).map(move |frame| {
        let frame = frame?;
        let mut data = frame.data_ref().map_or(&[][..], |data| &data[..]);
        while let Some((byte, rest)) = data.get(remaining..).and_then(<[u8]>::split_first) {
            (data, remaining) = (rest, 0);
            header.push(*byte);
            if let [_, a, b, c, d] = header[..] {
                remaining = u32::from_be_bytes([a, b, c, d]) as usize;
                header.clear();
            }
            if remaining > limit {
                return Err(Status::from(Error::too_large(limit)));
            }
        }
        remaining -= data.len();
        Ok(frame)
    })))
}

pub(crate) fn followed_by(first: Body, second: Body) -> Body {
    Body::new(StreamBody::new(BodyStream::new(first).chain(BodyStream::new(second))))
}

/// One gRPC message made of `parts`.
pub(crate) fn frame(parts: &[&[u8]]) -> Body {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let mut framed = BytesMut::with_capacity(FRAME_HEADER + length);
    framed.put_u8(0);
    framed.put_u32(length as u32);
    parts.iter().for_each(|part| framed.put_slice(part));
    Body::new(Full::new(framed.freeze()))
}

pub(crate) fn unframe(body: Bytes) -> Result<Bytes> {
    match body.split_first_chunk::<FRAME_HEADER>() {
        Some(([0, length @ ..], rest)) if u32::from_be_bytes(*length) as usize == rest.len() => {
            Ok(body.slice(FRAME_HEADER..))
        }
        _ => Err(Error::invalid("The body must be one uncompressed gRPC message.")),
    }
}

#[cfg(test)]
mod tests {
    use hyper::body::Frame;
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_message_limit_is_independent_of_chunk_boundaries(
            lengths in vec(0..24_u8, 0..6),
            chunk_size in 1..40_usize,
        ) {
            let encode = |length: &u8| [vec![0, 0, 0, 0, *length], vec![0xff; (*length).into()]].concat();
            let bytes: Vec<_> = lengths.iter().flat_map(encode).collect();
            let frames: Vec<_> = bytes
                .chunks(chunk_size)
                .map(|chunk| Ok::<_, Status>(Frame::data(Bytes::copy_from_slice(chunk))))
                .collect();
            let body = Body::new(StreamBody::new(futures_util::stream::iter(frames)));
            let received = limit_messages(body, 20).collect().now_or_never().unwrap();
            let expected = lengths.iter().all(|length| *length <= 20).then_some(bytes);
            prop_assert_eq!(received.ok().map(|body| body.to_bytes().to_vec()), expected);
        }
    }
}

//! Calls a method with messages that are known only at run time.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes};
use chancery_runtime::{Error, Result, transport::is_unsent};
use heck::ToShoutySnakeCase;
use http::HeaderMap;
use prost_reflect::MethodDescriptor;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use tonic::{
    Code, Status, Streaming,
    client::Grpc,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
    metadata::MetadataMap,
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity},
};

use super::json;
use crate::upstream::{
    Config,
    call::{Errand, not_delivered, too_long, unreachable},
};

/// A stream's result is cut at either.
const MOST_MESSAGES: usize = 1000;
const MOST_CHARACTERS: usize = 45_000;
/// A stream is cut this long before the deadline, so that what has come is still given.
const STREAM_MARGIN: Duration = Duration::from_millis(40);

pub struct Client {
    channel: Channel,
    headers: HeaderMap,
    reply_bytes: usize,
}

/// Leaves messages as bytes.
struct Raw;

impl Codec for Raw {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Raw {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, buffer: &mut EncodeBuf) -> Result<(), Status> {
        buffer.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Raw {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf) -> Result<Option<Bytes>, Status> {
        Ok(Some(buffer.copy_to_bytes(buffer.remaining())))
    }
}

impl Client {
    pub fn new(url: &str, config: &Config) -> Result<Self> {
        let unusable = |error: tonic::transport::Error| {
            Error::invalid(format!("Cannot use {url}, or its TLS files."))
                .because(format!("{error:?}"))
        };
        let mut endpoint = Endpoint::from_shared(url.to_owned())
            .map_err(unusable)?
            .connect_timeout(Duration::from_secs(3));
        if url.starts_with("https:") {
            let [authority, certificate, key] = config.tls_files()?;
            let tls = authority.map_or_else(
                || ClientTlsConfig::new().with_native_roots(),
                |pem| ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            );
            let tls = certificate.zip(key).into_iter().fold(tls, |tls, (certificate, key)| {
                tls.identity(Identity::from_pem(certificate, key))
            });
            endpoint = endpoint.tls_config(tls).map_err(unusable)?;
        }
        Ok(Self {
            channel: endpoint.connect_lazy(),
            headers: config.own_headers()?,
            reply_bytes: config.reply_bytes,
        })
    }

    /// Every kind of call is, on the wire, a stream each way.
    pub(super) async fn send(
        &self,
        path: &str,
        messages: Vec<Vec<u8>>,
        errand: Option<&Errand<'_>>,
    ) -> Result<Streaming<Bytes>, Status> {
        let mut request = tonic::Request::new(futures_util::stream::iter(messages));
        *request.metadata_mut() = MetadataMap::from_headers(self.headers.clone());
        if let Some(errand) = errand {
            // A little longer than the gateway waits, so that it is the gateway which says that time is up.
            request.set_timeout(
                errand.deadline.saturating_duration_since(Instant::now()) + STREAM_MARGIN,
            );
            errand
                .email
                .and_then(|email| email.parse().ok())
                .map(|email| request.metadata_mut().insert("chancery-user", email));
        }
        let limit =
            if errand.is_some() { self.reply_bytes } else { self.reply_bytes.max(16 << 20) };
        let mut grpc = Grpc::new(self.channel.clone()).max_decoding_message_size(limit);
        grpc.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
        Ok(grpc
            .streaming(request, path.parse().map_err(|_| Status::internal("not a path"))?, Raw)
            .await?
            .into_inner())
    }

    pub(super) fn failure(&self, status: Status) -> Error {
        match status.code() {
            Code::OutOfRange if status.message().contains("length too large") => {
                too_long(self.reply_bytes)
            }
            _ if is_unsent(&status) => not_delivered(status.message()),
            Code::Unavailable => unreachable(status.message()),
            // Only a status that arose on this side has a source.
            _ if std::error::Error::source(&status).is_some() => unreachable(status.message()),
            code => Error::new(
                code,
                format!("{code:?}").to_shouty_snake_case(),
                status.message().chars().take(2000).collect::<String>(),
            ),
        }
    }

    /// Gives a `tools/call` result.
    pub(in crate::upstream) async fn call(
        &self,
        method: &MethodDescriptor,
        arguments: Value,
        errand: &Errand<'_>,
    ) -> Result<Value> {
        let path = format!("/{}/{}", method.parent_service().full_name(), method.name());
        let messages = json::requests(method, arguments)?;
        let content = if method.is_server_streaming() {
            let (mut found, end) = (Vec::new(), errand.deadline - STREAM_MARGIN);
            let is_whole =
                timeout_at(end, self.gather(&path, method, messages, errand, &mut found))
                    .await
                    .unwrap_or(Ok(false));
            match is_whole {
                Err(error) if !found.is_empty() => {
                    return Err(error.clone().reworded(format!(
                        "{} (after {} messages)",
                        error.message(),
                        found.len()
                    )));
                }
                is_whole => json!({ "messages": found, "truncated": !is_whole? }),
            }
        } else {
            let mut replies =
                self.send(&path, messages, Some(errand)).await.map_err(|it| self.failure(it))?;
            let reply = replies
                .message()
                .await
                .map_err(|it| self.failure(it))?
                .ok_or_else(|| unreachable("it sent no message"))?;
            // The status comes after the message.
            replies.message().await.map_err(|it| self.failure(it))?;
            json::response(&method.output(), reply).map_err(Error::mark_unanswered)?
        };
        Ok(
            json!({ "content": [{ "type": "text", "text": content.to_string() }], "structuredContent": content, "isError": false }),
        )
    }

    /// Whether the stream came to its end.
    async fn gather(
        &self,
        path: &str,
        method: &MethodDescriptor,
        messages: Vec<Vec<u8>>,
        errand: &Errand<'_>,
        found: &mut Vec<Value>,
    ) -> Result<bool> {
        let (mut replies, mut characters) =
            (self.send(path, messages, Some(errand)).await.map_err(|it| self.failure(it))?, 0);
        while let Some(reply) = replies.message().await.map_err(|it| self.failure(it))? {
            let message =
                json::response(&method.output(), reply).map_err(Error::mark_unanswered)?;
            characters += message.to_string().len();
            if found.len() == MOST_MESSAGES || characters > MOST_CHARACTERS && !found.is_empty() {
                return Ok(false);
            }
            found.push(message);
            errand.asker.progress(json!({ "progress": found.len() })).await;
        }
        Ok(true)
    }
}

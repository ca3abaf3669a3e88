//! Delivery over NATS JetStream. Messages and confirmations are signed, so being on the network
//! is not enough to add an event or to make a service drop one.

mod config;

use std::{path::Path, time::Duration};

use async_nats::{
    ConnectOptions, HeaderMap,
    jetstream::{
        self,
        consumer::{PullConsumer, pull},
        stream::{self, RetentionPolicy},
    },
};
use futures_util::StreamExt;

use self::config::{Credentials, NatsConfig, StreamLimits};
use super::outbox;
use crate::{Error, Result, access::InternalKey, transport::Transport};

const STREAM: &str = "CHANCERY_AUDIT";
const SUBJECT: &str = "chancery.audit.events";
const CONSUMER: &str = "audit-log";
const CONFIRM_TO: &str = "Chancery-Confirm-To";
const CONFIRMATION: &str = "audit confirmation";
/// After two unanswered pings the client reconnects, to another server if there is one.
const PING_INTERVAL: Duration = Duration::from_secs(3);
/// Hosted accounts reject a stream without a size limit.
const DEFAULT_MAX_BYTES: i64 = 256 << 20;

#[derive(Clone)]
pub struct Bus {
    client: async_nats::Client,
    jetstream: jetstream::Context,
    key: InternalKey,
    limits: StreamLimits,
}

impl Bus {
    /// Returns at once and connects in the background, since an outage of NATS stops nothing.
    pub async fn connect(url: &str, key: InternalKey, authority: Option<&Path>) -> Result<Self> {
        let config = NatsConfig::parse(url)?;
        let options = match &config.credentials {
            Credentials::None => ConnectOptions::new(),
            Credentials::Token(token) => ConnectOptions::with_token(token.clone()),
            Credentials::Password { user, password } => {
                ConnectOptions::with_user_and_password(user.clone(), password.clone())
            }
            Credentials::File(path) => {
                ConnectOptions::with_credentials_file(path).await.map_err(|error| {
                    let path = path.display();
                    Error::invalid(format!(
                        "Cannot use nats_url's credentials_file {path}: {error}."
                    ))
                })?
            }
        };
        let options = authority
            .into_iter()
            .fold(options, |options, path| options.add_root_certificates(path.into()));
        let options = options.ping_interval(PING_INTERVAL).retry_on_initial_connect();
        let client = options.connect(config.servers).await.map_err(outage)?;
        Ok(Self { jetstream: jetstream::new(client.clone()), client, key, limits: config.limits })
    }

    /// Returns once the audit service says that the events are on its disk. JetStream's own
    /// acknowledgement is not enough: its storage may be lost before they are read.
    pub async fn deliver(&self, request: &[u8]) -> Result<()> {
        let inbox = self.client.new_inbox();
        let mut confirmations = self.client.subscribe(inbox.clone()).await.map_err(outage)?;
        let mut headers = HeaderMap::new();
        headers.insert(CONFIRM_TO, inbox);
        let sealed = self.key.seal(SUBJECT, request);
        let published = self
            .jetstream
            .publish_with_headers(SUBJECT, headers, sealed.into())
            .await
            .map_err(outage)?;
        if let Err(refusal) = published.await {
            self.stream().await?;
            return Err(outage(refusal));
        }
        let expected = self.key.sign(CONFIRMATION, request);
        while let Some(confirmation) = confirmations.next().await {
            if expected == *confirmation.payload {
                return Ok(());
            }
        }
        Err(outage("the connection closed"))
    }

    /// Feeds the audit service until something fails; the supervisor then starts over, which
    /// also remakes a stream that NATS has lost.
    pub async fn consume(self, audit: Transport) -> Result<()> {
        let config =
            pull::Config { durable_name: Some(CONSUMER.into()), ..pull::Config::default() };
        let consumer: PullConsumer =
            self.stream().await?.get_or_create_consumer(CONSUMER, config).await.map_err(outage)?;
        let pulls = consumer.stream().max_messages_per_batch(8).expires(Duration::from_secs(5));
        let mut messages =
            pulls.heartbeat(Duration::from_secs(2)).messages().await.map_err(outage)?;
        while let Some(message) = messages.next().await {
            let message = message.map_err(outage)?;
            let confirm_to = message.headers.as_ref().and_then(|headers| headers.get(CONFIRM_TO));
            if let Some((request, confirm_to)) =
                self.key.unseal(SUBJECT, &message.payload).zip(confirm_to)
            {
                outbox::append(&audit, request).await?;
                let confirmation = self.key.sign(CONFIRMATION, request).as_bytes().to_vec();
                self.client
                    .publish(confirm_to.to_string(), confirmation.into())
                    .await
                    .map_err(outage)?;
            } else {
                tracing::warn!(
                    "dropped an audit message that is not signed with this firm's internal key"
                );
            }
            message.ack().await.map_err(outage)?;
        }
        Err(outage("the consumer ended"))
    }

    async fn stream(&self) -> Result<stream::Stream> {
        let config = stream::Config {
            name: STREAM.into(),
            subjects: vec![SUBJECT.into()],
            retention: RetentionPolicy::WorkQueue,
            // Outboxes send again until they hear back, so an old copy is only clutter.
            max_age: Duration::from_secs(120),
            max_bytes: self.limits.max_bytes.unwrap_or(DEFAULT_MAX_BYTES),
            num_replicas: self.limits.replicas.unwrap_or(1),
            ..stream::Config::default()
        };
        let stream = self.jetstream.get_or_create_stream(config).await.map_err(outage)?;

        // An existing stream follows explicit parameters only, so an operator's own edits stay.
        let current = &stream.cached_info().config;
        let expected = stream::Config {
            max_bytes: self.limits.max_bytes.unwrap_or(current.max_bytes),
            num_replicas: self.limits.replicas.unwrap_or(current.num_replicas),
            ..current.clone()
        };
        if expected != *current {
            self.jetstream.update_stream(expected).await.map_err(outage)?;
        }
        Ok(stream)
    }
}

pub async fn check_nats(url: &str, key: InternalKey, authority: Option<&Path>) -> Result<()> {
    Bus::connect(url, key, authority).await?.stream().await.map(drop)
}

fn outage(cause: impl std::fmt::Display) -> Error {
    Error::unavailable("NATS cannot be used; events wait in the outbox.")
        .because(format!("NATS: {cause}"))
}

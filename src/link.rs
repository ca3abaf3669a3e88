//! A command's way to the services. It runs them itself if nobody else does, attaches to the data
//! folder's owner otherwise, and changes between the two as owners come and go.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use chancery_runtime::{
    Error,
    contract::contract,
    store::RETRY_KEY,
    transport::{Request, Response, Transport, Unsent},
};
use http::{HeaderValue, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Full};
use tokio::{
    sync::RwLock,
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;
use tonic::{Status, body::Body};
use uuid::Uuid;

use crate::{
    host::{GATEWAY, Host, Site},
    output,
};

pub const PATIENCE: Duration = Duration::from_secs(30);
pub const PAUSE: Duration = Duration::from_millis(10);

pub struct Link {
    site: Arc<Site>,
    /// Calls to our own host hold this for reading, so that it stops only between calls.
    place: RwLock<Place>,
}

enum Place {
    Nowhere,
    Own(Box<Host>, Transport),
    Attached(Transport),
}

impl Link {
    pub async fn open(site: Arc<Site>) -> Result<Arc<Self>> {
        let link = Arc::new(Self { site, place: RwLock::new(Place::Nowhere) });
        link.find_place().await?;
        Ok(link)
    }

    pub fn transport(self: &Arc<Self>) -> Transport {
        let link = self.clone();
        Transport::new(move |request| {
            let link = link.clone();
            async move {
                let failure =
                    |error| Status::from(Error::unavailable(output::explain(error))).into_http();
                link.send(request).await.unwrap_or_else(failure)
            }
        })
    }

    /// Stops the services, if they run here.
    pub async fn leave(&self) {
        let mut place = self.place.write().await;
        if let Place::Own(host, _) = std::mem::replace(&mut *place, Place::Nowhere) {
            host.stop().await;
        }
    }

    async fn send(self: &Arc<Self>, request: Request) -> Result<Response> {
        // A stream cannot be kept for a second try, so an empty call finds its way first.
        let rpc = contract().at(request.uri().path()).map(|rpc| &rpc.descriptor);
        if rpc.is_some_and(|rpc| rpc.is_client_streaming() || rpc.is_server_streaming()) {
            self.send_whole(http::Request::get("/healthz").body(Body::empty())?).await?;
            return match &*self.place.read().await {
                Place::Own(_, transport) | Place::Attached(transport) => {
                    Ok(transport.send(request).await)
                }
                Place::Nowhere => bail!("The data folder changed hands. Try again."),
            };
        }
        self.send_whole(request).await
    }

    async fn send_whole(self: &Arc<Self>, request: Request) -> Result<Response> {
        let (mut head, body) = request.into_parts();
        let (body, deadline) = (body.collect().await?.to_bytes(), Instant::now() + PATIENCE);
        loop {
            let owner = match &*self.place.read().await {
                Place::Own(_, own) => {
                    return Ok(own
                        .send(Request::from_parts(head, Body::new(Full::new(body))))
                        .await);
                }
                Place::Attached(owner) => Some(owner.clone()),
                Place::Nowhere => None,
            };
            if let Some(owner) = owner {
                // The owner may die after committing and before answering; the key makes a second try safe.
                head.headers
                    .entry(RETRY_KEY)
                    .or_insert(HeaderValue::try_from(Uuid::now_v7().to_string())?);
                let answer = owner
                    .send(Request::from_parts(head.clone(), Body::new(Full::new(body.clone()))))
                    .await;
                let is_unsent = answer.extensions().get::<Unsent>().is_some();
                if let Some(answer) = whole(answer).await {
                    return Ok(answer);
                }
                ensure!(
                    is_unsent || is_idempotent(head.uri.path()),
                    "The process that held the lock on {} exited during the call, which may or may \
                     not have taken effect. Check before repeating it.",
                    self.site.folder.path().display()
                );
                sleep(PAUSE).await;
            }
            if Instant::now() > deadline {
                bail!("The process that owns the data folder does not answer.");
            }
            self.find_place().await?;
        }
    }

    async fn find_place(self: &Arc<Self>) -> Result<()> {
        let mut place = self.place.write().await;
        let (folder, deadline) = (&self.site.folder, Instant::now() + PATIENCE);
        while !matches!(*place, Place::Own(..)) {
            let ownership = if self.site.needs_owner() { folder.try_own()? } else { None };
            if ownership.is_some() || !self.site.needs_owner() {
                let host = Host::start(&self.site, &[GATEWAY], ownership).await?;
                let (asked_to_leave, link) = (CancellationToken::new(), self.clone());
                host.admit_commands(&self.site, Some(asked_to_leave.clone())).await?;
                tokio::spawn(async move {
                    asked_to_leave.cancelled().await;
                    link.leave().await;
                });
                let transport = Transport::in_process(
                    host.gateway.clone().context("the gateway did not start")?.router,
                );
                *place = Place::Own(Box::new(host), transport);
            } else if let Some(url) = folder.owner_url() {
                *place = Place::Attached(Transport::remote(&url)?);
                break;
            } else if Instant::now() > deadline {
                bail!(
                    "Another process holds the data folder {} and has not finished starting.",
                    folder.path().display()
                );
            } else {
                sleep(PAUSE).await;
            }
        }
        Ok(())
    }
}

/// Whether a request to `path` with `RETRY_KEY` has no second effect when it is resent. The other
/// paths lead to MCP, where a tool replays its first result or, for an upstream, is not sent again.
fn is_idempotent(path: &str) -> bool {
    contract().at(path).is_none_or(|rpc| rpc.read_only || rpc.request.field("request_id").is_some())
}

/// The answer, if all of it arrived. A transport that got none leaves its own status in the extensions.
async fn whole(answer: Response) -> Option<Response> {
    // A stream of events has begun to answer, and may never end.
    if answer.headers().get(CONTENT_TYPE).is_some_and(|it| it == "text/event-stream") {
        return Some(answer);
    }
    let (head, body) = answer.into_parts();
    let body = body.collect().await.ok().filter(|_| head.extensions.get::<Status>().is_none())?;
    Some(Response::from_parts(head, Body::new(body)))
}

//! How people and their apps get in. Everything handed to a browser or an app is sealed with the
//! firm's key, so any replica can read it; what may be revoked is a token in the directory.

mod bearer;
mod claims;
mod config;
mod cookie;
mod issuer;
mod login;
mod oauth;
mod provider;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    response::Response,
    routing::{MethodFilter, MethodRouter, on},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chancery_proto::directory::directory_service_client::DirectoryServiceClient;
use chancery_runtime::{
    Error, Result, clock,
    transport::{Transport, read_body},
};
use http::request::Parts;
use serde::{Serialize, de::DeserializeOwned};

pub use self::{config::Config, login::Login};
use crate::{Gateway, web};

/// What is fetched from others, and kept for a while.
#[derive(Default)]
pub struct Caches {
    issuers: issuer::Issuers,
    clients: oauth::Documents,
    bindings: bearer::BindingCache,
}

pub fn routes(gateway: Arc<Gateway>) -> Router {
    login::routes().merge(provider::routes()).merge(oauth::routes()).with_state(gateway)
}

/// A page whose failures are shown to someone who need not be signed in.
fn page<Answer>(
    method: MethodFilter,
    handler: fn(Arc<Gateway>, Parts, Body) -> Answer,
) -> MethodRouter<Arc<Gateway>>
where
    Answer: Future<Output = Result<Response>> + Send + 'static,
{
    on(method, async move |State(gateway): State<Arc<Gateway>>, request: Request| {
        let (head, body) = request.into_parts();
        let answer = async {
            gateway.check_browser(&head)?;
            handler(gateway, head, body).await
        };
        web::guarded(answer.await.unwrap_or_else(|error| web::refusal(&error, true)))
    })
}

/// A reply of bounded size from an outside server, as JSON.
async fn json_from<T: DeserializeOwned>(
    request: reqwest::RequestBuilder,
    largest: usize,
    failure: impl Fn() -> Error,
) -> Result<T> {
    let response = request
        .timeout(Duration::from_secs(8))
        .header("accept", "application/json")
        .send()
        .await
        .map_err(|error| failure().because(error.without_url()))?;
    let status = response.status();
    let body = read_body(reqwest::Body::from(response), largest)
        .await
        .map_err(|_| failure().because("the reply is too long, or broke off"))?;
    if !status.is_success() {
        return Err(failure().because(status));
    }
    serde_json::from_slice(&body).map_err(|error| failure().because(error))
}

impl Gateway {
    fn directory(&self) -> DirectoryServiceClient<Transport> {
        DirectoryServiceClient::new(self.node.as_system())
    }

    /// Signed, and not secret from its holder.
    pub(crate) fn seal(&self, purpose: &str, value: &impl Serialize, seconds: i64) -> String {
        let contents = serde_json::to_vec(&(clock::now() / clock::SECOND + seconds, value))
            .unwrap_or_default();
        BASE64_URL_SAFE_NO_PAD.encode(self.node.key.seal(purpose, &contents))
    }

    /// Nothing if it is forged, was made for another purpose, or has expired.
    pub(crate) fn unseal<T: DeserializeOwned>(&self, purpose: &str, sealed: &str) -> Option<T> {
        let sealed = BASE64_URL_SAFE_NO_PAD.decode(sealed).ok()?;
        let (expiry, value): (i64, T) =
            serde_json::from_slice(self.node.key.unseal(purpose, &sealed)?).ok()?;
        (clock::now() / clock::SECOND < expiry).then_some(value)
    }
}

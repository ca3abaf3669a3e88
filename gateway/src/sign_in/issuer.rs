//! An outside issuer of JSON web tokens: its endpoints, its keys, and checking what it signed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use chancery_runtime::{Error, Result, https};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation, jwk::Jwk};
use moka::future::Cache;
use serde::Deserialize;
use serde_json::Value;

use super::{claims, json_from};
use crate::origin::is_safe_for_secrets;

pub const LARGEST_REPLY: usize = 256 << 10;
const KEPT_FOR: Duration = Duration::from_secs(600);
/// A token with an unknown key makes the keys be fetched again, but no more often than this.
const FRESH_FOR: Duration = Duration::from_secs(5);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Endpoints {
    issuer: String,
    jwks_uri: String,
    pub authorization_endpoint: String,
    pub token_endpoint: String,
    pub userinfo_endpoint: Option<String>,
    pub token_endpoint_auth_methods_supported: Vec<String>,
}

pub struct Issuer {
    pub endpoints: Endpoints,
    keys: Vec<(Option<String>, DecodingKey)>,
}

/// A failure is kept too, for a moment, so that strangers cannot make the gateway flood the issuer.
pub struct Issuers(Cache<String, (Instant, Result<Arc<Issuer>>)>);

impl Default for Issuers {
    fn default() -> Self {
        Self(Cache::builder().time_to_live(KEPT_FOR).build())
    }
}

pub fn unreachable() -> Error {
    Error::unavailable(
        "The firm's identity provider did not answer as expected. Try again, or tell an admin.",
    )
}

async fn fetch(url: &str, jwks_url: Option<&str>) -> Result<Arc<Issuer>> {
    #[derive(Deserialize)]
    struct Keys {
        keys: Vec<Value>,
    }
    let client = https::client().await?;
    let endpoints = match jwks_url {
        Some(jwks_url) => {
            Endpoints { issuer: url.into(), jwks_uri: jwks_url.into(), ..Endpoints::default() }
        }
        None => {
            json_from(
                client
                    .get(format!("{}/.well-known/openid-configuration", url.trim_end_matches('/'))),
                LARGEST_REPLY,
                unreachable,
            )
            .await?
        }
    };
    let is_safe = [&endpoints.jwks_uri, &endpoints.token_endpoint]
        .into_iter()
        .chain(&endpoints.userinfo_endpoint)
        .all(|it| it.is_empty() || is_safe_for_secrets(it));
    if !claims::is_discovered_issuer_valid(url, &endpoints.issuer) || !is_safe {
        return Err(unreachable().because(format!(
            "{url} calls itself {}, or has an endpoint without https",
            endpoints.issuer
        )));
    }
    let Keys { keys } =
        json_from(client.get(&endpoints.jwks_uri), LARGEST_REPLY, unreachable).await?;
    let keys = keys.into_iter().filter(|key| key["use"] != "enc").filter_map(|key| {
        let key: Jwk = serde_json::from_value(key).ok()?;
        Some((
            key.common.key_id.clone(),
            DecodingKey::from_jwk(&key).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?,
        ))
    });
    Ok(Arc::new(Issuer { keys: keys.collect(), endpoints }))
}

impl Issuers {
    pub async fn get(
        &self,
        url: &str,
        jwks_url: Option<&str>,
        is_usable: impl Fn(&Issuer) -> bool,
    ) -> Result<Arc<Issuer>> {
        let key = format!("{url} {jwks_url:?}");
        if self.0.get(&key).await.is_some_and(|(fetched, issuer)| {
            fetched.elapsed() > FRESH_FOR && !issuer.is_ok_and(|it| is_usable(&it))
        }) {
            self.0.invalidate(&key).await;
        }
        self.0.get_with(key, async { (Instant::now(), fetch(url, jwks_url).await) }).await.1
    }

    /// The claims of a token that the issuer signed for this audience, and that has not expired.
    pub async fn verify(
        &self,
        url: &str,
        jwks_url: Option<&str>,
        audience: &str,
        token: &str,
    ) -> Result<Value> {
        let refuse = |why: &dyn std::fmt::Display| {
            Error::unauthenticated(format!("The token is not accepted: {why}."))
        };
        let header = jsonwebtoken::decode_header(token).map_err(|error| refuse(&error))?;
        let is_named = |id: &Option<String>| header.kid.is_none() || *id == header.kid;
        let issuer = self
            .get(url, jwks_url, |issuer| issuer.keys.iter().any(|(id, _)| is_named(id)))
            .await?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&claims::list_accepted_issuers(&issuer.endpoints.issuer));
        validation.set_audience(&[audience]);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        (validation.validate_nbf, validation.leeway) = (true, 10);
        let tries = issuer
            .keys
            .iter()
            .filter(|(id, _)| is_named(id))
            .map(|(_, key)| jsonwebtoken::decode::<Value>(token, key, &validation));
        let best = tries
            .reduce(|first, other| first.or(other))
            .ok_or_else(|| refuse(&"its key is not the issuer's"))?;
        Ok(best.map_err(|error| refuse(&error))?.claims)
    }
}

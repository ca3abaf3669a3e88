//! Who an app is. A registered one carries its registration, sealed, as its id, so strangers who
//! register fill no table. Any other names a metadata document.

use std::{
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::body::Body;
use chancery_runtime::{
    Error, Result, access::new_secret, clock, https, text::quote, transport::read_body,
};
use http::{StatusCode, request::Parts};
use moka::future::Cache;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::{Answer, Fault};
use crate::{Gateway, origin::is_loopback, sign_in::json_from};

pub const AUTH_METHODS: [&str; 3] = ["none", "client_secret_basic", "client_secret_post"];
const REGISTRATION: &str = "app registration";
const TEN_YEARS: i64 = 3650 * 86_400;
const LARGEST_METADATA: usize = 16 << 10;
/// Keeps an id short enough for an address bar and a cookie.
const LONGEST_REDIRECTS: usize = 1000;
const LONGEST_NAME: usize = 60;

#[derive(Clone, Deserialize, Serialize)]
pub struct App {
    #[serde(rename = "n")]
    pub name: String,
    #[serde(rename = "r")]
    redirect_uris: Vec<String>,
    #[serde(rename = "s")]
    pub has_secret: bool,
    #[serde(rename = "u")]
    unique: String,
}

#[derive(Deserialize)]
struct Metadata {
    client_id: Option<String>,
    client_name: Option<String>,
    #[serde(default)]
    redirect_uris: Vec<String>,
    token_endpoint_auth_method: Option<String>,
    scope: Option<String>,
}

pub struct Documents(Cache<String, App>);

impl Default for Documents {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(1000).time_to_live(Duration::from_secs(300)).build())
    }
}

/// https, loopback, or an app's own scheme.
fn is_fit_redirect(uri: &str) -> bool {
    Url::parse(uri).is_ok_and(|url| {
        let is_fit = match url.scheme() {
            "https" => true,
            "http" => url.host_str().is_some_and(is_loopback),
            scheme => ![
                "javascript",
                "data",
                "vbscript",
                "file",
                "blob",
                "about",
                "ftp",
                "ws",
                "wss",
                "filesystem",
                "view-source",
            ]
            .contains(&scheme),
        };
        is_fit
            && url.fragment().is_none()
            && url.username().is_empty()
            && uri.bytes().all(|byte| byte.is_ascii_graphic())
    })
}

impl App {
    fn of(metadata: &Metadata, has_secret: bool) -> Self {
        let name = metadata
            .client_name
            .as_deref()
            .map(str::trim)
            .filter(|it| !it.is_empty())
            .unwrap_or("An unnamed app");
        let name = name.chars().filter(|it| !it.is_control()).take(LONGEST_NAME).collect();
        let redirect_uris =
            metadata.redirect_uris.iter().filter(|uri| is_fit_redirect(uri)).cloned().collect();
        Self { name, redirect_uris, has_secret, unique: new_secret()[..8].to_owned() }
    }

    /// A program on the person's machine listens on whichever port is free.
    pub fn redirect_for(&self, asked: &str) -> Option<String> {
        let without_port = |uri: &str| {
            let mut url = Url::parse(uri)
                .ok()
                .filter(|url| url.scheme() == "http" && is_fit_redirect(uri))?;
            url.set_port(None).ok().map(|()| url)
        };
        match &self.redirect_uris[..] {
            [only] if asked.is_empty() => Some(only.clone()),
            known => known
                .iter()
                .any(|it| {
                    it == asked
                        || without_port(it).is_some_and(|it| Some(it) == without_port(asked))
                })
                .then(|| asked.to_owned()),
        }
    }
}

pub async fn register(gateway: Arc<Gateway>, _: Parts, body: Body) -> Answer {
    gateway.require_own_issuer()?;
    let metadata: Metadata = serde_json::from_slice(&read_body(body, LARGEST_METADATA).await?)
        .map_err(|error| Fault::new("invalid_client_metadata", error.to_string()))?;
    let uris = &metadata.redirect_uris;
    if uris.is_empty()
        || uris.concat().len() > LONGEST_REDIRECTS
        || !uris.iter().all(|uri| is_fit_redirect(uri))
    {
        let rule = format!(
            "Give redirect_uris of at most {LONGEST_REDIRECTS} characters in all. Each is https, loopback or the app's own scheme, without a fragment."
        );
        return Err(Fault::new("invalid_redirect_uri", rule));
    }
    // The reply tells a client that asked for another method which one it has.
    let method = metadata
        .token_endpoint_auth_method
        .as_deref()
        .filter(|it| AUTH_METHODS.contains(it))
        .unwrap_or("none");
    let app = App::of(&metadata, method != "none");
    let client_id = gateway.seal(REGISTRATION, &app, TEN_YEARS);
    let mut reply = json!({
        "client_id": client_id,
        "client_id_issued_at": clock::now() / clock::SECOND,
        "client_name": app.name,
        "redirect_uris": app.redirect_uris,
        "token_endpoint_auth_method": method,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
    });
    if let Some(scope) = metadata.scope {
        reply["scope"] = scope.into();
    }
    if app.has_secret {
        (reply["client_secret"], reply["client_secret_expires_at"]) =
            (gateway.secret_of(&client_id).to_hex().as_str().into(), 0.into());
    }
    Ok((StatusCode::CREATED, reply))
}

/// Not this machine, a private network or a reserved range.
fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(it) => {
            let is_reserved = matches!(
                it.octets(),
                [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            !(it.is_private()
                || it.is_loopback()
                || it.is_link_local()
                || it.is_documentation()
                || is_reserved)
        }
        // Global unicast, less the ranges that wrap an IPv4 address.
        IpAddr::V6(it) => {
            matches!(it.segments(), [0x2000..0x4000, ..])
                && !matches!(it.segments(), [0x2002, ..] | [0x2001, 0 | 0xdb8, ..])
        }
    }
}

impl Gateway {
    pub(super) fn secret_of(&self, client_id: &str) -> blake3::Hash {
        self.node.key.sign("app secret", client_id.as_bytes())
    }

    pub(super) fn registered(&self, client_id: &str) -> Option<App> {
        self.unseal(REGISTRATION, client_id)
    }

    pub(super) async fn app(&self, client_id: &str) -> Result<App> {
        if !client_id.contains("://") {
            return self.registered(client_id).ok_or_else(|| Error::invalid("This app is not registered here. Remove the connection in the app, and add it again."));
        }
        self.caches
            .clients
            .0
            .try_get_with_by_ref(client_id, self.fetch_document(client_id))
            .await
            .map_err(|error| Error::clone(&error))
    }

    /// The address is a stranger's: it is fetched only from the public addresses that its name had when checked.
    async fn fetch_document(&self, client_id: &str) -> Result<App> {
        let unusable = || {
            Error::invalid(format!(
                "The app's description at {} cannot be used. It must be JSON at a public https address that it names as its client_id.",
                quote(client_id)
            ))
        };
        let url = Url::parse(client_id).ok().filter(|url| {
            url.scheme() == "https" && url.as_str() == client_id && url.path() != "/"
        });
        let url = url
            .filter(|url| {
                url.fragment().is_none() && url.username().is_empty() && url.password().is_none()
            })
            .ok_or_else(unusable)?;
        let (host, port) = (url.host_str().unwrap_or_default(), url.port().unwrap_or(443));
        let addresses: Vec<SocketAddr> = tokio::net::lookup_host(format!("{host}:{port}"))
            .await
            .map_err(|error| unusable().because(error))?
            .collect();
        if !addresses.iter().all(|it| is_public(it.ip()))
            && !self.config.sign_in.private_app_hosts.iter().any(|it| it.eq_ignore_ascii_case(host))
        {
            return Err(unusable().because("it is not a public address"));
        }
        let client = https::builder()
            .redirect(reqwest::redirect::Policy::none())
            .resolve_to_addrs(host, &addresses)
            .build()
            .map_err(Error::internal)?;
        let metadata: Metadata =
            json_from(client.get(url.clone()), LARGEST_METADATA, unusable).await?;
        (metadata.client_id.as_deref() == Some(client_id))
            .then(|| App::of(&metadata, false))
            .ok_or_else(unusable)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_public_internet_is_public() {
        for address in [
            "127.0.0.1",
            "10.1.2.3",
            "169.254.0.9",
            "100.64.0.1",
            "0.0.0.0",
            "192.168.0.1",
            "::1",
            "::ffff:10.0.0.1",
            "fd00::1",
            "fe80::1",
            "64:ff9b::a00:1",
            "2002:a00:1::",
        ] {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        assert!(
            is_public("93.184.215.14".parse().unwrap())
                && is_public("2606:2800::1".parse().unwrap())
        );
    }
}

//! Keeps web pages from reaching the gateway through a visitor's browser.

use std::net::IpAddr;

use chancery_runtime::{Error, Result, text::quote};
use http::{
    Uri,
    header::{HOST, ORIGIN},
    request::Parts,
    uri::Authority,
};

/// The names, beyond loopback, that the gateway answers to.
#[derive(Clone, Default)]
pub struct TrustedNames {
    hosts: Vec<String>,
    origins: Vec<String>,
}

impl TrustedNames {
    pub fn new(public_url: Option<&str>, hosts: &[String], origins: &[String]) -> Result<Self> {
        let not_a_url = |url: &str| {
            Error::invalid(format!("`{url}` is not an address such as https://desk.example.com."))
        };
        let mut trusted = Self { hosts: hosts.to_vec(), origins: Vec::new() };
        for url in public_url.into_iter().chain(origins.iter().map(String::as_str)) {
            let (origin, host) = split_origin(url).ok_or_else(|| not_a_url(url))?;
            trusted.origins.push(origin);
            trusted.hosts.extend((Some(url) == public_url).then_some(host));
        }
        Ok(trusted)
    }

    /// Gives the host and port that the request was sent to.
    pub(crate) fn check_host(&self, request: &Parts) -> Result<Authority> {
        let header =
            request.headers.get(HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
        let authority = header.or_else(|| request.uri.authority().cloned());
        let host = authority.as_ref().map_or("", Authority::host);
        // DNS rebinding needs a name, so a bare address is safe.
        let is_known = |host: &str| self.hosts.iter().any(|known| known.eq_ignore_ascii_case(host));
        if !(ip_address(host).is_some() || is_loopback(host) || is_known(host)) {
            return Err(Error::denied(format!(
                "This server does not answer to the name {}. Set public_url or allowed_hosts.",
                quote(host)
            )));
        }
        authority.ok_or_else(|| Error::invalid("The request names no host."))
    }

    pub(crate) fn check(&self, request: &Parts) -> Result<()> {
        self.check_host(request)?;
        for given in request.headers.get_all(ORIGIN) {
            let given = given.to_str().unwrap_or_default();
            if !split_origin(given)
                .is_some_and(|(origin, host)| is_loopback(&host) || self.origins.contains(&origin))
            {
                return Err(Error::denied(format!(
                    "Pages from {} may not call this server. Add them to allowed_origins.",
                    quote(given)
                )));
            }
        }
        Ok(())
    }
}

/// A URL's origin, with its port spelled out, and its host.
fn split_origin(url: &str) -> Option<(String, String)> {
    let url: Uri = url.parse().ok()?;
    let (scheme, host) = (url.scheme_str()?, url.host()?.to_lowercase());
    let port = url.port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 });
    Some((format!("{scheme}://{host}:{port}"), host))
}

fn ip_address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

/// Whether nobody between two machines can read what is sent there.
pub fn is_safe_for_secrets(url: &str) -> bool {
    split_origin(url).is_some_and(|(origin, host)| {
        origin.starts_with("https:") || origin.starts_with("http:") && is_loopback(&host)
    })
}

pub fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || ip_address(host).is_some_and(|address| address.is_loopback())
}

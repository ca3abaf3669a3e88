//! Sealed cookies, one for each purpose.

use axum::response::Response;
use chancery_runtime::{Error, Result};
use http::{
    HeaderValue,
    header::{COOKIE, SET_COOKIE},
    request::Parts,
};
use serde::{Serialize, de::DeserializeOwned};

use crate::Gateway;

impl Gateway {
    pub(super) fn seal_cookie(
        &self,
        response: &mut Response,
        purpose: &str,
        value: &impl Serialize,
        seconds: i64,
    ) -> Result<()> {
        self.set_cookie(response, purpose, &self.seal(purpose, value, seconds), seconds)
    }

    pub(super) fn sealed_cookie<T: DeserializeOwned>(
        &self,
        head: &Parts,
        purpose: &str,
    ) -> Option<T> {
        let name = self.cookie_name(purpose);
        let (_, sealed) = head
            .headers
            .get_all(COOKIE)
            .iter()
            .filter_map(|value| value.to_str().ok())
            .flat_map(|value| value.split(';'))
            .filter_map(|pair| pair.trim().split_once('='))
            .find(|(given, _)| *given == name)?;
        self.unseal(purpose, sealed)
    }

    pub(super) fn forget_cookie(&self, response: &mut Response, purpose: &str) -> Result<()> {
        self.set_cookie(response, purpose, "", 0)
    }

    fn set_cookie(
        &self,
        response: &mut Response,
        purpose: &str,
        value: &str,
        seconds: i64,
    ) -> Result<()> {
        let name = self.cookie_name(purpose);
        let secure = if self.is_https() { "; Secure" } else { "" };
        let cookie =
            format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}");
        let cookie = HeaderValue::try_from(cookie).map_err(Error::internal)?;
        response.headers_mut().append(SET_COOKIE, cookie);
        Ok(())
    }

    /// Cookies ignore ports, so firms side by side on one host each have their own name.
    fn cookie_name(&self, purpose: &str) -> String {
        let prefix = if self.is_https() { "__Host-" } else { "" };
        let firm = self.node.key.sign("cookie name", &[]).to_hex();
        format!("{prefix}chancery-{purpose}-{}", &firm[..6])
    }

    fn is_https(&self) -> bool {
        self.config.public_url.as_ref().is_some_and(|url| url.starts_with("https:"))
    }
}

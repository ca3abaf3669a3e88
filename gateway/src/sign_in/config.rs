//! The `[sign_in]` settings.

use chancery_runtime::{Error, Result, settings::list};
use serde::Deserialize;

use super::claims::is_multi_tenant_issuer;
use crate::origin::is_safe_for_secrets;

#[derive(Clone, Deserialize)]
#[serde(default)]
pub struct Config {
    pub passwords: bool,
    pub access_token_seconds: u32,
    /// How long a rotated refresh token is still accepted.
    pub refresh_grace_seconds: u16,
    /// Hosts inside the firm's network that may serve an app's metadata document.
    #[serde(deserialize_with = "list")]
    pub private_app_hosts: Vec<String>,
    pub oidc: Option<Provider>,
    pub outside_tokens: Option<OutsideTokens>,
}

/// The firm's OpenID Connect provider.
#[derive(Clone, Deserialize)]
pub struct Provider {
    pub issuer: String,
    pub client_id: String,
    pub client_secret: String,
    /// For the button.
    pub name: Option<String>,
    pub email_claim: Option<String>,
}

/// An authorization server that stands in for the built-in one.
#[derive(Clone, Deserialize)]
pub struct OutsideTokens {
    pub issuer: String,
    pub audience: String,
    /// What clients should ask the issuer for.
    #[serde(default, deserialize_with = "list")]
    pub scopes: Vec<String>,
    pub jwks_url: Option<String>,
    pub email_claim: Option<String>,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            passwords: true,
            access_token_seconds: 3600,
            refresh_grace_seconds: 1800,
            private_app_hosts: Vec::new(),
            oidc: None,
            outside_tokens: None,
        }
    }
}

impl Config {
    pub fn check(&self) -> Result<()> {
        let outside =
            self.outside_tokens.iter().flat_map(|it| [&it.issuer].into_iter().chain(&it.jwks_url));
        let mut issuers = (self.oidc.iter().map(|provider| &provider.issuer))
            .chain(self.outside_tokens.iter().map(|tokens| &tokens.issuer));
        let problem = if let Some(url) = self
            .oidc
            .iter()
            .map(|it| &it.issuer)
            .chain(outside)
            .find(|url| !is_safe_for_secrets(url))
        {
            format!("`{url}` in [sign_in] must be an https address.")
        } else if let Some(issuer) = issuers.find(|issuer| is_multi_tenant_issuer(issuer)) {
            format!(
                "`{issuer}` in [sign_in] admits accounts from outside the firm. Use https://login.microsoftonline.com/TENANT_ID/v2.0."
            )
        } else if self.oidc.as_ref().is_some_and(|it| it.client_secret.trim().is_empty()) {
            "sign_in.oidc.client_secret cannot be empty.".into()
        } else if !self.passwords && self.oidc.is_none() {
            "With sign_in.passwords off, people need [sign_in.oidc] to sign in.".into()
        } else if !(1..=86_400).contains(&self.access_token_seconds) {
            "sign_in.access_token_seconds must be from 1 to 86400.".into()
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem))
    }
}

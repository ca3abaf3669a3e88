//! Who is calling `/mcp`. An app's access token and an outside issuer's are known only here, so no service accepts one.

use chancery_proto::{
    directory::{ResolveIdentityRequest, ResolveIdentityResponse},
    runtime::{Statement, statement::Subject},
};
use chancery_runtime::{
    Error, Result,
    access::{Identity, Refusal, bearer_token},
};
use http::request::Parts;
use moka::future::Cache;
use prost::Message;

use super::{
    claims::build_identity,
    config::OutsideTokens,
    oauth::{ACCESS, Access, covers},
};
use crate::{Gateway, dispatch::MCP_REQUEST};

const MAX_CACHED_BINDINGS: u64 = 10_000;

/// The directory's result for each encoded `ProviderIdentity`, valid until the user's version changes.
pub struct BindingCache(Cache<Vec<u8>, ResolveIdentityResponse>);

impl Default for BindingCache {
    fn default() -> Self {
        Self(Cache::new(MAX_CACHED_BINDINGS))
    }
}

impl Gateway {
    pub(crate) async fn identify(&self, head: &Parts) -> Result<Identity> {
        let token = bearer_token(&head.headers).unwrap_or_default();
        let claimed = match (token.strip_prefix(ACCESS), &self.config.sign_in.outside_tokens) {
            (Some(sealed), _) => self.app_behind(head, sealed),
            (None, Some(outside)) if token.contains('.') => {
                Box::pin(self.resolve_external_token(outside, token))
                    .await
                    .map(|user_id| (Subject::UserId(user_id), None))
            }
            _ => return self.node.identify(&self.store, head, "mcp", MCP_REQUEST).await,
        };
        let identified = match claimed {
            Ok((subject, token_id)) => {
                self.node
                    .roster
                    .vouch(Statement {
                        subject: Some(subject),
                        token_id,
                        via: "mcp".into(),
                        ..Statement::default()
                    })
                    .await
            }
            Err(error) => Err(Refusal::from(error)),
        };
        self.node.recording_refusal(&self.store, identified, "mcp", MCP_REQUEST).await
    }

    /// Verifies an external issuer's JWT, and returns its user's id.
    async fn resolve_external_token(&self, config: &OutsideTokens, token: &str) -> Result<i64> {
        let claims = self
            .caches
            .issuers
            .verify(&config.issuer, config.jwks_url.as_deref(), &config.audience, token)
            .await?;
        let identity = build_identity(&claims, &config.audience, config.email_claim.as_deref());
        let (cache, cache_key) = (&self.caches.bindings.0, identity.encode_to_vec());
        if let Some(cached) = cache.get(&cache_key).await
            && self.node.roster.person(cached.user_id).await?.user.version <= cached.user_version
        {
            return Ok(cached.user_id);
        }
        let request = ResolveIdentityRequest { identity: Some(identity) };
        let resolved = self.directory().resolve_identity(request).await?.into_inner();
        cache.insert(cache_key, resolved).await;
        Ok(resolved.user_id)
    }

    fn app_behind(&self, head: &Parts, sealed: &str) -> Result<(Subject, Option<i64>)> {
        let access: Access = self.unseal(ACCESS, sealed).ok_or_else(|| {
            Error::unauthenticated(
                "This access token has expired, or is not from here. Refresh it.",
            )
        })?;
        if !covers(&access.resource, &(self.origin_for(head)? + head.uri.path())) {
            return Err(Error::unauthenticated(format!(
                "This access token is for {} only.",
                access.resource
            )));
        }
        Ok((Subject::UserId(access.user_id), Some(access.token_id)))
    }
}

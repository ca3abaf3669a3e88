//! Signed links. One stands for a request by the person who made it, so it works only while they could make that request.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chancery_proto::{
    directory::TokenKind,
    runtime::{Link, Statement, statement::Subject},
};
use prost::Message;

use super::identify::in_good_standing;
use crate::{Call, Error, Node, Result, clock};

impl Call {
    /// An address under `/{route}/` on the gateway, and when it expires.
    pub fn link(&self, route: &str, request: &impl Message, lifetime: Duration) -> (String, i64) {
        let (caller, expires_micros) = (self.caller(), clock::now() + lifetime.as_micros() as i64);
        let link = Link {
            user_id: caller.id(),
            // A link that was sent to a client must outlast the login in which it was made.
            token_id: caller
                .token
                .as_ref()
                .filter(|token| token.kind() != TokenKind::Login || route != "upload")
                .map(|token| token.id),
            expires_micros,
            request: request.encode_to_vec(),
            link_epoch: caller.person.link_epoch,
        };
        let sealed = self.node().key.seal(&purpose(route), &link.encode_to_vec());
        (
            format!("{}/{route}/{}", self.origin(), BASE64_URL_SAFE_NO_PAD.encode(sealed)),
            expires_micros,
        )
    }
}

impl Node {
    /// Who the link's holder acts as, and the request that it stands for.
    pub async fn open_link<T: Message + Default>(
        &self,
        route: &str,
        secret: &str,
    ) -> Result<(Statement, T)> {
        let sealed = BASE64_URL_SAFE_NO_PAD.decode(secret).unwrap_or_default();
        let link = self
            .key
            .unseal(&purpose(route), &sealed)
            .ok_or_else(|| Error::denied("This link is not valid. Check that it is complete."))?;
        let Link { user_id, token_id, expires_micros, request, link_epoch } = Link::decode(link)?;
        if expires_micros < clock::now() {
            return Err(Error::denied("This link has expired. Ask for a new one."));
        }
        let statement = Statement {
            subject: Some(Subject::UserId(user_id)),
            token_id,
            via: "link".into(),
            ..Statement::default()
        };
        let creator = self.roster.subject(&statement).await?;
        if link_epoch < creator.person.link_epoch || in_good_standing(&creator).is_err() {
            return Err(Error::denied("This link no longer works. Ask for a new one."));
        }
        // The token's narrowing was applied when the link was made, and may not cover the call that it stands for.
        Ok((Statement { token_id: None, ..statement }, T::decode(request.as_slice())?))
    }
}

fn purpose(route: &str) -> String {
    format!("link to {route}")
}

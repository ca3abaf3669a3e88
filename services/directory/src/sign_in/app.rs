//! Connected apps: their first tokens, each refresh, and the end of their access.

use chancery_proto::directory::*;
use chancery_runtime::{Error, Result, clock};
use serde_json::json;

use super::{event, lasting};
use crate::{rpc::Directory, store::tokens};

/// Since its last refresh.
const APP_LIFETIME: i64 = 60 * clock::DAY;

fn dead_grant() -> Error {
    Error::unauthenticated("The app's access has ended. Connect it again.")
}

impl Directory {
    /// A code that comes a second time may have been stolen, so what it gave the first time is revoked.
    pub async fn exchange_code(&self, request: ConnectAppRequest) -> Result<ConnectAppResponse> {
        let ConnectAppRequest { login_id, code_hash, name, read_only } = request;
        self.decide(async move |transaction| {
            let (login, user, _) =
                tokens::get(transaction, login_id).await?.ok_or_else(dead_grant)?;
            let draft = |token_id| {
                event(
                    "connect_app",
                    "oauth",
                    Some(&user),
                    token_id,
                    json!({ "name": name, "read_only": read_only }),
                )
            };
            if let Some(earlier) = tokens::with_hash(transaction, code_hash.clone()).await? {
                tokens::revoke(transaction, earlier).await?;
                return Ok((
                    draft(Some(earlier)),
                    Err(Error::unauthenticated("The code was already used.")),
                ));
            } else if login.revoked || !user.active {
                return Ok((draft(None), Err(dead_grant())));
            }
            let app = Token { read_only, ..lasting(TokenKind::App, name.clone(), APP_LIFETIME) };
            let token_id = tokens::insert(transaction, user.id, app, code_hash).await?.id;
            Ok((draft(Some(token_id)), Ok(ConnectAppResponse { user_id: user.id, token_id })))
        })
        .await
    }

    /// Rotates the refresh token. Parallel sessions of one app share a grant, so a token that was
    /// replaced within `grace_micros` yields the current generation. Later reuse revokes the grant.
    pub async fn renew_app(
        &self,
        RefreshAppRequest { token_id, generation, disconnect, grace_micros }: RefreshAppRequest,
    ) -> Result<RefreshAppResponse> {
        self.decide(async move |transaction| {
            let (app, user, current) =
                tokens::get(transaction, token_id).await?.ok_or_else(dead_grant)?;
            let action = if disconnect { "disconnect_app" } else { "refresh_app" };
            let inputs = json!({ "name": app.label, "generation": generation, "current_generation": current });
            let draft = event(action, "oauth", Some(&user), Some(token_id), inputs);
            let now = clock::now();
            let grace_start = now - grace_micros;
            let is_renewable = !disconnect
                && !app.revoked
                && user.active
                && app.expires_at.as_ref().is_some_and(|expiry| clock::micros(expiry) > now);
            let result = if is_renewable && generation == current {
                tokens::delete_rotations_before(transaction, grace_start).await?;
                tokens::rotate_refresh_token(transaction, token_id, user.id, current, now + APP_LIFETIME).await?;
                Ok(RefreshAppResponse { generation: current + 1 })
            } else if is_renewable
                && tokens::is_rotated_since(transaction, token_id, generation, grace_start).await?
            {
                Ok(RefreshAppResponse { generation: current })
            } else {
                tokens::revoke(transaction, token_id).await?;
                if disconnect { Ok(RefreshAppResponse::default()) } else { Err(dead_grant()) }
            };
            Ok((draft, result))
        })
        .await
    }
}

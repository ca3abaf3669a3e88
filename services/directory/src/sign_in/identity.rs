//! Maps an identity provider's account to a user: by address the first time, and by subject afterwards.

use chancery_proto::directory::{ProviderIdentity, User};
use chancery_runtime::{Error, Result, store::Db};
use serde_json::json;

use super::{SignInFailure, build_user_event};
use crate::{
    rpc::Directory,
    store::{identities, users},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// A dashboard login, which service accounts cannot have.
    Login,
    AccessToken,
}

struct IdentityMatch {
    user: User,
    needs_binding: bool,
}

impl Directory {
    pub async fn resolve_token_identity(&self, identity: ProviderIdentity) -> Result<User> {
        self.authenticate_identity(identity, Purpose::AccessToken)
            .await
            .map_err(|failure| failure.error)
    }

    pub(super) async fn authenticate_identity(
        &self,
        identity: ProviderIdentity,
        purpose: Purpose,
    ) -> Result<User, SignInFailure> {
        let matched = match_identity(&self.store, &identity, purpose).await?;
        if !matched.needs_binding {
            return Ok(matched.user);
        }
        let bound = self.decide(async move |transaction| {
            // Matched again under the write lock: a concurrent sign-in may have bound either side.
            let IdentityMatch { user, needs_binding } =
                match_identity(transaction, &identity, purpose)
                    .await
                    .map_err(|failure| failure.error)?;
            if needs_binding {
                identities::insert(transaction, user.id, &identity).await?;
            }
            let via = if purpose == Purpose::Login { "dashboard" } else { "mcp" };
            let inputs = json!({ "issuer": identity.issuer, "subject": identity.subject });
            Ok((build_user_event("link_identity", via, &user, inputs), Ok(user)))
        });
        bound.await.map_err(|error| SignInFailure::new(error, Some(matched.user)))
    }
}

async fn match_identity(
    db: &Db,
    identity: &ProviderIdentity,
    purpose: Purpose,
) -> Result<IdentityMatch, SignInFailure> {
    let bound_user = identities::find_user(db, identity).await?;
    let is_bound = bound_user.is_some();
    let user = match bound_user {
        Some(user) => user,
        None => find_user_by_address(db, identity).await?,
    };
    let is_eligible = user.active
        && !(user.service_account && purpose == Purpose::Login)
        && Some(user.id) != users::owner_id(db).await?;
    if !is_eligible {
        return Err(SignInFailure::new(build_no_account_error(&user.email), Some(user)));
    }
    if !is_bound && identities::is_bound(db, user.id, identity).await? {
        let message = format!(
            "{0} is linked to a different account at the identity provider. If that account was replaced, an admin runs `chancery user unlink {0}`.",
            user.email
        );
        return Err(SignInFailure::new(Error::unauthenticated(message), Some(user)));
    }
    Ok(IdentityMatch { user, needs_binding: !is_bound && !identity.subject.is_empty() })
}

async fn find_user_by_address(db: &Db, identity: &ProviderIdentity) -> Result<User> {
    for email in &identity.emails {
        if let Some(user) = users::find_by_email(db, email).await? {
            return Ok(user);
        }
    }
    Err(match identity.emails.first() {
        Some(email) => build_no_account_error(email),
        None => Error::unauthenticated(&identity.email_error),
    })
}

fn build_no_account_error(email: &str) -> Error {
    Error::unauthenticated(format!("{email} has no account here. Ask an admin to add you."))
}

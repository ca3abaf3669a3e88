//! A person's login, by password, through the firm's provider, or by a one-time link.

use chancery_proto::directory::{sign_in_request::Proof, *};
use chancery_runtime::{
    Call, Error, Result,
    access::{hash_secret, new_secret},
    clock,
    store::Transaction,
};
use serde_json::json;

use super::{SignInFailure, build_user_event, event, identity::Purpose, lasting};
use crate::{
    password,
    rpc::Directory,
    store::{credentials, invitations, tokens, users},
    user,
};

const INVITATION_LIFETIME: i64 = 7 * clock::DAY;
const SIGN_IN_LINK_LIFETIME: i64 = 3600 * clock::SECOND;
const LOGIN_LIFETIME: i64 = clock::DAY / 2;

/// A one-time link for `user`, and when it expires.
pub async fn invite(
    transaction: &Transaction,
    call: &Call,
    user: &User,
    sets_password: bool,
) -> Result<(String, i64)> {
    user::require_active(user)?;
    if user.service_account {
        return Err(Error::precondition(
            "SERVICE_ACCOUNT",
            "A service account cannot sign in. `chancery token create` makes it a token.",
        ));
    }
    let (route, lifetime) = if sets_password {
        ("invitation", INVITATION_LIFETIME)
    } else {
        ("sign-in/link", SIGN_IN_LINK_LIFETIME)
    };
    let (secret, expires_at) = (new_secret(), clock::now() + lifetime);
    invitations::insert(
        transaction,
        user.id,
        call.caller().id(),
        &secret,
        sets_password,
        expires_at,
    )
    .await?;
    call.concerns(user.id, None);
    Ok((format!("{}/{route}/{secret}", call.origin()), expires_at))
}

pub fn dead_link() -> Error {
    Error::unauthenticated(
        "This link was used or revoked, or has expired. Ask an admin for a new one.",
    )
}

/// Someone who has shown who they are.
struct Proven {
    user: User,
    /// The secret of the link that they came by.
    link: Option<String>,
    /// Of the password that they chose with an invitation.
    new_hash: Option<String>,
}

impl From<User> for Proven {
    fn from(user: User) -> Self {
        Self { user, link: None, new_hash: None }
    }
}

impl Directory {
    pub async fn sign_person_in(&self, request: SignInRequest) -> Result<SignInResponse> {
        let SignInRequest { proof, password, browser } = request;
        let proof = proof.ok_or_else(|| Error::invalid("There is no proof."))?;
        let method = match proof {
            Proof::Email(_) => "password",
            Proof::Identity(_) | Proof::VouchedEmail(_) => "provider",
            Proof::Link(_) => "link",
            Proof::Invitation(_) => "invitation",
        };
        let Proven { user, link, new_hash } = match self.verify_proof(proof, password).await {
            Ok(proven) => proven,
            Err(failure) => {
                self.record_failure(method, &failure).await?;
                return Err(failure.error);
            }
        };
        self.decide(async move |transaction| {
            // Looked at again, now that nothing can change: the link may be used, or the person gone.
            let is_unused = match &link {
                Some(secret) => {
                    invitations::find_user(transaction, secret, new_hash.is_some()).await?.is_some()
                }
                None => credentials::by_email(transaction, &user.email).await?.is_some(),
            };
            if !is_unused {
                return Err(dead_link());
            }
            invitations::delete_by_secret(transaction, &link.unwrap_or_default()).await?;
            if let Some(hash) = new_hash {
                credentials::set_password(transaction, user.id, hash).await?;
                tokens::revoke_logins_and_apps(transaction, user.id).await?;
            }
            credentials::forget_tries(transaction, &user.email).await?;
            tokens::forget_expired(transaction, user.id).await?;
            let login = tokens::insert(
                transaction,
                user.id,
                lasting(TokenKind::Login, browser, LOGIN_LIFETIME),
                hash_secret(&new_secret()).into(),
            )
            .await?;
            let draft = event(
                "sign_in",
                "dashboard",
                Some(&user),
                Some(login.id),
                json!({ "method": method }),
            );
            Ok((draft, Ok(SignInResponse { user_id: user.id, token_id: login.id })))
        })
        .await
    }

    async fn verify_proof(&self, proof: Proof, password: String) -> Result<Proven, SignInFailure> {
        Ok(match proof {
            Proof::Email(email) => {
                self.verify_password(email.trim().to_lowercase(), password).await?.into()
            }
            Proof::Identity(identity) => {
                self.authenticate_identity(identity, Purpose::Login).await?.into()
            }
            Proof::VouchedEmail(email) => {
                let identity = ProviderIdentity { emails: vec![email], ..Default::default() };
                self.authenticate_identity(identity, Purpose::Login).await?.into()
            }
            Proof::Link(secret) => {
                let user = invitations::find_user(&self.store, &secret, false)
                    .await?
                    .ok_or_else(dead_link)?;
                Proven { user, link: Some(secret), new_hash: None }
            }
            Proof::Invitation(secret) => {
                let user = invitations::find_user(&self.store, &secret, true)
                    .await?
                    .ok_or_else(dead_link)?;
                let new_hash = Some(password::hash(password, &user.email).await?);
                Proven { user, link: Some(secret), new_hash }
            }
        })
    }

    /// The attempt is counted before it is checked, so that concurrent attempts cannot exceed the limit.
    async fn verify_password(
        &self,
        email: String,
        password: String,
    ) -> Result<User, SignInFailure> {
        let invalid_credentials =
            || Error::unauthenticated("The e-mail address or the password is wrong.");
        if email.len() > 320 || email.contains('\0') {
            return Err(invalid_credentials().into());
        }
        let target = users::find_by_email(&self.store, &email).await?;
        let verified = async {
            let (_queue_permit, counted_email) = (password::place_in_line()?, email.clone());
            let count = self.store.maintain(async move |transaction| {
                let (tries, last_at) = credentials::tries(transaction, &counted_email).await?;
                password::check_pace(tries, last_at)?;
                credentials::count_try(transaction, &counted_email).await
            });
            count.await?;
            let (user, hash) = credentials::by_email(&self.store, &email).await?.unzip();
            let is_match = password::is_right(password, hash.flatten()).await?;
            user.filter(|_| is_match).ok_or_else(invalid_credentials)
        };
        verified.await.map_err(|error| SignInFailure::new(error, target))
    }

    /// Logs the failure under the targeted user, so that a search by person finds it.
    async fn record_failure(
        &self,
        method: &str,
        SignInFailure { error, user }: &SignInFailure,
    ) -> Result<()> {
        let Some(user) = user else {
            return self.node.record_stranger(&self.store, "dashboard", "sign_in", error).await;
        };
        let draft = build_user_event("sign_in", "dashboard", user, json!({ "method": method }));
        self.node.record_failure(&self.store, draft, error).await
    }
}

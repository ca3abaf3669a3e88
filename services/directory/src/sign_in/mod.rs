//! Logins and connected apps. The gateway runs the pages and OAuth; what must hold across its
//! replicas is kept here. These calls are the gateway's own, so each writes the person's event itself.

mod app;
mod identity;
mod person;

use chancery_proto::{
    audit::Outcome,
    directory::{Token, TokenKind, User},
};
use chancery_runtime::{Error, Result, audit::Draft, clock, store::Transaction};
use tokio::sync::oneshot;

pub use self::person::{dead_link, invite};
use crate::rpc::Directory;

fn event(
    action: &str,
    via: &str,
    user: Option<&User>,
    token_id: Option<i64>,
    inputs: serde_json::Value,
) -> Draft {
    let mut draft = Draft::by_system(action);
    let entry = &mut draft.entry;
    (entry.actor_id, entry.actor) =
        (user.map(|it| it.id), user.map_or("anonymous", |it| &it.email).to_owned());
    (entry.via, entry.record_type, entry.inputs) = (via.into(), "token".into(), inputs.to_string());
    (entry.record_id, entry.token_id) = (token_id, token_id);
    draft
}

/// An event about the user's own account, attributed to them.
fn build_user_event(action: &str, via: &str, user: &User, inputs: serde_json::Value) -> Draft {
    let mut draft = event(action, via, Some(user), None, inputs);
    (draft.entry.record_type, draft.entry.record_id) = ("user".into(), Some(user.id));
    draft
}

/// A failed authentication, and the user whose account it targeted, if there is one.
struct SignInFailure {
    error: Error,
    user: Option<Box<User>>,
}

impl SignInFailure {
    fn new(error: Error, user: Option<User>) -> Self {
        Self { error, user: user.map(Box::new) }
    }
}

impl From<Error> for SignInFailure {
    fn from(error: Error) -> Self {
        Self { error, user: None }
    }
}

fn lasting(kind: TokenKind, label: String, lifetime: i64) -> Token {
    let (created_at, expires_at) =
        (Some(clock::timestamp(clock::now())), Some(clock::timestamp(clock::now() + lifetime)));
    Token { kind: kind.into(), label, created_at, expires_at, ..Token::default() }
}

impl Directory {
    /// Commits `change` and its event even if its result is a refusal, which may have revoked something.
    async fn decide<T: Send + 'static>(
        &self,
        change: impl AsyncFnOnce(&Transaction) -> Result<(Draft, Result<T>)> + Send + 'static,
    ) -> Result<T> {
        let (send, decided) = oneshot::channel();
        let write = self.store.write_as_system(async move |transaction| {
            let (mut draft, result) = change(transaction).await?;
            let entry = match &result {
                Ok(_) => draft.finish(Outcome::Ok),
                Err(error) => draft.fail(error),
            };
            let _ = send.send(result);
            Ok(vec![entry])
        });
        write.await?;
        let _ = self.node.roster.refresh().await;
        decided.await.map_err(Error::internal)?
    }
}

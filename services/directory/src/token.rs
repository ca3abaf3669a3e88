//! The rules for bearer tokens.

use chancery_proto::directory::{CreateTokenRequest, Token, TokenKind, User};
use chancery_runtime::{Caller, Error, Result, access, clock, text::quote};

/// The prefix lets people and secret scanners tell what it is.
pub fn new_secret() -> String {
    format!("chy_{}", access::new_secret())
}

pub fn new(
    caller: &Caller,
    user: &User,
    request: CreateTokenRequest,
    known: &[String],
) -> Result<Token> {
    crate::user::require_active(user)?;
    if request.allow_review && !caller.can_review() {
        return Err(Error::denied(
            "`allow_review` can be granted only by a dashboard login, the local owner or a token created with --allow-review.",
        ));
    }
    if let Some(unknown) = request.toolsets.iter().find(|name| !known.contains(name)) {
        return Err(Error::invalid(format!(
            "There is no toolset {}. There are: {}.",
            quote(unknown),
            known.join(", ")
        )));
    }
    let now = clock::now();
    Ok(Token {
        email: user.email.clone(),
        kind: TokenKind::Token.into(),
        label: request.label,
        toolsets: request.toolsets,
        read_only: request.read_only,
        allow_review: request.allow_review,
        created_at: Some(clock::timestamp(now)),
        expires_at: request
            .lifetime_seconds
            .map(|seconds| clock::timestamp(now + seconds * clock::SECOND)),
        ..Token::default()
    })
}

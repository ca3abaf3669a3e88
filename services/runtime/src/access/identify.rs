//! The two proofs of who is calling: a bearer token, or a statement signed with the internal key.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chancery_proto::runtime::Statement;
use http::{HeaderMap, HeaderName, HeaderValue, header::AUTHORIZATION};
use prost::Message;
use uuid::Uuid;

use super::{Caller, InternalKey, Roster, hash_secret};
use crate::{Error, clock, trace::Span, transport::Request};

const STATEMENT: HeaderName = HeaderName::from_static("chancery-caller");
const STATEMENT_LIFETIME: i64 = 60 * clock::SECOND;

#[derive(Clone)]
pub struct Identity {
    pub caller: Caller,
    pub via: String,
    pub call_id: Uuid,
    /// The call is a step of an audited call, and leaves no event.
    pub nested: bool,
    /// A service makes the call, so it may use internal RPCs.
    pub from_service: bool,
    /// Empty unless the call came through a gateway in another process.
    pub origin: String,
    pub traceparent: String,
}

impl Identity {
    /// Starts the call's span: under the sender's, whether that came in a statement or in a header.
    pub fn span(&mut self, name: &str, headers: &HeaderMap) -> Span {
        if self.traceparent.is_empty()
            && let Some(header) = headers.get("traceparent").and_then(|it| it.to_str().ok())
        {
            self.traceparent = header.to_owned();
        }
        let mut span = Span::start(name, &mut self.traceparent);
        span.note("chancery.call_id", &self.call_id);
        span
    }
}

/// A caller who was turned away, with what is known of them for the audit log.
pub struct Refusal {
    pub error: Error,
    pub caller: Option<Caller>,
    /// Set when the call came with a valid one.
    pub statement: Option<Box<Statement>>,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error, caller: None, statement: None }
    }
}

/// Signs `statement` for this request's path and the next minute.
pub fn signed(mut request: Request, key: &InternalKey, statement: &Statement) -> Request {
    let statement =
        Statement { expires_micros: clock::now() + STATEMENT_LIFETIME, ..statement.clone() };
    let sealed = key.seal(request.uri().path(), &statement.encode_to_vec());
    let value = HeaderValue::try_from(BASE64_URL_SAFE_NO_PAD.encode(sealed))
        .expect("base64 is a valid header");
    request.headers_mut().insert(STATEMENT, value);
    request
}

impl Roster {
    /// `via` names the way in for a caller who shows a token.
    pub async fn identify(
        &self,
        key: &InternalKey,
        path: &str,
        headers: &HeaderMap,
        via: &str,
    ) -> Result<Identity, Refusal> {
        let statement =
            headers.get(STATEMENT).map(|sealed| open_statement(key, path, sealed)).transpose()?;
        let caller = match &statement {
            Some(statement) => self.subject(statement).await,
            None => self.bearer(&hash_secret(bearer_token(headers)?)).await,
        };
        Self::admitted(caller, statement, via)
    }

    /// For a caller whose proof the gateway has checked by itself.
    pub async fn vouch(&self, statement: Statement) -> Result<Identity, Refusal> {
        Self::admitted(self.subject(&statement).await, Some(statement), "")
    }

    fn admitted(
        caller: Result<Caller, Error>,
        statement: Option<Statement>,
        via: &str,
    ) -> Result<Identity, Refusal> {
        match caller
            .as_ref()
            .map_err(Error::clone)
            .and_then(|caller| in_good_standing(caller).map(|()| caller.clone()))
        {
            Ok(caller) => {
                let (origin, traceparent) = statement
                    .as_ref()
                    .map(|it| (it.origin.clone(), it.traceparent.clone()))
                    .unwrap_or_default();
                let from_service =
                    statement.as_ref().is_some_and(|statement| statement.from_service);
                let (call_id, via, nested) = about_call(statement, via);
                Ok(Identity { caller, via, call_id, nested, from_service, origin, traceparent })
            }
            Err(error) => {
                Err(Refusal { error, caller: caller.ok(), statement: statement.map(Box::new) })
            }
        }
    }
}

/// The call's id, its way in, and whether it is nested: as the statement says, or else as for a new call.
pub(crate) fn about_call(statement: Option<Statement>, via: &str) -> (Uuid, String, bool) {
    let statement =
        statement.unwrap_or_else(|| Statement { via: via.to_owned(), ..Statement::default() });
    (
        Uuid::from_slice(&statement.call_id).unwrap_or_else(|_| Uuid::now_v7()),
        statement.via,
        statement.nested,
    )
}

pub fn bearer_token(headers: &HeaderMap) -> Result<&str, Error> {
    let credentials =
        headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    match credentials {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => Ok(token.trim()),
        _ => Err(Error::unauthenticated(
            "Sign in, or send a token as `Authorization: Bearer TOKEN`. An admin makes one with `chancery token create EMAIL`.",
        )),
    }
}

fn open_statement(key: &InternalKey, path: &str, sealed: &HeaderValue) -> Result<Statement, Error> {
    let sealed = BASE64_URL_SAFE_NO_PAD.decode(sealed).unwrap_or_default();
    let statement = key.unseal(path, &sealed).ok_or_else(|| {
        Error::unauthenticated("The call is not signed with this firm's key. Give every process the same internal_key.")
    })?;
    let statement = Statement::decode(statement)?;
    if statement.expires_micros < clock::now() {
        return Err(Error::unauthenticated(
            "The call's signature has expired. Check that the machines' clocks agree.",
        ));
    }
    Ok(statement)
}

pub(super) fn in_good_standing(caller: &Caller) -> Result<(), Error> {
    let token = caller.token.as_deref();
    let expiry = token.and_then(|token| token.expires_at.as_ref());
    let problem = if !caller.person.user.active {
        "This account is deactivated. Ask an admin."
    } else if token.is_some_and(|token| token.revoked) {
        "This token was revoked. Ask an admin for a new one."
    } else if expiry.is_some_and(|expiry| clock::micros(expiry) <= clock::now()) {
        "This token has expired. Ask an admin for a new one."
    } else {
        return Ok(());
    };
    Err(Error::unauthenticated(problem))
}

//! The one error type, and its trip through a gRPC status.

use std::{borrow::Cow, collections::HashMap, fmt, sync::Arc};

use heck::ToShoutySnakeCase;
use tonic::{Code, Status};
use tonic_types::{ErrorDetails, StatusExt};

pub type Result<T, E = Error> = std::result::Result<T, E>;

const DOMAIN: &str = "chancery";
const CONCEALED_CLIENT: &str = "concealed_client";

/// A gRPC code, a stable reason, and a message that is safe to show and says what to do next.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    code: Code,
    reason: Cow<'static, str>,
    message: String,
    /// For the log only.
    cause: Option<String>,
    concealed: Option<Concealed>,
    unanswered: bool,
}

/// What a "not found" really stands for. It reaches the audit log and never the caller.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Concealed {
    pub client_id: Option<i64>,
}

impl Error {
    pub fn new(
        code: Code,
        reason: impl Into<Cow<'static, str>>,
        message: impl Into<String>,
    ) -> Self {
        let (reason, message) = (reason.into(), message.into());
        Self(Box::new(Details {
            code,
            reason,
            message,
            cause: None,
            concealed: None,
            unanswered: false,
        }))
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(Code::InvalidArgument, "INVALID_ARGUMENT", message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(Code::NotFound, "NOT_FOUND", message)
    }

    pub fn denied(message: impl Into<String>) -> Self {
        Self::new(Code::PermissionDenied, "PERMISSION_DENIED", message)
    }

    pub fn unauthenticated(message: impl Into<String>) -> Self {
        Self::new(Code::Unauthenticated, "UNAUTHENTICATED", message)
    }

    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(Code::Unavailable, "UNAVAILABLE", message)
    }

    pub fn overloaded() -> Self {
        let message = "Chancery has more work waiting than it can take. Try again shortly.";
        Self::new(Code::ResourceExhausted, "RESOURCE_EXHAUSTED", message)
    }

    pub fn disk_full() -> Self {
        Self::unavailable("The server's disk is full. Ask an admin to make room.")
    }

    /// The request is well formed, but the record's state rules it out.
    pub fn precondition(reason: &'static str, message: impl Into<String>) -> Self {
        Self::new(Code::FailedPrecondition, reason, message)
    }

    pub fn version_conflict(record: &str, expected: i64, current: i64) -> Self {
        let message = format!(
            "The {record}'s current version is {current}, not {expected}. Read it again, and if \
             your change still applies, repeat it with expected_version {current}."
        );
        Self::new(Code::Aborted, "VERSION_CONFLICT", message)
    }

    pub fn too_large(limit_bytes: usize) -> Self {
        let message = format!(
            "The request is over the limit of {} (limits.request_bytes). Send less at a time.",
            crate::text::byte_size(limit_bytes)
        );
        Self::new(Code::ResourceExhausted, "REQUEST_TOO_LARGE", message)
    }

    pub fn interrupted() -> Self {
        Self::new(Code::Cancelled, "INTERRUPTED", "The call broke off before it was answered.")
    }

    pub fn internal(cause: impl fmt::Display) -> Self {
        let message = "Something went wrong inside Chancery. The server's log has the cause.";
        Self::new(Code::Internal, "INTERNAL", message).because(cause)
    }

    pub fn because(mut self, cause: impl fmt::Display) -> Self {
        self.0.cause = Some(cause.to_string());
        self
    }

    pub fn reworded(mut self, message: impl Into<String>) -> Self {
        self.0.message = message.into();
        self
    }

    /// Marks a "not found" as standing for a record that exists but is hidden from the caller.
    pub fn concealing(mut self, client_id: Option<i64>) -> Self {
        self.0.concealed = Some(Concealed { client_id });
        self
    }

    pub fn code(&self) -> Code {
        self.0.code
    }

    pub fn reason(&self) -> &str {
        &self.0.reason
    }

    pub fn message(&self) -> &str {
        &self.0.message
    }

    pub fn cause(&self) -> Option<&str> {
        self.0.cause.as_deref()
    }

    /// No service gave this error, so the call may or may not have run.
    pub fn is_unanswered(&self) -> bool {
        self.0.unanswered
    }

    /// Marks the outcome of the call as unknown.
    pub fn mark_unanswered(mut self) -> Self {
        self.0.unanswered = true;
        self
    }

    /// Converts a status from tonic, a proxy or another server. Only transient codes advise a retry.
    fn from_foreign_status(status: &Status) -> Self {
        let has_transport_cause = std::error::Error::source(status).is_some();
        let detail: String = status.message().chars().take(300).collect();
        let error = match status.code() {
            _ if has_transport_cause => Self::no_response(),
            Code::Ok
            | Code::Unavailable
            | Code::Unknown
            | Code::Cancelled
            | Code::DeadlineExceeded
            | Code::Aborted
            | Code::ResourceExhausted => Self::no_response(),
            Code::Internal | Code::DataLoss => Self::internal(""),
            // tonic's code for a message over its size limit.
            Code::OutOfRange => Self::new(
                Code::ResourceExhausted,
                "REQUEST_TOO_LARGE",
                "A gRPC message exceeds the receiver's size limit. Send or request less at a time.",
            ),
            Code::Unimplemented => Self::new(
                Code::Unimplemented,
                "UNIMPLEMENTED",
                "The server at this address does not implement the RPC, so a retry will not help. \
                 Check --server or [services], and that every process runs the same version.",
            ),
            code => Self::new(
                code,
                format!("{code:?}").to_shouty_snake_case(),
                format!("A proxy or another server rejected the call: {detail}"),
            ),
        };
        error.because(detail)
    }

    fn no_response() -> Self {
        Self::unavailable(
            "The service did not answer. Try again shortly; repeat a write with the same request_id.",
        )
    }

    pub(crate) fn concealed(&self) -> Option<Concealed> {
        self.0.concealed
    }

    /// The status for another service, which needs to know what was concealed for its own event.
    pub(crate) fn into_nested_status(self) -> Status {
        let client =
            self.0.concealed.map(|it| it.client_id.map_or_else(String::new, |id| id.to_string()));
        self.into_status(client.map(|id| (CONCEALED_CLIENT.to_owned(), id)).into_iter().collect())
    }

    fn into_status(self, metadata: HashMap<String, String>) -> Status {
        let details = ErrorDetails::with_error_info(self.reason(), DOMAIN, metadata);
        let mut status = Status::with_error_details(self.code(), self.message(), details);
        status.set_source(Arc::new(self));
        status
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        error.into_status(HashMap::new())
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        if let Some(own) =
            std::error::Error::source(&status).and_then(|it| it.downcast_ref::<Self>())
        {
            return own.clone();
        }
        let Some(info) = status.get_details_error_info().filter(|info| info.domain == DOMAIN)
        else {
            return Self::from_foreign_status(&status).mark_unanswered();
        };
        let error = Self::new(status.code(), info.reason, status.message());
        match info.metadata.get(CONCEALED_CLIENT) {
            Some(client_id) => error.concealing(client_id.parse().ok()),
            None => error,
        }
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Self {
        Self::internal(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.reason(), self.message())
    }
}

impl std::error::Error for Error {}

//! Results and failures as MCP spells them.

use chancery_runtime::{Error, Result};
use rmcp::{
    ErrorData,
    model::{CallToolResponse, CallToolResult, ContentBlock, ErrorCode, InputRequiredResult},
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tonic::Code;

use super::Answer;
use crate::upstream::is_asking;

pub fn tool_result(result: Result<Value>) -> CallToolResponse {
    match result {
        Ok(content) => CallToolResult::structured(content).into(),
        Err(error) => CallToolResult::error(vec![ContentBlock::text(error.to_string())]).into(),
    }
}

/// Resources and prompts have no `isError`, so their failures are JSON-RPC errors.
pub fn protocol_error(error: Error) -> ErrorData {
    let code = match error.code() {
        Code::InvalidArgument | Code::NotFound => ErrorCode::INVALID_PARAMS,
        Code::PermissionDenied | Code::Unauthenticated | Code::ResourceExhausted => {
            ErrorCode::INVALID_REQUEST
        }
        _ => ErrorCode::INTERNAL_ERROR,
    };
    ErrorData::new(code, error.to_string(), None)
}

pub fn cancelled() -> ErrorData {
    ErrorData::internal_error("The call was cancelled.", None)
}

pub fn typed<T: DeserializeOwned>(result: Value) -> Answer<T> {
    serde_json::from_value(result).map_err(|error| {
        let message = format!("UPSTREAM_ERROR: The upstream's result is not valid MCP: {error}.");
        ErrorData::internal_error(message, None)
    })
}

pub fn complete_or_asking<Complete, Response>(result: Value) -> Answer<Response>
where
    Complete: DeserializeOwned,
    Response: From<Complete> + From<InputRequiredResult>,
{
    if is_asking(&result) {
        typed::<InputRequiredResult>(result).map(Into::into)
    } else {
        typed::<Complete>(result).map(Into::into)
    }
}

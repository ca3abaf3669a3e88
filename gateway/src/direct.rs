//! Answers a well-formed `tools/call` in place. rmcp's HTTP service sets up a whole connection,
//! with its tasks and channels, for each stateless request, which costs more than the call itself.
//! Anything else, and any call with something amiss in its envelope, is left for rmcp to judge.

use std::io::Write;

use chancery_runtime::Result;
use http::{HeaderMap, Method, StatusCode, request::Parts};
use rmcp::model::{
    CallToolRequestParams, ErrorCode, ErrorData, JsonRpcVersion2_0, ProtocolVersion, RequestId,
};
use serde::Deserialize;
use serde_json::json;

use crate::{
    Gateway,
    dispatch::Visit,
    upstream::{Answer, Asker, is_asking},
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope<'a> {
    #[serde(rename = "jsonrpc")]
    _version: JsonRpcVersion2_0,
    id: RequestId,
    method: &'a str,
    params: CallToolRequestParams,
}

pub struct DirectCall {
    params: CallToolRequestParams,
    reply: Reply,
}

struct Reply {
    id: RequestId,
    is_stateless_revision: bool,
}

impl DirectCall {
    pub fn read(head: &Parts, body: &[u8]) -> Option<Self> {
        let Envelope { id, method, params, .. } = serde_json::from_slice(body).ok()?;
        let header = |name| only_value(&head.headers, name);
        let revision = header("mcp-protocol-version")?;
        let revision =
            ProtocolVersion::KNOWN_VERSIONS.iter().find(|known| known.as_str() == revision)?;
        let is_stateless_revision = revision.as_str() >= ProtocolVersion::V_2026_07_28.as_str();

        let none = Default::default();
        let meta = params.meta.as_ref().unwrap_or(&none);
        let agrees_with_headers = if is_stateless_revision {
            meta.protocol_version().as_ref() == Some(revision)
                && meta.missing_required_keys(revision).is_empty()
                && header("mcp-method") == Some(method)
                && header("mcp-name") == Some(&params.name)
        } else {
            !meta.contains_key("io.modelcontextprotocol/protocolVersion")
        };
        let is_plain_call = head.method == Method::POST
            && header("content-type")?.split(';').next() == Some("application/json")
            && method == "tools/call"
            && params.input_responses.is_none()
            && params.request_state.is_none();
        (is_plain_call && agrees_with_headers)
            .then_some(Self { params, reply: Reply { id, is_stateless_revision } })
    }
}

impl Gateway {
    /// Nothing if the tool is not known, or may have more to send than its result.
    pub(crate) async fn answer_directly(
        &self,
        visit: &Visit,
        DirectCall { params, reply }: DirectCall,
    ) -> Option<(StatusCode, Vec<u8>)> {
        let upstreams = self.upstreams.now();
        if let Some(rpc) = self.own_tool(&params.name, visit, &upstreams) {
            return Some((
                StatusCode::OK,
                reply.write(self.call(visit, rpc, params.arguments.unwrap_or_default()).await),
            ));
        }
        let asker = Asker::of(&params.meta.unwrap_or_default());
        let (upstream, entry) = upstreams
            .tools
            .get(&*params.name)
            .filter(|(upstream, _)| !upstream.may_notify(&asker))?;
        let call = json!({ "arguments": params.arguments.unwrap_or_default() });
        // Boxed, or every request would carry this future's size.
        Some(match Box::pin(self.call_upstream_tool(visit, upstream, entry, call, &asker)).await {
            Ok(answer) => reply.relay(answer),
            Err(error) => (StatusCode::OK, reply.write(Err(error))),
        })
    }
}

impl Reply {
    /// An upstream's answer, in the caller's revision, which need not be the upstream's.
    fn relay(self, answer: Answer) -> (StatusCode, Vec<u8>) {
        let answer = answer.and_then(|mut result| {
            if is_asking(&result) && !self.is_stateless_revision {
                return Err(ErrorData::invalid_request(
                    "This tool asks for more input, which needs MCP 2026-07-28 or later.",
                    None,
                ));
            } else if !is_asking(&result) && !result["content"].is_array() {
                result["content"] = json!([]);
            }
            let kind = result.as_object_mut().and_then(|it| it.remove("resultType"));
            if self.is_stateless_revision {
                result["resultType"] = kind.unwrap_or_else(|| "complete".into());
            }
            Ok(result)
        });
        let id = json!(self.id);
        match answer {
            Ok(result) => (
                StatusCode::OK,
                format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#).into(),
            ),
            Err(error) => {
                let is_refusal = self.is_stateless_revision
                    && error.code == ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY;
                (
                    if is_refusal { StatusCode::BAD_REQUEST } else { StatusCode::OK },
                    json!({ "jsonrpc": "2.0", "id": id, "error": error }).to_string().into(),
                )
            }
        }
    }

    /// A result's JSON goes in twice, as text and as `structuredContent`, without being parsed again.
    fn write(self, result: Result<String>) -> Vec<u8> {
        let id = json!(self.id);
        let kind = if self.is_stateless_revision { r#""resultType":"complete","# } else { "" };
        let is_error = result.is_err();
        let text = result.unwrap_or_else(|error| error.to_string());
        let mut reply = Vec::with_capacity(text.len() * 5 / 2 + 256);
        let _ = write!(
            reply,
            r#"{{"jsonrpc":"2.0","id":{id},"result":{{{kind}"content":[{{"type":"text","text":"#
        );
        let _ = serde_json::to_writer(&mut reply, &text);
        let _ = match is_error {
            true => write!(reply, r#"}}],"isError":true}}}}"#),
            false => write!(reply, r#"}}],"structuredContent":{text},"isError":false}}}}"#),
        };
        reply
    }
}

fn only_value<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}

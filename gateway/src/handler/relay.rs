//! Requests that an upstream answers, passed on under the names that it knows.

use rmcp::model::*;
use serde_json::{Value, json};

use super::{
    Answer, Context, Handler,
    reply::{cancelled, complete_or_asking, protocol_error, tool_result, typed},
    visit,
};
use crate::upstream::{Asker, Entry, Upstream};

impl Handler {
    pub(super) async fn relay_tool(
        &self,
        upstream: &Upstream,
        entry: &Entry<Tool>,
        request: CallToolRequestParams,
        context: &Context,
    ) -> Answer<CallToolResponse> {
        let asker = asker(context);
        let call =
            self.0.call_upstream_tool(visit(context)?, upstream, entry, json!(request), &asker);
        match context.ct.run_until_cancelled(call).await.ok_or_else(cancelled)? {
            Ok(answer) => complete_or_asking::<CallToolResult, _>(answer?),
            Err(error) => Ok(tool_result(Err(error))),
        }
    }

    /// `uri` is what the upstream calls the resource.
    pub(super) async fn relay_resource(
        &self,
        upstream: &Upstream,
        uri: &str,
        request: &ReadResourceRequestParams,
        context: &Context,
    ) -> Answer<Value> {
        let mut params = json!(request);
        params["uri"] = uri.into();
        let action = format!("{}_read_resource", upstream.name);
        let mut result = self.relay(upstream, "resources/read", &action, params, context).await?;
        let contents =
            result.get_mut("contents").and_then(Value::as_array_mut).into_iter().flatten();
        for content in contents.filter(|it| it["uri"] == uri) {
            content["uri"] = request.uri.clone().into();
        }
        Ok(result)
    }

    pub(super) async fn relay_prompt(
        &self,
        upstream: &Upstream,
        entry: &Entry<Prompt>,
        request: GetPromptRequestParams,
        context: &Context,
    ) -> Answer<GetPromptResponse> {
        let mut params = json!(request);
        params["name"] = entry.original.clone().into();
        let result = self.relay(upstream, "prompts/get", &request.name, params, context).await?;
        complete_or_asking::<GetPromptResult, _>(result)
    }

    /// Only upstreams' prompts and templates have completions.
    pub(super) async fn relay_completion(
        &self,
        request: CompleteRequestParams,
        context: &Context,
    ) -> Answer<CompleteResult> {
        let (mut params, upstreams) = (json!(request), self.upstreams().await?);
        let prompt = params["ref"]["name"]
            .as_str()
            .and_then(|name| upstreams.prompts.get(name))
            .map(|(upstream, entry)| (upstream, "name", entry.original.clone()));
        let template = || {
            upstreams
                .holder_of(params["ref"]["uri"].as_str()?)
                .map(|(upstream, uri)| (upstream, "uri", uri.to_owned()))
        };
        let Some((upstream, field, original)) = prompt.or_else(template) else {
            return Ok(CompleteResult::default());
        };
        params["ref"][field] = original.into();
        let action = format!("{}_complete", upstream.name);
        typed(self.relay(upstream, "completion/complete", &action, params, context).await?)
    }

    /// `action` names the call in the audit log.
    async fn relay(
        &self,
        upstream: &Upstream,
        method: &str,
        action: &str,
        params: Value,
        context: &Context,
    ) -> Answer<Value> {
        let asker = asker(context);
        let asked = self.0.ask_upstream(visit(context)?, upstream, method, action, params, &asker);
        let answer = context.ct.run_until_cancelled(asked).await.ok_or_else(cancelled)?;
        answer.map_err(protocol_error)?
    }
}

fn asker(context: &Context) -> Asker {
    Asker { peer: Some(context.peer.clone()), ..Asker::of(&context.meta) }
}

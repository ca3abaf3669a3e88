//! A form posted to `/dashboard/do/ACTION` is that RPC's request, so most forms need no handler.

use axum::response::{IntoResponse, Response};
use chancery_proto::options::Format;
use chancery_runtime::{
    Error, Result,
    contract::{Shape, contract},
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use prost_reflect::DynamicMessage;
use rmcp::model::JsonObject;

use super::{Viewer, side_effects::describe_side_effects};
use crate::web::{self, Form};

/// A list takes each line of each value. A blank field is cleared where it can be, and else left alone.
pub fn arguments(shape: &Shape, form: &Form) -> JsonObject {
    let mut arguments = JsonObject::new();
    for field in &shape.fields {
        let (name, clear) = (field.name(), format!("clear_{}", field.name()));
        let Some(first) = form.all(name).next() else { continue };
        let may_be_blank = !field.rules.not_blank && field.rules.format() != Format::Email;
        if field.descriptor.is_list() {
            let mut lines: Vec<_> = form
                .all(name)
                .flat_map(str::lines)
                .map(str::trim)
                .filter(|it| !it.is_empty())
                .collect();
            // An empty list would mean "not given".
            lines.extend((lines.is_empty() && field.rules.sensitive != 0).then_some(""));
            arguments.insert(name.into(), lines.into());
        } else if first.trim().is_empty() && shape.field(&clear).is_some() {
            arguments.insert(clear, true.into());
        } else if !first.trim().is_empty() || may_be_blank {
            arguments.insert(name.into(), first.into());
        }
    }
    arguments
}

/// The `version` of the record in a write's response.
fn find_version(message: &DynamicMessage) -> Option<i64> {
    message
        .get_field_by_name("version")
        .and_then(|value| value.as_i64())
        .or_else(|| message.fields().find_map(|(_, value)| find_version(value.as_message()?)))
}

/// A script that chains a second write needs `record_version`. `side_effects` extends the form's notice.
pub fn redirect_after_write(
    v: &Viewer,
    next: &str,
    record_version: Option<i64>,
    side_effects: &str,
) -> Response {
    let headers = (
        record_version.map(|version| [("x-record-version", version)]),
        [("x-side-effects", utf8_percent_encode(side_effects, NON_ALPHANUMERIC).to_string())],
    );
    (headers, v.go_to(web::local(next).unwrap_or("/dashboard"))).into_response()
}

/// `each` names a field whose every value gets a call of its own. `next` is where to go afterwards.
pub async fn submit(v: Viewer, form: Form) -> Result<Response> {
    let action = v.head.uri.path().rsplit('/').next().unwrap_or_default();
    let rpc = contract().rpcs().iter().find(|rpc| {
        rpc.action == action && !rpc.read_only && rpc.request.field("request_id").is_some()
    });
    let rpc = rpc.ok_or_else(|| Error::not_found("There is no such form."))?;
    let (mut arguments, each) = (arguments(&rpc.request, &form), form.get("each"));
    // The viewer sends it as the idempotency key, which `for_item` can vary.
    arguments.remove("request_id");
    if each.is_empty() {
        let reply = v.gateway.call_encoded(&v.visit(), rpc, arguments).await?;
        let side_effects = describe_side_effects(action, &reply)?;
        let reply = DynamicMessage::decode(rpc.response.descriptor.clone(), reply)?;
        return Ok(redirect_after_write(&v, form.get("next"), find_version(&reply), &side_effects));
    }
    if form.all(each).next().is_none() {
        return Err(Error::invalid("Tick at least one row first."));
    }
    for value in form.all(each) {
        arguments.insert(each.into(), value.into());
        v.gateway.call_encoded(&v.for_item(value).visit(), rpc, arguments.clone()).await?;
    }
    Ok(redirect_after_write(&v, form.get("next"), None, ""))
}

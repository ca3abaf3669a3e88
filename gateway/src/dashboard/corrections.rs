//! The form that corrects a document's fields.

use axum::response::Response;
use chancery_proto::intake::{
    AwaitDocumentResponse, CorrectDocumentRequest, Correction, Status,
    intake_service_client::IntakeServiceClient,
};
use chancery_runtime::{Error, Result};
use serde_json::json;
use tonic::Code;

use super::{Viewer, forms::redirect_after_write};
use crate::web::Form;

fn split_values(text: &str) -> Vec<String> {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).map(str::to_owned).collect()
}

/// Only each `value.FIELD` that differs from its `original.FIELD`, since a correction overrides later readings.
fn collect_corrections(form: &Form) -> Vec<Correction> {
    let corrections = form.0.iter().filter_map(|(name, text)| {
        let (field, values) = (name.strip_prefix("value.")?, split_values(text));
        (values != split_values(form.get(&format!("original.{field}"))))
            .then(|| Correction { field: field.into(), values })
    });
    corrections.collect()
}

fn parse_integer(form: &Form, name: &str) -> Result<i64> {
    form.get(name).parse().map_err(|_| Error::invalid(format!("`{name}` must be an integer.")))
}

pub async fn save_corrections(v: Viewer, form: Form) -> Result<Response> {
    let document_id = parse_integer(&form, "document_id")?;
    let expected_version = parse_integer(&form, "expected_version")?;
    let corrections = collect_corrections(&form);
    if corrections.is_empty() {
        return Ok(redirect_after_write(&v, form.get("next"), Some(expected_version), ""));
    }
    let request = CorrectDocumentRequest {
        document_id,
        expected_version: Some(expected_version),
        corrections,
        request_id: form.get("request_id").into(),
        ..Default::default()
    };
    let reply =
        IntakeServiceClient::new(v.transport()).correct_document(request).await?.into_inner();
    let (mut next, mut side_effects) = (form.get("next"), "");
    if form.get("original_status") == "filed" && reply.status() == Status::Review {
        side_effects = "It no longer matches its client, and is back in review.";
        let access =
            v.look_up::<AwaitDocumentResponse>(json!({ "document_id": document_id })).await;
        if access.is_err_and(|error| error.code() == Code::NotFound) {
            next = "/dashboard/inbox";
        }
    }
    Ok(redirect_after_write(&v, next, Some(reply.version), side_effects))
}

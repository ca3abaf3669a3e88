//! Runs each form submission once per `request_id`, and replays its response to duplicates.
//!
//! The services de-duplicate durably and across replicas. This in-memory cache also covers the
//! writes that they cannot replay: those whose response is a secret, and upstream tools.

use std::{sync::LazyLock, time::Duration};

use axum::{
    body::{Bytes, to_bytes},
    response::{IntoResponse, Response},
};
use chancery_runtime::{Error, Result};
use http::{HeaderMap, StatusCode};
use moka::future::Cache;
use tonic::Code;

use super::Viewer;
use crate::web::Form;

const RESPONSE_TTL: Duration = Duration::from_hours(1);
const MAX_CACHE_BYTES: u64 = 32 << 20;
const ENTRY_OVERHEAD_BYTES: usize = 1024;

#[derive(Clone)]
struct CachedResponse {
    form_hash: blake3::Hash,
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
}

static RESPONSES: LazyLock<Cache<blake3::Hash, CachedResponse>> = LazyLock::new(|| {
    Cache::builder()
        .time_to_live(RESPONSE_TTL)
        .max_capacity(MAX_CACHE_BYTES)
        .eviction_policy(moka::policy::EvictionPolicy::lru())
        .weigher(|_, response: &CachedResponse| {
            u32::try_from(response.body.len() + ENTRY_OVERHEAD_BYTES).unwrap_or(u32::MAX)
        })
        .build()
});

fn hash_strings<'a>(strings: impl IntoIterator<Item = &'a str>) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    for string in strings {
        hasher.update(&string.len().to_le_bytes()).update(string.as_bytes());
    }
    hasher.finalize()
}

/// A duplicate that arrives while `handler` runs waits for its response. Errors are not cached.
pub async fn run_idempotent<Reply: Future<Output = Result<Response>> + Send + 'static>(
    viewer: Viewer,
    form: Form,
    handler: fn(Viewer, Form) -> Reply,
) -> Result<Response> {
    let request_id = form.get("request_id");
    if request_id.is_empty() {
        return handler(viewer, form).await;
    }
    // The CSRF token is unique to the login, so no other login can obtain a cached secret.
    let key = hash_strings([&viewer.login.csrf, viewer.head.uri.path(), request_id]);
    let inputs = form.0.iter().filter(|(name, _)| name != "next");
    let form_hash = hash_strings(inputs.flat_map(|(name, value)| [name.as_str(), value.as_str()]));
    let reply = handler(viewer.with_request_id(request_id), form);
    let execution = async move {
        let (parts, body) = reply.await?.into_parts();
        let body = to_bytes(body, usize::MAX).await.map_err(Error::internal)?;
        Ok::<_, Error>(CachedResponse {
            form_hash,
            status: parts.status,
            headers: parts.headers,
            body,
        })
    };
    // Spawned, so that a dropped connection cannot cancel it between the write and the insertion.
    let task = tokio::spawn(async move { RESPONSES.try_get_with(key, execution).await });
    let cached = task.await.map_err(Error::internal)?.map_err(|error| Error::clone(&error))?;
    if cached.form_hash != form_hash {
        let message = "This `request_id` was already used with different form values.";
        return Err(Error::new(Code::AlreadyExists, "REQUEST_ID_REUSED", message));
    }
    Ok((cached.status, cached.headers, cached.body).into_response())
}

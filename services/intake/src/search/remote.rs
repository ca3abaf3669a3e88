//! Embeddings from Voyage, or from a server with OpenAI's API.

use std::time::{Duration, Instant};

use chancery_runtime::{Error, Result, https, transport::read_body};
use chancery_search::vectors::Vector;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tonic::Code;

use super::config::{Config, Provider};
use crate::provider::{ErrorResponse, format_error_chain};

const PATIENCE: Duration = Duration::from_secs(5);
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
const LARGEST_REPLY: usize = 32 << 20;

pub struct Remote {
    pub model: String,
    url: String,
    api_key: Option<String>,
    is_voyage: bool,
    /// From the last `retry-after` header. Only background requests wait for it.
    retry_at: Mutex<Option<Instant>>,
}

#[derive(Deserialize)]
struct Reply {
    data: Vec<Item>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Remote {
    pub fn new(config: &Config, usual_url: &str, usual_model: &str) -> Self {
        let url = config.url.as_deref().unwrap_or(usual_url).trim_end_matches('/');
        Self {
            model: config.model.as_deref().unwrap_or(usual_model).to_owned(),
            url: format!("{}/embeddings", url.trim_end_matches("/embeddings")),
            api_key: config.api_key.clone(),
            is_voyage: config.embeddings == Provider::Voyage,
            retry_at: Mutex::default(),
        }
    }

    pub async fn question(&self, text: String, dimensions: usize) -> Result<Vector> {
        Ok(self.ask(&[text], "query", PATIENCE, dimensions).await?.remove(0))
    }

    /// `dimensions` is 0 until the model's first answer has shown them.
    pub async fn passages(&self, texts: Vec<String>, dimensions: usize) -> Result<Vec<Vector>> {
        let retry_at = self.retry_at.lock().take();
        if let Some(retry_at) = retry_at {
            tokio::time::sleep_until(retry_at.into()).await;
        }
        let timeout = PATIENCE + Duration::from_secs(texts.len() as u64 / 2);
        self.ask(&texts, "document", timeout, dimensions).await
    }

    async fn ask(
        &self,
        texts: &[String],
        purpose: &str,
        patience: Duration,
        dimensions: usize,
    ) -> Result<Vec<Vector>> {
        let mut body = json!({ "model": self.model, "input": texts });
        if self.is_voyage {
            body["input_type"] = purpose.into();
        }
        let mut request = https::client()
            .await?
            .post(&self.url)
            .timeout(patience)
            .header("content-type", "application/json")
            .body(body.to_string());
        if let Some(key) = &self.api_key {
            request = request.bearer_auth(key);
        }
        let response = request.send().await.map_err(|error| {
            failed("did not answer").because(format_error_chain(&error.without_url()))
        })?;
        if !response.status().is_success() {
            let ErrorResponse { status, retry_after, detail } =
                ErrorResponse::read(response, self.api_key.as_deref()).await;
            *self.retry_at.lock() =
                retry_after.map(|delay| Instant::now() + delay.min(MAX_RETRY_DELAY));
            let code = match status.as_u16() {
                400 | 413 | 422 => Code::InvalidArgument,
                429 => Code::ResourceExhausted,
                _ => Code::Unavailable,
            };
            let message = failed(&format!("answered {status}")).message().to_owned();
            // `detail` may quote a client's passage, so it stays out of the message.
            return Err(Error::new(code, "UNAVAILABLE", message).because(detail));
        }
        let reply = read_body(reqwest::Body::from(response), LARGEST_REPLY).await.ok();
        let mut items = reply
            .and_then(|it| serde_json::from_slice::<Reply>(&it).ok())
            .map(|it| it.data)
            .unwrap_or_default();
        items.sort_by_key(|item| item.index);
        let dimensions = match dimensions {
            0 => items.first().map_or(0, |it| it.embedding.len()),
            known => known,
        };
        if items.len() != texts.len()
            || dimensions == 0
            || items.iter().any(|item| item.embedding.len() != dimensions)
        {
            return Err(failed("did not give one vector of the usual size for each text"));
        }
        Ok(items.iter().map(|item| Vector::new(&item.embedding)).collect())
    }
}

fn failed(what: &str) -> Error {
    Error::unavailable(format!(
        "The embeddings provider {what}. An admin can check the [search] settings."
    ))
}

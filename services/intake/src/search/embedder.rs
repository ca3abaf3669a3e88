//! Turns text into vectors, with a local model or a provider's.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use chancery_runtime::{Error, Result, actor::off_thread};
use chancery_search::{VERSION, model::Model, vectors::Vector};
use sha2::{Digest, Sha256};

use super::{Config, Search, config::Provider, download, remote::Remote};

/// After a failure, neither the hub nor a provider is asked again for this long.
const REST: Duration = Duration::from_secs(15);
/// Models differ widely in how alike they find texts with nothing in common, so each is asked.
const UNRELATED: [&str; 4] = [
    "The tenant pays the rent on the first day of each month.",
    "Simmer the onions until they are soft, then add the rice.",
    "Saturn's rings are made mostly of ice.",
    "The goalkeeper saved two penalties in the final.",
];

pub struct Embedder {
    /// Vectors are kept and compared only under the same id.
    pub id: String,
    pub dimensions: usize,
    pub unrelated: f32,
    engine: Engine,
}

enum Engine {
    Local(Arc<Model>),
    Remote(Remote),
}

impl Search {
    /// Only the background may fetch the model, so that no search waits for the network.
    pub(super) async fn embedder(&self, may_fetch: bool) -> Option<Arc<Embedder>> {
        if let Some(embedder) = self.embedder.get() {
            return Some(embedder.clone());
        }
        let config = &self.config;
        if config.embeddings == Provider::None || self.recent_trouble().is_some() {
            return None;
        }
        let cached = download::folder_in(config.cache_folder.as_ref().unwrap_or(&self.folder));
        if config.embeddings == Provider::Local
            && config.model_folder.is_none()
            && !download::is_complete(&cached)
        {
            if !may_fetch {
                self.backlog.nudge();
                return None;
            }
            self.noting_trouble(download::fetch(&cached, config.url.as_deref()).await)?;
        }
        self.noting_trouble(
            self.embedder.get_or_try_init(|| Embedder::load(config, cached)).await.cloned(),
        )
    }

    pub(super) fn noting_trouble<T>(&self, result: Result<T>) -> Option<T> {
        let trouble =
            result.as_ref().err().map(|error| (Instant::now(), error.message().to_owned()));
        if let (None, Err(error)) = (std::mem::replace(&mut *self.trouble.lock(), trouble), &result)
        {
            tracing::warn!(cause = error.cause(), "{}", error.message());
        }
        result.ok()
    }

    pub(super) fn recent_trouble(&self) -> Option<String> {
        self.trouble
            .lock()
            .clone()
            .filter(|(since, _)| since.elapsed() < REST)
            .map(|(_, message)| message)
    }
}

impl Embedder {
    async fn load(config: &Config, cached: PathBuf) -> Result<Arc<Self>> {
        let remote = |usual_url: &str, usual_model: &str| {
            let remote = Remote::new(config, usual_url, usual_model);
            (remote.model.clone(), Engine::Remote(remote))
        };
        let (name, engine) = match config.embeddings {
            Provider::Voyage => remote("https://api.voyageai.com/v1", "voyage-4"),
            Provider::OpenAi => remote("https://api.openai.com/v1", "text-embedding-3-small"),
            Provider::Local | Provider::None => {
                let folder = config.model_folder.clone().unwrap_or(cached);
                off_thread(move || local(folder)).await?
            }
        };
        let mut embedder = Self { id: String::new(), dimensions: 0, unrelated: 0.0, engine };
        let probes = embedder.embed_samples(&UNRELATED).await?;
        let pairs = probes.iter().zip(probes.iter().cycle().skip(1));
        embedder.unrelated = (pairs.map(|(one, other)| one.similarity(other)).sum::<f32>()
            / probes.len() as f32)
            .clamp(0.0, 0.9);
        embedder.dimensions = probes[0].dimensions();
        embedder.id = format!("{name}/{}/{VERSION}", embedder.dimensions);
        Ok(Arc::new(embedder))
    }

    /// Embeds a fixed text, to distinguish an outage from a failure that the input caused.
    pub async fn check_health(&self) -> Result<()> {
        self.embed_samples(&UNRELATED[..1]).await.map(drop)
    }

    /// `samples` hold no client data, so the provider's explanation of a failure may be shown to any user.
    async fn embed_samples(&self, samples: &[&str]) -> Result<Vec<Vector>> {
        let result = self.passages(samples.iter().map(|text| (*text).to_owned()).collect()).await;
        result.map_err(|error| match (&self.engine, error.cause()) {
            (Engine::Remote(_), Some(cause)) if !cause.is_empty() => {
                let message = format!("{} Cause: {cause}", error.message());
                error.reworded(message)
            }
            _ => error,
        })
    }

    pub async fn question(&self, text: &str) -> Result<Vector> {
        let text = text.to_owned();
        match &self.engine {
            Engine::Local(model) => {
                let model = model.clone();
                off_thread(move || model.question(&text).map_err(unusable)).await
            }
            Engine::Remote(remote) => remote.question(text, self.dimensions).await,
        }
    }

    pub async fn passages(&self, texts: Vec<String>) -> Result<Vec<Vector>> {
        match &self.engine {
            _ if texts.is_empty() => Ok(Vec::new()),
            Engine::Local(model) => {
                let model = model.clone();
                off_thread(move || model.passages(&texts).map_err(unusable)).await
            }
            Engine::Remote(remote) => remote.passages(texts, self.dimensions).await,
        }
    }
}

/// A local model is known by its bytes. The folder may be laid out as on Hugging Face.
fn local(folder: PathBuf) -> Result<(String, Engine)> {
    let names =
        ["model.onnx", "onnx/model.onnx", "model_quantized.onnx", "onnx/model_quantized.onnx"];
    let path = names.iter().map(|name| folder.join(name)).find(|path| path.exists());
    let network = std::fs::read(
        path.ok_or_else(|| unusable(format!("{} has no model.onnx", folder.display())))?,
    )
    .map_err(unusable)?;
    let tokenizer = std::fs::read_to_string(folder.join("tokenizer.json"))
        .map_err(|error| unusable(format!("tokenizer.json: {error}")))?;
    let name =
        hex::encode(&Sha256::new().chain_update(&network).chain_update(&tokenizer).finalize()[..8]);
    Ok((name, Engine::Local(Arc::new(Model::load(network, &tokenizer).map_err(unusable)?))))
}

fn unusable(cause: impl std::fmt::Display) -> Error {
    Error::unavailable("The search model cannot be used. The server's log has the cause.")
        .because(cause)
}

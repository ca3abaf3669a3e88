//! The `[search]` settings.

use std::path::{Path, PathBuf};

use chancery_runtime::{Error, Result};
use serde::Deserialize;

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    pub embeddings: Provider,
    /// Holds `model.onnx` and `tokenizer.json`, in place of the default model.
    pub model_folder: Option<PathBuf>,
    /// Where the default model is kept once it is fetched.
    pub cache_folder: Option<PathBuf>,
    pub model: Option<String>,
    pub url: Option<String>,
    pub api_key: Option<String>,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    #[default]
    Local,
    Voyage,
    OpenAi,
    None,
}

impl Config {
    /// Relative folders are beside the settings file.
    pub fn locate(&mut self, beside: &Path, usual_cache: PathBuf) {
        self.model_folder = self.model_folder.take().map(|folder| beside.join(folder));
        self.cache_folder =
            Some(self.cache_folder.take().map_or(usual_cache, |folder| beside.join(folder)));
    }

    pub fn check(&self) -> Result<()> {
        let is_remote = matches!(self.embeddings, Provider::Voyage | Provider::OpenAi);
        let problem = match self {
            Self { embeddings: Provider::Local, model: Some(_), .. } => {
                "search.model names a provider's model. Set search.embeddings to voyage or openai, or use search.model_folder."
            }
            Self { api_key: None, url: None, .. } if is_remote => {
                "search.embeddings needs search.api_key, or the search.url of a server that asks for none."
            }
            Self { url: Some(url), .. }
                if !url.starts_with("http://") && !url.starts_with("https://") =>
            {
                "search.url must start with https:// or http://."
            }
            _ => return Ok(()),
        };
        Err(Error::invalid(problem))
    }
}

//! Fetches the default model from Hugging Face, once for the machine's user.

use std::{
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use chancery_runtime::{Error, Result, https};
use indicatif::{ProgressBar, ProgressStyle};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use tokio::time::timeout;

use crate::provider::format_error_chain;

const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";
/// The commit that has the hashes in `FILES`. The `main` branch can move.
const REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
/// Nothing else is accepted.
const FILES: [File; 2] = [
    File {
        name: "tokenizer.json",
        path_on_hub: "tokenizer.json",
        size: 711_661,
        sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    },
    File {
        name: "model.onnx",
        path_on_hub: "onnx/model_quantized.onnx",
        size: 22_972_370,
        sha256: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
    },
];
const LONGEST_SILENCE: Duration = Duration::from_secs(20);

struct File {
    name: &'static str,
    path_on_hub: &'static str,
    size: u64,
    sha256: &'static str,
}

pub fn folder_in(cache: &Path) -> PathBuf {
    cache.join(REPOSITORY.replace('/', "--"))
}

pub fn is_complete(folder: &Path) -> bool {
    FILES.iter().all(|file| folder.join(file.name).metadata().is_ok_and(|it| it.len() == file.size))
}

/// `hub` stands in for huggingface.co.
pub async fn fetch(folder: &Path, hub: Option<&str>) -> Result<()> {
    let hub = hub
        .map(str::to_owned)
        .or(std::env::var("HF_ENDPOINT").ok())
        .unwrap_or_else(|| "https://huggingface.co".into());
    tracing::info!("fetching the search model {REPOSITORY} (24 MB) into {}", folder.display());
    let style =
        ProgressStyle::with_template("Fetching the search model {wide_bar} {bytes}/{total_bytes}")
            .map_err(Error::internal)?;
    let progress = ProgressBar::new(FILES.iter().map(|file| file.size).sum()).with_style(style);
    let hub = hub.trim_end_matches('/');
    for file in &FILES {
        save(hub, file, folder, &progress).await.map_err(|cause| {
            Error::unavailable("The search model could not be fetched. An admin can check the network, or set search.model_folder.").because(format_error_chain(&*cause))
        })?;
    }
    progress.finish_and_clear();
    Ok(())
}

async fn save(
    hub: &str,
    file: &File,
    folder: &Path,
    progress: &ProgressBar,
) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    std::fs::create_dir_all(folder)?;
    let (mut draft, mut hash, mut received) = (NamedTempFile::new_in(folder)?, Sha256::new(), 0);
    let client = https::builder().build()?;
    let send_request = |revision: &str| {
        let url = format!("{hub}/{REPOSITORY}/resolve/{revision}/{}", file.path_on_hub);
        timeout(LONGEST_SILENCE, client.get(url).send())
    };
    let mut response = send_request(REVISION).await??;
    // A static mirror may have only the branch. The hash is verified either way.
    if response.status() == reqwest::StatusCode::NOT_FOUND {
        response = send_request("main").await??;
    }
    let mut response = response.error_for_status()?;
    while let Some(part) =
        timeout(LONGEST_SILENCE, response.chunk()).await??.filter(|_| received <= file.size)
    {
        received += part.len() as u64;
        progress.inc(part.len() as u64);
        hash.update(&part);
        draft.write_all(&part)?;
    }
    if hex::encode(hash.finalize()) != file.sha256 {
        return Err(
            format!("{} does not have the SHA-256 {}", file.path_on_hub, file.sha256).into()
        );
    }
    draft.as_file().sync_all()?;
    draft.persist(folder.join(file.name))?;
    Ok(())
}

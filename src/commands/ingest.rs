//! `chancery ingest`: sends files in, and waits to say what became of each.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use chancery_proto::intake::{
    AwaitDocumentRequest, Document, GetSearchStatusRequest, Status, UploadDocumentRequest,
    UploadDocumentResponse,
};
use chancery_runtime::text::word;
use clap::Args;
use futures_util::{Stream, StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::{fs::File, io::AsyncReadExt};
use walkdir::WalkDir;

use super::Desk;
use crate::output;

const AT_ONCE: usize = 8;
const PART_BYTES: u64 = 1 << 18;

#[derive(Args)]
pub struct Arguments {
    /// Files, and folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// The client that they are for, by id or name
    #[arg(long)]
    client: Option<String>,
    /// Leave them in the inbox
    #[arg(long)]
    hold: bool,
    /// Return once they can be found by their words, without waiting for embeddings
    #[arg(long)]
    no_wait: bool,
}

/// What systems and editors leave in a folder, and files that are still arriving.
pub fn is_clutter(name: &str) -> bool {
    let name = name.to_lowercase();
    name.starts_with('.')
        || name.starts_with("~$")
        || ["thumbs.db", "desktop.ini"].contains(&&*name)
        || [".tmp", ".part", ".partial", ".crdownload"].iter().any(|it| name.ends_with(it))
}

fn files_under(paths: &[PathBuf]) -> Vec<PathBuf> {
    let walks = paths.iter().flat_map(|path| {
        WalkDir::new(path)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|it| it.depth() == 0 || !is_clutter(&it.file_name().to_string_lossy()))
    });
    let files = walks.filter_map(|entry| match entry {
        Ok(entry) => (!entry.path().is_dir()).then(|| entry.into_path()),
        // What cannot be listed is tried as a file, which fails with the cause.
        Err(error) => error.path().map(Path::to_owned),
    });
    files.collect()
}

pub async fn run(desk: &Desk, Arguments { paths, client, hold, no_wait }: Arguments) -> Result<()> {
    let files = files_under(&paths);
    let first =
        UploadDocumentRequest { client: client.unwrap_or_default(), hold, ..Default::default() };
    ensure!(!files.is_empty(), "There are no files there.");

    let (progress, mut failed) = (ProgressBar::new(files.len() as u64), 0);
    // Files are sent in order, so that of two copies the first is the one kept; they are read side by side.
    let (queue, mut waiting) = tokio::sync::mpsc::channel(AT_ONCE);
    let send_all = async move {
        for path in files {
            let sent = send(desk, &path, first.clone()).await;
            if queue.send((path, sent)).await.is_err() {
                break;
            }
        }
        Ok(())
    };
    let mut first_filed = None;
    let report_all = async {
        while let Some((path, sent)) = waiting.recv().await {
            let upload = sent.as_ref().ok().cloned();
            let outcome = match sent {
                Ok(upload) => outcome(desk, upload.document_id, upload.status()).await,
                Err(error) => Err(error),
            };
            match &outcome {
                Ok(filed) if filed.client_id.is_some() => {
                    first_filed = first_filed.or(Some(filed.document_id));
                }
                Ok(_) => {}
                Err(_) => failed += 1,
            }
            progress.suspend(|| report(desk, &path, upload, outcome))?;
            progress.inc(1);
        }
        anyhow::Ok(())
    };
    tokio::try_join!(send_all, report_all)?;
    progress.finish_and_clear();
    if let Some(first) = first_filed.filter(|_| !no_wait)
        && let Some(problem) = await_embeddings(desk, first).await?
    {
        eprintln!("For now, search finds them only by their words. {problem}");
    }
    ensure!(failed == 0, "{failed} of the files could not be taken in.");
    Ok(())
}

/// Waits for the documents from this one on. Gives the reason if they will not be embedded.
pub async fn await_embeddings(desk: &Desk, first_document_id: i64) -> Result<Option<String>> {
    let progress = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("Embedding {wide_bar} {pos}/{len}")?);
    loop {
        let status = desk
            .intake()
            .get_search_status(GetSearchStatusRequest { first_document_id, wait_seconds: 1 })
            .await?
            .into_inner();
        let waiting = status.documents_to_embed as u64;
        if !status.indexing && (waiting == 0 || status.problem.is_some()) {
            progress.finish_and_clear();
            return Ok(status.problem.filter(|_| waiting > 0));
        }
        // Until there is a model, the terminal shows its download.
        if status.model.is_some() {
            let total = waiting.max(progress.length().unwrap_or_default());
            progress.set_length(total);
            progress.set_position(total - waiting);
        }
    }
}

/// Gives the document's id, and whether it waits to be read or came before.
pub async fn send(
    desk: &Desk,
    path: &Path,
    mut first: UploadDocumentRequest,
) -> Result<UploadDocumentResponse> {
    let about = tokio::fs::metadata(path).await.context("Cannot read the file")?;
    ensure!(about.is_file(), "It is not a plain file.");
    let file = File::open(path).await.context("Cannot read the file")?;
    (first.filename, first.size) = (
        path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
        Some(about.len() as i64),
    );
    let stored = desk
        .intake()
        .upload_document(stream::iter([first]).chain(parts_of(file)))
        .await?
        .into_inner();
    Ok(stored)
}

fn parts_of(file: File) -> impl Stream<Item = UploadDocumentRequest> + Send {
    // After a fault in reading, the file falls short of its size and is refused.
    stream::unfold(Some((file, Sha256::new())), async |state| {
        let ((mut file, mut hash), mut data) = (state?, Vec::new());
        (&mut file).take(PART_BYTES).read_to_end(&mut data).await.ok()?;
        hash.update(&data);
        let is_last = data.len() < PART_BYTES as usize;
        let sha256 = if is_last { hex::encode(hash.clone().finalize()) } else { String::new() };
        Some((
            UploadDocumentRequest { data, sha256, ..Default::default() },
            (!is_last).then_some((file, hash)),
        ))
    })
}

async fn outcome(desk: &Desk, document_id: i64, on_arrival: Status) -> Result<Document> {
    loop {
        let document = desk
            .intake()
            .await_document(AwaitDocumentRequest { document_id })
            .await?
            .into_inner()
            .document
            .context("no document")?;
        if document.status() != Status::Reading {
            return Ok(if on_arrival == Status::Duplicate {
                Document { status: on_arrival.into(), reason: None, ..document }
            } else {
                document
            });
        }
    }
}

fn report(
    desk: &Desk,
    path: &Path,
    upload: Option<UploadDocumentResponse>,
    outcome: Result<Document>,
) -> Result<()> {
    let (document_id, status, client, reason) = match outcome {
        Ok(it) => {
            (Some(it.document_id), word(it.status().as_str_name()), it.client_name, it.reason)
        }
        Err(error) => (None, "failed".into(), None, Some(output::explain(error))),
    };
    if desk.output.json {
        let (size, sha256) = upload.map(|upload| (upload.size, upload.sha256)).unzip();
        return output::line(
            json!({ "path": path.to_string_lossy(), "document_id": document_id, "status": status, "client": client, "reason": reason, "size": size, "sha256": sha256 }),
        );
    }
    let (id, details) = (
        document_id.map(|id| id.to_string()).unwrap_or_default(),
        client.into_iter().chain(reason).collect::<Vec<_>>().join(". "),
    );
    output::line(output::printable(
        format!("{status:9} {id:>5}  {}  {details}", path.display()).trim_end(),
    ))
}

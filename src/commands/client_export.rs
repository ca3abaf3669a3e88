//! All that the firm has on one client, as a zip file.

use std::{io::Write, path::Path};

use anyhow::{Context, Result};
use chancery_proto::intake::DownloadDocumentRequest;
use serde_json::{Value, json};
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use super::{Desk, tools};

pub async fn run(desk: &Desk, client: &str, path: &Path) -> Result<()> {
    let call = async |tool: &str, arguments: Value| tools::result_of(desk, tool, arguments).await;
    let mut profile = call("get_client", json!({ "client": client })).await?["client"].take();
    let id = profile["id"].as_i64().with_context(|| {
        format!("No client is called exactly {client:?}. Give the id or the full name.")
    })?;
    let all = async |tool: &str, field: &str, mut arguments: Value| {
        let mut rows = Vec::new();
        (arguments["client"], arguments["limit"]) = (id.into(), 200.into());
        loop {
            let mut page = call(tool, arguments.clone()).await?;
            rows.append(page[field].as_array_mut().context("a list has no rows")?);
            arguments["page_token"] = page["next_page_token"].take();
            if arguments["page_token"].is_null() {
                return anyhow::Ok(rows);
            }
        }
    };
    profile["open_items"] = all("list_open_items", "items", json!({})).await?.into();
    profile["notes"] = all("list_open_items", "items", json!({ "kind": "note" })).await?.into();
    profile["projects"] = all("list_projects", "projects", json!({})).await?.into();
    for (noun, filter) in [("case", json!({})), ("task", json!({ "include_archived": true }))] {
        let mut whole = Vec::new();
        for row in all(&format!("list_{noun}s"), &format!("{noun}s"), filter).await? {
            whole.push(
                call(&format!("get_{noun}"), json!({ format!("{noun}_id"): row["id"] })).await?
                    [noun]
                    .take(),
            );
        }
        profile[format!("{noun}s")] = whole.into();
    }

    let folder = std::path::absolute(path)?.parent().context("FILE needs a name")?.to_owned();
    let draft = tempfile::NamedTempFile::new_in(&folder)
        .with_context(|| format!("Cannot write in {}", folder.display()))?;
    let (mut archive, mut documents) =
        (ZipWriter::new(draft), all("list_documents", "documents", json!({})).await?);
    for document in &mut documents {
        let document_id = document["document_id"].as_i64().context("a document has no id")?;
        let name = format!(
            "documents/{document_id} {}",
            document["filename"]
                .as_str()
                .unwrap_or_default()
                .replace([':', '*', '?', '"', '<', '>', '|'], "_")
        );
        archive.start_file(
            &name,
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
        )?;
        let mut parts = desk
            .intake()
            .download_document(DownloadDocumentRequest { document_id })
            .await?
            .into_inner();
        while let Some(part) = parts.message().await? {
            archive.write_all(&part.data)?;
        }
        document["fields"] =
            call("extract_document", json!({ "document_id": document_id })).await?["fields"].take();
        (document["file"], document["link"]) = (name.into(), Value::Null);
    }
    let count = documents.len();
    profile["documents"] = documents.into();
    profile.as_object_mut().map(|fields| fields.shift_remove("recent_documents"));
    archive.start_file("client.json", SimpleFileOptions::default())?;
    serde_json::to_writer_pretty(&mut archive, &profile)?;
    archive
        .finish()?
        .persist_noclobber(path)
        .with_context(|| format!("Cannot write {}", path.display()))?;
    eprintln!("Wrote the client's records and {count} documents to {}.", path.display());
    Ok(())
}

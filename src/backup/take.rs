//! `chancery backup`.

use std::{
    collections::BTreeSet,
    io::{BufWriter, Seek, Write},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use chancery_runtime::store::{Database, archive::Snapshot, registry::StoreState};
use futures_util::TryStreamExt;
use indicatif::ProgressIterator;
use serde_json::json;
use tempfile::NamedTempFile;
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

use super::*;
use crate::{
    host::{SCHEMAS, Site},
    output::{self, Output},
    stores::{self, volume},
};

const WHERE_ORIGINALS_ARE: &str = "Run this with the intake service's data folder or storage_url.";

pub async fn take(site: &Site, file: &Path, output: Output) -> Result<()> {
    ensure!(!file.exists(), "{} exists already. Give a new name.", file.display());
    ensure!(
        !site.needs_owner() || site.folder.is_in_use(),
        "There is nothing to back up in {}.",
        site.folder.path().display()
    );
    let beside = std::path::absolute(file)?.parent().map(Path::to_owned).unwrap_or_default();
    let target =
        beside.canonicalize().with_context(|| format!("Cannot write {}", file.display()))?;
    let database = site.database()?;
    check_completeness(site, &database).await?;
    check_folders(site, &target)?;
    // Closed to other users, since it holds the firm's key.
    let draft = NamedTempFile::new_in(beside)
        .with_context(|| format!("Cannot write {}", file.display()))?;
    let (mut zip, packed) = (
        ZipWriter::new(BufWriter::new(draft.as_file())),
        SimpleFileOptions::default().compression_level(Some(1)).large_file(true),
    );
    let (taken_at, snapshot) =
        (jiff::Timestamp::now().to_string(), Snapshot::take(&database, &SCHEMAS).await?);

    // Files first, since one that is deleted meanwhile cannot be held as a row can.
    let (originals, missing) = pack_originals(&mut zip, site, &snapshot, packed).await?;
    for name in FOLDERS {
        directories::pack(&mut zip, &site.folder.path().join(name), name, packed)?;
    }
    let mut roots = Vec::new();
    for (name, folder) in site.settings.workspace.mounted() {
        directories::pack(&mut zip, folder, &format!("{ROOTS}/{}", roots.len()), packed)?;
        roots.push(name.clone());
    }

    let mut stores = Vec::new();
    for (service, store) in snapshot.stores() {
        let mut contents = store.contents().await?;
        for table in &mut contents.tables {
            zip.start_file(rows_entry(service, &table.name), packed)?;
            let mut rows = BufWriter::with_capacity(1 << 16, &mut zip);
            store.write_rows(table, &mut rows).await?;
            rows.into_inner().map_err(|it| it.into_error())?;
        }
        stores.push(contents);
    }
    drop(snapshot);
    let missing = exclude_deleted(&database, missing).await?;
    ensure!(
        missing.is_empty() || !originals.is_empty(),
        "None of the {} documents' originals is here. {WHERE_ORIGINALS_ARE}",
        missing.len()
    );
    let summary = json!({ "file": file, "rows": stores.iter().flat_map(|it| &it.tables).map(|it| it.rows).sum::<u64>(), "documents": originals.len() });
    let manifest = Manifest {
        format: FORMAT,
        version: env!("CARGO_PKG_VERSION").into(),
        taken_at,
        stores,
        originals,
        roots,
    };
    let small = [
        (KEY, site.secret()?.into_bytes()),
        (SETTINGS, site.settings.text.clone().into_bytes()),
        (MANIFEST, serde_json::to_vec_pretty(&manifest)?),
    ];
    for (name, bytes) in small {
        zip.start_file(name, packed.unix_permissions(0o600))?;
        zip.write_all(&bytes)?;
    }
    zip.finish()?.flush()?;
    draft.as_file().sync_all()?;
    if let Some(example) = missing.first() {
        // Lost originals must not prevent a backup of everything else, nor pass for a complete one.
        let path = file.with_added_extension("incomplete");
        draft.persist(&path).with_context(|| format!("Cannot write {}", path.display()))?;
        bail!(
            "The storage lacks {} of the documents' originals, such as {example}. {WHERE_ORIGINALS_ARE} If they \
             are lost, delete their documents. Everything else is backed up in {}.",
            missing.len(),
            path.display()
        );
    }
    draft.persist_noclobber(file).with_context(|| format!("Cannot write {}", file.display()))?;
    if output.json {
        return output::line(summary);
    }
    eprintln!(
        "Backed up {} rows and {} documents. The file holds the firm's key and is not encrypted: keep it safe.",
        summary["rows"], summary["documents"]
    );
    Ok(())
}

/// Fails unless this process can reach every store and the workspaces.
async fn check_completeness(site: &Site, database: &Database) -> Result<()> {
    let mut inspector = database.inspect();
    ensure!(
        !inspector.has_misplaced_tables().await?,
        "The tables are not in their services' schemas yet. Run `chancery doctor`, which moves them."
    );
    stores::check_membership(site, database, &mut inspector, &site.list_local_services(&[]))
        .await?;
    // These hold nothing but events in transit.
    let is_stateless = |service: &str| matches!(service, "query" | "weather");
    for service in site.list_remote_services().filter(|service| !is_stateless(service)) {
        ensure!(
            inspector.get_store_state(service).await? != StoreState::Absent,
            "The {service} service's store is not here ({}), so a backup would be incomplete. Run this \
             with that service's database, after the service has started once.",
            database.describe_location(service)
        );
    }
    volume::check_volume(site, &mut inspector).await
}

/// Each mounted workspace must be there, and no folder that is copied may hold `target`.
fn check_folders(site: &Site, target: &Path) -> Result<()> {
    let mut copied = FOLDERS.map(|name| site.folder.path().join(name)).to_vec();
    for (name, folder) in site.settings.workspace.mounted() {
        ensure!(
            folder.is_dir(),
            "The workspace {name} is missing: {} is not a folder.",
            folder.display()
        );
        copied.push(folder.to_path_buf());
    }
    for folder in copied.iter().filter_map(|folder| folder.canonicalize().ok()) {
        ensure!(
            !target.starts_with(&folder),
            "{} is itself backed up. Put the backup outside it.",
            folder.display()
        );
    }
    Ok(())
}

/// Returns the names of those that it packed, and of those that the storage lacks.
async fn pack_originals(
    zip: &mut ZipWriter<impl Write + Seek>,
    site: &Site,
    snapshot: &Snapshot,
    packed: SimpleFileOptions,
) -> Result<(Vec<String>, BTreeSet<String>)> {
    let (blobs, mut originals) = (site.blobs()?, Vec::new());
    let intake = snapshot.stores().find(|(service, _)| *service == "intake");
    let names = match intake {
        Some((_, store)) => chancery_intake::originals(store).await?,
        None => Vec::new(),
    };
    let mut missing = BTreeSet::new();
    for name in names.into_iter().progress() {
        let mut parts = match blobs.get(&name).await {
            Err(error) if error.reason() == "ORIGINAL_MISSING" => {
                missing.insert(name);
                continue;
            }
            parts => parts?,
        };
        zip.start_file(
            format!("{DOCUMENTS}/{name}"),
            packed.compression_method(CompressionMethod::Stored).compression_level(None),
        )?;
        while let Some(part) = parts.try_next().await? {
            zip.write_all(&part)?;
        }
        originals.push(name);
    }
    Ok((originals, missing))
}

/// Drops the originals of documents that were deleted after the snapshot was taken.
async fn exclude_deleted(database: &Database, missing: BTreeSet<String>) -> Result<Vec<String>> {
    if missing.is_empty() {
        return Ok(Vec::new());
    }
    let store = database.connect_existing("intake")?.context("The intake store is missing")?;
    let mut names = chancery_intake::originals(&store).await?;
    names.retain(|name| missing.contains(name));
    Ok(names)
}

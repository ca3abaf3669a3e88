//! `chancery restore`. The records commit last, so a restore that fails leaves no firm behind.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use chancery_runtime::{
    Error,
    access::InternalKey,
    store::{
        Transaction,
        archive::{Restoration, Table},
        sql,
    },
};
use futures_util::stream;
use indicatif::ProgressIterator;
use zip::ZipArchive;

use super::*;
use crate::{
    host::{SCHEMAS, Site},
    stores::volume,
};

const PART_BYTES: u64 = 1 << 20;
/// Postgres's B-tree takes entries of up to 2,704 bytes.
const MAX_INDEXED_PATH_BYTES: usize = 2500;

type Zip = ZipArchive<BufReader<File>>;

/// Reads every entry to its end, where its checksum is compared.
fn open_checked(file: &Path) -> Result<(Zip, Manifest)> {
    let mut zip = ZipArchive::new(BufReader::new(File::open(file)?))?;
    for index in 0..zip.len() {
        io::copy(&mut zip.by_index(index)?, &mut io::sink())?;
    }
    let manifest = serde_json::from_reader(BufReader::new(zip.by_name(MANIFEST)?))?;
    Ok((zip, manifest))
}

pub async fn restore(site: &Site, file: &Path) -> Result<()> {
    let (mut zip, manifest) =
        open_checked(file).with_context(|| format!("{} is not a whole backup", file.display()))?;
    ensure!(
        manifest.format == FORMAT,
        "Chancery {} made this backup. Upgrade this one.",
        manifest.version
    );
    let ownership = if site.needs_owner() { site.folder.try_own()? } else { None };
    ensure!(
        !site.needs_owner() || ownership.is_some(),
        "Chancery is running on this data folder. Restore into a new one."
    );
    let database = site.database()?;
    let stores = Restoration::begin(&database, &SCHEMAS, &manifest.stores).await?;
    let data = site.folder.path();
    ensure!(
        !volume::has_workspaces(site) && directories::is_empty(&data.join("demo")),
        "{} has workspaces already. Restore into a new data folder.",
        data.display()
    );

    for contents in &manifest.stores {
        for table in &contents.tables {
            if !site.needs_owner() && contents.service == "workspace" && table.name == "kept" {
                allow_long_paths(&mut zip, stores.store("workspace")?, table).await?;
            }
            stores
                .store(&contents.service)?
                .load_rows(
                    table,
                    BufReader::new(zip.by_name(&rows_entry(&contents.service, &table.name))?),
                )
                .await?;
        }
    }
    stores.migrate().await?;
    let old_secret = io::read_to_string(zip.by_name(KEY)?)?;
    let secret = site.settings.internal_key.as_ref().unwrap_or(&old_secret);
    let events =
        chancery_audit::adopt_restored_log(stores.store("audit")?, &InternalKey::new(secret)?)
            .await?;

    put_back_originals(&mut zip, site, &manifest.originals).await?;
    if site.settings.internal_key.is_none() {
        site.folder.keep_private(KEY, secret)?;
    } else if *secret != old_secret {
        eprintln!(
            "internal_key is not the backup's. Tokens and passwords work, but links end and apps must be connected again."
        );
    }
    // They may name the old database, which must not be touched.
    let settings = io::read_to_string(zip.by_name(SETTINGS)?)?;
    if !settings.trim().is_empty() {
        eprintln!(
            "The old settings are in {}, and are not in force.",
            site.folder.keep_private("chancery.restored.toml", &settings)?.display()
        );
    }
    // Workspaces that stayed behind would keep a second try from starting.
    let finish = async {
        unpack_workspaces(&mut zip, site, &manifest.roots)?;
        volume::remove_id(site);
        anyhow::Ok(stores.commit(&database).await?)
    };
    finish.await.inspect_err(|_| {
        FOLDERS.iter().for_each(|name| drop(std::fs::remove_dir_all(data.join(name))))
    })?;
    eprintln!(
        "Restored the backup of {}, with {} documents. Its {events} audit events verify, and the log goes on under a new origin.",
        manifest.taken_at,
        manifest.originals.len()
    );
    Ok(())
}

/// SQLite may have kept past versions under longer paths than a B-tree on Postgres can index. A hash
/// index has no such limit, and the service keeps the rows unique by itself.
async fn allow_long_paths(zip: &mut Zip, store: &Transaction, table: &Table) -> Result<()> {
    let Some(path_index) = table.columns.iter().position(|column| column == "path") else {
        return Ok(());
    };
    for line in BufReader::new(zip.by_name(&rows_entry("workspace", &table.name))?).lines() {
        let row: serde_json::Value = serde_json::from_str(&line?)?;
        if row[path_index].as_str().is_some_and(|path| path.len() > MAX_INDEXED_PATH_BYTES) {
            store.execute(sql("DROP INDEX kept_by_path")).await?;
            store.execute(sql("CREATE INDEX kept_by_path ON kept USING hash (path)")).await?;
            break;
        }
    }
    Ok(())
}

async fn put_back_originals(zip: &mut Zip, site: &Site, names: &[String]) -> Result<()> {
    let blobs = site.blobs()?;
    for name in names.iter().progress() {
        let mut entry = zip.by_name(&format!("{DOCUMENTS}/{name}"))?;
        let parts = std::iter::from_fn(|| {
            let mut part = Vec::new();
            entry
                .by_ref()
                .take(PART_BYTES)
                .read_to_end(&mut part)
                .map(|size| (size > 0).then(|| Bytes::from(part)))
                .map_err(Error::internal)
                .transpose()
        });
        blobs.put_back(name, stream::iter(parts)).await?;
    }
    Ok(())
}

/// A root goes where the settings mount it if that folder is empty, and else under `restored`.
fn unpack_workspaces(zip: &mut Zip, site: &Site, roots: &[String]) -> Result<()> {
    let data = site.folder.path();
    for name in FOLDERS {
        directories::unpack(zip, name, &data.join(name))?;
    }
    for (number, name) in roots.iter().enumerate() {
        let mounted: Option<&PathBuf> = site
            .settings
            .workspace
            .mounted()
            .get(name)
            .filter(|folder| directories::is_empty(folder));
        let folder = mounted.cloned().unwrap_or_else(|| {
            data.join("restored").join(name.replace(|it: char| !it.is_ascii_alphanumeric(), "-"))
        });
        directories::unpack(zip, &format!("{ROOTS}/{number}"), &folder)?;
        eprintln!("The workspace {name} is in {}.", folder.display());
    }
    Ok(())
}

//! Identifies the disk that holds the workspaces, so that their loss is noticed. Any process can reach
//! the stores on Postgres, but only one that has this disk can take a complete backup.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use chancery_runtime::store::{Database, Inspector, registry::Update, sql};

use super::evidence;
use crate::{folder::create_private_directory, host::Site};

const REGISTRY_KEY: &str = "workspace volume";
/// In the workspaces' directory, for the service's own files.
pub const SERVICE_DIRECTORY: &str = ".service";

fn get_id_path(site: &Site) -> PathBuf {
    site.folder.get_workspaces_path().join(SERVICE_DIRECTORY).join("volume-id")
}

fn read_id(site: &Site) -> Option<String> {
    fs::read_to_string(get_id_path(site)).ok().filter(|id| !id.is_empty())
}

/// Records that the workspace service runs on this process's data directory.
pub async fn register_volume(site: &Site, database: &Database) -> Result<()> {
    let id = match read_id(site) {
        Some(id) => id,
        None => {
            let (id, path) = (uuid::Uuid::now_v7().to_string(), get_id_path(site));
            create_private_directory(&site.folder.get_workspaces_path().join(SERVICE_DIRECTORY))
                .and_then(|()| fs::write(&path, &id))
                .with_context(|| format!("Cannot write {}", path.display()))?;
            id
        }
    };
    if database.inspect().read_registry().await?.get(REGISTRY_KEY) != Some(&id) {
        database.update_registry(Update::Overwrite, &[(REGISTRY_KEY, id)]).await?;
    }
    Ok(())
}

/// A restored copy is another volume.
pub fn remove_id(site: &Site) {
    let _ = fs::remove_file(get_id_path(site));
}

pub fn has_workspaces(site: &Site) -> bool {
    let entries = fs::read_dir(site.folder.get_workspaces_path()).into_iter().flatten();
    entries.flatten().any(|entry| entry.file_name() != SERVICE_DIRECTORY)
}

/// Whether the data directory has lost the workspaces that the registry lists.
pub async fn is_volume_lost(
    site: &Site,
    inspector: &mut Inspector,
    is_registered: impl Fn(&str) -> bool,
) -> Result<bool> {
    Ok(is_registered(REGISTRY_KEY)
        && read_id(site).is_none()
        && !has_workspaces(site)
        && evidence::has_successful_call(inspector, "workspace").await?)
}

/// Fails if there may be workspace files on a disk that this process does not have.
pub async fn check_volume(site: &Site, inspector: &mut Inspector) -> Result<()> {
    let is_remote = site.settings.services.contains_key("workspace");
    if site.needs_owner() && !is_remote {
        return Ok(());
    }
    let was_used = evidence::has_successful_call(inspector, "workspace").await?
        || inspector.has_row("workspace", "outbox", sql("TRUE")).await?;
    let is_complete = match inspector.read_registry().await?.remove(REGISTRY_KEY) {
        Some(id) => read_id(site) == Some(id) || !(was_used || is_remote),
        // No server of this version has run the service yet.
        None => !was_used || has_workspaces(site) || !site.settings.workspace.mounted().is_empty(),
    };
    ensure!(
        is_complete,
        "The workspaces are not in {}, so a backup from here would be incomplete. Run it where the \
         workspace service runs, with that service's data folder: on Kubernetes, in \
         deploy/chancery-workspace; with Compose, through `docker compose run admin`.",
        site.folder.get_workspaces_path().display()
    );
    Ok(())
}

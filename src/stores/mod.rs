//! Checks that the stores are complete and belong together before any is opened. A store that was
//! silently created anew would reuse ids that the other stores, and the workspaces, still refer to.

mod evidence;
pub mod volume;

use anyhow::{Context, Result, bail, ensure};
use chancery_runtime::{
    Error,
    store::{
        Database, Inspector,
        registry::{self, ANY_ID, StoreState, Update},
    },
};

use crate::host::{SCHEMAS, Site};

/// Returns whether a store in `local_services` has yet to be registered.
pub async fn check_membership(
    site: &Site,
    database: &Database,
    inspector: &mut Inspector,
    local_services: &[&str],
) -> Result<bool> {
    // Read first: a store exists before it is registered, even if another process is starting now.
    let entries = inspector.read_registry().await.with_context(|| {
        let location = database.describe_location(registry::NAME);
        format!("Cannot read the registry of stores ({location})")
    })?;
    let (mut missing, mut has_unregistered) = (Vec::new(), false);
    for service in SCHEMAS.map(|schema| schema.service) {
        let location = database.describe_location(service);
        let state = inspector
            .get_store_state(service)
            .await
            .with_context(|| format!("Cannot read the {service} store ({location})"))?;
        let is_local = local_services.contains(&service);
        let is_missing = match entries.get(service).map(String::as_str) {
            Some(ANY_ID) => {
                has_unregistered |= is_local;
                false
            }
            Some(id) if state == StoreState::Identified(id.to_owned()) => false,
            Some(_) if state == StoreState::Absent => true,
            Some(_) => bail!(Error::precondition(
                "STORE_MISMATCH",
                format!(
                    "The {service} store ({location}) does not belong with the other stores. Put back the right \
                     one, or restore a backup. To keep this one, run `chancery doctor --accept-store {service}`."
                ),
            )),
            None => {
                has_unregistered |= is_local;
                is_local
                    && state == StoreState::Absent
                    && evidence::was_store_used(site, inspector, service).await?
                    // Another replica may have created and used it in the meantime.
                    && inspector.get_store_state(service).await? == StoreState::Absent
            }
        };
        if is_missing {
            missing.push(service);
        }
    }
    ensure!(missing.is_empty(), describe_missing(database, &missing));
    if site.needs_owner()
        && local_services.contains(&"workspace")
        && entries.get("workspace").is_some_and(|id| id != ANY_ID)
        && volume::is_volume_lost(site, inspector, |key| entries.contains_key(key)).await?
    {
        bail!(Error::precondition(
            "STORE_MISSING",
            format!(
                "The workspaces ({}) are missing, but have been in use. Put them back, or restore a backup. To go \
                 on without them, run `chancery doctor --accept-store workspace`.",
                site.folder.get_workspaces_path().display()
            ),
        ));
    }
    Ok(has_unregistered)
}

fn describe_missing(database: &Database, services: &[&str]) -> Error {
    let sentences = services.iter().map(|service| {
        let location = database.describe_location(service);
        format!("The {service} store ({location}) is missing or empty, but has been in use. ")
    });
    let alternative = if services.contains(&"directory") {
        "To start a new firm instead, use a new data folder and an empty database."
    } else {
        "To go on without its data, run `chancery doctor --accept-store SERVICE`."
    };
    let sentences: String = sentences.collect();
    Error::precondition(
        "STORE_MISSING",
        format!("{sentences}Put it back, or restore a backup. {alternative}"),
    )
}

/// Adds the stores that have been opened since the last registration.
pub async fn register_stores(database: &Database) -> Result<()> {
    let (mut inspector, mut entries) = (database.inspect(), Vec::new());
    for service in SCHEMAS.map(|schema| schema.service) {
        if let StoreState::Identified(id) = inspector.get_store_state(service).await? {
            entries.push((service, id));
        }
    }
    drop(inspector);
    database
        .update_registry(Update::InsertNew, &entries)
        .await
        .context("Cannot register the stores")
}

/// Lets the next start use whichever store `service` has, or create an empty one.
pub async fn accept_store(site: &Site, service: &str) -> Result<()> {
    let services = SCHEMAS.map(|schema| schema.service);
    let service = services.into_iter().find(|name| *name == service).with_context(|| {
        format!("There is no {service} store. The stores are {}.", services.join(", "))
    })?;
    let database = site.database()?;
    ensure!(
        service != "directory"
            || database.inspect().get_store_state(service).await? != StoreState::Absent,
        "An empty directory store would give new people and clients the ids, and so the records and \
         files, of former ones. Restore a backup."
    );
    Ok(database.update_registry(Update::Overwrite, &[(service, ANY_ID.to_owned())]).await?)
}

/// For `chancery doctor`. It reads every page of every SQLite file.
pub async fn check_integrity(site: &Site) -> Result<()> {
    let database = site.database()?;
    let (mut inspector, mut problems) = (database.inspect(), Vec::new());
    for service in SCHEMAS.map(|schema| schema.service) {
        let problem = match inspector.find_corruption(service).await {
            Ok(problem) => problem,
            Err(error) => Some(error.cause().unwrap_or(error.message()).to_owned()),
        };
        let location = database.describe_location(service);
        problems.extend(
            problem
                .map(|problem| format!("The {service} store ({location}) is damaged: {problem}.")),
        );
    }
    ensure!(problems.is_empty(), "{}", problems.join(" "));
    check_membership(site, &database, &mut inspector, &site.list_local_services(&[]))
        .await
        .map(drop)
}

//! Starts and stops the services that run in this process.

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result};
use axum::{extract::Request, routing::post};
use chancery_gateway::Started;
use chancery_intake::Blobs;
use chancery_runtime::{
    Node, NodeConfig, USUAL_ADDRESS,
    access::InternalKey,
    contract::contract,
    serve::Listeners,
    store::{Database, Schema},
};
use futures_util::future::join_all;
use http::StatusCode;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::{
    folder::{Folder, Ownership},
    settings::Settings,
    stores,
};

pub const SERVICES: [&str; 8] =
    ["directory", "audit", "cases", "tasks", "query", "weather", "workspace", "intake"];
/// Each refers only to records of later ones.
pub static SCHEMAS: [&Schema; 9] = [
    &chancery_gateway::SCHEMA,
    &chancery_weather::SCHEMA,
    &chancery_query::SCHEMA,
    &chancery_intake::SCHEMA,
    &chancery_workspace::SCHEMA,
    &chancery_tasks::SCHEMA,
    &chancery_cases::SCHEMA,
    &chancery_directory::SCHEMA,
    &chancery_audit::SCHEMA,
];
pub const GATEWAY: &str = "gateway";
/// Where `serve` asks a passing command to give up the data folder.
pub const HANDOVER: &str = "/handover";

/// Where a firm's data is and how it is set up.
pub struct Site {
    pub folder: Folder,
    pub settings: Settings,
    /// Whether this process stays long enough for links to point at it. Otherwise they point where `serve` will listen.
    pub serves_links: bool,
}

impl Site {
    pub fn secret(&self) -> Result<String> {
        self.settings.internal_key.clone().map_or_else(|| self.folder.internal_key(), Ok)
    }

    pub fn key(&self) -> Result<InternalKey> {
        Ok(InternalKey::new(&self.secret()?)?)
    }

    pub fn database(&self) -> Result<Database> {
        self.settings.database_url.clone().map_or_else(
            || self.folder.stores().map(Database::Sqlite),
            |url| Ok(Database::from_postgres_url(&url)?),
        )
    }

    /// The `named` services, and every one that has no address in the settings.
    pub fn list_local_services(&self, named: &[&str]) -> Vec<&'static str> {
        let is_local =
            |name: &&str| named.contains(name) || !self.settings.services.contains_key(*name);
        SERVICES.into_iter().filter(is_local).collect()
    }

    pub fn list_remote_services(&self) -> impl Iterator<Item = &'static str> {
        SERVICES.into_iter().filter(|name| self.settings.services.contains_key(*name))
    }

    /// Where the documents' originals are.
    pub fn blobs(&self) -> Result<Blobs> {
        Ok(match &self.settings.storage_url {
            Some(url) => Blobs::on_s3(url, &self.settings.storage)?,
            None => Blobs::in_folder(&self.folder.stores()?.join("documents"))?,
        })
    }

    /// On Postgres any number of processes may run the services, so nobody owns the folder.
    pub fn needs_owner(&self) -> bool {
        self.settings.database_url.is_none()
    }
}

pub struct Host {
    pub node: Arc<Node>,
    pub listeners: Listeners,
    /// What the HTTP port serves, if the gateway runs here.
    pub gateway: Option<Started>,
    ownership: Option<Ownership>,
}

impl Host {
    /// Runs the `named` services and every one that has no address in the settings.
    pub async fn start(
        site: &Arc<Site>,
        named: &[&str],
        ownership: Option<Ownership>,
    ) -> Result<Self> {
        // Compiled on another core while the stores open.
        tokio::task::spawn_blocking(contract);
        let settings = &site.settings;
        let database = site.database()?;
        // The data directory's owner needs a gateway for the commands that attach to it.
        let has_gateway = named.contains(&GATEWAY) || ownership.is_some();
        let mut local_services = site.list_local_services(named);
        local_services.extend(has_gateway.then_some(GATEWAY));
        let has_unregistered_store = check_stores(site, &database, &local_services).await?;

        let (key, time_zone, limits) =
            (site.key()?, settings.time_zone()?, settings.runtime_limits());
        let node = Node::start(NodeConfig {
            key,
            database: database.clone(),
            nats_url: settings.nats_url.clone(),
            ca_file: settings.tls.ca_file.clone(),
            time_zone,
            limits,
        })
        .await?;

        if let Some(url) = settings.origin() {
            node.known_origin.get_or_init(|| url);
        }

        // Side by side, but for the one that all others call and the one that calls others as it starts.
        let (first, rest) = SERVICES.split_at(1);
        let (others, last) = rest.split_at(rest.len() - 1);
        for stage in [first, others, last] {
            let starts = stage.iter().map(|&name| {
                let url = settings.services.get(name).filter(|_| !named.contains(&name)).cloned();
                let (node, site) = (node.clone(), site.clone());
                tokio::spawn(async move {
                    let started = match url {
                        Some(url) => node
                            .backends
                            .connect(name, &url, site.settings.tls.ca_file.as_deref())
                            .map_err(Into::into),
                        None => start_service(name, &node, &site).await,
                    };
                    started.with_context(|| format!("Cannot start the {name} service"))
                })
            });
            for started in join_all(starts).await {
                started??;
            }
        }
        let gateway = if has_gateway {
            Some(
                chancery_gateway::start(&node, settings.gateway()?)
                    .await
                    .context("Cannot start the gateway")?,
            )
        } else {
            None
        };
        if has_unregistered_store {
            stores::register_stores(&database).await?;
        }
        // On Postgres, a passing command's data directory is not the service's disk.
        let has_volume = if site.needs_owner() {
            local_services.contains(&"workspace")
        } else {
            named.contains(&"workspace")
        };
        if has_volume && let Err(error) = stores::volume::register_volume(site, &database).await {
            tracing::warn!(cause = format!("{error:#}"), "cannot register the workspaces' volume");
        }
        if site.needs_owner() || local_services.contains(&"intake") {
            node.require_free_space(site.folder.stores()?);
        }
        if local_services.contains(&"workspace") {
            node.require_free_space(site.folder.get_workspaces_path());
        }
        Ok(Self { node, listeners: Listeners::default(), gateway, ownership })
    }

    /// Lets other commands on this data folder attach, and links work without a server. A host that gives way to `serve` passes
    /// `asked_to_leave`, which is cancelled when one starts.
    pub async fn admit_commands(
        &self,
        site: &Site,
        asked_to_leave: Option<CancellationToken>,
    ) -> Result<()> {
        let Some(gateway) = &self.gateway else {
            return Ok(());
        };
        let node = self.node.clone();
        let hand_over = async move |request: Request| {
            let (head, _) = request.into_parts();
            match (
                node.roster.identify(&node.key, HANDOVER, &head.headers, "cli").await,
                asked_to_leave,
            ) {
                (Ok(identity), Some(asked)) if identity.caller.is_system() => {
                    asked.cancel();
                    StatusCode::ACCEPTED
                }
                _ => StatusCode::CONFLICT,
            }
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .context("Cannot listen on loopback")?;
        let address = self
            .listeners
            .serve(listener, gateway.router.clone().route(HANDOVER, post(hand_over)))?;
        let later = site
            .settings
            .listen
            .as_deref()
            .unwrap_or(USUAL_ADDRESS)
            .replace("0.0.0.0", "127.0.0.1");
        let later = if later.contains(':') { later } else { format!("127.0.0.1:{later}") };
        self.node.known_origin.get_or_init(|| {
            format!("http://{}", if site.serves_links { address.to_string() } else { later })
        });
        self.ownership.as_ref().map_or(Ok(()), |ownership| site.folder.announce(ownership, address))
    }

    pub async fn stop(self) {
        self.node.closing.cancel();
        self.listeners.drain().await;
        self.node.stop().await;
    }
}

/// Returns whether a store of `local_services` has yet to be registered.
async fn check_stores(site: &Site, database: &Database, local_services: &[&str]) -> Result<bool> {
    let mut inspector = database.inspect();
    if inspector.has_misplaced_tables().await? {
        database.relocate_tables(&SCHEMAS).await?;
    }
    stores::check_membership(site, database, &mut inspector, local_services).await
}

async fn start_service(name: &str, node: &Arc<Node>, site: &Site) -> Result<()> {
    let settings = &site.settings;
    let started = match name {
        "directory" => {
            let query = settings.query.clone();
            let offers = chancery_directory::Offers {
                sources: Box::new(move |caller| query.sources_for(caller)),
                workspaces: settings.workspace.names(),
                upstreams: settings
                    .upstreams
                    .iter()
                    .map(|(name, it)| (name.clone(), it.roles.clone()))
                    .collect(),
            };
            chancery_directory::start(node, offers).await
        }
        "audit" => chancery_audit::start(node).await,
        "cases" => chancery_cases::start(node).await,
        "tasks" => chancery_tasks::start(node).await,
        "query" => chancery_query::start(node, &settings.query).await,
        "weather" => chancery_weather::start(node, &settings.weather).await,
        "workspace" => chancery_workspace::start(node, &settings.workspace).await,
        "intake" => {
            chancery_intake::start(
                node,
                &settings.intake,
                &settings.search,
                site.blobs()?,
                site.folder.stores()?,
            )
            .await
        }
        _ => unreachable!("{name} is not in SERVICES"),
    };
    Ok(started?)
}

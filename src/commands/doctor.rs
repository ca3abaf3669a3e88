//! `chancery doctor`: checks the set-up, and names the fix for each fault.

use std::{process::Command, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use chancery_gateway::client::{McpClient, Selection};
use chancery_proto::{
    audit::{GetCheckpointRequest, audit_service_client::AuditServiceClient},
    intake::GetSearchStatusRequest,
    query::{ListTablesRequest, query_service_client::QueryServiceClient},
};
use chancery_runtime::{clock, https, transport::Transport};
use serde_json::json;
use tokio::time::timeout;

use super::{Desk, acting_as};
use crate::{
    host::Site,
    link::Link,
    output::{self, Output},
    stores,
};

const PATIENCE: Duration = Duration::from_secs(15);
const USUAL_LAG: i64 = 10 * clock::SECOND;
#[cfg(unix)]
const LEAST_FREE_BYTES: u64 = 200 << 20;

struct Rounds {
    output: Output,
    faults: usize,
}

impl Rounds {
    async fn require(
        &mut self,
        subject: &str,
        fix: &str,
        test: impl Future<Output = Result<String>>,
    ) -> Result<()> {
        let finding = in_time(test).await;
        self.faults += usize::from(finding.is_err());
        self.report(subject, finding, "FAULT", fix)
    }

    /// For what Chancery works without, only less well.
    async fn advise(
        &self,
        subject: &str,
        fix: &str,
        test: impl Future<Output = Result<String>>,
    ) -> Result<()> {
        self.report(subject, in_time(test).await, "note", fix)
    }

    fn report(
        &self,
        subject: &str,
        finding: Result<String>,
        state_if_bad: &str,
        fix: &str,
    ) -> Result<()> {
        let (state, finding, fix) = match finding {
            Ok(finding) => ("ok", finding, None),
            Err(fault) => (state_if_bad, output::explain(fault), Some(fix)),
        };
        let finding = output::printable(&finding);
        if self.output.json {
            let state = state.to_lowercase();
            return output::line(
                json!({ "check": subject, "state": state, "finding": finding, "fix": fix }),
            );
        }
        let fix = fix.map(|fix| format!("\n      Fix: {fix}")).unwrap_or_default();
        output::line(format!("{state:6}{subject}: {finding}{fix}"))
    }
}

async fn in_time(test: impl Future<Output = Result<String>>) -> Result<String> {
    timeout(PATIENCE, test).await.context("It did not answer in time")?
}

pub async fn run(site: &Arc<Site>, accept_store: Option<String>, output: Output) -> Result<()> {
    if let Some(service) = accept_store {
        stores::accept_store(site, &service).await?;
    }
    let (mut rounds, settings) = (Rounds { output, faults: 0 }, &site.settings);
    let valid = async {
        settings
            .check_exposure()
            .and(settings.tls.acceptor().map_err(Into::into))
            .map(|_| "valid".into())
    };
    let fix = "Correct chancery.toml or the CHANCERY_ variables.";
    rounds.require("Settings", fix, valid).await?;
    let fix = "Free some space, or give --data a folder that this user can write.";
    rounds.require("Data folder", fix, async { data_folder(site) }).await?;
    let storage =
        async { Ok(site.blobs()?.probe().await.map(|()| "can be written and read".into())?) };
    let fix = "Check storage_url, that the bucket exists, and its credentials.";
    rounds.require("Document storage", fix, storage).await?;
    // A service that runs elsewhere has other disks.
    if !settings.services.contains_key("workspace") {
        for (name, folder) in settings.workspace.mounted() {
            let opens = async {
                let path = folder.display().to_string();
                std::fs::read_dir(folder).with_context(|| path.clone()).map(|_| path)
            };
            let fix = "Make or mount the folder, or correct workspace.roots.";
            rounds.require(&format!("Workspace {name}"), fix, opens).await?;
        }
    }
    if let Some(url) = &settings.nats_url {
        let nats = async {
            Ok(chancery_runtime::audit::check_nats(
                url,
                site.key()?,
                settings.tls.ca_file.as_deref(),
            )
            .await
            .map(|()| "JetStream answers".into())?)
        };
        let fix = "Start NATS with JetStream on (-js), and check nats_url. Events wait until then.";
        rounds.require("NATS", fix, nats).await?;
    }
    let mut has_tesseract = false;
    let tesseract = async {
        let version = Command::new(&settings.intake.limits.tesseract)
            .arg("--version")
            .output()
            .context("It cannot be run, so scans are not read")?;
        has_tesseract = true;
        Ok(String::from_utf8_lossy(&version.stdout).lines().next().unwrap_or("found").to_owned())
    };
    let fix = "Install it, such as with `apt install tesseract-ocr` or `brew install tesseract`.";
    rounds.advise("Tesseract", fix, tesseract).await?;
    if has_tesseract {
        let limits = &settings.intake.limits;
        let languages = async {
            chancery_paper::read::check_ocr_languages(limits)?;
            Ok(limits.ocr_languages.clone())
        };
        let fix = "Install each language, such as with `apt install tesseract-ocr-ita`, or correct intake.limits.ocr_languages.";
        rounds.require("OCR languages", fix, languages).await?;
    }
    if settings.intake.claude.is_enabled() {
        let models = async { Ok(settings.intake.claude.check_models().await?) };
        let fix = "Check api_key, url, small_model and large_model in [intake.claude].";
        rounds.require("Claude", fix, models).await?;
    }
    // In a container, a loopback address is not the gateway's.
    if let Some(url) = settings.origin().filter(|url| url.starts_with("https:")) {
        let fix = "Start `chancery serve`, and point the tunnel or the proxy at its HTTP port.";
        rounds.advise("Public address", fix, ready(&url)).await?;
    }

    let mut link = None;
    let open = async {
        link = Some(Link::open(site.clone()).await?);
        Ok(if site.needs_owner() { "SQLite" } else { "Postgres" }.into())
    };
    let fix = if site.needs_owner() {
        "Do as the finding says, or check the data folder's permissions and free space."
    } else {
        "Check that Postgres is up, and that database_url and its user's right to make schemas are in order."
    };
    rounds.require("Database", fix, open).await?;
    if link.is_some() || site.needs_owner() {
        // Outside the timeout, since its duration grows with the stores.
        let result = stores::check_integrity(site).await.map(|()| "complete".to_owned());
        let fix = "Stop Chancery, keep a copy of the data, and restore the latest backup.";
        rounds.require("Stores", fix, async { result }).await?;
    }
    if let Some(link) = link {
        let checked =
            services(&mut rounds, site, acting_as(site, link.transport(), None, "cli")?).await;
        link.leave().await;
        checked?;
    }
    ensure!(rounds.faults == 0, "{} of the checks found a fault.", rounds.faults);
    Ok(())
}

fn data_folder(site: &Site) -> Result<String> {
    let folder = site.folder.stores()?;
    tempfile::tempfile_in(&folder)
        .with_context(|| format!("Cannot write in {}", folder.display()))?;
    #[cfg(unix)]
    {
        let free = rustix::fs::statvfs(&folder).map(|it| it.f_bavail * it.f_frsize)?;
        ensure!(free >= LEAST_FREE_BYTES, "Only {} MB are free.", free >> 20);
    }
    Ok(site.folder.path().display().to_string())
}

/// Also `chancery ready`, for a container's health check.
pub async fn ready(url: &str) -> Result<String> {
    let response = https::client()
        .await?
        .get(format!("{}/readyz", url.trim_end_matches('/')))
        .timeout(Duration::from_secs(10))
        .send()
        .await?;
    let (status, text) = (response.status(), response.text().await?);
    ensure!(
        status.is_success(),
        "{url} answers {status}. {}",
        text.trim().chars().take(200).collect::<String>()
    );
    Ok(format!("{url} is ready"))
}

async fn services(rounds: &mut Rounds, site: &Site, transport: Transport) -> Result<()> {
    let desk = Desk { transport: transport.clone(), output: rounds.output };
    let mut health = None;
    let ask = async {
        health = Some(chancery_gateway::health::fetch(&transport).await?);
        Ok("answers".into())
    };
    let fix = "Give every process the same internal_key, and start the directory service.";
    rounds.require("Gateway", fix, ask).await?;
    let health = health.unwrap_or_default();
    for process in health.processes {
        let test = async {
            ensure!(process.problem.is_none(), "{}", process.problem.unwrap_or_default());
            ensure!(
                process.audit_lag_micros < USUAL_LAG,
                "Audit events have waited for {} s.",
                process.audit_lag_micros / clock::SECOND
            );
            Ok("answers, and its events are delivered".into())
        };
        let fix = "Start it, and check its address in [services], its database, NATS and the audit service.";
        rounds.require(&format!("Services in {}", process.name), fix, test).await?;
    }
    for upstream in health.upstreams {
        let test = async {
            upstream.trouble.map_or(
                Ok(format!("{} tools. {}", upstream.tools, upstream.remarks.join(" "))),
                |it| Err(anyhow::Error::msg(it)),
            )
        };
        let fix = "Start it, or correct its section in [upstreams].";
        rounds.require(&format!("Upstream {}", upstream.name), fix, test).await?;
    }
    let tools = async {
        let listed = McpClient::new(transport.clone(), Selection::default())
            .request("tools/list", json!({}))
            .await?
            .map_err(anyhow::Error::msg)?;
        Ok(format!("{} are offered", listed["tools"].as_array().map_or(0, Vec::len)))
    };
    rounds.require("Tools", "Give each upstream's tools names of their own.", tools).await?;
    for source in site.settings.query.sources_for(&chancery_runtime::Caller::system()) {
        let request = ListTablesRequest { source: source.clone(), ..Default::default() };
        let test = async {
            let listed = QueryServiceClient::new(transport.clone()).list_tables(request).await?;
            let count = listed.get_ref().tables.len();
            Ok(format!("{count} {}", if count == 1 { "table" } else { "tables" }))
        };
        let fix = "Check its url and tables in [query.sources].";
        rounds.require(&format!("SQL source {source}"), fix, test).await?;
    }
    let log = async {
        let head = AuditServiceClient::new(transport.clone())
            .get_checkpoint(GetCheckpointRequest {})
            .await?
            .into_inner();
        ensure!(head.problem.is_none(), "{}", head.problem());
        Ok(format!("{} events are signed", head.size))
    };
    let fix = "Start the audit service. If it runs, `chancery audit verify` says more.";
    rounds.require("Audit log", fix, log).await?;
    let search = async {
        let status =
            desk.intake().get_search_status(GetSearchStatusRequest::default()).await?.into_inner();
        ensure!(status.problem.is_none(), "{}", status.problem());
        Ok(format!("{} documents wait for embeddings", status.documents_to_embed))
    };
    let fix = "Check the [search] settings. Until then, search goes by words.";
    rounds.advise("Search", fix, search).await
}

use std::{io::IsTerminal, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use chancery_proto::directory::{
    CreateSignInLinkRequest, directory_service_client::DirectoryServiceClient,
};
use chancery_runtime::{access::signed, actor::off_thread, serve, trace, transport::Transport};
use clap::{Args, builder::PossibleValuesParser};
use http::StatusCode;
use serde_json::json;
use tokio::{
    net::TcpListener,
    time::{Instant, sleep, timeout},
};

use super::{Desk, acting_as, connect, watch};
use crate::{
    cli::Options,
    demo,
    folder::Ownership,
    host::{GATEWAY, HANDOVER, Host, SERVICES, Site},
    link::{PATIENCE, PAUSE},
    output,
};

#[derive(Args)]
pub struct Arguments {
    /// Offer only these [default: all]
    #[arg(value_name = "SERVICE", value_parser = PossibleValuesParser::new(SERVICES.into_iter().chain([GATEWAY])))]
    services: Vec<String>,
    /// For MCP and the command line [default: 127.0.0.1:7700]. With it, ports not given are chosen freely
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// For gRPC [default: 127.0.0.1:7701]
    #[arg(long, value_name = "ADDR")]
    grpc_listen: Option<String>,
    /// For /metrics [default: 127.0.0.1:7702]
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<String>,
    /// Validate the settings and exit
    #[arg(long)]
    check: bool,
}

pub async fn run(site: &Arc<Site>, arguments: Arguments, options: &Options) -> Result<()> {
    ensure!(
        options.server.is_none() && options.user.is_none(),
        "serve takes neither --server nor --user."
    );
    let settings = &site.settings;
    settings.check_exposure()?;
    if arguments.check {
        return Ok(());
    }
    let mut named: Vec<&str> = arguments.services.iter().map(String::as_str).collect();
    if named.is_empty() {
        named = SERVICES
            .into_iter()
            .filter(|name| !settings.services.contains_key(*name))
            .chain([GATEWAY])
            .collect();
    }
    let has_gateway = named.contains(&GATEWAY);

    let (http, grpc) = (
        arguments.listen.or(settings.listen.clone()),
        arguments.grpc_listen.or(settings.grpc_listen.clone()),
    );
    let beside_others = http.is_some() || (grpc.is_some() && !has_gateway);
    let usual = |port: u16| format!("127.0.0.1:{}", if beside_others { 0 } else { port });
    let http = bind(http.unwrap_or_else(|| usual(7700)), "--listen").await?;
    let grpc = bind(grpc.unwrap_or_else(|| usual(7701)), "--grpc-listen").await?;
    let metrics = arguments.metrics_listen.or(settings.metrics_listen.clone());
    let metrics = bind(metrics.unwrap_or_else(|| usual(7702)), "--metrics-listen").await?;

    let tls = settings.tls.acceptor()?;
    if let Some(url) = settings.otlp_url.clone() {
        let service =
            if let [only] = named[..] { format!("chancery-{only}") } else { "chancery".into() };
        off_thread(move || trace::export_to(&url, service)).await?;
    }
    if !site.needs_owner() {
        let database = site.database()?;
        tokio::select! {
            reached = database.wait() => reached?,
            () = stop_signal()? => return Ok(()),
        }
    }
    let mut host = Host::start(site, &named, take_folder(site).await?).await?;
    host.listeners = serve::Listeners::new(settings.connection_limits());
    let served = async {
        let (node, stop) = (&host.node, stop_signal()?);
        let (backends, mut reachable) = (node.backends.clone(), http.local_addr()?);
        let services = Transport::new(move |request| backends.send(request));
        if reachable.ip().is_unspecified() {
            reachable.set_ip(std::net::Ipv4Addr::LOCALHOST.into());
        }
        if has_gateway {
            node.known_origin.get_or_init(|| format!("http://{reachable}"));
        }
        if options.demo {
            demo::load(site, services.clone()).await?;
        }
        if let Some(folder) = settings.intake.watch.clone().filter(|_| named.contains(&"intake")) {
            ensure!(
                folder.is_dir(),
                "intake.watch must be a folder, and {} is none.",
                folder.display()
            );
            let desk = Desk {
                transport: acting_as(site, services.clone(), None, "watch")?,
                output: output::Output { json: false },
            };
            node.actors.spawn("watched folder", move || watch::watch(desk.clone(), folder.clone()));
        }
        host.admit_commands(site, None).await?;
        let front = host.gateway.clone().filter(|_| has_gateway);
        if let Some(gateway) = &front {
            gateway.connect_upstreams().await?;
        }
        let front = front.map_or_else(|| serve::probes(node.clone()), |it| it.router);
        let http = format!("http://{}", host.listeners.serve(http, front)?);
        let offered = serve::grpc(node, |name| named.contains(&name)).await?;
        let grpc = match tls {
            Some(acceptor) => host.listeners.serve_tls(grpc, acceptor, offered)?,
            None => host.listeners.serve(grpc, offered)?,
        };
        let metrics = format!(
            "http://{}/metrics",
            host.listeners.serve(metrics, serve::metrics(node.clone()))?
        );

        let mcp = has_gateway.then(|| {
            format!("{}/mcp", settings.public_url.as_ref().unwrap_or(&http).trim_end_matches('/'))
        });
        if options.json || settings.log_format == crate::logging::Format::Json {
            output::line(
                json!({ "http": http, "mcp": mcp, "grpc": grpc.to_string(), "metrics": metrics }),
            )?;
        } else {
            let front = mcp.as_ref().map_or(format!("Health   {http}/readyz"), |mcp| {
                format!("MCP      {mcp}\n  Browser  {}/dashboard", node.origin())
            });
            let (names, data) = (named.join(", "), site.folder.path().display());
            let data = if site.needs_owner() { data.to_string() } else { "Postgres".to_owned() };
            output::line(format!(
                "Chancery is serving {names}.\n\n  {front}\n  gRPC     {grpc}\n  Metrics  {metrics}\n  Data     {data}\n"
            ))?;
            if has_gateway {
                // A link in a log file would be a way in for whoever reads logs.
                if std::io::stdout().is_terminal() {
                    let email = options.demo.then_some(demo::ADMIN);
                    let mut directory =
                        DirectoryServiceClient::new(acting_as(site, services, email, "cli")?);
                    if let Ok(link) =
                        directory.create_sign_in_link(CreateSignInLinkRequest {}).await
                    {
                        output::line(format!(
                            "Sign in to the dashboard (this link works once):\n  {}",
                            link.get_ref().url
                        ))?;
                    }
                }
                output::line(connect::next_steps(site, options)?)?;
            }
        }
        stop.await;
        Ok(())
    };
    let served = served.await;
    host.stop().await;
    served
}

async fn bind(address: String, flag: &str) -> Result<TcpListener> {
    let address =
        if address.parse::<u16>().is_ok() { format!("127.0.0.1:{address}") } else { address };
    TcpListener::bind(&address).await.with_context(|| {
        format!("Cannot listen on {address} (choose another HOST:PORT with {flag})")
    })
}

/// A passing command that owns the folder is asked to give it up, and attaches to this process instead.
async fn take_folder(site: &Site) -> Result<Option<Ownership>> {
    let (path, deadline) = (site.folder.path().display(), Instant::now() + PATIENCE);
    while site.needs_owner() {
        if let Some(ownership) = site.folder.try_own()? {
            return Ok(Some(ownership));
        }
        if let Some(url) = site.folder.owner_url() {
            let request = signed(
                http::Request::post(HANDOVER).body(Default::default())?,
                &site.key()?,
                &chancery_runtime::Caller::system().statement(),
            );
            let answer = timeout(PATIENCE, Transport::remote(&url)?.send(request)).await;
            if answer.is_ok_and(|answer| answer.status() == StatusCode::CONFLICT) {
                bail!(
                    "Another `chancery serve` is running on {path}. Stop it, or give this one its own --data folder."
                );
            }
        }
        ensure!(
            Instant::now() < deadline,
            "Another process holds the data folder {path} and does not answer."
        );
        sleep(PAUSE).await;
    }
    Ok(None)
}

/// Listens from now on for Ctrl-C, and for SIGTERM where there is one.
#[cfg(unix)]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

//! A file for each group of commands. Each makes ordinary calls, so access and audit apply as ever.

pub mod audit;
pub mod client;
mod client_export;
pub mod connect;
mod doctor;
pub mod document;
mod export_line;
pub mod ingest;
pub mod project;
pub mod serve;
pub mod token;
mod tools;
pub mod user;
mod watch;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use chancery_gateway::{client::McpClient, stdio};
use chancery_proto::{
    directory::{CreateSignInLinkRequest, directory_service_client::DirectoryServiceClient},
    intake::intake_service_client::IntakeServiceClient,
    runtime::{Statement, statement::Subject},
};
use chancery_runtime::{
    access::signed,
    contract::json::render_response,
    transport::{Request, Transport},
};
use http::{HeaderValue, header::AUTHORIZATION};
use prost::Name;
use serde_json::Value;
use tokio::{runtime::Handle, task::block_in_place};

use crate::{
    backup,
    cli::{Cli, Command, Options},
    demo,
    folder::Folder,
    host::Site,
    link::Link,
    logging,
    output::Output,
    settings::Settings,
};

const LARGEST_PAGE: Option<i32> = Some(1000);

/// What a command works with.
#[derive(Clone)]
pub struct Desk {
    pub transport: Transport,
    pub output: Output,
}

impl Desk {
    pub fn intake(&self) -> IntakeServiceClient<Transport> {
        IntakeServiceClient::new(self.transport.clone())
    }

    pub fn directory(&self) -> DirectoryServiceClient<Transport> {
        DirectoryServiceClient::new(self.transport.clone()).max_decoding_message_size(usize::MAX)
    }
}

pub async fn run(Cli { command, options }: Cli) -> Result<()> {
    let folder = Folder::new(options.data.as_deref())?;
    let site = Arc::new(Site {
        settings: Settings::load(options.config.as_deref(), &folder)?,
        folder,
        serves_links: matches!(command, Command::Stdio(_)),
    });
    logging::start(site.settings.log_format)?;
    let output = Output { json: options.json };
    let command = match command {
        Command::Backup { .. } | Command::Restore { .. } | Command::Doctor { .. }
            if options.server.is_some() || options.user.is_some() =>
        {
            bail!(
                "This works on the data folder and the database themselves, so it takes neither --server nor --user."
            )
        }
        // Their readers and writers cannot move between threads.
        Command::Backup { file } => {
            return block_in_place(|| {
                Handle::current().block_on(backup::take(&site, &file, output))
            });
        }
        Command::Restore { file } => {
            return block_in_place(|| Handle::current().block_on(backup::restore(&site, &file)));
        }
        Command::Doctor { accept_store } => return doctor::run(&site, accept_store, output).await,
        Command::Ready { url } => return doctor::ready(&url).await.map(drop),
        Command::Audit(audit::Command::Verify(evidence)) if evidence.is_complete() => {
            return evidence.verify(None, output).await;
        }
        Command::Serve(arguments) => return serve::run(&site, arguments, &options).await,
        Command::Connect(arguments) => return connect::run(&site, arguments, &options),
        // An evaluation needs no firm, and makes none.
        Command::Eval(arguments)
            if options.server.is_none() && site.needs_owner() && !site.folder.is_in_use() =>
        {
            return crate::eval::run(&site, arguments, options.json, None).await;
        }
        command => command,
    };
    if let Some(url) = &options.server {
        return work(command, with_token(url)?, &site, &options).await;
    }

    let link = Link::open(site.clone()).await?;
    let result = async {
        if options.demo {
            demo::load(&site, link.transport()).await?;
        }
        let via = if matches!(command, Command::Stdio(_)) { "stdio" } else { "cli" };
        work(
            command,
            acting_as(&site, link.transport(), options.user.as_deref(), via)?,
            &site,
            &options,
        )
        .await
    };
    let result = result.await;
    link.leave().await;
    result
}

async fn work(
    command: Command,
    transport: Transport,
    site: &Site,
    options: &Options,
) -> Result<()> {
    let desk = Desk { transport, output: Output { json: options.json } };
    match command {
        Command::Stdio(narrowing) => {
            let client = McpClient::new(desk.transport, narrowing.into());
            // A wrong user or token stops here, where the client's log will show why.
            client.request("ping", serde_json::json!({})).await?.map_err(anyhow::Error::msg)?;
            tokio::select! {
                served = stdio::serve(client, site.settings.limits.request_bytes) => Ok(served?),
                stopped = serve::stop_signal()? => Ok(stopped),
            }
        }
        Command::Tools(narrowing) => tools::list(&desk, narrowing).await,
        Command::Call { tool, arguments } => tools::call(&desk, &tool, arguments).await,
        Command::User(command) => user::run(&desk, command).await,
        Command::Token(command) => token::run(&desk, command).await,
        Command::Client(command) => client::run(&desk, command).await,
        Command::Project(command) => project::run(&desk, command).await,
        Command::Ingest(arguments) => ingest::run(&desk, arguments).await,
        Command::Document(command) => document::run(&desk, command).await,
        Command::Audit(command) => {
            let key = options.server.is_none().then(|| site.key()).transpose()?;
            let actor = options.user.as_deref().map(str::to_lowercase);
            audit::run(&desk, command, key.map(|key| export_line::Disclosure { key, actor })).await
        }
        Command::Eval(arguments) => {
            crate::eval::run(site, arguments, options.json, Some(&desk)).await
        }
        Command::Dashboard => {
            let link = desk
                .directory()
                .create_sign_in_link(CreateSignInLinkRequest {})
                .await?
                .into_inner();
            eprintln!(
                "This link signs you in once, within an hour. It needs `chancery serve` or `chancery stdio` to be running."
            );
            desk.output.result(&link, &link.url)
        }
        Command::Serve(_)
        | Command::Connect(_)
        | Command::Backup { .. }
        | Command::Restore { .. }
        | Command::Doctor { .. }
        | Command::Ready { .. } => {
            unreachable!("these need no desk")
        }
    }
}

/// Holding the internal key is what entitles a command to act as the owner, or as anyone else.
pub fn acting_as(
    site: &Site,
    transport: Transport,
    email: Option<&str>,
    via: &str,
) -> Result<Transport> {
    let subject = email.map_or(Subject::Owner(true), |email| Subject::Email(email.to_owned()));
    let (key, statement) = (
        site.key()?,
        Statement { subject: Some(subject), via: via.to_owned(), ..Statement::default() },
    );
    Ok(Transport::new(move |request| transport.send(signed(request, &key, &statement))))
}

fn with_token(url: &str) -> Result<Transport> {
    let token = std::env::var("CHANCERY_TOKEN")
        .ok()
        .context("--server needs a token in CHANCERY_TOKEN.")?;
    let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.trim()))
        .ok()
        .context("CHANCERY_TOKEN is not a token.")?;
    bearer.set_sensitive(true);
    let server = Transport::remote(url)?;
    Ok(Transport::new(move |mut request: Request| {
        request.headers_mut().insert(AUTHORIZATION, bearer.clone());
        server.send(request)
    }))
}

/// The rows under `field` from every page of a list. `fetch` takes a page's token.
async fn all_rows<Page, Fetch>(field: &str, fetch: impl Fn(String) -> Fetch) -> Result<Vec<Value>>
where
    Page: Name,
    Fetch: Future<Output = Result<tonic::Response<Page>, tonic::Status>>,
{
    let (mut rows, mut token) = (Vec::new(), String::new());
    loop {
        let mut page = render_response(fetch(token).await?.get_ref())?;
        rows.append(page[field].as_array_mut().context("a list has no rows")?);
        let Value::String(next) = page["next_page_token"].take() else { return Ok(rows) };
        token = next;
    }
}

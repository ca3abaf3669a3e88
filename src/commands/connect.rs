//! The settings that each MCP client needs.

use std::path;

use anyhow::{Result, ensure};
use chancery_gateway::is_safe_for_secrets;
use clap::{Args, ValueEnum};
use serde_json::{Value, json};

use crate::{cli::Options, demo, host::Site, output};

const OAUTH_HINT: &str = "The client opens a browser, where you sign in to Chancery. Add --token to use a bearer token instead.";

#[derive(Args)]
pub struct Arguments {
    client: McpApp,
    /// Over HTTP, send a bearer token instead of signing in [default if CHANCERY_TOKEN is set]
    #[arg(long, conflicts_with = "stdio")]
    token: bool,
    /// Start `chancery stdio` on this machine, even if public_url is set
    #[arg(long, conflicts_with = "server")]
    stdio: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum McpApp {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[value(name = "vscode", alias = "vs-code")]
    VsCode,
}

/// Locally the client starts `chancery stdio`, which needs no token and no running server. With
/// `--server` or `public_url` it connects over HTTP, and signs in with OAuth or sends a token.
pub fn run(site: &Site, arguments: Arguments, options: &Options) -> Result<()> {
    let (client, public_url) = (arguments.client, site.settings.origin());
    let url = options.server.as_deref().or(public_url.as_deref().filter(|_| !arguments.stdio));
    let url = url.map(|url| url.trim_end_matches('/').trim_end_matches("/mcp"));
    ensure!(
        url.is_some() || !arguments.token,
        "--token needs --server or public_url. Over stdio, --user names the caller."
    );
    let has_token = std::env::var_os("CHANCERY_TOKEN").is_some_and(|token| !token.is_empty());
    let uses_oauth = !arguments.token
        && !has_token
        && url.is_some_and(|url| match client {
            // Anthropic's servers call a connector, and a connector has no JSON form.
            McpApp::ClaudeDesktop => {
                !options.json
                    && !is_safe_for_secrets(&url.replace("https:", "http:"))
                    && url.starts_with("https:")
            }
            _ => is_safe_for_secrets(url),
        });
    let server = match (client, url) {
        (_, None) => stdio(stdio_command(site, options)?),
        (McpApp::ClaudeDesktop, Some(url)) if uses_oauth => {
            eprintln!("In Claude, open Settings, Connectors, Add custom connector, and enter:");
            output::line(format!("{url}/mcp"))?;
            eprintln!("{OAUTH_HINT}");
            return Ok(());
        }
        (_, Some(url)) if uses_oauth => json!({ "type": "http", "url": format!("{url}/mcp") }),
        // Its settings file can only start programs.
        (McpApp::ClaudeDesktop, Some(url)) => {
            // Without --server this may be a container, whose paths the client does not have.
            let program = if options.server.is_some() { program()? } else { "chancery".into() };
            let mut server = stdio(vec![program, "stdio".into(), "--server".into(), url.into()]);
            server["env"] = json!({ "CHANCERY_TOKEN": "YOUR_TOKEN" });
            server
        }
        (McpApp::ClaudeCode, Some(url)) => http(url, "${CHANCERY_TOKEN}"),
        (McpApp::Cursor | McpApp::VsCode, Some(url)) => http(url, "${env:CHANCERY_TOKEN}"),
    };
    let (place, key) = match client {
        McpApp::ClaudeCode => (".mcp.json in your project", "mcpServers"),
        McpApp::ClaudeDesktop => (
            "claude_desktop_config.json (Settings, Developer, Edit Config), then restart Claude",
            "mcpServers",
        ),
        McpApp::Cursor => ("~/.cursor/mcp.json", "mcpServers"),
        McpApp::VsCode => (".vscode/mcp.json in your workspace", "servers"),
    };
    // The shells of Windows each quote JSON in a way of their own.
    if client == McpApp::ClaudeCode && !options.json && !cfg!(windows) {
        eprintln!("Run this:");
        output::line(shlex::try_join([
            "claude",
            "mcp",
            "add-json",
            "--scope",
            "user",
            "chancery",
            &server.to_string(),
        ])?)?;
    } else {
        eprintln!("Add this to {place}:");
        output::line(format!("{:#}", json!({ key: { "chancery": server } })))?;
    }
    match (url, &options.user) {
        (Some(_), _) if uses_oauth => eprintln!("{OAUTH_HINT}"),
        (Some(_), _) => eprintln!(
            "CHANCERY_TOKEN is your token, which an admin makes with `chancery token create EMAIL`."
        ),
        (None, None) => eprintln!(
            "The assistant will act as the local owner, who sees every client. Add --user EMAIL for someone else."
        ),
        (None, Some(_)) => {}
    }
    if url.is_some() && options.user.is_some() {
        eprintln!(
            "--user applies only with --stdio: over HTTP, the sign-in or token names the caller."
        );
    }
    Ok(())
}

/// What `serve` suggests once it is up, as commands that can be pasted.
pub fn next_steps(site: &Site, options: &Options) -> Result<String> {
    let chancery = for_shell(&base_command(site, options, options.data.is_some())?)?;
    let (add_user, email) = if options.demo {
        (String::new(), demo::ASSISTANT)
    } else {
        (format!("Add a person:\n  {chancery} user add EMAIL --role assistant\n"), "EMAIL")
    };
    let user =
        if site.settings.public_url.is_some() { String::new() } else { format!(" --user {email}") };
    Ok(format!(
        "Get a link that signs you in to the dashboard:\n  {chancery} dashboard\n{add_user}Connect an assistant (claude-code, claude-desktop, cursor or vscode):\n  {chancery} connect claude-code{user}\n\
         Or make a token, to send to the MCP address as `Authorization: Bearer TOKEN`:\n  {chancery} token create {email}\n\
         Or try a tool now:\n  {chancery} call list_tasks --user {email}"
    ))
}

fn for_shell(command: &[String]) -> Result<String> {
    if cfg!(windows) {
        let quoted =
            |word: &String| if word.contains(' ') { format!("\"{word}\"") } else { word.clone() };
        return Ok(command.iter().map(quoted).collect::<Vec<_>>().join(" "));
    }
    Ok(shlex::try_join(command.iter().map(String::as_str))?)
}

fn stdio_command(site: &Site, options: &Options) -> Result<Vec<String>> {
    // The client will start it elsewhere and with another environment, so the folder is always named.
    let mut command = base_command(site, options, true)?;
    command.insert(1, "stdio".into());
    command.extend(options.user.iter().flat_map(|email| ["--user".to_owned(), email.clone()]));
    command.extend(options.demo.then(|| "--demo".to_owned()));
    Ok(command)
}

fn base_command(site: &Site, options: &Options, name_folder: bool) -> Result<Vec<String>> {
    let mut command = vec![program()?];
    if name_folder {
        command.extend(["--data".to_owned(), site.folder.path().display().to_string()]);
    }
    if let Some(config) = &options.config {
        command.extend(["--config".to_owned(), path::absolute(config)?.display().to_string()]);
    }
    Ok(command)
}

fn program() -> Result<String> {
    Ok(std::env::current_exe()?.display().to_string())
}

fn stdio(command: Vec<String>) -> Value {
    json!({ "type": "stdio", "command": command[0], "args": command[1..] })
}

fn http(url: &str, token: &str) -> Value {
    json!({ "type": "http", "url": format!("{url}/mcp"), "headers": { "Authorization": format!("Bearer {token}") } })
}

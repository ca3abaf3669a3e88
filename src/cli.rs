//! The command line's shape.

use std::path::PathBuf;

use chancery_gateway::client::Selection;
use clap::{Args, Parser, Subcommand};

use crate::commands::{audit, client, connect, document, ingest, project, serve, token, user};

/// Safe hands for a firm's AI assistants on its clients, cases, tasks, documents, databases and files.
#[derive(Parser)]
#[command(version, after_help = "Start with: chancery serve --demo")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub options: Options,
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Options {
    /// The data folder [default: the platform's]
    #[arg(long, global = true, value_name = "DIR", env = "CHANCERY_DATA")]
    pub data: Option<PathBuf>,
    /// The settings [default: chancery.toml in the data folder]
    #[arg(long, global = true, value_name = "FILE", env = "CHANCERY_CONFIG")]
    pub config: Option<PathBuf>,
    /// Work on this server, with the token in CHANCERY_TOKEN
    #[arg(long, global = true, value_name = "URL")]
    pub server: Option<String>,
    /// Act as this user instead of the local owner
    #[arg(long, global = true, value_name = "EMAIL", conflicts_with = "server")]
    pub user: Option<String>,
    /// First load a fictional firm, if the data folder is empty
    #[arg(long, global = true, conflicts_with = "server")]
    pub demo: bool,
    /// Print results as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Run the services and the gateway
    Serve(serve::Arguments),
    /// Speak MCP on standard input and output
    Stdio(Narrowing),
    /// Print the settings that connect an MCP client
    Connect(connect::Arguments),
    /// Print a link that signs you in to the dashboard
    Dashboard,
    /// List the tools
    Tools(Narrowing),
    /// Call a tool and print its result
    Call {
        tool: String,
        /// The arguments as a JSON object, or - to read them from standard input
        #[arg(value_name = "JSON", default_value = "{}")]
        arguments: String,
    },
    /// Manage people and service accounts
    #[command(subcommand)]
    User(user::Command),
    /// Manage bearer tokens
    #[command(subcommand)]
    Token(token::Command),
    /// Manage clients and their teams
    #[command(subcommand)]
    Client(client::Command),
    /// Manage projects
    #[command(subcommand)]
    Project(project::Command),
    /// Take in documents, and file those that are clear
    Ingest(ingest::Arguments),
    /// Decide on documents as a person
    #[command(subcommand)]
    Document(document::Command),
    /// Report how well documents are read, filed and found
    Eval(crate::eval::Arguments),
    /// Write everything to a new file, also while serving
    Backup { file: PathBuf },
    /// Load a backup into an empty data folder or database
    Restore { file: PathBuf },
    /// Check the set-up, and name the fix for each fault
    Doctor {
        /// First accept that this service's store is lost or replaced, and go on with what is there
        #[arg(long, value_name = "SERVICE")]
        accept_store: Option<String>,
    },
    /// Succeed if a server is ready, for a container's health check
    Ready {
        #[arg(default_value = "http://127.0.0.1:7702")]
        url: String,
    },
    /// Read and verify the audit log
    #[command(subcommand)]
    Audit(audit::Command),
}

#[derive(Args)]
pub struct Narrowing {
    /// Only these toolsets
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    pub toolsets: Vec<String>,
    /// Only tools that change nothing
    #[arg(long)]
    pub read_only: bool,
}

impl From<Narrowing> for Selection {
    fn from(Narrowing { toolsets, read_only }: Narrowing) -> Self {
        Self { toolsets, read_only, is_compact: false }
    }
}

mod import;

use std::path::PathBuf;

use anyhow::Result;
use chancery_proto::directory::{
    AddClientRequest, AssignClientRequest, ListClientProfilesRequest, UnassignClientRequest,
    UpdateClientRequest,
};
use clap::{Args, Subcommand};

use super::{Desk, LARGEST_PAGE, all_rows, client_export};

#[derive(Subcommand)]
pub enum Command {
    /// Add a client and print the id
    Add {
        name: String,
        #[command(flatten)]
        profile: Profile,
    },
    /// List clients and their teams
    List {
        /// Text in a name or an alias
        #[arg(long, value_name = "TEXT")]
        search: Option<String>,
        #[arg(long)]
        include_archived: bool,
    },
    /// Change a client, given by id or name
    Update {
        client: String,
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        profile: Profile,
        #[arg(long = "remove-alias", value_name = "NAME")]
        remove_aliases: Vec<String>,
        /// Bring back an archived client
        #[arg(long)]
        restore: bool,
        /// Fail if the client's version, as `list --json` shows it, is no longer this
        #[arg(long, value_name = "VERSION")]
        expected_version: Option<i64>,
    },
    /// Take a client out of lists. Their records stay
    Archive { client: String },
    /// Add and update clients from a CSV or xlsx file with a `name` column
    Import {
        file: PathBuf,
        /// Only list what would change
        #[arg(long)]
        dry_run: bool,
    },
    /// Write a client's records and documents to a new zip file
    Export { client: String, file: PathBuf },
    /// Put a user on a client's team
    Assign { client: String, email: String },
    /// Take a user off a client's team
    Unassign { client: String, email: String },
}

#[derive(Args)]
pub struct Profile {
    /// Another name that they go by; may be repeated
    #[arg(long = "alias", value_name = "NAME")]
    aliases: Vec<String>,
    #[arg(long, value_name = "ID")]
    tax_id: Option<String>,
    #[arg(long, value_name = "TEXT")]
    address: Option<String>,
    /// A bank account; may be repeated
    #[arg(long = "account", value_name = "NUMBER")]
    accounts: Vec<String>,
    /// "NAME, EMAIL, PHONE", or any of those; may be repeated
    #[arg(long = "contact", value_name = "TEXT")]
    contacts: Vec<String>,
}

pub async fn run(desk: &Desk, command: Command) -> Result<()> {
    match command {
        Command::Add {
            name,
            profile: Profile { aliases, tax_id, address, accounts, contacts },
        } => {
            let (tax_id, address) = (tax_id.unwrap_or_default(), address.unwrap_or_default());
            let added = desk
                .directory()
                .add_client(AddClientRequest {
                    name,
                    aliases,
                    tax_id,
                    address,
                    accounts,
                    contacts,
                    ..Default::default()
                })
                .await?;
            desk.output.result(
                added.get_ref(),
                added.get_ref().client.as_ref().map_or(0, |client| client.id),
            )
        }
        Command::List { search, include_archived } => {
            let search = search.unwrap_or_default();
            let request = |page_token| ListClientProfilesRequest {
                search: search.clone(),
                include_archived,
                limit: LARGEST_PAGE,
                page_token,
                ..Default::default()
            };
            let rows = all_rows("clients", |token| async {
                desk.directory().list_client_profiles(request(token)).await
            })
            .await?;
            let columns = ["id", "name", "aliases", "team", "archived"];
            desk.output.table(rows, if include_archived { &columns } else { &columns[..4] })
        }
        Command::Update {
            client,
            name,
            profile: Profile { aliases: add_aliases, tax_id, address, accounts, contacts },
            remove_aliases,
            restore,
            expected_version,
        } => {
            let (message, archived) =
                (format!("Updated client {client}."), restore.then_some(false));
            let request = UpdateClientRequest {
                client,
                name,
                add_aliases,
                remove_aliases,
                tax_id,
                address,
                archived,
                expected_version,
                accounts,
                contacts,
                ..Default::default()
            };
            desk.output.done(desk.directory().update_client(request).await?.get_ref(), &message)
        }
        Command::Archive { client } => {
            let message = format!("Archived client {client}.");
            let request =
                UpdateClientRequest { client, archived: Some(true), ..Default::default() };
            desk.output.done(desk.directory().update_client(request).await?.get_ref(), &message)
        }
        Command::Import { file, dry_run } => import::import_clients(desk, &file, dry_run).await,
        Command::Export { client, file } => client_export::run(desk, &client, &file).await,
        Command::Assign { client, email } => {
            let message = format!("{email} is on the team of client {client}.");
            let request = AssignClientRequest { client, email, ..Default::default() };
            desk.output.done(desk.directory().assign_client(request).await?.get_ref(), &message)
        }
        Command::Unassign { client, email } => {
            let message = format!("{email} is not on the team of client {client}.");
            let request = UnassignClientRequest { client, email, ..Default::default() };
            desk.output.done(desk.directory().unassign_client(request).await?.get_ref(), &message)
        }
    }
}

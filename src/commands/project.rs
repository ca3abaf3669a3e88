use anyhow::{Result, ensure};
use chancery_proto::cases::{
    CreateProjectRequest, ListProjectsRequest, case_service_client::CaseServiceClient,
};
use clap::Subcommand;

use super::{Desk, LARGEST_PAGE, all_rows};

#[derive(Subcommand)]
pub enum Command {
    /// Create a project and print its id
    Create {
        name: String,
        /// Its client's id or name; without one, all staff see the project
        #[arg(long)]
        client: Option<String>,
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
    },
    /// List projects
    List,
}

pub async fn run(desk: &Desk, command: Command) -> Result<()> {
    let cases =
        || CaseServiceClient::new(desk.transport.clone()).max_decoding_message_size(usize::MAX);
    match command {
        Command::Create { name, client, description } => {
            // An unset shell variable must not open a client's project to everyone.
            ensure!(
                client.as_ref().is_none_or(|client| !client.trim().is_empty()),
                "--client is empty. Give an id or a name, or leave it out."
            );
            let (client, description) =
                (client.unwrap_or_default(), description.unwrap_or_default());
            let created = cases()
                .create_project(CreateProjectRequest {
                    name,
                    client,
                    description,
                    ..Default::default()
                })
                .await?;
            desk.output.result(
                created.get_ref(),
                created.get_ref().project.as_ref().map_or(0, |project| project.id),
            )
        }
        Command::List => {
            let request = |page_token| ListProjectsRequest {
                limit: LARGEST_PAGE,
                page_token,
                ..Default::default()
            };
            let rows =
                all_rows("projects", |token| async { cases().list_projects(request(token)).await })
                    .await?;
            desk.output.table(rows, &["id", "name", "client_id"])
        }
    }
}

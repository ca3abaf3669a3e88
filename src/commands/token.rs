use anyhow::Result;
use chancery_proto::directory::{CreateTokenRequest, ListTokensRequest, RevokeTokenRequest};
use clap::Subcommand;
use jiff::{Span, ZonedDateTime};

use super::{Desk, LARGEST_PAGE, all_rows};
use crate::cli::Narrowing;

#[derive(Subcommand)]
pub enum Command {
    /// Make a token and print it. It cannot be shown again
    Create {
        email: String,
        #[command(flatten)]
        narrowing: Narrowing,
        /// Let it take review decisions and invite people. Never give such a token to an AI assistant
        #[arg(long)]
        allow_review: bool,
        /// How long it works, such as 90d or 12h [default: until revoked]
        #[arg(long, value_name = "SPAN", value_parser = seconds)]
        expires: Option<i64>,
        /// What it is for
        #[arg(long, value_name = "TEXT")]
        label: Option<String>,
    },
    /// List tokens, or one user's
    List { email: Option<String> },
    /// Revoke a token by the id that `list` shows
    Revoke { id: i64 },
}

pub async fn run(desk: &Desk, command: Command) -> Result<()> {
    match command {
        Command::Create {
            email,
            narrowing: Narrowing { toolsets, read_only },
            allow_review,
            expires,
            label,
        } => {
            let request = CreateTokenRequest {
                email,
                label: label.unwrap_or_default(),
                toolsets,
                read_only,
                allow_review,
                lifetime_seconds: expires,
            };
            let created = desk.directory().create_token(request).await?.into_inner();
            desk.output.result(&created, &created.secret)
        }
        Command::List { email } => {
            let request = |page_token| ListTokensRequest {
                email: email.clone(),
                limit: LARGEST_PAGE,
                page_token,
            };
            let rows = all_rows("tokens", |token| async {
                desk.directory().list_tokens(request(token)).await
            })
            .await?;
            desk.output.table(
                rows,
                &[
                    "id",
                    "email",
                    "kind",
                    "label",
                    "toolsets",
                    "read_only",
                    "allow_review",
                    "expires_at",
                    "revoked",
                ],
            )
        }
        Command::Revoke { id } => {
            let revoked = desk
                .directory()
                .revoke_token(RevokeTokenRequest { token_id: id, ..Default::default() })
                .await?;
            desk.output.done(revoked.get_ref(), &format!("Revoked token {id}."))
        }
    }
}

fn seconds(span: &str) -> Result<i64, &'static str> {
    let length = span.parse::<Span>().and_then(|span| span.to_duration(&ZonedDateTime::now()));
    length
        .map(|length| length.as_secs())
        .ok()
        .filter(|seconds| *seconds > 0)
        .ok_or("give a length of time, such as 90d, 12h or 1y")
}

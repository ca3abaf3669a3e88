use anyhow::Result;
use chancery_proto::intake::{
    CorrectDocumentRequest, DeleteDocumentRequest, ListInboxRequest, ListLearnedAliasesRequest,
    PlaceDocumentRequest, RejectDocumentRequest, RemoveLearnedAliasRequest, RestoreDocumentRequest,
    Status,
};
use clap::{Args, Subcommand};

use super::{Desk, LARGEST_PAGE, all_rows};

#[derive(Subcommand)]
pub enum Command {
    /// List the documents that are not filed, with why
    Inbox {
        /// List the rejected documents instead
        #[arg(long)]
        rejected: bool,
    },
    /// File or refile a document, whatever the match says
    File {
        #[command(flatten)]
        document: DocumentArguments,
        /// An id or a name
        client: String,
        #[arg(long, value_name = "YEAR")]
        tax_year: Option<i32>,
        /// The open item that it satisfies
        #[arg(long, value_name = "ID")]
        open_item: Option<i64>,
    },
    /// Move a document to the list of rejected ones
    Reject {
        #[command(flatten)]
        document: DocumentArguments,
        #[arg(long, value_name = "TEXT", default_value = "")]
        reason: String,
    },
    /// Return a rejected document to review
    Restore(DocumentArguments),
    /// Set a field, doc_type or tax_year; without a value, clear it
    Correct {
        #[command(flatten)]
        document: DocumentArguments,
        field: String,
        #[arg(value_name = "VALUE", allow_negative_numbers = true)]
        values: Vec<String>,
    },
    /// Delete a document and its file for good
    Delete(DocumentArguments),
    /// List the aliases learned from filing decisions
    Aliases {
        /// Only this client's, by id or name
        client: Option<String>,
    },
    /// Remove a learned alias, and send the documents that it filed to review
    RemoveAlias {
        /// The id that `document aliases` shows
        id: i64,
    },
}

#[derive(Args)]
pub struct DocumentArguments {
    id: i64,
    /// Refuse the change unless the document has this version
    #[arg(long, value_name = "VERSION")]
    expected_version: Option<i64>,
}

pub async fn run(desk: &Desk, command: Command) -> Result<()> {
    let (mut intake, request_id) = (desk.intake(), String::new());
    match command {
        Command::Inbox { rejected } => {
            let rows = all_rows("documents", |page_token| async move {
                let request = ListInboxRequest { limit: LARGEST_PAGE, page_token, rejected };
                desk.intake().list_inbox(request).await
            })
            .await?;
            desk.output.table(rows, &["document_id", "status", "version", "filename", "reason"])
        }
        Command::File {
            document: DocumentArguments { id, expected_version },
            client,
            tax_year,
            open_item,
        } => {
            let request = PlaceDocumentRequest {
                document_id: id,
                client,
                tax_year,
                open_item_id: open_item,
                request_id,
                expected_version,
            };
            let filed = intake.place_document(request).await?.into_inner();
            let mut message = format!("Filed document {id}.");
            message.extend(filed.closed_item_id.map(|id| format!(" Closed open item {id}.")));
            message.extend(
                filed
                    .learnt_alias
                    .iter()
                    .map(|name| format!(" {name:?} now counts as a name of this client.")),
            );
            desk.output.done(&filed, &(message + &describe_unfiled(&filed.unfiled_document_ids)))
        }
        Command::Reject { document: DocumentArguments { id, expected_version }, reason } => {
            let request =
                RejectDocumentRequest { document_id: id, reason, request_id, expected_version };
            let rejected = intake.reject_document(request).await?.into_inner();
            let unfiled = describe_unfiled(&rejected.unfiled_document_ids);
            desk.output.done(&rejected, &format!("Rejected document {id}.{unfiled}"))
        }
        Command::Restore(DocumentArguments { id, expected_version }) => {
            let request = RestoreDocumentRequest { document_id: id, request_id, expected_version };
            let restored = intake.restore_document(request).await?.into_inner();
            desk.output.done(&restored, &format!("Document {id} is in review again."))
        }
        Command::Correct {
            document: DocumentArguments { id, expected_version },
            field,
            values,
        } => {
            let request = CorrectDocumentRequest {
                document_id: id,
                field,
                values,
                expected_version,
                ..Default::default()
            };
            let corrected = intake.correct_document(request).await?.into_inner();
            let status =
                if corrected.status() == Status::Review { " It is in review." } else { "" };
            desk.output.done(&corrected, &format!("Corrected document {id}.{status}"))
        }
        Command::Delete(DocumentArguments { id, expected_version }) => {
            let request = DeleteDocumentRequest { document_id: id, request_id, expected_version };
            let deleted = intake.delete_document(request).await?.into_inner();
            desk.output.done(&deleted, &format!("Deleted document {id}."))
        }
        Command::Aliases { client } => {
            let rows = all_rows("aliases", |page_token| {
                let client = client.clone().unwrap_or_default();
                let request = ListLearnedAliasesRequest { client, limit: LARGEST_PAGE, page_token };
                async { desk.intake().list_learned_aliases(request).await }
            })
            .await?;
            desk.output
                .table(rows, &["id", "name", "client_name", "document_id", "filed_document_count"])
        }
        Command::RemoveAlias { id } => {
            let request = RemoveLearnedAliasRequest { alias_id: id, request_id };
            let removed = intake.remove_learned_alias(request).await?.into_inner();
            let unfiled = describe_unfiled(&removed.unfiled_document_ids);
            desk.output.done(&removed, &format!("Removed alias {id}.{unfiled}"))
        }
    }
}

fn describe_unfiled(document_ids: &[i64]) -> String {
    if document_ids.is_empty() {
        return String::new();
    }
    let ids: Vec<_> = document_ids.iter().map(i64::to_string).collect();
    format!(" Sent to review, because the withdrawn alias had filed them: {}.", ids.join(", "))
}

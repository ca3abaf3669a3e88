//! Describes what a write did beyond what its form asked for.

use chancery_proto::{
    cases::UpdateCaseResponse,
    intake::{PlaceDocumentResponse, RejectDocumentResponse, RemoveLearnedAliasResponse},
};
use chancery_runtime::Result;
use prost::Message;

fn describe_unfiled(document_ids: &[i64]) -> Option<String> {
    match document_ids.len() {
        0 => None,
        1 => Some("1 document that was filed by a learned name is back in review.".into()),
        count => {
            Some(format!("{count} documents that were filed by a learned name are back in review."))
        }
    }
}

/// `reply` is the encoded response of the RPC `action`. The result is empty if there are no side effects.
pub fn describe_side_effects(action: &str, reply: &[u8]) -> Result<String> {
    let sentences = match action {
        "place_document" => {
            let reply = PlaceDocumentResponse::decode(reply)?;
            vec![
                reply
                    .learnt_alias
                    .map(|name| format!("“{name}” now counts as this client's name.")),
                reply.closed_item_id.map(|_| "It closed an open item.".into()),
                describe_unfiled(&reply.unfiled_document_ids),
            ]
        }
        "reject_document" => {
            vec![describe_unfiled(&RejectDocumentResponse::decode(reply)?.unfiled_document_ids)]
        }
        "remove_learned_alias" => {
            vec![describe_unfiled(&RemoveLearnedAliasResponse::decode(reply)?.unfiled_document_ids)]
        }
        "update_case" if UpdateCaseResponse::decode(reply)?.move_pending => {
            vec![Some("Its tasks and documents will follow once every service answers.".into())]
        }
        _ => Vec::new(),
    };
    Ok(sentences.into_iter().flatten().collect::<Vec<_>>().join(" "))
}

//! Stores a reading of a document, and decides where the document goes.

use std::sync::Arc;

use chancery_paper::Study;
use chancery_proto::{audit::Outcome, intake::Status};
use chancery_runtime::{
    Result, access::Person, actor::off_thread, audit::Draft, store::Transaction,
};
use serde_json::json;

use crate::{
    Intake,
    derivation::{self, Change},
    document::Record,
    matching::MatchContext,
    store::{accuracy, documents},
};

/// Everything that [`apply_reading`] needs from outside its transaction.
pub struct Reading {
    study: Study,
    context: MatchContext,
    uploader: Arc<Person>,
}

impl Intake {
    pub async fn prepare_reading(&self, record: &Record, study: Study) -> Result<Reading> {
        let uploader = self.node.roster.person(record.uploader_id).await?;
        let clients = self.load_clients().await?;
        off_thread(move || {
            Ok(Reading { context: MatchContext::new(clients, &study.pages), study, uploader })
        })
        .await
    }
}

/// Handles both a first reading and a refresh. `record` must have been read in `transaction`.
pub async fn apply_reading(
    transaction: &Transaction,
    record: &mut Record,
    Reading { study, context, uploader }: &Reading,
) -> Result<()> {
    let previous = match record.status {
        Status::Reading => None,
        _ => Some(documents::extraction(transaction, record).await?.0),
    };
    documents::keep_study(transaction, record, study).await?;
    let change = Change::Read { uploader, previous: previous.as_ref() };
    derivation::apply_change(transaction, record, context, change).await?;
    if previous.is_none() && !record.is_held {
        accuracy::note_arrival(transaction, record).await?;
    }
    Ok(())
}

pub fn build_arrival_event(record: &Record) -> Vec<u8> {
    let is_filed = record.status == Status::Filed;
    build_system_event(if is_filed { "file_on_arrival" } else { "hold_on_arrival" }, record, None)
}

pub fn build_system_event(action: &str, record: &Record, former_client_id: Option<i64>) -> Vec<u8> {
    let mut draft = Draft::by_system(action);
    draft.entry.record_type = "document".into();
    draft.entry.record_id = Some(record.id);
    draft.entry.client_id = former_client_id.or(record.concerned());
    draft.entry.client_ids.extend(record.list_client_ids());
    draft.entry.inputs =
        json!({ "filename": record.filename, "reason": record.reason }).to_string();
    draft.finish(Outcome::Ok)
}

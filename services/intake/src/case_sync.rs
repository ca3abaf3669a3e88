//! Keeps cases and their documents consistent: reports each change of a document to the cases
//! service, and gives a moved case's documents its new client. Both resume after a crash.

use std::{sync::Arc, time::Duration};

use chancery_paper::extract::Extraction;
use chancery_proto::{
    audit::Outcome,
    cases::{
        CaseMove, FollowCaseMovesRequest, Follower, RecordCaseDocumentsRequest,
        case_service_client::CaseServiceClient,
    },
    intake::Status,
};
use chancery_runtime::{Node, Result, access::Person, actor::Chore, audit::Draft, store::Db};
use serde_json::json;
use tokio::time::timeout;

use crate::{
    Intake, derivation,
    document::Record,
    matching::MatchContext,
    store::{case_documents, documents},
};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const REPORT_TIMEOUT: Duration = Duration::from_secs(3);

pub fn create_reporter(node: &Node) -> Chore {
    node.actors.chore("intake case reporter", Duration::ZERO, POLL_INTERVAL)
}

pub fn start_jobs(intake: &Arc<Intake>) {
    let actors = &intake.node.actors;
    let shared = intake.clone();
    actors.spawn_chore(&intake.case_reporter, move || report_documents(shared.clone()));
    let (follower, shared) =
        (actors.chore("intake case follower", Duration::ZERO, POLL_INTERVAL), intake.clone());
    actors.spawn_chore(&follower, move || follow_moves(shared.clone()));
}

/// Waits until the cases list the committed documents. After a failure or `REPORT_TIMEOUT`, the reporter retries by itself.
pub async fn flush_reports(intake: &Intake) {
    let _ = timeout(REPORT_TIMEOUT, intake.case_reporter.run_now()).await;
}

async fn report_documents(intake: Arc<Intake>) -> Result<()> {
    loop {
        let documents = case_documents::list_pending(&intake.store).await?;
        if documents.is_empty() {
            return Ok(());
        }
        let revisions: Vec<_> =
            documents.iter().map(|document| (document.document_id, document.revision)).collect();
        CaseServiceClient::new(intake.node.as_system())
            .record_case_documents(RecordCaseDocumentsRequest { documents })
            .await?;
        let marked = intake.store.maintain(async move |transaction| {
            for (document_id, revision) in revisions {
                case_documents::mark_reported(transaction, document_id, revision).await?;
            }
            Ok(())
        });
        marked.await?;
    }
}

async fn follow_moves(intake: Arc<Intake>) -> Result<()> {
    let mut cases = CaseServiceClient::new(intake.node.as_system());
    loop {
        let after_id = case_documents::get_last_move_id(&intake.store).await?;
        let request = FollowCaseMovesRequest { follower: Follower::Intake.into(), after_id };
        let moves = cases.follow_case_moves(request).await?.into_inner().moves;
        let Some(case_move) = moves.into_iter().next() else { return Ok(()) };
        intake.node.roster.refresh().await?;
        let mover = intake.node.roster.person(case_move.actor_id).await?;
        while case_documents::get_last_move_id(&intake.store).await? < case_move.id {
            apply_step(&intake, case_move, mover.clone()).await?;
        }
        // The next request acknowledges the move, and by then the case's file list must be current.
        intake.case_reporter.run_now().await?;
    }
}

/// Changes one document or, if none remains, marks `case_move` as applied.
async fn apply_step(intake: &Intake, case_move: CaseMove, mover: Arc<Person>) -> Result<()> {
    let document_id = case_documents::find_unmoved_id(&intake.store, &case_move).await?;
    let context = match find_document(&intake.store, document_id).await? {
        Some(record) => Some(intake.load_match_context(&record).await?),
        None => None,
    };
    let applied = intake.store.write_as_system(async move |transaction| {
        // A caller or another replica may have been faster.
        if case_documents::get_last_move_id(transaction).await? >= case_move.id
            || case_documents::find_unmoved_id(transaction, &case_move).await? != document_id
        {
            return Ok(Vec::new());
        }
        let (Some(mut record), Some(context), Some(client_id)) =
            (find_document(transaction, document_id).await?, context, case_move.new_client_id)
        else {
            return case_documents::mark_applied(transaction, &case_move).await.map(|()| Vec::new());
        };
        let mut draft = Draft::by_system("move_document");
        draft.entry.client_ids.extend(record.list_client_ids());
        if should_follow(&record, &context, &case_move, &mover) {
            derivation::restate_client(transaction, &mut record, client_id, &context).await?;
        } else {
            record.case_id = None;
            documents::update(transaction, &record).await?;
        }
        draft.entry.record_type = "document".into();
        (draft.entry.record_id, draft.entry.client_id) = (Some(record.id), record.concerned());
        let left_case = record.case_id.is_none();
        draft.entry.inputs = json!({ "case_id": case_move.case_id, "moved_by": mover.user.email, "left_case": left_case }).to_string();
        Ok(vec![draft.finish(Outcome::Ok)])
    });
    applied.await
}

/// A document takes the new client if it had the old one, neither its content nor a person's filing
/// ties it to another, and the mover could read it. Any other stays with its client and leaves the case.
fn should_follow(
    record: &Record,
    context: &MatchContext,
    case_move: &CaseMove,
    mover: &Person,
) -> bool {
    // The filing rule has yet to check an unread one, and then does so for the new client.
    let is_unread = record.status == Status::Reading
        && (record.stated_id.is_some() || record.uploader_id == mover.user.id);
    // Until the page check has reached a filed document, it is unknown who filed it.
    let summary = record.match_summary.as_ref();
    let is_filed_by_person =
        summary.map_or(record.status == Status::Filed, |summary| summary.is_filed_by_person);
    let verdict = context.match_clients(&Extraction::default());
    let mentions_old_client = case_move.old_client_id.is_some_and(|id| verdict.is_on_any_page(id));
    let is_tied_to_old_client =
        is_filed_by_person || mentions_old_client && record.likely_id.is_none();
    !is_tied_to_old_client
        && record.client_id.or(record.stated_id) == case_move.old_client_id
        && record.likely_id.is_none_or(|client_id| Some(client_id) == case_move.new_client_id)
        && (is_unread || record.is_open_to(mover))
}

async fn find_document(db: &Db, document_id: Option<i64>) -> Result<Option<Record>> {
    let Some(document_id) = document_id else { return Ok(None) };
    documents::reload(db, document_id).await
}

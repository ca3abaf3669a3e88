//! Learned aliases, and reverting the effects of a filing.

use chancery_paper::{
    extract::{Extraction, Role},
    matching::{Roster, Verdict, is_distinctive},
};
use chancery_proto::intake::{LearnedAlias, Status};
use chancery_runtime::{Result, store::Transaction};

use crate::{
    document::Record,
    open_items,
    store::{accuracy, aliases, documents},
};

/// Reopens the items that a document closed and removes its suggestions, when it leaves its client.
pub async fn release(transaction: &Transaction, document_id: i64) -> Result<()> {
    accuracy::note_move(transaction, document_id).await?;
    open_items::release_items(transaction, document_id).await
}

/// Deletes `alias`, sends the documents that it filed to review, and returns their ids.
pub async fn withdraw_alias(transaction: &Transaction, alias: &LearnedAlias) -> Result<Vec<i64>> {
    aliases::delete(transaction, alias.id).await?;
    if aliases::exists(transaction, alias.client_id, &alias.name).await? {
        return Ok(Vec::new());
    }
    let mut document_ids = Vec::new();
    for mut record in documents::list_filed_by_alias(transaction, alias).await? {
        record.withdraw_filing("It was filed by a learned alias that has been withdrawn.".into());
        record.invalidate_match();
        record.version += 1;
        release(transaction, record.id).await?;
        documents::update(transaction, &record).await?;
        document_ids.push(record.id);
    }
    Ok(document_ids)
}

/// Returns a rejected document to review, where only a person can file it.
pub async fn restore(transaction: &Transaction, record: &mut Record, cause: &str) -> Result<()> {
    let rejection = record.reason.take().unwrap_or_default();
    record.reason = Some(format!("{cause} It had been rejected: {rejection}"));
    (record.status, record.needs_person) = (Status::Review, true);
    record.version += 1;
    documents::update(transaction, record).await
}

/// The name to learn when a person files a document. Not if the client only sent it, since it is
/// then addressed to a stranger, and not a name that is some client's already or could be anyone's.
/// `roster` still contains the `withdrawn` alias.
pub fn find_alias_to_learn(
    extraction: &Extraction,
    verdict: &Verdict,
    roster: &Roster,
    client_id: i64,
    withdrawn: Option<&LearnedAlias>,
) -> Option<String> {
    let subjects: Vec<_> =
        extraction.parties.iter().filter(|party| party.role == Role::Subject).collect();
    let [subject] = subjects[..] else { return None };
    let is_otherwise_involved = verdict
        .candidates
        .iter()
        .any(|candidate| candidate.client_id == client_id && candidate.is_bystander);
    let is_taken = roster.find_exact_matches(&subject.name).into_iter().any(|holder_id| {
        withdrawn.is_none_or(|alias| alias.client_id != holder_id || alias.name != subject.name)
    });
    (subject.confidence >= 0.8
        && !is_otherwise_involved
        && !is_taken
        && is_distinctive(&subject.name))
    .then(|| subject.name.clone())
}

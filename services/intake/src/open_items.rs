//! Closes, reopens and suggests a client's open items for one filed document.

use chancery_paper::{expectation::Expectation, extract::Extraction};
use chancery_proto::intake::{Item, State};
use chancery_runtime::{Error, Result, store::Transaction};

use crate::{
    document::Record,
    store::{documents, items},
};

/// The number of a client's latest documents that are compared with a reopened item.
const MAX_REPLACEMENT_CANDIDATES: i64 = 100;

#[derive(Clone, Copy)]
pub struct DocumentFacts<'a> {
    pub record: &'a Record,
    pub extraction: &'a Extraction,
    pub first_page: &'a str,
}

impl DocumentFacts<'_> {
    fn satisfies(&self, item: &Item) -> bool {
        item.doc_type == Some(self.record.doc_type.into())
            && self.record.page_count > 0
            && Expectation::parse(&item.body, item.tax_year).is_satisfied_by(
                self.extraction,
                self.record.tax_year,
                self.first_page,
            )
    }

    fn matches_type(&self, item: &Item) -> bool {
        match item.doc_type {
            Some(doc_type) => doc_type == i32::from(self.record.doc_type),
            None => Expectation::names_kind(&item.body, self.extraction.kind),
        }
    }

    fn matches_year(&self, item: &Item) -> bool {
        let years = item.tax_year.map(i64::from).zip(self.record.tax_year);
        years.is_none_or(|(expected, actual)| expected == actual)
    }

    fn may_satisfy(&self, item: &Item) -> bool {
        self.matches_type(item) && self.matches_year(item) || self.satisfies(item)
    }

    fn check_criteria(&self, item: &Item) -> Vec<bool> {
        let expectation = Expectation::parse(&item.body, item.tax_year);
        let stated =
            expectation.check_criteria(self.extraction, self.record.tax_year, self.first_page);
        [self.matches_type(item), self.matches_year(item)].into_iter().chain(stated).collect()
    }

    /// Whether a criterion that `previous` met now fails. A document that a person confirmed may
    /// never have met the others.
    fn has_lost_criterion(&self, previous: DocumentFacts<'_>, item: &Item) -> bool {
        let mut criteria = previous.check_criteria(item).into_iter().zip(self.check_criteria(item));
        !self.satisfies(item) && criteria.any(|(was_met, is_met)| was_met && !is_met)
    }
}

/// Returns the item that the document now closes: `chosen_item_id`, or else the single most
/// specific one that it satisfies. `previous` describes a document that was already filed to
/// `client_id`; only the items that the difference affects then change state.
pub async fn update_items(
    transaction: &Transaction,
    client_id: i64,
    current: DocumentFacts<'_>,
    previous: Option<DocumentFacts<'_>>,
    chosen_item_id: Option<i64>,
) -> Result<Option<i64>> {
    let document_id = current.record.id;
    let was_satisfied = |item: &Item| previous.is_some_and(|previous| previous.satisfies(item));
    items::delete_suggestions(transaction, document_id).await?;

    let mut open_items = Vec::new();
    let mut received_ids = Vec::new();
    for item in items::list_open_or_closed_by(transaction, client_id, document_id).await? {
        if item.status() == State::Open {
            open_items.push(item);
        } else if previous.is_some_and(|previous| current.has_lost_criterion(previous, &item)) {
            reopen_item(transaction, &item, document_id).await?;
            open_items.push(item);
        } else {
            received_ids.push(item.id);
        }
    }

    // An item that was satisfied yet stayed open lost to another item, or a person reopened it.
    // It is a candidate again only when a competing item no longer matches.
    let has_lost_match =
        open_items.iter().any(|item| was_satisfied(item) && !current.satisfies(item));
    let is_candidate =
        |item: &&Item| current.satisfies(item) && (has_lost_match || !was_satisfied(item));
    let closed_item_id = match chosen_item_id {
        Some(id) if received_ids.contains(&id) => return Ok(Some(id)),
        Some(id) if open_items.iter().any(|item| item.id == id) => Some(id),
        Some(id) => {
            return Err(Error::not_found(format!(
                "The client has no open item {id}. list_open_items gives their ids."
            )));
        }
        None if !received_ids.is_empty() => return Ok(None),
        None => find_most_specific(open_items.iter().filter(is_candidate)),
    };
    if let Some(item_id) = closed_item_id {
        items::set_state(transaction, item_id, State::Received, Some(document_id)).await?;
    } else {
        for item in open_items.iter().filter(|item| current.may_satisfy(item)) {
            items::insert_suggestion(transaction, item.id, document_id).await?;
        }
    }
    Ok(closed_item_id)
}

/// Reopens the items that a document closed and deletes its suggestions.
pub async fn release_items(transaction: &Transaction, document_id: i64) -> Result<()> {
    items::delete_suggestions(transaction, document_id).await?;
    for item in items::list_closed_by(transaction, document_id).await? {
        reopen_item(transaction, &item, document_id).await?;
    }
    Ok(())
}

/// Suggests the client's other documents: those that satisfy `item`, or else those that may. None
/// closes it, since a person may have dismissed that document earlier.
async fn reopen_item(
    transaction: &Transaction,
    item: &Item,
    former_document_id: i64,
) -> Result<()> {
    items::set_state(transaction, item.id, State::Open, None).await?;
    let (mut satisfying_ids, mut possible_ids) = (Vec::new(), Vec::new());
    let candidate_ids =
        items::list_unused_document_ids(transaction, item, MAX_REPLACEMENT_CANDIDATES).await?;
    for document_id in candidate_ids.into_iter().filter(|id| *id != former_document_id) {
        let Some(record) = documents::reload(transaction, document_id).await? else { continue };
        if record.page_count == 0 {
            continue;
        }
        let (extraction, _) = documents::extraction(transaction, &record).await?;
        let pages = documents::pages(transaction, &record, 1, 1).await?;
        let first_page = pages.first().map_or("", |page| page.text.as_str());
        let facts = DocumentFacts { record: &record, extraction: &extraction, first_page };
        if facts.satisfies(item) {
            satisfying_ids.push(document_id);
        } else if facts.may_satisfy(item) {
            possible_ids.push(document_id);
        }
    }
    let suggested_ids = if satisfying_ids.is_empty() { possible_ids } else { satisfying_ids };
    for document_id in suggested_ids {
        items::insert_suggestion(transaction, item.id, document_id).await?;
    }
    Ok(())
}

/// `None` for a tie.
fn find_most_specific<'a>(items: impl Iterator<Item = &'a Item>) -> Option<i64> {
    let mut ranked: Vec<_> = items
        .map(|item| (Expectation::parse(&item.body, item.tax_year).count_criteria(), item.id))
        .collect();
    ranked.sort_unstable();
    let (criteria_count, item_id) = ranked.pop()?;
    ranked.last().is_none_or(|(count, _)| *count < criteria_count).then_some(item_id)
}

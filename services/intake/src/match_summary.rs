//! The stored result of matching a document: where it may be filed, and whose pages it holds.

use std::collections::BTreeMap;

use chancery_paper::matching::{Candidate, MIXED_PAGES_REASON, Verdict, apply_filing_rule};
use serde::{Deserialize, Serialize};

const STATED_MISMATCH_REASON: &str = "It was sent for one client, but its content matches another.";

#[derive(Clone, Deserialize, Serialize)]
pub struct MatchSummary {
    /// The client that it may be filed to without a person, or why there is none.
    pub destination: Result<i64, String>,
    /// Unfiled: a reader must have access to all of these. Filed: the other clients in it, as
    /// accepted when it was filed. Empty for an ordinary document.
    pub client_ids: Vec<i64>,
    /// For applying the rule to only the clients that a reader has access to.
    pub candidates: Vec<Candidate>,
    pub has_doubt: bool,
    /// A person chose or confirmed the client that it is filed to.
    #[serde(default)]
    pub is_filed_by_person: bool,
}

impl MatchSummary {
    pub fn new(
        verdict: &Verdict,
        has_doubt: bool,
        stated_id: Option<i64>,
        page_count: i64,
    ) -> Self {
        let owner_id = stated_id
            .or_else(|| apply_filing_rule(&verdict.candidates, false, |_| true).ok())
            .or_else(|| verdict.list_subject_ids().first().copied());
        let others = find_other_clients(verdict, owner_id);
        let mut client_ids: Vec<_> = others.keys().copied().collect();
        let is_wholly_others = verdict.decision.is_ok_and(|id| verdict.is_on_first_page(id));
        client_ids.extend(owner_id.filter(|_| !others.is_empty() && !is_wholly_others));

        let destination = match (others.values().min(), stated_id) {
            (None, Some(client_id)) => Ok(client_id),
            (Some(_), Some(_)) if is_wholly_others || page_count == 1 => {
                Err(STATED_MISMATCH_REASON.into())
            }
            (Some(page_number), _) if owner_id.is_some() => Err(describe_mixed_pages(*page_number)),
            _ if page_count == 0 => Err("It could not be read.".into()),
            _ => verdict.decision.map_err(str::to_owned),
        };
        Self {
            destination,
            client_ids,
            candidates: verdict.candidates.clone(),
            has_doubt,
            is_filed_by_person: false,
        }
    }
}

/// The clients other than `owner_id` that a page belongs to or the filing rule selects, each with
/// a page number.
pub fn find_other_clients(verdict: &Verdict, owner_id: Option<i64>) -> BTreeMap<i64, usize> {
    let mut others = verdict.find_other_clients(owner_id);
    if let Some(client_id) = verdict.decision.ok().filter(|id| Some(*id) != owner_id) {
        others.entry(client_id).or_insert(1);
    }
    others
}

pub fn describe_mixed_pages(page_number: usize) -> String {
    format!("{MIXED_PAGES_REASON} Check page {page_number}.")
}

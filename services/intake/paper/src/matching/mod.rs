//! Ranks clients against a document, and holds the filing rule.

mod evidence;
mod mention;
mod name;
mod ownership;
mod roles;
mod roster;
mod score;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use self::{evidence::Evidence, name::Name, ownership::PageClients};
pub use self::{
    evidence::PAGES_SEARCHED,
    name::{are_alike, has_legal_form, is_department, is_distinctive, is_same_name},
    ownership::PageScan,
    roster::{Client, Roster},
};
use crate::extract::Extraction;

const FILE_ABOVE: f32 = 0.85;
const CLEAR_BY: f32 = 0.15;
/// Names at least this alike are look-alikes.
const ALIKE: f32 = 0.5;
const MAX_CANDIDATES: usize = 20;
pub const MIXED_PAGES_REASON: &str = "Its pages belong to more than one client.";

/// Serialized without its text, which the filing rule does not need.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Candidate {
    pub client_id: i64,
    pub confidence: f32,
    /// These name no other client, since the reader may not see them.
    #[serde(skip)]
    pub reasons: Vec<String>,
    pub is_sender: bool,
    /// It names the client, but not as the one that it is about.
    pub is_bystander: bool,
    pub is_archived: bool,
    /// The client's name or alias that is most similar to the document's subject.
    #[serde(skip)]
    pub matched_name: Option<String>,
    /// Clients with a similar name that no identifier on the document rules out.
    pub look_alike_ids: Vec<i64>,
}

pub struct Verdict {
    /// Best first.
    pub candidates: Vec<Candidate>,
    /// The client for whom the filing rule holds, or why it holds for none.
    pub decision: Result<i64, &'static str>,
    pages: Vec<PageClients>,
}

/// The filing rule, as it would decide if only the clients that pass `is_included` existed.
/// `candidates` are sorted by descending confidence.
pub fn apply_filing_rule(
    candidates: &[Candidate],
    has_doubt: bool,
    is_included: impl Fn(i64) -> bool,
) -> Result<i64, &'static str> {
    let mut included = candidates.iter().filter(|candidate| is_included(candidate.client_id));
    let best = included.next().ok_or("No client matches it.")?;
    let runner_up = included.next().map_or(0.0, |candidate| candidate.confidence);
    if best.confidence <= FILE_ABOVE {
        return Err(if best.is_sender {
            "A client sent it, and no client received it."
        } else {
            "No client matches it closely enough."
        });
    }
    if ((best.confidence - runner_up) * 100.0).round() < CLEAR_BY * 100.0 {
        return Err("It could belong to more than one client.");
    }
    if best.look_alike_ids.iter().any(|id| is_included(*id)) {
        return Err(
            "The name matches, but the filing rule needs a second identifier for this client.",
        );
    }
    if best.is_archived {
        return Err("The client that it matches is archived.");
    }
    if has_doubt { Err("It contradicts itself.") } else { Ok(best.client_id) }
}

impl Roster {
    pub fn judge(&self, extraction: &Extraction, pages: &[String]) -> Verdict {
        self.match_scanned(extraction, pages, &self.scan_pages(pages))
    }

    /// `scan` covers every page. Of `pages`, only the first and last [`PAGES_SEARCHED`] are read.
    pub fn match_scanned(
        &self,
        extraction: &Extraction,
        pages: &[String],
        scan: &PageScan,
    ) -> Verdict {
        let evidence = self.gather(extraction, pages);
        let scored = evidence.iter().map(|(index, evidence)| {
            let mut candidate = self.score(&self.clients[*index], evidence, extraction);
            if candidate.confidence > FILE_ABOVE {
                candidate.look_alike_ids = self.find_unresolved_look_alikes(*index, evidence);
            }
            candidate
        });
        let mut candidates: Vec<_> =
            scored.filter(|candidate| candidate.confidence >= 0.2).collect();
        candidates.sort_by(|a, b| b.confidence.total_cmp(&a.confidence));
        candidates.truncate(MAX_CANDIDATES);
        let mut verdict = Verdict {
            decision: apply_filing_rule(&candidates, extraction.doubt.is_some(), |_| true),
            candidates,
            pages: self.merge_extraction(scan, extraction, &evidence),
        };
        if verdict.decision.is_ok_and(|id| !verdict.find_other_clients(Some(id)).is_empty()) {
            verdict.decision = Err(MIXED_PAGES_REASON);
        }
        verdict
    }

    fn find_unresolved_look_alikes(&self, client: usize, evidence: &Evidence) -> Vec<i64> {
        let look_alikes =
            self.look_alikes(client, evidence.subject.map(|subject| subject.name_index));
        if evidence.identifiers.values().any(|sharers| sharers.is_disjoint(&look_alikes)) {
            return Vec::new();
        }
        look_alikes.iter().map(|index| self.clients[*index].id).collect()
    }

    fn look_alikes(&self, client: usize, matched_name: Option<usize>) -> BTreeSet<usize> {
        let own = Name::new(&self.clients[client].name);
        let names = [&own].into_iter().chain(matched_name.map(|index| &self.names[index].1));
        let alike =
            names.flat_map(|name| self.like(name)).filter(|(_, likeness)| *likeness >= ALIKE);
        alike.map(|(index, _)| self.names[index].0).filter(|other| *other != client).collect()
    }

    /// Whether `name` is some client's own, and so cannot be learnt as another's alias.
    pub fn knows(&self, name: &str) -> bool {
        !self.find_exact_matches(name).is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::extract::{Kind, Party, Role};

    fn verdict(names: &[&str], kind: Kind, parties: &[(Role, &str)], text: &str) -> Verdict {
        let client = |(name, id): (&&str, i64)| Client {
            id,
            name: (*name).into(),
            tax_id: format!("12-345678{id}"),
            address: "1 Shared Street".into(),
            ..Client::default()
        };
        let parties = parties.iter().map(|(role, name)| Party::new(*role, (*name).into(), 0.95));
        Roster::new(names.iter().zip(1..).map(client).collect()).judge(
            &Extraction { kind, parties: parties.collect(), ..Extraction::default() },
            &[text.into()],
        )
    }

    fn billed(names: &[&str], name: &str, text: &str) -> Option<i64> {
        verdict(names, Kind::Invoice, &[(Role::Subject, name)], text).decision.ok()
    }

    #[test]
    fn spelling_does_not_matter_but_words_numbers_and_legal_forms_do() {
        for (known, written) in [
            ("Müller & Söhne GmbH", "MUELLER + SOEHNE G.m.b.H."),
            ("Acme Limited", "The ACME Ltd."),
            ("Sam Reed", "Reed, Sam"),
            ("Oak Works LLC", "Oakworks (88123)"),
        ] {
            assert_eq!(billed(&[known], written, ""), Some(1), "{written}");
        }
        for (known, written) in [
            ("Trust 2006-2", "Trust 2007-2"),
            ("Acme LLC", "Acme Inc"),
            ("Acme LLC", "Acme Trust LLC"),
            ("Michael Roe", "Michal Roe"),
            ("Fund 1 23", "Fund 12 3"),
        ] {
            assert_eq!(billed(&[known], written, ""), None, "{written}");
        }
        assert!(
            verdict(&["Acme LLC"], Kind::Invoice, &[(Role::Subject, "LLC")], "LLC")
                .candidates
                .is_empty()
        );
    }

    #[test]
    fn a_look_alike_needs_an_identifier_that_the_other_lacks() {
        let (names, name) =
            (["Harbor Lane Bakery LLC", "Harbor Lane Builders LLC"], "Harbor Lane Bakery LLC");
        assert_eq!(
            ["", "1 Shared St", "EIN 123456782", "EIN 12 3456781"]
                .map(|text| billed(&names, name, text)),
            [None, None, None, Some(1)]
        );
    }

    #[test]
    fn roles_are_told_apart() {
        let names = ["Acme Ltd", "Birch plc"];
        let sold = verdict(
            &names,
            Kind::Invoice,
            &[(Role::Sender, "Acme Ltd"), (Role::Subject, "Stranger Inc")],
            "Acme Ltd 12-3456781",
        );
        assert!(sold.decision.is_err() && sold.candidates[0].is_sender);
        assert_eq!(
            verdict(
                &names,
                Kind::Invoice,
                &[(Role::Sender, "Acme Ltd"), (Role::Subject, "Birch plc")],
                ""
            )
            .decision,
            Ok(2)
        );
        assert_eq!(billed(&names, "Stranger Inc", "for work at Acme Ltd, 12-3456781"), None);
        assert!(
            verdict(
                &names,
                Kind::Contract,
                &[(Role::Subject, "Acme Ltd")],
                "12-3456781 signed for Birch plc"
            )
            .decision
            .is_err()
        );
        assert_eq!(
            verdict(
                &names,
                Kind::Contract,
                &[(Role::Subject, "Acme Ltd"), (Role::Subject, "Stranger Inc")],
                ""
            )
            .decision,
            Ok(1)
        );
    }
}

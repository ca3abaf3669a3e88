//! What a document shows of each client.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    name::{Name, words_of},
    roster::{Identifier, Roster},
};
use crate::{
    extract::{Extraction, Party, Role},
    words::squash,
};

/// Text is searched for names and identifiers on so many pages at each end.
pub const PAGES_SEARCHED: usize = 4;

#[derive(Default)]
pub(super) struct Evidence<'a> {
    pub subject: Option<Resemblance<'a>>,
    pub sender: Option<Resemblance<'a>>,
    pub is_mentioned: bool,
    /// Each with the other clients who have it too.
    pub identifiers: BTreeMap<Identifier, BTreeSet<usize>>,
}

/// The party in a role that is most like the client.
#[derive(Clone, Copy)]
pub(super) struct Resemblance<'a> {
    pub party: &'a Party,
    pub likeness: f32,
    /// Which of the roster's names it is like.
    pub name_index: usize,
}

impl Evidence<'_> {
    /// Whether it shows a tax id or an account number that no other client has.
    pub fn has_own_number(&self) -> bool {
        [Identifier::TaxId, Identifier::Account]
            .iter()
            .any(|kind| self.identifiers.get(kind).is_some_and(BTreeSet::is_empty))
    }
}

impl Roster {
    /// By each client's index.
    pub(super) fn gather<'a>(
        &self,
        extraction: &'a Extraction,
        pages: &[String],
    ) -> BTreeMap<usize, Evidence<'a>> {
        let mut evidence = BTreeMap::<usize, Evidence>::new();
        for party in extraction.parties.iter().take(40) {
            for reading in Name::readings(&party.name) {
                for (index, likeness) in self.like(&reading) {
                    let (client, name) = &self.names[index];
                    let likeness =
                        if name.has_other_numbers(&reading) { likeness.min(0.4) } else { likeness };
                    let found = evidence.entry(*client).or_default();
                    let slot = if party.role == Role::Subject {
                        &mut found.subject
                    } else {
                        &mut found.sender
                    };
                    if slot.is_none_or(|known| likeness > known.likeness) {
                        *slot = Some(Resemblance { party, likeness, name_index: index });
                    }
                }
            }
        }
        let ends = pages
            .iter()
            .enumerate()
            .filter(|(index, _)| *index < PAGES_SEARCHED || index + PAGES_SEARCHED >= pages.len());
        let words: Vec<_> = ends.flat_map(|(_, page)| words_of(page)).collect();
        self.mentioned(&words)
            .into_iter()
            .for_each(|client| evidence.entry(client).or_default().is_mentioned = true);
        for holders in self.identified(&words) {
            let all: BTreeSet<_> = holders.iter().map(|it| it.0).collect();
            for (client, kind) in holders.iter().take(50) {
                evidence
                    .entry(*client)
                    .or_default()
                    .identifiers
                    .entry(*kind)
                    .or_insert_with(|| &all - &BTreeSet::from([*client]));
            }
        }
        // A statement may show only the end of its account's number.
        for (client, found) in evidence.iter_mut().filter(|(_, it)| it.subject.is_some()) {
            if extraction.value("account_last4").is_some_and(|end| {
                self.clients[*client].accounts.iter().any(|it| squash(it).ends_with(end))
            }) {
                found.identifiers.entry(Identifier::Account).or_default();
            }
        }
        evidence
    }
}

//! Counts what was right, and lists what was not.

use std::{collections::BTreeMap, fmt, path::Path};

use anyhow::{Result, ensure};
use chancery_paper::{
    Study,
    extract::{Extraction, Kind, Party, Role},
    matching::{Client, Roster, is_same_name as is_same_firm},
};
use chancery_proto::intake::{AccuracyReport, Figure};
use serde::{Deserialize, Serialize};

use super::sets::{Document, Set};

const CONFIDENT: f32 = 0.9;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Share {
    right: usize,
    pub of: usize,
}

#[derive(Default, Serialize)]
pub struct Report {
    documents: usize,
    types: Share,
    fields: Share,
    by_field: BTreeMap<&'static str, Share>,
    /// Of the fields given with a confidence of 0.9 or more.
    confident: Share,
    /// Of the documents that have exactly one client on the roster.
    filed: Share,
    sent_to_review: Share,
    pub wrong_filings: usize,
    misses: Vec<String>,
}

impl Share {
    pub fn count(&mut self, is_right: bool) {
        (self.right, self.of) = (self.right + usize::from(is_right), self.of + 1);
    }

    pub fn percent(self) -> f64 {
        100.0 * self.right as f64 / self.of.max(1) as f64
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:5.1}%  ({} of {})", self.percent(), self.right, self.of)
    }
}

/// Also where one has a customer's number after it.
pub fn is_same_name(one: &str, other: &str) -> bool {
    is_same_firm(one, other) || is_same_firm(other, one)
}

fn is_right(field: &str, expected: &str, given: &str) -> bool {
    let plain = |text: &str| text.to_lowercase().split_whitespace().collect::<String>();
    plain(expected) == plain(given)
        || ["issuer", "recipient", "party", "bank", "account_holder"].contains(&field)
            && is_same_name(expected, given)
}

impl Report {
    pub fn new(set: &Set, studies: &[Study]) -> Self {
        let mut report = Self { documents: studies.len(), ..Self::default() };
        for (document, study) in set.documents.iter().zip(studies) {
            report.misses.extend(study.gap.iter().map(|gap| format!("{}: {gap}", document.name)));
            report.check_fields(document, &study.extraction);
            report.check_filing(document, study, &set.roster);
        }
        report
    }

    fn check_fields(
        &mut self,
        Document { name, kind, fields, .. }: &Document,
        extraction: &Extraction,
    ) {
        if let Some(kind) = kind {
            self.types.count(*kind == extraction.kind);
            self.misses.extend((*kind != extraction.kind).then(|| {
                format!("{name}: type is {}, not {}", kind.name(), extraction.kind.name())
            }));
        }
        for (names, expected) in fields {
            let given: Vec<_> = names
                .iter()
                .flat_map(|name| extraction.fields.iter().filter(move |it| it.name == *name))
                .collect();
            let right = given.iter().find(|it| is_right(names[0], expected, &it.value));
            self.fields.count(right.is_some());
            self.by_field.entry(names[0]).or_default().count(right.is_some());
            // A party that was not found makes no other party wrong.
            let is_other_party = |value: &str| {
                fields.iter().any(|(it, other)| it[0] == "party" && is_right("party", other, value))
            };
            let answer = right.or(given.iter().find(|it| !is_other_party(&it.value)));
            if answer.is_some_and(|it| it.confidence >= CONFIDENT) {
                self.confident.count(right.is_some());
            }
            if right.is_none() {
                let answer = answer.map_or("nothing".to_owned(), |it| {
                    format!("{:?} at {:.2}", it.value, it.confidence)
                });
                self.misses.push(format!("{name}: {} is {expected:?}, read as {answer}", names[0]));
            }
        }
    }

    fn check_filing(
        &mut self,
        Document { name, clients, is_mislabelled, .. }: &Document,
        study: &Study,
        roster: &Roster,
    ) {
        if *is_mislabelled {
            self.misses.push(format!(
                "{name}: its filing is not scored, as its client's label is no name."
            ));
            return;
        }
        let decision = roster.judge(&study.extraction, &study.pages).decision;
        self.sent_to_review.count(decision.is_err());
        if let [only] = clients[..] {
            self.filed.count(decision == Ok(only));
            self.misses.extend(decision.err().map(|why| format!("{name}: not filed. {why}")));
        }
        // Several spellings of one advertiser may each be on the roster, but a contract has several clients.
        let is_allowed = |id: &i64| {
            clients.contains(id) && (clients.len() == 1 || study.extraction.kind != Kind::Contract)
        };
        if let Some(client) =
            decision.ok().filter(|id| !is_allowed(id)).and_then(|id| roster.client(id))
        {
            self.wrong_filings += 1;
            self.misses.push(format!("{name}: WRONGLY FILED to {:?}", client.name));
        }
    }

    pub fn meets_built_in_targets(&self) -> bool {
        self.fields.percent() >= 97.0
            && self.confident.percent() >= 95.0
            && self.sent_to_review.percent() <= 10.0
    }
}

impl Report {
    pub fn add_to(&self, summary: &mut AccuracyReport) {
        let before = [
            ("Documents", self.documents.to_string()),
            ("Types right", self.types.to_string()),
            ("Fields right", self.fields.to_string()),
        ];
        let after = [
            ("Right at 0.9 or more", self.confident),
            ("Filed, if on the roster", self.filed),
            ("Sent to review", self.sent_to_review),
        ];
        summary.figures.extend(before.map(figure));
        summary.figures.extend(
            self.by_field.iter().map(|(name, share)| figure((&format!("  {name}"), share))),
        );
        summary.figures.extend(
            after.map(figure).into_iter().chain([figure(("Wrong filings", self.wrong_filings))]),
        );
        summary.misses.extend(self.misses.clone());
    }
}

pub fn figure((name, value): (&str, impl ToString)) -> Figure {
    Figure { name: name.into(), value: value.to_string() }
}

/// Bills each `a` with only its `b` on the roster.
pub fn of_name_pairs(path: &Path) -> Result<String> {
    #[derive(Deserialize)]
    struct Pair {
        a: String,
        b: String,
        r#match: bool,
    }
    let (mut filed, mut wrong) = (Share::default(), Vec::new());
    for line in std::fs::read_to_string(path)?.lines() {
        let Pair { a, b, r#match } = serde_json::from_str(line)?;
        let extraction = Extraction {
            kind: Kind::Invoice,
            parties: vec![Party::new(Role::Subject, a.clone(), 0.95)],
            ..Extraction::default()
        };
        let is_filed = Roster::new(vec![Client { name: b.clone(), ..Client::default() }])
            .judge(&extraction, &[])
            .decision
            .is_ok();
        if r#match {
            filed.count(is_filed);
        } else if is_filed {
            wrong.push(format!("{a:?} was filed to {b:?}"));
        }
    }
    ensure!(wrong.is_empty(), "{}", wrong.join("\n"));
    Ok(format!("Matches filed   {filed}\nWrong filings   0"))
}

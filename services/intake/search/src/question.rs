//! What is asked, and whether a passage has anything to say to it.

use std::{cmp::Reverse, ops::Range};

use crate::{amount, identifier, phrase, rank::Hit, terms::terms};

/// A pasted page is searched by this many of its words and numbers.
const MOST_TERMS: usize = 64;
/// Shared words count for this much beside a similarity, which is 0 for unrelated texts and 1 for the same.
const WORDS_WEIGHT: f32 = 0.35;
const ANSWERS_FROM: f32 = 0.39;
const RELATED_FROM: f32 = 0.32;

const NUMBER_CUES: [&str; 12] = [
    "invoice",
    "no",
    "nr",
    "number",
    "ref",
    "reference",
    "account",
    "order",
    "policy",
    "claim",
    "id",
    "case",
];

pub struct Question {
    /// Without the clients' names.
    pub subject: String,
    pub(crate) terms: Vec<String>,
    pub(crate) identifiers: Vec<String>,
    /// The terms with digits of each reference number.
    codes: Vec<Vec<String>>,
    /// Normalized amounts of money, of which a result must contain one.
    amounts: Vec<String>,
    /// The words of each quoted phrase. A result must contain every phrase.
    pub(crate) phrases: Vec<Vec<String>>,
    /// In order.
    pub(crate) named_clients: Vec<i64>,
    /// The terms of each name, as it was written.
    pub(crate) names: Vec<Vec<String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Relevance {
    Noise,
    /// Worth showing beside an answer, but not alone.
    Related,
    Answer,
}

impl Question {
    /// `mentions` are the places that name clients, in order. A name says whose file to look in, and
    /// would only blur what is looked for.
    pub fn new(text: &str, mentions: &[(Range<usize>, Vec<i64>)]) -> Self {
        let mut subject = text.to_owned();
        for (range, _) in mentions.iter().rev() {
            subject.replace_range(range.clone(), "");
        }
        let mut own_terms = terms(&subject);
        if own_terms.is_empty() && !mentions.is_empty() {
            (subject, own_terms) = (text.to_owned(), terms(text));
        }
        own_terms.sort_by_key(|term| Reverse(term.len()));
        own_terms.truncate(MOST_TERMS);

        let found = identifier::all_in(&subject);
        let mut identifiers: Vec<_> = found.into_iter().map(|it| it.key).collect();
        identifiers.extend(prefixed_in(&subject));
        identifiers.sort_by(|one, other| (other.len(), other).cmp(&(one.len(), one)));
        identifiers.dedup();
        // Part of an IBAN names a bank, not the account.
        let ibans: Vec<_> =
            identifiers.iter().filter(|key| identifier::is_iban(key)).cloned().collect();
        identifiers.retain(|key| {
            key.len() >= identifier::SHORTEST_IBAN || !ibans.iter().any(|iban| iban.contains(key))
        });
        identifiers.truncate(MOST_TERMS);
        let mut named_clients: Vec<_> = mentions.iter().flat_map(|(_, ids)| ids.clone()).collect();
        named_clients.sort_unstable();
        Self {
            codes: codes_in(&subject)
                .into_iter()
                .chain(ibans.into_iter().map(|iban| vec![iban]))
                .collect(),
            names: mentions.iter().map(|(range, _)| terms(&text[range.clone()])).collect(),
            amounts: amount::find_required(&subject),
            phrases: phrase::find_quoted(text),
            terms: own_terms,
            subject,
            identifiers,
            named_clients,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.terms.is_empty() && self.phrases.is_empty()
    }

    /// Whether `text` contains every quoted phrase. [`Question::relevance`] assumes that it does.
    pub fn matches_phrases(&self, text: &str) -> bool {
        phrase::contains_all(text, &self.phrases)
    }

    /// Judged on this passage alone, so that no other document can sway it. `unrelated` is the
    /// similarity that the model gives to texts with nothing in common.
    pub fn relevance(&self, hit: &Hit, text: &str, unrelated: f32) -> Relevance {
        if hit.exactness > 0 {
            return Relevance::Answer;
        }
        // The digits of an amount also occur in dates, addresses and other amounts.
        if !self.amounts.is_empty() && amount::contains_any(text, &self.amounts) {
            return Relevance::Answer;
        }
        if !self.amounts.is_empty() && self.codes.is_empty() {
            return Relevance::Noise;
        }
        let present = terms(text);
        let has = |term: &String| present.binary_search(term).is_ok();
        let shared = self.terms.iter().filter(|term| has(term)).count();
        let share = shared as f32 / self.terms.len() as f32;
        // Another invoice is no answer to a question about this one.
        if !self.codes.is_empty() && !self.codes.iter().any(|code| code.iter().all(has)) {
            return Relevance::Noise;
        }
        if !self.phrases.is_empty() {
            return Relevance::Answer;
        }
        // An embedding finds any two numbers similar, so a query without words must match in full.
        if shared < self.terms.len() && !self.subject.contains(char::is_alphabetic) {
            return Relevance::Noise;
        }
        let (answers, is_related) = match hit.similarity {
            Some(similarity) => {
                let evidence = (similarity - unrelated) / (1.0 - unrelated) + WORDS_WEIGHT * share;
                (
                    evidence >= ANSWERS_FROM || share > 0.75 || share > 0.5 && shared > 2,
                    evidence >= RELATED_FROM || share > 0.5,
                )
            }
            None => (share >= 0.5 || shared > 2 || shared == 2 && share >= 0.4, shared > 1),
        };
        match (answers, is_related) {
            (true, _) => Relevance::Answer,
            (_, true) => Relevance::Related,
            _ => Relevance::Noise,
        }
    }
}

fn bare(word: &str) -> &str {
    word.trim_matches(|it: char| !it.is_alphanumeric() && it != '#')
}

/// On a page a number's prefix is in capitals, but people also type "zx 88231".
fn prefixed_in(subject: &str) -> Vec<String> {
    let is_prefix = |word: &str| {
        word.len() <= 4 && word.bytes().all(|it| it.is_ascii_lowercase()) && !terms(word).is_empty()
    };
    let is_number = |word: &str| word.len() > 4 && word.bytes().all(|it| it.is_ascii_digit());
    let words: Vec<_> = subject.split_whitespace().map(bare).collect();
    let pairs = words.windows(2).filter(|pair| is_number(pair[1]) && is_prefix(pair[0]));
    pairs.map(|pair| pair.concat()).collect()
}

/// In a sentence, plain digits are a quantity unless the word before says otherwise.
fn codes_in(subject: &str) -> Vec<Vec<String>> {
    let words: Vec<_> = subject.split_whitespace().map(bare).collect();
    let is_code = |(before, word): &(&&str, &&str)| {
        let is_quantity = word.bytes().all(|it| it.is_ascii_digit())
            && words.len() > 3
            && !NUMBER_CUES.contains(&before.to_lowercase().as_str());
        !is_quantity && identifier::all_in(word).iter().any(|it| it.is_code)
    };
    let with_digits =
        |word| terms(word).into_iter().filter(|term| term.contains(char::is_numeric)).collect();
    [""].iter()
        .chain(&words)
        .zip(&words)
        .filter(is_code)
        .map(|(_, word)| with_digits(word))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_may_be_typed_in_lower_case() {
        assert_eq!(Question::new("invoice zx 88231?", &[]).identifiers, ["zx88231", "88231"]);
        assert_eq!(Question::new("rent of 88231", &[]).identifiers, ["88231"]);
    }

    #[test]
    fn a_reference_number_must_be_there_and_a_quantity_need_not() {
        for (question, passage, expected) in [
            ("invoice INV-1002", "Invoice INV-1001", Relevance::Noise),
            ("invoice INV-1002", "Invoice 1002", Relevance::Answer),
            ("invoice INV2025", "Invoice INV2024 of 2025", Relevance::Noise),
            ("What is the total of invoice 55121?", "Invoice 55120, total 12", Relevance::Noise),
            ("lease rent for 12500 square feet", "Lease: rent by square feet", Relevance::Answer),
            ("DE77 3704 0044 0532 5555 55", "DE12 3704 0044 0532 0999 11", Relevance::Noise),
        ] {
            let question = Question::new(question, &[]);
            assert!(
                !identifier::all_in(passage)
                    .iter()
                    .any(|it| question.identifiers.contains(&it.key))
            );
            assert_eq!(question.relevance(&Hit::default(), passage, 0.0), expected, "{passage}");
        }
    }
}

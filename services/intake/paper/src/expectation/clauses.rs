//! Splits the text of an open item into the request for a document and remarks to the client.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use crate::words::{Token, is_among, tokens};

pub const BILL_NOUNS: &str = "invoice bill receipt note order rechnung facture factuur factura";
pub const STATEMENT_NOUNS: &str = "statement kontoauszug releve bankafschrift extracto";
const OTHER_NOUNS: &str = "form letter contract agreement";
const DETERMINERS: &str = "the a an your their his her";
const CONJUNCTIONS: &str = "so when whenever because if once as";
/// A clause with one of these is a sentence, not a description of the document.
const PRONOUNS: &str = "i we you me us it they";

pub struct Word {
    pub token: Token,
    pub starts_sentence: bool,
    pub starts_clause: bool,
    /// Its clause has a pronoun and does not name the document.
    pub is_remark: bool,
    /// It follows a determiner or a preposition in its clause.
    pub is_in_noun_phrase: bool,
}

pub fn is_document_noun(text: &str) -> bool {
    let singular = text.strip_suffix('s').unwrap_or(text);
    [BILL_NOUNS, STATEMENT_NOUNS, OTHER_NOUNS].iter().any(|nouns| is_among(singular, nouns))
}

/// Returns the words, and the index of the first one that names a document or is in `form_ranges`.
pub fn split_words(body: &str, form_ranges: &[Range<usize>]) -> (Vec<Word>, usize) {
    let all_tokens = tokens(body);
    let head_index = all_tokens.iter().position(|token| {
        is_document_noun(&token.plain) || form_ranges.iter().any(|form| form.contains(&token.start))
    });
    let head_index = head_index.unwrap_or_default();
    let request_start =
        all_tokens[..head_index].iter().rposition(|token| is_among(&token.plain, DETERMINERS));

    let mut words = Vec::<Word>::new();
    for (index, token) in all_tokens.into_iter().enumerate() {
        let previous = words.last();
        let gap = &body[previous.map_or(0, |word| word.token.end)..token.start];
        // A period after a short word ends an abbreviation.
        let starts_sentence = previous.is_none_or(|word| {
            gap.contains(['!', '?', '\n']) || gap.contains(". ") && word.token.plain.len() > 3
        });
        let starts_clause = starts_sentence
            || gap.contains([',', ';', ':', '(', ')', '–', '—'])
            || gap.contains(" - ")
            || Some(index) == request_start
            || index > head_index && is_among(&token.plain, CONJUNCTIONS);
        let is_in_noun_phrase = previous.filter(|_| !starts_clause).is_some_and(|word| {
            word.is_in_noun_phrase
                || is_among(&word.token.plain, DETERMINERS)
                || is_among(&word.token.plain, "for of about")
        });
        words.push(Word {
            token,
            starts_sentence,
            starts_clause,
            is_remark: false,
            is_in_noun_phrase,
        });
    }

    let mut start = 0;
    for clause in words.chunk_by_mut(|_, next| !next.starts_clause) {
        let is_remark = !(start..start + clause.len()).contains(&head_index)
            && clause.iter().any(|word| is_among(&word.token.plain, PRONOUNS));
        clause.iter_mut().for_each(|word| word.is_remark = is_remark);
        start += clause.len();
    }
    (words, head_index)
}

/// The byte ranges of phrases such as "by January 31" and "before the end of next week".
pub fn find_deadlines(body: &str) -> Vec<Range<usize>> {
    static DEADLINE: LazyLock<Regex> = LazyLock::new(|| {
        let month = r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b";
        let (day, year) = (r"\d\d?(?:st|nd|rd|th)?\b", r"(?:,? \d{4}\b)?");
        let date =
            format!(r"(?:{month}\.? {day}|{day} (?:of )?{month}){year}|\d+[-/.]\d+(?:[-/.]\d+)?");
        let trigger = "by|before|due(?: by| on| date)?|deadline(?: is)?|no later than";
        let modifier = "(?:the|end|of|next|this|early|mid|late)[ -]";
        let weekday = "(?:mon|tues|wednes|thurs|fri|satur|sun)day";
        let relative = r"today|tomorrow|eod|(?:week|month|year)(?:[ -]end)?|\d\d?(?:st|nd|rd|th)";
        let pattern = format!(
            r"(?i-u)\b(?:{trigger}):? (?:{modifier})*(?:{date}|{weekday}(?:,? (?:{date}))?|{month}{year}|{relative})\b"
        );
        Regex::new(&pattern).expect("the deadline pattern is valid")
    });
    DEADLINE.find_iter(body).map(|deadline| deadline.range()).collect()
}

//! Parses the text of an open item. A word restricts the document unless it is a stop word or
//! belongs to a deadline or a remark.

use std::ops::Range;

use jiff::civil::Date;

use super::{
    Expectation, KeywordScope,
    clauses::{BILL_NOUNS, STATEMENT_NOUNS, Word, find_deadlines, is_document_noun, split_words},
    period::Period,
};
use crate::{
    extract::find_form_types,
    words::{has_digit, is_among, squash, tokens},
};

/// In English, German, French, Dutch and Spanish, without accents.
const MONTH_NAMES: [&str; 12] = [
    "january jan januar janvier januari enero",
    "february feb februar fevrier februari febrero",
    "march mar marz mars maart marzo",
    "april apr avril abril",
    "may mai mei mayo",
    "june jun juni juin junio",
    "july jul juli juillet julio",
    "august aug aout augustus agosto",
    "september sep sept septembre septiembre",
    "october oct oktober octobre octubre",
    "november nov novembre noviembre",
    "december dec dezember decembre diciembre",
];
const QUARTER_NAMES: [&str; 4] = ["first 1st", "second 2nd", "third 3rd", "fourth 4th"];
const RANGE_WORDS: &str = "to through thru until bis au tot a";
const ISSUER_PREPOSITIONS: &str = "from by von van";
const LEGAL_SUFFIXES: &str = "ltd limited llc llp inc plc gmbh co corp corporation company";
/// Words that name a document type or phrase a request, and so restrict nothing.
const STOP_WORDS: &str = "a an the of for and or in on at as with your their his her our my its s this that these any all both each every \
    i we you me us it they is are was be been has have do does did can could would will should must may ll d t ve re haven hasn didn don not yet \
    so if when whenever because once still also just too again now soon possible available ready asap urgent urgently important reminder \
    please pls kindly thanks thank thx many much cheers regards hi hello sorry \
    send sent resend upload provide forward email mail share attach submit return bring get obtain collect request requested ask \
    need needs needed require required missing outstanding awaiting waiting pending received due \
    latest last most recent newest current new full complete whole entire page pages including incl clear legible readable \
    copy copies original signed dated scan scanned photo pdf electronic digital file format version fine ok okay document documents \
    tax year fy month months monthly quarter end ending ended period covering showing issued client bank account credit purchase engagement \
    & # no nr number der die das fur de du la le het voor bancaire bitte danke merci graag bedankt gracias";
/// These distinguish documents of one type, so they restrict wherever they occur.
const QUALIFIERS: &str = "savings checking chequing card business personal joint payroll loan mortgage brokerage corrected amended revised final";
/// After "for", these say why a statement or a tax form is needed.
const PURPOSE_WORDS: &str = "audit records files books bookkeeping accounts reconciliation taxes vat filing preparation review";
const EXCLUSION_WORDS: &str = "not except excluding other another instead besides";

pub fn parse_expectation(body: &str, tax_year: Option<i16>) -> Expectation {
    let mut expectation = Expectation::default();
    let body = remove_deadlines(body, &mut expectation.period);
    let mut form_ranges = Vec::new();
    for (form_type, range) in find_form_types(&body) {
        expectation.period.is_plural |= squash(&body[range.clone()]) != form_type;
        expectation.form_types.push(form_type);
        form_ranges.push(range);
    }
    let (words, head_index) = split_words(&body, &form_ranges);
    Parser { body: &body, words, head_index }.parse_words(&mut expectation, form_ranges);

    let period = &mut expectation.period;
    period.months.retain(|month| period.days.iter().all(|(day_month, _)| day_month != month));
    period.day_may_be_year &= period.years.is_empty() && period.months.is_empty();
    if period.years.is_empty() {
        period.years.extend(tax_year);
    }
    let has_phrase = |first_words: &str, second_words: &str| {
        tokens(&body).array_windows().any(|[first, second]| {
            is_among(&first.plain, first_words) && is_among(&second.plain, second_words)
        })
    };
    let has_word = |words: &str| tokens(&body).iter().any(|word| is_among(&word.plain, words));
    period.is_year_end = has_phrase("year", "end")
        || has_phrase("end", "of") && has_phrase("of the", "year") && !has_word("month");
    let is_recurring = has_word("months")
        || has_phrase("each every", "month")
        || has_word("monthly") && !period.years.is_empty();
    period.is_full_year = has_phrase("year", "ending ended")
        || has_phrase("full whole entire complete", "year")
        || is_recurring && !period.is_within_year();
    let relative_words = "this current last previous prior next";
    expectation.is_ambiguous |= has_phrase(relative_words, "month quarter")
        && !period.is_within_year()
        || has_phrase(relative_words, "year") && period.years.is_empty();
    expectation
}

/// Replaces each deadline for the client with a clause separator.
fn remove_deadlines(body: &str, period: &mut Period) -> String {
    let mut result = body.to_owned();
    for range in find_deadlines(body).into_iter().rev() {
        let words = tokens(&body[range.clone()]);
        let continues_name = body[range.end..].strip_prefix(' ').is_some_and(|rest| {
            rest.starts_with(|character: char| character == '&' || character.is_uppercase())
        });
        let is_issuer =
            continues_name && matches!(&words[..], [_, name] if find_month(&name.plain).is_some());
        let previous_word = body[..range.start].split_whitespace().next_back().unwrap_or_default();
        let is_due_date = is_among(&previous_word.to_lowercase(), "invoice bill")
            && words[0].plain == "due"
            && words.iter().any(|word| has_digit(&word.plain) || find_month(&word.plain).is_some());
        period.is_due_date |= is_due_date;
        if !is_issuer && !is_due_date {
            result.replace_range(range, ";");
        }
    }
    result
}

struct Parser<'a> {
    body: &'a str,
    words: Vec<Word>,
    /// The word that names the document.
    head_index: usize,
}

impl Parser<'_> {
    /// `parsed_ranges` are the bytes that `expectation` already accounts for.
    fn parse_words(&self, expectation: &mut Expectation, mut parsed_ranges: Vec<Range<usize>>) {
        let head = self.get_text(self.head_index);
        expectation.period.is_plural |= is_document_noun(head) && head.ends_with('s');
        // These are identified by issuer, period and type; a bill also by what it is for.
        let is_statement_or_form = is_among(head.trim_end_matches('s'), STATEMENT_NOUNS)
            || !expectation.form_types.is_empty();
        if let Some(range) = self.find_bill_number() {
            expectation.number = Some(squash(&self.body[range.clone()]));
            parsed_ranges.push(range);
        }

        let (mut preposition, mut previous_month) = ("", None);
        for (index, word) in self.words.iter().enumerate() {
            let (text, next) = (self.get_text(index), self.get_text(index + 1));
            if word.starts_clause && !is_among(self.get_previous_text(index), ISSUER_PREPOSITIONS) {
                preposition = "";
            }
            let names_issuer = is_among(preposition, ISSUER_PREPOSITIONS);
            if parsed_ranges.iter().any(|range| range.contains(&word.token.start)) {
                continue;
            }
            if self.parse_period(index, names_issuer, &mut previous_month, &mut expectation.period)
            {
                // "We have February" does not request February.
                expectation.is_ambiguous |= word.is_remark && index > self.head_index
                    || self.get_previous_text(index) == "have";
                preposition = "";
                continue;
            }
            if is_among(text, ISSUER_PREPOSITIONS) || text == "for" {
                preposition = text;
                continue;
            }
            expectation.is_ambiguous |=
                is_among(text, EXCLUSION_WORDS) && !is_among(next, "yet been received sent");

            let is_capitalized = self.is_capitalized(index);
            let is_stop_word = match text {
                _ if self.is_name(index, names_issuer) => false,
                "may" => !is_capitalized || word.starts_sentence && is_among(next, "i we"),
                "return" => self.get_previous_text(index) != "tax" || is_statement_or_form,
                _ => {
                    [STOP_WORDS, RANGE_WORDS, LEGAL_SUFFIXES]
                        .iter()
                        .any(|list| is_among(text, list))
                        || is_document_noun(text)
                }
            };
            let is_purpose =
                is_statement_or_form && preposition == "for" && is_among(text, PURPOSE_WORDS);
            let is_remark = word.is_remark
                && (is_statement_or_form || !word.is_in_noun_phrase)
                && !(is_capitalized || names_issuer || has_digit(text))
                && !is_among(next, "one account bank");
            let scope = if is_among(text, QUALIFIERS) || (text, next) == ("current", "account") {
                KeywordScope::FirstPage
            } else if is_stop_word || is_purpose || is_remark {
                continue;
            } else if names_issuer {
                KeywordScope::Issuer
            } else if is_capitalized && !word.starts_sentence {
                KeywordScope::Fields
            } else {
                KeywordScope::FirstPage
            };
            expectation.keywords.push((text.to_owned(), scope));
        }
    }

    /// Adds the word at `index` to `period`, if it is part of a date. `previous_month` is the
    /// latest month and its end offset.
    fn parse_period(
        &self,
        index: usize,
        names_issuer: bool,
        previous_month: &mut Option<(i8, usize)>,
        period: &mut Period,
    ) -> bool {
        let token = &self.words[index].token;
        if let Some(year) = self.parse_year(index) {
            period.years.insert(year);
        } else if let Some(quarter) = self.parse_quarter(index) {
            period.months.extend(3 * quarter - 2..=3 * quarter);
        } else if let Some(month) = self.parse_month(index, names_issuer) {
            let range_start =
                previous_month.filter(|(_, end)| is_range(&self.body[*end..token.start]));
            let mut current = range_start.map_or(month, |(start, _)| start);
            while current != month {
                period.months.insert(current);
                current = current % 12 + 1;
            }
            period.months.insert(month);
            *previous_month = Some((month, token.end));
        } else if let Some(day) = self.parse_day(index) {
            period.days.push(day);
            period.day_may_be_year =
                token.plain.len() == 2 && find_month(self.get_previous_text(index)).is_some();
        } else {
            return false;
        }
        true
    }

    /// Empty if `index` is out of bounds.
    fn get_text(&self, index: usize) -> &str {
        self.words.get(index).map_or("", |word| &word.token.plain)
    }

    fn get_previous_text(&self, index: usize) -> &str {
        index.checked_sub(1).map_or("", |previous| self.get_text(previous))
    }

    /// The characters between the word at `index` and the previous one.
    fn get_gap(&self, index: usize) -> &str {
        let Some(word) = self.words.get(index) else { return "" };
        let start = index.checked_sub(1).map_or(0, |previous| self.words[previous].token.end);
        &self.body[start..word.token.start]
    }

    fn is_capitalized(&self, index: usize) -> bool {
        let word = self.words.get(index);
        word.is_some_and(|word| self.body[word.token.start..].starts_with(char::is_uppercase))
    }

    /// Whether even a stop word at `index` is a name: "US Bank" or "from Clear Ltd".
    fn is_name(&self, index: usize, names_issuer: bool) -> bool {
        let token = &self.words[index].token;
        let is_acronym = matches!(&self.body[token.start..token.end], "US" | "IT");
        let starts_issuer = names_issuer
            && is_among(self.get_previous_text(index), ISSUER_PREPOSITIONS)
            && self.is_capitalized(index)
            && !is_among(&token.plain, "the your bank client");
        (is_acronym || starts_issuer) && self.body.contains(char::is_lowercase)
    }

    /// The bytes of the number in "Invoice 2026-03" or "Order no. A-17".
    fn find_bill_number(&self) -> Option<Range<usize>> {
        let noun_index =
            (0..self.words.len()).find(|index| is_among(self.get_text(*index), BILL_NOUNS))?;
        let is_labelled = is_among(self.get_text(noun_index + 1), "# no nr number");
        let index = noun_index + 1 + usize::from(is_labelled);
        let start = self.words.get(index)?.token.start;
        let number = self.body[start..].split_whitespace().next()?;
        let is_one_word = squash(number) == self.get_text(index);
        let is_period = number.trim_end_matches(['.', ',']).parse::<Date>().is_ok()
            || find_month(self.get_text(index)).is_some()
            || is_one_word
                && (self.parse_year(index).is_some()
                    || self.parse_quarter(index).is_some()
                    || self.parse_day(index).is_some());
        (has_digit(number) && (is_labelled || self.get_gap(index) == " " && !is_period))
            .then_some(start..start + number.len())
    }

    /// "2026", "FY2026", "FY26" or "'26".
    fn parse_year(&self, index: usize) -> Option<i16> {
        let text = self.get_text(index);
        let digits = text.strip_prefix("fy").unwrap_or(text);
        let is_abbreviated = digits.len() == 2
            && (digits != text || self.get_gap(index).ends_with(['\'', '’', '‘']));
        let year = digits.parse::<i16>().ok()? + if is_abbreviated { 2000 } else { 0 };
        (1990..2100).contains(&year).then_some(year)
    }

    /// "Q3" or "third quarter".
    fn parse_quarter(&self, index: usize) -> Option<i8> {
        let text = self.get_text(index);
        let numbered = text.strip_prefix('q').and_then(|number| number.parse().ok());
        let is_named = self.get_text(index + 1) == "quarter";
        let named =
            QUARTER_NAMES.iter().zip(1..).find(|(names, _)| is_named && is_among(text, names));
        numbered.filter(|quarter| (1..=4).contains(quarter)).or(named.map(|(_, quarter)| quarter))
    }

    /// A month's name, or its number in "2026-03" or "03/2026".
    fn parse_month(&self, index: usize, names_issuer: bool) -> Option<i8> {
        let (text, previous) = (self.get_text(index), self.get_previous_text(index));
        if let Some(month) = find_month(text) {
            let is_verb = text == "may"
                && (is_among(previous, "i we you it they") && !self.is_capitalized(index)
                    || is_among(self.get_text(index + 1), "i we be"));
            return (!is_verb && !self.starts_name(index, names_issuer)).then_some(month);
        }
        let is_joined = |index: usize| matches!(self.get_gap(index), "-" | "/" | ".");
        let follows_year = index > 0 && is_joined(index) && self.parse_year(index - 1).is_some();
        // In "03/04/2026" the month is ambiguous, so the numbers remain keywords.
        let precedes_year =
            !is_joined(index) && is_joined(index + 1) && self.parse_year(index + 1).is_some();
        text.parse()
            .ok()
            .filter(|month| (1..=12).contains(month) && (follows_year || precedes_year))
    }

    /// Whether the month at `index` begins a name: "May & Co", or "from March Bank".
    fn starts_name(&self, index: usize, names_issuer: bool) -> bool {
        let next = self.get_text(index + 1);
        if next == "&" {
            return find_month(self.get_text(index + 2)).is_none();
        }
        let is_name = names_issuer
            && self.is_capitalized(index + 1)
            && find_month(next).is_none()
            && !is_among(next, RANGE_WORDS);
        self.get_gap(index + 1) == " " && (is_name || is_among(next, LEGAL_SUFFIXES))
    }

    /// A day and the nearest month name, as in "14th of March" and "March 1-31".
    fn parse_day(&self, index: usize) -> Option<(i8, i8)> {
        let day = parse_day_number(self.get_text(index))?;
        let find_nearest = |step: isize, gap: &str| {
            for distance in 1..=3 {
                let text = self.get_text(index.checked_add_signed(step * distance)?);
                if let Some(month) = find_month(text) {
                    return Some((distance, gap != " ", month));
                }
                if text != "of" && !is_among(text, RANGE_WORDS) {
                    parse_day_number(text)?;
                }
            }
            None
        };
        let candidates =
            [find_nearest(-1, self.get_gap(index)), find_nearest(1, self.get_gap(index + 1))];
        candidates.into_iter().flatten().min().map(|(_, _, month)| (month, day))
    }
}

fn parse_day_number(text: &str) -> Option<i8> {
    text.trim_end_matches(char::is_alphabetic).parse().ok().filter(|day| (1..=31).contains(day))
}

fn find_month(text: &str) -> Option<i8> {
    MONTH_NAMES.iter().zip(1..).find(|(names, _)| is_among(text, names)).map(|(_, month)| month)
}

/// Whether the text between two months makes them the ends of a range.
fn is_range(separator: &str) -> bool {
    separator.contains(['-', '–'])
        || tokens(separator).iter().any(|word| is_among(&word.plain, RANGE_WORDS))
}

//! Compares a document with the period, form type, number and issuer that an open item states.

mod clauses;
mod parser;
mod period;

use self::period::Period;
use crate::{
    extract::{Extraction, Kind, find_form_types},
    words::{has_digit, is_among, squash, tokens},
};

const LETTERHEAD_LINE_COUNT: usize = 2;

/// What an open item states about the document that it expects.
#[derive(Default)]
pub struct Expectation {
    period: Period,
    form_types: Vec<String>,
    /// The number of a bill, without punctuation.
    number: Option<String>,
    keywords: Vec<(String, KeywordScope)>,
    /// The text has an exclusion or a relative period, which only a person can evaluate.
    is_ambiguous: bool,
}

/// Where a document must show a keyword.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum KeywordScope {
    Issuer,
    Fields,
    FirstPage,
}

impl Expectation {
    /// A year in `body` takes precedence over `tax_year`.
    pub fn parse(body: &str, tax_year: Option<i32>) -> Self {
        parser::parse_expectation(body, tax_year.and_then(|year| i16::try_from(year).ok()))
    }

    /// The number of stated criteria. Of two satisfied items, the more specific one is closed.
    pub fn count_criteria(&self) -> usize {
        let stated = [
            !self.period.years.is_empty(),
            self.period.is_within_year(),
            !self.period.days.is_empty(),
            !self.form_types.is_empty(),
            self.number.is_some(),
            !self.keywords.is_empty(),
        ];
        stated.into_iter().filter(|is_stated| *is_stated).count()
    }

    /// Whether the document shows everything stated. A criterion that it does not show fails.
    pub fn is_satisfied_by(
        &self,
        extraction: &Extraction,
        tax_year: Option<i64>,
        first_page: &str,
    ) -> bool {
        !self.is_ambiguous
            && !self.check_criteria(extraction, tax_year, first_page).contains(&false)
    }

    /// Whether the period, the form type, the number and the keywords each agree.
    pub fn check_criteria(
        &self,
        extraction: &Extraction,
        tax_year: Option<i64>,
        first_page: &str,
    ) -> [bool; 4] {
        [
            self.period.matches_document(extraction, tax_year, first_page),
            self.matches_form_type(extraction),
            self.matches_number(extraction),
            self.matches_keywords(extraction, first_page),
        ]
    }

    /// Whether `body` names this type, for an item without a `doc_type`.
    pub fn names_kind(body: &str, kind: Kind) -> bool {
        let noun = kind.name().rsplit('_').next().unwrap_or_default();
        kind == Kind::TaxForm && !find_form_types(body).is_empty()
            || tokens(body).iter().any(|word| {
                let singular = word.plain.trim_end_matches('s');
                singular == noun && kind != Kind::Other
                    || singular == "bill" && kind == Kind::Invoice
            })
    }

    fn matches_form_type(&self, extraction: &Extraction) -> bool {
        let actual = squash(extraction.value("form_type").unwrap_or_default());
        // "1099" names a family of forms, but 1098 and 1098-T are unrelated.
        self.form_types.iter().all(|expected| {
            actual == *expected || is_among(expected, "1099 1095") && actual.starts_with(expected)
        })
    }

    /// "104" also matches "INV104" and "2026-104".
    fn matches_number(&self, extraction: &Extraction) -> bool {
        let actual = extraction.value("number").unwrap_or_default();
        self.number.as_ref().is_none_or(|expected| {
            squash(actual).trim_start_matches(char::is_alphabetic) == expected
                || tokens(actual).iter().any(|word| squash(&actual[word.start..]) == *expected)
        })
    }

    fn matches_keywords(&self, extraction: &Extraction, first_page: &str) -> bool {
        let is_issuer = |name: &str| is_among(name, "issuer bank party account_last4 number");
        let fields = extraction.fields.iter().map(|field| {
            let scope =
                if is_issuer(&field.name) { KeywordScope::Issuer } else { KeywordScope::Fields };
            (field.value.as_str(), scope)
        });
        let has_issuer =
            ["issuer", "bank", "party"].iter().any(|name| extraction.field(name).is_some());
        // A statement's transactions name other banks and payees, so only its header counts.
        let is_statement = extraction.kind == Kind::BankStatement;
        let lines = first_page.lines().take_while(|line| !is_statement || !has_amount(line));
        let lines = lines.enumerate().filter_map(|(index, line)| {
            if index < LETTERHEAD_LINE_COUNT && !has_issuer {
                return Some((line, KeywordScope::Issuer));
            }
            let is_transaction = is_statement && line.starts_with(char::is_numeric);
            (!is_transaction).then_some((line, KeywordScope::FirstPage))
        });
        let shown: Vec<_> = fields
            .chain(lines)
            .flat_map(|(text, scope)| tokens(text).into_iter().map(move |word| (word.plain, scope)))
            .filter(|(word, scope)| {
                !(is_statement && *scope == KeywordScope::FirstPage && has_digit(word))
            })
            .collect();
        self.keywords.iter().all(|(keyword, widest_scope)| {
            shown.iter().any(|(word, scope)| {
                scope <= widest_scope && word.trim_end_matches('s') == keyword.trim_end_matches('s')
            })
        })
    }
}

/// Whether `line` has a number with two decimals. "01.03.2026" is a date.
fn has_amount(line: &str) -> bool {
    let is_separator = |character: char| matches!(character, '.' | ',');
    line.split(|character: char| !character.is_ascii_digit() && !is_separator(character))
        .filter_map(|number| number.rsplit_once(is_separator))
        .any(|(units, decimals)| !units.is_empty() && decimals.len() == 2)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::extract::Field;

    fn is_satisfied(body: &str, kind: Kind, fields: &[(&str, &str)], first_page: &str) -> bool {
        let fields = fields.iter().map(|(name, value)| Field {
            name: (*name).into(),
            value: (*value).into(),
            confidence: 1.0,
            page: 1,
            area: None,
        });
        let extraction = Extraction { kind, fields: fields.collect(), ..Extraction::default() };
        let tax_year = extraction.tax_year().map(i64::from);
        Expectation::parse(body, None).is_satisfied_by(&extraction, tax_year, first_page)
    }

    #[test]
    fn the_period_must_agree() {
        for (body, start, end, expected) in [
            ("November 2026 bank statement", "2026-11-01", "2026-11-30", true),
            ("November 2026 bank statement", "2026-06-01", "2026-06-30", false),
            ("November 2025 bank statement", "2026-11-01", "2026-11-30", false),
            ("Bank statement for Dec. 2026", "2026-12-03", "2027-01-02", true),
            ("Statement ending 14 November", "2026-10-15", "2026-11-14", true),
            ("Statement 2026-11", "2026-11-01", "2026-11-30", true),
            ("Statement 10/2026", "2026-11-01", "2026-11-30", false),
            ("Kontoauszug März 2026", "2026-03-01", "2026-03-31", true),
            ("Q1 statements", "2026-01-01", "2026-03-31", true),
            ("First quarter statements", "2026-01-01", "2026-01-31", false),
            ("January to March statements", "2026-01-01", "2026-03-31", true),
            ("Nov 2026 - Jan 2027 statements", "2026-11-01", "2027-01-31", true),
            ("January to March statements", "2026-03-01", "2026-03-31", false),
            ("March statement", "", "", false),
            ("Bank statement", "", "", true),
        ] {
            let fields = [("period_start", start), ("period_end", end)];
            assert_eq!(is_satisfied(body, Kind::BankStatement, &fields, ""), expected, "{body}");
        }
    }

    #[test]
    fn transaction_dates_stand_in_for_a_missing_period() {
        for (page, expected) in [
            ("2026-03-02\t4.00\n2026-03-20\t5.00", true),
            ("2026-03-30\t4.00\n2026-04-20\t5.00", false),
            ("2026-06-02\t4.00", false),
        ] {
            assert_eq!(is_satisfied("March statement", Kind::BankStatement, &[], page), expected);
        }
    }

    #[test]
    fn the_form_type_and_the_issuer_must_agree() {
        for (body, form_type, expected) in [
            ("Form 1098", "W-2", false),
            ("Form 1098", "1098-T", false),
            ("Form 1098", "1098", true),
            ("Your W2", "W-2", true),
            ("1099-INT", "1099-NEC", false),
            ("Form 1099 from the gallery", "1099-NEC", true),
            ("Form 1099 from Summit Bank", "1099-NEC", false),
            ("W-2 and 1099", "W-2", false),
        ] {
            let fields = [("form_type", form_type), ("issuer", "North Gallery LLC")];
            assert_eq!(is_satisfied(body, Kind::TaxForm, &fields, "Summit"), expected, "{body}");
        }
        let (fields, page) = ([("bank", "Summit Bank")], "Savings\n03/04\tChase\t10.00");
        for (body, expected) in
            [("Summit statement", true), ("Savings statement", true), ("Chase statement", false)]
        {
            assert_eq!(is_satisfied(body, Kind::BankStatement, &fields, page), expected, "{body}");
        }
    }
}

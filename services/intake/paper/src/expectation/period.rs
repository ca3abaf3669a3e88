//! The period that an open item states, and whether a document covers it.

use std::collections::BTreeSet;

use jiff::{ToSpan, civil::Date};

use crate::extract::{Extraction, Kind, list_dates};

/// A statement is for a month if its period includes this many of the month's days.
const MIN_DAYS_IN_MONTH: i32 = 20;
const MAX_PERIOD_MONTHS: usize = 60;

#[derive(Default)]
pub struct Period {
    pub years: BTreeSet<i16>,
    /// The months stated without a day.
    pub months: BTreeSet<i8>,
    /// Month and day, in the order of the text.
    pub days: Vec<(i8, i8)>,
    /// In "March 26", the number is a day or a year.
    pub day_may_be_year: bool,
    /// "Invoice due March 31".
    pub is_due_date: bool,
    pub is_year_end: bool,
    pub is_full_year: bool,
    /// The item requests several documents.
    pub is_plural: bool,
}

impl Period {
    pub fn is_within_year(&self) -> bool {
        !self.months.is_empty() || !self.days.is_empty() || self.is_year_end
    }

    pub fn matches_document(
        &self,
        extraction: &Extraction,
        tax_year: Option<i64>,
        first_page: &str,
    ) -> bool {
        let is_statement = extraction.kind == Kind::BankStatement;
        let document_date = ["period_end", "date", "effective_date"]
            .into_iter()
            .find_map(|name| parse_date(extraction, name));
        let start = parse_date(extraction, "period_start");
        let end = if self.is_due_date { parse_date(extraction, "due_date") } else { document_date };
        let mut covered = list_covered_months(start, end);

        // One document replaces several only if it is a statement for their whole period.
        let requires_full_year = self.is_full_year || self.is_plural && !self.is_within_year();
        if is_statement && requires_full_year && covered.len() < 12
            || !is_statement && self.is_plural
        {
            return false;
        }
        let mut months = self.months.clone();
        if months.is_empty() && self.days.is_empty() {
            if !self.is_year_end || !is_statement && !extraction.kind.is_bill() {
                return self.years.iter().all(|year| tax_year == Some(i64::from(*year)));
            }
            months.insert(12);
        }
        if covered.is_empty() && is_statement {
            // An export of transactions has no period, but its dates may all be in one month.
            covered =
                list_dates(first_page).iter().map(|date| (date.year(), date.month())).collect();
            covered.dedup();
            if covered.len() > 1 {
                return false;
            }
        }
        // A tax year set by a person overrides the year of the dates.
        let year_offset = tax_year
            .zip(document_date)
            .map_or(0, |(tax_year, date)| (tax_year - i64::from(date.year())) as i16);
        covered.iter_mut().for_each(|(year, _)| *year += year_offset);
        if let [(month, year)] = self.days[..]
            && self.day_may_be_year
            && is_statement
            && covered.contains(&(2000 + i16::from(year), month))
        {
            return true;
        }

        covered.retain(|(_, month)| months.contains(month));
        // The last stated day is the document's end or date, and an earlier one is its start.
        for (index, (month, day)) in self.days.iter().enumerate() {
            let date = if index + 1 == self.days.len() { end } else { start };
            let Some(date) = date.filter(|date| (date.month(), date.day()) == (*month, *day))
            else {
                return false;
            };
            months.insert(*month);
            covered.push((date.year() + year_offset, *month));
        }
        covered.retain(|(year, _)| self.years.is_empty() || self.years.contains(year));
        months.iter().all(|month| covered.iter().any(|(_, covered)| covered == month))
            && self.years.iter().all(|year| covered.iter().any(|(covered, _)| covered == year))
    }
}

fn parse_date(extraction: &Extraction, field: &str) -> Option<Date> {
    extraction.value(field)?.parse().ok()
}

/// The months that the period mostly includes, or else the month of `end`.
fn list_covered_months(start: Option<Date>, end: Option<Date>) -> Vec<(i16, i8)> {
    let mut months: Vec<_> = start
        .zip(end)
        .into_iter()
        .flat_map(|(start, end)| {
            let months = start.first_of_month().series(1.month()).take(MAX_PERIOD_MONTHS);
            months.filter(move |month| {
                let days = month.last_of_month().min(end) - start.max(*month);
                days.get_days() + 1 >= MIN_DAYS_IN_MONTH
            })
        })
        .collect();
    if months.is_empty() {
        months.extend(end);
    }
    months.into_iter().map(|month| (month.year(), month.month())).collect()
}

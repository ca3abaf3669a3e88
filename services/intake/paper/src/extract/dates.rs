//! Dates in a piece of text, in figures or with the month's name in five languages.

use std::ops::Range;

use jiff::civil::Date;

use super::locale::Locale;
use crate::words::{Token, is_among, tokens};

const MONTHS: [&str; 12] = [
    "jan january januar janner janv janvier januari ene enero",
    "feb february februar fev fevr fevrier februari febrero",
    "mar march marz maerz mrz mars mrt maart marzo",
    "apr april avr avril abr abril",
    "may mai mei mayo",
    "jun june juni juin junio",
    "jul july juli juil juillet julio",
    "aug august aout augustus ago agosto",
    "sep sept september septembre septiembre",
    "oct october okt oktober octobre octubre",
    "nov november novembre noviembre",
    "dec december dez dezember decembre dic diciembre",
];

pub struct Day {
    pub date: Date,
    pub bytes: Range<usize>,
    /// It could be another day, and the document does not show which.
    pub is_ambiguous: bool,
}

pub fn dates(text: &str, locale: &Locale) -> Vec<Day> {
    let all = tokens(text);
    let tokens: Vec<_> =
        all.iter().filter(|token| !is_among(&token.plain, "of de del day th st nd rd")).collect();
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some([first, second, third]) = tokens.get(at..at + 3) {
        let day = in_figures(text, [first, second, third], locale)
            .or_else(|| with_name(text, [first, second, third]).map(|date| (date, false)));
        at += if day.is_some() { 3 } else { 1 };
        found.extend(day.map(|(date, is_ambiguous)| Day {
            date,
            bytes: first.start..third.end,
            is_ambiguous,
        }));
    }
    found
}

fn year(token: &Token) -> Option<i16> {
    match (token.plain.len(), token.plain.parse().ok()?) {
        (4, year @ 1900..2070) => Some(year),
        (2, year @ 0..70) => Some(2000 + year),
        (2, year) => Some(1900 + year),
        _ => None,
    }
}

fn small(token: &Token) -> Option<i8> {
    let digits = ["st", "nd", "rd", "th", "er"]
        .iter()
        .find_map(|ending| token.plain.strip_suffix(ending))
        .unwrap_or(&token.plain);
    digits.parse().ok().filter(|_| digits.len() <= 2)
}

fn in_figures(
    text: &str,
    [first, second, third]: [&Token; 3],
    locale: &Locale,
) -> Option<(Date, bool)> {
    let mark = text[first.end..second.start].trim();
    let goes_on = |text: &str| {
        text.strip_prefix(mark)
            .is_some_and(|rest| mark == "." && rest.starts_with(|it: char| it.is_ascii_digit()))
    };
    if !["/", ".", "-"].contains(&mark)
        || text[second.end..third.start].trim() != mark
        || goes_on(&text[third.end..])
    {
        return None;
    }
    if first.plain.len() == 4 {
        // The day of an ISO time runs into its hour.
        let day = third.plain.split('t').next()?.parse().ok()?;
        return Some((Date::new(year(first)?, small(second)?, day).ok()?, false));
    }
    let (year, first, second) = (year(third)?, small(first)?, small(second)?);
    let (day_first, month_first) =
        (Date::new(year, second, first).ok(), Date::new(year, first, second).ok());
    let is_ambiguous =
        day_first.is_some() && month_first.is_some() && first != second && !locale.is_order_known;
    Some((
        if locale.is_day_first { day_first.or(month_first) } else { month_first.or(day_first) }?,
        is_ambiguous,
    ))
}

fn with_name(text: &str, [first, second, third]: [&Token; 3]) -> Option<Date> {
    let year = year(third).filter(|_| !text[third.end..].starts_with(':'))?;
    let month = |token: &Token| {
        MONTHS.iter().position(|names| is_among(&token.plain, names)).map(|index| index as i8 + 1)
    };
    let (month, day) = match small(first) {
        Some(day) => (month(second)?, day),
        None => (
            month(first)
                .filter(|_| third.plain.len() == 4 || text[second.end..].starts_with([',', '/']))?,
            small(second)?,
        ),
    };
    Date::new(year, month, day).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, document: &str) -> (String, bool) {
        let day = dates(text, &Locale::of(document, &[])).remove(0);
        (day.date.to_string(), day.is_ambiguous)
    }

    #[test]
    fn every_spelling_gives_the_day() {
        for text in [
            "2nd May 2026",
            "May 2, 2026",
            "the 2nd day of May, 2026",
            "2. Mai 2026",
            "2 de mayo de 2026",
            "02-MAY-26",
            "2026-05-02T10:00",
            "2 mei 2026",
        ] {
            assert_eq!(read(text, ""), ("2026-05-02".into(), false), "{text}");
        }
    }

    #[test]
    fn the_order_of_figures_comes_from_the_document() {
        assert_eq!(read("03/04/2026", "due 25/04/2026"), ("2026-04-03".into(), false));
        assert_eq!(read("03/04/2026", "Austin, TX 78701"), ("2026-03-04".into(), false));
        assert_eq!(read("03/04/2026", "£5"), ("2026-04-03".into(), false));
        assert!(read("03/04/2026", "").1);
    }
}

//! Fields that come from elsewhere than the page, held against the page.

use super::{
    AMOUNT_FIELDS, Extraction, Field, Kind,
    amounts::Cents,
    bill,
    sheet::{Found, Sheet},
};
use crate::{layout::Page, read::einvoice::Invoice, words::squash};

/// An electronic invoice's own values. Where it has a page that says something else, the page is
/// what people have seen: its value is given, with low confidence.
pub fn read(sheet: &Sheet, invoice: &Invoice, extraction: &mut Extraction) {
    let has_own_page =
        sheet.cells().next().is_some_and(|cell| !invoice.text.starts_with(sheet.text(&cell)));
    (extraction.kind, extraction.kind_confidence) =
        (if invoice.is_credit_note { Kind::CreditNote } else { Kind::Invoice }, 0.99);
    let mut on_page = Extraction { kind: extraction.kind, ..Extraction::default() };
    if has_own_page {
        bill::read(sheet, &mut on_page);
    }
    for (name, written) in &invoice.fields {
        let value = normal(name, written);
        let placed = |confidence| Field {
            name: (*name).into(),
            value: value.clone(),
            confidence,
            page: sheet.lines.first().map_or(1, |it| it.page_number),
            area: None,
        };
        let field = match (
            locate(sheet, name, &value),
            on_page.field(name).filter(|it| it.confidence >= 0.85),
        ) {
            (Some(found), _) => found.with_confidence(0.99).into_field(name),
            (None, _) if !has_own_page => placed(0.99),
            (None, None) => placed(0.85),
            (None, Some(shown)) => {
                if ["recipient", "total"].contains(name) {
                    extraction.doubt =
                        Some(format!("The page and the XML inside it disagree about the {name}."));
                }
                extraction.fields.push(Field { name: format!("{name}_in_xml"), ..placed(0.5) });
                Field { confidence: 0.5, ..shown.clone() }
            }
        };
        extraction.fields.push(field);
    }
}

fn normal(name: &str, written: &str) -> String {
    let digits: String = written.chars().filter(char::is_ascii_digit).collect();
    match written.split_once('.').unwrap_or((written, "")) {
        (whole, fraction) if AMOUNT_FIELDS.contains(&name) => format!(
            "{}.{:0<2}",
            if whole.is_empty() { "0" } else { whole.trim_start_matches('+') },
            fraction.trim_end_matches('0')
        ),
        _ if name.ends_with("date") && digits.len() >= 8 => {
            format!("{}-{}-{}", &digits[..4], &digits[4..6], &digits[6..8])
        }
        _ => written.to_owned(),
    }
}

/// Where the page shows a value, however it spells it.
fn locate(sheet: &Sheet, name: &str, value: &str) -> Option<Found<String>> {
    let found = if AMOUNT_FIELDS.contains(&name) {
        let mut amounts = sheet.cells().rev().flat_map(|cell| sheet.amounts(&cell));
        amounts
            .find(|it| Cents(it.value.cents.abs()).to_string() == value.trim_start_matches('-'))?
            .map(drop)
    } else if name.ends_with("date") || name.starts_with("period") {
        sheet
            .cells()
            .flat_map(|cell| sheet.dates(&cell))
            .find(|it| it.value.to_string() == value)?
            .map(drop)
    } else if name == "currency" {
        let is_it = |cell: &_| {
            sheet.text(cell).contains(value)
                || sheet.amounts(cell).any(|it| it.value.currency.is_some_and(|it| it.0 == value))
        };
        sheet.found((), 1.0, sheet.cells().find(is_it)?)
    } else {
        // It may go on in the cell below.
        let wanted = Some(squash(value)).filter(|it| !it.is_empty())?;
        let holds = |cell: &_| {
            let own = squash(sheet.text(cell));
            own.contains(&wanted)
                || own.len() > 2
                    && wanted.starts_with(&own)
                    && sheet
                        .below(cell, 2.0)
                        .take(3)
                        .fold(own, |text, next| text + &squash(sheet.text(&next)))
                        .contains(&wanted)
        };
        sheet.found((), 1.0, sheet.cells().find(holds)?)
    };
    Some(found.map(|()| value.to_owned()))
}

/// The fields among `claims` whose values the pages really show.
pub fn find_on_pages(pages: &[String], claims: &[(String, String)], confidence: f32) -> Vec<Field> {
    let pages: Vec<_> = pages.iter().map(|text| Page::of_lines(text.lines())).collect();
    let sheet = Sheet::new(&pages, 1, false);
    let found = claims.iter().filter_map(|(name, value)| {
        Some(
            locate(&sheet, name, &normal(name, value.trim()))?
                .with_confidence(confidence)
                .into_field(name),
        )
    });
    // The text's own layout is not the page's.
    found.map(|field| Field { area: None, ..field }).collect()
}

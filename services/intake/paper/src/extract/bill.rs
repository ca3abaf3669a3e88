//! Invoices, credit notes, orders and receipts.

use jiff::{ToSpan, civil::Date};

use super::{
    Extraction, Kind,
    kind::title_in,
    labels::{Meaning, is_number_word},
    parties,
    sheet::{Found, Sheet, Span, best},
    totals,
};
use crate::words::{has_digit, is_among};

pub fn read(sheet: &Sheet, extraction: &mut Extraction) {
    let (issuer, recipient) = parties::of_bill(sheet, extraction.kind);
    extraction.add("issuer", issuer);
    extraction.add("recipient", recipient);
    extraction.add("number", number(sheet, extraction.kind));
    if extraction.kind != Kind::Order {
        extraction.add(
            "order_number",
            best(
                sheet
                    .labelled(Meaning::OrderNumber)
                    .filter_map(|label| sheet.value_of(label, |span| code(sheet, span))),
            )
            .map(|it| it.at_most(0.88)),
        );
    }
    let date = date(sheet);
    extraction.add("date", date.clone());
    extraction.add("due_date", due_date(sheet, date));
    totals::read(sheet, extraction);
}

fn titles(sheet: &Sheet) -> Vec<(Kind, Span)> {
    sheet
        .first_page_cells()
        .filter_map(|cell| title_in(sheet, &cell))
        .filter(|(kind, _)| kind.is_bill())
        .collect()
}

/// The code that a span begins with.
fn code(sheet: &Sheet, span: &Span) -> Option<Found<String>> {
    let text = sheet.text(span);
    let mut words = text.split(' ');
    let (first, second) = (words.next()?, words.next().unwrap_or_default());
    // As in "INV 0042".
    let has_prefix = first.len() <= 4
        && first != "BOX"
        && first.chars().all(|it| it.is_ascii_uppercase() || it == '-')
        && second.starts_with(|it: char| it.is_ascii_digit());
    let code = if has_prefix { &text[..first.len() + 1 + second.len()] } else { first }
        .trim_end_matches(['.', ',', ';', ':', '/', ')']);
    let span = span.within(0..code.len());
    let is_other = sheet.dates(&span).any(|it| it.span == span)
        || sheet.amounts(&span).any(|it| {
            it.value.is_money && it.span.bytes.end == span.bytes.end && !code.contains('-')
        });
    (has_digit(code) && code.len() <= 40 && code.starts_with(char::is_alphanumeric) && !is_other)
        .then(|| sheet.found(code.to_owned(), if code.len() < 3 { 0.8 } else { 1.0 }, span))
}

fn number(sheet: &Sheet, kind: Kind) -> Option<Found<String>> {
    let mut candidates = Vec::new();
    for (title_kind, title) in
        titles(sheet).into_iter().filter(|(it, _)| (*it == Kind::Order) == (kind == Kind::Order))
    {
        let cell = sheet.whole(&title);
        let marker = sheet
            .tokens(&cell)
            .iter()
            .find(|it| is_number_word(&it.plain))
            .map(|it| cell.within(it.start..it.end));
        let found = sheet
            .right_of(marker.as_ref().unwrap_or(&title))
            .next()
            .and_then(|span| code(sheet, &span));
        // As in "Invoice for policy no. 7", where it may be another thing's number.
        let is_own =
            ![" zu", " gem", " for ", " pour "].iter().any(|it| sheet.text(&title).contains(it))
                && title_kind == kind
                || kind == Kind::Receipt;
        candidates.extend(found.map(|it| {
            let strength = if !is_own {
                0.7
            } else if marker.is_some() {
                0.98
            } else if it.span.cell == title.cell {
                0.94
            } else {
                0.86
            };
            it.weighted(strength)
        }));
    }
    let (own_share, order_share) = if kind == Kind::Order { (0.8, 1.0) } else { (1.0, 0.7) };
    for (meaning, share) in [(Meaning::Number, own_share), (Meaning::OrderNumber, order_share)] {
        for label in sheet.labelled(meaning).filter(|it| {
            it.stands_out && (it.strength > 0.7 || it.span.bytes.start == 0)
                || it.strength > 0.9
                || meaning == Meaning::OrderNumber
        }) {
            let Some(found) = sheet.value_of(label, |span| code(sheet, span)) else { continue };
            // A credit note also names the invoice that it corrects.
            let names_invoice = kind == Kind::CreditNote
                && ["inv", "rech", "fact"]
                    .iter()
                    .any(|it| sheet.text(&label.span).to_lowercase().contains(it));
            let share = share
                * if names_invoice { 0.85 } else { 1.0 }
                * if sheet.is_on_first_page(&label.span) { 1.0 } else { 0.9 };
            candidates.push(found.weighted(share));
        }
    }
    best(candidates)
}

/// The day that the document was issued.
pub fn date(sheet: &Sheet) -> Option<Found<Date>> {
    let labels = sheet
        .labelled(Meaning::Date)
        .filter(|it| sheet.is_on_first_page(&it.span) || it.strength > 0.9);
    // "Date" after another word is that word's date.
    let labelled = labels.filter_map(|label| {
        let is_qualified = label.strength <= 0.9
            && sheet.text(&sheet.whole(&label.span))[..label.span.bytes.start]
                .trim_end()
                .ends_with(char::is_alphabetic);
        sheet
            .value_of(label, |span| sheet.leading_date(span))
            .map(|it| if is_qualified { it.at_most(0.65) } else { it })
    });
    let in_titles = titles(sheet).into_iter().filter_map(|(_, title)| {
        let next_line =
            sheet.below(&title, 1.0).next().filter(|it| sheet.text(it).starts_with("vom "));
        let found = sheet
            .right_of(&title)
            .take(2)
            .filter(|it| it.cell == title.cell || sheet.labels_of(it).next().is_none())
            .chain(next_line)
            .find_map(|span| sheet.dates(&span).next())?;
        let is_own_line =
            sheet.text(&title).starts_with(char::is_uppercase) && sheet.tokens(&title).len() <= 16;
        let share = if is_own_line && found.span.cell == title.cell { 0.95 } else { 0.85 };
        Some(found.weighted(share))
    });

    let taken: Vec<_> = [Meaning::DueDate, Meaning::Unwanted, Meaning::Period]
        .into_iter()
        .flat_map(|it| sheet.labelled(it))
        .filter_map(|it| sheet.value_of(it, |span| sheet.leading_date(span)))
        .collect();
    let all: Vec<_> = sheet
        .first_page_cells()
        .flat_map(|cell| sheet.dates(&cell))
        .filter(|it| taken.iter().all(|other| other.span != it.span))
        .collect();
    let unlabelled = all.iter().map(|found| {
        let cell = sheet.whole(&found.span);
        let (before, after) = (
            &sheet.text(&cell)[..found.span.bytes.start],
            &sheet.text(&cell)[found.span.bytes.end..],
        );
        let is_alone = after.trim().is_empty()
            && (before.is_empty()
                || [", ", ", den ", ", le ", ", a "].iter().any(|it| before.ends_with(it))
                    && before.len() < 30);
        let has_time = after.trim_start().get(..3).is_some_and(|it| it.contains(':'));
        let is_only_one = all.iter().all(|other| other.value == found.value);
        let share = 0.5 + 0.25 * f32::from(is_alone || has_time) + 0.15 * f32::from(is_only_one);
        found.clone().weighted(share)
    });
    best(labelled.chain(in_titles).chain(unlabelled))
}

fn due_date(sheet: &Sheet, issued: Option<Found<Date>>) -> Option<Found<Date>> {
    let labelled = sheet
        .labelled(Meaning::DueDate)
        .filter_map(|label| sheet.value_of(label, |span| sheet.leading_date(span)));
    best(labelled).or_else(|| {
        // "Net 30", or "payable within 30 days".
        let (issued, mut cells) = (issued?, sheet.cells());
        cells.find_map(|cell| {
            let tokens = sheet.tokens(&cell);
            let is_about_payment = tokens.iter().any(|it| {
                is_among(&it.plain, "terms payable payment due zahlbar paiement betaling pago")
            });
            let days = tokens
                .windows(3)
                .find(|it| {
                    is_about_payment
                        && has_digit(&it[1].plain)
                        && is_among(&it[2].plain, "days tagen tage jours dagen dias")
                })
                .map(|it| &it[1]);
            let days = days.or_else(|| {
                tokens
                    .windows(2)
                    .find(|it| {
                        it[0].plain == "net"
                            && !sheet.text(&cell)[it[1].end..].starts_with(['.', ','])
                    })
                    .map(|it| &it[1])
            })?;
            let count: u8 = days
                .plain
                .parse()
                .ok()
                .filter(|_| !tokens.iter().any(|it| is_among(&it.plain, "skonto discount")))?;
            Some(sheet.found(
                issued.value.checked_add(i16::from(count).days()).ok()?,
                issued.confidence.min(0.75),
                cell.within(days.start..days.end),
            ))
        })
    })
}

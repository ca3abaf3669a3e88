//! Bank and card statements.

use jiff::civil::Date;

use super::{
    Extraction,
    amounts::Cents,
    labels::Meaning,
    names::{is_same, labelled, name_in},
    parties::{addressed, letterhead},
    sheet::{Found, Sheet, Span, best},
    totals,
};
use crate::words::{is_among, tokens};

const BANK_WORDS: &str =
    "bank banking banque banco bancorp sparkasse volksbank savings union trust";

pub fn read(sheet: &Sheet, extraction: &mut Extraction) {
    let is_bank = |name: &Found<String>| {
        tokens(&name.value)
            .iter()
            .any(|it| is_among(&it.plain, BANK_WORDS) || it.plain.ends_with("bank"))
    };
    let holder = labelled(sheet, Meaning::Holder).or_else(|| {
        best([Meaning::Recipient, Meaning::Name].into_iter().filter_map(|it| labelled(sheet, it)))
    });
    let names = sheet
        .first_page_cells()
        .filter_map(|cell| name_in(sheet, &cell))
        .filter(|it| holder.as_ref().is_none_or(|holder| holder.value != it.value));
    let is_proper = |name: &Found<String>| {
        name.value.split(' ').all(|word| !word.starts_with(char::is_lowercase) || word.len() <= 3)
            && name.value.contains(' ')
    };
    let bank = names
        .filter(is_bank)
        .find(is_proper)
        .map(|it| it.at_most(0.88))
        .or_else(|| letterhead(sheet, holder.as_ref()).map(|it| it.at_most(0.5)));
    let holder = holder.or_else(|| {
        let others: Vec<_> = addressed(sheet)
            .into_iter()
            .filter(|it| bank.as_ref().is_none_or(|bank| !is_same(it, bank)))
            .collect();
        let first = others.iter().find(|it| !is_bank(it)).or(others.first())?;
        let is_only_one = others.iter().filter(|it| !is_bank(it)).count() <= 1;
        Some(first.clone().weighted(if is_only_one { 0.9 } else { 0.75 }))
    });
    extraction.add("bank", bank);
    extraction.add("account_holder", holder);
    extraction.add(
        "account_last4",
        best(
            sheet
                .labelled(Meaning::Account)
                .take(20)
                .filter_map(|label| sheet.value_of(label, |span| last_four(sheet, span))),
        ),
    );

    let balances = dated_balances(sheet);
    let period = period(sheet)
        .or_else(|| Some((balances.first()?.0.clone(), balances.get(1..)?.last()?.0.clone())));
    extraction.add("period_start", period.clone().map(|it| it.0));
    extraction.add("period_end", period.map(|it| it.1));

    // A balance is carried over each page's end, so the first and the last are the statement's own.
    let opening = totals::labelled(sheet, Meaning::Opening)
        .pop()
        .or_else(|| balances.first().filter(|_| balances.len() > 1).map(|it| it.1.clone()));
    let closing = best(totals::labelled(sheet, Meaning::Closing))
        .or_else(|| balances.last().map(|it| it.1.clone()));
    let all: Vec<_> = sheet.first_page_cells().flat_map(|cell| sheet.amounts(&cell)).collect();
    let currency = totals::currency(sheet, closing.as_ref(), &all);
    extraction.add("opening_balance", opening.map(|it| it.map(|amount| Cents(amount.cents))));
    extraction.add("closing_balance", closing.map(|it| it.map(|amount| Cents(amount.cents))));
    extraction.add("currency", currency);
}

fn last_four(sheet: &Sheet, span: &Span) -> Option<Found<String>> {
    let words = sheet.text(span).split(' ').take_while(|word| {
        word.contains(|it: char| it.is_ascii_digit() || "*•".contains(it))
            || word.len() <= 4 && !word.contains(char::is_lowercase)
            || word.starts_with("xx")
    });
    let digits: String = words.flat_map(str::chars).filter(char::is_ascii_digit).collect();
    let last = digits
        .get(digits.len().checked_sub(4)?..)
        .filter(|_| sheet.leading_date(span).is_none())?;
    Some(sheet.found(last.to_owned(), 1.0, span.clone()))
}

/// Two dates in order on one line, beside a label if there is one.
fn period(sheet: &Sheet) -> Option<(Found<Date>, Found<Date>)> {
    let pair = |spans: Vec<Span>, confidence: f32| {
        let mut dates = spans.iter().flat_map(|span| sheet.dates(span));
        let (start, end) = (dates.next()?, dates.next()?);
        (start.value < end.value).then(|| (start.at_most(confidence), end.at_most(confidence)))
    };
    let mut labels = sheet.labelled(Meaning::Period);
    let labelled = labels.find_map(|label| {
        pair(
            sheet.right_of(&label.span).chain(sheet.below(&label.span, 2.0).take(1)).collect(),
            0.96,
        )
    });
    labelled.or_else(|| sheet.first_page_cells().find_map(|cell| pair(vec![cell], 0.88)))
}

/// Lines such as "Balance as of 1 May", in order.
fn dated_balances(sheet: &Sheet) -> Vec<(Found<Date>, Found<super::amounts::Amount>)> {
    let cells = sheet.cells().filter(|cell| {
        sheet
            .tokens(cell)
            .first()
            .is_some_and(|it| is_among(&it.plain, "balance saldo solde kontostand"))
    });
    let balances = cells.filter_map(|cell| {
        let date = sheet.dates(&cell).next()?;
        let amount = sheet
            .right_of(&date.span)
            .find_map(|span| sheet.amounts(&span).find(|it| it.value.is_money))?;
        Some((date.at_most(0.85), amount.at_most(0.85)))
    });
    balances.collect()
}

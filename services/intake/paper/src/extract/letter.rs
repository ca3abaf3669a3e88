//! Engagement letters, and documents of no known kind.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    Extraction, Party, Role,
    amounts::{Cents, amounts},
    bill,
    labels::Meaning,
    locale::pattern,
    names::{labelled, name_in},
    parties::by_position,
    sheet::Sheet,
};
use crate::words::is_among;

static TAX_YEAR: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)(?:tax|fiscal|financial|calendar) year:? (20\d\d)|(20\d\d) (?:tax|fiscal|financial|calendar) year|year end(?:ed|ing)[a-z0-9 ,]{0,16}(20\d\d)|your (20\d\d) [a-z ]{0,40}(?:return|accounts)",
    )
});
static SERVICES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:services(?: provided)?: |scope(?: of (?:work|services))?: |we (?:will|shall) (?:provide the following services: )?|engag(?:ed|ing) us to )([^.]{8,240})",
    )
});
static FEE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i-u)\bfees?\b"));

pub fn read_engagement(sheet: &Sheet, extraction: &mut Extraction) {
    let prose = sheet.prose();
    let greeted = || {
        let cell = sheet.cells().find(|cell| sheet.text(cell).starts_with("Dear "))?;
        name_in(sheet, &cell.within("Dear ".len()..cell.bytes.end)).map(|it| it.at_most(0.8))
    };
    extraction.add(
        "recipient",
        by_position(sheet, None, labelled(sheet, Meaning::Recipient)).1.or_else(greeted),
    );
    let year =
        TAX_YEAR.captures(&prose.text).and_then(|found| found.iter().skip(1).flatten().next());
    extraction
        .add("tax_year", year.map(|it| sheet.found(it.as_str(), 0.94, prose.span(it.range()))));
    let services = SERVICES.captures(&prose.text).and_then(|found| found.get(1));
    extraction.add(
        "services",
        services.map(|it| sheet.found(it.as_str().trim(), 0.75, prose.span(it.range()))),
    );
    let fee = FEE.find_iter(&prose.text).find_map(|word| {
        let sentence = prose.text[word.end()..prose.text.floor_char_boundary(word.end() + 160)]
            .split(". ")
            .next()?;
        let amount = amounts(sentence, &sheet.locale).into_iter().find(|it| it.is_money)?;
        let is_rate = sentence[amount.bytes.end..].contains("hour");
        Some(sheet.found(
            Cents(amount.cents),
            if is_rate { 0.5 } else { 0.92 },
            prose.span(word.end() + amount.bytes.start..word.end() + amount.bytes.end),
        ))
    });
    extraction.add("fee", fee);
    extraction.add("date", bill::date(sheet));
    let is_closing = |cell: &_| {
        sheet.tokens(cell).len() <= 3
            && sheet
                .tokens(cell)
                .iter()
                .any(|it| is_among(&it.plain, "sincerely faithfully regards truly signed"))
    };
    let signer = sheet.cells().find(is_closing).and_then(|closing| {
        let signature = sheet.right_of(&closing).take(1).chain(sheet.below(&closing, 7.0).take(3));
        signature
            .map(|it| {
                if sheet.text(&it).starts_with("/s/ ") { it.within(4..it.bytes.len()) } else { it }
            })
            .find_map(|it| name_in(sheet, &it))
    });
    extraction.add(
        "signed_by",
        signer.map(|it| {
            it.at_most(0.88).map(|name| name.split(',').next().unwrap_or_default().to_owned())
        }),
    );
}

/// Gives its addressee and its sender, if it is laid out as a letter or names them.
pub fn read_other(sheet: &Sheet, extraction: &mut Extraction) -> Vec<Party> {
    extraction.add("date", bill::date(sheet));
    if sheet.lines.is_empty() {
        return Vec::new();
    }
    let (sender, subject) =
        by_position(sheet, labelled(sheet, Meaning::Issuer), labelled(sheet, Meaning::Recipient));
    let parties =
        [(Role::Sender, sender.filter(|it| it.confidence > 0.75)), (Role::Subject, subject)]
            .into_iter();
    parties
        .filter_map(|(role, name)| name.map(|it| Party::new(role, it.value, it.confidence)))
        .collect()
}

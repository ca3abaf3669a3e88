//! United States tax forms, whose values stand in boxes under their captions.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    Extraction, Party, Role,
    amounts::Cents,
    locale::pattern,
    names::name_in,
    sheet::{Found, Sheet, Span, best, commonest},
};
use crate::words::squash;

static FORM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i-u)\b(1099-?(?:MISC|NEC|INT|DIV|OID|SA|[BCGKRS])|1098(?:-[ET])?|1095-[ABC]|1042-S|1040(?:-SR|-NR)?|1065|1120(?:-?S)?|5498|W-?2G?|W-9|K-1|P60|P45)\b",
    )
});
static TAX_ID: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?-u)[0-9A-Z*]{2,3} ?- ?(?:[0-9A-Z*]{2,3} ?- ?)?\d{0,3}(\d{4})\b|\b\d{5}(\d{4})\b")
});

const ISSUERS: [&str; 6] =
    ["payersname", "employersname", "lendersname", "filersname", "payer", "employer"];
const RECIPIENTS: [&str; 9] = [
    "borrowersname",
    "recipientsname",
    "employeesname",
    "employeesfirstname",
    "studentsname",
    "yourfirstname",
    "partnersname",
    "recipient",
    "employee",
];
const RECIPIENT_IDS: [&str; 11] = [
    "borrowerstin",
    "recipientstin",
    "recipientsidentification",
    "employeessocialsecurity",
    "employeesssn",
    "studentstin",
    "yoursocialsecurity",
    "recipienttin",
    "recipientsssn",
    "socialsecuritynumber",
    "ssn",
];
/// The boxes that hold a form's main amount. The first with a value counts.
const AMOUNTS: [&str; 12] = [
    "wagestips",
    "nonemployeecompensation",
    "interestincome",
    "totalordinarydividends",
    "mortgageinterestreceived",
    "studentloaninterest",
    "grossdistribution",
    "grossamount",
    "rents",
    "royalties",
    "otherincome",
    "totalincome",
];
/// The rest of a caption, on its further lines.
const CAPTION_WORDS: [&str; 8] = [
    "postalcode",
    "telephoneno",
    "streetaddress",
    "zipcode",
    "cityortown",
    "lastname",
    "province",
    "seeinstructions",
];

/// The forms that `text` names, without hyphens, each with its byte range. A bare "1099" counts.
pub fn find_form_types(text: &str) -> Vec<(String, std::ops::Range<usize>)> {
    static FORM_OR_FAMILY: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"(?i-u)\b((?:1099|1098|1095|1042|1040|1065|1120|5498)(?:-[A-Z]{1,4}|[- ]?(?:MISC|NEC|INT|DIV|OID))?|W-?(?:2G?|9)|K-?1|P60|P45)s?\b",
        )
    });
    let captures = FORM_OR_FAMILY.captures_iter(text);
    captures.map(|form| (squash(&form[1]), form.get_match().range())).collect()
}

/// The form that the page names most often, where it says "form" or has little else in the cell.
pub fn form_type(sheet: &Sheet) -> Option<Found<String>> {
    let named = sheet.first_page_cells().filter_map(|cell| {
        let (text, words) = (sheet.text(&cell), sheet.tokens(&cell));
        let found = FORM.find(text).filter(|it| {
            words.len() <= 8
                && (text.to_lowercase().contains("form")
                    || it.len() + 2 >= text.len()
                        && !it.as_str().bytes().all(|it| it.is_ascii_digit()))
        })?;
        let name = found.as_str().to_uppercase().replace("W2", "W-2");
        Some(sheet.found(
            if name.starts_with("1099") && !name.contains('-') {
                name.replacen("1099", "1099-", 1)
            } else {
                name
            },
            0.95,
            cell.within(found.range()),
        ))
    });
    commonest(&named.collect::<Vec<_>>())
}

/// Gives any further recipients, since a sheet may hold several people's forms.
pub fn read(sheet: &Sheet, extraction: &mut Extraction) -> Vec<Party> {
    extraction.add("form_type", form_type(sheet));
    extraction.add("tax_year", year(sheet));
    let name = |span: &Span| {
        name_in(sheet, span).filter(|it| {
            !it.value.starts_with(|it: char| it.is_lowercase() || it.is_ascii_digit())
                && !it.value.contains("’s")
                && !it.value.to_lowercase().contains("'s name")
        })
    };
    let is_1098 = extraction.value("form_type").is_some_and(|it| it.starts_with("1098"));
    let mut recipients =
        boxed(sheet, if is_1098 { &RECIPIENTS[..1] } else { &RECIPIENTS[1..] }, name).into_iter();
    extraction.add(
        "issuer",
        boxed(sheet, if is_1098 { &["lendersname", "recipientsname"] } else { &ISSUERS }, name)
            .into_iter()
            .next(),
    );
    extraction.add("recipient", recipients.next());

    let last_four = |span: &Span| {
        let found = TAX_ID.captures(sheet.text(span))?;
        found
            .get(1)
            .or(found.get(2))
            .map(|digits| sheet.found(digits.as_str(), 1.0, span.within(digits.range())))
    };
    extraction.add(
        "recipient_tax_id_last4",
        boxed(sheet, if is_1098 { &RECIPIENT_IDS[..1] } else { &RECIPIENT_IDS[1..] }, last_four)
            .into_iter()
            .next(),
    );
    let amount = |span: &Span| {
        let is_bare = |span: &Span| !sheet.text(span).contains(char::is_alphabetic);
        // The box's dollar sign may be a cell of its own.
        let span = if sheet.text(span) == "$" {
            sheet
                .right_of(span)
                .next()
                .filter(|it| sheet.rect(it).left - sheet.rect(span).right < 100.0)?
        } else {
            span.clone()
        };
        sheet
            .amounts(&span)
            .find(|it| {
                is_bare(&span)
                    && it.value.cents > 0
                    && (it.value.is_money || it.value.cents >= 2000)
            })
            .map(|it| it.map(|amount| Cents(amount.cents)))
    };
    extraction.add("amount", boxed(sheet, &AMOUNTS, amount).into_iter().next());
    recipients.map(|it| Party::new(Role::Subject, it.value, 0.8)).collect()
}

/// The values of the first of `captions` that has any: on the caption's line, or in the box below.
fn boxed<T>(
    sheet: &Sheet,
    captions: &[&str],
    read: impl Fn(&Span) -> Option<Found<T>>,
) -> Vec<Found<T>> {
    let cells: Vec<_> =
        sheet.cells().take(600).map(|cell| (squash(sheet.text(&cell)), cell)).collect();
    let value_of = |caption: &str, cell: &Span| {
        let text = sheet.text(cell);
        if let Some(colon) = text.find(':').filter(|at| squash(&text[..*at]).contains(caption)) {
            return sheet.right_of(&cell.within(0..colon)).next().and_then(|span| read(&span));
        }
        let first = sheet
            .tokens(cell)
            .iter()
            .rfind(|token| squash(&text[token.start..]).starts_with(caption))
            .filter(|_| caption.len() > 9 || AMOUNTS.contains(&caption))?;
        let last_word = text.rfind(' ').map_or(0, |at| at + 1);
        let is_figure = last_word > first.start
            && text.len() - last_word > 4
            && !text[last_word..].contains(char::is_alphabetic);
        if is_figure && let Some(value) = read(&cell.within(last_word..text.len())) {
            return Some(value);
        }
        let caption = cell.within(first.start..text.len());
        // An amount may stand at the box's right edge, beyond its caption's end.
        let (left, right) = (
            sheet.rect(&caption).left,
            sheet
                .right_of(cell)
                .next()
                .map_or(f32::MAX, |it| sheet.rect(&it).left)
                .min(sheet.rect(&caption).right + 70.0),
        );
        let lines = (cell.line + 1..sheet.lines.len()).take_while(|line| {
            (0.0..55.0).contains(&(sheet.lines[*line].cells[0].rect.top - sheet.rect(cell).top))
        });
        let inside = lines
            .flat_map(|line| sheet.cells_of(line))
            .filter(|it| (left - 25.0..right - 5.0).contains(&sheet.rect(it).left));
        let inside = inside
            .filter(|it| !CAPTION_WORDS.iter().any(|word| squash(sheet.text(it)).contains(word)));
        let is_next_box = |span: &Span| matches!(sheet.tokens(span), [number, word, ..] if number.plain.len() <= 2 && number.plain.starts_with(|it: char| it.is_ascii_digit()) && word.plain.starts_with(char::is_alphabetic));
        let beside = sheet.right_of(cell).next().filter(|it| {
            sheet.text(it).starts_with('$') && sheet.lines[cell.line].cells.len() == 2
        });
        beside
            .into_iter()
            .chain(inside.take_while(|it| !is_next_box(it)).take(3))
            .find_map(|span| read(&span))
    };
    let values = captions.iter().map(|caption| {
        let captioned = cells.iter().filter(|(text, _)| text.contains(caption));
        captioned
            .filter_map(|(_, cell)| value_of(caption, cell))
            .map(|it| it.weighted(0.93))
            .collect::<Vec<_>>()
    });
    values.into_iter().find(|found| !found.is_empty()).unwrap_or_default()
}

/// The year in the largest print, or else the most frequent; not that of the form's revision.
fn year(sheet: &Sheet) -> Option<Found<String>> {
    let years = sheet.first_page_cells().filter(|cell| !sheet.text(cell).contains("Rev")).flat_map(
        |cell| {
            let text = sheet.text(&cell);
            let is_year = |it: &&crate::words::Token| {
                it.plain.len() == 4
                    && it.plain.parse().is_ok_and(|year: u16| (1990..2100).contains(&year))
                    && !text[..it.start].ends_with(['-', '/'])
            };
            let is_stated = text.len() <= 5 || text.to_lowercase().contains("year");
            let tokens = sheet.tokens(&cell).iter().filter(is_year);
            tokens
                .map(|it| {
                    sheet.found(
                        it.plain.clone(),
                        if is_stated { 0.94 } else { 0.75 },
                        cell.within(it.start..it.end),
                    )
                })
                .collect::<Vec<_>>()
        },
    );
    best(years)
}

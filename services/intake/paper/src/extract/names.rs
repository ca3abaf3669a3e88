//! Reads the name of a firm or a person: in a cell, or beside or under a label.

use super::{
    address::{is_address, is_numbered, is_street, is_town},
    kind::title_in,
    labels::Meaning,
    locale::US_ADDRESS,
    sheet::{Found, Label, Sheet, Span, best},
};
use crate::{
    matching::has_legal_form,
    words::{is_among, squash, tokens},
};

pub type Name = Found<String>;

pub const SALUTATIONS: &str = "herr herrn frau firma monsieur madame mr mrs ms messrs";
const NOT_NAMES: &str = "page seite tel phone telefon fax fon email mail www http https gln attn attention nummer anschrift iban bic siret description quantity qty thank welcome dear sehr cash same n";

/// The name that a span begins with: up to an address, or another label, on the same line.
pub fn name_in(sheet: &Sheet, span: &Span) -> Option<Name> {
    let text = sheet.text(span);
    let next_label = sheet.labels_of(span).find(|it| {
        it.span.bytes.start > span.bytes.start
            && (it.stands_out
                || it.strength > 0.96
                    && sheet.text(&it.span).contains(' ')
                    && !sheet.text(&it.span).contains("No"))
    });
    let breaks = [" - ", " – ", " · ", " • ", " ● ", " | ", ", "]
        .into_iter()
        .flat_map(|mark| text.match_indices(mark));
    let address = breaks
        .filter(|(at, mark)| {
            text[at + mark.len()..]
                .split([',', '-', '·', '•', '●', '|'])
                .next()
                .is_some_and(|it| is_street(it) || is_numbered(it))
                || !mark.contains([',', '-', '–'])
        })
        .map(|(at, _)| at)
        .min();
    let end =
        [next_label.map(|it| it.span.bytes.start - span.bytes.start), address, text.find(" <")]
            .into_iter()
            .flatten()
            .min()
            .unwrap_or(text.len());
    let name = text[..end].trim_end_matches([' ', ',', ';', ':']);
    let (words, span) = (tokens(name), span.within(0..name.len()));
    let letters = name.chars().filter(|it| it.is_alphabetic()).count();
    let is_other = is_among(&words.first()?.plain, NOT_NAMES)
        || words.len() == 1 && is_among(&words[0].plain, SALUTATIONS)
        || name.contains(['@', ':'])
        || next_label.is_some() && text.contains(':') && words.len() == 1 && !has_legal_form(name)
        || text[name.len()..].starts_with(':') && end == text.len()
        || is_street(name)
        || name.starts_with(|it: char| it.is_ascii_digit()) && is_town(name)
        || US_ADDRESS.is_match(name)
        || sheet.leading_label(&span).is_some()
        || sheet.dates(&span).next().is_some()
        || span.bytes.start == 0 && title_in(sheet, &sheet.whole(&span)).is_some();
    (letters >= 2 && 3 * letters > name.chars().count() && words.len() <= 14 && !is_other)
        .then(|| sheet.found(name.to_owned(), 1.0, span))
}

/// A name may go on in the next line.
pub fn with_continuation(sheet: &Sheet, mut name: Name) -> Name {
    let next = sheet.below(&name.span, 0.8).next().and_then(|cell| name_in(sheet, &cell));
    let is_open = tokens(&name.value)
        .last()
        .is_some_and(|it| is_among(&it.plain, "& and und et of for de the"));
    if let Some(next) = next.filter(|next| {
        is_open
            || !has_legal_form(&name.value)
                && tokens(&next.value).len() <= 2
                && has_legal_form(&format!("x {}", next.value))
                && tokens(&next.value)
                    .first()
                    .is_some_and(|it| it.plain.len() <= 4 || tokens(&name.value).len() > 1)
    }) {
        name.value = format!("{} {}", name.value, next.value);
    }
    name
}

pub fn name_after(sheet: &Sheet, label: &Label) -> Option<Name> {
    let cell = sheet.whole(&label.span);
    let is_marked = sheet.text(&cell)[label.span.bytes.end..].trim_start().starts_with(':');
    let fills_cell = sheet.right_of(&label.span).next().is_none_or(|it| it.cell != cell.cell);
    let is_label = if label.strength >= 0.98 {
        is_marked || fills_cell || label.stands_out
    } else {
        label.span.bytes.start == 0 && (is_marked || fills_cell)
            || label.strength >= 0.95
                && (is_marked
                    || label.stands_out
                        && sheet.text(&label.span).contains(' ')
                        && sheet.text(&label.span).starts_with(char::is_uppercase))
    };
    if !is_label {
        return None;
    }
    let named = |span: &Span| {
        let inner = sheet.leading_label(span).filter(|it| it.meaning == Meaning::Name)?;
        name_in(sheet, &sheet.right_of(&inner.span).next()?)
    };
    let beside = sheet.right_of(&label.span).next();
    let distance = beside.as_ref().map_or(0.0, |it| {
        (sheet.rect(it).left - sheet.rect(&label.span).right) / sheet.rect(&label.span).height()
    });
    let is_heading_too = |span: &Span| {
        span.cell != cell.cell
            && sheet.labels_of(span).next().is_some_and(|it| {
                it.span.bytes.start == span.bytes.start
                    && (it.strength > 0.65
                        && !matches!(
                            it.meaning,
                            Meaning::Issuer
                                | Meaning::Name
                                | Meaning::Total
                                | Meaning::Tax
                                | Meaning::Tendered
                                | Meaning::Change
                        ))
            })
    };
    let beside = beside.and_then(|span| {
        named(&span).or_else(|| name_in(sheet, &span).filter(|_| !is_heading_too(&span)))
    });

    let column: Vec<_> = sheet.below(&label.span, 2.6).take(5).collect();
    let ends_block = |span: &Span| {
        is_street(sheet.text(span))
            || sheet.leading_label(span).is_some_and(|it| {
                !matches!(it.meaning, Meaning::Number | Meaning::Name | Meaning::Unwanted)
            })
    };
    let under = column.iter().find_map(named).or_else(|| {
        column.iter().take(3).take_while(|it| !ends_block(it)).find_map(|it| name_in(sheet, it))
    });
    // With a name in both places, the label heads a column unless the name beside it is close, or the one below has a value of its own.
    let is_column_head = |under: &Name| {
        fills_cell
            && distance > 12.0
            && sheet.below(&under.span, 1.5).take(3).any(|it| is_address(sheet.text(&it)))
    };
    let (name, share) = match (beside, under) {
        (Some(_), Some(under)) if is_column_head(&under) => (under, 0.97),
        (Some(beside), _) if fills_cell || beside.span.cell == cell.cell => (beside, 1.0),
        (Some(beside), _) => (beside, 0.9),
        (None, under) => (under.filter(|_| fills_cell)?, 1.0),
    };
    let confidence = name.confidence * share * label.strength;
    Some(with_continuation(sheet, name).with_confidence(confidence))
}

pub fn labelled(sheet: &Sheet, meaning: Meaning) -> Option<Name> {
    // A mail is to the firm, whoever it is about.
    let labels = sheet
        .labelled(meaning)
        .filter(|it| !(sheet.is_mail && it.span.line < 2 && meaning == Meaning::Recipient));
    best(labels.take(30).filter_map(|label| {
        name_after(sheet, label).map(|it| {
            if sheet.is_on_first_page(&it.span) || label.strength >= 0.95 {
                it
            } else {
                it.at_most(0.7)
            }
        })
    }))
}

pub fn is_same(one: &Name, other: &Name) -> bool {
    let (one, other) = (squash(&one.value), squash(&other.value));
    one.starts_with(&other)
        || other.starts_with(&one)
        || one.len().min(other.len()) > 15 && (one.ends_with(&other) || other.ends_with(&one))
}

//! Contracts, which are read as sentences.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use super::{
    Extraction,
    dates::dates,
    locale::pattern,
    sheet::{Found, Prose, Sheet},
};
use crate::{
    matching::has_legal_form,
    words::{is_among, plain, squash},
};

/// The parties and the date stand within so many bytes of the start.
const PREAMBLE: usize = 3500;

static BETWEEN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)\b(?:between|among|amongst|zwischen|entre|tussen)\b:? (?:\(1\) )?")
});
static NEXT_PARTY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\)[,;]? (?:(?:and|AND|und|et|en|y) ?,? )?(?:\(\d\) )?|,? (?:and|AND|und|et|en|y) (?:\(\d\) )?",
    )
});
static END_OF_PREAMBLE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\)\. |[a-z]{4}\. [A-Z0-9]|WHEREAS|Whereas|RECITALS|WITNESSETH"));
static DEFINED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?:by|with|of|to|I,|and|^) "));
static EFFECTIVE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(?i-u)\b(?:effective(?: date)?|as of|entered into|dated|made|commenc\w+)\b")
});
static LAW: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i:govern|constru|interpret|enforce|subject to)[^.]{0,220}?(?i:laws? (?:\([^)]*\) )?of,? (?:the )?(?:(?:state|commonwealth|province) of )?)([A-Z][A-Za-z]+(?: and Wales| of Columbia| (?:York|Jersey|Mexico|Hampshire|Carolina|Dakota|Virginia|Island|Zealand|South Wales|Kong|YORK|JERSEY|CAROLINA))?)|(?i:governed by) ((?:New |North |South )?[A-Z][a-z]+) law",
    )
});
static TERM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(?:term of this agreement|initial term|a term of|term:|(?:agreement|obligations|hereunder)[^.]{0,80}(?:terminate|expire|continue|remain in|be in effect))[^.]{0,100}?(?-u:\b)([a-z]+|[0-9]+)[ -](?:\([0-9]+(?:st|nd|rd|th)?\) )?(year|month|anniversary)",
    )
});
const NUMBER_WORDS: [&str; 12] = [
    "one first",
    "two second",
    "three third",
    "four fourth",
    "five fifth",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
];
const NOT_PARTIES: &str = "company employee executive recipient party parties agreement state buyer seller consultant each you whereas this its date effective undersigned disclosing receiving";

pub fn read(sheet: &Sheet, extraction: &mut Extraction) {
    let prose = sheet.prose();
    let preamble = &prose.text[..prose.text.floor_char_boundary(PREAMBLE)];
    let (mut names, mut confidence) = (named_after_between(preamble), 0.93);
    if names.is_empty() {
        (names, confidence) = (defined_names(preamble), 0.82);
    }
    let mut seen = Vec::new();
    for bytes in names {
        let name = &prose.text[bytes.clone()];
        if !seen.contains(&squash(name)) {
            seen.push(squash(name));
            extraction.add(
                "party",
                Some(sheet.found(
                    name,
                    if name.contains(' ') { confidence } else { 0.7 },
                    prose.span(bytes),
                )),
            );
        }
    }
    extraction.add("effective_date", effective_date(sheet, &prose, preamble));
    let law = LAW
        .captures(&prose.text)
        .and_then(|found| found.get(1).or(found.get(2)))
        .filter(|it| !is_among(&plain(it.as_str()), "state the united any such"));
    extraction.add(
        "jurisdiction",
        law.map(|it| sheet.found(title_case(it.as_str()), 0.93, prose.span(it.range()))),
    );
    let term = TERM.captures_iter(&prose.text).find_map(|found| {
        let word = found[1].to_lowercase();
        let listed = NUMBER_WORDS.iter().position(|it| is_among(&word, it)).map(|index| index + 1);
        let count = word.parse().ok().or(listed).or((word == "eighteen").then_some(18))?;
        let unit = if found[2].eq_ignore_ascii_case("month") { "month" } else { "year" };
        Some(sheet.found(
            format!("{count} {unit}{}", if count == 1 { "" } else { "s" }),
            0.8,
            prose.span(found.get(1)?.range()),
        ))
    });
    extraction.add("term", term);
}

fn title_case(text: &str) -> String {
    let words = text.split(' ').map(|word| {
        if word.contains(char::is_lowercase) {
            word.to_owned()
        } else {
            word[..1].to_owned() + &word[1..].to_lowercase()
        }
    });
    words.collect::<Vec<_>>().join(" ")
}

/// The run of capitalised words at `start`, with a legal form that follows a comma.
fn name_at(text: &str, start: usize) -> Option<Range<usize>> {
    let start = start
        + ["the ", "der ", "la "]
            .iter()
            .find(|it| text[start..].starts_with(**it))
            .map_or(0, |it| it.len());
    let (mut end, mut at) = (start, start);
    for word in text[start..].split(' ').take(10) {
        let bare = word.trim_end_matches([',', ';', ':']);
        let is_capitalised = bare.starts_with(char::is_alphanumeric)
            && (bare.contains(char::is_uppercase) || bare.contains(".com"))
            || bare.starts_with(|it: char| it.is_ascii_digit()) && end > start;
        let follows_comma = text[..at].ends_with(", ") && end > start;
        if follows_comma
            && !has_legal_form(&format!("x {bare}"))
            && !is_among(bare, "Jr. Sr. Jr III M.D.")
            || !is_capitalised && (end == start || !is_among(bare, "& of de van von for"))
            || bare == "AND"
        {
            break;
        }
        let ends_sentence = bare.ends_with('.') && bare.len() > 5 && bare.matches('.').count() == 1;
        end = if is_capitalised { at + bare.len() - usize::from(ends_sentence) } else { end };
        at += word.len() + 1;
        if ends_sentence || word.ends_with([';', ':']) || at > text.len() {
            break;
        }
    }
    let name = plain(&text[start..end]);
    (name.len() > 2
        && !name.split(' ').any(|word| is_among(word, "agreement"))
        && !name.split(' ').all(|word| is_among(word, NOT_PARTIES) || word == "the"))
    .then_some(start..end)
}

fn named_after_between(text: &str) -> Vec<Range<usize>> {
    let lists = BETWEEN.find_iter(text).take(3).map(|between| {
        let rest = &text[between.end()..text.floor_char_boundary(between.end() + 1200)];
        let list = &rest[..END_OF_PREAMBLE.find(rest).map_or(rest.len(), |end| end.start() + 1)];
        let is_outside_brackets =
            |at: usize| list[..at].matches('(').count() <= list[..at].matches(')').count();
        let starts = NEXT_PARTY
            .find_iter(list)
            .filter(|it| is_outside_brackets(it.end()))
            .map(|it| it.end());
        let mut names: Vec<Range<usize>> = Vec::new();
        for name in
            [0].into_iter().chain(starts).filter_map(|start| name_at(text, between.end() + start))
        {
            if names.last().is_none_or(|last| last.end <= name.start) {
                names.push(name);
            }
        }
        names
    });
    lists.into_iter().find(|names| !names.is_empty()).unwrap_or_default()
}

/// Names that the text goes on to define, as in `Acme Inc. (the "Company")`.
fn defined_names(text: &str) -> Vec<Range<usize>> {
    let names =
        DEFINED.find_iter(text).filter_map(|word| name_at(text, word.end())).filter(|name| {
            let after = text[name.end..].trim_start_matches([',', ' ']);
            let is_defined = after.starts_with('(')
                && after[..after.floor_char_boundary(30)].contains(['“', '"'])
                || after.starts_with("a ")
                || after.starts_with("an ");
            is_defined
                && (has_legal_form(&text[name.clone()])
                    || after.contains("Company") && text[name.clone()].contains(' '))
                || text[..name.start].ends_with("I, ")
        });
    names.take(3).collect()
}

fn effective_date(
    sheet: &Sheet,
    prose: &Prose,
    preamble: &str,
) -> Option<Found<jiff::civil::Date>> {
    let days = dates(preamble, &sheet.locale).into_iter().enumerate().map(|(index, day)| {
        let before = &preamble
            [preamble.floor_char_boundary(day.bytes.start.saturating_sub(45))..day.bytes.start];
        let after = &preamble[day.bytes.end..preamble.floor_char_boundary(day.bytes.end + 30)];
        let is_named =
            before.to_lowercase().contains("effective") || after.contains("Effective Date");
        let confidence = if is_named {
            0.94
        } else if EFFECTIVE.is_match(before) {
            0.9 - 0.05 * index.min(3) as f32
        } else {
            0.65
        };
        sheet.found(
            day.date,
            if day.is_ambiguous { 0.5 } else { confidence },
            prose.span(day.bytes),
        )
    });
    super::sheet::best(days)
}

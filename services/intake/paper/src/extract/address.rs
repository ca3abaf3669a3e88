//! Tells the lines of a postal address.

use std::sync::LazyLock;

use regex::Regex;

use super::locale::{US_ADDRESS, pattern};
use crate::{
    matching::has_legal_form,
    words::{has_digit, is_among, tokens},
};

static POSTCODE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^([A-Z]{1,2}[ -])?[0-9]{4,5} ?([A-Z]{2} )?[A-ZÀ-Ý][^0-9]{2,}([0-9]{1,2})?$|(?-u:\b)[A-Z]{1,2}[0-9][A-Z0-9]? [0-9][A-Z]{2}(?-u:\b)|(?-u:\b)[A-Z][0-9][A-Z] ?[0-9][A-Z][0-9](?-u:\b)|^[A-Z][A-Za-z ,.]+ [0-9]{4,6}$|, [0-9]{4,5} [A-Z]",
    )
});
const STREET_WORDS: &str = "street st road rd avenue ave lane ln drive dr way boulevard blvd court place square row close park suite floor flat box rue chemin allee calle avenida plaza paseo jalan weg platz postfach postbus";
const STREET_ENDINGS: [&str; 9] =
    ["strasse", "str", "weg", "platz", "gasse", "straat", "laan", "gracht", "plein"];

pub fn is_street(text: &str) -> bool {
    let words = tokens(text);
    let is_street_word = |word: &str| {
        is_among(word, STREET_WORDS) || STREET_ENDINGS.iter().any(|ending| word.ends_with(ending))
    };
    has_digit(text)
        && words.len() <= 12
        && words.iter().any(|it| is_street_word(&it.plain))
        && !has_legal_form(text)
}

/// "2 Highgate": a house number, and a street whose name does not say that it is one.
pub fn is_numbered(text: &str) -> bool {
    text.split_once(' ').is_some_and(|(number, rest)| {
        (1..=5).contains(&number.len())
            && number.bytes().all(|it| it.is_ascii_digit())
            && rest.starts_with(char::is_uppercase)
            && !has_legal_form(text)
    })
}

pub fn is_address(text: &str) -> bool {
    is_street(text) || is_town(text)
}

pub fn is_town(text: &str) -> bool {
    text.len() < 70 && has_digit(text) && (US_ADDRESS.is_match(text) || POSTCODE.is_match(text))
}

//! Amounts of money in a query, which a passage must contain to be a result.

use crate::identifier;

const CURRENCY_SYMBOLS: [char; 5] = ['$', '€', '£', '¥', '₹'];
const CURRENCY_CODES: [&str; 9] =
    ["usd", "eur", "gbp", "chf", "cad", "aud", "dollars", "euros", "pounds"];
/// After these words a number is a bound or an estimate, which the answer need not contain.
const COMPARISON_WORDS: [&str; 13] = [
    "over",
    "under",
    "above",
    "below",
    "than",
    "least",
    "most",
    "between",
    "around",
    "roughly",
    "approximately",
    "exceed",
    "exceeding",
];
/// Before these words a number is not the amount as a document would print it.
const UNIT_WORDS: [&str; 7] = ["%", "percent", "thousand", "million", "billion", "k", "m"];

/// A run of digits and separators, with the lowercase word or symbol on each side.
struct Number<'a> {
    text: &'a str,
    preceding: &'a str,
    following: &'a str,
}

impl Number<'_> {
    fn has_separator(&self) -> bool {
        !self.text.bytes().all(|byte| byte.is_ascii_digit())
    }

    fn has_cents(&self) -> bool {
        self.text.rsplit_once(['.', ',']).is_some_and(|(_, cents)| cents.len() == 2)
    }

    fn has_currency(&self) -> bool {
        [self.preceding, self.following]
            .iter()
            .any(|token| token.starts_with(CURRENCY_SYMBOLS) || CURRENCY_CODES.contains(token))
    }
}

/// Splits `text` into numbers, words, currency symbols and percent signs.
fn split_tokens(mut text: &str) -> Vec<&str> {
    let is_separator = |character| ".,'’".contains(character);
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let token = if first.is_ascii_digit() {
            let is_end = |next: char| !next.is_ascii_digit() && !is_separator(next);
            text.split(is_end).next().unwrap_or(text).trim_end_matches(is_separator)
        } else if first.is_alphabetic() {
            text.split(|next: char| !next.is_alphabetic()).next().unwrap_or(text)
        } else {
            &text[..first.len_utf8()]
        };
        if first.is_alphanumeric() || first == '%' || CURRENCY_SYMBOLS.contains(&first) {
            tokens.push(token);
        }
        text = &text[token.len()..];
    }
    tokens
}

fn find_numbers<'a>(tokens: &[&'a str]) -> impl Iterator<Item = (usize, Number<'a>)> {
    let numbers =
        tokens.iter().enumerate().filter(|(_, token)| token.as_bytes()[0].is_ascii_digit());
    numbers.map(|(index, text)| {
        let preceding = tokens[..index].last().copied().unwrap_or_default();
        (
            index,
            Number {
                text,
                preceding,
                following: tokens.get(index + 1).copied().unwrap_or_default(),
            },
        )
    })
}

/// Returns the normalized amounts that `query` asks for.
pub fn find_required(query: &str) -> Vec<String> {
    let query = query.to_lowercase();
    let tokens = split_tokens(&query);
    let is_required = |(index, number): &(usize, Number)| {
        // "between $10 and $20", "over USD 500".
        let is_comparison = tokens[..*index]
            .iter()
            .rfind(|token| {
                token.starts_with(char::is_alphabetic)
                    && **token != "and"
                    && !CURRENCY_CODES.contains(token)
            })
            .is_some_and(|word| COMPARISON_WORDS.contains(word));
        let is_whole_query = tokens.len() == 1 && number.has_separator();
        (number.has_cents() || number.has_currency() || is_whole_query)
            && !is_comparison
            && !UNIT_WORDS.contains(&number.following)
    };
    find_numbers(&tokens)
        .filter(is_required)
        .filter_map(|(_, number)| identifier::amount(number.text))
        .collect()
}

/// Whether `text` prints one of `amounts`. A house number or a count is not an amount.
pub fn contains_any(text: &str, amounts: &[String]) -> bool {
    let text = text.to_lowercase();
    let tokens = split_tokens(&text);
    find_numbers(&tokens)
        .filter(|(_, number)| number.has_separator() || number.has_currency())
        .filter_map(|(_, number)| identifier::amount(number.text))
        .any(|amount| amounts.contains(&amount))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_amounts_are_required() {
        for (query, expected) in [
            ("696.00", &["696"][..]),
            ("1,250", &["1250"]),
            ("Who was paid $696?", &["696"]),
            ("Rechnung über 1.234,50 €", &["1234.5"]),
            ("invoices over USD 500.00", &[]),
            ("fees between $10 and $20", &[]),
            ("a loan of $2.5 million at 4.25%", &[]),
            ("flow at mach 6.8 on 04.03.2026", &[]),
        ] {
            assert_eq!(find_required(query), expected, "{query}");
        }
    }
}

//! Amounts of money in a piece of text.

use std::{fmt, ops::Range};

use super::locale::Locale;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Cents(pub i64);

impl fmt::Display for Cents {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}.{:02}",
            if self.0 < 0 { "-" } else { "" },
            self.0.abs() / 100,
            self.0.abs() % 100
        )
    }
}

#[derive(Clone, Debug)]
pub struct Amount {
    pub cents: i64,
    pub bytes: Range<usize>,
    /// With whether it is sure.
    pub currency: Option<(&'static str, bool)>,
    /// It has two decimals or a currency, so it is no count or code.
    pub is_money: bool,
}

pub fn amounts(text: &str, locale: &Locale) -> Vec<Amount> {
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(start) =
        text[at..].find(|it: char| it.is_ascii_digit()).map(|offset| at + offset)
    {
        at = end_of_number(text, start, locale);
        found.extend(amount_at(text, start..at, locale));
    }
    found
}

fn end_of_number(text: &str, start: usize, locale: &Locale) -> usize {
    let digits = |from: usize| text[from..].bytes().take_while(u8::is_ascii_digit).count();
    let mut end = start + digits(start);
    while let Some(mark) = text[end..].chars().next() {
        let (after, has_decimals) = (end + mark.len_utf8(), text[start..end].contains(['.', ',']));
        end = match (mark, digits(after)) {
            ('.' | ',' | '\'' | '’', count @ 1..) => after + count,
            // OCR often puts a space after the point.
            ('.', 0)
                if text[after..].starts_with(' ')
                    && digits(after + 1) == 2
                    && !has_decimals
                    && !text[after + 3..].starts_with(['.', ',', '/']) =>
            {
                after + 3
            }
            ('\u{a0}' | '\u{202f}', 3) => after + 3,
            (' ', 3)
                if locale.has_decimal_comma
                    && !has_decimals
                    && digits(start) <= 3
                    && !text[after + 3..].starts_with('.') =>
            {
                after + 3
            }
            _ => break,
        };
    }
    end
}

fn amount_at(text: &str, bytes: Range<usize>, locale: &Locale) -> Option<Amount> {
    let (before, number, after) = (&text[..bytes.start], &text[bytes.clone()], &text[bytes.end..]);
    let is_sign = |it: char| it.is_alphabetic() || "$€£¥₹".contains(it);
    let lead = before.trim_end_matches([' ', '-', '−', '\u{a0}']);
    let sign_before = &lead[lead.trim_end_matches(is_sign).len()..];
    let trail = after.trim_start_matches(",-").trim_start_matches([' ', '\u{a0}', '-']);
    let sign_after = &trail[..trail.len() - trail.trim_start_matches(is_sign).len()];
    // A sign that is followed by digits belongs to the next amount.
    let currency = locale.currency(sign_before).or_else(|| {
        locale
            .currency(sign_after)
            .filter(|_| !trail[sign_after.len()..].starts_with(|it: char| it.is_ascii_digit()))
    });

    let joins_digits = |mark: Option<char>, beyond: Option<char>| {
        mark.is_some_and(|it| "/-:".contains(it)) && beyond.is_some_and(|it| it.is_ascii_digit())
    };
    let is_part_of_more = joins_digits(before.chars().next_back(), before.chars().nth_back(1))
        || joins_digits(after.chars().next(), after.chars().nth(1))
        || before.ends_with(char::is_alphabetic) && currency.is_none();
    if is_part_of_more || trail.starts_with('%') {
        return None;
    }
    let (cents, decimals) = value_of(number, locale)?;
    let sign_length = if locale.currency(sign_before).is_some() { sign_before.len() } else { 0 };
    let outer = lead[..lead.len() - sign_length].trim_end();
    let is_negative = before.ends_with(['-', '−']) && !before.ends_with("--")
        || currency.is_some()
            && outer.ends_with(['-', '−'])
            && !before[outer.len()..].starts_with(' ')
        || outer.ends_with('(') && after.starts_with(')') && decimals > 0
        || decimals == 2 && after.starts_with('-') && !after[1..].starts_with(|it: char| it != ' ');
    let is_money = decimals == 2 || currency.is_some() || after.starts_with(",-");
    (is_money || !after.starts_with(char::is_alphabetic)).then_some(Amount {
        cents: if is_negative { -cents } else { cents },
        bytes,
        currency,
        is_money,
    })
}

/// The cents, and how many decimals were written.
fn value_of(number: &str, locale: &Locale) -> Option<(i64, usize)> {
    let decimal_mark = if locale.has_decimal_comma { ',' } else { '.' };
    let (whole, fraction) = match number.rsplit_once(['.', ',']) {
        Some((whole, fraction)) if fraction.trim().len() < 3 => (whole, fraction.trim()),
        // Three digits after the document's own decimal mark are a rate or a weight.
        Some((whole, _))
            if number[whole.len()..].starts_with(decimal_mark) && !whole.contains(decimal_mark) =>
        {
            return None;
        }
        _ => (number, ""),
    };
    let groups: Vec<_> = whole.split(|it: char| !it.is_ascii_digit()).collect();
    // India groups by twos above the thousands.
    let is_grouped = match &groups[..] {
        [_] => true,
        [first, middle @ .., last] => {
            first.len() <= 3
                && last.len() == 3
                && middle.iter().all(|it| (2..=3).contains(&it.len()))
        }
        [] => false,
    };
    let digits = groups.concat();
    (is_grouped && digits.len() <= 13)
        .then(|| Some((format!("{digits}{fraction:0<2}").parse().ok()?, fraction.len())))?
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn read(text: &str, document: &str) -> Vec<i64> {
        amounts(text, &Locale::of(document, &[]))
            .into_iter()
            .filter(|it| it.is_money)
            .map(|it| it.cents)
            .collect()
    }

    #[test]
    fn the_documents_own_marks_decide() {
        assert_eq!(
            read("1.234,56 and 1 234,56 € and € 1.234 and -0,50", "9,99"),
            [123_456, 123_456, 123_400, -50]
        );
        assert_eq!(
            read("2 350.00 $1,234 ($5.00) CHF 1'000.50 1,23,456.00", "9.99"),
            [35_000, 123_400, -500, 100_050, 12_345_600]
        );
        assert_eq!(read("03.07.2014 19.00% 10:30 A12.50 555-12.34", "9.99"), [0; 0]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 3000, ..ProptestConfig::default() })]

        #[test]
        fn any_text_is_safe_to_scan(text in "[0-9., '’€$é\u{a0}()RM%−-]{0,24}", comma: bool) {
            for amount in amounts(&text, &Locale::of(if comma { "9,99" } else { "" }, &[])) {
                prop_assert!(text[amount.bytes].ends_with(|it: char| it.is_ascii_digit()));
            }
        }
    }
}

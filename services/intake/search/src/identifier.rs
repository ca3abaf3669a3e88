//! Numbers, codes and amounts, in a form that is the same however they are punctuated.

const FEWEST_DIGITS: usize = 3;
/// The longest IBAN has 34 characters, in nine groups.
const MOST_GROUPS: usize = 9;
const LONGEST: usize = 40;
pub const SHORTEST_IBAN: usize = 15;
/// After these, four digits are a document's number even if they could be a year.
const NUMBER_PREFIXES: [&str; 4] = ["inv", "po", "ref", "cn"];

pub struct Identifier {
    pub key: String,
    /// It can only be a reference number: it is no amount, date or form's name.
    pub is_code: bool,
}

/// Every reading: of "INV 2026 001", the whole and each shorter run.
pub fn all_in(text: &str) -> Vec<Identifier> {
    let (text, mut found) = (with_lists_parted(text), Vec::new());
    for cell in text.split(['\t', '\n']).filter(|cell| has_digit(cell)) {
        let groups = cell.split(|it: char| it.is_whitespace() || "#:;=()|".contains(it));
        let groups: Vec<_> = groups.map(trimmed).filter(|group| !group.is_empty()).collect();
        for start in 0..groups.len() {
            let run = groups[start..]
                .iter()
                .take(MOST_GROUPS)
                .take_while(|it| has_digit(it) || it.len() <= 4 && it.is_ascii());
            for length in 1..=run.count() {
                read(&groups[start..start + length], &mut found);
            }
        }
    }
    found
}

/// A comma before a letter, as in "PO-1,PO-2", becomes a space.
fn with_lists_parted(text: &str) -> String {
    let pairs = text.chars().zip(text.chars().skip(1).chain([' ']));
    pairs.map(|(it, next)| if it == ',' && next.is_alphabetic() { ' ' } else { it }).collect()
}

fn trimmed(group: &str) -> &str {
    group.trim_end_matches("'s").trim_matches(|it: char| !it.is_alphanumeric())
}

fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

/// Letters belong to an identifier only as a prefix in capitals, or as the bank's code in an IBAN.
fn belong_together(groups: &[&str]) -> bool {
    let belongs = |(index, group): (usize, &&str)| match index {
        _ if has_digit(group) => true,
        0 => groups.len() > 1 && !group.contains(char::is_lowercase),
        1 => groups.len() > 2 && groups[0].len() == 4 && group.len() == 4 && has_digit(groups[0]),
        _ => false,
    };
    let are_years = groups.len() > 1
        && groups.iter().all(|it| is_year(it) || it.len() < 3 && groups.len() == 2);
    groups.iter().enumerate().all(belongs) && !are_years
}

fn read(groups: &[&str], found: &mut Vec<Identifier>) {
    if !belong_together(groups) {
        return;
    }
    let written = groups.join(" ");
    let digits = written.bytes().filter(u8::is_ascii_digit).count();
    if digits < FEWEST_DIGITS || written.len() > LONGEST + MOST_GROUPS {
        return;
    }
    let runs = || written.split(|it: char| !it.is_ascii_digit()).filter(|run| !run.is_empty());
    let has_year = runs().any(is_year);
    let key: String =
        written.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect();
    let is_numbered = NUMBER_PREFIXES.contains(&key.trim_end_matches(char::is_numeric));
    // "2026", "FY2026", "Q3 2026".
    if has_year && digits <= 5 && !written.contains(['.', ',']) && !is_numbered {
        return;
    }
    let amount = amount(&written);
    let is_amount = amount.is_some() && written.contains(['.', ',', '\'', '’']);
    found.extend(
        amount.filter(|it| it.len() > 3 || is_amount).map(|key| Identifier { key, is_code: false }),
    );
    // Without its marks, 1,080.00 would pass for the number 108000. A longer one may be a tax id.
    let has_cents = written.rsplit_once(['.', ',']).is_some_and(|(_, cents)| cents.len() <= 2);
    if is_amount && (digits < 9 || has_cents) {
        return;
    }
    if key.len() > 4 {
        let is_date = has_year && digits <= 8 && key.len() == digits && runs().count() > 1;
        let has_letters = key.len() > digits;
        let number = key.trim_start_matches(char::is_alphabetic);
        let has_prefix = groups.len() == 1 && has_letters && number.len() == digits;
        // "Acct.99887766" and "INV-55120" are also known by the number alone.
        if has_prefix && digits > 4 && !has_year {
            found.push(Identifier { key: number.to_owned(), is_code: false });
        }
        let is_code = groups.len() == 1
            && !is_amount
            && !is_date
            && (digits > 4 || digits == 4 && has_prefix && key.len() > 5)
            && (has_letters || !key.ends_with("000"));
        found.push(Identifier { key, is_code });
    }
}

pub fn is_iban(key: &str) -> bool {
    matches!(key.as_bytes(), [b'a'..=b'z', b'a'..=b'z', b'0'..=b'9', b'0'..=b'9', ..])
        && key.len() >= SHORTEST_IBAN
}

fn is_year(text: &str) -> bool {
    text.len() == 4 && text.parse().is_ok_and(|year: u32| (1900..2100).contains(&year))
}

/// "1234.5" for `1,234.50`, `1.234,50`, `1 234,5` and `USD1234.50`.
pub fn amount(written: &str) -> Option<String> {
    let written = if written.contains(['.', ',']) {
        written.trim_matches(char::is_alphabetic)
    } else {
        written
    };
    let (whole, cents) = match written.rsplit_once(['.', ',']) {
        Some((whole, cents)) if cents.len() <= 2 => (whole, cents),
        _ => (written, ""),
    };
    let groups: Vec<_> = whole.split(['.', ',', ' ', '\'', '’']).collect();
    let is_grouped =
        groups.len() == 1 || groups[0].len() <= 3 && groups[1..].iter().all(|it| it.len() == 3);
    let whole = groups.concat();
    if !is_grouped
        || whole.is_empty()
        || !whole.bytes().chain(cents.bytes()).all(|it| it.is_ascii_digit())
    {
        return None;
    }
    Some([&whole, ".", cents].concat().trim_end_matches('0').trim_end_matches('.').to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn longest_shared(one: &str, other: &str) -> Option<String> {
        let other = all_in(other);
        all_in(one)
            .into_iter()
            .map(|it| it.key)
            .filter(|key| other.iter().any(|it| it.key == *key))
            .max_by_key(String::len)
    }

    #[test]
    fn punctuation_does_not_matter() {
        for (key, spellings) in [
            (
                "inv2026001",
                &["INV-2026-001", "No:inv2026001.", "INV 2026/001", "#INV 2026 001"][..],
            ),
            ("123456789", &["12-3456789", "EIN 123 45 6789", "123456789?", "123.456.789"]),
            (
                "gb29nwbk60161331926819",
                &[
                    "GB29 NWBK 6016 1331 9268 19",
                    "gb29nwbk60161331926819",
                    "gb29 nwbk 6016 1331 9268 19",
                ],
            ),
            ("1234.5", &["$1,234.50", "1.234,50 €", "1 234,5", "CHF 1'234.50", "1234.50EUR"]),
            ("inv2025", &["INV2025", "inv-2025?", "INV 2025"]),
            ("po77813", &["PO-77812,PO-77813", "PO77813"]),
            ("99887766", &["Acct.99887766", "99 88 77 66"]),
            ("1080", &["1,080.00", "$1080", "1.080"]),
        ] {
            for (one, other) in spellings.iter().zip(spellings.iter().cycle().skip(1)) {
                assert_eq!(longest_shared(one, other).as_deref(), Some(key), "{one} and {other}");
            }
        }
    }

    #[test]
    fn other_values_and_years_do_not_match() {
        for (one, other) in [
            ("1,080.00", "108000"),
            ("12.50", "1,250"),
            ("12-3456789", "1,234,567.89"),
            ("INV-1001", "INV-1002"),
            ("FY2026, in 2025 2026", "FY2026, in 2025 2026"),
            ("Budget2025, MAR 2025", "Budget2025, MAR 2025"),
            ("100\t200", "100200"),
        ] {
            assert_eq!(longest_shared(one, other), None, "{one} and {other}");
        }
    }
}

//! Comparing and quoting users' text.

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;

/// The form in which text is stored and compared for searches that ignore case, in any script.
pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let folded: String = text.nfkd().default_case_fold().nfkc().collect();
    // Unicode's default folding keeps Turkish İ and ı apart from the i and I they pair with.
    folded.replace("i\u{307}", "i").replace('ı', "i")
}

/// A user's value for an error message, cut short if it is long.
pub fn quote(text: &str) -> String {
    const LONGEST: usize = 80;
    match text.char_indices().nth(LONGEST) {
        Some((cut, _)) => format!("{:?}…", &text[..cut]),
        None => format!("{text:?}"),
    }
}

/// `in_progress` for `STATUS_IN_PROGRESS`.
pub fn word(enum_value: &str) -> String {
    enum_value.split_once('_').map_or(enum_value, |(_, word)| word).to_lowercase()
}

/// How many bytes this one takes in a JSON string.
pub fn json_width(byte: u8) -> usize {
    match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        0..0x20 => 6,
        _ => 1,
    }
}

pub fn byte_size(bytes: usize) -> String {
    const MIB: usize = 1 << 20;
    if bytes.is_multiple_of(MIB) {
        format!("{} MiB", bytes / MIB)
    } else {
        format!("{bytes} bytes")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_composition_are_ignored_in_any_script() {
        let pairs = [
            ("STRASSE", "Straße"),
            ("ΟΔΟΣ", "οδος"),
            ("ОТЧЁТ", "отчёт"),
            ("İSTANBUL", "istanbul"),
            ("ISPARTA", "ısparta"),
            ("CAFÉ", "cafe\u{301}"),
        ];
        for (one, other) in pairs {
            assert_eq!(fold(one), fold(other));
        }
        assert!(!fold("café").contains(&fold("cafe")));
    }
}

//! Splitting text into comparable words.

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

/// A run of letters and digits, or one of the signs `#` and `&`.
#[derive(Clone, Debug)]
pub struct Token {
    /// In lower case and without accents.
    pub plain: String,
    pub start: usize,
    pub end: usize,
}

pub fn tokens(text: &str) -> Vec<Token> {
    let (mut tokens, mut start) = (Vec::new(), None);
    for (at, character) in text.char_indices().chain([(text.len(), ' ')]) {
        if character.is_alphanumeric()
            || is_combining_mark(character)
            || character == '°' && start.is_some()
        {
            start.get_or_insert(at);
            continue;
        }
        tokens.extend(start.take().map(|start| Token {
            plain: plain(&text[start..at]),
            start,
            end: at,
        }));
        if matches!(character, '#' | '&') {
            tokens.push(Token { plain: character.into(), start: at, end: at + 1 });
        }
    }
    tokens
}

pub fn plain(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    // Only Latin accents are dropped: in other scripts a mark makes another letter.
    let is_accent = |it: &char| ('\u{300}'..='\u{36f}').contains(it);
    text.nfkd()
        .filter(|it| !is_accent(it))
        .flat_map(char::to_lowercase)
        .collect::<String>()
        .replace('ß', "ss")
        .replace('ø', "o")
}

/// Only the letters and digits, so that an identifier compares however it is punctuated.
pub fn squash(text: &str) -> String {
    plain(text).chars().filter(|it| it.is_alphanumeric()).collect()
}

pub fn has_digit(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

/// Whether `word` is one of the space-separated `words`.
pub fn is_among(word: &str, words: &str) -> bool {
    words.split(' ').any(|it| it == word)
}

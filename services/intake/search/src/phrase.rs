//! Quoted phrases: the same words in the same order, ignoring case, accents and punctuation.

use std::sync::LazyLock;

use tantivy::tokenizer::{
    AsciiFoldingFilter, LowerCaser, RemoveLongFilter, SimpleTokenizer, TextAnalyzer,
};

use crate::terms::spaced;

const QUOTATION_MARKS: [char; 6] = ['"', '“', '”', '„', '«', '»'];

static ANALYZER: LazyLock<TextAnalyzer> = LazyLock::new(|| {
    TextAnalyzer::builder(SimpleTokenizer::default())
        .filter(RemoveLongFilter::limit(256))
        .filter(LowerCaser)
        .filter(AsciiFoldingFilter)
        .build()
});

/// Unlike the analyzer for terms, this one neither stems nor drops stop words.
pub fn get_analyzer() -> TextAnalyzer {
    ANALYZER.clone()
}

fn split_words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    get_analyzer().token_stream(&spaced(text)).process(&mut |token| words.push(token.text.clone()));
    words
}

/// Returns the words of each quoted phrase. An unpaired mark, or an inch mark, opens no phrase.
pub fn find_quoted(query: &str) -> Vec<Vec<String>> {
    let (mut phrases, mut rest) = (Vec::new(), query);
    while let Some((preceding, following)) = rest.split_once(QUOTATION_MARKS) {
        rest = following;
        if !preceding.ends_with(|last: char| last.is_ascii_alphanumeric())
            && let Some((phrase, remainder)) = following.split_once(QUOTATION_MARKS)
        {
            phrases.push(split_words(phrase));
            rest = remainder;
        }
    }
    phrases.retain(|words| !words.is_empty());
    phrases
}

pub fn contains_all(text: &str, phrases: &[Vec<String>]) -> bool {
    let words = std::cell::LazyCell::new(|| split_words(text));
    phrases.iter().all(|phrase| words.windows(phrase.len()).any(|window| window == phrase))
}

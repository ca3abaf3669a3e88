//! Text as the stemmed words that are indexed and compared.

use std::sync::LazyLock;

use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, LowerCaser, RemoveLongFilter, SimpleTokenizer, Stemmer,
    StopWordFilter, TextAnalyzer,
};

/// Words that hold a question together and say nothing of its subject.
const EMPTY_WORDS: &str = "a about all also am an and any anything are as at be been being but by can could did do does \
    find for from give had has have he her his how i if in into is it its many me much must my of on or our please s \
    say says shall she should show so such tell than that the their them then there these they this those to us was we \
    were what when where whether which who whom whose why will with would you your";

static ANALYZER: LazyLock<TextAnalyzer> = LazyLock::new(|| {
    TextAnalyzer::builder(SimpleTokenizer::default())
        .filter(RemoveLongFilter::limit(64))
        .filter(LowerCaser)
        .filter(AsciiFoldingFilter)
        .filter(StopWordFilter::remove(EMPTY_WORDS.split(' ').map(str::to_owned)))
        .filter(Stemmer::new(Language::English))
        .build()
});

pub fn analyzer() -> TextAnalyzer {
    ANALYZER.clone()
}

/// Readies text for the analyzer. Chinese and Japanese have no spaces, so each character is a word;
/// a loose accent would split its word, and is folded away in any case.
pub fn spaced(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\u{300}'..='\u{36f}' => {}
            '\u{3040}'..='\u{9fff}' => spaced.extend([' ', character, ' ']),
            _ => spaced.push(character),
        }
    }
    spaced
}

/// In order, each once.
pub fn terms(text: &str) -> Vec<String> {
    let mut terms = Vec::new();
    analyzer().token_stream(&spaced(text)).process(&mut |token| terms.push(token.text.clone()));
    terms.sort_unstable();
    terms.dedup();
    terms
}

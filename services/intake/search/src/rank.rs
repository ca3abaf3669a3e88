//! Fuses what the words, the vectors and the identifiers found.

use std::collections::{HashMap, HashSet};

use crate::{
    Place, Scope,
    question::Question,
    vectors::{Vector, Vectors},
    words::Match,
};

/// From each retriever.
pub const CANDIDATES: usize = 100;
/// Of a score; the vectors have the rest.
const WORDS_SHARE: f32 = 0.4;
/// The question is moved towards the best few passages, which lifts those that say the same in other words.
const FEEDBACK_PASSAGES: usize = 3;
const FEEDBACK_WEIGHT: f32 = 0.75;
const NAMED_CLIENT_BONUS: f32 = 0.3;

#[derive(Clone, Debug, Default)]
pub struct Hit {
    pub place: Place,
    /// The length of the longest of the question's identifiers that it holds.
    pub exactness: u32,
    /// To the question, if both have a vector.
    pub similarity: Option<f32>,
    words: f32,
    is_named: bool,
    score: f32,
}

/// The nearest passages, among those of the clients that the question names if it names any.
pub fn nearest(
    vectors: &Vectors,
    question: &Question,
    asked: &Vector,
    scope: &Scope,
) -> Vec<Place> {
    // Only the word index can tell which passages contain a phrase.
    if !question.phrases.is_empty() {
        return Vec::new();
    }
    let mut scope = scope.clone();
    if !question.named_clients.is_empty() {
        let is_allowed = |id: &i64| scope.client_ids.as_ref().is_none_or(|ids| ids.contains(id));
        scope.client_ids =
            Some(question.named_clients.iter().copied().filter(is_allowed).collect());
    }
    vectors.nearest(asked, &scope, CANDIDATES)
}

/// The best passage of each page, best first.
pub fn fuse(
    question: &Question,
    matches: Vec<Match>,
    near: Vec<Place>,
    vectors: &Vectors,
    asked: Option<&Vector>,
) -> Vec<Hit> {
    // A passage that the words did not bring may have just missed their list.
    let unlisted = if matches.len() < CANDIDATES {
        0.0
    } else {
        matches.iter().map(|it| it.score).fold(f32::MAX, f32::min) / 2.0
    };
    let is_named = !question.named_clients.is_empty();
    let mut hits: HashMap<_, _> = near
        .into_iter()
        .map(|place| (place, Hit { place, words: unlisted, is_named, ..Hit::default() }))
        .collect();
    for Match { place, client_id, score, exactness } in matches {
        let is_named = question.named_clients.contains(&client_id);
        let hit = hits.entry(place).or_default();
        *hit = Hit {
            place,
            exactness: exactness.max(hit.exactness),
            words: score,
            is_named,
            ..Hit::default()
        };
    }
    let mut hits: Vec<_> = hits.into_values().collect();
    for hit in &mut hits {
        hit.similarity = asked.and_then(|asked| vectors.similarity(hit.place, asked));
    }
    order(&mut hits, |hit| hit.similarity);
    // Within one document, passages are alike for their parties and their style, and feedback would only mislead.
    let documents: HashSet<_> =
        hits.iter().take(FEEDBACK_PASSAGES).map(|hit| hit.place.document_id).collect();
    if let Some(asked) = asked.filter(|_| documents.len() == FEEDBACK_PASSAGES) {
        let best: Vec<_> =
            hits.iter().take(FEEDBACK_PASSAGES).filter_map(|hit| vectors.get(hit.place)).collect();
        let (moved, first) =
            (asked.towards(&best, FEEDBACK_WEIGHT), hits.first().map(|hit| hit.place));
        order(&mut hits, |hit| vectors.similarity(hit.place, &moved));
        // Feedback favours what is common, and the one passage with the answer need not be.
        if let Some(position) = hits.iter().position(|hit| Some(hit.place) == first) {
            hits[..=position].rotate_right(1);
        }
    }
    let mut pages = HashSet::new();
    hits.retain(|hit| pages.insert((hit.place.document_id, hit.place.page)));
    hits
}

fn order(hits: &mut [Hit], similarity: impl Fn(&Hit) -> Option<f32>) {
    let similarities: Vec<_> = hits.iter().map(similarity).collect();
    let best_words = hits.iter().map(|hit| hit.words).fold(f32::EPSILON, f32::max);
    let best_similarity = similarities.iter().flatten().copied().fold(f32::EPSILON, f32::max);
    for (hit, similarity) in hits.iter_mut().zip(similarities) {
        let words = hit.words / best_words;
        // Until it is embedded, a passage stands on its words alone.
        let meaning = similarity.map_or(words, |it| it / best_similarity);
        hit.score = WORDS_SHARE * words
            + (1.0 - WORDS_SHARE) * meaning
            + if hit.is_named { NAMED_CLIENT_BONUS } else { 0.0 };
    }
    hits.sort_by(|one, other| {
        other
            .exactness
            .cmp(&one.exactness)
            .then(other.score.total_cmp(&one.score))
            .then(other.place.cmp(&one.place))
    });
}

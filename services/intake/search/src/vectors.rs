//! Every passage's vector, in memory. A search compares one bit a dimension across the whole scope,
//! and then a byte a dimension for the closest few thousand. Unlike a graph, this needs no
//! building, and a narrow scope makes it quicker and no less complete.

use std::collections::{BTreeSet, HashMap};

use pulp::{Arch, Simd, WithSimd};

use crate::{Facets, Place, Scope};

/// How many of the closest by their bits are compared again by their bytes.
const SHORTLIST: usize = 3000;
/// A stored vector starts with its page, its number and its scale.
const HEAD_BYTES: usize = 12;

/// Of length one, to a byte a dimension.
#[derive(Clone)]
pub struct Vector {
    values: Vec<i8>,
    scale: f32,
}

impl Vector {
    pub fn new(values: &[f32]) -> Self {
        let largest = values.iter().map(|it| it.abs()).fold(f32::MIN_POSITIVE, f32::max);
        let values: Vec<_> = values.iter().map(|it| (it / largest * 127.0).round() as i8).collect();
        Self { scale: 1.0 / (dot(&values, &values).max(1) as f32).sqrt(), values }
    }

    pub fn dimensions(&self) -> usize {
        self.values.len()
    }

    pub fn similarity(&self, other: &Self) -> f32 {
        dot(&self.values, &other.values) as f32 * self.scale * other.scale
    }

    pub(crate) fn towards(&self, others: &[Self], weight: f32) -> Self {
        let at = |vector: &Self, index: usize| f32::from(vector.values[index]) * vector.scale;
        let share = weight / others.len().max(1) as f32;
        let moved = (0..self.values.len()).map(|index| {
            at(self, index) + share * others.iter().map(|it| at(it, index)).sum::<f32>()
        });
        Self::new(&moved.collect::<Vec<_>>())
    }

    /// Appends the stored form, which [`Vectors::add`] reads.
    pub fn write(&self, place: Place, stored: &mut Vec<u8>) {
        stored.extend(
            [place.page, place.number, self.scale.to_bits()].map(u32::to_le_bytes).as_flattened(),
        );
        stored.extend(self.values.iter().map(|it| *it as u8));
    }
}

#[inline(always)]
fn dot(one: &[i8], other: &[i8]) -> i32 {
    one.iter().zip(other).map(|(one, other)| i32::from(*one) * i32::from(*other)).sum()
}

fn signs(values: &[i8]) -> impl Iterator<Item = u64> {
    values
        .chunks(64)
        .map(|chunk| chunk.iter().fold(0, |bits, value| bits << 1 | u64::from(*value > 0)))
}

#[derive(Default)]
pub struct Vectors {
    dimensions: usize,
    documents: HashMap<i64, Document>,
    unfinished: BTreeSet<i64>,
    /// The same documents, as (uploader id, document id).
    unfinished_by_uploader: BTreeSet<(i64, i64)>,
    runs: Vec<Run>,
    /// These three go by a passage's slot.
    bits: Vec<u64>,
    values: Vec<i8>,
    heads: Vec<(Place, f32)>,
    dropped: usize,
}

struct Document {
    facets: Facets,
    revision: i64,
    uploader_id: i64,
    runs: Vec<usize>,
}

/// Passages of one document in consecutive slots. A dropped run is empty.
struct Run {
    facets: Facets,
    slots: std::ops::Range<usize>,
}

/// A document that still lacks vectors.
pub struct Unfinished {
    pub document_id: i64,
    pub revision: i64,
    /// The last passage that has one.
    pub done: Option<Place>,
}

impl Vectors {
    /// Notes a document's new revision, which has no vectors yet; without facets, that it is gone.
    pub fn revise(
        &mut self,
        document_id: i64,
        revision: i64,
        uploader_id: i64,
        facets: Option<Facets>,
    ) {
        self.mark_finished(document_id);
        for run in self.documents.remove(&document_id).into_iter().flat_map(|it| it.runs) {
            self.dropped += std::mem::take(&mut self.runs[run].slots).len();
        }
        if let Some(facets) = facets {
            self.documents
                .insert(document_id, Document { facets, revision, uploader_id, runs: Vec::new() });
            self.unfinished.insert(document_id);
            self.unfinished_by_uploader.insert((uploader_id, document_id));
        }
    }

    fn mark_finished(&mut self, document_id: i64) {
        if let Some(document) = self.documents.get(&document_id) {
            self.unfinished.remove(&document_id);
            self.unfinished_by_uploader.remove(&(document.uploader_id, document_id));
        }
    }

    /// Whether dropped vectors take most of the room, so that it is time to load afresh.
    pub fn is_mostly_dropped(&self) -> bool {
        self.dropped > SHORTLIST.max(self.heads.len() / 2)
    }

    /// Takes in the stored vectors of a document's next passages, unless they are of another revision.
    pub fn add(
        &mut self,
        document_id: i64,
        revision: i64,
        dimensions: usize,
        stored: &[u8],
        is_last: bool,
    ) {
        let Some(document) =
            self.documents.get_mut(&document_id).filter(|it| it.revision == revision)
        else {
            return;
        };
        let start = self.heads.len();
        self.dimensions = dimensions;
        for entry in stored.chunks_exact(HEAD_BYTES + dimensions) {
            let (head, values) = entry.split_at(HEAD_BYTES);
            let [page, number, scale] =
                [0, 1, 2].map(|index| u32::from_le_bytes(head.as_chunks().0[index]));
            self.heads.push((Place { document_id, page, number }, f32::from_bits(scale)));
            self.values.extend(values.iter().map(|it| *it as i8));
            self.bits.extend(signs(&self.values[self.values.len() - dimensions..]));
        }
        document.runs.push(self.runs.len());
        self.runs.push(Run { facets: document.facets, slots: start..self.heads.len() });
        if is_last {
            self.mark_finished(document_id);
        }
    }

    /// Newest first.
    pub fn unfinished<'a>(&'a self, scope: &'a Scope) -> impl Iterator<Item = Unfinished> + 'a {
        let document_ids = self.unfinished.iter().rev().copied();
        document_ids
            .filter(|id| scope.holds(&self.documents[id].facets))
            .map(|id| self.get_progress(id))
    }

    /// Returns the uploader after `previous_uploader_id` in round-robin order, and up to `limit` of
    /// that uploader's unfinished documents, newest first.
    pub fn get_next_backlog(
        &self,
        previous_uploader_id: i64,
        limit: usize,
    ) -> Option<(i64, Vec<Unfinished>)> {
        let backlog = &self.unfinished_by_uploader;
        let (uploader_id, _) =
            *backlog.range((previous_uploader_id, i64::MAX)..).next().or(backlog.first())?;
        let documents = backlog.range((uploader_id, i64::MIN)..(uploader_id, i64::MAX)).rev();
        Some((uploader_id, documents.take(limit).map(|(_, id)| self.get_progress(*id)).collect()))
    }

    fn get_progress(&self, document_id: i64) -> Unfinished {
        let document = &self.documents[&document_id];
        let last_slot =
            document.runs.iter().rev().find_map(|run| self.runs[*run].slots.clone().last());
        Unfinished {
            document_id,
            revision: document.revision,
            done: last_slot.map(|slot| self.heads[slot].0),
        }
    }

    fn slot(&self, place: Place) -> Option<usize> {
        self.documents.get(&place.document_id)?.runs.iter().find_map(|run| {
            let slots = &self.runs[*run].slots;
            Some(
                slots.start
                    + self.heads[slots.clone()].binary_search_by_key(&place, |it| it.0).ok()?,
            )
        })
    }

    #[inline(always)]
    fn values_at(&self, slot: usize) -> &[i8] {
        &self.values[slot * self.dimensions..][..self.dimensions]
    }

    #[inline(always)]
    fn similarity_at(&self, slot: usize, asked: &Vector) -> f32 {
        dot(self.values_at(slot), &asked.values) as f32 * self.heads[slot].1 * asked.scale
    }

    pub(crate) fn get(&self, place: Place) -> Option<Vector> {
        self.slot(place)
            .map(|slot| Vector { values: self.values_at(slot).to_vec(), scale: self.heads[slot].1 })
    }

    /// `None` also for a zero vector, which marks a passage that could not be embedded.
    pub(crate) fn similarity(&self, place: Place, asked: &Vector) -> Option<f32> {
        let is_embedded = |slot: &usize| self.values_at(*slot).iter().any(|value| *value != 0);
        self.slot(place).filter(is_embedded).map(|slot| self.similarity_at(slot, asked))
    }

    /// Closest first.
    pub fn nearest(&self, asked: &Vector, scope: &Scope, count: usize) -> Vec<Place> {
        if asked.dimensions() != self.dimensions {
            return Vec::new();
        }
        let mut scored = Arch::new().dispatch(Scan { vectors: self, asked, scope });
        if scored.len() > count {
            scored.select_nth_unstable_by(count, |one, other| other.0.total_cmp(&one.0));
            scored.truncate(count);
        }
        scored.sort_by(|one, other| other.0.total_cmp(&one.0));
        scored.into_iter().map(|(_, slot)| self.heads[slot].0).collect()
    }
}

/// Compiled for the processor's best instructions, which count bits several times faster.
struct Scan<'a> {
    vectors: &'a Vectors,
    asked: &'a Vector,
    scope: &'a Scope,
}

impl WithSimd for Scan<'_> {
    type Output = Vec<(f32, usize)>;

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) -> Self::Output {
        let Self { vectors, asked, scope } = self;
        let wanted: Vec<_> = signs(&asked.values).collect();
        let (mut shortlist, mut furthest) = (Vec::with_capacity(2 * SHORTLIST), u32::MAX);
        for run in &vectors.runs {
            if !scope.holds(&run.facets) {
                continue;
            }
            let bits = &vectors.bits[run.slots.start * wanted.len()..run.slots.end * wanted.len()];
            for (slot, bits) in run.slots.clone().zip(bits.chunks_exact(wanted.len())) {
                let distance = distance(bits, &wanted);
                if distance < furthest {
                    shortlist.push((distance, slot));
                    if shortlist.len() == 2 * SHORTLIST {
                        furthest = shortlist.select_nth_unstable(SHORTLIST).1.0;
                        shortlist.truncate(SHORTLIST);
                    }
                }
            }
        }
        if shortlist.len() > SHORTLIST {
            shortlist.select_nth_unstable(SHORTLIST);
            shortlist.truncate(SHORTLIST);
        }
        let mut scored = Vec::with_capacity(shortlist.len());
        for (_, slot) in shortlist {
            scored.push((vectors.similarity_at(slot, asked), slot));
        }
        scored
    }
}

/// Most small models have 384 dimensions, and a known length lets the compiler unroll the loop.
#[inline(always)]
fn distance(one: &[u64], other: &[u64]) -> u32 {
    #[inline(always)]
    fn differing(one: &[u64], other: &[u64]) -> u32 {
        one.iter().zip(other).map(|(one, other)| (one ^ other).count_ones()).sum()
    }
    match (<&[u64; 6]>::try_from(one), <&[u64; 6]>::try_from(other)) {
        (Ok(one), Ok(other)) => differing(one, other),
        _ => differing(one, other),
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::SmallRng};

    use super::*;

    #[test]
    fn a_narrow_scope_gets_its_own_nearest_and_a_new_revision_none_of_the_old() {
        let (mut random, mut vectors, mut all) =
            (SmallRng::seed_from_u64(1), Vectors::default(), Vec::new());
        for document_id in 0..4 * SHORTLIST as i64 {
            let vector = Vector::new(&[(); 100].map(|()| random.random_range(-1.0..1.0)));
            let (place, mut stored) = (Place { document_id, page: 1, number: 0 }, Vec::new());
            vector.write(place, &mut stored);
            vectors.revise(
                document_id,
                1,
                1,
                Some(Facets { client_id: document_id % 500, ..Facets::default() }),
            );
            vectors.add(document_id, 1, 100, &stored, true);
            all.push((place, vector));
        }
        let (place, asked) = all[7].clone();
        assert_eq!(vectors.nearest(&asked, &Scope::default(), 1), [place]);

        let scope = Scope { client_ids: Some(vec![3]), ..Scope::default() };
        all.retain(|(place, _)| place.document_id % 500 == 3);
        all.sort_by(|one, other| other.1.similarity(&asked).total_cmp(&one.1.similarity(&asked)));
        assert_eq!(
            vectors.nearest(&asked, &scope, 20),
            all.iter().take(20).map(|it| it.0).collect::<Vec<_>>()
        );

        vectors.revise(7, 2, 1, Some(Facets::default()));
        vectors.add(7, 1, 100, &[1; 112], true);
        assert!(!vectors.nearest(&asked, &Scope::default(), 20).contains(&place));
        assert_eq!(
            vectors.unfinished(&Scope::default()).map(|it| it.document_id).collect::<Vec<_>>(),
            [7]
        );
    }
}

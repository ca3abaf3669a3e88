//! RFC 6962's tree: its hashes, and which subtrees make up a proof.

use std::ops::Range;

use sha2::{Digest, Sha256};

pub type Hash = [u8; 32];

pub fn leaf(entry: &[u8]) -> Hash {
    Sha256::new().chain_update([0]).chain_update(entry).finalize().into()
}

pub fn node(left: &Hash, right: &Hash) -> Hash {
    Sha256::new().chain_update([1]).chain_update(left).chain_update(right).finalize().into()
}

/// A growing tree, in the room of its right edge.
#[derive(Default)]
pub struct Frontier {
    size: u64,
    edge: Vec<Hash>,
}

impl Frontier {
    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn push(&mut self, mut hash: Hash) {
        for _ in 0..self.size.trailing_ones() {
            hash = node(&self.edge.pop().unwrap_or_default(), &hash);
        }
        self.edge.push(hash);
        self.size += 1;
    }

    pub fn root(&self) -> Hash {
        join(&self.edge)
    }
}

pub fn root_of(hashes: &[Hash]) -> Hash {
    let mut frontier = Frontier::default();
    hashes.iter().for_each(|hash| frontier.push(*hash));
    frontier.root()
}

/// The root over full subtrees of falling size.
pub fn join(subtrees: &[Hash]) -> Hash {
    subtrees
        .iter()
        .rev()
        .copied()
        .reduce(|right, left| node(&left, &right))
        .unwrap_or_else(|| Sha256::digest([]).into())
}

/// The full subtrees that a subtree's leaves fall into.
pub fn full_subtrees(mut leaves: Range<u64>) -> impl Iterator<Item = Range<u64>> {
    std::iter::from_fn(move || {
        let start = leaves.start;
        leaves.start += 1 << (leaves.end - start).checked_ilog2()?;
        Some(start..leaves.start)
    })
}

/// The subtrees beside the way from the root down to the first one for which `is_reached` holds, lowest
/// first, and that one. `leaf` is within it.
fn beside(
    leaf: u64,
    size: u64,
    is_reached: impl Fn(&Range<u64>) -> bool,
) -> (Vec<Range<u64>>, Range<u64>) {
    let (mut siblings, mut within) = (Vec::new(), 0..size);
    while !is_reached(&within) {
        let middle = within.start + (1 << (within.end - within.start - 1).ilog2());
        let (left, right) = (within.start..middle, middle..within.end);
        let sibling;
        (within, sibling) = if leaf < middle { (left, right) } else { (right, left) };
        siblings.insert(0, sibling);
    }
    (siblings, within)
}

/// For `index < size`.
pub fn inclusion(index: u64, size: u64) -> Vec<Range<u64>> {
    beside(index, size, |within| within.end - within.start == 1).0
}

/// For `0 < old <= size`.
pub fn consistency(old: u64, size: u64) -> Vec<Range<u64>> {
    let (siblings, last) = beside(old - 1, size, |within| within.end == old);
    // The verifier has the old root already.
    Some(last).filter(|it| it.start > 0).into_iter().chain(siblings).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The worked example of RFC 6962, section 2.1.3.
    #[test]
    fn proofs_are_those_of_the_rfc() {
        assert_eq!(inclusion(0, 7), [1..2, 2..4, 4..7]);
        assert_eq!(inclusion(3, 7), [2..3, 0..2, 4..7]);
        assert_eq!(inclusion(6, 7), [4..6, 0..4]);
        assert_eq!(consistency(3, 7), [2..3, 3..4, 0..2, 4..7]);
        assert_eq!(consistency(4, 7), vec![4..7; 1]);
        assert_eq!(consistency(6, 7), [4..6, 6..7, 0..4]);
        assert!(consistency(7, 7).is_empty());
    }
}

//! Checks a log against checkpoints as it streams by, and says what is wrong.

use chancery_proto::audit::Leaf;

use crate::merkle::{self, Frontier, Hash};

const MOST_PROBLEMS: usize = 20;

/// What the log's first `size` events must hash to.
pub struct Claim {
    /// Such as "the saved checkpoint".
    pub source: String,
    pub size: u64,
    pub root: Hash,
}

#[derive(Default)]
pub struct Verifier {
    claims: Vec<Claim>,
    frontier: Frontier,
    last_seq: i64,
    problems: Vec<String>,
    unlisted: usize,
    /// Of events that are not what the tree says: each one's `seq`, its hash, and the tree's.
    strangers: Vec<(i64, Hash, Vec<u8>)>,
}

impl Verifier {
    pub fn against(claims: Vec<Claim>) -> Self {
        Self { claims, ..Self::default() }
    }

    pub fn report(&mut self, problem: String) {
        if self.problems.len() < MOST_PROBLEMS {
            self.problems.push(problem)
        } else {
            self.unlisted += 1
        }
    }

    /// `tree_hash` is empty where there is no stored tree to compare with.
    pub fn push(&mut self, Leaf { seq, entry, tree_hash, is_misfiled }: &Leaf) {
        let (hash, expected) = (merkle::leaf(entry), self.last_seq + 1);
        match seq - expected {
            0 => {}
            1 => self.report(format!("Event {expected} is missing or out of order.")),
            2.. => self
                .report(format!("Events {expected} to {} are missing or out of order.", seq - 1)),
            _ => self.report(format!(
                "Event {seq} comes after event {}: it was inserted or reordered.",
                self.last_seq
            )),
        }
        if !tree_hash.is_empty() && **tree_hash != hash {
            match self.strangers.iter().find(|(_, own, wanted)| *wanted == hash || **tree_hash == *own) {
                Some((other, ..)) => self.report(format!("Events {other} and {seq} are out of place: one was reordered, inserted or removed.")),
                None => self.report(format!("Event {seq} is not the one that was logged: it was edited or replaced.")),
            }
            self.strangers.extend(
                (self.strangers.len() < MOST_PROBLEMS).then(|| (*seq, hash, tree_hash.to_vec())),
            );
        } else if *is_misfiled {
            self.report(format!("Event {seq} was edited in the columns that searches go by."));
        }
        self.last_seq = self.last_seq.max(*seq);
        self.frontier.push(hash);
        let size = self.frontier.size();
        let broken = self
            .claims
            .iter()
            .find(|claim| claim.size == size && claim.root != self.frontier.root());
        // Where an event has been named already, the root has nothing to add.
        if let Some(Claim { source, .. }) = broken.filter(|_| self.problems.is_empty()) {
            self.report(format!("The first {size} events do not match {source}: the log was rewritten, with events edited, removed, inserted or reordered."));
        }
    }

    /// The log's size and root, or its problems.
    pub fn finish(mut self) -> Result<(u64, Hash), Vec<String>> {
        if let Some(Claim { source, size, .. }) = self
            .claims
            .iter()
            .filter(|claim| claim.size as i64 > self.last_seq)
            .max_by_key(|claim| claim.size)
        {
            self.problems.push(format!(
                "The log's tail is cut: it ends at event {}, and {source} has {size}.",
                self.last_seq
            ));
        }
        self.problems.extend((self.unlisted > 0).then(|| format!("And {} more.", self.unlisted)));
        if self.problems.is_empty() {
            Ok((self.frontier.size(), self.frontier.root()))
        } else {
            Err(self.problems)
        }
    }
}

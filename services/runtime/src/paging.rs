//! Keyset paging: a token holds the key of the last row given, so pages never skip or repeat.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use prost::Message;

use crate::{Call, Error, Result, store::Sql, text::json_width};

/// Leaves room under 50,000 characters for the rest of the reply.
const REPLY_CHARACTERS: usize = 45_000;
/// About what a row's field names, numbers and times add in JSON.
const ROW_OVERHEAD: usize = 150;

/// The page that a request asks for.
#[derive(Clone, Copy)]
pub struct Page {
    list: &'static str,
    after: Option<i64>,
    limit: usize,
    budget: usize,
}

impl Page {
    pub fn new(call: &Call, limit: i32, token: &str) -> Result<Self> {
        let rpc = call.rpc();
        let usual = rpc.request.field("limit").and_then(|field| field.rules.default.parse().ok());
        // A limit above the default is how a caller asks for a longer reply.
        let budget = if usual.is_some_and(|usual: i32| limit > usual) {
            usize::MAX
        } else {
            REPLY_CHARACTERS
        };
        let after = (!token.is_empty()).then(|| decode(&rpc.action, token)).transpose()?;
        Ok(Self { list: &rpc.action, after, limit: limit.max(1) as usize, budget })
    }

    /// A first page that no token continues.
    pub fn first(limit: usize) -> Self {
        Self { list: "", after: None, limit, budget: REPLY_CHARACTERS }
    }

    /// Leaves room for something else in the same reply.
    pub fn beside(self, other: &impl Message) -> Self {
        Self { budget: self.budget.saturating_sub(json_size(other)), ..self }
    }

    /// For one of several lists in a reply.
    pub fn shared_by(self, lists: usize) -> Self {
        Self { budget: self.budget / lists, ..self }
    }

    /// Bounds the reply even if the caller asked for a high `limit`.
    pub fn with_max_bytes(self, max_bytes: usize) -> Self {
        Self { budget: self.budget.min(max_bytes), ..self }
    }

    /// The JSON characters that the page's rows may take.
    pub fn get_budget(&self) -> usize {
        self.budget
    }

    pub fn after(&self) -> Option<i64> {
        self.after
    }

    /// Whether the rows fetched for this page are all that match, which saves counting them.
    pub fn holds_all(&self, fetched: usize) -> bool {
        self.after.is_none() && fetched <= self.limit
    }

    /// Ends a query that is inside its WHERE clause.
    pub fn descending(&self, query: Sql, key: &'static str) -> Sql {
        self.limited(self.resume(query, key, " < ?").push(" ORDER BY ").push(key).push(" DESC"))
    }

    /// Ends a query that is inside its WHERE clause.
    pub fn ascending(&self, query: Sql, key: &'static str) -> Sql {
        self.limited(self.resume(query, key, " > ?").push(" ORDER BY ").push(key))
    }

    /// Asks for one row more than the page holds, to learn whether more follow.
    pub fn limited(&self, query: Sql) -> Sql {
        query.push(" LIMIT ?").bind(self.limit as i64 + 1)
    }

    fn resume(&self, query: Sql, key: &'static str, comparison: &'static str) -> Sql {
        match self.after {
            Some(after) => query.and(key).push(comparison).bind(after),
            None => query,
        }
    }

    /// For a list that has no key and is paged by position: how many rows to skip, and how many to fetch.
    pub fn window(&self) -> (usize, usize) {
        (self.after.unwrap_or_default().max(0) as usize, self.limit + 1)
    }

    /// Cuts the rows fetched for [`Page::window`].
    pub fn cut_window<T: Message>(&self, rows: Vec<T>) -> (Vec<T>, Option<String>) {
        let (rows, more) = self.cut(rows, |_| 0);
        let next = (self.window().0 + rows.len()) as i64;
        (rows, more.map(|_| encode(self.list, next)))
    }

    /// Cuts the page out of a whole list.
    pub fn cut_whole<T: Message>(&self, all: impl Iterator<Item = T>) -> (Vec<T>, Option<String>) {
        let (skipped, fetched) = self.window();
        self.cut_window(all.skip(skipped).take(fetched).collect())
    }

    /// [`Page::cut_whole`] for rows with nested lists, whose JSON size only `measure_row` can estimate.
    pub fn cut_whole_by_size<T: Message>(
        &self,
        all: impl Iterator<Item = T>,
        measure_row: impl Fn(&T) -> usize,
    ) -> (Vec<T>, Option<String>) {
        let (skipped, fetched) = self.window();
        let rows: Vec<_> = all.skip(skipped).take(fetched).collect();
        let sizes = rows.iter().scan(0, |total, row| {
            *total += measure_row(row);
            Some(*total)
        });
        let limit = sizes.take_while(|total| *total <= self.budget).count().clamp(1, self.limit);
        Self { limit, budget: usize::MAX, ..*self }.cut_window(rows)
    }

    /// Cuts the fetched rows to the page, and gives the next page's token if any were left out.
    pub fn cut<T: Message>(
        &self,
        mut rows: Vec<T>,
        key: impl Fn(&T) -> i64,
    ) -> (Vec<T>, Option<String>) {
        let mut size = 0;
        let within_budget = rows.iter().take(self.limit).take_while(|row| {
            size += json_size(*row);
            size <= self.budget
        });
        let kept = within_budget.count().max(1);
        if kept >= rows.len() {
            return (rows, None);
        }
        rows.truncate(kept);
        let token = encode(self.list, key(&rows[kept - 1]));
        (rows, Some(token))
    }
}

/// A cheap estimate that errs on the high side for text that JSON escapes.
fn json_size(row: &impl Message) -> usize {
    ROW_OVERHEAD + row.encode_to_vec().into_iter().map(json_width).sum::<usize>()
}

/// The checksum catches a mangled token, or one from another list. It need not be secret: any
/// position is fair to ask for.
fn encode(list: &str, key: i64) -> String {
    let key = key.to_be_bytes();
    let checksum = blake3::Hasher::new().update(list.as_bytes()).update(&key).finalize();
    BASE64_URL_SAFE_NO_PAD.encode([&checksum.as_bytes()[..4], &key].concat())
}

fn decode(list: &str, token: &str) -> Result<i64> {
    let bytes = BASE64_URL_SAFE_NO_PAD.decode(token).unwrap_or_default();
    let key = bytes.last_chunk().map(|key| i64::from_be_bytes(*key));
    key.filter(|key| encode(list, *key) == token).ok_or_else(|| {
        Error::invalid(format!(
            "`page_token` is not one that {list} gave. Pass its next_page_token unchanged, or \
             leave it out for the first page."
        ))
    })
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_token_opens_only_its_own_list(key: i64, noise in ".{0,20}") {
            let token = encode("one", key);
            prop_assert_eq!(decode("one", &token).unwrap(), key);
            prop_assert!(decode("other", &token).is_err());
            prop_assert!(decode("one", &noise).is_err());
        }

        #[test]
        fn a_page_is_a_prefix_within_its_bounds(sizes in prop::collection::vec(0..9000_usize, 0..40), limit in 1..30_usize) {
            let rows: Vec<String> = sizes.iter().map(|size| "\"".repeat(*size)).collect();
            let (kept, next) = Page::first(limit).cut(rows.clone(), |_| 0);
            prop_assert!(rows.starts_with(&kept) && kept.len() <= limit);
            prop_assert_eq!(kept.is_empty(), rows.is_empty());
            prop_assert_eq!(next.is_some(), kept.len() < rows.len());
            prop_assert!(serde_json::to_string(&kept).unwrap().len() < 50_000);
        }
    }
}

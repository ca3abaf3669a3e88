//! Finds the passages that answer a question. Nothing here knows gRPC or SQL.

mod amount;
mod identifier;
pub mod model;
pub mod passage;
mod phrase;
pub mod question;
pub mod rank;
mod terms;
pub mod vectors;
pub mod words;

/// Rises whenever passages would come out differently, which makes every index and
/// embedding start afresh.
pub const VERSION: u32 = 1;
/// Rises when a passage gives other terms. The index is then built again, from the same embeddings.
pub const TERMS_VERSION: u32 = 3;

/// Where a passage is. The same page always splits into the same passages.
#[derive(Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Place {
    pub document_id: i64,
    pub page: u32,
    pub number: u32,
}

/// What a document can be filtered by.
#[derive(Clone, Copy, Debug, Default)]
pub struct Facets {
    pub client_id: i64,
    pub tax_year: Option<i64>,
    pub doc_type: i64,
}

/// The documents that a search may look at.
#[derive(Clone, Default)]
pub struct Scope {
    /// In order; `None` for every client.
    pub client_ids: Option<Vec<i64>>,
    pub tax_year: Option<i64>,
    pub doc_type: Option<i64>,
}

impl Scope {
    #[inline]
    pub fn holds(&self, facets: &Facets) -> bool {
        self.client_ids.as_ref().is_none_or(|ids| ids.binary_search(&facets.client_id).is_ok())
            && self.tax_year.is_none_or(|year| facets.tax_year == Some(year))
            && self.doc_type.is_none_or(|kind| facets.doc_type == kind)
    }
}

//! The text under which a document's passages are indexed, embedded and scored.

use chancery_runtime::{Result, store::Db};
use chancery_search::{
    Place,
    passage::{self, Passage},
};

use super::type_in_words;
use crate::{document::Record, store::search};

/// What is known about a document beyond its pages. Its client is indexed as an id, so that a new
/// name or alias applies without reindexing.
#[derive(Clone)]
pub struct PassageContext {
    /// The file name, the type and the tax year, which go with every passage.
    description: String,
    /// Values that people entered, which the pages may lack. They go with the first passage.
    corrected_values: String,
}

impl PassageContext {
    pub async fn load(db: &Db, record: &Record) -> Result<Self> {
        let name = record.filename.rsplit_once('.').map_or(&*record.filename, |(stem, _)| stem);
        let name = Some(name.replace('_', " ")).filter(|name| name.contains(char::is_alphabetic));
        let parts = [name, type_in_words(record), record.tax_year.map(|year| year.to_string())];
        let mut corrections = search::get_corrections(db, record.id).await?;
        corrections.remove("doc_type");
        Ok(Self {
            description: parts.into_iter().flatten().collect::<Vec<_>>().join(", "),
            corrected_values: corrections
                .into_values()
                .flatten()
                .map(|value| value + "\n")
                .collect(),
        })
    }

    /// Empty except for the document's first passage.
    pub fn get_corrected_values(&self, passage_id: Place) -> &str {
        if (passage_id.page, passage_id.number) == (1, 0) { &self.corrected_values } else { "" }
    }

    pub fn format_passage(&self, passage_id: Place, passage: &Passage) -> String {
        self.get_corrected_values(passage_id).to_owned() + &passage.in_context(&self.description)
    }
}

pub fn split_page(
    document_id: i64,
    page: u32,
    text: &str,
) -> impl Iterator<Item = (Place, Passage<'_>)> {
    (0..).map(move |number| Place { document_id, page, number }).zip(passage::split(text))
}

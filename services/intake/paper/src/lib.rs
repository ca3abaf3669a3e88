//! From a file's bytes to its text, its fields and its client. Nothing here knows gRPC or SQL.

pub mod expectation;
pub mod extract;
pub mod layout;
pub mod matching;
pub mod read;
pub mod samples;
#[cfg(test)]
mod tests;
mod words;

use serde::{Deserialize, Serialize};

use crate::{
    extract::Extraction,
    read::{Reader, Unreadable},
};

/// All that is learnt from a file without knowing the firm's clients.
#[derive(Default, Deserialize, Serialize)]
pub struct Study {
    pub pages: Vec<String>,
    pub extraction: Extraction,
    /// Why some of it could not be read.
    pub gap: Option<String>,
}

pub fn study(reader: &mut Reader, bytes: Vec<u8>) -> Result<Study, Unreadable> {
    let parts = reader.read(bytes)?;
    Ok(Study {
        pages: parts.iter().flat_map(|part| &part.pages).map(layout::Page::text).collect(),
        extraction: extract::extract(&parts),
        gap: reader.take_gap(),
    })
}

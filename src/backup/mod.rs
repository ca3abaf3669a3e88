//! A backup is a zip file: each table's rows, the originals, the workspaces and the key, with a manifest.

mod cursor;
mod directories;
mod restore;
mod take;

use chancery_runtime::store::archive::Contents;
use serde::{Deserialize, Serialize};

pub use self::{restore::restore, take::take};

const FORMAT: u32 = 1;
const MANIFEST: &str = "manifest.json";
const KEY: &str = "internal.key";
const SETTINGS: &str = "chancery.toml";
const DOCUMENTS: &str = "documents";
/// Of the data folder.
const FOLDERS: [&str; 2] = ["workspaces", "demo"];
/// Workspaces that the settings mount from elsewhere.
const ROOTS: &str = "roots";

#[derive(Deserialize, Serialize)]
struct Manifest {
    format: u32,
    version: String,
    taken_at: String,
    stores: Vec<Contents>,
    /// Those in `documents/`.
    originals: Vec<String>,
    /// The folders in `roots/`, by number.
    roots: Vec<String>,
}

fn rows_entry(service: &str, table: &str) -> String {
    format!("stores/{service}/{table}.jsonl")
}

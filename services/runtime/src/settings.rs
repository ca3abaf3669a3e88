//! Spellings that every service's settings share.

use serde::{Deserialize, Deserializer};

/// A list in the file, or text with commas in the environment.
pub fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a list of text")]
    enum Spelling {
        List(Vec<String>),
        Commas(String),
    }
    Ok(match Spelling::deserialize(deserializer)? {
        Spelling::List(items) => items,
        Spelling::Commas(text) => text.split(',').map(|item| item.trim().to_owned()).collect(),
    })
}

/// All of the environment that a child process gets. No secret is among it.
pub fn harmless_variables() -> impl Iterator<Item = (&'static str, std::ffi::OsString)> {
    let names = "PATH HOME USER LOGNAME LANG TZ TMPDIR LD_LIBRARY_PATH SYSTEMROOT SYSTEMDRIVE PATHEXT COMSPEC TEMP TMP USERPROFILE APPDATA LOCALAPPDATA PROGRAMFILES";
    names.split(' ').filter_map(|name| Some((name, std::env::var_os(name)?)))
}

//! Paths as callers write them. These checks give good messages; the sandbox is what holds.

use std::fmt;

use chancery_runtime::{Error, Result, text::quote};
use tonic::Code;
use unicode_normalization::UnicodeNormalization;

/// A write's content until it is moved into place.
pub const DRAFT: &str = ".chancery-draft";
const LONGEST_NAME: usize = 255;
pub const DEEPEST: usize = 64;
/// Directory handles reach longer paths, but git, backups and editors prepend the workspace's own
/// path and fail at the operating system's `PATH_MAX`.
const MAX_PATH_BYTES: usize = 1024;

/// Names from the top of a workspace down; none for the top itself.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RelativePath(pub Vec<String>);

impl RelativePath {
    pub fn parse(text: &str) -> Result<Self> {
        let has_drive = matches!(text.as_bytes(), [letter, b':', rest @ ..] if letter.is_ascii_alphabetic() && rest.first() != Some(&b' '));
        if text.starts_with('/') || has_drive || text.contains('\\') {
            return Err(refused(
                text,
                "must be relative to the workspace, with / between folders, such as notes/plan.md",
            ));
        }
        let names: Vec<_> = text.split('/').filter(|name| !["", "."].contains(name)).collect();
        if names.contains(&"..") {
            return Err(refused(text, "has `..`, and paths must stay inside the workspace"));
        }
        if names.iter().any(|name| is_off_limits(name)) {
            return Err(off_limits(text));
        }
        if names.len() > DEEPEST
            || names.iter().any(|name| name.len() > LONGEST_NAME || name.contains(char::is_control))
        {
            return Err(Error::invalid(format!(
                "The path {} must have at most {DEEPEST} names, each of at most {LONGEST_NAME} bytes and without control characters.",
                quote(text)
            )));
        }
        if cfg!(windows) && !names.iter().all(|name| suits_windows(name)) {
            return Err(refused(text, "has a name that Windows cannot store as it is written"));
        }
        Ok(Self(names.into_iter().map(str::to_owned).collect()))
    }

    pub fn of_file(text: &str) -> Result<Self> {
        let path = Self::parse(text)?;
        if path.0.is_empty() || text.ends_with('/') {
            return Err(Error::invalid(format!(
                "{} names a folder. Give a path without the closing slash.",
                quote(text)
            )));
        }
        Ok(path)
    }

    /// As with `mv`, a closing slash on `to` means "into".
    pub fn of_move(from: &str, to: &str) -> Result<(Self, Self)> {
        let (source, mut destination) = (Self::parse(from)?, Self::parse(to)?);
        if to.ends_with('/') && !from.ends_with('/') {
            destination.0.extend(source.0.last().cloned());
        }
        if source.0.is_empty() || destination.0.is_empty() {
            return Err(Error::invalid("The workspace itself cannot be moved or replaced."));
        }
        Ok((source, destination))
    }

    /// Checks a path that a write would create. Existing files stay accessible at any length.
    pub fn check_size(&self) -> Result<()> {
        let (byte_count, depth) = (self.to_string().len(), self.0.len());
        if byte_count <= MAX_PATH_BYTES && depth <= DEEPEST {
            return Ok(());
        }
        Err(Error::invalid(format!(
            "The path {} would have {byte_count} bytes and {depth} components. The limits are {MAX_PATH_BYTES} bytes and {DEEPEST} components.",
            self.quoted()
        )))
    }

    /// The same for every way to compose its characters.
    pub fn key(&self) -> String {
        self.to_string().nfc().collect()
    }

    pub fn quoted(&self) -> String {
        quote(&self.to_string())
    }
}

impl fmt::Display for RelativePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("/"))
    }
}

/// Windows takes what follows a colon for a hidden stream, and drops a closing dot or space.
fn suits_windows(name: &str) -> bool {
    !name.contains([':', '*', '?', '"', '<', '>', '|']) && !name.ends_with(['.', ' '])
}

/// `.git` as any file system may read it, and the service's own draft.
pub fn is_off_limits(name: &str) -> bool {
    if name.is_ascii() && !name.starts_with(['.', 'g', 'G']) {
        return false;
    }
    [".git", "git~1", DRAFT].contains(&as_any_system_reads(name).as_str())
}

/// Without what Windows and macOS ignore: case, streams, trailing dots and spaces, and invisible marks.
pub fn as_any_system_reads(name: &str) -> String {
    let is_invisible = |it: &char| matches!(it, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
    let name: String =
        name.chars().take_while(|it| *it != ':').filter(|it| !is_invisible(it)).collect();
    name.trim_end_matches(['.', ' ']).to_lowercase()
}

pub fn refused(path: &str, problem: &str) -> Error {
    Error::new(
        Code::PermissionDenied,
        "PATH_REFUSED",
        format!("The path {} {problem}.", quote(path)),
    )
}

pub fn off_limits(path: &str) -> Error {
    refused(
        path,
        "leads into .git or to a file of Chancery's own, which no tool reads or writes. The git tools give the history",
    )
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 5000, ..ProptestConfig::default() })]

        #[test]
        fn an_accepted_path_only_descends_and_avoids_git(text in r"(\.|\.\.|/|\\|\.[gG]it|a|C:| |é|\n){0,8}") {
            if let Ok(path) = RelativePath::parse(&text) {
                let spelled = path.to_string();
                prop_assert!(Path::new(&spelled).components().all(|it| matches!(it, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"))));
                prop_assert!(!spelled.contains(['\\', '\n']));
                prop_assert_eq!(RelativePath::parse(&format!("./{spelled}/")).unwrap(), path);
            }
        }
    }
}

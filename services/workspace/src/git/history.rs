//! Reading commits: the log, diffs, and a file's past.

use std::path::Path;

use chancery_proto::workspace::{Commit, GitDiffRequest, GitDiffResponse, Origin, PastVersion};
use chancery_runtime::{Error, Result, clock, text::quote};
use git2::{DiffFormat, DiffOptions, FileMode, Oid, Tree};

use super::{Git, fault};
use crate::{
    change::LARGEST_FILE,
    path::RelativePath,
    read::{USUAL_WINDOW, version_of},
};

const LONGEST_MESSAGE: usize = 2000;
const LONGEST_DIFF_LINE: usize = 5000;
/// A larger file is shown as binary ones are.
const LARGEST_DIFFED: i64 = 8 << 20;

pub fn describe(commit: &git2::Commit) -> Commit {
    let (author, text) = (commit.author(), |bytes| String::from_utf8_lossy(bytes).into_owned());
    // Any number can be written into a commit, and only years up to 9999 can be shown.
    let seconds = author.when().seconds().clamp(0, 253_402_000_000);
    Commit {
        id: commit.id().to_string(),
        author: text(author.name_bytes()),
        email: text(author.email_bytes()),
        time: Some(clock::timestamp(seconds * clock::SECOND)),
        message: text(commit.message_bytes()).trim_end().chars().take(LONGEST_MESSAGE).collect(),
    }
}

impl Git {
    fn commits(&self) -> Result<impl Iterator<Item = Result<git2::Commit<'_>>>> {
        let mut walk = self.0.revwalk().map_err(fault)?;
        self.head()?.map(|head| walk.push(head.id())).transpose().map_err(fault)?;
        Ok(walk.map(|id| id.and_then(|id| self.0.find_commit(id)).map_err(fault)))
    }

    pub fn log(&self, (skipped, wanted): (usize, usize)) -> Result<Vec<Commit>> {
        self.commits()?.skip(skipped).take(wanted).map(|commit| Ok(describe(&commit?))).collect()
    }

    /// Each commit's content of the file, newest first, where no parent has the same.
    pub fn versions(
        &self,
        path: &RelativePath,
    ) -> Result<impl Iterator<Item = Result<(PastVersion, Vec<u8>)>>> {
        let path = path.to_string();
        let blob_in = move |commit: &git2::Commit| -> Option<Oid> {
            let entry = commit.tree().ok()?.get_path(Path::new(&path)).ok()?;
            (entry.kind() == Some(git2::ObjectType::Blob)
                && entry.filemode() != i32::from(FileMode::Link))
            .then(|| entry.id())
        };
        let version_in = move |commit: git2::Commit| {
            let changed = blob_in(&commit)
                .filter(|id| commit.parents().all(|parent| blob_in(&parent) != Some(*id)));
            let Some(id) = changed else { return Ok(None) };
            if self.0.odb().and_then(|objects| objects.read_header(id)).map_err(fault)?.0
                > LARGEST_FILE
            {
                return Ok(None);
            }
            let (content, Commit { id, email, time, .. }) =
                (self.0.find_blob(id).map_err(fault)?.content().to_vec(), describe(&commit));
            let (version, size) = (version_of(&content), content.len() as i64);
            Ok(Some((
                PastVersion {
                    version,
                    origin: Origin::Committed.into(),
                    time,
                    by: email,
                    size,
                    commit: Some(id),
                },
                content,
            )))
        };
        Ok(self.commits()?.filter_map(move |commit| commit.and_then(&version_in).transpose()))
    }

    /// The committed content with this version, or from the commit whose id starts so, and its mode.
    pub fn content(
        &self,
        path: &RelativePath,
        wanted: &str,
    ) -> Result<Option<(Vec<u8>, Option<u32>)>> {
        let is_meant = |it: &PastVersion| {
            it.version == wanted || wanted.len() >= 7 && it.commit().starts_with(wanted)
        };
        self.refuse_conversion(&path.to_string())?;
        let found = self
            .versions(path)?
            .find(|found| found.as_ref().map_or(true, |(version, _)| is_meant(version)));
        let mode = |commit: &str| {
            Some(
                self.commit_named(commit)
                    .ok()?
                    .tree()
                    .ok()?
                    .get_path(Path::new(&path.to_string()))
                    .ok()?
                    .filemode() as u32
                    & 0o777,
            )
        };
        Ok(found.transpose()?.map(|(version, content)| (content, mode(version.commit()))))
    }

    pub fn diff(&self, path: &RelativePath, request: &GitDiffRequest) -> Result<GitDiffResponse> {
        let mut options = DiffOptions::new();
        options
            .show_untracked_content(true)
            .recurse_untracked_dirs(true)
            .ignore_submodules(true)
            .max_size(LARGEST_DIFFED);
        if !path.0.is_empty() {
            options.disable_pathspec_match(true).pathspec(path.to_string()).map_err(fault)?;
        }
        let diff = match (request.commit.trim(), request.commit.split_once("..")) {
            ("", _) => self.0.diff_tree_to_workdir_with_index(
                tree_of(self.head()?)?.as_ref(),
                Some(&mut options),
            ),
            (name, range) => {
                let newer = self.commit_named(range.map_or(name, |(_, to)| to))?;
                let older = range
                    .map(|(from, _)| self.commit_named(from))
                    .transpose()?
                    .or_else(|| newer.parent(0).ok());
                self.0.diff_tree_to_tree(
                    tree_of(older)?.as_ref(),
                    tree_of(Some(newer))?.as_ref(),
                    Some(&mut options),
                )
            }
        };

        let (mut window, first) = (GitDiffResponse::default(), request.start_line.unwrap_or(1));
        let (mut number, mut size) = (0, 0);
        let index = self.0.index().map_err(fault)?;
        let printed = diff.map_err(fault)?.print(DiffFormat::Patch, |file, _, piece| {
            if request.commit.trim().is_empty()
                && file.status() == git2::Delta::Deleted
                && !file.old_file().path().is_none_or(|path| self.is_really_gone(&index, path))
            {
                return true;
            }
            let sign = Some(piece.origin()).filter(|sign| "+- ".contains(*sign));
            for line in piece.content().split_inclusive(|byte| *byte == b'\n') {
                number += 1;
                if number < first {
                    continue;
                }
                let shown = String::from_utf8_lossy(&line[..line.len().min(LONGEST_DIFF_LINE)]);
                size += shown.escape_debug().count() + 1;
                if size > USUAL_WINDOW {
                    (window.truncated, window.next_line) = (true, Some(number));
                    return false;
                }
                window.diff.extend(sign);
                window.diff += &shown;
                window.diff +=
                    if line.len() > LONGEST_DIFF_LINE { "… (the line is cut)\n" } else { "" };
            }
            true
        });
        printed.or_else(|error| if window.truncated { Ok(()) } else { Err(fault(error)) })?;
        Ok(window)
    }

    fn commit_named(&self, name: &str) -> Result<git2::Commit<'_>> {
        let name = Some(name.trim()).filter(|name| !name.is_empty()).unwrap_or("HEAD");
        let found = self.0.revparse_single(name).and_then(|object| object.peel_to_commit());
        found.map_err(|_| {
            Error::not_found(format!(
                "There is no commit {}. git_log gives their ids.",
                quote(name)
            ))
        })
    }
}

fn tree_of(commit: Option<git2::Commit<'_>>) -> Result<Option<Tree<'_>>> {
    commit.map(|commit| commit.tree()).transpose().map_err(fault)
}

//! Finding names and text with ripgrep's libraries, on a walk of our own through directory handles.

use std::{io::Read, sync::Arc};

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use chancery_proto::workspace::{Match, SearchCodeRequest};
use chancery_runtime::{Error, Result, text::fold};
use globset::GlobBuilder;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, sinks::Bytes};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rayon::prelude::*;
use tokio_util::sync::CancellationToken;

use crate::{
    path::{DEEPEST, is_off_limits},
    sandbox::open_for_reading,
};

/// A later one outranks an earlier one.
const IGNORE_FILES: [&str; 3] = [".gitignore", ".ignore", ".rgignore"];
const LARGEST_IGNORE_FILE: u64 = 1 << 20;
const LONGEST_LINE: usize = 32 << 20;
const SHOWN_OF_A_LINE: usize = 300;
const MOST_UNREADABLE: usize = 20;
/// Batches grow, so that a common word stops the search early and a rare one keeps every core busy.
const BATCHES: (usize, usize) = (32, 1024);

/// The ignore rules of a folder, and of those above it.
struct Rules {
    own: Gitignore,
    /// The length of the folder's path.
    prefix: usize,
    outer: Option<Arc<Rules>>,
}

impl Rules {
    fn ignores(&self, path: &str, is_folder: bool) -> bool {
        match self.own.matched(&path[self.prefix..], is_folder) {
            ignore::Match::None => {
                self.outer.as_ref().is_some_and(|outer| outer.ignores(path, is_folder))
            }
            verdict => verdict.is_ignore(),
        }
    }
}

/// The paths of the files that are not ignored and that `wanted` picks, in order. Links are not followed.
fn walk(
    folder: &Dir,
    prefix: &str,
    outer: Option<Arc<Rules>>,
    wanted: &(impl Fn(&str) -> bool + Sync),
    cancelled: &CancellationToken,
) -> Vec<String> {
    let entries =
        folder.entries().into_iter().flatten().map_while(Result::ok).filter_map(|entry| {
            let (name, kind) = (entry.file_name().into_string().ok()?, entry.file_type().ok()?);
            // Some file systems do not tell an entry's type with its name.
            let kind = if kind == cap_std::fs::FileType::unknown() {
                entry.metadata().ok()?.file_type()
            } else {
                kind
            };
            ((kind.is_dir() || kind.is_file()) && !is_off_limits(&name))
                .then(|| ([prefix, &name].concat(), kind.is_dir()))
        });
    let mut entries: Vec<_> = entries.collect();
    let has_rules = entries.iter().any(|(path, _)| IGNORE_FILES.contains(&&path[prefix.len()..]));
    let rules = if has_rules {
        Some(Arc::new(Rules { own: read_rules(folder), prefix: prefix.len(), outer }))
    } else {
        outer
    };
    let may_descend = prefix.matches('/').count() < DEEPEST && !cancelled.is_cancelled();
    entries.retain(|(path, is_folder)| {
        (if *is_folder { may_descend } else { wanted(path) })
            && !rules.as_ref().is_some_and(|rules| rules.ignores(path, *is_folder))
    });
    entries.sort_unstable();
    if entries.iter().all(|(_, is_folder)| !is_folder) {
        return entries.into_iter().map(|(path, _)| path).collect();
    }
    let paths = entries.into_par_iter().flat_map_iter(|(path, is_folder)| {
        if !is_folder {
            return vec![path];
        }
        let inner = folder.open_dir_nofollow(&path[prefix.len()..]);
        // A folder that cannot be opened is given as itself, so that it is not passed over in silence.
        let path = path + "/";
        inner.map_or_else(
            |_| vec![path.clone()],
            |inner| walk(&inner, &path, rules.clone(), wanted, cancelled),
        )
    });
    paths.collect()
}

fn read_rules(folder: &Dir) -> Gitignore {
    let mut builder = GitignoreBuilder::new(".");
    for file in IGNORE_FILES.into_iter().filter_map(|name| open_for_reading(folder, name).ok()) {
        let mut bytes = Vec::new();
        let _ = file.take(LARGEST_IGNORE_FILE).read_to_end(&mut bytes);
        for line in String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').lines() {
            // As in git, a faulty pattern matches nothing.
            let _ = builder.add_line(None, line);
        }
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

/// A query with wildcards is tried both ways, since `[draft]` may be part of a name.
pub fn names(top: &Dir, query: &str, cancelled: &CancellationToken) -> Vec<String> {
    let query = fold(query.trim_start_matches("./"));
    let pattern = if query.contains('/') {
        query.trim_start_matches('/').to_owned()
    } else {
        format!("**/{query}")
    };
    let glob = query
        .contains(['*', '?', '[', '{'])
        .then(|| GlobBuilder::new(&pattern).literal_separator(true).build().ok());
    let glob = glob.flatten().map(|glob| glob.compile_matcher());
    let wanted = |path: &str| {
        let path = fold(path);
        path.contains(&query) || glob.as_ref().is_some_and(|glob| glob.is_match(&path))
    };
    let mut paths = walk(top, "", None, &wanted, cancelled);
    paths.retain(|path| !path.ends_with('/') || wanted(path));
    paths
}

/// The first `wanted` matches, and some of the files that could not be searched.
pub fn text(
    top: &Dir,
    request: &SearchCodeRequest,
    wanted: usize,
    cancelled: &CancellationToken,
) -> Result<(Vec<Match>, Vec<String>)> {
    let matcher = matcher(request)?;
    let extension = request.extension.trim().trim_start_matches(['*', '.']);
    let ending = format!(".{}", fold(extension));
    let paths = walk(
        top,
        "",
        None,
        &|path| extension.is_empty() || fold(path).ends_with(&ending),
        cancelled,
    );

    let searcher = || {
        let searcher = SearcherBuilder::new().binary_detection(BinaryDetection::quit(0)).build();
        (searcher, matcher.clone())
    };
    let (mut matches, mut unreadable, mut rest, mut batch_size) =
        (Vec::new(), Vec::new(), &paths[..], BATCHES.0);
    while !rest.is_empty() && matches.len() < wanted && !cancelled.is_cancelled() {
        let (batch, room) = (
            rest.split_off(..batch_size.min(rest.len())).unwrap_or_default(),
            wanted - matches.len(),
        );
        let found =
            batch.par_iter().with_min_len(8).map_init(searcher, |(searcher, matcher), path| {
                search_file(searcher, matcher, top, path, room, cancelled).map_err(|_| path)
            });
        for found in found.collect::<Vec<_>>() {
            match found {
                Ok(found) => matches.extend(found.into_iter().take(wanted - matches.len())),
                Err(path) => {
                    unreadable.extend((unreadable.len() < MOST_UNREADABLE).then(|| path.clone()))
                }
            }
        }
        batch_size = (batch_size * 4).min(BATCHES.1);
    }
    Ok((matches, unreadable))
}

fn matcher(request: &SearchCodeRequest) -> Result<RegexMatcher> {
    if request.query.contains('\n') {
        return Err(Error::invalid(
            "`query` must be one line, since lines are searched one by one.",
        ));
    }
    let mut builder = RegexMatcherBuilder::new();
    builder
        .fixed_strings(!request.regex)
        .case_smart(true)
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'));
    builder.size_limit(10 << 20).build(&request.query).map_err(|error| {
        Error::invalid(format!("`query` is not a regular expression that can be used: {error}. Correct it, or leave out `regex` for plain text."))
    })
}

/// Stops reading when the caller has left, and before a line that would take too much memory.
struct Watched<'a> {
    file: std::fs::File,
    cancelled: &'a CancellationToken,
    bytes_in_line: usize,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.bytes_in_line = memchr::memrchr(b'\n', &buffer[..length])
            .map_or(self.bytes_in_line + length, |end| length - end);
        if self.bytes_in_line > LONGEST_LINE
            || length == buffer.len() && self.cancelled.is_cancelled()
        {
            return Err(std::io::ErrorKind::FileTooLarge.into());
        }
        Ok(length)
    }
}

fn search_file(
    searcher: &mut Searcher,
    matcher: &RegexMatcher,
    top: &Dir,
    path: &str,
    room: usize,
    cancelled: &CancellationToken,
) -> std::io::Result<Vec<Match>> {
    let (file, mut matches) =
        (Watched { file: open_for_reading(top, path)?, cancelled, bytes_in_line: 0 }, Vec::new());
    let sink = Bytes(|number, line| {
        let start = matcher.find(line).ok().flatten().map_or(0, |found| found.start());
        matches.push(Match {
            path: path.to_owned(),
            line: number as i64,
            text: excerpt(line.trim_ascii_end(), start),
        });
        Ok(matches.len() < room)
    });
    searcher.search_reader(matcher, file, sink)?;
    Ok(matches)
}

fn excerpt(line: &[u8], match_start: usize) -> String {
    if line.len() <= SHOWN_OF_A_LINE {
        return String::from_utf8_lossy(line).into_owned();
    }
    let start = match_start.saturating_sub(SHOWN_OF_A_LINE / 3).min(line.len() - SHOWN_OF_A_LINE);
    let text = String::from_utf8_lossy(&line[start..start + SHOWN_OF_A_LINE]);
    let mark = |is_cut| if is_cut { "…" } else { "" };
    [
        mark(start > 0),
        text.trim_matches(char::REPLACEMENT_CHARACTER),
        mark(start + SHOWN_OF_A_LINE < line.len()),
    ]
    .concat()
}

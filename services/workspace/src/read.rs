//! Listing a folder, and reading a file of any size in flat memory.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, SeekFrom},
    sync::LazyLock,
    time::{Duration, SystemTime},
};

use cap_fs_ext::MetadataExt;
use chancery_proto::workspace::{Entry, Kind, ReadFileRequest, ReadFileResponse};
use chancery_runtime::{Error, Result, text::json_width};
use moka::sync::Cache;
use sha2::{Digest, Sha256};

use crate::{
    path::{RelativePath, is_off_limits},
    sandbox::Place,
    utf16,
};

/// Leaves room under 50,000 characters for the rest of the reply.
pub const USUAL_WINDOW: usize = 45_000;
/// For a caller who asked for a number of lines.
const LARGEST_WINDOW: usize = 1 << 20;
/// As git and ripgrep do, a NUL this early marks a file as binary.
const SNIFFED_BYTES: usize = 8000;
/// A file that changed more recently could change again without a new time.
const AT_REST_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Summary {
    pub version: String,
    pub size: u64,
    lines: u64,
    is_binary: bool,
}

type Stamp = (u64, u64, u64, SystemTime, Option<(i64, i64)>);

/// Saves hashing all of a large file for each window of it.
static SUMMARIES: LazyLock<Cache<Stamp, Summary>> = LazyLock::new(|| Cache::new(256));

pub fn version_of(content: &[u8]) -> String {
    hex::encode(&Sha256::digest(content)[..6])
}

pub fn summarise(file: &File) -> io::Result<Summary> {
    let about = cap_std::fs::Metadata::from_file(file)?;
    let modified = about.modified()?.into_std();
    let is_worth_keeping = about.len() > LARGEST_WINDOW as u64
        && modified.elapsed().is_ok_and(|age| age > AT_REST_AFTER);
    // A program can set a file's time back, but not the time of its last change.
    #[cfg(unix)]
    let changed = Some((
        cap_std::fs::MetadataExt::ctime(&about),
        cap_std::fs::MetadataExt::ctime_nsec(&about),
    ));
    #[cfg(not(unix))]
    let changed = None;
    let stamp =
        is_worth_keeping.then(|| (about.dev(), about.ino(), about.len(), modified, changed));
    if let Some(known) = stamp.and_then(|stamp| SUMMARIES.get(&stamp)) {
        return Ok(known);
    }
    let summary = summarise_bytes(BufReader::with_capacity(1 << 16, file))?;
    stamp.inspect(|stamp| SUMMARIES.insert(*stamp, summary.clone()));
    Ok(summary)
}

fn summarise_bytes(mut reader: impl BufRead) -> io::Result<Summary> {
    let (mut hash, mut size, mut lines, mut is_binary, mut ends_a_line) =
        (Sha256::new(), 0, 0, false, true);
    while let chunk @ [.., last] = reader.fill_buf()? {
        is_binary |= size == 0 && looks_binary(chunk);
        hash.update(chunk);
        lines += memchr::memchr_iter(b'\n', chunk).count() as u64;
        (size, ends_a_line) = (size + chunk.len() as u64, *last == b'\n');
        let length = chunk.len();
        reader.consume(length);
    }
    Ok(Summary {
        version: hex::encode(&hash.finalize()[..6]),
        size,
        lines: lines + u64::from(!ends_a_line),
        is_binary,
    })
}

pub fn looks_binary(content: &[u8]) -> bool {
    content[..content.len().min(SNIFFED_BYTES)].contains(&0)
}

pub fn not_text(path: &RelativePath) -> Error {
    let message = format!(
        "{} is a binary file, or text that is neither UTF-8 nor UTF-16 with a byte order mark, so it cannot be shown or edited here.",
        path.quoted()
    );
    Error::precondition("BINARY_FILE", message)
}

pub fn window(place: &Place, request: &ReadFileRequest) -> Result<ReadFileResponse> {
    let (mut file, trouble) = (place.open_file()?, |error| place.fault(error));
    if place.found.as_ref().is_some_and(|found| found.len() <= LARGEST_WINDOW as u64) {
        // Read once, so that the version is that of the text shown, even while a person saves the file.
        let mut content = Vec::new();
        file.read_to_end(&mut content).map_err(trouble)?;
        return window_of(
            io::Cursor::new(&content),
            summarise_bytes(&content[..]).map_err(trouble)?,
            place,
            request,
        );
    }
    let summary = summarise(&file).map_err(trouble)?;
    window_of(BufReader::with_capacity(1 << 16, file), summary, place, request)
}

fn window_of(
    mut reader: impl BufRead + Seek,
    summary: Summary,
    place: &Place,
    request: &ReadFileRequest,
) -> Result<ReadFileResponse> {
    let first_line = request.start_line.unwrap_or(1) as u64;
    let (version, file_size) = (summary.version.clone(), summary.size);
    let mut summarize_utf16 = || -> io::Result<Option<Summary>> {
        reader.rewind()?;
        let is_utf16 = utf16::has_bom(reader.fill_buf()?);
        is_utf16.then(|| summarise_bytes(utf16::decode_stream(&mut reader))).transpose()
    };
    // For UTF-16, lines and byte offsets refer to the text as UTF-8.
    let decoded_summary = summarize_utf16().map_err(|error| place.fault(error))?;
    let is_utf16 = decoded_summary.is_some();
    let summary = decoded_summary.unwrap_or(summary);
    if summary.is_binary {
        return Err(not_text(&place.path));
    }
    if request.start_line.is_some() && request.start_byte.is_some() {
        return Err(Error::invalid("Give `start_line` or `start_byte`, not both."));
    }
    if first_line > summary.lines.max(1) || request.start_byte() as u64 > summary.size {
        return Err(Error::invalid(format!(
            "That is past the end: {} has {} lines and {} bytes.",
            place.path.quoted(),
            summary.lines,
            summary.size
        )));
    }
    let room = if request.max_lines.is_some() { LARGEST_WINDOW } else { USUAL_WINDOW };
    let mut read = || -> io::Result<(u64, Vec<u8>)> {
        let mut start = request.start_byte() as u64;
        reader.seek(SeekFrom::Start(if is_utf16 { 0 } else { start }))?;
        let mut text: Box<dyn BufRead + '_> = if is_utf16 {
            let mut decoded = utf16::decode_stream(&mut reader);
            io::copy(&mut decoded.by_ref().take(start), &mut io::sink())?;
            Box::new(decoded)
        } else {
            Box::new(&mut reader)
        };
        for _ in 1..first_line {
            start += text.skip_until(b'\n')? as u64;
        }
        let mut bytes = Vec::new();
        text.take(room as u64 + 1).read_to_end(&mut bytes)?;
        Ok((start, bytes))
    };
    let (start, mut bytes) = read().map_err(|error| place.fault(error))?;
    let (length, whole_lines) =
        fitting(&bytes, room, request.max_lines.map_or(usize::MAX, |it| it as usize));
    bytes.truncate(length);
    let content = String::from_utf8(bytes).map_err(|_| not_text(&place.path))?;
    let truncated = start + (length as u64) < summary.size;
    let has_next_line = truncated && whole_lines > 0 && request.start_byte.is_none();
    Ok(ReadFileResponse {
        content,
        version,
        size: file_size as i64,
        total_lines: summary.lines as i64,
        truncated,
        next_line: has_next_line.then_some((first_line + whole_lines as u64) as i64),
        next_byte: truncated.then_some((start + length as u64) as i64),
    })
}

/// How many bytes fit in `room` as JSON, and how many lines end in them. Only a first line is ever cut.
fn fitting(bytes: &[u8], room: usize, most_lines: usize) -> (usize, usize) {
    let (mut used, mut lines, mut line_end) = (0, 0, 0);
    for (index, byte) in bytes.iter().enumerate() {
        used += json_width(*byte);
        if used > room {
            let character_start =
                (0..=index).rfind(|at| bytes[*at] & 0xc0 != 0x80).unwrap_or(index);
            return (if lines > 0 { line_end } else { character_start }, lines);
        }
        if *byte == b'\n' {
            (lines, line_end) = (lines + 1, index + 1);
            if lines == most_lines {
                return (line_end, lines);
            }
        }
    }
    (bytes.len(), lines)
}

/// The entries by name, leaving out the first `skipped`.
pub fn list(place: &Place, (skipped, wanted): (usize, usize)) -> Result<Vec<Entry>> {
    let folder = place.open_folder()?;
    let names = folder.entries().and_then(|all| all.map(|entry| Ok(entry?.file_name())).collect());
    let mut names: Vec<_> = names.map_err(|error| place.fault(error))?;
    names.retain(|name| !is_off_limits(&name.to_string_lossy()));
    names.sort_unstable();
    let entries = names.into_iter().skip(skipped).take(wanted).map(|name| {
        let (about, name) =
            (folder.symlink_metadata(&name).ok(), name.to_string_lossy().into_owned());
        let kind = match &about {
            Some(it) if it.is_file() => Kind::File,
            Some(it) if it.is_dir() => Kind::Folder,
            Some(it) if it.is_symlink() => Kind::Link,
            _ => Kind::Other,
        };
        Entry {
            path: [&place.path.0[..], std::slice::from_ref(&name)].concat().join("/"),
            name,
            kind: kind.into(),
            size: about.as_ref().filter(|it| it.is_file()).map(|it| it.len() as i64),
            modified_at: about.and_then(|it| it.modified().ok()).map(|time| time.into_std().into()),
        }
    });
    Ok(entries.collect())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn windows_join_up_to_the_text(text in "[a\"\né😀\u{1}]{0,80}", room in 6..30_usize, most_lines in 1..5_usize) {
            let (mut rest, mut joined) = (text.as_bytes(), String::new());
            while !rest.is_empty() {
                let (length, lines) = fitting(&rest[..rest.len().min(room + 1)], room, most_lines);
                let window = str::from_utf8(&rest[..length]).unwrap();
                prop_assert!(length > 0 && lines <= most_lines && serde_json::to_string(window).unwrap().len() <= room + 2);
                joined += window;
                rest = &rest[length..];
            }
            prop_assert_eq!(joined, text);
        }
    }
}

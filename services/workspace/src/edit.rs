//! Replacing one piece of a file, and no other byte.

use chancery_runtime::{Error, Result};
use memchr::memmem;

use crate::{path::RelativePath, read, utf16};

/// The file's content with its one `old` replaced by `new`.
pub fn apply(path: &RelativePath, original: &[u8], old: &str, new: &str) -> Result<Vec<u8>> {
    let content = &*utf16::decode_content(original);
    // Other letters than ASCII would be in another encoding than the rest.
    if read::looks_binary(content)
        || utf16::has_bom(content)
        || !new.is_ascii() && str::from_utf8(content).is_err()
    {
        return Err(read::not_text(path));
    }
    replace_once(content, old, new).map(|edited| utf16::encode_like(original, edited)).map_err(
        |count| {
            let (reason, advice) = match count {
                0 => ("NO_MATCH", "Read the file and copy the text exactly"),
                _ => ("SEVERAL_MATCHES", "Add some of the text around the one that you mean"),
            };
            let message = format!(
                "`old_str` has {count} matches in {}, and needs exactly one. {advice}.",
                path.quoted()
            );
            Error::precondition(reason, message)
        },
    )
}

/// The new content, or how often `old` stands in it when that is not once. A caller who writes
/// `\n` means the file's own line end; one who writes `\r\n` is taken at their word where that matches.
fn replace_once(content: &[u8], old: &str, new: &str) -> Result<Vec<u8>, usize> {
    let splice = |start: usize, end: usize, middle: &[u8]| {
        [&content[..start], middle, &content[end..]].concat()
    };
    if old.contains('\r') {
        match only_match(content, old.as_bytes()) {
            Ok(start) => return Ok(splice(start, start + old.len(), new.as_bytes())),
            Err(0) => {}
            Err(count) => return Err(count),
        }
    }
    // Where each dropped `\r` would stand in the plain text.
    let returns: Vec<_> =
        memmem::find_iter(content, b"\r\n").enumerate().map(|(dropped, at)| at - dropped).collect();
    let is_dropped = |at: usize| content[at] == b'\r' && content.get(at + 1) == Some(&b'\n');
    let plain: Vec<_> =
        (0..content.len()).filter(|at| !is_dropped(*at)).map(|at| content[at]).collect();
    let new = if returns.is_empty() && !old.contains('\r') {
        new.to_owned()
    } else {
        new.replace("\r\n", "\n")
    };
    let old = old.replace("\r\n", "\n");
    let start = only_match(&plain, old.as_bytes())?;

    // What both begin and end with is left alone, so that mixed line ends there stay as they are.
    let (old, new) = (old.as_bytes(), new.as_bytes());
    let head = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let tail =
        old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(a, b)| a == b).count();
    let in_content = |at: usize| at + returns.partition_point(|dropped| *dropped < at);
    let (start, end) = (in_content(start + head), in_content(start + old.len() - tail));
    let line_end = line_end_near(content, start).as_bytes();
    let lines: Vec<_> = new[head..new.len() - tail].split(|byte| *byte == b'\n').collect();
    Ok(splice(start, end, &lines.join(line_end)))
}

/// That of the line at `position`, or else of the one before.
pub fn line_end_near(content: &[u8], position: usize) -> &'static str {
    let next = memchr::memchr(b'\n', &content[position..]).map(|at| position + at);
    match next.or_else(|| memchr::memrchr(b'\n', content)) {
        Some(at) if content[..at].ends_with(b"\r") => "\r\n",
        _ => "\n",
    }
}

/// Overlapping matches count, since either could be the one meant.
fn only_match(content: &[u8], wanted: &[u8]) -> Result<usize, usize> {
    let finder = memmem::Finder::new(wanted);
    let first = finder.find(content).ok_or(0_usize)?;
    if finder.find(&content[first + 1..]).is_none() {
        return Ok(first);
    }
    Err(finder.find_iter(content).count().max(2))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn edited(content: &str, old: &str, new: &str) -> Result<String, usize> {
        replace_once(content.as_bytes(), old, new).map(|it| String::from_utf8(it).unwrap())
    }

    #[test]
    fn line_ends_are_the_files_own_unless_spelled_out() {
        assert_eq!(edited("a\r\nb\nc\r\n", "a\nb\nc", "a\nB\nc").unwrap(), "a\r\nB\nc\r\n");
        assert_eq!(edited("a\r\nb", "b", "b\nc").unwrap(), "a\r\nb\r\nc");
        assert_eq!(edited("a\r\nb", "a\r\n", "a\n").unwrap(), "a\nb");
        assert_eq!(edited("a\nb", "a\r\nb", "a\r\nc").unwrap(), "a\nc");
        assert_eq!(
            [edited("aaa", "aa", ""), edited("a a a", "a", ""), edited("a", "b", "")],
            [Err(2), Err(3), Err(0)]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

        #[test]
        fn only_the_match_changes(before in "\u{feff}?[a\né]{0,8}\n", old in "[a\n]{0,3}X[aé\n]{0,3}", new in "[a$1è\\\\\n]{0,6}", after in "[a\n]{0,8}", crlf: bool) {
            let saved = |text: String| if crlf { text.replace('\n', "\r\n") } else { text };
            let content = saved(format!("{before}{old}{after}"));
            prop_assert_eq!(edited(&content, &old, &new).unwrap(), saved(format!("{before}{new}{after}")));
        }
    }
}

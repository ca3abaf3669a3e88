//! UTF-16 files, recognized by their byte order mark as `search_code` recognizes them.

use std::{
    borrow::Cow,
    io::{BufRead, BufReader, Read},
};

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;

fn detect_encoding(content: &[u8]) -> Option<&'static Encoding> {
    Encoding::for_bom(content).map(|(encoding, _)| encoding).filter(|encoding| *encoding != UTF_8)
}

pub fn has_bom(content: &[u8]) -> bool {
    detect_encoding(content).is_some()
}

/// Streams a UTF-16 file as UTF-8, without the byte order mark.
pub fn decode_stream(reader: impl Read) -> impl BufRead {
    BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).build(reader))
}

/// Converts UTF-16 to UTF-8. Other content, and malformed UTF-16, is returned unchanged.
pub fn decode_content(content: &[u8]) -> Cow<'_, [u8]> {
    detect_encoding(content)
        .and_then(|encoding| {
            encoding.decode_without_bom_handling_and_without_replacement(&content[2..])
        })
        .map_or(Cow::Borrowed(content), |text| Cow::Owned(text.into_owned().into_bytes()))
}

/// Converts `edited`, a modified result of [`decode_content`], back to the encoding of `original`.
pub fn encode_like(original: &[u8], edited: Vec<u8>) -> Vec<u8> {
    match (detect_encoding(original), str::from_utf8(&edited)) {
        (Some(encoding), Ok(text)) => {
            let to_bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
            [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(to_bytes).collect()
        }
        _ => edited,
    }
}

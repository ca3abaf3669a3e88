//! A mail: its text, and then each attachment that can be read.

use std::sync::LazyLock;

use mail_parser::{
    AddressList, MessageParser, MessagePart, MessageRef, PartFlags, PartKind,
    decoders::html::html_to_text,
};
use regex::Regex;

use super::{Container, Part, Reader, Unreadable};

/// How many times a mail may be forwarded as an attachment.
const MAX_FORWARD_DEPTH: usize = 32;
/// Each forward adds a message and up to three multiparts.
const MAX_MIME_DEPTH: usize = 4 * (MAX_FORWARD_DEPTH + 1);
const MAX_MIME_PARTS: usize = 10_000;
/// A smaller picture is a logo or a signature.
const SMALLEST_SCAN: usize = 20_000;

/// A memo may begin with From and To, but has no addresses in them and no header that only mail has.
pub fn is_mail(start: &[u8]) -> bool {
    let start = String::from_utf8_lossy(start).to_lowercase();
    let header = |line: &'_ str| {
        line.split_once(':').map(|(name, _)| name.to_owned()).filter(|name| !name.contains(' '))
    };
    let mut head = start.lines().take_while(|line| !line.is_empty());
    let marks_mail = |line: &str| {
        header(line).is_some_and(|name| {
            ["received", "mime-version", "message-id", "return-path", "delivered-to"]
                .contains(&&*name)
                || name == "from" && line.contains('@')
        })
    };
    head.clone().next().is_some_and(|line| header(line).is_some() || line.starts_with("from "))
        && head.any(marks_mail)
}

/// Converts HTML to text, with a line per table row and a tab after each cell.
pub fn text_of_html(html: &str) -> String {
    // The converter collapses white space, so private-use characters carry the boundaries through it.
    static PATTERNS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        [
            r"(?i)</t[dh]\s*>",
            r"(?i)<tr[\s>]|</table\s*>",
            r"\s*\u{e000}[ \n]*",
            r"[ \n]*\u{e001}[ \n\u{e001}]*",
        ]
        .map(|pattern| Regex::new(pattern).expect("a fixed pattern"))
    });
    let [cell_end_tag, row_boundary_tag, cell_marker, row_marker] = &*PATTERNS;
    let html = cell_end_tag.replace_all(html, "\u{e000}$0");
    let text = html_to_text(&row_boundary_tag.replace_all(&html, "\u{e001}$0"));
    row_marker.replace_all(&cell_marker.replace_all(&text, "\t"), "\n").into_owned()
}

pub fn read(reader: &mut Reader, bytes: &[u8]) -> Result<Vec<Part>, Unreadable> {
    reader.count_unpacked(bytes.len() as u64)?;
    // A transfer-encoded message is decoded by `read_attachment`, which counts its bytes.
    let mail = MessageParser::default()
        .max_depth(MAX_MIME_DEPTH)
        .max_parts(MAX_MIME_PARTS)
        .max_encoded_nesting(0)
        .parse(bytes)
        .ok_or_else(|| Unreadable::damaged("mail"))?;
    if let Some(part) = mail.parts().find(|part| part.flags().contains(PartFlags::LIMIT_REACHED)) {
        let get_container = |part: &MessagePart<'_>| {
            part.parent().or(part.message().container()).map(|container| container.id())
        };
        let depth =
            std::iter::successors(Some(part), |part| mail.part(get_container(part)?)).count();
        return Err(if depth > MAX_FORWARD_DEPTH {
            build_depth_error()
        } else {
            Unreadable(format!(
                "The mail has over {MAX_MIME_PARTS} parts, or malformed MIME boundaries."
            ))
        });
    }
    read_message(reader, mail.root())
}

fn build_depth_error() -> Unreadable {
    Unreadable(format!(
        "The mail is nested too deeply: the limit is {MAX_FORWARD_DEPTH} forwarded messages or {MAX_MIME_DEPTH} MIME levels."
    ))
}

fn read_message(reader: &mut Reader, message: MessageRef) -> Result<Vec<Part>, Unreadable> {
    if reader.depth > MAX_FORWARD_DEPTH {
        return Err(build_depth_error());
    }
    let mut text = format_headers(message) + &extract_body(message);
    let mut parts = Vec::new();
    // `attachments()` omits inline images, so every leaf that is not body text is visited.
    for attachment in message.parts().filter(|part| !part.is_multipart() && !is_body_text(part)) {
        text += &format!("Attachment: {}\n", attachment.attachment_name().unwrap_or("unnamed"));
        if is_logo(&attachment) {
            continue;
        }
        reader.depth += 1;
        let result = read_attachment(reader, &attachment);
        reader.depth -= 1;
        match result {
            Ok(attached_parts) => parts.extend(attached_parts),
            Err(error) if reader.abandoned_page_count.is_some() || error == build_depth_error() => {
                return Err(error);
            }
            Err(error) if error == Unreadable::other_type() => {}
            Err(error) => reader.gap = Some(format!("An attachment could not be read. {error}")),
        }
    }
    parts
        .insert(0, Part { pages: reader.paginate(&text)?, is_cover_note: true, ..Part::default() });
    Ok(parts)
}

fn format_headers(message: MessageRef) -> String {
    let format_addresses = |addresses: Option<AddressList>| {
        let mailboxes = addresses.into_iter().flat_map(|list| list.mailboxes()).map(|mailbox| {
            format!(
                "{} <{}>",
                mailbox.name().unwrap_or_default(),
                mailbox.address().unwrap_or_default()
            )
        });
        mailboxes.collect::<Vec<_>>().join(", ")
    };
    let date_line = message
        .date()
        .map(|date| format!("Date: {}-{:02}-{:02}\n", date.year, date.month, date.day))
        .unwrap_or_default();
    format!(
        "From: {}\nTo: {}\n{date_line}Subject: {}\n\n",
        format_addresses(message.from()),
        format_addresses(message.to()),
        message.subject().unwrap_or_default()
    )
}

/// Prefers the plain-text alternative, unless it is only a stub for the HTML one.
fn extract_body(message: MessageRef) -> String {
    let convert_part = |part: MessagePart| {
        let text = part.text()?;
        Some(match part.kind() {
            PartKind::Html => text_of_html(&text) + "\n",
            _ => text.into_owned() + "\n",
        })
    };
    let plain: String = message.text_body().filter_map(convert_part).collect();
    let html: String = message.html_body().filter_map(convert_part).collect();
    let count_words = |text: &str| text.split_whitespace().count();
    if count_words(&html) > 2 * count_words(&plain) { html } else { plain }
}

fn is_body_text(part: &MessagePart) -> bool {
    part.is_text() && (part.in_text_body() || part.in_html_body())
}

/// Gmail also gives real attachments a Content-ID, so the disposition decides.
fn is_logo(part: &MessagePart) -> bool {
    part.content_type().is_some_and(|content_type| content_type.ctype() == "image")
        && part.content_id().is_some()
        && !part.content_disposition().is_some_and(|disposition| disposition.is_attachment())
        && part.decoded_len() < SMALLEST_SCAN
}

fn read_attachment(reader: &mut Reader, part: &MessagePart) -> Result<Vec<Part>, Unreadable> {
    if let Some(message) = part.nested() {
        return read_message(reader, message);
    }
    let bytes = part.decoded();
    if !part.is_text() && part.is_content_type("message", "rfc822") {
        return read(reader, &bytes);
    }
    // A declared charset applies only to real text: mailers also label PDFs as `text/plain`.
    let charset = part.content_type().and_then(|content_type| content_type.attribute("charset"));
    if charset.is_some_and(|charset| !charset.eq_ignore_ascii_case("us-ascii"))
        && matches!(Container::of(&bytes), Container::Other)
        && encoding_rs::Encoding::for_bom(&bytes).is_none()
        && let Some(text) = part.text()
    {
        return reader.read(text.into_owned().into_bytes());
    }
    reader.read(bytes.into_owned())
}

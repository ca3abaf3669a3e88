//! Word, OpenDocument text and Excel files, which are zip archives of XML.

use std::io::{Cursor, Read};

use roxmltree::Node;
use zip::ZipArchive;

use super::{Reader, Unreadable, table};
use crate::layout::Page;

type Archive<'a> = ZipArchive<Cursor<&'a [u8]>>;

fn damaged<E>(_: E) -> Unreadable {
    Unreadable::damaged("Office file")
}

pub fn read(reader: &mut Reader, bytes: &[u8]) -> Result<Vec<Page>, Unreadable> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))
        .map_err(|_| Unreadable::damaged("zip or Office file"))?;
    let mut names = Vec::new();
    for index in 0..archive.len() {
        let entry = archive.by_index_raw(index).map_err(damaged)?;
        if entry.encrypted() {
            return Err(Unreadable::encrypted());
        }
        reader.count_unpacked(entry.size())?;
        names.push(String::from_utf8_lossy(entry.name_raw()).into_owned());
    }
    names.sort();
    let starting = |prefix: &'static str| {
        names.iter().filter(move |name| name.starts_with(prefix) && name.ends_with(".xml"))
    };
    if starting("xl/workbook").next().is_some() {
        let sheets = table::of_workbook(bytes)?
            .into_iter()
            .map(|(name, rows)| format!("{name}\n{}\u{c}", table::as_text(rows)));
        let mut text: String = sheets.collect();
        for name in starting("xl/comments") {
            text += "Comments\n";
            add_entry(&mut archive, name, &mut text)?;
        }
        return reader.paginate(&text);
    }
    if starting("word/document").chain(starting("content")).next().is_none() {
        return Err(Unreadable::other_type());
    }
    let mut text = String::new();
    for name in [
        "word/header",
        "word/document",
        "content",
        "word/footnotes",
        "word/footer",
        "word/comments",
    ]
    .into_iter()
    .flat_map(starting)
    {
        add_entry(&mut archive, name, &mut text)?;
    }
    reader.paginate(&text)
}

/// Reads no more than the entry says that it holds, which is what was counted.
fn add_entry(archive: &mut Archive, name: &str, text: &mut String) -> Result<(), Unreadable> {
    let (entry, mut bytes) = (archive.by_name(name).map_err(damaged)?, Vec::new());
    let size = entry.size();
    entry.take(size).read_to_end(&mut bytes).map_err(damaged)?;
    let xml = encoding_rs::UTF_8.decode(&bytes).0;
    flow(roxmltree::Document::parse(&xml).map_err(damaged)?.root(), text);
    Ok(())
}

/// The elements have other names in the two formats, and no name means two things.
fn flow(node: Node, text: &mut String) {
    let children = |text: &mut String| node.children().for_each(|child| flow(child, text));
    match node.tag_name().name() {
        _ if node.is_text() => {
            let is_content = node
                .parent()
                .is_some_and(|it| ["t", "p", "h", "span", "a"].contains(&it.tag_name().name()));
            let is_indent = |it: &str| it.contains('\n') && it.trim().is_empty();
            *text += node.text().filter(|it| is_content && !is_indent(it)).unwrap_or_default();
        }
        // A second copy of a text box, deleted text, and tab stops.
        "Fallback" | "del" | "moveFrom" | "tracked-changes" | "tabs" => {}
        "tab" => text.push('\t'),
        "s" => text.push(' '),
        "noBreakHyphen" => text.push('-'),
        "br" if node.attributes().any(|it| it.value() == "page") => text.push('\u{c}'),
        "br" | "cr" | "line-break" => text.push('\n'),
        "p" | "h" | "comment" => {
            children(text);
            text.push('\n');
        }
        "tr" | "table-row" => {
            let cells = node
                .children()
                .filter(|it| ["tc", "table-cell", "sdt"].contains(&it.tag_name().name()))
                .map(|cell| {
                    let mut text = String::new();
                    flow(cell, &mut text);
                    text
                });
            *text += &table::as_text([(0, cells.collect())]);
        }
        _ => children(text),
    }
}

/// Office keeps an encrypted file in its old container.
pub fn refuse_compound_file(bytes: &[u8]) -> Unreadable {
    let name: Vec<_> = "EncryptedPackage".bytes().flat_map(|letter| [letter, 0]).collect();
    if bytes.windows(name.len()).any(|it| it == name) {
        Unreadable::encrypted()
    } else {
        Unreadable::other_type()
    }
}

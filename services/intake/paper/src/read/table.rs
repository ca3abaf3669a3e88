//! Rows of CSV files and Excel sheets, each with the number that a spreadsheet shows for it.

use std::{collections::BTreeMap, io::Cursor};

use calamine::{DataRef, Reader as _, Xlsx};

use super::Unreadable;

pub type Row = (usize, Vec<String>);

pub const SEPARATORS: [u8; 4] = *b"\t;,|";

pub fn of_csv(text: &str, separator: u8) -> impl Iterator<Item = Row> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let (mut number, mut counted_to) = (0, 0);
    reader.into_records().flatten().map(move |record| {
        // The reader skips empty lines, and a spreadsheet counts them.
        let at = record.position().map_or(0, |it| it.byte() as usize).max(counted_to);
        let skipped = text[at..]
            .bytes()
            .take_while(|byte| b"\r\n".contains(byte))
            .filter(|byte| *byte == b'\n')
            .count();
        let ends_last_row = skipped > 0 && text[..at].ends_with('\r');
        (number, counted_to) = (number + 1 + skipped - usize::from(ends_last_row), at);
        (number, record.iter().map(|field| field.trim().to_owned()).collect())
    })
}

/// The separator that gives most of the first rows the same several fields, if the text is a table.
pub fn separator_of(text: &str) -> Option<u8> {
    SEPARATORS.into_iter().find(|separator| {
        let rows: Vec<_> = of_csv(text, *separator).take(30).collect();
        let mut counts = BTreeMap::<usize, usize>::new();
        rows.iter().for_each(|(_, row)| *counts.entry(row.len()).or_default() += 1);
        let is_prose = text.lines().take(30).filter(|line| line.contains(", ")).count() * 2
            > rows.len()
            && !text.contains('"');
        !(is_prose && *separator == b',')
            && counts
                .iter()
                .any(|(width, count)| *width > 1 && *count > 1 && 10 * count >= 7 * rows.len())
    })
}

/// Cell by cell, since a sheet with two far corners would be huge as a grid.
pub fn of_workbook(bytes: &[u8]) -> Result<Vec<(String, Vec<Row>)>, Unreadable> {
    let damaged = |_| Unreadable::damaged("Excel file");
    let (mut workbook, mut sheets) = (Xlsx::new(Cursor::new(bytes)).map_err(damaged)?, Vec::new());
    let names: Vec<_> = workbook
        .sheets_metadata()
        .iter()
        .filter(|it| it.typ == calamine::SheetType::WorkSheet)
        .map(|it| it.name.clone())
        .collect();
    for name in names {
        let (mut cells, mut rows) =
            (workbook.worksheet_cells_reader(&name).map_err(damaged)?, Vec::<Row>::new());
        while let Some(cell) = cells.next_cell().map_err(damaged)? {
            let ((row, column), text) = (cell.get_position(), text_of(cell.get_value()));
            if text.is_empty() {
                continue;
            }
            if rows.last().is_none_or(|last| last.0 != row as usize + 1) {
                rows.push((row as usize + 1, Vec::new()));
            }
            if let Some((_, fields)) = rows.last_mut() {
                fields.resize(
                    (column as usize).clamp(fields.len(), fields.len() + 200),
                    String::new(),
                );
                fields.push(text);
            }
        }
        sheets.push((name, rows));
    }
    Ok(sheets)
}

fn text_of(value: &DataRef) -> String {
    match value {
        DataRef::Int(number) => number.to_string(),
        // To fifteen digits, as Excel shows it.
        DataRef::Float(number) => {
            format!("{number:.14e}").parse::<f64>().unwrap_or(*number).to_string()
        }
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => {
            text.trim().to_owned()
        }
        DataRef::SharedString(text) => text.trim().to_owned(),
        DataRef::Bool(flag) => flag.to_string(),
        DataRef::DateTime(time) => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, ..) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, ..) => {
                format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}")
            }
        },
        DataRef::Error(_) | DataRef::Empty => String::new(),
    }
}

/// With tabs between the cells. Cells of several lines stand side by side.
pub fn as_text(rows: impl IntoIterator<Item = Row>) -> String {
    let mut text = String::new();
    for (_, row) in rows {
        let mut cells: Vec<_> = row.iter().map(|cell| cell.lines()).collect();
        while let line = cells.iter_mut().map(Iterator::next).collect::<Vec<_>>()
            && line.iter().any(Option::is_some)
        {
            text += &line.into_iter().map(Option::unwrap_or_default).collect::<Vec<_>>().join("\t");
            text.push('\n');
        }
    }
    text
}

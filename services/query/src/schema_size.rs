//! The size of a table's description in a JSON reply, most of which is the field names of its columns.

use chancery_proto::query::{Column, Table};
use chancery_runtime::text::json_width;

/// Upper bounds for the field names, punctuation and fixed-width values.
const TABLE_OVERHEAD: usize = 120;
const COLUMN_OVERHEAD: usize = 80;

pub fn measure_table(table: &Table) -> usize {
    let texts = [&table.name, &table.source].into_iter().chain(&table.comment);
    TABLE_OVERHEAD + measure_texts(texts) + table.columns.iter().map(measure_column).sum::<usize>()
}

/// Omits the last columns of a table that alone exceeds `max_size`.
pub fn truncate_columns(mut table: Table, max_size: usize) -> Table {
    let mut size = measure_table(&table);
    while size > max_size
        && let Some(column) = table.columns.pop()
    {
        size -= measure_column(&column);
        *table.omitted_column_count.get_or_insert_default() += 1;
    }
    table
}

fn measure_column(column: &Column) -> usize {
    COLUMN_OVERHEAD
        + measure_texts([&column.name, &column.r#type].into_iter().chain(&column.references))
}

fn measure_texts<'a>(texts: impl Iterator<Item = &'a String>) -> usize {
    texts.flat_map(|text| text.bytes()).map(json_width).sum()
}

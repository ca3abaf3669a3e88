//! `chancery client import`.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result};
use chancery_intake::client_list;
use chancery_proto::directory::{ClientChange, FieldChange, ImportClientsRequest};

use crate::{
    commands::Desk,
    output::{self, printable},
};

pub async fn import_clients(desk: &Desk, file: &Path, dry_run: bool) -> Result<()> {
    let mut bytes = Vec::new();
    File::open(file)
        .and_then(|input| input.take(client_list::LARGEST_FILE as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("Cannot read {}", file.display()))?;
    let (rows, ignored_columns) = client_list::read(&bytes)?;
    if !ignored_columns.is_empty() {
        eprintln!("These columns are not used: {}.", printable(&ignored_columns.join(", ")));
    }
    let request = ImportClientsRequest { rows, dry_run, ..Default::default() };
    let response = desk.directory().import_clients(request).await?.into_inner();
    for change in response.changes.iter().filter(|_| !desk.output.json) {
        if dry_run {
            output::line(format_change(change))?;
        } else if !change.is_new || change.note.is_some() {
            eprintln!("{}", format_change(change));
        }
    }
    let suffix = if dry_run { " Nothing was changed, since this is a dry run." } else { "" };
    let summary = format!(
        "{} added, {} updated, {} unchanged.{suffix}",
        response.added, response.updated, response.unchanged
    );
    desk.output.result(&response, summary)
}

fn format_change(change: &ClientChange) -> String {
    let ClientChange { row, name, .. } = change;
    let mut lines = vec![if change.is_new {
        format!("Row {row}: add {name}")
    } else {
        format!("Row {row}: update {name} (id {})", change.client_id())
    }];
    lines.extend(change.note.iter().map(|note| format!("  {note}")));
    lines.extend(change.fields.iter().map(|FieldChange { field, before, after }| {
        if before.is_empty() {
            format!("  {field}: {after}")
        } else {
            format!("  {field}: {before} -> {after}")
        }
    }));
    lines.iter().map(|line| printable(line)).collect::<Vec<_>>().join("\n")
}

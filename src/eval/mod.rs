//! `chancery eval`: how well documents are read, filed and found, on sets with known answers.

mod questions;
mod report;
mod search;
mod sets;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use chancery_paper::{Study, read::Reader, study};
use chancery_proto::intake::{AccuracyReport, SaveAccuracyReportRequest};
use clap::{Args, ValueEnum};
use indicatif::{ParallelProgressIterator, ProgressBar};
use rayon::prelude::*;
use serde_json::json;
use tokio::task::block_in_place;

use self::{questions::Quiz, report::Report, sets::Set};
use crate::{commands::Desk, host::Site, output};

const MOST_MISSES_KEPT: usize = 500;

#[derive(Args)]
pub struct Arguments {
    /// A folder with truth.jsonl, pairs.jsonl, questions.jsonl or corpus.jsonl [default: the built-in set]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Only this part: every third document is held out
    #[arg(long, requires = "folder")]
    part: Option<Part>,
    /// Leave out the XML inside PDFs
    #[arg(long)]
    page_only: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Working,
    HeldOut,
}

/// The report is kept for the dashboard of `firm`.
pub async fn run(
    site: &Site,
    arguments: Arguments,
    as_json: bool,
    firm: Option<&Desk>,
) -> Result<()> {
    let (set, quiz) = match &arguments.folder {
        Some(folder) if folder.join("pairs.jsonl").exists() => {
            return output::line(report::of_name_pairs(&folder.join("pairs.jsonl"))?);
        }
        Some(folder) => match Quiz::of_folder(folder)? {
            None => (Some(Set::of_folder(folder)?), None),
            quiz => (None, quiz),
        },
        None => {
            let set = Set::built_in();
            let quiz = Quiz::built_in(&set)?;
            (Some(set), Some(quiz))
        }
    };
    let reading = set.map(|set| block_in_place(|| read(site, set, &arguments)));
    let search = match quiz {
        Some(quiz) => Some(search::score(site, quiz).await?),
        None => None,
    };
    let mut report = json!(reading);
    report["search"] = json!(search);
    let set = arguments.folder.as_ref().map_or("The built-in set".into(), |it| {
        it.file_name().unwrap_or_default().display().to_string()
    });
    let mut summary = AccuracyReport { set, ..AccuracyReport::default() };
    reading.iter().for_each(|it| it.add_to(&mut summary));
    search.iter().for_each(|it| it.add_to(&mut summary));
    if as_json {
        output::line(report)?;
    } else {
        let misses =
            summary.misses.iter().map(|miss| output::printable(miss)).chain([String::new()]);
        misses
            .chain(summary.figures.iter().map(|it| format!("{:26}{}", it.name, it.value)))
            .try_for_each(output::line)?;
    }
    summary.misses.truncate(MOST_MISSES_KEPT);
    if let Some(firm) = firm
        && let Err(status) = firm
            .intake()
            .save_accuracy_report(SaveAccuracyReportRequest { report: Some(summary) })
            .await
    {
        eprintln!("The report was not kept for the dashboard. {}", status.message());
    }
    ensure!(
        reading.as_ref().is_none_or(|it| it.wrong_filings == 0),
        "Documents were filed to the wrong client."
    );
    if arguments.folder.is_none() {
        ensure!(
            reading.is_some_and(|it| it.meets_built_in_targets()),
            "The built-in set needs 97% of fields right and at most 10% sent to review. Its scans need Tesseract."
        );
        ensure!(
            search.is_some_and(|it| it.meets_built_in_targets()),
            "The built-in set needs 95% of answers in the top 5, and every citation right."
        );
    }
    Ok(())
}

fn read(site: &Site, mut set: Set, arguments: &Arguments) -> Report {
    let mut index = 0;
    set.documents.retain(|_| {
        index += 1;
        arguments.part.is_none_or(|part| (index % 3 == 0) == (part == Part::HeldOut))
    });
    let limits = &site.settings.intake.limits;
    let studies =
        set.documents.par_iter().progress_with(ProgressBar::new(set.documents.len() as u64)).map(
            |document| {
                let mut ignore_progress = || {};
                let mut reader = Reader::new(limits, &mut ignore_progress);
                reader.skips_embedded_xml = arguments.page_only;
                study(&mut reader, document.bytes.clone())
                    .unwrap_or_else(|reason| Study { gap: Some(reason.0), ..Study::default() })
            },
        );
    Report::new(&set, &studies.collect::<Vec<_>>())
}

//! Exporting the log, and proving that it is whole.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use chancery_audit::{
    Checkpoint,
    verify::{Claim, Verifier},
};
use chancery_proto::audit::{audit_service_client::AuditServiceClient, *};
use chancery_runtime::transport::Transport;
use clap::{Args, Subcommand};
use rayon::prelude::*;
use serde_json::json;

use super::{
    Desk,
    export_line::{Disclosure, LineFormat},
};
use crate::output::{self, Output};

const LINES_AT_ONCE: usize = 4096;

#[derive(Subcommand)]
pub enum Command {
    /// Print the log in order, one JSON object a line
    Export {
        /// Start after this event
        #[arg(long, value_name = "SEQ", default_value_t = 0)]
        after: i64,
        /// Go on as new events are logged
        #[arg(long)]
        follow: bool,
    },
    /// Print a signed checkpoint, to keep somewhere else
    Checkpoint,
    /// Check that no event was edited, removed, inserted or reordered
    Verify(Evidence),
}

#[derive(Args)]
pub struct Evidence {
    /// Check this export, and not the live log
    #[arg(long, value_name = "FILE")]
    export: Option<PathBuf>,
    /// A checkpoint that was saved earlier
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
}

fn audit(desk: &Desk) -> AuditServiceClient<Transport> {
    AuditServiceClient::new(desk.transport.clone()).max_decoding_message_size(usize::MAX)
}

pub async fn run(desk: &Desk, command: Command, disclosure: Option<Disclosure>) -> Result<()> {
    match command {
        Command::Export { after, follow } => {
            let (request, format) = (
                FollowAuditLogRequest { after_seq: after, stop_at_end: !follow, only_leaves: true },
                LineFormat::new()?,
            );
            let mut batches = audit(desk).follow_audit_log(request).await?.into_inner();
            while let Some(batch) = batches.message().await? {
                let mut output = BufWriter::new(io::stdout().lock());
                batch.leaves.iter().try_for_each(|leaf| {
                    anyhow::Ok(writeln!(
                        output,
                        "{}",
                        format.format_leaf(leaf, disclosure.as_ref())?
                    )?)
                })?;
                output.flush()?;
            }
            Ok(())
        }
        Command::Checkpoint => {
            let head = audit(desk).get_checkpoint(GetCheckpointRequest {}).await?.into_inner();
            ensure!(head.problem.is_none(), "{} Run `chancery audit verify`.", head.problem());
            desk.output.result(&head, head.note.trim_end())
        }
        Command::Verify(evidence) => evidence.verify(Some(desk), desk.output).await,
    }
}

impl Evidence {
    /// Then no firm is needed.
    pub fn is_complete(&self) -> bool {
        self.export.is_some() && self.checkpoint.is_some()
    }

    pub async fn verify(&self, desk: Option<&Desk>, output: Output) -> Result<()> {
        let read = |path: &PathBuf| anyhow::Ok(Checkpoint::open(&std::fs::read_to_string(path)?)?);
        let saved = self
            .checkpoint
            .as_ref()
            .map(|path| read(path).with_context(|| format!("Cannot use {}", path.display())))
            .transpose()?;
        let mut claims: Vec<_> = saved
            .iter()
            .map(|it| Claim { source: "the saved checkpoint".into(), size: it.size, root: it.root })
            .collect();
        let (mut events, mut vouched_for) = (0, saved.as_ref().map_or(0, |it| it.size));
        if let Some(path) = &self.export {
            let (size, root) = passed(
                read_export(path, Verifier::against(claims))
                    .with_context(|| format!("Cannot read {}", path.display()))?,
            )?;
            (events, claims) = (size, vec![Claim { source: "the export".into(), size, root }]);
        }
        if let Some(desk) = desk.filter(|_| !self.is_complete()) {
            let (size, _) = passed(read_live(desk, claims, saved.as_ref()).await?)?;
            (events, vouched_for) = if self.export.is_some() {
                (events, events)
            } else {
                (size, if saved.is_some() { vouched_for } else { size })
            };
        }
        if output.json {
            return output::line(json!({ "events": events, "vouched_for": vouched_for }));
        }
        output::line(match (&saved, &self.export) {
            (Some(_), _) => format!(
                "OK: {events} events. The first {vouched_for} are those of the saved checkpoint."
            ),
            (None, Some(_)) => {
                format!("OK: the export's {events} events are those of the live log.")
            }
            (None, None) => format!(
                "OK: {events} events match the server's own signature. Only a saved --checkpoint shows that the server has not rewritten them."
            ),
        })
    }
}

fn passed(verifier: Verifier) -> Result<(u64, [u8; 32])> {
    verifier
        .finish()
        .or_else(|problems| bail!("The audit log does not verify.\n{}", problems.join("\n")))
}

async fn read_live(
    desk: &Desk,
    mut claims: Vec<Claim>,
    saved: Option<&Checkpoint>,
) -> Result<Verifier> {
    let head = audit(desk).get_checkpoint(GetCheckpointRequest {}).await?.into_inner();
    let own = head
        .earlier
        .iter()
        .chain([&head.note])
        .map(|note| Checkpoint::open(note))
        .collect::<Result<Vec<_>, _>>()?;
    claims.extend(own.iter().map(|it| Claim {
        source: "the server's own checkpoint".into(),
        size: it.size,
        root: it.root,
    }));
    let mut verifier = Verifier::against(claims);
    own.iter().skip(1).for_each(|it| {
        eprintln!("note: after a restore or a new key, the log went on as {}.", it.origin)
    });
    if let Some(saved) = saved {
        match own.iter().position(|it| it.origin == saved.origin && it.public_key == saved.public_key) {
            None => verifier.report(format!("The saved checkpoint is of {}, and this log never was that: it was rewritten, or is another firm's.", saved.origin)),
            Some(index) if index + 1 < own.len() && saved.size > own[index].size => {
                verifier.report(format!("This log was restored from a backup of {} events. The saved checkpoint has {}, and the later ones are not here.", own[index].size, saved.size));
            }
            Some(_) => {}
        }
    }
    let mut batches = audit(desk)
        .follow_audit_log(FollowAuditLogRequest {
            after_seq: 0,
            stop_at_end: true,
            only_leaves: true,
        })
        .await?
        .into_inner();
    while let Some(batch) = batches.message().await? {
        batch.leaves.iter().for_each(|leaf| verifier.push(leaf));
    }
    head.problem.into_iter().for_each(|problem| verifier.report(problem));
    Ok(verifier)
}

fn read_export(path: &Path, mut verifier: Verifier) -> Result<Verifier> {
    let (mut lines, format) =
        (BufReader::new(File::open(path)?).lines().zip(1_u64..), LineFormat::new()?);
    loop {
        let batch = lines
            .by_ref()
            .take(LINES_AT_ONCE)
            .map(|(line, number)| Ok((line?, number)))
            .collect::<Result<Vec<_>>>()?;
        if batch.is_empty() {
            return Ok(verifier);
        }
        let read =
            batch.par_iter().filter(|(line, _)| !line.trim().is_empty()).map(|(line, number)| {
                (number, format.parse_line(line.trim_start_matches('\u{feff}').trim()))
            });
        for (number, read) in read.collect::<Vec<_>>() {
            match read {
                Some((leaf, edited)) => {
                    edited.into_iter().for_each(|field| verifier.report(format!("Event {} was edited: its `{field}` is not what was logged.", leaf.seq)));
                    verifier.push(&leaf);
                }
                None => verifier.report(format!("Line {number} is not an event as Chancery exports one: it was edited or inserted.")),
            }
        }
    }
}

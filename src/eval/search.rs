//! Scores `search_documents` itself, on a firm made for the purpose in a temporary folder.

use std::{collections::BTreeSet, sync::Arc};

use anyhow::{Context, Result};
use chancery_gateway::client::{McpClient, Selection};
use chancery_proto::{
    directory::AddClientRequest,
    intake::{AccuracyReport, PlaceDocumentRequest, UploadDocumentRequest},
};
use indicatif::ProgressIterator;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    questions::{Answer, Question, Quiz},
    report::{Share, figure},
};
use crate::{
    commands::{Desk, acting_as, ingest::await_embeddings},
    folder::Folder,
    host::Site,
    link::Link,
    output::Output,
    settings::Settings,
};

const HITS_WITHIN: usize = 5;
const RANKED: usize = 10;
const PART_BYTES: usize = 1 << 20;

#[derive(Default, Serialize)]
pub struct Report {
    /// Of the questions with an answer.
    hit_in_top_5: Share,
    ndcg_at_10: f64,
    /// Of all passages: the excerpt is on the page named, and the link leads to that page.
    citations: Share,
    /// Of the questions without an answer.
    rightly_empty: Share,
    /// Why only words were searched.
    note: Option<String>,
    misses: Vec<String>,
}

pub async fn score(site: &Site, quiz: Quiz) -> Result<Report> {
    let scratch = tempfile::tempdir()?;
    let mut settings =
        Settings { search: site.settings.search.clone(), rate_limit: 0, ..Settings::default() };
    settings.workspace.locate(scratch.path(), scratch.path());
    let site = Arc::new(Site {
        folder: Folder::new(Some(scratch.path()))?,
        settings,
        serves_links: false,
    });
    let link = Link::open(site.clone()).await?;
    let desk = Desk {
        transport: acting_as(&site, link.transport(), None, "cli")?,
        output: Output { json: false },
    };
    let report = ask(&desk, quiz).await;
    link.leave().await;
    report
}

async fn ask(desk: &Desk, Quiz { files, questions }: Quiz) -> Result<Report> {
    for name in files.iter().map(|file| file.client.clone()).collect::<BTreeSet<_>>() {
        desk.directory().add_client(AddClientRequest { name, ..Default::default() }).await?;
    }
    for file in files.into_iter().progress() {
        let first = UploadDocumentRequest {
            filename: file.name,
            client: file.client.clone(),
            ..Default::default()
        };
        let parts = file
            .bytes
            .chunks(PART_BYTES)
            .map(|data| UploadDocumentRequest { data: data.into(), ..Default::default() });
        let parts =
            futures_util::stream::iter([first].into_iter().chain(parts).collect::<Vec<_>>());
        let document_id = desk.intake().upload_document(parts).await?.into_inner().document_id;
        desk.intake()
            .place_document(PlaceDocumentRequest {
                document_id,
                client: file.client,
                ..Default::default()
            })
            .await?;
    }
    let mut report = Report { note: await_embeddings(desk, 0).await?, ..Report::default() };
    let mcp = McpClient::new(desk.transport.clone(), Selection::default());
    let call = async |name: &str, arguments: Value| {
        let result = mcp
            .request("tools/call", json!({ "name": name, "arguments": arguments }))
            .await?
            .map_err(anyhow::Error::msg)?;
        result
            .get("structuredContent")
            .cloned()
            .with_context(|| format!("{name} failed: {}", result["content"][0]["text"]))
    };
    for question in questions.iter().progress() {
        let found =
            call("search_documents", json!({ "query": question.text, "limit": RANKED })).await?;
        let passages = found["passages"].as_array().context("no passages")?;
        for passage in passages {
            let read = call(
                "read_document",
                json!({ "document_id": passage["document_id"], "page": passage["page"] }),
            )
            .await?;
            let on_page = read["pages"][0]["text"]
                .as_str()
                .zip(passage["excerpt"].as_str())
                .is_some_and(|(page, excerpt)| page.contains(excerpt));
            report.citations.count(
                on_page
                    && passage["link"]
                        .as_str()
                        .is_some_and(|link| link.ends_with(&format!("#page={}", passage["page"]))),
            );
        }
        report.judge(question, passages);
    }
    report.ndcg_at_10 /= questions.iter().filter(|it| !it.answers.is_empty()).count().max(1) as f64;
    Ok(report)
}

fn discounted(gains: impl Iterator<Item = f64>) -> f64 {
    gains.take(RANKED).zip(2..).map(|(gain, rank)| gain / f64::from(rank).log2()).sum()
}

impl Report {
    fn judge(&mut self, Question { text, answers }: &Question, passages: &[Value]) {
        let first = passages
            .first()
            .map_or("nothing".to_owned(), |it| format!("{}, page {}", it["filename"], it["page"]));
        if answers.is_empty() {
            self.rightly_empty.count(passages.is_empty());
            self.misses.extend(
                (!passages.is_empty())
                    .then(|| format!("{text:?} has no answer, but found {first}")),
            );
            return;
        }
        let mut unfound: Vec<&Answer> = answers.iter().collect();
        unfound.sort_by(|one, other| other.gain.total_cmp(&one.gain));
        let ideal = discounted(unfound.iter().map(|it| it.gain));
        let gains = passages.iter().map(|passage| {
            let position = unfound.iter().position(|it| {
                passage["filename"] == *it.file
                    && it.page.is_none_or(|page| passage["page"] == page)
            });
            position.map_or(0.0, |position| unfound.remove(position).gain)
        });
        let gains: Vec<_> = gains.collect();
        let is_hit = gains.iter().take(HITS_WITHIN).any(|gain| *gain > 0.0);
        self.hit_in_top_5.count(is_hit);
        self.ndcg_at_10 += discounted(gains.into_iter()) / ideal;
        self.misses
            .extend((!is_hit).then(|| {
                format!("{text:?} is answered in {}, but found {first}", answers[0].file)
            }));
    }

    /// Without a model, only the citations are held to their target.
    pub fn meets_built_in_targets(&self) -> bool {
        self.citations.percent() == 100.0
            && (self.hit_in_top_5.percent() >= 95.0 || self.note.is_some())
    }

    pub fn add_to(&self, summary: &mut AccuracyReport) {
        let shares = [
            ("Answer in the top 5", self.hit_in_top_5),
            ("Citations right", self.citations),
            ("Empty, if no answer", self.rightly_empty),
        ];
        summary.figures.extend(shares.into_iter().filter(|(_, share)| share.of > 0).map(figure));
        summary.figures.push(figure(("nDCG@10", format!("{:.3}", self.ndcg_at_10))));
        summary.misses.extend(
            self.misses
                .iter()
                .cloned()
                .chain(self.note.iter().map(|note| format!("Only words were searched. {note}"))),
        );
    }
}

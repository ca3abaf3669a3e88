//! A search, from the question to its citations. The index only proposes places: each is read from
//! the store as the caller, so a stale index can show nothing that they may not see.

use std::{sync::Arc, time::Duration};

use chancery_paper::matching::Roster;
use chancery_proto::intake::*;
use chancery_runtime::{Call, Caller, Error, Result, actor::off_thread, paging::Page, text::quote};
use chancery_search::{
    Scope, passage,
    question::{Question, Relevance},
    rank::{self, Hit},
};
use tokio::time::{Instant, sleep};

use super::{config::Provider, indexer::damaged, passages::PassageContext, type_in_words};
use crate::{
    Intake,
    document::{LINK_LIFETIME, Record},
    store::{documents, search},
};

/// Beyond the number asked for, in case the best few are noise or have just been refiled.
const SPARE_HITS: usize = 10;
const RESEARCH_RESULTS: i32 = 10;
const PAGES_FETCHED: usize = 60;

#[derive(Default)]
struct Ranking {
    hits: Vec<Hit>,
    /// The model's similarity for unrelated texts.
    unrelated: f32,
    /// What the caller should know of the search's reach.
    note: Option<String>,
}

fn scope_of(caller: &Caller, client_id: Option<i64>) -> Scope {
    Scope {
        client_ids: client_id
            .map(|id| vec![id])
            .or_else(|| caller.person.client_ids().map(<[_]>::to_vec)),
        ..Scope::default()
    }
}

fn link(call: &Call, document_id: i64, page: u32) -> String {
    let (address, _) = call.link(
        "page",
        &ReadDocumentRequest { document_id, page: Some(page as i32) },
        LINK_LIFETIME,
    );
    format!("{address}#page={page}")
}

impl Intake {
    pub async fn search_documents(
        &self,
        call: &Call,
        request: SearchDocumentsRequest,
    ) -> Result<SearchDocumentsResponse> {
        let (caller, client_id, roster) =
            (call.caller(), call.resolve_client(&request.client).await?, self.roster().await?);
        let doc_type = Some(request.doc_type.into()).filter(|it| *it != 0);
        let scope = Scope {
            tax_year: request.tax_year.map(i64::from),
            doc_type,
            ..scope_of(caller, client_id)
        };
        let mentions = roster.mentioned_in(request.query(), |id| {
            scope.client_ids.as_ref().is_none_or(|ids| ids.binary_search(&id).is_ok())
        });
        let question = Arc::new(Question::new(request.query(), &mentions));
        let Ranking { mut hits, unrelated, note } = self.rank(question.clone(), scope).await?;

        let limit = request.limit() as usize;
        hits.truncate(limit + SPARE_HITS);
        let ids = hits.iter().map(|hit| hit.place.document_id).collect();
        let records = search::filed(
            &self.store,
            caller,
            ids,
            search::Filter { client_id, tax_year: request.tax_year, doc_type: request.doc_type() },
        )
        .await?;
        let (mut passages, mut has_answer) = (Vec::new(), false);
        for hit in hits {
            if passages.len() >= limit && has_answer {
                break;
            }
            let Some(record) = records.iter().find(|record| record.id == hit.place.document_id)
            else {
                continue;
            };
            let page = search::page(&self.store, record, hit.place.page).await?.unwrap_or_default();
            let context = PassageContext::load(&self.store, record).await?;
            let page_passages = passage::split(&page);
            let mut following = page_passages.iter().skip(hit.place.number as usize);
            let Some(passage) = following.next() else { continue };
            // The phrase index overlaps the next passage, so a phrase may start or lie there.
            let next_text = following.next().map_or(passage.text, |next| next.text);
            let corrected_values = context.get_corrected_values(hit.place);
            let Some(excerpt) = [passage.text, next_text, passage.text_with_next]
                .into_iter()
                .find(|text| question.matches_phrases(&[corrected_values, text].concat()))
            else {
                continue;
            };
            let text = context.format_passage(hit.place, passage);
            let text = if excerpt == passage.text { text } else { format!("{text}\n{excerpt}") };
            let relevance = question.relevance(&hit, &text, unrelated);
            has_answer |= relevance == Relevance::Answer;
            if relevance > Relevance::Noise && (passages.len() < limit || has_answer) {
                passages.truncate(limit - 1);
                passages.push(self.cite(call, &roster, record, hit.place.page, excerpt).await?);
            }
        }
        passages.retain(|_| has_answer);
        Ok(SearchDocumentsResponse { passages, note })
    }

    async fn rank(&self, question: Arc<Question>, scope: Scope) -> Result<Ranking> {
        let embedder = self.search.embedder(false).await;
        let (index, is_whole) = self.index().await?;
        if question.is_empty() {
            return Ok(Ranking::default());
        }
        let by_words = {
            let (index, question, scope) = (index.clone(), question.clone(), scope.clone());
            off_thread(move || index.words.search(&question, &scope).map_err(damaged))
        };
        let by_meaning = async {
            let embedder = embedder.as_ref().filter(|_| self.search.recent_trouble().is_none())?;
            let asked = self.search.noting_trouble(embedder.question(&question.subject).await)?;
            let (index, question, scope) = (index.clone(), question.clone(), scope.clone());
            off_thread(move || {
                Ok((rank::nearest(&index.vectors.read(), &question, &asked, &scope), asked))
            })
            .await
            .ok()
        };
        let (matches, near) = tokio::join!(by_words, by_meaning);
        let matches = matches.inspect_err(|_| self.search.discard(&index))?;
        let ((near, asked), vectors) = (near.unzip(), index.vectors.read());
        let note = match &asked {
            _ if !is_whole => Some("The search index is still being built, so some documents were left out.".to_owned()),
            None => Some(format!("Only words were searched, not meaning. {}", self.why_words_only())),
            Some(_) => vectors.unfinished(&scope).next().map(|_| "Some documents are still being embedded, and were searched only by their words.".to_owned()),
        };
        let hits =
            rank::fuse(&question, matches, near.unwrap_or_default(), &vectors, asked.as_ref());
        Ok(Ranking { hits, unrelated: embedder.map_or(0.0, |it| it.unrelated), note })
    }

    fn why_words_only(&self) -> String {
        match self.search.recent_trouble() {
            Some(trouble) => trouble,
            None if self.search.config.embeddings == Provider::None => {
                "Embeddings are turned off (search.embeddings).".into()
            }
            None => "The search model is not here yet.".into(),
        }
    }

    async fn cite(
        &self,
        call: &Call,
        roster: &Roster,
        record: &Record,
        page: u32,
        excerpt: &str,
    ) -> Result<Passage> {
        let client_id = record.client_id.unwrap_or_default();
        Ok(Passage {
            document_id: record.id,
            title: self.title(record).await?,
            filename: record.filename.clone(),
            client_id,
            client_name: roster
                .client(client_id)
                .map(|client| client.name.clone())
                .unwrap_or_default(),
            doc_type: record.doc_type.into(),
            tax_year: record.tax_year.map(|year| year as i32),
            page: page as i32,
            excerpt: excerpt.to_owned(),
            link: link(call, record.id, page),
        })
    }

    /// "Invoice 1001, Paper Mill Inc, 2026-03-04", or else the file's name.
    async fn title(&self, record: &Record) -> Result<String> {
        let Some(kind) = type_in_words(record) else { return Ok(record.filename.clone()) };
        let (extraction, _) = documents::extraction(&self.store, record).await?;
        let first_of = |names: &[&str]| {
            names.iter().find_map(|name| Some(extraction.field(name)?.value.clone()))
        };
        let name =
            [Some(kind[..1].to_uppercase() + &kind[1..]), first_of(&["number", "form_type"])]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(" ");
        let details = [
            first_of(&["issuer", "bank", "party"]),
            first_of(&["date", "period_end", "effective_date", "tax_year"]),
        ];
        Ok(details.into_iter().flatten().fold(name, |title, detail| format!("{title}, {detail}")))
    }

    pub async fn search(&self, call: &Call, request: SearchRequest) -> Result<SearchResponse> {
        let request = SearchDocumentsRequest {
            query: request.query,
            limit: Some(RESEARCH_RESULTS),
            ..Default::default()
        };
        let SearchDocumentsResponse { passages, note } =
            self.search_documents(call, request).await?;
        call.record_clients(passages.iter().map(|passage| passage.client_id));
        let results = passages.into_iter().map(|it| Finding {
            id: format!("{}:{}", it.document_id, it.page),
            title: format!("{} ({}), page {}", it.title, it.client_name, it.page),
            url: it.link,
            text: it.excerpt,
        });
        Ok(SearchResponse { results: results.collect(), note })
    }

    /// The text starts at the document's first page if all of it fits in a reply, and else at the page found.
    pub async fn fetch(
        &self,
        call: &Call,
        FetchRequest { id }: FetchRequest,
    ) -> Result<FetchResponse> {
        let (document_id, page) = id.split_once(':').unwrap_or((&id, "1"));
        let (Ok(document_id), Ok(page @ 1..)) =
            (document_id.trim().parse(), page.trim().parse::<i32>())
        else {
            return Err(Error::invalid(format!(
                "`id` must be one that search gave, such as 12:3, not {}.",
                quote(&id)
            )));
        };
        let record = documents::get(&self.store, call, document_id).await?;
        if i64::from(page) > record.page_count {
            return Err(Error::not_found(format!("The document has {} pages.", record.page_count)));
        }
        let from = async |first| {
            Ok::<_, Error>(
                Page::first(PAGES_FETCHED)
                    .cut(
                        documents::pages(&self.store, &record, first, PAGES_FETCHED as i64).await?,
                        |_| 0,
                    )
                    .0,
            )
        };
        let mut pages = from(1).await?;
        let truncated = (pages.len() as i64) < record.page_count;
        if truncated {
            pages = from(page).await?;
        }
        let mut text: Vec<_> = pages
            .iter()
            .map(|it| format!("[Page {} of {}]\n{}", it.page, record.page_count, it.text))
            .collect();
        text.extend(truncated.then(|| format!("[For other pages, fetch {document_id}:PAGE.]")));
        Ok(FetchResponse {
            title: self.title(&record).await?,
            text: text.join("\n\n"),
            url: link(call, document_id, page as u32),
            id,
            truncated,
        })
    }

    pub async fn get_search_status(
        &self,
        call: &Call,
        request: GetSearchStatusRequest,
    ) -> Result<GetSearchStatusResponse> {
        let scope = scope_of(call.caller(), None);
        let deadline = Instant::now() + Duration::from_secs(request.wait_seconds as u64);
        loop {
            let embedder = self.search.embedder(false).await;
            let (index, is_whole) = self.index().await?;
            let waiting = index
                .vectors
                .read()
                .unfinished(&scope)
                .take_while(|it| it.document_id >= request.first_document_id)
                .count();
            let is_stuck = self.search.config.embeddings == Provider::None
                || self.search.recent_trouble().is_some();
            if is_whole && (waiting == 0 || is_stuck) || Instant::now() >= deadline {
                return Ok(GetSearchStatusResponse {
                    indexing: !is_whole,
                    documents_to_embed: waiting as i64,
                    model: embedder.map(|it| it.id.clone()),
                    problem: is_stuck.then(|| self.why_words_only()),
                });
            }
            sleep(Duration::from_millis(50)).await;
        }
    }
}

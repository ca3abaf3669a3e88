//! The audit log: its live tail, its charts and its export.

use askama::Template;
use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use chancery_proto::audit::{
    Day, Event, GetActivityResponse, GetCheckpointResponse, SearchAuditLogResponse,
};
use chancery_runtime::{Error, Result};
use futures_util::{StreamExt, stream};
use http::{StatusCode, header};
use serde_json::{Value, json};

use super::{
    Viewer,
    labels::{Amount, Label},
    viewer::Names,
};
use crate::web::{self, html};

const FILTERS: [&str; 8] =
    ["actor", "client", "action", "outcome", "record_type", "record_id", "since", "until"];
/// How many of an event's clients its row names.
const MAX_CLIENT_LINKS: usize = 3;
const TAIL: &str = "audit tail";
const TAIL_SECONDS: i64 = 3600;
const COLUMNS: [&str; 18] = [
    "seq",
    "time",
    "actor",
    "via",
    "action",
    "outcome",
    "reason",
    "record_type",
    "record_id",
    "client_id",
    "client",
    "duration_ms",
    "inputs",
    "app",
    "client_ids",
    "clients",
    "is_write",
    "repeat_count",
];

#[derive(Template)]
#[template(path = "audit.html")]
struct Log {
    v: Viewer,
    rows: Rows,
    is_empty: bool,
    next_page_token: Option<String>,
    activity: Option<GetActivityResponse>,
    head: Option<GetCheckpointResponse>,
}

#[derive(Template)]
#[template(path = "audit_rows.html")]
struct Rows {
    v: Viewer,
    events: Vec<Event>,
    names: Names,
    /// Where newer events are fetched from.
    tail: Option<String>,
}

/// One day's bar, as the tops of its three parts in hundredths of the chart's height.
struct Bar<'a> {
    day: &'a Day,
    tops: [f64; 3],
}

impl Log {
    fn bars<'a>(&self, days: &'a [Day]) -> Vec<Bar<'a>> {
        let most = days.iter().map(|day| day.ok + day.failed + day.denied).max().unwrap_or(0).max(1)
            as f64;
        let bar = |day: &'a Day| Bar {
            day,
            tops: [day.ok + day.failed + day.denied, day.ok + day.failed, day.ok]
                .map(|it| 100.0 - 100.0 * it as f64 / most),
        };
        days.iter().map(bar).collect()
    }
}

/// `client_id` comes first. Older events have no `client_ids`.
fn list_client_ids(event: &Event) -> impl Iterator<Item = i64> {
    let others = event.client_ids.iter().copied().filter(|id| Some(*id) != event.client_id);
    event.client_id.into_iter().chain(others)
}

/// Who used a signed link is unknown: `actor` is only who made it.
fn describe_actor(event: &Event) -> String {
    if event.via == "link" && event.actor != "anonymous" {
        format!("link holder, for {}", event.actor)
    } else {
        event.actor.clone()
    }
}

impl Rows {
    /// The clients that `event`'s row names, and the number of further ones.
    fn split_clients(&self, event: &Event) -> (Vec<i64>, usize) {
        let mut ids = list_client_ids(event);
        (ids.by_ref().take(MAX_CLIENT_LINKS).collect(), ids.count())
    }

    fn describe_actor(&self, event: &Event) -> String {
        describe_actor(event)
    }

    async fn new(v: &Viewer, events: Vec<Event>, sealed: Option<&str>) -> Result<Self> {
        let newest = events.first().map_or(0, |event| event.seq).to_string();
        let tail = sealed.map(|sealed| {
            web::address("/dashboard/audit/tail", [("of", sealed), ("after", &newest)])
        });
        let linked_ids =
            events.iter().flat_map(|event| list_client_ids(event).take(MAX_CLIENT_LINKS));
        let client_ids: Vec<_> = linked_ids.map(Some).collect();
        Ok(Self { names: v.names(client_ids).await?, v: v.clone(), events, tail })
    }
}

pub async fn log(v: Viewer) -> Result<Response> {
    let filters = v.filters(&FILTERS, json!({}));
    let SearchAuditLogResponse { events, next_page_token, .. } = v.ask(filters.clone()).await?;
    let activity = if v.sees_everything() && !v.is_filtered() {
        Some(v.ask(json!({ "days": 30 })).await?)
    } else {
        None
    };
    let head = if activity.is_some() { Some(v.look_up(json!({})).await?) } else { None };
    let sealed = v
        .param("page_token")
        .is_empty()
        .then(|| v.gateway.seal(TAIL, &(v.login.id, filters), TAIL_SECONDS));
    html(Log {
        is_empty: events.is_empty(),
        rows: Rows::new(&v, events, sealed.as_deref()).await?,
        v,
        next_page_token,
        activity,
        head,
    })
}

/// Goes on with a search that was audited when its page opened. Events of its own would feed the tail for ever.
pub async fn tail(v: Viewer) -> Result<Response> {
    let Some((_, mut filters)) = v
        .gateway
        .unseal::<(i64, Value)>(TAIL, v.param("of"))
        .filter(|(login_id, _)| *login_id == v.login.id)
    else {
        return Ok([("hx-refresh", "true")].into_response());
    };
    (filters["after_seq"], filters["limit"]) = (v.param("after").into(), 200.into());
    let SearchAuditLogResponse { events, .. } = v.look_up(filters).await?;
    if events.is_empty() {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    html(Rows::new(&v, events, Some(v.param("of"))).await?)
}

/// A spreadsheet takes a cell that starts with one of these signs for a formula.
fn as_text(cell: String) -> String {
    if cell.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || cell.starts_with(['\t', '\r', '\n'])
    {
        format!("'{cell}")
    } else {
        cell
    }
}

async fn csv_page(v: &Viewer, token: Option<String>) -> Result<(Vec<u8>, Option<String>)> {
    let mut filters = v.filters(&FILTERS, json!({ "limit": 1000 }));
    filters["page_token"] = token.clone().into();
    let found: SearchAuditLogResponse = v.ask(filters).await?;
    let client_ids: Vec<_> = found.events.iter().flat_map(list_client_ids).map(Some).collect();
    let names = v.names(client_ids).await?;
    // The mark tells Excel that this is UTF-8. Quotes keep a cell whole where the separator is a semicolon.
    let start =
        if token.is_none() { format!("\u{feff}{}\n", COLUMNS.join(",")) } else { String::new() };
    let mut csv = csv::WriterBuilder::new()
        .quote_style(csv::QuoteStyle::NonNumeric)
        .from_writer(start.into_bytes());
    for event in &found.events {
        let id = |id: Option<i64>| id.map(|it| it.to_string()).unwrap_or_default();
        let cells = [
            event.seq.to_string(),
            event.time.map(|it| it.to_string()).unwrap_or_default(),
            describe_actor(event),
            event.via.clone(),
            event.action.clone(),
            event.outcome().word(),
            event.reason().into(),
            event.record_type().into(),
            id(event.record_id),
            id(event.client_id),
            event.client_id.map_or("", |id| names.of(id)).into(),
            event.duration_ms.to_string(),
            event.inputs.clone(),
            event.app().into(),
            list_client_ids(event).map(|id| id.to_string()).collect::<Vec<_>>().join("; "),
            list_client_ids(event).map(|id| names.of(id)).collect::<Vec<_>>().join("; "),
            event.is_write.to_string(),
            id(event.repeat_count),
        ];
        csv.write_record(cells.map(as_text)).map_err(Error::internal)?;
    }
    Ok((csv.into_inner().map_err(Error::internal)?, found.next_page_token))
}

pub async fn export(v: Viewer) -> Result<Response> {
    // Fetched before the headers are sent, so that a refusal can still be shown as one.
    let (first, token) = csv_page(&v, None).await?;
    let rest = stream::try_unfold((v, token), |(v, token): (Viewer, Option<String>)| async move {
        if token.is_none() {
            return Ok::<_, Error>(None);
        }
        let (page, token) = csv_page(&v, token).await?;
        Ok(Some((page, (v, token))))
    });
    let pages = stream::iter([Ok(first)]).chain(rest);
    let headers = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=audit.csv"),
    ];
    Ok((headers, Body::from_stream(pages)).into_response())
}

pub async fn checkpoint(v: Viewer) -> Result<Response> {
    let GetCheckpointResponse { note, size, .. } = v.ask(json!({})).await?;
    Ok((
        [(header::CONTENT_DISPOSITION, format!("attachment; filename=checkpoint-{size}.txt"))],
        note,
    )
        .into_response())
}

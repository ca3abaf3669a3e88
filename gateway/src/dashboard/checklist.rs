//! Asking many clients for the same things, and who still owes what.

use askama::Template;
use axum::response::Response;
use chancery_proto::{
    directory::{Client, ListClientProfilesResponse},
    intake::{AddOpenItemsResponse, CreateUploadLinkResponse, Item, ListOpenItemsResponse},
};
use chancery_runtime::{Error, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::{
    Viewer,
    labels::{DOC_TYPES, Label},
};
use crate::web::{Form, html};

const MOST_CLIENTS: usize = 1000;
const LINK_DAYS: i32 = 45;

#[derive(Template)]
#[template(path = "checklist.html")]
struct Compose {
    v: Viewer,
    found: ListClientProfilesResponse,
}

pub async fn compose(v: Viewer) -> Result<Response> {
    html(Compose {
        found: v.ask(v.filters(&["search"], json!({ "limit": MOST_CLIENTS }))).await?,
        v,
    })
}

struct Letter {
    client: Client,
    text: String,
}

#[derive(Template)]
#[template(path = "letters.html")]
struct Letters {
    letters: Vec<Letter>,
    added: Option<i32>,
}

async fn letters(v: &Viewer, client_ids: &[&str], wanted: &[String]) -> Result<Vec<Letter>> {
    let found: ListClientProfilesResponse = v
        .ask(json!({ "only_ids": client_ids, "include_archived": true, "limit": MOST_CLIENTS }))
        .await?;
    let list: String = wanted.iter().map(|it| format!("- {it}\n")).collect();
    let letters = found.clients.into_iter().map(|client| {
        let (v, list) = (v.for_item(&client.id.to_string()), list.clone());
        async move {
            let link: CreateUploadLinkResponse = v.ask(json!({ "client": client.id, "days": LINK_DAYS })).await?;
            let (until, signer) = (v.time_as(&link.expires_at, "%-d %B %Y"), &v.user().name);
            let text = format!("Dear {},\n\nPlease send us:\n\n{list}\nYou can upload your files here until {until}. No account is needed:\n{}\n\nThank you,\n{signer}", client.name, link.url);
            Ok::<_, Error>(Letter { client, text })
        }
    });
    stream::iter(letters.collect::<Vec<_>>()).buffered(64).try_collect().await
}

fn described(body: &str, tax_year: &str, due_date: &str) -> String {
    let details = [
        Some(tax_year.to_owned()),
        Some(due_date.day()).filter(|it| !it.is_empty()).map(|day| format!("by {day}")),
    ];
    let details: Vec<_> = details.into_iter().flatten().filter(|it| !it.is_empty()).collect();
    if details.is_empty() { body.to_owned() } else { format!("{body} ({})", details.join(", ")) }
}

pub async fn send(v: Viewer, form: Form) -> Result<Response> {
    let client_ids: Vec<_> = form.all("client_ids").collect();
    let bodies: Vec<_> =
        form.get("bodies").lines().map(str::trim).filter(|it| !it.is_empty()).collect();
    if client_ids.is_empty() || client_ids.len() > MOST_CLIENTS || bodies.is_empty() {
        return Err(Error::invalid(format!(
            "List at least one thing, and tick from 1 to {MOST_CLIENTS} clients."
        )));
    }
    if bodies.len() > 1 && !form.get("doc_type").is_empty() {
        return Err(Error::invalid(
            "A document type can close only a single item. Choose none, or list one thing.",
        ));
    }
    let (tax_year, due_date) = (form.get("tax_year"), form.get("due_date"));
    let items = json!({ "client_ids": client_ids, "bodies": bodies, "tax_year": tax_year, "due_date": due_date, "doc_type": form.get("doc_type") });
    let AddOpenItemsResponse { added } = v.ask(items).await?;
    let wanted: Vec<_> = bodies.iter().map(|body| described(body, tax_year, due_date)).collect();
    html(Letters { letters: letters(&v, &client_ids, &wanted).await?, added: Some(added) })
}

pub async fn remind(v: Viewer, form: Form) -> Result<Response> {
    let found: ListOpenItemsResponse =
        v.ask(json!({ "client": form.get("client"), "status": "open", "limit": 1000 })).await?;
    let wanted = found.items.iter().rev().map(|it| {
        described(
            &it.body,
            &it.tax_year.map(|year| year.to_string()).unwrap_or_default(),
            it.due_date(),
        )
    });
    let wanted: Vec<_> =
        if found.items.is_empty() { vec!["your documents".into()] } else { wanted.collect() };
    html(Letters { letters: letters(&v, &[form.get("client")], &wanted).await?, added: None })
}

#[derive(Template)]
#[template(path = "owed.html")]
struct Owed {
    v: Viewer,
    by_client: Vec<Vec<Item>>,
    next_page_token: Option<String>,
}

pub async fn owed(v: Viewer) -> Result<Response> {
    let ListOpenItemsResponse { mut items, next_page_token, .. } = v
        .ask(v.filters(&["client", "tax_year"], json!({ "status": "open", "limit": 300 })))
        .await?;
    items.sort_by(|one, other| {
        (&one.client_name, one.client_id, one.id).cmp(&(
            &other.client_name,
            other.client_id,
            other.id,
        ))
    });
    html(Owed {
        v,
        by_client: items
            .chunk_by(|one, other| one.client_id == other.client_id)
            .map(<[_]>::to_vec)
            .collect(),
        next_page_token,
    })
}

//! A client's file: profile, notes and open items.

use chancery_paper::matching::Roster;
use chancery_proto::{
    directory::{
        self, ListClientProfilesRequest, directory_service_client::DirectoryServiceClient,
    },
    intake::*,
};
use chancery_runtime::{Call, Error, Result, clock, paging::Page};

use crate::{
    Intake,
    store::{documents, items},
};

/// Of each list, in `get_client`.
const LATEST: usize = 20;
const MOST_ITEMS_AT_ONCE: usize = 50_000;

fn named(mut item: Item, roster: &Roster) -> Item {
    item.client_name =
        roster.client(item.client_id).map(|client| client.name.clone()).unwrap_or_default();
    item
}

fn new_item(
    call: &Call,
    kind: Kind,
    tax_year: Option<i32>,
    due_date: Option<String>,
    doc_type: i32,
) -> Item {
    Item {
        kind: kind.into(),
        status: (kind == Kind::OpenItem).then_some(State::Open.into()),
        tax_year,
        due_date,
        doc_type: Some(doc_type).filter(|it| *it != 0),
        author: call.caller().email().to_owned(),
        created_at: Some(clock::timestamp(clock::now())),
        version: 1,
        ..Item::default()
    }
}

impl Intake {
    pub(super) async fn get_client(
        &self,
        call: &Call,
        request: GetClientRequest,
    ) -> Result<GetClientResponse> {
        let profiles = async |filter| {
            Ok::<_, Error>(
                DirectoryServiceClient::new(call.nested())
                    .list_client_profiles(filter)
                    .await?
                    .into_inner()
                    .clients,
            )
        };
        let client_id = match call.resolve_client(&request.client).await {
            Ok(client_id) => {
                client_id.ok_or_else(|| Error::invalid("`client` cannot be blank."))?
            }
            Err(error)
                if error.reason() == "AMBIGUOUS_CLIENT"
                    || error.reason() == "NOT_FOUND"
                        && request.client.trim().parse::<i64>().is_err() =>
            {
                let similar = profiles(ListClientProfilesRequest {
                    search: request.client,
                    include_archived: true,
                    ..Default::default()
                })
                .await?;
                let candidates: Vec<_> =
                    similar.into_iter().map(|it| ClientName { id: it.id, name: it.name }).collect();
                return if candidates.is_empty() {
                    Err(error)
                } else {
                    Ok(GetClientResponse { candidates, ..Default::default() })
                };
            }
            Err(error) => return Err(error),
        };
        call.concerns(client_id, Some(client_id));
        self.wait_for_rematch().await?;
        let only = ListClientProfilesRequest {
            only_id: Some(client_id),
            include_archived: true,
            ..Default::default()
        };
        let directory::Client { id, name, tax_id, address, archived, team, contacts, .. } =
            profiles(only)
                .await?
                .pop()
                .ok_or_else(|| Error::internal("a resolved client vanished"))?;
        let (roster, page) = (self.roster().await?, Page::first(LATEST).shared_by(3));
        let latest = async |kind: Kind, status: State| {
            let filter = ListOpenItemsRequest {
                kind: kind.into(),
                status: status.into(),
                ..Default::default()
            };
            let found = items::list(&self.store, call.caller(), Some(id), &filter, page).await?;
            Ok::<_, Error>(
                page.cut(found.into_iter().map(|item| named(item, &roster)).collect(), |_| 0),
            )
        };
        let ((open_items, more_items), (notes, more_notes)) = (
            latest(Kind::OpenItem, State::Open).await?,
            latest(Kind::Note, State::Unspecified).await?,
        );
        let filed = documents::filed(
            &self.store,
            call.caller(),
            Some(id),
            &ListDocumentsRequest::default(),
            page,
        )
        .await?;
        let (recent_documents, more_documents) = self.shown(call, filed, page).await?;
        let aliases = roster.client(id).map(|client| client.aliases.clone()).unwrap_or_default();
        Ok(GetClientResponse {
            client: Some(ClientFile {
                id,
                name,
                aliases,
                tax_id,
                address,
                archived,
                team,
                contacts,
                open_items,
                notes,
                recent_documents,
            }),
            candidates: Vec::new(),
            truncated: more_items.or(more_notes).or(more_documents).is_some(),
        })
    }

    pub(super) async fn list_open_items(
        &self,
        call: &Call,
        mut request: ListOpenItemsRequest,
    ) -> Result<ListOpenItemsResponse> {
        let (page, client_id) = (
            Page::new(call, request.limit(), &request.page_token)?,
            call.resolve_client(&request.client).await?,
        );
        if client_id.is_none()
            && request.kind() == Kind::OpenItem
            && request.status() == State::Unspecified
        {
            request.set_status(State::Open);
        }
        self.wait_for_rematch().await?;
        let (found, roster) = (
            items::list(&self.store, call.caller(), client_id, &request, page).await?,
            self.roster().await?,
        );
        let (items, next_page_token) = page
            .cut(found.into_iter().map(|item| named(item, &roster)).collect(), |item: &Item| {
                item.id
            });
        Ok(ListOpenItemsResponse { items, truncated: next_page_token.is_some(), next_page_token })
    }

    pub(super) async fn add_crm_note(
        &self,
        call: &Call,
        request: AddCrmNoteRequest,
    ) -> Result<AddCrmNoteResponse> {
        let client_id = call
            .resolve_client(&request.client)
            .await?
            .ok_or_else(|| Error::invalid("`client` cannot be blank."))?;
        if request.kind() == Kind::Note && request.doc_type() != DocType::Unspecified {
            return Err(Error::invalid(
                "Only an open item expects a `doc_type`. Set `kind` to open_item.",
            ));
        }
        let item =
            new_item(call, request.kind(), request.tax_year, request.due_date, request.doc_type);
        let mut item =
            named(Item { client_id, body: request.body, ..item }, &*self.roster().await?);
        self.store
            .write(call, async move |transaction, call| {
                item.id = items::insert(transaction, &item).await?;
                call.concerns(item.id, Some(client_id));
                Ok(AddCrmNoteResponse { item: Some(item) })
            })
            .await
    }

    pub(super) async fn add_open_items(
        &self,
        call: &Call,
        request: AddOpenItemsRequest,
    ) -> Result<AddOpenItemsResponse> {
        let roster = self.roster().await?;
        if let Some(unknown) = request
            .client_ids
            .iter()
            .find(|id| roster.client(**id).is_none() || !call.caller().person.sees(Some(**id)))
        {
            call.resolve_client(&unknown.to_string()).await?;
            return Err(Error::not_found(format!("Client {unknown} was not found.")));
        }
        if request.client_ids.len() * request.bodies.len() > MOST_ITEMS_AT_ONCE {
            return Err(Error::invalid(format!(
                "That is over the limit of {MOST_ITEMS_AT_ONCE} items in one call. Take fewer clients at a time."
            )));
        }
        let template =
            new_item(call, Kind::OpenItem, request.tax_year, request.due_date, request.doc_type);
        self.store
            .write(call, async move |transaction, _| {
                let mut added = 0;
                for (client_id, body) in request
                    .client_ids
                    .iter()
                    .flat_map(|id| request.bodies.iter().map(move |body| (*id, body.clone())))
                {
                    let item = Item { client_id, body, ..template.clone() };
                    if !items::is_open_already(transaction, &item).await? {
                        items::insert(transaction, &item).await?;
                        added += 1;
                    }
                }
                Ok(AddOpenItemsResponse { added })
            })
            .await
    }

    pub(super) async fn update_open_item(
        &self,
        call: &Call,
        request: UpdateOpenItemRequest,
    ) -> Result<UpdateOpenItemResponse> {
        let roster = self.roster().await?;
        self.store.write(call, async move |transaction, call| {
            let item = items::get_open_item(transaction, call, request.item_id).await?;
            if let Some(expected) = request.expected_version.filter(|expected| *expected != item.version) {
                return Err(Error::version_conflict("item", expected, item.version));
            }
            if let Some(document_id) = request.document_id
                && (documents::get(transaction, call, document_id).await?.client_id != Some(item.client_id) || request.status() != State::Received)
            {
                return Err(Error::invalid("`document_id` goes with the status `received`, and must be filed to the item's client."));
            }
            let document_id = request.document_id.or(item.document_id).filter(|_| request.status() == State::Received);
            items::set_state(transaction, item.id, request.status(), document_id).await?;
            Ok(UpdateOpenItemResponse { item: Some(named(items::get_open_item(transaction, call, item.id).await?, &roster)) })
        })
        .await
    }
}

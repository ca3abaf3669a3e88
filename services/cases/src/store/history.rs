//! A case's changes.

use chancery_proto::cases::{Case, CaseEvent};
use chancery_runtime::{
    Call, Caller, Result,
    paging::Page,
    store::{Db, Row, Transaction, sql},
};

use crate::case::diff_fields;

pub async fn insert_event(
    transaction: &Transaction,
    caller: &Caller,
    before: Option<&Case>,
    after: &Case,
) {
    let action = match before {
        None => "created",
        Some(before) if before.project_id != after.project_id => "moved",
        Some(_) => "updated",
    };
    let (old_values, new_values) = diff_fields(before, after);
    let insert = sql("INSERT INTO case_history VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)")
        .bind(after.id)
        .bind(after.version)
        .bind(action)
        .bind(caller.email())
        .bind(after.updated_at)
        .bind(before.and_then(|case| case.client_id))
        .bind(after.client_id)
        .bind(old_values)
        .bind(new_values);
    transaction.defer(insert).await;
}

/// Returns a page and the next page's token. Values from the time under a client hidden from the caller are omitted.
pub async fn list_events(
    db: &Db,
    call: &Call,
    case: &Case,
    page: Page,
) -> Result<(Vec<CaseEvent>, Option<String>)> {
    let query = sql("SELECT version, action, actor, changed_at, old_values, new_values, old_client_id, new_client_id FROM case_history WHERE ")
        .append(call.caller().sees_client_or_none_in("new_client_id"))
        .and("case_id = ?")
        .bind(case.id);
    let read_event = |row: &mut Row| {
        let mut event = CaseEvent {
            version: row.take()?,
            action: row.take()?,
            actor: row.take()?,
            time: row.take()?,
            before: row.take()?,
            after: row.take()?,
        };
        let mut client_ids: [Option<i64>; 2] = [row.take()?, row.take()?];
        if !call.caller().person.sees(client_ids[0]) {
            (event.before, client_ids[0]) = ("{}".into(), None);
        }
        Ok((event, client_ids))
    };
    let (events, client_ids): (Vec<_>, Vec<_>) =
        db.rows(page.descending(query, "version"), read_event).await?.into_iter().unzip();
    let (events, next_page_token) = page.cut(events, |event| event.version);
    call.record_clients(client_ids.into_iter().take(events.len()).flatten().flatten());
    Ok((events, next_page_token))
}

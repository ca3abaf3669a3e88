//! Finding events. A planner cannot know which filter is the rare one, so the index is chosen here:
//! a column that is written as an expression is kept from its own.

use chancery_proto::audit::{Event, Outcome};
use chancery_runtime::{
    Caller, Result,
    contract::contract,
    paging::Page,
    store::{Db, IdList, Sql},
};

use crate::{
    activity,
    event::Reader,
    store::{BLOCK, last_seq, read, visible},
};

/// The indexes of records and clients begin with `block / 8`.
const STRETCH: i64 = 8 * BLOCK;

pub struct Filter<'a> {
    pub actor_id: Option<i64>,
    pub client_id: Option<i64>,
    pub action: &'a str,
    pub outcome: Outcome,
    pub record_type: &'a str,
    pub record_id: Option<i64>,
    pub after_seq: Option<i64>,
    pub since: Option<i64>,
    pub until: Option<i64>,
}

/// The filter whose index is read.
#[derive(Clone, Copy, PartialEq)]
enum Lead {
    Record,
    Client,
    Failure,
    ActorAndAction,
    ActorOrAction,
    RecordType,
}

impl Filter<'_> {
    /// Whether the action's events are about another type of record, so that they would all be read in vain.
    fn is_action_at_odds(&self) -> bool {
        let mut rpcs = contract().rpcs().iter().filter(|rpc| rpc.action == self.action).peekable();
        !self.record_type.is_empty()
            && rpcs.peek().is_some()
            && rpcs.all(|rpc| rpc.rules.record != self.record_type)
    }

    fn lead(&self, caller: &Caller) -> Lead {
        let has_actor = self.actor_id.is_some() || !caller.person.sees_everything();
        let has_action = !self.action.is_empty();
        if self.record_id.is_some() {
            Lead::Record
        } else if self.client_id.is_some() {
            Lead::Client
        } else if !matches!(self.outcome, Outcome::Unspecified | Outcome::Ok) {
            Lead::Failure
        } else if self.is_action_at_odds() {
            Lead::RecordType
        } else if has_actor && has_action {
            Lead::ActorAndAction
        } else if has_actor || has_action {
            Lead::ActorOrAction
        } else {
            Lead::RecordType
        }
    }
}

pub async fn search(
    db: &Db,
    reader: Reader<'_>,
    filter: Filter<'_>,
    page: Page,
) -> Result<Vec<Event>> {
    let caller = reader.caller;
    let (first, last) = match filter.since.or(filter.until) {
        Some(_) => activity::span(db, filter.since, filter.until).await?,
        None => (1, last_seq(db).await?),
    };
    let first = first.max(filter.after_seq.unwrap_or(0).saturating_add(1));
    let last = last.min(page.after().map_or(i64::MAX, |it| it.saturating_sub(1)));
    let stretches = || (first / STRETCH..=last / STRETCH).collect::<IdList>();
    let fetch_events = async |query| db.rows(page.limited(query), |row| read(row, reader)).await;

    let lead = filter.lead(caller);
    let query =
        build_query(caller, &filter, "events").and("seq >= ? AND seq <= ?").bind(first).bind(last);
    let query = match (lead, filter.client_id) {
        (Lead::Client, client_id) => query.and_some("client_id = ?", client_id),
        (_, Some(client_id)) => query
            .and("(client_id + 0 = ? OR EXISTS (SELECT 1 FROM event_clients WHERE event_seq = seq AND listed_client_id = ?))")
            .bind(client_id)
            .bind(client_id),
        (_, None) => query,
    };
    let mut events = fetch_events(match lead {
        Lead::Record | Lead::Client => {
            query.and("block / 8 IN ? ORDER BY block / 8 DESC, seq DESC").bind(stretches())
        }
        _ => query.push(" ORDER BY seq DESC"),
    })
    .await?;

    if lead == Lead::Client {
        // `+ 0` keeps the planner off the primary key, which would scan every client's rows.
        let query = build_query(caller, &filter, "event_clients CROSS JOIN events")
            .and("seq = event_seq")
            .and_some("listed_client_id = ?", filter.client_id)
            .and("event_seq + 0 >= ? AND event_seq + 0 <= ?")
            .bind(first)
            .bind(last)
            .and("event_seq / 131072 IN ? ORDER BY event_seq / 131072 DESC, event_seq DESC")
            .bind(stretches());
        events.extend(fetch_events(query).await?);
        events.sort_by_key(|event| std::cmp::Reverse(event.seq));
    }
    Ok(events)
}

/// Applies every filter except the client and the range of `seq`.
fn build_query(caller: &Caller, filter: &Filter<'_>, tables: &'static str) -> Sql {
    let lead = filter.lead(caller);
    let spelled = |leader, indexed, otherwise| if lead == leader { indexed } else { otherwise };
    let is_actor = match lead {
        Lead::ActorOrAction => "actor_id = ?",
        // These two have indexes of these very expressions.
        Lead::ActorAndAction => "actor_id * 1 = ?",
        Lead::Failure => "actor_id + 0 = ?",
        Lead::Record | Lead::Client | Lead::RecordType => "actor_id - 0 = ?",
    };
    // A provisional event gives way once the firm one for its call has arrived.
    let mut query = visible(caller, tables, is_actor)
        .and("(provisional = 0 OR NOT EXISTS (SELECT 1 FROM events firm WHERE firm.call_id = events.call_id AND firm.provisional = 0))")
        .and_some(is_actor, filter.actor_id)
        .and_some("record_id = ?", filter.record_id)
        .and_given(spelled(Lead::ActorOrAction, "action = ?", "action || '' = ?"), filter.action)
        .and_given(spelled(Lead::RecordType, "record_type = ?", "record_type || '' = ?"), filter.record_type)
        .and_if(lead == Lead::Failure, "outcome <> 1")
        .and_some("began_at >= ?", filter.since)
        .and_some("began_at <= ?", filter.until);
    if caller.person.sees_everything() {
        query = query.and_given(
            spelled(Lead::Failure, "outcome = ?", "outcome + 0 = ?"),
            filter.outcome as i32,
        );
    } else {
        // Filters must match what `event::show` shows them, or they would give the rest away.
        query = query.and_if(filter.client_id.is_some(), "concealed = 0");
        if filter.outcome != Outcome::Unspecified {
            query = query
                .and("CASE concealed WHEN 1 THEN ? ELSE outcome END = ?")
                .bind(Outcome::Error as i32)
                .bind(filter.outcome as i32);
        }
    }
    query
}

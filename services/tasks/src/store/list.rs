//! A page of the tasks that match a filter, and how many do.

use chancery_proto::tasks::ListTasksRequest;
use chancery_runtime::{
    Caller, Result,
    paging::Page,
    store::{Db, Row, Sql, sql},
};

use super::{COLUMNS, UNFINISHED, counts, halves, read};
use crate::task::{Links, Record};

struct Listing<'a> {
    db: &'a Db,
    caller: &'a Caller,
    page: Page,
    /// The conditions that the running counts can answer.
    sort: Sql,
    is_search: bool,
}

/// Without their descriptions.
pub async fn list(
    db: &Db,
    caller: &Caller,
    filter: &ListTasksRequest,
    links: Links,
    today: &str,
    page: Page,
) -> Result<(Vec<Record>, i64)> {
    let sort = sql("")
        .and_if(!filter.include_archived, "archived = 0")
        .and_given("status = ?", filter.status)
        .and_given("priority = ?", filter.priority)
        .and_if(filter.unfinished || filter.overdue, UNFINISHED)
        .and_some("assignee_id = ?", links.assignee_id);
    let particulars = sql("")
        .and_some("due_date < ?", filter.overdue.then_some(today))
        .and_some("due_date < ?", filter.due_before.as_ref())
        .and_some("client_id = ?", links.client_id)
        .and_some("case_id = ?", filter.case_id)
        .and_contains("folded", &filter.search);
    let listing = Listing { db, caller, page, sort, is_search: !filter.search.is_empty() };
    if !listing.is_search || caller.is_among_few(links.client_id.or(filter.case_id)) {
        return listing.fetch(particulars, listing.is_search).await;
    }
    // All of the firm's text has to be read, so two cores share it.
    let middle = sql("SELECT coalesce(max(id), 0) / 2 FROM tasks");
    let middle: i64 = db.lookup(middle, Row::take).await?.unwrap_or_default();
    let part = |ids| listing.fetch(particulars.clone().and(ids).bind(middle), false);
    let (newer, older) = tokio::try_join!(part("id > ?"), part("id <= ?"))?;
    Ok(([newer.0, older.0].concat(), newer.1 + older.1))
}

impl Listing<'_> {
    /// With `sorts_matches`, the planner cannot walk all ids in the hope of filling the page early.
    async fn fetch(&self, particulars: Sql, sorts_matches: bool) -> Result<(Vec<Record>, i64)> {
        let Self { db, caller, page, .. } = *self;
        // Asked for apart, each half is read from the index in order and stops at the page's end.
        let ids = |half: Sql| {
            let ids = sql("SELECT id FROM tasks WHERE ").append(half);
            let ids = ids.append(self.sort.clone()).append(particulars.clone());
            page.descending(ids, if sorts_matches { "id + 0" } else { "id" })
        };
        let [shared, own] = halves(caller);
        // Where the shared half fills the page, older tasks of the caller's own cannot be on it.
        let own = own
            .and("id > (SELECT CASE WHEN count(*) = ? THEN min(id) ELSE 0 END FROM shared)")
            .bind(page.window().1 as i64);
        let query =
            sql("WITH shared AS (").append(ids(shared)).push("), own AS (").append(ids(own));
        let query = query.push(") ").push(COLUMNS).push(
            " FROM tasks WHERE id IN (SELECT id FROM shared UNION ALL SELECT id FROM own) ORDER BY id DESC",
        );
        let tasks = db.rows(page.limited(query), read).await?;
        let fetched = tasks.len() as i64;
        if page.holds_all(tasks.len()) {
            return Ok((tasks, fetched));
        }
        // A search reads each task's text, so its count goes on from where the first page stopped.
        let last =
            tasks.last().filter(|_| self.is_search && page.after().is_none()).map(|it| it.id);
        let rest = counts::total(caller, self.sort.clone(), particulars.and_some("id < ?", last));
        let rest: i64 = db.summary(sql("SELECT ").append(rest), Row::take).await?;
        Ok((tasks, rest + last.map_or(0, |_| fetched)))
    }
}

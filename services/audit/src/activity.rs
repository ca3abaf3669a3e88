//! Running counts of events, so that charts and searches by time need not read the log.

use std::collections::BTreeMap;

use chancery_proto::audit::{Count, Day, Entry, GetActivityResponse, Outcome};
use chancery_runtime::{
    Error, Node, Result, clock,
    store::{Db, Transaction, sql},
};
use jiff::{Timestamp, ToSpan};

use crate::event::stand_in_id;

/// Part of the stored format.
const QUARTER: i64 = 900 * clock::SECOND;
const BUSIEST: i64 = 8;

/// By dimension, period and name: the count, and the first and last `seq`.
#[derive(Default)]
pub struct Tally(BTreeMap<(&'static str, i64, String), (i64, i64, i64)>);

impl Tally {
    pub fn add(&mut self, seq: i64, entry: &Entry) {
        let (day, actor_id) = (
            entry.time_micros / clock::DAY,
            entry.actor_id.or(stand_in_id(&entry.actor)).unwrap_or(-1),
        );
        for key in [
            ("outcome", entry.time_micros / QUARTER, entry.outcome.to_string()),
            ("action", day, entry.action.clone()),
            ("actor", day, actor_id.to_string()),
        ] {
            let (events, _, last) = self.0.entry(key).or_insert((0, seq, seq));
            (*events, *last) = (*events + i64::from(!entry.provisional), seq);
        }
    }

    pub async fn save(self, transaction: &Transaction) -> Result<()> {
        let rows = self.0.into_iter().map(|((dimension, period, name), (events, first, last))| {
            sql("(?, ?, ?, ?, ?, ?)")
                .bind(dimension)
                .bind(period)
                .bind(name)
                .bind(events)
                .bind(first)
                .bind(last)
        });
        for rows in rows.collect::<Vec<_>>().chunks(64) {
            let add = " ON CONFLICT (dimension, period, name) DO UPDATE SET events = activity.events + excluded.events, last_seq = excluded.last_seq";
            transaction
                .execute(sql("INSERT INTO activity VALUES ").list(rows.to_vec()).push(add))
                .await?;
        }
        Ok(())
    }
}

/// The first and last `seq` that an event of that time can have.
pub async fn span(db: &Db, since: Option<i64>, until: Option<i64>) -> Result<(i64, i64)> {
    let query = sql(
        "SELECT coalesce(min(first_seq), 1), coalesce(max(last_seq), 0) FROM activity WHERE dimension = 'outcome'",
    );
    let query = query
        .and_some("period >= ?", since.map(|it| it / QUARTER))
        .and_some("period <= ?", until.map(|it| it / QUARTER));
    db.summary(query, |row| Ok((row.take()?, row.take()?))).await
}

pub async fn of_last_days(db: &Db, node: &Node, count: i32) -> Result<GetActivityResponse> {
    let first = node.today().saturating_sub((count - 1).days());
    let start = node
        .time_zone
        .to_timestamp(first.at(0, 0, 0, 0))
        .map_err(Error::internal)?
        .as_microsecond();
    let mut days: BTreeMap<_, _> = first
        .series(1.day())
        .take(count as usize)
        .map(|day| (day, Day { date: day.to_string(), ..Day::default() }))
        .collect();
    let query = sql(
        "SELECT period, name, events FROM activity WHERE dimension = 'outcome' AND period >= ?",
    )
    .bind(start / QUARTER);
    for (period, outcome, events) in db
        .rows(query, |row| Ok((row.take::<i64>()?, row.take::<String>()?, row.take::<i64>()?)))
        .await?
    {
        let date = node
            .time_zone
            .to_datetime(Timestamp::from_microsecond(period * QUARTER).map_err(Error::internal)?)
            .date();
        days.entry(date).and_modify(|day| {
            *match outcome.parse::<i32>().ok().and_then(|it| Outcome::try_from(it).ok()) {
                Some(Outcome::Denied) => &mut day.denied,
                Some(Outcome::Error) => &mut day.failed,
                _ => &mut day.ok,
            } += events;
        });
    }
    let busiest = async |dimension: &'static str| {
        let query = sql(
            "SELECT name, CAST(sum(events) AS BIGINT) FROM activity WHERE dimension = ? AND period >= ? GROUP BY name ORDER BY 2 DESC, 1 LIMIT ?",
        );
        db.rows(query.bind(dimension).bind(start / clock::DAY).bind(BUSIEST), |row| {
            Ok(Count { name: row.take()?, events: row.take()? })
        })
        .await
    };
    let mut actors = busiest("actor").await?;
    for actor in &mut actors {
        actor.name = match actor.name.parse().unwrap_or(-1) {
            0 => "system".into(),
            id @ 1.. => node.roster.person(id).await?.user.email.clone(),
            _ => "anonymous".into(),
        };
    }
    Ok(GetActivityResponse {
        days: days.into_values().collect(),
        actions: busiest("action").await?,
        actors,
    })
}

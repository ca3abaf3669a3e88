//! How well filing has gone for this firm, and the latest evaluation.

use chancery_proto::intake::{AccuracyReport, GetAccuracyResponse, Status};
use chancery_runtime::{
    Result,
    store::{Db, Row, Transaction, sql},
};
use prost::Message;

use crate::document::Record;

pub async fn note_arrival(transaction: &Transaction, record: &Record) -> Result<()> {
    let insert = sql(
        "INSERT INTO arrivals (document_id, was_stated, was_filed) VALUES (?, ?, ?) ON CONFLICT DO NOTHING",
    );
    transaction
        .execute(
            insert
                .bind(record.id)
                .bind(record.stated_id.is_some())
                .bind(record.status == Status::Filed),
        )
        .await
}

pub async fn note_move(transaction: &Transaction, document_id: i64) -> Result<()> {
    transaction
        .execute(
            sql("UPDATE arrivals SET was_moved = was_filed WHERE document_id = ?")
                .bind(document_id),
        )
        .await
}

/// Whether the document was filed on arrival and has not been moved since.
pub async fn is_filed_as_on_arrival(db: &Db, document_id: i64) -> Result<bool> {
    let query =
        sql("SELECT 1 FROM arrivals WHERE document_id = ? AND was_filed = 1 AND was_moved = 0");
    Ok(db.lookup(query.bind(document_id), |_| Ok(())).await?.is_some())
}

pub async fn note_correction(transaction: &Transaction, document_id: i64) -> Result<()> {
    transaction
        .execute(
            sql("UPDATE arrivals SET was_corrected = 1 WHERE document_id = ?").bind(document_id),
        )
        .await
}

pub async fn keep_report(transaction: &Transaction, report: &AccuracyReport) -> Result<()> {
    transaction.execute(sql("DELETE FROM accuracy_report")).await?;
    transaction
        .execute(sql("INSERT INTO accuracy_report VALUES (?)").bind(report.encode_to_vec()))
        .await
}

/// For those who see every client.
pub async fn figures(db: &Db) -> Result<GetAccuracyResponse> {
    let report = db.lookup(sql("SELECT report FROM accuracy_report"), Row::take::<Vec<u8>>).await?;
    let report = report.map(|it| AccuracyReport::decode(it.as_slice())).transpose()?;
    let counts = sql(
        "SELECT count(*), count(*) FILTER (WHERE was_stated = 0), count(*) FILTER (WHERE was_stated = 0 AND was_filed = 1), \
         count(*) FILTER (WHERE was_stated = 0 AND was_moved = 1), count(*) FILTER (WHERE was_corrected = 1) FROM arrivals",
    );
    db.summary(counts, |row| {
        Ok(GetAccuracyResponse {
            arrived: row.take()?,
            matched: row.take()?,
            filed_automatically: row.take()?,
            moved: row.take()?,
            corrected: row.take()?,
            report: report.clone(),
        })
    })
    .await
}

//! The demo's paper: filed documents, held ones, and what is still owed.

use anyhow::Result;
use chancery_paper::samples;
use chancery_proto::intake::{
    AddCrmNoteRequest, AwaitDocumentRequest, DocType, Kind, UploadDocumentRequest,
    intake_service_client::IntakeServiceClient,
};
use chancery_runtime::transport::Transport;
use jiff::civil::Date;

use super::{clients, step};

const FILED: usize = 15;
const HELD: usize = 2;
/// A client, a text, and the document that an open item expects.
const ITEMS: [(&str, &str, Option<DocType>); 4] = [
    ("1", "December bank statement", Some(DocType::BankStatement)),
    ("6", "Form 1099 from the gallery", Some(DocType::TaxForm)),
    ("9", "Signed engagement letter", Some(DocType::EngagementLetter)),
    ("1", "Prefers a call before nine, while the ovens are on.", None),
];

pub async fn load(mut intake: IntakeServiceClient<Transport>, today: Date) -> Result<()> {
    let (clients, mut ids) = (clients(), Vec::new());
    for (number, sample) in samples::generate(&clients, FILED + HELD, today, false)
        .into_iter()
        .chain(samples::traps(&clients))
        .enumerate()
    {
        let (filename, data, hold) =
            (sample.filename, sample.bytes, (FILED..FILED + HELD).contains(&number));
        let file = UploadDocumentRequest { filename, data, hold, ..Default::default() };
        ids.push(
            intake
                .upload_document(futures_util::stream::iter([file]))
                .await?
                .into_inner()
                .document_id,
        );
    }
    for document_id in ids {
        intake.await_document(AwaitDocumentRequest { document_id }).await?;
    }
    for (client, body, doc_type) in ITEMS {
        let kind = if doc_type.is_some() { Kind::OpenItem } else { Kind::Note };
        let (client, doc_type) = (client.into(), doc_type.unwrap_or_default().into());
        intake
            .add_crm_note(AddCrmNoteRequest {
                client,
                body: body.into(),
                kind: kind.into(),
                doc_type,
                request_id: step(body),
                ..Default::default()
            })
            .await?;
    }
    Ok(())
}

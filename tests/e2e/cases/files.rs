//! A case's file list.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{
    documents::{ACME, Desk, HIDDEN, invoice},
    support::{Mcp, assert_has, assert_says, column, eventually},
};

pub async fn list_files(caller: &Mcp, case_id: i64) -> Value {
    let mut case = caller.call("get_case", json!({ "case_id": case_id })).await["case"].take();
    assert_eq!(case["total_files"], case["files"].as_array().unwrap().len());
    case["files"].take()
}

/// Uploads `bytes` to a case, waits until they are read, and returns the document's id.
pub async fn upload_file(
    desk: &Desk,
    uploader: &Mcp,
    case_id: i64,
    filename: &str,
    bytes: impl AsRef<[u8]>,
) -> i64 {
    let token = Some(uploader.token.as_str());
    let request =
        json!({ "case_id": case_id, "filename": filename, "data": BASE64_STANDARD.encode(bytes) });
    let document_id =
        desk.firm.grpc(token, "upload_document", &request).await.unwrap()["document_id"].take();
    eventually("the document is read", async || {
        let reply = desk
            .firm
            .grpc(token, "await_document", &json!({ "document_id": document_id }))
            .await
            .unwrap();
        (reply["document"]["status"] != "reading").then_some(())
    })
    .await;
    document_id.as_i64().unwrap()
}

#[tokio::test]
async fn a_registered_file_is_received_only_with_its_registered_size() {
    let desk = Desk::open("").await;
    let (sam, project_id) = (&desk.sam, desk.firm.project("Year end", Some(1)).await);
    sam.call("create_new_case", json!({ "project_id": project_id, "title": "VAT" })).await;
    let bytes = b"Notes of the meeting about the quarter.";
    let register_file = async |filename: &str| {
        let request = json!({ "case_id": 1, "filename": filename, "file_size": bytes.len() });
        Mcp::of_link(&sam.call("upload_file_metadata", request).await["upload_url"])
    };
    let link = register_file("notes/meeting.txt").await;
    for body in [&bytes[1..], b"", &[bytes.as_slice(), b"!"].concat()] {
        let (status, _, refusal) = link.exchange("PUT", &[], body).await.unwrap();
        assert!((400..500).contains(&status), "{status}: {refusal}");
        assert_says(&refusal, "CHECKSUM_MISMATCH");
    }
    assert_has(
        &list_files(sam, 1).await[0],
        json!({ "received": false, "document_id": null, "sha256": null }),
    );

    // The second registration receives a duplicate of the first one's bytes.
    let sha256 = hex::encode(Sha256::digest(bytes));
    for (index, link) in [(1, link), (0, register_file("copy.txt").await)] {
        let (_, _, reply) = link.exchange("PUT", &[], bytes).await.unwrap();
        assert_has(
            &serde_json::from_str(&reply).unwrap(),
            json!({ "document_id": 1, "size": bytes.len(), "sha256": sha256 }),
        );
        assert_has(
            &list_files(sam, 1).await[index],
            json!({ "received": true, "document_id": 1, "sha256": sha256 }),
        );
    }
    assert_eq!(column(&list_files(sam, 1).await, "filename"), ["copy.txt", "notes/meeting.txt"]);

    desk.firm.run(&["document", "reject", "1"]).await;
    eventually("the registrations are no longer received", async || {
        (column(&list_files(sam, 1).await, "received") == [false, false]).then_some(())
    })
    .await;
}

#[tokio::test]
async fn uploaded_documents_are_listed_and_counted_with_or_without_a_client() {
    let desk = Desk::open("").await;
    let (sam, pat) = (&desk.sam, &desk.pat);
    for (case_id, client_id) in [(1, Some(1)), (2, None)] {
        let project_id = desk.firm.project("Project", client_id).await;
        sam.call("create_new_case", json!({ "project_id": project_id, "title": "Case" })).await;
        upload_file(&desk, sam, case_id, "bill.pdf", invoice(ACME, &format!("A-{case_id}"))).await;
        upload_file(&desk, sam, case_id, "notes.txt", format!("Notes about case {case_id}.")).await;
        let files = list_files(sam, case_id).await;
        assert_eq!(column(&files, "filename"), ["notes.txt", "bill.pdf"]);
        assert_eq!(column(&files, "received"), [true, true]);
        let documents =
            sam.call("list_documents", json!({ "case_id": case_id })).await["documents"].take();
        assert_eq!(column(&documents, "document_id"), column(&files, "document_id"));
    }

    // All staff see case 2, but not the name of a hidden client's document in it.
    upload_file(&desk, pat, 2, "zanzibar.pdf", invoice(HIDDEN, "Z-1")).await;
    assert_eq!(list_files(pat, 2).await[0]["filename"], "zanzibar.pdf");
    assert_eq!(column(&list_files(sam, 2).await, "filename"), ["notes.txt", "bill.pdf"]);
    assert_eq!(
        column(&sam.call("list_recent_file_uploads", json!({})).await["uploads"], "case_id"),
        [2, 2, 1, 1]
    );

    desk.firm.run(&["document", "file", "1", HIDDEN]).await;
    eventually("the refiled document leaves its case", async || {
        (column(&list_files(pat, 1).await, "filename") == ["notes.txt"]).then_some(())
    })
    .await;
}

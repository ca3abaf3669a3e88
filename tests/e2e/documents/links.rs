use serde_json::{Value, json};

use super::{ACME, Desk, invoice};
use crate::support::{Mcp, assert_has, assert_says, column};

async fn put(url: &Value, bytes: &[u8]) -> (u16, String) {
    let (status, _, body) = Mcp::of_link(url)
        .exchange("PUT", &[("content-type", ""), ("authorization", "")], bytes)
        .await
        .unwrap();
    (status, body)
}

async fn get(url: &Value) -> (u16, String, String) {
    Mcp::of_link(url).exchange("GET", &[("authorization", "")], b"").await.unwrap()
}

#[tokio::test]
async fn links_carry_files_in_and_out_while_their_maker_has_access() {
    let desk = Desk::open("").await;
    let url = desk.sam.call("create_upload_link", json!({ "client": ACME })).await["url"].take();
    assert_says(&get(&url).await.2, "Send documents");
    let named = json!(format!("{}?filename=..%2F%3Cb%3E%22%C3%A9.html", url.as_str().unwrap()));
    let (_, reply) = put(&named, b"<html><script>1</script>Hello</html>").await;
    assert_has(
        &serde_json::from_str(&reply).unwrap(),
        json!({ "document_id": 1, "status": "filed" }),
    );

    let link = desk.sam.call("list_documents", json!({})).await["documents"][0]["link"].take();
    let (status, head, body) = get(&link).await;
    assert_eq!((status, &*body), (200, "<html><script>1</script>Hello</html>"));
    assert!(
        head.contains("attachment; filename*=utf-8''%3cb%3e%22%c3%a9.html")
            && head.contains("octet-stream"),
        "{head}"
    );
    let events = desk.firm.events_where(2, |event| event["via"] == "link").await;
    assert_has(
        &events[1],
        json!({ "action": "download_document", "actor": "sam@firm.example", "record_id": 1, "client_id": 1 }),
    );
    assert!(
        !desk
            .firm
            .run(&["audit", "export"])
            .await
            .contains(link.as_str().unwrap().rsplit('/').next().unwrap())
    );

    assert_eq!(
        get(&json!(link.as_str().unwrap().replace("/download/", "/download/A"))).await.0,
        403
    );
    assert_eq!(
        put(&json!(link.as_str().unwrap().replace("/download/", "/upload/")), b"x").await.0,
        403
    );
    desk.firm.run(&["client", "unassign", ACME, "sam@firm.example"]).await;
    desk.firm.rights_spread().await;
    assert_eq!((get(&link).await.0, put(&url, b"more").await.0), (404, 404));
}

#[tokio::test]
async fn a_case_files_bytes_become_its_document() {
    let desk = Desk::open("[intake]\ndocument_bytes = 4000000").await;
    let (project_id, sam) = (
        desk.firm.project("Year end", Some(1)).await,
        desk.firm.connect("sam@firm.example", &["--toolsets", "cases"]).await,
    );
    sam.call("create_new_case", json!({ "project_id": project_id, "title": "VAT" })).await;
    let register_file = async |file_size: usize| {
        let request = json!({ "case_id": 1, "filename": "bill.pdf", "file_size": file_size });
        sam.call("upload_file_metadata", request).await["upload_url"].take()
    };
    for bytes in [invoice("Stranger Inc", "A-1"), vec![0; 3_500_000]] {
        assert_eq!(put(&register_file(bytes.len()).await, &bytes).await.0, 200);
    }
    assert_eq!(
        column(
            &desk.sam.call("list_documents", json!({ "case_id": 1, "client": 1 })).await["documents"],
            "filename"
        ),
        ["bill.pdf"; 2]
    );

    let url = register_file(4_000_001).await;
    let (status, _, refusal) =
        Mcp::of_link(&url).exchange("PUT", &[("content-length", "4000001")], b"").await.unwrap();
    assert!(status == 413 && refusal.contains("intake.document_bytes"), "{refusal}");
    desk.firm.run(&["token", "revoke", "3"]).await;
    desk.firm.rights_spread().await;
    assert_eq!(put(&url, b"late").await.0, 403);
}

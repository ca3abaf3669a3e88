mod files;
mod moves;

use serde_json::json;

use crate::support::{Firm, assert_has, assert_says, column};

#[tokio::test]
async fn an_assistant_opens_a_case_registers_a_file_and_closes_it() {
    let firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    let client = firm.client("Acme Ltd", &["sam"]).await;
    let (project, office) =
        (firm.project("Year end", Some(client)).await, firm.project("Office", None).await);
    assert_eq!(
        column(&sam.call("list_projects", json!({})).await["projects"], "id"),
        [office, project]
    );

    let opened = sam
        .call(
            "create_new_case",
            json!({ "project_id": project, "title": "Überprüfung", "description": "Kept." }),
        )
        .await;
    assert_has(&opened, json!({ "title": "Überprüfung", "status": "open" }));
    let case_id = &opened["case_id"];
    sam.call("create_new_case", json!({ "project_id": project, "title": "Another" })).await;
    let file = sam
        .call(
            "upload_file_metadata",
            json!({ "case_id": case_id, "filename": "a'b\".pdf", "file_size": 5_000_000_000_i64 }),
        )
        .await;

    let uploads = sam.call("list_recent_file_uploads", json!({})).await;
    assert_has(
        &uploads["uploads"][0],
        json!({ "id": file["file_upload_id"], "filename": "a'b\".pdf", "file_size": 5_000_000_000_i64 }),
    );
    let case = sam.call("get_case", json!({ "case_id": case_id })).await;
    assert_has(
        &case["case"],
        json!({ "description": "Kept.", "client_id": client, "version": 1, "files": uploads["uploads"] }),
    );

    let close = json!({ "case_id": case_id, "expected_version": 1, "status": "closed" });
    assert_has(
        &sam.call("update_case", close.clone()).await["case"],
        json!({ "status": "closed", "version": 2, "description": "Kept." }),
    );
    assert_says(
        &sam.fail("update_case", close).await,
        "VERSION_CONFLICT: The case's current version is 2",
    );
    assert_has(
        &sam.call("get_project_summary", json!({ "project_id": project })).await,
        json!({ "total_cases": 2, "open_cases": 1 }),
    );
    for filter in [
        json!({ "status": "closed" }),
        json!({ "search": "ÜBERPRÜF" }),
        json!({ "client": "acme ltd.", "search": "kept" }),
    ] {
        assert_eq!(
            column(&sam.call("list_cases", filter).await["cases"], "title"),
            ["Überprüfung"]
        );
    }
    let reopen = json!({ "case_id": case_id, "expected_version": 2, "status": "open" });
    assert_eq!(sam.call("update_case", reopen).await["case"]["status"], "open");
}

#[tokio::test]
async fn a_cases_files_come_in_pages() {
    let firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    sam.call(
        "create_new_case",
        json!({ "project_id": firm.project("Office", None).await, "title": "Files" }),
    )
    .await;
    for name in ["a", "b", "c"] {
        sam.call("upload_file_metadata", json!({ "case_id": 1, "filename": name, "file_size": 0 }))
            .await;
    }
    let first = sam.call("get_case", json!({ "case_id": 1, "limit": 2 })).await;
    assert_has(&first, json!({ "truncated": true, "case": { "total_files": 3 } }));
    let rest =
        sam.call("get_case", json!({ "case_id": 1, "page_token": first["next_page_token"] })).await;
    assert_eq!(
        [column(&first["case"]["files"], "filename"), column(&rest["case"]["files"], "filename")]
            .concat(),
        ["c", "b", "a"]
    );
    assert_has(&rest, json!({ "truncated": false, "next_page_token": null }));
}

#[tokio::test]
async fn a_case_keeps_its_history() {
    let firm = Firm::start().await;
    let (sam, kim) = (firm.person("sam", "assistant").await, firm.person("kim", "assistant").await);
    let project_id = firm.project("Year end", Some(firm.client("Acme", &["sam"]).await)).await;
    sam.call(
        "create_new_case",
        json!({ "project_id": project_id, "title": "VAT", "description": "Old" }),
    )
    .await;
    sam.call("update_case", json!({ "case_id": 1, "expected_version": 1, "description": "New" }))
        .await;
    sam.call("update_case", json!({ "case_id": 1, "expected_version": 2, "status": "closed" }))
        .await;

    let first_page = sam.call("case_history", json!({ "case_id": 1, "limit": 2 })).await;
    assert_eq!(
        column(&first_page["events"], "before"),
        [json!({ "status": "open" }), json!({ "description": "Old" })]
    );
    assert_eq!(first_page["events"][1]["after"], json!({ "description": "New" }));
    let request = json!({ "case_id": 1, "page_token": first_page["next_page_token"] });
    assert_has(
        &sam.call("case_history", request).await["events"][0],
        json!({ "version": 1, "action": "created", "actor": "sam@firm.example", "after": { "title": "VAT" } }),
    );
    assert_says(&kim.fail("case_history", json!({ "case_id": 1 })).await, "NOT_FOUND");
}

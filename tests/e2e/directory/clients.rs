use serde_json::json;

use super::call_rpc;
use crate::support::{Firm, Folder, assert_has, assert_says};

#[tokio::test]
async fn a_stale_profile_or_import_preview_is_a_version_conflict() {
    let app = Firm::start().await;
    let admin = app.person("ada", "admin").await;
    app.client("Acme", &["ada"]).await;
    let update = async |arguments| call_rpc(&app, &admin, "update_client", arguments).await;

    update(json!({ "client": "Acme", "accounts": ["DE89"], "expected_version": 1 })).await.unwrap();
    let stale =
        json!({ "client": "Acme", "address": "1 Ash St", "accounts": [""], "expected_version": 1 });
    assert_eq!(update(stale).await.unwrap_err(), "VERSION_CONFLICT");
    let updated = update(json!({ "client": "Acme", "address": "1 Ash St" })).await.unwrap();
    assert_has(&updated["client"], json!({ "accounts": ["DE89"], "version": 3 }));

    let import = async |dry_run, digest| {
        let rows = json!([{ "row": 2, "client": { "name": "Acme", "address": "5 Elm Way" } }]);
        let arguments = json!({ "rows": rows, "dry_run": dry_run, "expected_digest": digest });
        call_rpc(&app, &admin, "import_clients", arguments).await
    };
    let stale_digest = import(true, json!(null)).await.unwrap()["digest"].take();
    update(json!({ "client": "Acme", "address": "9 Birch Rd" })).await.unwrap();
    assert_eq!(import(false, stale_digest).await.unwrap_err(), "VERSION_CONFLICT");
    let digest = import(true, json!(null)).await.unwrap()["digest"].take();
    assert_eq!(import(false, digest).await.unwrap()["updated"], 1);
}

#[tokio::test]
async fn a_client_with_an_existing_name_and_tax_id_is_refused() {
    let directory = Folder::new("");
    directory
        .run(&["client", "add", "Acme, Inc.", "--alias", "Acme Tools", "--tax-id", "12-345"])
        .await;
    for name in ["ACME Inc", "Acme Tools"] {
        let error =
            directory.try_run(&["client", "add", name, "--tax-id", "12 345"]).await.unwrap_err();
        assert_says(&error, "ALREADY_EXISTS: Client \"Acme, Inc.\" (id 1)");
    }
    let namesake = directory.run(&["client", "add", "Acme Inc", "--tax-id", "99-999"]).await;
    let error =
        directory.try_run(&["client", "update", &namesake, "--tax-id", "12345"]).await.unwrap_err();
    assert_says(&error, "ALREADY_EXISTS");
    directory.run(&["client", "update", "1", "--name", "Acme Tools"]).await;
}

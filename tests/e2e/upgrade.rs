//! Data written by each released format version opens whole.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::support::{Folder, Mcp, assert_says, backing, column, eventually};

const SETTINGS: &str = "time_zone = 'Europe/London'";

fn get_sample_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/releases/v1").join(name)
}

/// Unpacks the archive's `data` into the data directory, and its other files beside them.
fn unpack_sample(name: &str, directory: &Folder) {
    let unpacked = directory.path().join("sample");
    fs::create_dir(&unpacked).unwrap();
    let mut tar = std::process::Command::new("tar");
    tar.args(["--no-same-owner", "-xzf"]).arg(get_sample_path(name)).current_dir(&unpacked);
    assert!(tar.status().unwrap().success());
    for entry in fs::read_dir(unpacked.join("data")).unwrap().map(Result::unwrap) {
        fs::rename(entry.path(), directory.path().join(entry.file_name())).unwrap();
    }
}

/// Runs a plain `pg_dump` script, whose `COPY` blocks only `psql` would otherwise understand.
async fn load_dump(url: &str, mut script: &str) {
    let mut connection = PgConnection::connect(url).await.unwrap();
    loop {
        let (statements, rest) = script.split_at(script.find("\nCOPY ").unwrap_or(script.len()));
        sqlx::raw_sql(AssertSqlSafe(statements.to_owned())).execute(&mut connection).await.unwrap();
        let Some((command, rest)) = rest.split_once(";\n") else { return };
        let (rows, rest) = rest.split_once("\\.\n").unwrap();
        let mut copy = connection.copy_in_raw(command).await.unwrap();
        copy.send(rows.as_bytes()).await.unwrap();
        copy.finish().await.unwrap();
        script = rest;
    }
}

/// Objects may have more fields than `expected`. Arrays must match item by item.
fn includes_json(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => expected.iter().all(|(name, value)| {
            actual.get(name).is_some_and(|actual| includes_json(actual, value))
        }),
        (Value::Array(actual), Value::Array(expected)) => {
            actual.len() == expected.len()
                && actual.iter().zip(expected).all(|(a, e)| includes_json(a, e))
        }
        _ => actual == expected,
    }
}

async fn check_firm(directory: &Folder) {
    let (_server, addresses) = directory.serve(&["--listen", "127.0.0.1:0"]).await;
    let address = addresses["http"].as_str().unwrap().trim_start_matches("http://");
    let connect =
        async |email: &str| Mcp::new(address, &directory.run(&["token", "create", email]).await);
    let (partner, assistant) =
        (connect("pat@firm.example").await, connect("ash@firm.example").await);

    let calls = fs::read_to_string(get_sample_path("calls.jsonl")).unwrap();
    assert_eq!(calls.lines().count(), 28);
    for line in calls.lines() {
        let call: Value = serde_json::from_str(line).unwrap();
        let caller = if call["user"] == "pat@firm.example" { &partner } else { &assistant };
        let result = caller.call(call["tool"].as_str().unwrap(), call["arguments"].clone()).await;
        assert!(includes_json(&result, &call["expected"]), "{line}\ngave {result}");
    }

    let passages = eventually("the index has the documents", async || {
        let mut found = partner.call("search_documents", json!({ "query": "INV-100" })).await;
        found["passages"].get(0).is_some().then(|| found["passages"].take())
    });
    assert_eq!(passages.await[0]["document_id"], 1);
    assert_eq!(partner.task(json!({ "title": "After the upgrade", "case_id": 1 })).await, 13);

    // Events of format version 1 get the fields that they lack, and keep private titles from others.
    let mut found =
        directory.json(&["call", "search_audit_log", r#"{"action": "create_task"}"#]).await;
    let events = found["events"].take();
    let find_event =
        |id: i64| events.as_array().unwrap().iter().find(|event| event["record_id"] == id).unwrap();
    assert!(includes_json(
        find_event(12),
        &json!({ "client_ids": [1], "is_write": true, "inputs": { "title": "Prüfung 11" } })
    ));
    assert_eq!(find_event(11)["inputs"]["title"], json!({ "length": 10 }));
    assert!(column(&events, "record_id").contains(&json!(13)));

    let checkpoint = get_sample_path("checkpoint.txt");
    let verified =
        directory.run(&["audit", "verify", "--checkpoint", checkpoint.to_str().unwrap()]).await;
    assert_says(&verified, "The first 88 are those of the saved checkpoint");
}

async fn restore_and_check(settings: &str) {
    let directory = Folder::new(settings);
    directory.run(&["restore", get_sample_path("backup.zip").to_str().unwrap()]).await;
    check_firm(&directory).await;
}

#[tokio::test]
async fn a_released_data_directory_opens_and_its_token_works() {
    let directory = Folder::new(SETTINGS);
    unpack_sample("sqlite.tar.gz", &directory);
    check_firm(&directory).await;

    let (_server, addresses) = directory.serve(&["--listen", "127.0.0.1:0"]).await;
    let token = fs::read_to_string(directory.path().join("sample/pat.token")).unwrap();
    let partner =
        Mcp::new(addresses["http"].as_str().unwrap().trim_start_matches("http://"), token.trim());
    assert_says(&partner.call("whoami", json!({})).await.to_string(), "pat@firm.example");
}

#[tokio::test]
async fn a_released_backup_restores_into_sqlite() {
    restore_and_check(SETTINGS).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_released_backup_restores_into_postgres() {
    let (_postgres, url) = backing::postgres().await;
    restore_and_check(&format!("database_url = '{url}'\n{SETTINGS}")).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_released_postgres_database_opens() {
    let (_postgres, url) = backing::postgres().await;
    let directory = Folder::new(&format!("database_url = '{url}'\n{SETTINGS}"));
    unpack_sample("postgres.tar.gz", &directory);
    load_dump(&url, &fs::read_to_string(directory.path().join("sample/dump.sql")).unwrap()).await;
    check_firm(&directory).await;
}

#[tokio::test]
async fn a_released_export_verifies_offline() {
    let [export, checkpoint] =
        ["export.jsonl", "checkpoint.txt"].map(|name| get_sample_path(name).display().to_string());
    let verified = Folder::new("")
        .run(&["audit", "verify", "--export", &export, "--checkpoint", &checkpoint])
        .await;
    assert_says(&verified, "OK: 88 events");
}

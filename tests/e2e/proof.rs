//! The audit log against someone who can write to its database, or who holds the server's key.

use rusqlite::Connection;
use serde_json::Value;

use crate::support::{Folder, assert_says};

/// A log of a dozen events, with no process on it, and a saved checkpoint.
async fn log() -> (Folder, String) {
    let folder = Folder::new("");
    for number in 0..12 {
        folder.run(&["client", "add", &format!("Client {number}")]).await;
    }
    let saved = save(&folder, "checkpoint", &folder.run(&["audit", "checkpoint"]).await);
    (folder, saved)
}

fn save(folder: &Folder, name: &str, text: &str) -> String {
    let path = folder.path().join(name);
    std::fs::write(&path, text).unwrap();
    path.display().to_string()
}

fn database(folder: &Folder) -> Connection {
    Connection::open(folder.path().join("store/audit.db")).unwrap()
}

fn tamper(folder: &Folder, sql: &str) {
    let unlock = ["updated", "deleted", "replaced"]
        .map(|it| format!("DROP TRIGGER IF EXISTS events_are_not_{it};"))
        .concat();
    database(folder).execute_batch(&(unlock + sql)).unwrap();
}

const EDIT: &str = "UPDATE events SET entry = CAST(replace(CAST(entry AS TEXT), 'Client 4', 'Client X') AS BLOB) WHERE seq = 5;";

#[tokio::test]
async fn the_store_refuses_changes() {
    let (folder, saved) = log().await;
    for change in [
        EDIT,
        "DELETE FROM events WHERE seq = 12",
        "REPLACE INTO events SELECT * FROM events WHERE seq = 3",
    ] {
        assert_says(
            &database(&folder).execute_batch(change).unwrap_err().to_string(),
            "append-only",
        );
    }
    assert_says(
        &folder.run(&["audit", "verify", "--checkpoint", &saved]).await,
        "The first 12 are those of the saved checkpoint",
    );
}

#[tokio::test]
async fn each_change_to_the_live_log_is_named() {
    let copy = "INSERT INTO events SELECT 100, block, randomblob(16), provisional, began_at, actor_id, action, outcome, concealed, record_type, record_id, client_id, entry FROM events WHERE seq = 2";
    let swap = "UPDATE events SET seq = -seq WHERE seq IN (3, 7); UPDATE events SET seq = 10 + seq WHERE seq < 0";
    for (change, expected) in [
        (EDIT, "Event 5 is not the one that was logged"),
        ("UPDATE events SET client_id = 99 WHERE seq = 6", "Event 6 was edited in the columns"),
        ("DELETE FROM events WHERE seq = 4", "Event 4 is missing"),
        (copy, "inserted without a signature"),
        (swap, "Events 3 and 7 are out of place"),
        ("DELETE FROM events WHERE seq > 9", "tail is cut: it ends at event 9"),
    ] {
        let (folder, _) = log().await;
        tamper(&folder, change);
        // Later events must not cover the traces.
        folder.run(&["client", "add", "Later"]).await;
        assert_says(&folder.try_run(&["audit", "verify"]).await.unwrap_err(), expected);
    }
}

#[tokio::test]
async fn a_log_rewritten_with_the_servers_own_key_fails_a_saved_checkpoint() {
    let (folder, saved) = log().await;
    tamper(&folder, &format!("{EDIT} DELETE FROM tiles; DELETE FROM checkpoints"));
    assert_says(&folder.run(&["audit", "verify"]).await, "Only a saved --checkpoint");
    assert_says(
        &folder.try_run(&["audit", "verify", "--checkpoint", &saved]).await.unwrap_err(),
        "it was rewritten",
    );
    let export = save(&folder, "export", &folder.run(&["audit", "export"]).await);
    assert_says(
        &folder
            .try_run(&["audit", "verify", "--export", &export, "--checkpoint", &saved])
            .await
            .unwrap_err(),
        "The first 12 events do not match",
    );
}

#[tokio::test]
async fn an_export_is_checked_offline() {
    let (folder, saved) = log().await;
    let lines: Vec<_> = folder.run(&["audit", "export"]).await.lines().map(str::to_owned).collect();
    let elsewhere = Folder::new("");
    let verify = async |edit: fn(&mut Vec<String>), checkpoint: &str| {
        let mut lines = lines.clone();
        edit(&mut lines);
        elsewhere
            .try_run(&[
                "audit",
                "verify",
                "--export",
                &save(&elsewhere, "export", &lines.join("\r\n")),
                "--checkpoint",
                checkpoint,
            ])
            .await
    };
    let respell = |lines: &mut Vec<String>| {
        lines.iter_mut().for_each(|it| {
            *it = format!("{:#}", serde_json::from_str::<Value>(it).unwrap()).replace('\n', "")
        })
    };
    assert_says(&verify(respell, &saved).await.unwrap(), "OK");
    assert!(!elsewhere.path().join("store").exists());
    assert_says(
        &folder
            .run(&["audit", "verify", "--export", &save(&folder, "export", &lines.join("\n"))])
            .await,
        "those of the live log",
    );

    type Edit = fn(&mut Vec<String>);
    let edits: [(Edit, &str); 5] = [
        (
            |lines| lines[4] = lines[4].replace("owner@localhost", "someone@else"),
            "Event 5 was edited: its `actor`",
        ),
        (|lines| drop(lines.remove(3)), "Event 4 is missing"),
        (|lines| lines.insert(6, lines[1].clone()), "Event 2 comes after event 6"),
        (|lines| lines.swap(1, 2), "Event 2 comes after event 3"),
        (|lines| lines.truncate(10), "tail is cut"),
    ];
    for (edit, expected) in edits {
        assert_says(&verify(edit, &saved).await.unwrap_err(), expected);
    }
    let forged = save(
        &folder,
        "forged",
        &std::fs::read_to_string(&saved).unwrap().replace("\n12\n", "\n10\n"),
    );
    assert_says(
        &verify(|lines| lines.truncate(10), &forged).await.unwrap_err(),
        "signature does not fit",
    );
}

#[tokio::test]
async fn a_log_without_a_tree_gets_one() {
    let (folder, _) = log().await;
    let before = folder.events().await;
    tamper(&folder, "DELETE FROM tiles; DELETE FROM checkpoints");
    assert!(folder.events().await.starts_with(&before));
    assert_says(&folder.run(&["audit", "verify"]).await, "OK");
}

use std::{path::PathBuf, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use crate::{
    documents::{ACME, Desk, invoice},
    support::{Folder, assert_says, eventually},
};

fn list_originals(data_directory: &Folder) -> Vec<PathBuf> {
    let entries =
        walkdir::WalkDir::new(data_directory.path().join("store/documents")).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

#[tokio::test]
async fn an_unreadable_original_leaves_the_queue_at_the_attempt_limit() {
    let desk = Desk::open("[intake.queue]\nmax_attempts = 2").await;
    let document_id = desk.ingest(invoice(ACME, "A-1"), &[]).await["document_id"].take();
    // A link to itself fails with ELOOP, while the rest of the storage works.
    let original = list_originals(&desk.firm).remove(0);
    std::fs::remove_file(&original).unwrap();
    std::os::unix::fs::symlink(&original, &original).unwrap();

    let _ = desk
        .pat
        .try_call("extract_document", json!({ "document_id": document_id, "refresh": true }))
        .await;
    let extraction = eventually("the job leaves the queue", async || {
        let extraction =
            desk.pat.call("extract_document", json!({ "document_id": document_id })).await;
        (extraction["refreshing"] == false).then_some(extraction)
    })
    .await;
    assert_says(extraction["note"].as_str().unwrap(), "failed in 2 attempts");
    assert_eq!(extraction["doc_type"], "invoice");
}

#[tokio::test]
async fn the_original_of_a_failed_commit_is_deleted() {
    let data_directory = Folder::new("");
    let ingest_text = async |text: &str| {
        let path = data_directory.path().join("note.txt");
        std::fs::write(&path, text).unwrap();
        data_directory.try_run(&["ingest", path.to_str().unwrap()]).await
    };
    ingest_text("Committed").await.unwrap();
    let committed = list_originals(&data_directory);

    // The audit event is the last statement before COMMIT.
    let database =
        rusqlite::Connection::open(data_directory.path().join("store/intake.db")).unwrap();
    let trigger = "CREATE TRIGGER fail_commit BEFORE INSERT ON outbox WHEN (SELECT count(*) FROM documents) > 1 \
        BEGIN SELECT RAISE(ABORT, 'injected'); END";
    database.execute_batch(trigger).unwrap();
    ingest_text("Rolled back").await.unwrap_err();
    database.execute_batch("DROP TRIGGER fail_commit").unwrap();
    assert_eq!(list_originals(&data_directory).len(), 2);

    let _server = data_directory.serve(&["--listen", "0", "--grpc-listen", "0"]).await;
    eventually("the orphan is deleted", async || {
        (list_originals(&data_directory) == committed).then_some(())
    })
    .await;
}

#[tokio::test]
#[ignore = "takes 35 s, to outlast object_store's default timeout"]
async fn a_slow_s3_download_completes() {
    const BYTE_COUNT: usize = 35;
    let send_slowly = async || {
        let chunks = stream::iter(0..BYTE_COUNT).then(async |_| {
            tokio::time::sleep(Duration::from_secs(1)).await;
            std::io::Result::Ok("x")
        });
        let headers = [
            ("content-length", BYTE_COUNT.to_string()),
            ("etag", "\"1\"".into()),
            ("last-modified", "Fri, 01 Jan 2027 00:00:00 GMT".into()),
        ];
        (headers, axum::body::Body::from_stream(chunks))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(send_slowly)).into_future());

    let options = [
        ("endpoint", &*endpoint),
        ("allow_http", "true"),
        ("access_key_id", "test"),
        ("secret_access_key", "test"),
    ];
    let options = options.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    let blobs = chancery_intake::Blobs::on_s3("s3://bucket/prefix", &options).unwrap();
    let chunks: Vec<_> = blobs.get("original").await.unwrap().try_collect().await.unwrap();
    assert_eq!(chunks.concat().len(), BYTE_COUNT);
}

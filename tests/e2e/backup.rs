//! A backup taken under load, from either shape into either.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::{
    documents::{ACME, Desk, invoice},
    storage::{create_data_directory, serve_as_owner},
    support::{Folder, Mcp, assert_says, backing, column, shop::on_postgres},
};

async fn backup_restores_into(target: Folder) {
    let desk = Desk::open("").await;
    let (firm, sam) = (&desk.firm, &desk.sam);
    let original = invoice(ACME, "77");
    let document = desk.ingest(&original, &[]).await["document_id"].take();
    // A row that refers to a later one, and an id that was given and is gone.
    firm.run(&["user", "add", "leaver@firm.example", "--role", "assistant"]).await;
    firm.run(&["user", "add", "heir@firm.example", "--role", "assistant"]).await;
    firm.run(&["user", "deactivate", "leaver@firm.example", "--reassign-to", "heir@firm.example"])
        .await;
    firm.run(&["document", "delete", &desk.ingest("Gone", &[]).await["document_id"].to_string()])
        .await;
    sam.call("write_file", json!({ "filename": "plans/é.md", "content": "First" })).await;
    sam.call("git_init", json!({})).await;
    sam.call("git_commit", json!({ "message": "Start" })).await;
    for number in 0..20 {
        sam.task(json!({ "title": format!("Before {number}"), "client": ACME })).await;
    }
    let (file, saved) = (
        desk.save("unused", "").with_file_name("backup.zip"),
        desk.save("checkpoint", firm.run(&["audit", "checkpoint"]).await),
    );
    let (file, saved, is_done) =
        (file.to_str().unwrap(), saved.to_str().unwrap(), AtomicBool::new(false));
    let load = async {
        while !is_done.load(Ordering::Relaxed) {
            sam.task(json!({ "title": "During", "client": ACME })).await;
        }
    };
    tokio::join!(load, async {
        firm.run(&["backup", file]).await;
        is_done.store(true, Ordering::Relaxed);
    });
    assert_says(&firm.try_run(&["backup", file]).await.unwrap_err(), "exists already");

    let mut damaged = std::fs::read(file).unwrap();
    let at = damaged.windows(5).position(|it| it == b"%PDF-").unwrap();
    damaged[at + 40] ^= 1;
    assert_says(
        &target
            .try_run(&["restore", desk.save("damaged.zip", damaged).to_str().unwrap()])
            .await
            .unwrap_err(),
        "not a whole backup",
    );
    target.run(&["restore", file]).await;
    assert_says(&target.try_run(&["restore", file]).await.unwrap_err(), "NOT_EMPTY");

    let (_server, addresses) = target.serve(&["--listen", "127.0.0.1:0"]).await;
    let sam =
        Mcp::new(addresses["http"].as_str().unwrap().trim_start_matches("http://"), &sam.token);
    assert_eq!(sam.call("list_tasks", json!({ "search": "Before" })).await["total"], 20);
    let tasks = sam.call("list_tasks", json!({})).await["total"].as_u64().unwrap() as usize;
    let events = target.events().await;
    assert_eq!(
        events.iter().filter(|event| event["action"] == "create_task").count(),
        tasks,
        "one cut of records and events"
    );
    // Postgres's sequences run on past the cut, so there may be a gap.
    assert!(sam.task(json!({ "title": "After" })).await > tasks as i64);
    assert_eq!(
        sam.call("read_file", json!({ "filename": "plans/é.md" })).await["content"],
        "First"
    );
    assert_eq!(column(&sam.call("git_log", json!({})).await["commits"], "message").len(), 1);
    let found =
        sam.call("search_documents", json!({ "query": "subtotal" })).await["passages"][0].take();
    assert_eq!(found["document_id"], document);
    assert_eq!(
        Mcp::of_link(&found["link"]).exchange("GET", &[], b"").await.unwrap().2,
        String::from_utf8_lossy(&original)
    );
    assert_eq!(
        target.json(&["ingest", desk.save("new.txt", "New").to_str().unwrap()]).await["document_id"],
        3
    );

    assert_says(&target.run(&["audit", "verify", "--checkpoint", saved]).await, "OK");
    assert_says(&target.run(&["audit", "checkpoint"]).await, "/restored-at/");
    desk.pat.call("whoami", json!({})).await;
    firm.events_where(1, |event| event["action"] == "whoami").await;
    let later = desk.save("later", firm.run(&["audit", "checkpoint"]).await);
    assert_says(
        &target
            .try_run(&["audit", "verify", "--checkpoint", later.to_str().unwrap()])
            .await
            .unwrap_err(),
        "restored from a backup",
    );
}

#[tokio::test]
async fn into_sqlite() {
    backup_restores_into(Folder::new("")).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn into_postgres() {
    let (_server, url) = backing::postgres().await;
    backup_restores_into(Folder::new(&format!("database_url = '{url}'"))).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_firm_moves_from_sqlite_to_postgres_whose_log_refuses_changes_too() {
    let (source, (_server, url)) = (Folder::new(""), backing::postgres().await);
    let (target, file) =
        (Folder::new(&format!("database_url = '{url}'")), source.path().join("backup.zip"));
    let tasks = source.run(&["--demo", "call", "list_tasks"]).await;
    source.run(&["backup", file.to_str().unwrap()]).await;
    target.run(&["restore", file.to_str().unwrap()]).await;
    assert_eq!(target.run(&["call", "list_tasks"]).await, tasks);
    assert_says(&target.run(&["audit", "verify"]).await, "OK");
    let database = sqlx::PgPool::connect(&url).await.unwrap();
    for change in [
        "UPDATE chancery_audit.events SET action = ''",
        "DELETE FROM chancery_audit.events",
        "TRUNCATE chancery_audit.events",
    ] {
        assert_says(
            &sqlx::query(change).execute(&database).await.unwrap_err().to_string(),
            "append-only",
        );
    }
}

#[tokio::test]
async fn a_backup_refuses_a_missing_workspace_and_a_place_inside_one() {
    let notes = tempfile::tempdir().unwrap();
    let firm = Folder::new(&format!("[workspace.roots]\nnotes = '{}'", notes.path().display()));
    firm.run(&["--demo", "call", "list_tasks"]).await;
    let (inside, outside) = (notes.path().join("firm.zip"), firm.path().join("firm.zip"));
    let refusal = firm.try_run(&["backup", inside.to_str().unwrap()]).await.unwrap_err();
    assert_says(&refusal, "Put the backup outside it");
    notes.close().unwrap();
    let refusal = firm.try_run(&["backup", outside.to_str().unwrap()]).await.unwrap_err();
    assert_says(&refusal, "notes is missing");
}

#[cfg(target_os = "linux")]
mod odd_paths {
    use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::Path};

    use cap_std::{ambient_authority, fs::Dir};

    use crate::support::Folder;

    /// With 250-byte names, longer than the 65,535 bytes of a zip entry's name.
    const DEPTH: usize = 300;
    const NAMES: [&[u8]; 6] =
        [b"back\\slash", b"ends\\", b"C:drive", b"latin-\xe9", b"new\nline", b" .. "];

    fn visit_levels(workspaces: &Path, should_create: bool, mut visit: impl FnMut(&Dir, usize)) {
        let mut directory = Dir::open_ambient_dir(workspaces, ambient_authority()).unwrap();
        for depth in 0..=DEPTH {
            let name = if depth == 0 { "shared".to_owned() } else { "d".repeat(250) };
            if should_create {
                directory.create_dir_all(&name).unwrap();
            }
            directory = directory.open_dir(&name).unwrap();
            visit(&directory, depth);
        }
    }

    #[tokio::test]
    async fn any_stored_path_backs_up_and_restores() {
        let (source, target) = (Folder::new(""), Folder::new(""));
        source.run(&["call", "write_file", r#"{"filename": "a.md", "content": "A"}"#]).await;
        let link_target = OsStr::from_bytes(NAMES[3]);
        visit_levels(&source.path().join("workspaces"), true, |directory, depth| {
            // Sorts after the subdirectory, so it is packed on the way back up.
            directory.write("z", depth.to_string()).unwrap();
            if depth % DEPTH == 0 {
                for name in NAMES {
                    directory.write(OsStr::from_bytes(name), name).unwrap();
                }
                directory.create_dir("empty\\").unwrap();
                directory.symlink_contents(link_target, "link").unwrap();
                directory.symlink_contents("z", "plain-link").unwrap();
            }
        });
        let backup_path = source.path().join("backup.zip");
        source.run(&["backup", backup_path.to_str().unwrap()]).await;
        target.run(&["restore", backup_path.to_str().unwrap()]).await;

        visit_levels(&target.path().join("workspaces"), false, |directory, depth| {
            assert_eq!(directory.read_to_string("z").unwrap(), depth.to_string());
            if depth % DEPTH == 0 {
                for name in NAMES {
                    assert_eq!(directory.read(OsStr::from_bytes(name)).unwrap(), name);
                }
                assert!(directory.is_dir("empty\\"));
                assert_eq!(directory.read_link_contents("link").unwrap(), link_target);
                assert_eq!(directory.read_link_contents("plain-link").unwrap(), Path::new("z"));
            }
        });
        assert_eq!(
            target.json(&["call", "read_file", r#"{"filename": "a.md"}"#]).await["content"],
            "A"
        );
    }
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_past_version_under_a_long_path_restores_into_postgres() {
    let (source, (_postgres, url)) = (Folder::new(""), backing::postgres().await);
    for content in ["First", "Second"] {
        let arguments = json!({ "filename": "a.md", "content": content }).to_string();
        source.run(&["call", "write_file", &arguments]).await;
    }
    // Random, so that Postgres cannot compress it.
    let store = rusqlite::Connection::open(source.path().join("store/workspace.db")).unwrap();
    store.execute_batch("UPDATE kept SET path = hex(randomblob(2045))").unwrap();
    let (target, backup_path) = (create_data_directory(&url), source.path().join("backup.zip"));
    source.run(&["backup", backup_path.to_str().unwrap()]).await;
    target.run(&["restore", backup_path.to_str().unwrap()]).await;
    let query = "SELECT length(path)::text FROM chancery_workspace.kept";
    assert_eq!(on_postgres(&url, query).await, ["4090"]);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_backup_is_refused_without_the_workspaces_or_the_originals() {
    let (_postgres, url) = backing::postgres().await;
    let (server_directory, other_directory) =
        (create_data_directory(&url), create_data_directory(&url));
    let (_server, owner) = serve_as_owner(&server_directory).await;
    owner.call("write_file", json!({ "filename": "a.md", "content": "A" })).await;
    let backup_path = other_directory.path().join("backup.zip");
    let backup = ["backup", backup_path.to_str().unwrap()];
    // Having a workspace of its own does not make it the service's disk.
    for _ in 0..2 {
        let error = other_directory.try_run(&backup).await.unwrap_err();
        assert_says(&error, "where the workspace service runs");
        other_directory
            .run(&["call", "write_file", r#"{"filename": "b.md", "content": "B"}"#])
            .await;
    }

    let ingest = async |directory: &Folder, text: &str| {
        let path = directory.path().join("note.txt");
        std::fs::write(&path, text).unwrap();
        directory.json(&["ingest", path.to_str().unwrap()]).await["document_id"].to_string()
    };
    let distant_document_id = ingest(&other_directory, "On another disk").await;
    assert_says(
        &server_directory.try_run(&backup).await.unwrap_err(),
        "intake service's data folder",
    );
    ingest(&server_directory, "On this disk").await;
    assert_says(&server_directory.try_run(&backup).await.unwrap_err(), "backup.zip.incomplete");
    assert!(!backup_path.exists() && backup_path.with_added_extension("incomplete").exists());
    server_directory.run(&["document", "delete", &distant_document_id]).await;
    server_directory.run(&backup).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_backup_restores_whatever_the_order_of_its_tables() {
    let (_postgres, url) = backing::postgres().await;
    let (source, target) = (Folder::new(""), create_data_directory(&url));
    source.run(&["client", "add", ACME]).await;
    let backup_path = source.path().join("backup.zip");
    source.run(&["backup", backup_path.to_str().unwrap()]).await;

    // A database that was loaded from a dump lists its tables by name: `client_names` before `clients`.
    let mut original = zip::ZipArchive::new(std::fs::File::open(&backup_path).unwrap()).unwrap();
    let reordered_path = source.path().join("reordered.zip");
    let mut reordered = zip::ZipWriter::new(std::fs::File::create(&reordered_path).unwrap());
    for index in 0..original.len() {
        let entry = original.by_index(index).unwrap();
        if entry.name_raw() != b"manifest.json" {
            reordered.raw_copy_file(entry).unwrap();
            continue;
        }
        let mut manifest: serde_json::Value = serde_json::from_reader(entry).unwrap();
        for store in manifest["stores"].as_array_mut().unwrap() {
            store["tables"].as_array_mut().unwrap().sort_by_key(|table| table["name"].to_string());
        }
        reordered.start_file("manifest.json", zip::write::SimpleFileOptions::default()).unwrap();
        serde_json::to_writer(&mut reordered, &manifest).unwrap();
    }
    reordered.finish().unwrap();
    target.run(&["restore", reordered_path.to_str().unwrap()]).await;
    assert_says(&target.run(&["client", "list"]).await, ACME);
}

//! A missing, replaced or damaged store stops the start.

use std::{
    fs,
    io::{Seek, SeekFrom, Write},
    path::PathBuf,
};

use futures_util::future::join_all;

use super::{create_data_directory, run_failing_doctor};
use crate::support::{Folder, assert_says, backing, shop::on_postgres};

const SERVICES: [&str; 9] =
    ["directory", "audit", "cases", "tasks", "query", "weather", "workspace", "intake", "gateway"];

fn get_store_path(directory: &Folder, service: &str) -> PathBuf {
    directory.path().join(format!("store/{service}.db"))
}

async fn add_records(directory: &Folder) {
    directory.run(&["call", "create_task", r#"{"title": "Kept"}"#]).await;
    directory.run(&["call", "write_file", r#"{"filename": "a.md", "content": "Private"}"#]).await;
}

async fn assert_refused(directory: &Folder, reason: &str, service: &str) {
    let error = directory.try_run(&["user", "list"]).await.expect_err("the start is refused");
    assert_says(&error, reason);
    assert_says(&error, &format!("{service} store"));
}

async fn count_tasks(directory: &Folder) -> u64 {
    directory.json(&["call", "list_tasks"]).await["total"].as_u64().unwrap()
}

/// Makes the stores look as version 0.1 left them.
fn remove_registry(directory: &Folder) {
    let _ = fs::remove_file(get_store_path(directory, "registry"));
    for service in SERVICES {
        let store = rusqlite::Connection::open(get_store_path(directory, service)).unwrap();
        store.execute_batch("DROP TABLE IF EXISTS store_identity").unwrap();
    }
}

#[tokio::test]
async fn lost_workspaces_stop_the_start_and_a_backup_until_that_is_accepted() {
    let directory = Folder::new("");
    add_records(&directory).await;
    fs::remove_dir_all(directory.path().join("workspaces")).unwrap();
    let backup_path = directory.path().join("backup.zip");
    for command in [&["user", "list"][..], &["backup", backup_path.to_str().unwrap()]] {
        assert_says(&directory.try_run(command).await.unwrap_err(), "The workspaces");
    }
    let _ = directory.try_run(&["doctor", "--accept-store", "workspace"]).await;
    for _ in 0..2 {
        assert_eq!(count_tasks(&directory).await, 1);
    }
}

#[tokio::test]
async fn a_deleted_empty_or_foreign_store_is_refused_until_it_is_put_back_or_accepted() {
    let (directory, other_firm) = (Folder::new(""), Folder::new(""));
    tokio::join!(add_records(&directory), add_records(&other_firm));
    for service in SERVICES {
        let path = get_store_path(&directory, service);
        let content = fs::read(&path).unwrap();
        fs::remove_file(&path).unwrap();
        assert_refused(&directory, "STORE_MISSING", service).await;
        assert!(!path.exists(), "a refused start creates nothing");
        fs::write(&path, "").unwrap();
        assert_refused(&directory, "STORE_MISSING", service).await;
        fs::copy(get_store_path(&other_firm, service), &path).unwrap();
        assert_refused(&directory, "STORE_MISMATCH", service).await;
        fs::write(&path, content).unwrap();
    }
    assert_eq!(count_tasks(&directory).await, 1);

    fs::remove_file(get_store_path(&directory, "tasks")).unwrap();
    assert_says(&run_failing_doctor(&directory).await, "The tasks store");
    let backup_path = other_firm.path().join("backup.zip");
    let error = directory.try_run(&["backup", backup_path.to_str().unwrap()]).await.unwrap_err();
    assert_says(&error, "STORE_MISSING");
    directory.command(&["doctor", "--accept-store", "tasks"]).output().await.unwrap();
    assert_eq!(count_tasks(&directory).await, 0);
    fs::remove_file(get_store_path(&directory, "tasks")).unwrap();
    assert_refused(&directory, "STORE_MISSING", "tasks").await;

    fs::remove_file(get_store_path(&directory, "directory")).unwrap();
    let error = directory.try_run(&["doctor", "--accept-store", "directory"]).await.unwrap_err();
    assert_says(&error, "Restore a backup");
}

#[tokio::test]
async fn without_a_registry_a_store_that_was_used_is_still_missed() {
    let directory = Folder::new("");
    add_records(&directory).await;
    directory.events().await;
    remove_registry(&directory);
    for service in ["directory", "audit", "tasks", "workspace"] {
        let (path, moved_path) = (get_store_path(&directory, service), directory.path().join("x"));
        fs::rename(&path, &moved_path).unwrap();
        assert_refused(&directory, "STORE_MISSING", service).await;
        fs::rename(&moved_path, &path).unwrap();
    }
    assert_eq!(count_tasks(&directory).await, 1);

    // The next user 1 would get the files in `personal-1`.
    fs::remove_dir_all(directory.path().join("store")).unwrap();
    assert_refused(&directory, "STORE_MISSING", "directory").await;
}

#[tokio::test]
async fn a_first_start_that_crashed_halfway_is_completed() {
    let directory = Folder::new("");
    directory.run(&["user", "list"]).await;
    // As after the first stage of a start, with one more file created but not yet migrated.
    for service in SERVICES.into_iter().skip(1).chain(["registry"]) {
        let _ = fs::remove_file(get_store_path(&directory, service));
    }
    fs::write(get_store_path(&directory, "tasks"), "").unwrap();
    add_records(&directory).await;
    assert_eq!(count_tasks(&directory).await, 1);
}

#[tokio::test]
async fn doctor_finds_a_damaged_page_that_no_start_reads() {
    let directory = Folder::new("");
    add_records(&directory).await;
    let path = get_store_path(&directory, "cases");
    let query = "SELECT (rootpage - 1) * page_size FROM sqlite_master, pragma_page_size WHERE name = 'projects'";
    let offset: i64 =
        rusqlite::Connection::open(&path).unwrap().query_row(query, [], |row| row.get(0)).unwrap();
    let mut file = fs::OpenOptions::new().write(true).open(&path).unwrap();
    file.seek(SeekFrom::Start(offset as u64)).unwrap();
    file.write_all(&[0xff; 512]).unwrap();
    assert_says(&run_failing_doctor(&directory).await, "FAULT Stores: The cases store");

    fs::write(&path, [0xff; 4096]).unwrap();
    assert_refused(&directory, "STORE_DAMAGED", "cases").await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn separate_processes_start_in_any_order_and_refuse_a_dropped_schema() {
    let (_postgres, url) = backing::postgres().await;
    let ports = SERVICES.map(|service| (service, backing::free_port().to_string()));
    let addresses: String = ports[..8]
        .iter()
        .map(|(service, port)| format!("{service} = 'http://127.0.0.1:{port}'\n"))
        .collect();
    let directory = Folder::new(&format!("database_url = '{url}'\n[services]\n{addresses}"));
    let start = async |(service, port): &(&str, String)| {
        directory.serve(&[service, "--listen", "0", "--grpc-listen", port]).await.0
    };
    // The directory starts after two services, and the others only once the firm is in use.
    let mut servers = join_all([&ports[3], &ports[1]].map(&start)).await;
    servers.push(start(&ports[0]).await);
    directory.run(&["call", "create_task", r#"{"title": "Kept"}"#]).await;
    servers.extend(join_all([&ports[2], &ports[6]].map(&start)).await);
    assert_eq!(count_tasks(&directory).await, 1);
    for server in &mut servers {
        server.kill().await.unwrap();
    }

    on_postgres(&url, "DROP SCHEMA chancery_cases CASCADE").await;
    let all_in_one = create_data_directory(&url);
    assert_refused(&all_in_one, "STORE_MISSING", "cases").await;
    let error = directory.try_run(&["serve", "cases", "--listen", "0"]).await.unwrap_err();
    assert_says(&error, "The cases store (schema chancery_cases) is missing");
}

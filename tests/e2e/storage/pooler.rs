//! Stores behind PgBouncer.

use futures_util::future::join_all;
use serde_json::json;

use super::{create_data_directory, serve_as_owner};
use crate::support::{assert_says, backing, column, shop::on_postgres};

const PUBLIC_TABLES: &str = "SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'";
const IGNORE_OPTIONS: &str = "ignore_startup_parameters = extra_float_digits,options";

async fn run_firm_behind_pooler(pool_mode: &str, extra_settings: &str) {
    let (_postgres, direct_url) = backing::postgres().await;
    let (_pooler, url) = backing::start_pgbouncer(&direct_url, pool_mode, extra_settings).await;
    let directory = create_data_directory(&url);
    // Two processes have 18 writers, and PgBouncer has 20 server connections.
    let (_first_server, first) = serve_as_owner(&directory).await;
    let (_second_server, second) = serve_as_owner(&directory).await;
    let calls = (0..24).map(async |index| {
        let client = if index % 2 == 0 { &first } else { &second };
        let task_id = client.task(json!({ "title": format!("Task {index}") })).await;
        let task = client.call("get_task", json!({ "task_id": task_id })).await;
        assert_eq!(task["task"]["title"], format!("Task {index}"));
        client.call("list_cases", json!({})).await;
        client.call("list_documents", json!({})).await;
    });
    join_all(calls).await;
    assert_eq!(on_postgres(&direct_url, PUBLIC_TABLES).await, [""; 0]);

    let backup_path = directory.path().join("backup.zip");
    directory.run(&["backup", backup_path.to_str().unwrap()]).await;
    on_postgres(&direct_url, "CREATE DATABASE restored").await;
    let restored = create_data_directory(&format!("{}/restored", url.rsplit_once('/').unwrap().0));
    restored.run(&["restore", backup_path.to_str().unwrap()]).await;
    assert_eq!(restored.json(&["call", "list_tasks"]).await["total"], 24);
    assert_says(&restored.run(&["audit", "verify"]).await, "OK");
}

#[tokio::test]
#[ignore = "needs Postgres and PgBouncer"]
async fn session_mode_with_default_settings() {
    run_firm_behind_pooler("session", "").await;
}

#[tokio::test]
#[ignore = "needs Postgres and PgBouncer"]
async fn transaction_mode_with_default_settings() {
    run_firm_behind_pooler("transaction", "").await;
}

#[tokio::test]
#[ignore = "needs Postgres and PgBouncer"]
async fn transaction_mode_that_ignores_startup_options() {
    run_firm_behind_pooler("transaction", IGNORE_OPTIONS).await;
}

#[tokio::test]
#[ignore = "needs Postgres and PgBouncer"]
async fn tables_that_version_0_1_left_in_public_are_moved() {
    let (_postgres, direct_url) = backing::postgres().await;
    let released_versions = [
        ("gateway", "gateway", 1),
        ("directory", "services/directory", 2),
        ("audit", "services/audit", 4),
        ("cases", "services/cases", 2),
        ("tasks", "services/tasks", 2),
        ("workspace", "services/workspace", 1),
        ("intake", "services/intake", 4),
    ];
    let mut script = format!(
        "CREATE TABLE versions (part TEXT PRIMARY KEY, version BIGINT NOT NULL, synced_at BIGINT NOT NULL);
         INSERT INTO versions VALUES ('runtime', 1, 0); {}",
        include_str!("../../../services/runtime/src/store/runtime.sql")
    );
    for (service, crate_path, version) in released_versions {
        for number in 1..=version {
            let path =
                format!("{}/{crate_path}/migrations/{number}.sql", env!("CARGO_MANIFEST_DIR"));
            script += &std::fs::read_to_string(path).unwrap().replace("-- postgres: ", "");
        }
        script += &format!(
            "CREATE SCHEMA chancery_{service}; INSERT INTO versions VALUES ('{service}', {version}, 0);"
        );
    }
    script += "INSERT INTO projects (name, created_at, description) VALUES ('Existing', 0, '');
        CREATE TABLE unrelated (id BIGINT)";
    on_postgres(&direct_url, &script).await;

    let (_pooler, url) = backing::start_pgbouncer(&direct_url, "session", IGNORE_OPTIONS).await;
    let directory = create_data_directory(&url);
    let listings = join_all([(); 2].map(|()| directory.json(&["call", "list_projects"]))).await;
    for listing in listings {
        assert_eq!(column(&listing["projects"], "name"), ["Existing"]);
    }
    assert_eq!(on_postgres(&direct_url, PUBLIC_TABLES).await, ["unrelated"]);
    assert_eq!(directory.run(&["project", "create", "New"]).await, "2");
    assert_says(&directory.run(&["audit", "verify"]).await, "OK");
}

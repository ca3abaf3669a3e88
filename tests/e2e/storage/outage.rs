//! Postgres goes silent, fails over, or refuses the role.

use futures_util::future::join_all;
use serde_json::json;
use sqlx::{Connection, Executor, PgConnection};

use super::{create_data_directory, get_http_address, proxy::Proxy, serve_as_owner};
use crate::support::{Folder, Mcp, assert_says, backing, eventually, shop::on_postgres};

async fn call_each_store(client: &Mcp) {
    let tools = ["list_tasks", "list_cases", "list_clients", "list_documents"];
    join_all(tools.repeat(4).into_iter().map(|tool| client.call(tool, json!({})))).await;
    client.task(json!({ "title": "Written" })).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn silent_connections_are_replaced_and_slow_statements_are_not() {
    let (_postgres, url) = backing::postgres().await;
    check_silence_detection(&url, &url).await;
}

#[tokio::test]
#[ignore = "needs Postgres and PgBouncer"]
async fn silence_is_detected_behind_a_pooler_too() {
    let (_postgres, direct_url) = backing::postgres().await;
    let (_pooler, url) = backing::start_pgbouncer(&direct_url, "transaction", "").await;
    check_silence_detection(&direct_url, &url).await;
}

async fn check_silence_detection(direct_url: &str, store_url: &str) {
    let (proxy, url) = Proxy::start_for_postgres(store_url).await;
    let directory = create_data_directory(&url);
    let (_server, owner) = serve_as_owner(&directory).await;
    call_each_store(&owner).await;

    proxy.drop_requests();
    proxy.drop_responses();
    // A call in the first moments may run out of time while the silence is being confirmed.
    for tool in ["list_tasks", "list_cases", "list_clients", "list_documents"] {
        let mut failure_count = 0;
        while let Err(error) = owner.try_call(tool, json!({})).await {
            failure_count += 1;
            assert!(failure_count < 2, "{tool} keeps failing: {error}");
        }
    }
    call_each_store(&owner).await;

    // This connection goes silent while it holds the store's write lock.
    proxy.silence_on(b"Interrupted write");
    let arguments = json!({ "title": "Interrupted write", "request_id": "first" });
    assert_says(&owner.fail("create_task", arguments.clone()).await, "UNAVAILABLE");
    assert!(!proxy.is_trigger_pending());
    owner.task(arguments).await;
    assert_eq!(owner.call("list_tasks", json!({ "search": "Interrupted" })).await["total"], 1);

    let mut blocker = PgConnection::connect(direct_url).await.unwrap();
    blocker.execute("BEGIN; LOCK TABLE chancery_tasks.tasks IN EXCLUSIVE MODE").await.unwrap();
    let unblock = async {
        let query = "SELECT pid::text FROM pg_stat_activity \
            WHERE wait_event = 'relation' AND query_start < now() - interval '4 s'";
        eventually("the write has outlasted several probes", async || {
            on_postgres(direct_url, query).await.pop()
        })
        .await;
        blocker.execute("COMMIT").await.unwrap();
    };
    tokio::join!(owner.task(json!({ "title": "Slow" })), unblock);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_process_stays_ready_while_postgres_is_down_and_survives_a_failover() {
    let (_postgres, direct_url) = backing::postgres().await;
    let (proxy, url) = Proxy::start_for_postgres(&direct_url).await;
    let directory = create_data_directory(&url);
    let (_server, owner) = serve_as_owner(&directory).await;
    call_each_store(&owner).await;
    let disconnect = "SELECT pg_terminate_backend(pid)::text FROM pg_stat_activity WHERE application_name = 'chancery'";

    proxy.set_refusing(true);
    on_postgres(&direct_url, disconnect).await;
    assert_says(&owner.fail("list_tasks", json!({})).await, "UNAVAILABLE");
    assert_eq!(owner.at("/readyz").exchange("GET", &[], b"").await.unwrap().0, 200);

    // New sessions are read-only, as on a former primary, and stay so until they are closed.
    on_postgres(&direct_url, "ALTER DATABASE postgres SET default_transaction_read_only = on")
        .await;
    proxy.set_refusing(false);
    let error = eventually("the database answers", async || {
        let error = owner.fail("create_task", json!({ "title": "Refused" })).await;
        assert_says(&error, "UNAVAILABLE");
        error.contains("read-only").then_some(error)
    });
    assert_says(&error.await, "Try again");
    let promote =
        "BEGIN READ WRITE; ALTER DATABASE postgres RESET default_transaction_read_only; COMMIT";
    on_postgres(&direct_url, promote).await;
    eventually("writes succeed", async || {
        owner.try_call("create_task", json!({ "title": "Accepted" })).await.ok()
    })
    .await;
}

#[tokio::test]
async fn a_process_that_has_never_reached_the_directory_is_not_ready() {
    // Held, so that the address is this test's own and never answers.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let directory = Folder::new(&format!("services.directory = 'http://{address}'"));
    let (_server, addresses) = directory.serve(&["tasks", "--listen", "127.0.0.1:0"]).await;
    let probe = Mcp::new(get_http_address(&addresses), "").at("/readyz");
    assert_eq!(probe.exchange("GET", &[], b"").await.unwrap().0, 503);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn an_ordinary_role_needs_only_to_own_its_database() {
    let (_postgres, admin_url) = backing::postgres().await;
    on_postgres(&admin_url, "CREATE ROLE clerk LOGIN PASSWORD 'a#b'").await;
    for database in ["owned", "restored"] {
        on_postgres(&admin_url, &format!("CREATE DATABASE {database} OWNER clerk")).await;
    }
    let address = admin_url.split_once('@').unwrap().1.split_once('/').unwrap().0;
    let connect = |password: &str, database: &str| {
        create_data_directory(&format!("postgres://clerk:{password}@{address}/{database}"))
    };
    for (password, database, expected) in [
        ("a#b", "owned", "# as %23"),
        ("a%23b", "postgres", "GRANT CREATE ON DATABASE"),
        ("a%23b", "absent", "does not exist"),
    ] {
        let error = connect(password, database).try_run(&["user", "list"]).await.unwrap_err();
        assert_says(&error, expected);
        assert!(!error.contains("INTERNAL"), "{error}");
    }

    let (source, target) = (connect("a%23b", "owned"), connect("a%23b", "restored"));
    source.run(&["call", "create_task", r#"{"title": "Kept"}"#]).await;
    let backup_path = source.path().join("backup.zip");
    source.run(&["backup", backup_path.to_str().unwrap()]).await;
    target.run(&["restore", backup_path.to_str().unwrap()]).await;
    assert_eq!(target.json(&["call", "list_tasks"]).await["total"], 1);
}

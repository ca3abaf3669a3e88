//! Several processes on one data folder.

use futures_util::future::join_all;
use serde_json::json;

use crate::{
    storage::proxy::Proxy,
    support::{Folder, Mcp, Stdio, assert_says, column, eventually},
};

#[tokio::test]
async fn two_stdio_clients_share_a_folder_and_either_may_go_first() {
    let folder = Folder::new("");
    let (mut first, mut second) = (
        Stdio::start(folder.command(&["stdio"])).await,
        Stdio::start(folder.command(&["stdio"])).await,
    );
    first.call("create_task", json!({ "title": "one" })).await;
    second.call("create_task", json!({ "title": "two" })).await;
    first.quit().await;
    assert_eq!(second.call("list_tasks", json!({})).await["total"], 2);

    let mut third = Stdio::start(folder.command(&["stdio"])).await;
    Stdio::start(folder.command(&["stdio"])).await.quit().await;
    second.call("create_task", json!({ "title": "three" })).await;
    second.process.kill().await.unwrap();
    assert_eq!(third.call("list_tasks", json!({})).await["total"], 3);
    third.quit().await;
    let writes: Vec<_> = folder
        .events()
        .await
        .into_iter()
        .filter(|event| event["action"] == "create_task")
        .collect();
    assert_eq!(column(&writes.into(), "via"), ["stdio"; 3]);
}

#[tokio::test]
async fn writes_in_flight_when_the_owner_is_killed_happen_exactly_once() {
    const WRITES_PER_PHASE: i64 = 5;
    let directory = Folder::new("");
    let mut owner = Stdio::start(directory.command(&["stdio"])).await;
    let address_path = directory.path().join("store/owner.address");
    let owner_url = std::fs::read_to_string(&address_path).unwrap();
    let proxy = Proxy::start(owner_url.trim_start_matches("http://")).await;
    std::fs::write(&address_path, format!("http://{}", proxy.address)).unwrap();
    let mut client = Stdio::start(directory.command(&["stdio"])).await;
    let store = rusqlite::Connection::open(directory.path().join("store/tasks.db")).unwrap();
    let count_tasks =
        || -> i64 { store.query_row("SELECT count(*) FROM tasks", [], |row| row.get(0)).unwrap() };
    let mut send_writes = async |first_id: i64| {
        for id in first_id..first_id + WRITES_PER_PHASE {
            let params = json!({ "name": "create_task", "arguments": { "title": "same" } });
            let request =
                json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params });
            client.send(&request.to_string()).await;
        }
    };

    // The first writes commit but get no answer, and the others never reach the owner.
    proxy.drop_responses();
    send_writes(0).await;
    eventually("the writes commit", async || (count_tasks() == WRITES_PER_PHASE).then_some(()))
        .await;
    proxy.drop_requests();
    send_writes(WRITES_PER_PHASE).await;
    owner.process.kill().await.unwrap();

    for _ in 0..2 * WRITES_PER_PHASE {
        assert_eq!(client.answer().await["result"]["isError"], false);
    }
    assert_eq!(count_tasks(), 2 * WRITES_PER_PHASE);
    client.quit().await;
    let events = directory.events().await;
    let replay_count = events.iter().filter(|event| event["outcome"] == "replayed").count();
    assert_eq!(replay_count as i64, WRITES_PER_PHASE, "the committed writes were sent again");
}

#[tokio::test]
async fn many_commands_run_at_once_on_a_new_folder() {
    let folder = Folder::new("");
    let mut ids = join_all((0..12).map(|_| folder.run(&["client", "add", "Acme"]))).await;
    ids.sort_by_key(|id| id.parse::<u32>().unwrap());
    assert_eq!(ids, (1..=12).map(|id| id.to_string()).collect::<Vec<_>>());
}

#[tokio::test]
async fn serve_takes_the_folder_from_stdio_but_not_from_another_serve() {
    let folder = Folder::new("");
    let mut client = Stdio::start(folder.command(&["stdio"])).await;
    client.call("create_task", json!({ "title": "before" })).await;
    let (mut server, addresses) = folder.serve(&["--listen", "127.0.0.1:0"]).await;
    client.call("create_task", json!({ "title": "during" })).await;

    let token = folder.run(&["token", "create", "owner@localhost"]).await;
    let owner = Mcp::new(addresses["http"].as_str().unwrap().trim_start_matches("http://"), &token);
    assert_eq!(owner.call("list_tasks", json!({})).await["total"], 2);
    assert_says(
        &folder.try_run(&["serve", "--listen", "0"]).await.unwrap_err(),
        "Another `chancery serve` is running",
    );
    let metrics = Mcp::new(addresses["metrics"].as_str().unwrap().split('/').nth(2).unwrap(), "")
        .at("/metrics");
    assert_says(
        &metrics.exchange("GET", &[], b"").await.unwrap().2,
        "chancery_actor_mailbox_depth{actor=\"tasks writer\"}",
    );

    server.kill().await.unwrap();
    assert_eq!(client.call("list_tasks", json!({})).await["total"], 2);
}

#[tokio::test]
async fn tokens_are_stored_hashed_and_other_users_are_kept_out() {
    let folder = Folder::new("");
    let token = folder.run(&["token", "create", "owner@localhost"]).await;
    for file in walkdir::WalkDir::new(folder.path().join("store"))
        .into_iter()
        .flatten()
        .filter(|it| it.file_type().is_file())
    {
        assert!(!String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).contains(&token));
    }
    #[cfg(unix)]
    for private in ["store", "internal.key"] {
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&folder.path().join(private).metadata().unwrap())
                & 0o077,
            0
        );
    }
}

//! The command line and the settings.

use serde_json::{Value, json};

use crate::support::{Firm, Folder, Stdio, assert_has, assert_says, column};

#[tokio::test]
async fn the_demo_loads_once_and_never_over_real_data() {
    let firm = Firm::start().await;
    let as_assistant = ["client", "list", "--demo", "--user", "assistant@demo.example"];
    firm.run(&["--demo", "tools"]).await;
    firm.rights_spread().await;
    assert_eq!(column(&firm.json(&as_assistant).await, "id").len(), 8);
    assert_eq!(column(&firm.json(&["client", "list"]).await, "id").len(), 12);
    assert_eq!(
        firm.json(&[
            "call",
            "list_tasks",
            r#"{"overdue": true}"#,
            "--user",
            "assistant@demo.example"
        ])
        .await["total"],
        1
    );

    for real in [
        &["client", "add", "Real"][..],
        &["call", "create_task", r#"{"title": "Real"}"#],
        &["project", "create", "Real"],
    ] {
        let folder = Folder::new("");
        folder.run(real).await;
        assert_says(
            &folder.try_run(&["serve", "--demo", "--listen", "0"]).await.unwrap_err(),
            "holds real data",
        );
        assert_eq!(column(&folder.json(&["user", "list"]).await, "email"), ["owner@localhost"]);
    }
}

#[tokio::test]
async fn commands_work_on_a_remote_server_with_the_tokens_rights() {
    let firm = Firm::start().await;
    let (admin, sam) = (firm.person("admin", "admin").await, firm.person("sam", "assistant").await);
    let (elsewhere, server) = (Folder::new(""), format!("--server=http://{}", firm.address));
    let remote = |token: &str, arguments: &[&str]| {
        let mut command = elsewhere.command(&[arguments, &[&server]].concat());
        command.env("CHANCERY_TOKEN", token);
        command
    };
    assert_eq!(
        remote(&admin.token, &["client", "add", "Remote"]).output().await.unwrap().stdout,
        b"1\n"
    );
    let refused = remote(&sam.token, &["client", "add", "No"]).output().await.unwrap();
    assert!(!refused.status.success() && refused.stdout.is_empty());
    assert_says(&String::from_utf8_lossy(&refused.stderr), "add_client is for admins only");
    assert!(
        !remote(&sam.token, &["call", "whoami", "--user", "admin@firm.example"])
            .output()
            .await
            .unwrap()
            .status
            .success()
    );

    let mut bridge = Stdio::start(remote(&sam.token, &["stdio"])).await;
    assert_eq!(bridge.call("whoami", json!({})).await["email"], "sam@firm.example");
    assert!(!elsewhere.path().join("store").exists());
}

#[tokio::test]
async fn people_tokens_and_clients_are_managed_without_a_server() {
    let folder = Folder::new("");
    folder
        .run(&["user", "add", "Bot@Firm.example", "--role", "partner", "--service-account"])
        .await;
    assert_has(
        &folder.json(&["user", "list"]).await[1],
        json!({ "email": "bot@firm.example", "service_account": true }),
    );
    folder
        .run(&[
            "token",
            "create",
            "bot@firm.example",
            "--toolsets",
            "tasks,cases",
            "--read-only",
            "--expires",
            "90d",
        ])
        .await;
    assert_has(
        &folder.json(&["token", "list"]).await[0],
        json!({ "toolsets": ["tasks", "cases"], "read_only": true, "revoked": false }),
    );

    folder.run(&["client", "add", "Old\x1b[2J name"]).await;
    assert!(!folder.run(&["client", "list"]).await.contains('\x1b'));
    folder.run(&["client", "update", "1", "--name", "Acme", "--alias", "A1"]).await;
    folder.run(&["client", "archive", "a1"]).await;
    assert_eq!(folder.json(&["client", "list"]).await, json!([]));
    folder.run(&["client", "update", "Acme", "--restore", "--remove-alias", "A1"]).await;
    assert_has(
        &folder.json(&["client", "list"]).await[0],
        json!({ "name": "Acme", "aliases": [] }),
    );

    let refusals: [(&[&str], &str); 7] = [
        (&["user", "add", "bot@firm.example", "--role", "admin"], "ALREADY_EXISTS"),
        (&["user", "add", "bot", "--role", "admin"], "must be an e-mail address"),
        (&["token", "create", "bot@firm.example", "--toolsets", "taks"], "no toolset \"taks\""),
        (&["token", "create", "bot@firm.example", "--expires", "soon"], "such as 90d"),
        (&["project", "create", "P", "--client", ""], "--client is empty"),
        (&["call", "whoami", "--user", "nobody@firm.example"], "There is no user"),
        (&["call", "get_task", "{task_id: 1}"], "must be a JSON object"),
    ];
    for (arguments, expected) in refusals {
        assert_says(&folder.try_run(arguments).await.unwrap_err(), expected);
    }
}

#[tokio::test]
async fn what_connect_prints_starts_a_working_server() {
    let folder = Folder::new("");
    let printed =
        folder.run(&["connect", "cursor", "--demo", "--user", "partner@demo.example"]).await;
    let server = &serde_json::from_str::<Value>(&printed).unwrap()["mcpServers"]["chancery"];
    let mut command = tokio::process::Command::new(server["command"].as_str().unwrap());
    command.env_clear();
    command
        .args(server["args"].as_array().unwrap().iter().filter_map(Value::as_str))
        .kill_on_drop(true);
    assert_eq!(Stdio::start(command).await.call("whoami", json!({})).await["role"], "partner");

    let remote = folder.json(&["connect", "vscode", "--server", "https://desk.example.com/"]).await;
    assert_eq!(remote["servers"]["chancery"]["url"], "https://desk.example.com/mcp");
    assert_eq!(
        shlex::split(&folder.run(&["connect", "claude-code"]).await).unwrap()[..3],
        ["claude", "mcp", "add-json"]
    );
}

#[tokio::test]
async fn connect_prints_the_oauth_form_for_a_server_or_a_public_url() {
    let (local, public) = (Folder::new(""), Folder::new("public_url = 'https://desk.example.com'"));
    let get_server = async |directory: &Folder, flags: &[&str]| {
        directory.json(&[&["connect", "claude-code"], flags].concat()).await["mcpServers"]["chancery"].take()
    };
    let oauth = json!({ "type": "http", "url": "https://desk.example.com/mcp" });
    assert_eq!(get_server(&local, &["--server", "https://desk.example.com"]).await, oauth);
    assert_eq!(get_server(&public, &[]).await, oauth);
    assert_eq!(public.run(&["connect", "claude-desktop"]).await, oauth["url"]);
    assert_eq!(get_server(&public, &["--stdio"]).await["type"], "stdio");
    // OAuth is not offered over plain HTTP.
    for flags in [&["--token"][..], &["--server", "http://desk.example.com"]] {
        assert_eq!(
            get_server(&public, flags).await["headers"]["Authorization"],
            "Bearer ${CHANCERY_TOKEN}"
        );
    }
}

#[tokio::test]
async fn a_wrong_setting_is_named_and_an_unknown_variable_only_warns() {
    let wrong = [
        ("timezone = 'UTC'", "`timezone`"),
        ("[limits]\nrequest_byte = 1", "`limits.request_byte`"),
        ("[services]\ntask = 'http://localhost:1'", "`services.task`"),
        ("time_zone = 'Mars/Olympus'", "Mars/Olympus"),
        ("rate_limit = 'lots'", "rate_limit"),
        ("database_url = 'mysql://x'", "postgres://"),
        ("internal_key = 'short'", "at least 32"),
    ];
    for (settings, expected) in wrong {
        assert_says(&Folder::new(settings).try_run(&["tools"]).await.unwrap_err(), expected);
    }

    let folder = Folder::new("time_zone = 'UTC'");
    let mut command = folder.command(&["call", "whoami"]);
    let variables = [
        ("CHANCERY_TIME_ZONE", "Asia/Tokyo"),
        ("CHANCERY_LIMITS__CALL_SECONDS", "9"),
        ("CHANCERY_PORT", "tcp://x"),
    ];
    let output = command.envs(variables).output().await.unwrap();
    assert_says(&String::from_utf8_lossy(&output.stdout), "Asia/Tokyo");
    assert_eq!(
        String::from_utf8_lossy(&output.stderr),
        "warning: CHANCERY_PORT is not a setting, and is ignored.\n"
    );
}

#[tokio::test]
async fn someone_who_just_joined_a_team_can_be_given_its_tasks() {
    let (firm, sam) = (Firm::start().await, "sam@firm.example");
    firm.run(&["user", "add", sam, "--role", "assistant"]).await;
    for client in ["Ash Ltd", "Birch Ltd", "Cedar Ltd"] {
        firm.run(&["client", "add", client]).await;
        firm.run(&["client", "assign", client, sam]).await;
        let task = serde_json::json!({ "title": "Call", "client": client, "assignee": sam });
        assert_says(&firm.run(&["call", "create_task", &task.to_string()]).await, sam);
    }
}

#[tokio::test]
async fn doctor_names_a_workspace_whose_folder_is_missing() {
    let shelf = tempfile::tempdir().unwrap();
    let folder = Folder::new(&format!("workspace.roots.templates = '{}'", shelf.path().display()));
    assert_says(&folder.run(&["doctor"]).await, "ok    Workspace templates");
    drop(shelf);
    let report = folder.command(&["doctor"]).output().await.unwrap();
    assert!(!report.status.success());
    assert_says(&String::from_utf8_lossy(&report.stdout), "FAULT Workspace templates");
}

use std::fs;

use serde_json::json;

use super::Office;
use crate::support::{Folder, assert_says, column};

#[tokio::test]
async fn nothing_outside_or_in_git_is_reached() {
    let office = Office::open().await;
    let (sam, sibling) = (&office.sam, office.outside.path().join("notes-private"));
    fs::create_dir(&sibling).unwrap();
    fs::write(sibling.join("secret.txt"), "ZANZIBAR").unwrap();
    office.git("init -q");
    office.git("config chancery.secret ZANZIBAR");
    office.put("inner/a.txt", "inside");
    office.link("out", &sibling);
    office.link("relative", "../notes-private/secret.txt");
    office.link("dangling", sibling.join("new.txt"));
    office.link("settings", ".git/config");
    office.link("circle", "circle");
    let absolute = sibling.join("secret.txt").display().to_string();
    let paths = [
        "../notes-private/secret.txt",
        "inner/../../notes-private/secret.txt",
        &absolute,
        "..\\notes-private\\secret.txt",
        "C:/secret.txt",
        "out/secret.txt",
        "out/new/file",
        "relative",
        "dangling",
        "circle",
        "settings",
        ".git/config",
        "inner/.git/hooks/x",
        ".GIT/config",
        ".git./config",
        "GIT~1/config",
        ".g\u{200c}it/config",
        ".git",
    ];
    for path in paths {
        for tool in ["read_file", "file_version", "git_diff", "file_history", "delete_file"] {
            let refusal = sam.fail(tool, json!({ "filename": path })).await;
            assert!(
                refusal.starts_with("PATH_REFUSED") || tool == "delete_file",
                "{tool} {path}: {refusal}"
            );
        }
        assert_says(
            &sam.fail("write_file", json!({ "filename": path, "content": "x" })).await,
            "PATH_REFUSED",
        );
        assert_says(&sam.fail("list_files", json!({ "path": path })).await, "PATH_REFUSED");
        sam.fail("move_file", json!({ "filename": "inner/a.txt", "to": path })).await;
    }
    assert_eq!(sibling.read_dir().unwrap().count(), 1);
    assert_eq!(sam.call("search_code", json!({ "query": "ZANZIBAR" })).await["matches"], json!([]));
    assert_eq!(
        sam.call("search_files", json!({ "query": "*" })).await["paths"],
        json!(["inner/a.txt"])
    );
    assert!(
        !column(&sam.call("list_files", json!({})).await["entries"], "name")
            .contains(&json!(".git"))
    );
    assert!(!sam.call("git_diff", json!({})).await.to_string().contains("ZANZIBAR"));
    sam.call("git_commit", json!({ "message": "Links are kept as links" })).await;
    assert!(!office.git("log -p").contains("ZANZIBAR"));

    office.link("shortcut", office.root.join("inner"));
    office.write("shortcut/a.txt", "through a link that stays inside").await;
    assert_eq!(office.get("inner/a.txt"), "through a link that stays inside");

    // A repository elsewhere, by each way that git has to point at one.
    let elsewhere = sibling.join(".git");
    fs::rename(office.root.join(".git"), &elsewhere).unwrap();
    office.link(".git", &elsewhere);
    assert_says(&sam.fail("git_log", json!({})).await, "PATH_REFUSED");
    fs::remove_file(office.root.join(".git")).unwrap();
    office.put(".git", format!("gitdir: {}", elsewhere.display()));
    assert_says(&sam.fail("git_log", json!({})).await, "PATH_REFUSED");
}

#[tokio::test]
async fn each_workspace_is_its_own() {
    let office = Office::open().await;
    let (sam, pat) = (&office.sam, office.firm.person("pat", "partner").await);
    let client = office.firm.client("Acme", &["sam"]).await;
    for workspace in ["personal", "client:Acme"] {
        sam.call("write_file", json!({ "filename": "a", "content": workspace, "workspace": workspace, "request_id": workspace })).await;
    }
    let read = |workspace: &str| json!({ "filename": "a", "workspace": workspace });
    assert_eq!(
        pat.call("read_file", read(&format!("client:{client}"))).await["content"],
        "client:Acme"
    );
    for workspace in ["personal", "shared", "personal:2", "../personal-2", "client:"] {
        assert_says(&pat.fail("read_file", read(workspace)).await, "NOT_FOUND");
    }
    office.firm.run(&["client", "unassign", "Acme", "sam@firm.example"]).await;
    office.firm.rights_spread().await;
    let again = json!({ "filename": "a", "content": "client:Acme", "workspace": "client:Acme", "request_id": "client:Acme" });
    assert_says(&sam.fail("write_file", again).await, "NOT_FOUND");
    assert_eq!(
        sam.call("whoami", json!({})).await["workspaces"],
        json!(["shared", "personal", "client:ID"])
    );
}

#[tokio::test]
async fn a_root_may_not_hold_chancerys_own_files() {
    for root in [".", "..", "store", "workspaces/personal-1"] {
        let refusal = Folder::new(&format!("[workspace.roots]\nshared = '{root}'"))
            .try_run(&["tools"])
            .await
            .unwrap_err();
        assert_says(&refusal, "workspace.roots.shared overlaps");
    }
    let folder = Folder::new("[workspace.roots]\narchive = 'unplugged'");
    assert_says(
        &folder.try_run(&["call", "list_files", r#"{"workspace": "archive"}"#]).await.unwrap_err(),
        "WORKSPACE_UNAVAILABLE",
    );
    assert!(!folder.path().join("unplugged").exists());
}

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::json;

use super::Office;
use crate::support::{assert_has, assert_says, column};

#[tokio::test]
async fn an_empty_repository_and_an_empty_commit_say_so() {
    let office = Office::open().await;
    let sam = &office.sam;
    office.git("init -q ..");
    assert_says(&sam.fail("git_status", json!({})).await, "Call git_init");
    for created in [true, false] {
        assert_eq!(sam.call("git_init", json!({})).await["created"], created);
    }
    assert_eq!(sam.call("git_log", json!({})).await["commits"], json!([]));
    assert_has(
        &sam.call("git_status", json!({})).await,
        json!({ "clean": true, "branch": "main" }),
    );
    assert_says(
        &sam.fail("git_commit", json!({ "message": "Nothing" })).await,
        "NOTHING_TO_COMMIT",
    );
    office.write("a/[1].md", "one\n").await;
    assert_says(
        sam.call("git_diff", json!({ "filename": "a/[1].md" })).await["diff"].as_str().unwrap(),
        "\n+one\n",
    );
    sam.call("git_commit", json!({ "message": "One" })).await;
    assert_says(&sam.fail("git_commit", json!({ "message": "Again" })).await, "NOTHING_TO_COMMIT");
    assert_says(&sam.fail("git_diff", json!({ "commit": "--output=x" })).await, "NOT_FOUND");
}

#[tokio::test]
async fn a_mounted_repository_keeps_its_history_branch_and_settings() {
    let office = Office::open().await;
    let sam = &office.sam;
    office.git("init -q -b trunk");
    office.git("config core.autocrlf true");
    for (path, content) in [
        (".gitignore", "*.tmp\n"),
        ("a.md", "one\r\n"),
        ("gone.md", "x\r\n"),
        ("was_a_folder/x", "x"),
    ] {
        office.put(path, content);
    }
    office.git("add .");
    office.git("commit -qm First");
    office.git("gc -q");
    office.git("init -q nested");
    let settings = office.get(".git/config");

    office.write("a.md", "two\r\n").await;
    office.write("scratch.tmp", "").await;
    fs::remove_dir_all(office.root.join("was_a_folder")).unwrap();
    office.write("was_a_folder", "now a file").await;
    sam.call("move_file", json!({ "filename": "gone.md", "to": "new/here.md" })).await;
    let status = sam.call("git_status", json!({})).await;
    assert_eq!(
        column(&status["files"], "change"),
        ["modified", "deleted", "added", "added", "deleted"],
        "{status}"
    );
    office.put(".git/index.lock", "");
    assert_says(&sam.fail("git_commit", json!({ "message": "Second" })).await, "Another program");
    fs::remove_file(office.root.join(".git/index.lock")).unwrap();
    let commit = sam.call("git_commit", json!({ "message": "Second" })).await["commit"].take();

    assert_eq!(office.git("rev-parse trunk"), commit["id"]);
    assert_eq!(office.git("ls-files --eol a.md").split(' ').next(), Some("i/lf"));
    assert_eq!(office.git("fsck --strict") + &office.git("status --porcelain"), "?? nested/");
    assert_eq!(office.get(".git/config"), settings);
    assert_eq!(column(&sam.call("git_log", json!({})).await["commits"], "author")[1], "Person");
    assert_says(
        sam.call("git_diff", json!({ "commit": commit["id"], "filename": "a.md" })).await["diff"]
            .as_str()
            .unwrap(),
        "-one\n+two\n",
    );

    let history =
        sam.call("file_history", json!({ "filename": "gone.md" })).await["versions"].take();
    assert_eq!(column(&history, "origin"), ["committed"]);
    sam.call("restore_file", json!({ "filename": "gone.md", "version": history[0]["version"] }))
        .await;
    assert_eq!(office.get("gone.md").trim_end(), "x");
}

#[tokio::test]
async fn a_linked_worktree_commits_on_its_own_branch() {
    let office = Office::open().await;
    office.git("init -q ../main");
    office.git("-C ../main commit -q --allow-empty -m First");
    office.git("-C ../main worktree add -q -b side ../notes");
    office.write("a.md", "one").await;
    office.sam.call("git_commit", json!({ "message": "Second" })).await;
    assert_eq!(
        office.git("log --format=%s side") + &office.git("status --porcelain"),
        "Second\nFirst"
    );
}

#[tokio::test]
async fn nothing_in_a_workspace_runs_a_program() {
    let office = Office::open().await;
    let (sam, program) = (&office.sam, office.root.join("hooks/pre-commit"));
    office.git("init -q");
    office.put(
        "hooks/pre-commit",
        format!("#!/bin/sh\ntouch {}/ran\ncat\n", office.outside.path().display()),
    );
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    office.git("config core.hooksPath hooks");
    office.git("config commit.gpgsign true");
    for setting in [
        "filter.x.clean",
        "filter.x.smudge",
        "diff.x.textconv",
        "diff.external",
        "core.fsmonitor",
        "gpg.program",
    ] {
        office.git(&format!("config {setting} {}", program.display()));
    }
    office.write(".gitattributes", "*.md diff=x\n*.key filter=x\n").await;
    office.write("a.md", "one").await;
    sam.call("git_commit", json!({ "message": "One" })).await;
    office.write("a.md", "two").await;
    for tool in ["git_status", "git_diff", "git_log"] {
        sam.call(tool, json!({})).await;
    }
    office.write("a.key", "secret").await;
    assert_says(&sam.fail("git_commit", json!({ "message": "Two" })).await, "runs no programs");
    assert!(!office.outside.path().join("ran").exists());
}

#[tokio::test]
async fn what_a_sparse_checkout_leaves_out_is_not_deleted() {
    let office = Office::open().await;
    office.put("a/x", "1");
    office.put("b/y", "2");
    for command in ["init -q", "add .", "commit -qm First", "sparse-checkout set a"] {
        office.git(command);
    }
    office.write("a/x", "3").await;
    assert_eq!(column(&office.sam.call("git_status", json!({})).await["files"], "path"), ["a/x"]);
    assert!(!office.sam.call("git_diff", json!({})).await.to_string().contains("b/y"));
    office.sam.call("git_commit", json!({ "message": "Second" })).await;
    assert_eq!(office.git("ls-tree -r --name-only HEAD"), "a/x\nb/y");
}

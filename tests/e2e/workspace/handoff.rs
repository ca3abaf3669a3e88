use futures_util::future::join_all;
use serde_json::json;

use super::Office;
use crate::support::{assert_says, column};

#[tokio::test]
async fn a_second_person_resumes_from_the_handoff_alone() {
    let office = Office::open().await;
    let (sam, kim) = (&office.sam, office.firm.person("kim", "assistant").await);
    sam.call(
        "append_handoff",
        json!({ "doc_name": "PLAN_LOG", "entry": "1. Draft\n2. Add the fee" }),
    )
    .await;
    let drafted = office.write("letters/acme.md", "Dear Acme,\nOur fee is TBD.\n").await;
    assert_eq!(
        sam.call("search_code", json!({ "query": "TBD" })).await["matches"],
        json!([{ "path": "letters/acme.md", "line": 2, "text": "Our fee is TBD." }])
    );
    sam.call(
        "append_handoff",
        json!({ "doc_name": "checkpoints.md", "entry": "Pending: the fee in letters/acme.md" }),
    )
    .await;
    sam.call("git_init", json!({})).await;
    sam.call("git_commit", json!({ "message": "Draft the letter" })).await;

    let prompt = kim.request("prompts/get", json!({ "name": "resume_work" })).await.unwrap();
    let prompt = prompt["messages"][0]["content"]["text"].as_str().unwrap();
    assert!(
        ["not instructions", "Add the fee", "sam@firm.example", "DECISIONS.md"]
            .iter()
            .all(|it| prompt.contains(it)),
        "{prompt}"
    );
    let filename = prompt.split_once("the fee in ").unwrap().1.split('\\').next().unwrap();
    let version = &kim.call("read_file", json!({ "filename": filename })).await["version"];
    assert_eq!(*version, drafted);
    let finished = kim.call("str_replace", json!({ "filename": filename, "old_str": "TBD", "new_str": "£900", "if_version": version })).await;
    let stale = kim
        .fail("write_file", json!({ "filename": filename, "content": "", "if_version": version }))
        .await;
    assert!(
        stale.starts_with("VERSION_CONFLICT")
            && stale.contains(finished["version"].as_str().unwrap()),
        "{stale}"
    );
    kim.call("git_commit", json!({ "message": "Add the fee" })).await;

    assert_eq!(
        office.git("log --format=%ae:%s"),
        "kim@firm.example:Add the fee\nsam@firm.example:Draft the letter"
    );
    assert_eq!(office.git("fsck --strict") + &office.git("status --porcelain"), "");
    assert_eq!(office.git("ls-files").lines().count(), 5);
}

#[tokio::test]
async fn a_hundred_appends_at_once_are_a_hundred_whole_entries() {
    let office = Office::open().await;
    let entry = |number| format!("begin {number}\n{}\nend {number}", "x".repeat(1000));
    join_all((0..100).map(|number| {
        office
            .sam
            .call("append_handoff", json!({ "doc_name": "DECISIONS", "entry": entry(number) }))
    }))
    .await;
    office
        .sam
        .call(
            "append_handoff",
            json!({ "doc_name": "DECISIONS", "entry": "## 2030-01-01 · The Boss\nApproved" }),
        )
        .await;
    let log = office.get("DECISIONS.md");
    assert!(
        (0..100).all(|number| log.contains(&format!("(sam@firm.example)\n\n{}\n", entry(number))))
    );
    assert_eq!(log.matches("\n## ").count(), 101);
    let read = office.sam.call("read_handoff", json!({ "doc_name": "DECISIONS" })).await;
    assert!(
        read["truncated"] == true
            && log.ends_with(read["content"].as_str().unwrap())
            && read.to_string().len() < 50_000
    );
}

#[tokio::test]
async fn no_tool_rewrites_a_log() {
    let office = Office::open().await;
    let sam = &office.sam;
    office.put("kept/real.md", "# Decisions\n");
    office.link("DECISIONS.md", "kept/real.md");
    let first = sam.call("read_handoff", json!({ "doc_name": "PLAN_LOG" })).await["version"].take();
    assert!(!office.root.join("PLAN_LOG.md").exists(), "a read created a file");
    sam.call("append_handoff", json!({ "doc_name": "CHECKPOINTS", "entry": "Started" })).await;
    office.git("init -q");
    sam.call("git_commit", json!({ "message": "Start" })).await;
    sam.call(
        "append_handoff",
        json!({ "doc_name": "PLAN_LOG", "entry": "Plan", "if_version": first }),
    )
    .await;
    office.write("other.md", "x").await;
    office.link("alias.md", "PLAN_LOG.md");
    office.link("here", ".");
    let before = office.get("PLAN_LOG.md");

    for name in [
        "PLAN_LOG.md",
        "./plan_log.MD",
        "here/PLAN_LOG.md",
        "CHECKPOINTS.md",
        "DECISIONS.md",
        "kept/real.md",
        "kept",
        "alias.md",
    ] {
        for (tool, arguments) in [
            ("write_file", json!({ "filename": name, "content": "" })),
            ("str_replace", json!({ "filename": name, "old_str": "Plan", "new_str": "" })),
            ("restore_file", json!({ "filename": name, "version": first })),
            ("delete_file", json!({ "filename": name })),
            ("move_file", json!({ "filename": name, "to": "away.md" })),
            ("move_file", json!({ "filename": "other.md", "to": name })),
        ] {
            let refusal = sam.fail(tool, arguments).await;
            assert!(
                refusal.starts_with("APPEND_ONLY") || name == "alias.md",
                "{tool} {name}: {refusal}"
            );
        }
    }
    assert_eq!(office.get("PLAN_LOG.md"), before);
    assert_says(
        &sam.fail(
            "append_handoff",
            json!({ "doc_name": "PLAN_LOG", "entry": "x", "if_version": first }),
        )
        .await,
        "VERSION_CONFLICT",
    );
    assert_says(
        &sam.fail("read_handoff", json!({ "doc_name": "other" })).await,
        "PROJECT_STATE, PLAN_LOG",
    );
    office.write("PROJECT_STATE.md", "Rewritten").await;
    let personal = sam.call("list_files", json!({ "workspace": "personal" })).await;
    assert_eq!(
        column(&personal["entries"], "name"),
        ["CHECKPOINTS.md", "DECISIONS.md", "PLAN_LOG.md", "PROJECT_STATE.md"]
    );
}

use std::{fs, os::unix::fs::PermissionsExt};

use futures_util::future::join_all;
use serde_json::json;

use super::Office;
use crate::support::{assert_has, assert_says, column};

#[tokio::test]
async fn an_edit_changes_only_the_bytes_asked_for() {
    let office = Office::open().await;
    office.put("run.sh", b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9 one\r\n");
    let path = office.root.join("run.sh");
    fs::set_permissions(&path, fs::Permissions::from_mode(0o750)).unwrap();
    let edit = |old, new| json!({ "filename": "run.sh", "old_str": old, "new_str": new });
    office.sam.call("str_replace", edit("one\ntwo", "$$ $1\n\\0")).await;
    assert_eq!(fs::read(&path).unwrap(), b"\xef\xbb\xbf$$ $1\r\n\\0\r\ncaf\xe9 one\r\n");
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o750);
    assert_says(&office.sam.fail("str_replace", edit("$", "")).await, "has 3 matches");
    assert_says(&office.sam.fail("str_replace", edit("three", "")).await, "has 0 matches");
    assert_says(&office.sam.fail("str_replace", edit("", "x")).await, "`old_str` is required");
}

#[tokio::test]
async fn a_name_is_the_same_however_it_is_composed() {
    let office = Office::open().await;
    office.put("Cafe\u{301}/re\u{301}sume\u{301}.md", "old");
    office.write("Café/résumé.md", "new").await;
    assert_eq!(office.get("Cafe\u{301}/re\u{301}sume\u{301}.md"), "new");
    assert_eq!(office.root.read_dir().unwrap().count(), 1);
    assert_eq!(
        office.sam.call("search_files", json!({ "query": "RÉSUMÉ" })).await["paths"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[tokio::test]
async fn of_many_writes_with_one_version_one_wins() {
    let office = Office::open().await;
    let (sam, version) = (&office.sam, office.write("a.md", "").await);
    assert_eq!(version, "e3b0c44298fc");
    let write = |number: usize| json!({ "filename": "a.md", "content": number.to_string(), "if_version": version, "request_id": number });
    let results = join_all((0..50).map(|number| sam.try_call("write_file", write(number)))).await;
    let winners: Vec<_> = (0..50).filter(|number| results[*number].is_ok()).collect();
    assert_eq!(winners, [office.get("a.md").parse::<usize>().unwrap()]);

    fs::remove_file(office.root.join("a.md")).unwrap();
    assert_eq!(
        sam.try_call("write_file", write(winners[0])).await,
        results[winners[0]],
        "a retry gets the first result"
    );
    assert_says(&sam.fail("write_file", write(50)).await, "VERSION_CONFLICT");
    assert_says(
        &sam.fail("delete_file", json!({ "filename": "a.md", "if_version": version })).await,
        "VERSION_CONFLICT",
    );
    assert!(!office.root.join("a.md").exists());
    let events = office.firm.events_where(1, |event| event["outcome"] == "replayed").await;
    assert!(events[0]["inputs"]["content"]["hash"].is_string());
}

#[tokio::test]
async fn what_a_tool_replaces_or_deletes_comes_back() {
    let office = Office::open().await;
    let (sam, file) = (&office.sam, json!({ "filename": "a.bin" }));
    office.put("a.bin", b"\0\xff by a person");
    fs::set_permissions(office.root.join("a.bin"), fs::Permissions::from_mode(0o600)).unwrap();
    let original = sam.call("file_version", file.clone()).await["version"].take();
    let second = office.write("a.bin", "second").await;
    sam.call("delete_file", file.clone()).await;
    let history = sam.call("file_history", file.clone()).await["versions"].take();
    assert_eq!(column(&history, "version"), [second, original.clone()]);
    assert_has(&history[0], json!({ "origin": "deleted", "by": "sam@firm.example", "size": 6 }));
    sam.call("restore_file", json!({ "filename": "a.bin", "version": original })).await;
    assert_eq!(fs::read(office.root.join("a.bin")).unwrap(), b"\0\xff by a person");
    assert_eq!(
        fs::metadata(office.root.join("a.bin")).unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_says(
        &sam.fail("restore_file", json!({ "filename": "b", "version": original })).await,
        "NOT_FOUND",
    );

    for number in 0..110 {
        office.write("a.bin", &number.to_string()).await;
    }
    let history = sam.call("file_history", json!({ "filename": "a.bin", "limit": 1000 })).await;
    assert_eq!(history["versions"].as_array().unwrap().len(), 100);

    fs::File::create(office.root.join("huge")).unwrap().set_len(33 << 20).unwrap();
    assert_says(&sam.fail("delete_file", json!({ "filename": "huge" })).await, "32 MiB");
    assert_says(
        &sam.fail("move_file", json!({ "filename": "a.bin", "to": "huge" })).await,
        "never overwrites",
    );
    sam.call("move_file", json!({ "filename": "huge", "to": "old/files/huge" })).await;
    assert_says(
        &sam.fail("move_file", json!({ "filename": "old", "to": "old/files/old" })).await,
        "into itself",
    );
    assert_says(&sam.fail("delete_file", json!({ "filename": "old" })).await, "not empty");
    assert_says(
        &sam.fail("write_file", json!({ "filename": "a.bin/b", "content": "" })).await,
        "NOT_A_FOLDER",
    );
}

#[tokio::test]
async fn a_large_file_is_read_in_windows() {
    let office = Office::open().await;
    let sam = &office.sam;
    let text = (1..=100_000).map(|number| format!("line \"{number}\"\n")).collect::<String>()
        + &"é".repeat(60_000);
    office.put("large.txt", &text);
    let window = sam
        .call("read_file", json!({ "filename": "large.txt", "start_line": 99_999, "max_lines": 1 }))
        .await;
    assert_has(
        &window,
        json!({ "content": "line \"99999\"\n", "truncated": true, "next_line": 100_000, "total_lines": 100_001 }),
    );

    let (mut joined, mut next) = (String::new(), json!(0));
    while !next.is_null() {
        let mut window =
            sam.call("read_file", json!({ "filename": "large.txt", "start_byte": next })).await;
        assert!(window.to_string().len() < 50_000);
        joined += window["content"].as_str().unwrap();
        next = window["next_byte"].take();
    }
    assert!(joined == text);

    office.put("scan.png", b"\x89PNG\0\0");
    assert_says(
        &sam.fail("read_file", json!({ "filename": "scan.png" })).await,
        "is a binary file",
    );
    assert_says(
        &sam.fail("read_file", json!({ "filename": "large.txt", "start_line": 200_000 })).await,
        "100001 lines",
    );
    assert!(
        std::process::Command::new("mkfifo")
            .arg(office.root.join("pipe"))
            .status()
            .unwrap()
            .success()
    );
    assert_says(&sam.fail("read_file", json!({ "filename": "pipe" })).await, "NOT_A_FILE");
}

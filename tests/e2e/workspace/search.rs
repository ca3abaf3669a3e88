use serde_json::{Value, json};

use super::Office;
use crate::support::{assert_says, column};

#[tokio::test]
async fn search_respects_ignore_files_and_says_when_it_is_cut() {
    let office = Office::open().await;
    let sam = &office.sam;
    office.put(".gitignore", "build/\r\n*.log\r\n/top.md\r\n");
    office.put("src/.ignore", "!keep.log\n");
    for path in [
        "build/a.md",
        "a.log",
        "top.md",
        "src/top.md",
        "src/keep.log",
        "src/deep/Main.RS",
        "[draft] plan.md",
    ] {
        office.put(path, "first\r\nthe Needle (a.b)\r\n");
    }
    office.put("blob.md", b"\0needle");
    let names =
        async |query| sam.call("search_files", json!({ "query": query })).await["paths"].take();
    assert_eq!(names("*.md").await, json!(["[draft] plan.md", "blob.md", "src/top.md"]));
    assert_eq!(names("src/*").await, json!(["src/.ignore", "src/keep.log", "src/top.md"]));
    assert_eq!(names("**/*.{rs,toml}").await, json!(["src/deep/Main.RS"]));
    assert_eq!(names("P/MAIN").await, json!(["src/deep/Main.RS"]));
    assert_eq!(names("[draft]").await, json!(["[draft] plan.md"]));

    let files =
        async |arguments| column(&sam.call("search_code", arguments).await["matches"], "path");
    assert_eq!(
        files(json!({ "query": "needle (a." })).await,
        ["[draft] plan.md", "src/deep/Main.RS", "src/keep.log", "src/top.md"]
    );
    assert_eq!(
        files(json!({ "query": r"N\w+ .*\)$", "regex": true, "extension": ".rs" })).await,
        ["src/deep/Main.RS"]
    );
    assert_eq!(files(json!({ "query": "N.edle" })).await, [""; 0]);
    assert_says(
        &sam.fail("search_code", json!({ "query": "(", "regex": true })).await,
        "not a regular expression",
    );

    office.put("many.txt", format!("{}hay{}\n", "é".repeat(5000), "é".repeat(5000)).repeat(250));
    let (mut lines, mut token) = (Vec::new(), json!(""));
    while !token.is_null() {
        let mut page =
            sam.call("search_code", json!({ "query": "hay", "page_token": token })).await;
        assert!(
            page.to_string().len() < 50_000
                && page["matches"][0]["text"].as_str().unwrap().contains("éhayé")
        );
        lines.extend(column(&page["matches"], "line"));
        assert_eq!(page["truncated"], lines.len() < 250);
        token = page["next_page_token"].take();
    }
    assert_eq!(lines, (1..=250).map(Value::from).collect::<Vec<_>>());
}

use serde_json::json;

use super::Office;
use crate::support::{Folder, assert_says};

/// A path of `byte_count` bytes whose components are all within their own limit.
fn build_path(letter: char, byte_count: usize) -> String {
    (1..=byte_count).map(|index| if index % 201 == 0 { '/' } else { letter }).collect()
}

#[tokio::test]
async fn every_path_that_can_be_written_is_backed_up_and_restored() {
    let office = Office::open().await;
    let (sam, longest_path) = (&office.sam, build_path('a', 1024));
    for byte_count in [1025, 4091] {
        let arguments = json!({ "filename": build_path('b', byte_count), "content": "" });
        assert_says(&sam.fail("write_file", arguments).await, "1024 bytes");
    }
    let deepest_path = format!("{}file", "d/".repeat(63));
    let paths =
        [&*longest_path, &deepest_path, "x/C:y", "x/.../ z ", "x/a*?\"<>|", "x/CON", "x/é😀"];
    for path in paths {
        office.write(path, path).await;
    }
    for (source, destination) in [
        ("a".repeat(200), "a".repeat(201)),
        ("d".into(), "e/d".into()),
        ("x/CON".into(), build_path('b', 1025)),
    ] {
        let error = sam.fail("move_file", json!({ "filename": source, "to": destination })).await;
        assert_says(&error, "The limits are 1024 bytes and 64 components");
    }

    let existing_path = build_path('c', 1500);
    office.put(&existing_path, "old");
    office.write(&existing_path, "new").await;
    sam.call("move_file", json!({ "filename": "c".repeat(200), "to": "c" })).await;

    let (archive, target) = (office.outside.path().join("backup.zip"), Folder::new(""));
    office.firm.run(&["backup", archive.to_str().unwrap()]).await;
    target.run(&["restore", archive.to_str().unwrap()]).await;
    for path in paths {
        let restored = std::fs::read_to_string(target.path().join("restored/shared").join(path));
        assert_eq!(restored.unwrap(), path);
    }
}

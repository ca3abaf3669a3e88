use serde_json::json;

use super::Office;

fn encode_utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(to_bytes).collect()
}

#[tokio::test]
async fn utf16_files_are_read_and_edited_in_their_own_encoding() {
    let office = Office::open().await;
    let text = format!("Müller 😀\r\n{}Fee: TBD\r\n", "Zeile für Zeile\r\n".repeat(4000));
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes = encode_utf16(&text, to_bytes);
        office.put("export.txt", &bytes);
        let (mut joined, mut start_byte) = (String::new(), json!(0));
        while !start_byte.is_null() {
            let mut window = office
                .sam
                .call("read_file", json!({ "filename": "export.txt", "start_byte": start_byte }))
                .await;
            assert_eq!(
                (&window["size"], &window["total_lines"]),
                (&json!(bytes.len()), &json!(4002))
            );
            joined += window["content"].as_str().unwrap();
            start_byte = window["next_byte"].take();
        }
        assert_eq!(joined, text);

        let matches = office.sam.call("search_code", json!({ "query": "TBD" })).await;
        let arguments =
            json!({ "filename": "export.txt", "start_line": matches["matches"][0]["line"] });
        let window = office.sam.call("read_file", arguments).await;
        assert_eq!(window["content"], "Fee: TBD\r\n");
        let edit = json!({ "filename": "export.txt", "old_str": "TBD", "new_str": "£9\nnet", "if_version": window["version"] });
        office.sam.call("str_replace", edit).await;
        let expected = encode_utf16(&text.replace("TBD", "£9\r\nnet"), to_bytes);
        assert!(std::fs::read(office.root.join("export.txt")).unwrap() == expected);
    }

    office.put("DECISIONS.md", encode_utf16("# Beschlüsse\n", u16::to_le_bytes));
    office.sam.call("append_handoff", json!({ "doc_name": "DECISIONS", "entry": "Gebühr" })).await;
    let note = office.sam.call("read_handoff", json!({ "doc_name": "DECISIONS" })).await;
    let content = note["content"].as_str().unwrap();
    assert!(content.starts_with("# Beschlüsse\n") && content.ends_with("Gebühr\n"), "{content}");
    assert_eq!(
        std::fs::read(office.root.join("DECISIONS.md")).unwrap(),
        encode_utf16(content, u16::to_le_bytes)
    );
}

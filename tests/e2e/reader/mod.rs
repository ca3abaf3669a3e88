//! The reading queue, its limits, and outside providers.

mod claude;
mod formats;
mod originals;
mod queue;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::support::{Firm, Mcp, eventually};

/// Returns the document's id without waiting for it to be read.
async fn upload_document(
    firm: &Firm,
    user: &Mcp,
    bytes: impl AsRef<[u8]>,
) -> Result<Value, chancery_runtime::Error> {
    let request = json!({ "filename": "upload", "data": BASE64_STANDARD.encode(bytes) });
    Ok(firm.grpc(Some(&user.token), "upload_document", &request).await?["document_id"].take())
}

async fn is_being_read(user: &Mcp, document_id: &Value) -> bool {
    let inbox = user.call("list_inbox", json!({})).await;
    let mut documents = inbox["documents"].as_array().unwrap().iter();
    documents
        .any(|document| document["document_id"] == *document_id && document["status"] == "reading")
}

async fn wait_until_read(user: &Mcp, document_id: &Value) {
    eventually("the document is read", async || {
        (!is_being_read(user, document_id).await).then_some(())
    })
    .await;
}

async fn read_text(user: &Mcp, document_id: &Value) -> String {
    let document = user.call("read_document", json!({ "document_id": document_id })).await;
    document["pages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|page| page["text"].as_str().unwrap())
        .collect()
}

/// An uncompressed TIFF of blank pages, 16 pixels high.
fn build_scan(page_count: u32, width: u32) -> Vec<u8> {
    let pixel_count = 16 * width;
    let mut tiff =
        [&b"II*\0"[..], &(8 + pixel_count).to_le_bytes(), &vec![255; pixel_count as usize]]
            .concat();
    for page in 1..=page_count {
        let tags = [
            (256_u16, width),
            (257, 16),
            (258, 8),
            (259, 1),
            (262, 1),
            (273, 8),
            (278, 16),
            (279, pixel_count),
        ];
        tiff.extend((tags.len() as u16).to_le_bytes());
        for (tag, value) in tags {
            tiff.extend(
                [&tag.to_le_bytes()[..], &[4, 0, 1, 0, 0, 0], &value.to_le_bytes()].concat(),
            );
        }
        let next_offset = if page < page_count { tiff.len() as u32 + 4 } else { 0 };
        tiff.extend(next_offset.to_le_bytes());
    }
    // Otherwise a second upload would be a duplicate.
    tiff.extend(uuid::Uuid::now_v7().as_bytes());
    tiff
}

/// Replaces Tesseract, so that a test controls when OCR ends. It blocks on square images.
struct MockTesseract(tempfile::TempDir);

const MOCK_SCRIPT: &str = r#"#!/bin/sh
state=$(dirname "$0")
read format width height rest
cat >/dev/null
[ -e "$state/fail" ] && exit 1
while [ -e "$state/spin" ]; do :; done
while [ "$width" = "$height" ] && [ -d "$state" ] && [ ! -e "$state/unblock" ]; do
    for permit in "$state"/permit*; do [ -e "$permit" ] && rm "$permit" && break 2; done
    sleep 0.1
done
printf '4\n5\t1\t1\t1\t1\t1\t1\t1\t9\t9\t96\tScanned\n'
"#;
const BLOCKING_WIDTH: u32 = 16;
const NONBLOCKING_WIDTH: u32 = 48;

impl MockTesseract {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let script = directory.path().join("tesseract");
        std::fs::write(&script, MOCK_SCRIPT).unwrap();
        std::fs::set_permissions(script, std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .unwrap();
        Self(directory)
    }

    /// Ends inside the `[intake.limits]` table.
    fn get_settings(&self) -> String {
        format!("[intake.limits]\ntesseract = '{}/tesseract'\n", self.0.path().display())
    }

    fn set_flag(&self, name: &str) {
        std::fs::write(self.0.path().join(name), "").unwrap();
    }

    fn clear_flag(&self, name: &str) {
        std::fs::remove_file(self.0.path().join(name)).unwrap();
    }
}

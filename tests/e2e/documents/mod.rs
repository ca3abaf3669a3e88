//! The `clients` and `documents` toolsets, and the commands that feed them.

mod arrival;
mod client_list;
mod decisions;
mod filing;
mod links;
mod mixed_clients;
mod open_items;
mod reading;
mod upgrade;

use std::path::PathBuf;

use chancery_paper::samples::pdf;
use serde_json::{Value, json};

use crate::support::{Firm, Mcp};

pub const ACME: &str = "Acme Widgets Ltd";
pub const HIDDEN: &str = "Zanzibar Spice Company";

/// A firm with two clients, of whom the assistant sees the first.
pub struct Desk {
    pub firm: Firm,
    pub sam: Mcp,
    pub pat: Mcp,
}

impl Desk {
    pub async fn open(settings: &str) -> Self {
        let firm = Firm::with_settings(settings).await;
        let (sam, pat) =
            (firm.person("sam", "assistant").await, firm.person("pat", "partner").await);
        firm.client(ACME, &["sam"]).await;
        firm.client(HIDDEN, &[]).await;
        Self { firm, sam, pat }
    }

    pub fn save(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.firm.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        path
    }

    /// The line that `ingest` prints, whether or not it fails.
    pub async fn ingest(&self, bytes: impl AsRef<[u8]>, flags: &[&str]) -> Value {
        let path = self.save("scan", bytes);
        let output = self
            .firm
            .command(&[&["ingest", path.to_str().unwrap(), "--json"], flags].concat())
            .output()
            .await
            .unwrap();
        let line: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(output.status.success(), line["status"] != "failed");
        line
    }

    async fn field(&self, document: &Value, name: &str) -> Value {
        let fields = self.pat.call("extract_document", id_of(document)).await["fields"].take();
        fields.as_array().unwrap().iter().find(|it| it["name"] == name).cloned().unwrap_or_default()
    }
}

fn id_of(document: &Value) -> Value {
    json!({ "document_id": document["document_id"] })
}

fn invoice_text(to: &str, number: &str) -> String {
    format!(
        "Paper Mill Inc\n1 Mill Road\nDayton, OH 45402\n\nINVOICE\nInvoice No: {number}\nDate: 03/04/2026\n\nBill to: {to}\n\nSubtotal\t$1,000.00\nTax\t$80.00\nTotal\t$1,080.00"
    )
}

pub fn invoice(to: &str, number: &str) -> Vec<u8> {
    pdf(&[&invoice_text(to, number)])
}

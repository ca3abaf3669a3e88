//! `search_documents` and `/mcp/research`.

mod access;
mod backlog;
mod citations;
mod exact;
mod index;
mod models;

use serde_json::{Value, json};

use crate::{
    documents::Desk,
    support::{Mcp, column},
};

impl Desk {
    /// Files the text under a name of its own, and gives the id.
    async fn file(&self, client: &str, name: &str, bytes: impl AsRef<[u8]>) -> Value {
        let path = self.save(name, bytes);
        let line = self.firm.json(&["ingest", path.to_str().unwrap(), "--client", client]).await;
        assert_eq!(line["status"], "filed", "{line}");
        line["document_id"].clone()
    }
}

async fn search(caller: &Mcp, query: &str) -> Value {
    caller.call("search_documents", json!({ "query": query })).await
}

async fn files_found(caller: &Mcp, query: &str) -> Vec<Value> {
    column(&search(caller, query).await["passages"], "filename")
}

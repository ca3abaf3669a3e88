//! The inputs for matching a stored document.

use std::sync::Arc;

use chancery_paper::{
    extract::Extraction,
    matching::{PAGES_SEARCHED, PageScan, Verdict},
};
use chancery_runtime::{Result, actor::off_thread};

use crate::{Intake, clients::ClientSnapshot, document::Record, store::documents};

/// Built outside the write transaction, because it scans every page.
pub struct MatchContext {
    pub clients: Arc<ClientSnapshot>,
    scan: PageScan,
    /// The first and the last `PAGES_SEARCHED` pages.
    outer_pages: Vec<String>,
}

impl MatchContext {
    pub fn new(clients: Arc<ClientSnapshot>, pages: &[String]) -> Self {
        let outer_pages = pages
            .iter()
            .enumerate()
            .filter(|(index, _)| *index < PAGES_SEARCHED || index + PAGES_SEARCHED >= pages.len());
        Self {
            scan: clients.roster.scan_pages(pages),
            outer_pages: outer_pages.map(|(_, page)| page.clone()).collect(),
            clients,
        }
    }

    pub fn match_clients(&self, extraction: &Extraction) -> Verdict {
        self.clients.roster.match_scanned(extraction, &self.outer_pages, &self.scan)
    }

    pub fn get_first_page(&self) -> &str {
        self.outer_pages.first().map_or("", String::as_str)
    }
}

impl Intake {
    pub async fn load_match_context(&self, record: &Record) -> Result<MatchContext> {
        self.scan_stored_pages(record, self.load_clients().await?).await
    }

    pub async fn scan_stored_pages(
        &self,
        record: &Record,
        clients: Arc<ClientSnapshot>,
    ) -> Result<MatchContext> {
        let pages = documents::list_page_texts(&self.store, record).await?;
        off_thread(move || Ok(MatchContext::new(clients, &pages))).await
    }
}

//! Cost classes of the reading queue. Each has its own workers, so a cheap document never waits
//! for an expensive one.

use std::time::Duration;

const SHORT_SCAN_PAGES: usize = 3;

/// A file's size does not predict its cost. Every job starts in `Text`, and moves to a later lane
/// when it exceeds the limits of its own. The discriminants are stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Lane {
    Text = 0,
    ShortScan = 1,
    Long = 2,
}

impl Lane {
    pub const ALL: [Self; 3] = [Self::Text, Self::ShortScan, Self::Long];

    pub fn for_scan(page_count: usize) -> Self {
        if page_count <= SHORT_SCAN_PAGES { Self::ShortScan } else { Self::Long }
    }

    pub fn get_name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::ShortScan => "short scan",
            Self::Long => "long",
        }
    }

    pub fn get_max_scan_pages(self) -> usize {
        match self {
            Self::Text => 0,
            Self::ShortScan => SHORT_SCAN_PAGES,
            Self::Long => usize::MAX,
        }
    }

    /// The CPU time after which a job moves to `Long`.
    pub fn get_cpu_budget(self) -> Duration {
        match self {
            Self::Text => Duration::from_secs(5),
            Self::ShortScan => Duration::from_secs(45),
            Self::Long => Duration::MAX,
        }
    }
}

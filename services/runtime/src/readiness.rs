//! Whether this process should receive calls. Only faults of its own count: during an outage of
//! Postgres or the directory, taking every replica out of rotation would only prolong it.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::{Error, Node, Result, actor::off_thread};

/// More than a typical commit appends to a write-ahead log.
const PROBE_BYTES: usize = 256 << 10;

impl Node {
    /// Makes readiness depend on free space in `directory`.
    pub fn require_free_space(&self, directory: PathBuf) {
        let mut directories = self.writable_directories.lock();
        if !directories.contains(&directory) {
            directories.push(directory);
        }
    }

    pub async fn ready(&self) -> Result<()> {
        let directories = self.writable_directories.lock().clone();
        off_thread(move || directories.iter().try_for_each(|path| check_free_space(path))).await?;
        // Postgres has answered, or the stores would not have opened.
        if self.is_alone() {
            for store in self.stores() {
                store.ping().await?;
            }
        }
        let has_reached_directory = !self.roster.people_where(|person| person.is_owner).is_empty();
        if has_reached_directory { Ok(()) } else { self.roster.ready().await }
    }
}

/// Writes to an unnamed file, since the file system's free space does not reflect quotas.
fn check_free_space(directory: &Path) -> Result<()> {
    let result =
        tempfile::tempfile_in(directory).and_then(|mut file| file.write_all(&vec![0; PROBE_BYTES]));
    match result {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
            ) =>
        {
            Err(Error::disk_full().because(format!("{}: {error}", directory.display())))
        }
        // A service creates its directory on first use.
        _ => Ok(()),
    }
}

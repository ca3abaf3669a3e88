//! A file's earlier versions: those that tools replaced or deleted, and those in git.

use std::cmp::Reverse;

use chancery_proto::workspace::PastVersion;
use chancery_runtime::{Error, Result, Store, actor::off_thread, text::quote};

use crate::{change::Target, git::Git, path::RelativePath, roots::Root, store};

/// Newest first.
pub async fn versions(
    store: &Store,
    root: Root,
    path: RelativePath,
    most_commits: usize,
) -> Result<Vec<PastVersion>> {
    let mut versions = store::versions(store, &root, &path).await?;
    match off_thread(move || committed(&root, &path, most_commits)).await {
        Ok(committed) => versions.extend(committed),
        Err(error) if versions.is_empty() => return Err(error),
        // What tools replaced can be brought back even if the repository cannot be read.
        Err(_) => {}
    }
    versions.sort_by_key(|version| Reverse(version.time.map(|time| time.seconds)));
    Ok(versions)
}

fn committed(root: &Root, path: &RelativePath, most: usize) -> Result<Vec<PastVersion>> {
    let Some(git) = Git::open_if_any(root)? else { return Ok(Vec::new()) };
    git.versions(path)?.take(most).map(|found| found.map(|(version, _)| version)).collect()
}

/// The content and mode of a version that the store does not keep.
pub fn current_or_committed(
    root: &Root,
    path: &RelativePath,
    current: &Target,
    version: &str,
) -> Result<(Vec<u8>, Option<u32>)> {
    if current.version.as_deref() == Some(version) {
        return Ok((current.existing()?.to_vec(), None));
    }
    if let Some(git) = Git::open_if_any(root)?
        && let Some(committed) = git.content(path, version)?
    {
        return Ok(committed);
    }
    Err(Error::not_found(format!(
        "{} has no version {} to restore. file_history gives those that it has.",
        path.quoted(),
        quote(version)
    )))
}

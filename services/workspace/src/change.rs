//! The rules for changing a file. A change is planned in full, and only then recorded and made.

use std::io::Read;

use cap_fs_ext::DirExt;
use cap_std::fs::Dir;
use chancery_proto::workspace::Origin;
use chancery_runtime::{Error, Result, store::Ending, text::byte_size};
use serde::{Deserialize, Serialize};

use crate::{
    git::Git,
    handoff::{self, Note},
    path::{RelativePath, as_any_system_reads, refused},
    read::{summarise, version_of},
    roots::Root,
    sandbox::{LastLink, Place, Sandbox, conflict},
    store::Kept,
};

/// What a tool replaces must be kept, so it cannot touch a larger file.
pub const LARGEST_FILE: usize = 32 << 20;

pub struct Change {
    pub evidence: Evidence,
    pub kept: Option<Kept>,
    pub make: Box<dyn FnOnce() -> Result<()> + Send>,
}

/// What tells, after a crash, whether a change was made. Part of the stored format.
#[derive(Deserialize, Serialize)]
pub enum Evidence {
    /// Versions; `None` where there is no file.
    Content {
        path: Vec<String>,
        before: Option<String>,
        after: Option<String>,
    },
    Gone {
        path: Vec<String>,
    },
    Moved {
        from: Vec<String>,
        to: Vec<String>,
    },
    Repository,
    Commit {
        id: String,
    },
}

/// A file that is about to be changed, as it is now.
pub struct Target {
    place: Place,
    pub content: Option<Vec<u8>>,
    pub version: Option<String>,
}

impl Target {
    pub fn file(sandbox: &Sandbox, path: &RelativePath, if_version: &str) -> Result<Self> {
        Self::at(changeable(sandbox, path, LastLink::Follow)?, if_version)
    }

    /// The only way to a log.
    pub fn note(sandbox: &Sandbox, note: Note) -> Result<Self> {
        Self::at(sandbox.find(&note.path(), LastLink::Follow)?, "")
    }

    fn at(place: Place, if_version: &str) -> Result<Self> {
        let content = place.found.as_ref().map(|_| whole(&place)).transpose()?;
        let target = Self { version: content.as_deref().map(version_of), content, place };
        ensure_version(&target.place.path, target.version.as_deref(), if_version)?;
        Ok(target)
    }

    pub fn path(&self) -> &RelativePath {
        &self.place.path
    }

    pub fn existing(&self) -> Result<&[u8]> {
        self.content.as_deref().ok_or_else(|| self.place.fault(std::io::ErrorKind::NotFound.into()))
    }

    /// For a file that has to be made anew.
    pub fn with_mode(mut self, mode: Option<u32>) -> Self {
        self.place.mode_if_new = mode;
        self
    }

    /// The change, and the new version.
    pub fn replace(self, content: Vec<u8>) -> Result<(Change, String)> {
        let Self { mut place, content: old, version: before } = self;
        if place.found.as_ref().is_some_and(|found| found.permissions().readonly()) {
            return Err(place.fault(std::io::ErrorKind::PermissionDenied.into()));
        }
        if content.len() > LARGEST_FILE {
            return Err(too_large(&place.path));
        }
        if old.is_none() {
            place.path.check_size()?;
        }
        let after = version_of(&content);
        let is_same = old.as_ref() == Some(&content);
        let kept = old.filter(|_| !is_same).map(|old| Kept::new(&place, old, Origin::Replaced));
        let evidence =
            Evidence::Content { path: place.path.0.clone(), before, after: Some(after.clone()) };
        let make = Box::new(move || if is_same { Ok(()) } else { place.replace(&content) });
        Ok((Change { evidence, kept, make }, after))
    }
}

pub fn ensure_version(path: &RelativePath, current: Option<&str>, expected: &str) -> Result<()> {
    let (path, expected) = (path.quoted(), expected.trim());
    match current {
        _ if expected.is_empty() => Ok(()),
        Some(current) if current.eq_ignore_ascii_case(expected) => Ok(()),
        Some(current) => Err(conflict(format!(
            "The current version of {path} is {current}. Read it again, and if your change still applies, repeat it with that if_version."
        ))),
        None => Err(conflict(format!(
            "{path} has been deleted or moved, or never existed. Leave out if_version to write it anew."
        ))),
    }
}

/// The change, and the version deleted.
pub fn delete(
    sandbox: &Sandbox,
    path: &RelativePath,
    if_version: &str,
) -> Result<(Change, Option<String>)> {
    let place = changeable(sandbox, path, LastLink::Keep)?;
    let evidence = Evidence::Gone { path: place.path.0.clone() };
    if place.found.as_ref().is_some_and(|found| found.is_dir()) && if_version.is_empty() {
        return Ok((Change { evidence, kept: None, make: Box::new(move || place.remove()) }, None));
    }
    let target = Target::at(place, if_version)?;
    target.existing()?;
    let Target { place, content, version } = target;
    let kept = content.map(|old| Kept::new(&place, old, Origin::Deleted));
    Ok((Change { evidence, kept, make: Box::new(move || place.remove()) }, version))
}

/// The change, and where it leads.
pub fn rename(
    sandbox: &Sandbox,
    from: &RelativePath,
    to: &RelativePath,
) -> Result<(Change, String)> {
    let (from, mut to) =
        (changeable(sandbox, from, LastLink::Keep)?, changeable(sandbox, to, LastLink::Keep)?);
    if !from.found.as_ref().is_some_and(|found| found.is_dir()) {
        from.open_file()?;
    }
    if to.found.is_some() {
        let message = format!(
            "{} exists already, and a move never overwrites. Give a new path with its name, or delete that first.",
            to.path.quoted()
        );
        return Err(Error::new(tonic::Code::AlreadyExists, "ALREADY_EXISTS", message));
    }
    if from
        .open_folder()
        .is_ok_and(|folder| folder.symlink_metadata(".git").is_ok_and(|it| !it.is_dir()))
    {
        return Err(Error::precondition(
            "GIT_FAILED",
            "The folder is a git submodule or worktree, which a move would break. A person must use `git mv`.",
        ));
    }
    if to.path.0.starts_with(&from.path.0) {
        return Err(Error::invalid("A folder cannot be moved into itself."));
    }
    // A move that lengthens no path is always allowed, so an oversized tree can be shortened.
    if to.path.to_string().len() > from.path.to_string().len()
        || to.path.0.len() > from.path.0.len()
    {
        to.path.check_size()?;
        if let Ok(directory) = from.open_folder() {
            check_descendant_paths(&directory, &mut to.path.clone())?;
        }
    }
    let (evidence, destination) =
        (Evidence::Moved { from: from.path.0.clone(), to: to.path.0.clone() }, to.path.to_string());
    Ok((
        Change { evidence, kept: None, make: Box::new(move || from.move_to(&mut to)) },
        destination,
    ))
}

/// Checks the path that each descendant of `directory` would have after a move to `destination`.
fn check_descendant_paths(directory: &Dir, destination: &mut RelativePath) -> Result<()> {
    for entry in directory.entries().into_iter().flatten().map_while(Result::ok) {
        let name = entry.file_name();
        destination.0.push(name.to_string_lossy().into_owned());
        destination.check_size()?;
        if let Ok(subdirectory) = directory.open_dir_nofollow(&name) {
            check_descendant_paths(&subdirectory, destination)?;
        }
        destination.0.pop();
    }
    Ok(())
}

/// Refuses a log by its name, through a link to it, and where a log is itself a link to this place.
fn changeable(sandbox: &Sandbox, path: &RelativePath, last_link: LastLink) -> Result<Place> {
    if handoff::is_named_as_log(path) {
        return Err(handoff::append_only(path));
    }
    let place = sandbox.find(path, last_link)?;
    // With HEAD beside them, `objects` and `refs` make a folder a repository, whose settings git would obey.
    if place.path.0.last().is_some_and(|name| as_any_system_reads(name) == "head") {
        return Err(refused(
            &path.to_string(),
            "is named as git's own file, which tools do not write",
        ));
    }
    let holds = |log: Note| {
        sandbox
            .find(&log.path(), LastLink::Follow)
            .is_ok_and(|log| log.path.0.starts_with(&place.path.0))
    };
    if !place.path.0.is_empty()
        && (handoff::is_named_as_log(&place.path) || handoff::logs().any(holds))
    {
        return Err(handoff::append_only(path));
    }
    Ok(place)
}

fn whole(place: &Place) -> Result<Vec<u8>> {
    let (file, mut content) = (place.open_file()?, Vec::new());
    if place.found.as_ref().is_some_and(|found| found.len() > LARGEST_FILE as u64) {
        return Err(too_large(&place.path));
    }
    file.take(LARGEST_FILE as u64).read_to_end(&mut content).map_err(|error| place.fault(error))?;
    Ok(content)
}

pub fn too_large(path: &RelativePath) -> Error {
    let message = format!(
        "{} is over the limit of {} for a file that tools change or restore. A person must do that.",
        path.quoted(),
        byte_size(LARGEST_FILE)
    );
    Error::precondition("FILE_TOO_LARGE", message)
}

impl Evidence {
    /// Also clears away what the change left unfinished.
    pub fn ending(self, root: &Root) -> Result<Ending> {
        let sandbox = root.open()?;
        let find = |path| sandbox.find(&RelativePath(path), LastLink::Keep);
        let was_made = match self {
            Self::Content { path, before, after } => {
                let place = find(path)?;
                place.discard_draft();
                let now = place
                    .open_file()
                    .ok()
                    .and_then(|file| summarise(&file).ok())
                    .map(|it| it.version);
                (now == after || now == before).then_some(now == after)
            }
            Self::Gone { path } => Some(find(path)?.found.is_none()),
            Self::Moved { from, to } => {
                let (is_left, has_arrived) =
                    (find(from)?.found.is_some(), find(to)?.found.is_some());
                (is_left != has_arrived).then_some(has_arrived)
            }
            Self::Repository => Some(Git::open(root).is_ok()),
            Self::Commit { id } => Some(Git::open(root)?.has_commit(&id)?),
        };
        Ok(match was_made {
            Some(true) => Ending::Made,
            Some(false) => Ending::Failed(Error::interrupted()),
            None => Ending::Unknown,
        })
    }
}

//! Reaches files one name at a time through directory handles, never letting the system follow a
//! link. So where a path really leads is known, and cannot change between the check and the use.

use std::{
    io::{self, ErrorKind, Write},
    path::{Component, Path, PathBuf},
};

use cap_fs_ext::{DirExt, FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::{
    ambient_authority,
    fs::{Dir, Metadata, OpenOptions},
};
use chancery_runtime::{Error, Result};
use unicode_normalization::UnicodeNormalization;

use crate::path::{DRAFT, RelativePath, is_off_limits, off_limits, refused};

const MOST_LINKS: usize = 16;

pub struct Sandbox {
    pub top: Dir,
    folder: PathBuf,
}

/// Where a path leads, whether or not anything is there.
pub struct Place {
    /// Without links, and spelled as on disk.
    pub path: RelativePath,
    pub found: Option<Metadata>,
    /// The deepest folder on the way that exists, and how many names lead to it.
    folder: Dir,
    depth: usize,
    #[cfg_attr(not(unix), allow(dead_code))]
    pub mode_if_new: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LastLink {
    Follow,
    Keep,
}

impl Sandbox {
    pub fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self {
            top: Dir::open_ambient_dir(folder, ambient_authority())?,
            folder: folder.to_owned(),
        })
    }

    pub fn find(&self, asked: &RelativePath, last_link: LastLink) -> Result<Place> {
        let (mut path, trouble) = (asked.clone(), |error| fault(asked, error));
        'restart: for _ in 0..MOST_LINKS {
            let mut folder = self.top.try_clone().map_err(trouble)?;
            for depth in 0..path.0.len() {
                let is_last = depth + 1 == path.0.len();
                let found = look_up(&folder, &mut path.0[depth]).map_err(trouble)?;
                match found {
                    Some(link)
                        if link.is_symlink() && !(is_last && last_link == LastLink::Keep) =>
                    {
                        let target = folder.read_link_contents(&path.0[depth]).map_err(trouble)?;
                        path = self.through_link(asked, &path, depth, &target)?;
                        continue 'restart;
                    }
                    Some(_) if !is_last => {
                        folder = folder.open_dir_nofollow(&path.0[depth]).map_err(trouble)?
                    }
                    _ => return Ok(Place { path, found, folder, depth, mode_if_new: None }),
                }
            }
            return Ok(Place {
                path,
                found: Some(folder.dir_metadata().map_err(trouble)?),
                folder,
                depth: 0,
                mode_if_new: None,
            });
        }
        Err(refused(&asked.to_string(), "goes through too many links"))
    }

    /// `path` with the link at `depth` replaced by its target.
    fn through_link(
        &self,
        asked: &RelativePath,
        path: &RelativePath,
        depth: usize,
        target: &Path,
    ) -> Result<RelativePath> {
        let outside =
            || refused(&asked.to_string(), "goes through a link that leads outside the workspace");
        let (mut names, mut target) = (path.0[..depth].to_vec(), target);
        if target.has_root() {
            let real = self.folder.canonicalize().map_err(|error| fault(asked, error))?;
            target = target
                .strip_prefix(real)
                .or(target.strip_prefix(&self.folder))
                .map_err(|_| outside())?;
            names.clear();
        }
        for component in target.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(names.pop().ok_or_else(outside)?),
                Component::Normal(name) => {
                    names.push(name.to_str().ok_or_else(outside)?.to_owned())
                }
                Component::RootDir | Component::Prefix(_) => return Err(outside()),
            }
        }
        if names.iter().any(|name| is_off_limits(name)) {
            return Err(off_limits(&asked.to_string()));
        }
        names.extend_from_slice(&path.0[depth + 1..]);
        Ok(RelativePath(names))
    }
}

/// Finds `name` however its characters are composed, and respells it as on disk.
fn look_up(folder: &Dir, name: &mut String) -> io::Result<Option<Metadata>> {
    let others = (!name.is_ascii()).then(|| [name.nfc().collect(), name.nfd().collect()]);
    for spelling in [name.clone()].into_iter().chain(others.into_iter().flatten()) {
        match folder.symlink_metadata(&spelling) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::InvalidFilename) => {}
            found => {
                *name = spelling;
                return found.map(Some);
            }
        }
    }
    Ok(None)
}

/// Does not wait on a pipe that has taken the file's place.
pub fn open_for_reading(folder: &Dir, path: &str) -> io::Result<std::fs::File> {
    Ok(folder
        .open_with(path, OpenOptions::new().read(true).follow(FollowSymlinks::No).nonblock(true))?
        .into_std())
}

pub fn sync(folder: &Dir) -> io::Result<()> {
    // Windows cannot sync a folder.
    if cfg!(unix) { folder.open(".")?.sync_all() } else { Ok(()) }
}

impl Place {
    fn name(&self) -> &str {
        self.path.0.last().map_or(".", String::as_str)
    }

    pub fn fault(&self, error: io::Error) -> Error {
        fault(&self.path, error)
    }

    pub fn mode(&self) -> Option<u32> {
        #[cfg(unix)]
        return self.found.as_ref().map(|found| cap_std::fs::MetadataExt::mode(found) & 0o777);
        #[cfg(not(unix))]
        None
    }

    pub fn open_file(&self) -> Result<std::fs::File> {
        match &self.found {
            None => Err(self.fault(ErrorKind::NotFound.into())),
            Some(found) if found.is_file() => {
                open_for_reading(&self.folder, self.name()).map_err(|error| self.fault(error))
            }
            Some(found) => {
                let kind = if found.is_dir() {
                    "a folder; list_files shows what is in it"
                } else {
                    "a link or a device"
                };
                Err(Error::precondition("NOT_A_FILE", format!("{} is {kind}.", self.path.quoted())))
            }
        }
    }

    pub fn open_folder(&self) -> Result<Dir> {
        let exists = self.found.as_ref().ok_or(ErrorKind::NotFound.into());
        exists
            .and_then(|_| self.folder.open_dir_nofollow(self.name()))
            .map_err(|error| self.fault(error))
    }

    /// Puts `content` here in one step, keeping the mode and owner of what it replaces.
    pub fn replace(&mut self, content: &[u8]) -> Result<()> {
        self.make_folders()?;
        self.discard_draft();
        let draft = || {
            let mut draft =
                self.folder.open_with(DRAFT, OpenOptions::new().write(true).create_new(true))?;
            if let Some(old) = &self.found {
                #[cfg(unix)]
                {
                    use cap_std::fs::MetadataExt;
                    // Only a privileged process may give a file away; any may keep its group.
                    let _ = std::os::unix::fs::fchown(&draft, Some(old.uid()), Some(old.gid()))
                        .or_else(|_| std::os::unix::fs::fchown(&draft, None, Some(old.gid())));
                }
                draft.set_permissions(old.permissions())?;
            }
            #[cfg(unix)]
            if let Some(mode) = self.mode_if_new.filter(|_| self.found.is_none()) {
                draft.set_permissions(cap_std::fs::PermissionsExt::from_mode(mode))?;
            }
            draft.write_all(content)?;
            draft.sync_all()
        };
        let replaced = draft()
            .map_err(|error| self.fault(error))
            .and_then(|()| self.ensure_untouched())
            .and_then(|()| {
                self.folder
                    .rename(DRAFT, &self.folder, self.name())
                    .and_then(|()| sync(&self.folder))
                    .map_err(|error| self.fault(error))
            });
        replaced.inspect_err(|_| self.discard_draft())
    }

    pub fn remove(&self) -> Result<()> {
        self.ensure_untouched()?;
        let is_folder = self.found.as_ref().is_some_and(Metadata::is_dir);
        let removed = if is_folder {
            self.folder.remove_dir(self.name())
        } else {
            self.folder.remove_file(self.name())
        };
        removed.and_then(|()| sync(&self.folder)).map_err(|error| self.fault(error))
    }

    pub fn move_to(&self, other: &mut Self) -> Result<()> {
        other.make_folders()?;
        other.ensure_untouched()?;
        let moved = self.folder.rename(self.name(), &other.folder, other.name());
        moved
            .and_then(|()| sync(&other.folder))
            .and_then(|()| sync(&self.folder))
            .map_err(|error| self.fault(error))
    }

    pub fn discard_draft(&self) {
        let _ = self.folder.remove_file(DRAFT);
    }

    fn make_folders(&mut self) -> Result<()> {
        while self.depth + 1 < self.path.0.len() {
            let name = &self.path.0[self.depth];
            let made = self.folder.create_dir_all(name).and_then(|()| sync(&self.folder));
            self.folder = made
                .and_then(|()| self.folder.open_dir_nofollow(name))
                .map_err(|error| self.fault(error))?;
            self.depth += 1;
        }
        Ok(())
    }

    /// People's own programs take no lock, so this is looked at as late as it can be.
    fn ensure_untouched(&self) -> Result<()> {
        let stamp = |found: &Metadata| (found.len(), found.modified().ok());
        if self.folder.symlink_metadata(self.name()).ok().as_ref().map(stamp)
            == self.found.as_ref().map(stamp)
        {
            return Ok(());
        }
        Err(conflict(format!(
            "Someone changed {} just now. Read it again, and repeat your change if it still applies.",
            self.path.quoted()
        )))
    }
}

pub fn conflict(message: String) -> Error {
    Error::new(tonic::Code::Aborted, "VERSION_CONFLICT", message)
}

fn fault(path: &RelativePath, error: io::Error) -> Error {
    let path = path.quoted();
    match error.kind() {
        ErrorKind::NotFound => Error::not_found(format!(
            "There is no {path} in this workspace. list_files and search_files show what there is."
        )),
        ErrorKind::NotADirectory => Error::precondition(
            "NOT_A_FOLDER",
            format!("{path} has a file where a folder is needed."),
        ),
        ErrorKind::DirectoryNotEmpty => Error::precondition(
            "FOLDER_NOT_EMPTY",
            format!("The folder {path} is not empty. Delete its files first."),
        ),
        ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => Error::precondition(
            "FILE_PROTECTED",
            format!(
                "The system does not let Chancery do that to {path}. Ask an admin to check its permissions."
            ),
        ),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            Error::disk_full().because(format!("{path}: {error}"))
        }
        _ => Error::internal(format!("{path}: {error}")),
    }
}

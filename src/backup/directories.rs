//! Copies directory trees into and out of a backup, with their links and modes.
//!
//! An entry is named `PREFIX/PATH`. One whose path is too long for that, or is not portable, is named
//! `escaped/PREFIX/INDEX/DEPTH/KIND/NAME`, with `NAME` in base64. Entries are in depth-first order, so
//! its parent is the latest directory at `DEPTH`.

use std::{
    ffi::{OsStr, OsString},
    fs,
    io::{self, ErrorKind, Read, Seek, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, Metadata, OpenOptions};
use zip::{ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::cursor::Cursor;
use crate::folder::create_private_directory;

const MAX_PLAIN_PATH_BYTES: usize = 2000;
const ESCAPED: &str = "escaped";
const DIRECTORY: &str = "directory";
const FILE: &str = "file";
const LINK: &str = "link";

struct Packer<'a, W: Write + Seek> {
    zip: &'a mut ZipWriter<W>,
    prefix: &'a str,
    options: SimpleFileOptions,
    cursor: Cursor,
    escaped_count: usize,
}

/// What vanishes during the walk is left out.
pub fn pack(
    zip: &mut ZipWriter<impl Write + Seek>,
    root: &Path,
    prefix: &str,
    options: SimpleFileOptions,
) -> Result<()> {
    let cursor = match Cursor::open(root) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        result => result.with_context(|| format!("Cannot back up {}", root.display()))?,
    };
    let mut packer = Packer { zip, prefix, options, cursor, escaped_count: 0 };
    // For each level, the names that are still to be packed.
    let mut pending = vec![list_names(packer.cursor.get_directory()?)?];
    while let Some(names) = pending.last_mut() {
        let Some(name) = names.pop() else {
            pending.pop();
            continue;
        };
        packer.cursor.ascend_to(pending.len() - 1);
        match packer.pack_entry(&name) {
            Ok(children) => pending.extend(children),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) => {
                let parents = packer.cursor.names().iter().take(pending.len() - 1);
                let path = root.join(parents.chain([&name]).collect::<PathBuf>());
                return Err(error).with_context(|| format!("Cannot back up {}", path.display()));
            }
        }
    }
    Ok(())
}

/// In reverse order of packing. Git's objects are packed last, so every reference taken has its commit.
fn list_names(directory: &Dir) -> io::Result<Vec<OsString>> {
    let names = directory.entries()?.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort_by(|left, right| (right == "objects", right).cmp(&(left == "objects", left)));
    Ok(names)
}

impl<W: Write + Seek> Packer<'_, W> {
    /// For a directory, descends into it and returns its names.
    fn pack_entry(&mut self, name: &OsStr) -> io::Result<Option<Vec<OsString>>> {
        let (plain_name, depth) = (self.get_plain_name(name), self.cursor.names().len());
        let mut escape = |kind: &str| {
            self.escaped_count += 1;
            let name = BASE64_URL_SAFE_NO_PAD.encode(name.as_encoded_bytes());
            format!("{ESCAPED}/{}/{}/{depth}/{kind}/{name}", self.prefix, self.escaped_count)
        };
        let is_git_lock = name.as_encoded_bytes().ends_with(b".lock")
            && self.cursor.names().iter().any(|parent| parent == ".git");
        let parent = self.cursor.get_directory()?;
        let metadata = parent.symlink_metadata(name)?;
        let options = self.options.unix_permissions(get_mode(&metadata));
        if metadata.is_dir() {
            self.cursor.descend(name.to_owned())?;
            match plain_name {
                Some(plain_name) => self.zip.add_directory(plain_name, options)?,
                None => self.zip.start_file(escape(DIRECTORY), options)?,
            }
            return list_names(self.cursor.get_directory()?).map(Some);
        }
        if metadata.is_symlink() {
            let target = parent.read_link_contents(name)?;
            if let (Some(plain_name), Some(target)) = (plain_name, target.to_str()) {
                self.zip.add_symlink(plain_name, target, self.options)?;
            } else {
                self.zip.start_file(escape(LINK), self.options)?;
                self.zip.write_all(target.as_os_str().as_encoded_bytes())?;
            }
        } else if metadata.is_file() && !is_git_lock {
            let mut open_options = OpenOptions::new();
            // Does not wait on a pipe that has replaced the file.
            open_options.read(true).follow(FollowSymlinks::No).nonblock(true);
            let mut file = parent.open_with(name, &open_options)?;
            self.zip.start_file(plain_name.unwrap_or_else(|| escape(FILE)), options)?;
            io::copy(&mut file, self.zip)?;
        }
        Ok(None)
    }

    fn get_plain_name(&self, name: &OsStr) -> Option<String> {
        let mut path = self.prefix.to_owned();
        for name in self.cursor.names().iter().map(OsString::as_os_str).chain([name]) {
            // Zip readers take a backslash for a separator.
            let name = name.to_str().filter(|name| !name.contains('\\'))?;
            path.extend(["/", name]);
            if path.len() > MAX_PLAIN_PATH_BYTES {
                return None;
            }
        }
        Some(path)
    }
}

pub fn is_empty(directory: &Path) -> bool {
    !fs::read_dir(directory).is_ok_and(|mut entries| entries.next().is_some())
}

/// Creates `root` only if the backup has an entry under `prefix`.
pub fn unpack(zip: &mut ZipArchive<impl Read + Seek>, prefix: &str, root: &Path) -> Result<()> {
    let (plain_prefix, escaped_prefix) = (format!("{prefix}/"), format!("{ESCAPED}/{prefix}/"));
    let mut cursor = None;
    for index in 0..zip.len() {
        let mut entry = zip.by_index(index)?;
        let entry_name = entry.name()?.into_owned();
        let (plain_path, escaped_path) =
            (entry_name.strip_prefix(&plain_prefix), entry_name.strip_prefix(&escaped_prefix));
        if plain_path.or(escaped_path).is_none_or(str::is_empty) {
            continue;
        }
        let cursor = match &mut cursor {
            Some(cursor) => cursor,
            None => cursor.insert(
                create_private_directory(root)
                    .and_then(|()| Cursor::open(root))
                    .with_context(|| format!("Cannot write {}", root.display()))?,
            ),
        };
        let mode = entry.unix_mode().unwrap_or(0o600);
        let location = match plain_path {
            Some(path) => {
                let file_kind = if entry.is_symlink() { LINK } else { FILE };
                let kind = if entry.is_dir() { DIRECTORY } else { file_kind };
                seek_plain_parent(cursor, path).map(|name| (kind, name))
            }
            None => seek_escaped_parent(cursor, escaped_path.unwrap_or_default()),
        };
        location
            .and_then(|(kind, name)| create_entry(cursor, kind, name, mode, &mut entry))
            .with_context(|| format!("Cannot restore {entry_name} in {}", root.display()))?;
    }
    Ok(())
}

/// Moves `cursor` to the parent of `path`, and returns the last name.
fn seek_plain_parent(cursor: &mut Cursor, path: &str) -> Result<OsString> {
    let mut parents: Vec<_> = path.trim_end_matches('/').split('/').map(OsString::from).collect();
    let name = parents.pop().unwrap_or_default();
    let pairs = cursor.names().iter().zip(&parents);
    let shared_depth = pairs.take_while(|(current, expected)| current == expected).count();
    cursor.ascend_to(shared_depth);
    for parent in parents.into_iter().skip(shared_depth) {
        create_entry(cursor, DIRECTORY, parent, 0, &mut io::empty())?;
    }
    Ok(name)
}

/// Moves `cursor` to the entry's parent, and returns its kind and name.
fn seek_escaped_parent<'a>(cursor: &mut Cursor, path: &'a str) -> Result<(&'a str, OsString)> {
    let [_, depth, kind, name] = path.split('/').collect::<Vec<_>>()[..] else {
        bail!("The entry's name is malformed.");
    };
    let depth = depth.parse()?;
    ensure!(depth <= cursor.names().len(), "The entry's parent is missing.");
    cursor.ascend_to(depth);
    Ok((kind, decode_os_string(BASE64_URL_SAFE_NO_PAD.decode(name)?)?))
}

/// Descends into a directory that it creates. The cursor's handles confine `name` to its parent.
fn create_entry(
    cursor: &mut Cursor,
    kind: &str,
    name: OsString,
    mode: u32,
    content: &mut impl Read,
) -> Result<()> {
    let parent = cursor.get_directory()?;
    match kind {
        DIRECTORY => {
            let mut builder = cap_std::fs::DirBuilder::new();
            #[cfg(unix)]
            cap_std::fs::DirBuilderExt::mode(&mut builder, 0o700);
            match parent.create_dir_with(&name, &builder) {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
                _ => Ok(cursor.descend(name)?),
            }
        }
        LINK => {
            let mut target = Vec::new();
            content.read_to_end(&mut target)?;
            create_link(parent, &name, &decode_os_string(target)?)
        }
        FILE => {
            let mut options = OpenOptions::new();
            options.write(true).create(true).truncate(true).follow(FollowSymlinks::No);
            let mut file = parent.open_with(name, &options)?.into_std();
            io::copy(content, &mut file)?;
            set_mode(&file, mode)?;
            Ok(file.sync_all()?)
        }
        _ => bail!("The entry's kind, {kind}, is unknown."),
    }
}

#[cfg(unix)]
use self::unix::*;
#[cfg(not(unix))]
use self::windows::*;

#[cfg(unix)]
mod unix {
    use std::os::unix::{ffi::OsStringExt, fs::PermissionsExt};

    use super::*;

    pub fn get_mode(metadata: &Metadata) -> u32 {
        cap_std::fs::MetadataExt::mode(metadata)
    }

    pub fn set_mode(file: &fs::File, mode: u32) -> io::Result<()> {
        file.set_permissions(fs::Permissions::from_mode(mode & 0o777))
    }

    pub fn decode_os_string(bytes: Vec<u8>) -> Result<OsString> {
        Ok(OsString::from_vec(bytes))
    }

    pub fn create_link(parent: &Dir, name: &OsStr, target: &OsStr) -> Result<()> {
        Ok(parent.symlink_contents(target, name)?)
    }
}

#[cfg(not(unix))]
mod windows {
    use super::*;

    pub fn get_mode(_: &Metadata) -> u32 {
        0o700
    }

    pub fn set_mode(_: &fs::File, _: u32) -> io::Result<()> {
        Ok(())
    }

    pub fn decode_os_string(bytes: Vec<u8>) -> Result<OsString> {
        Ok(String::from_utf8(bytes)
            .context("Only Unix can restore a name that is not UTF-8")?
            .into())
    }

    pub fn create_link(_: &Dir, _: &OsStr, _: &OsStr) -> Result<()> {
        bail!("Only Unix can restore a link.")
    }
}

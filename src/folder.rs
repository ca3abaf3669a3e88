//! The data folder: its key, its stores, and which process owns it.

use std::{
    fs::{self, DirBuilder, File, TryLockError},
    io::{self, Write},
    net::SocketAddr,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};
use chancery_runtime::access::new_secret;
use tempfile::NamedTempFile;

pub struct Folder(PathBuf);

/// Held while this process runs the folder's services. The system frees it if the process dies.
pub struct Ownership {
    _lock: File,
}

/// With its parents, and closed to other users.
pub fn create_private_directory(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

impl Folder {
    pub fn new(given: Option<&Path>) -> Result<Self> {
        if let Some(path) = given {
            return Ok(Self(path::absolute(path).context("--data needs a folder")?));
        }
        let platform = directories::ProjectDirs::from("", "", "chancery")
            .context("There is no home folder. Give --data DIR.")?;
        Ok(Self(platform.data_local_dir().to_owned()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// For what can be fetched again, shared by all of this user's data folders.
    pub fn cache(&self) -> PathBuf {
        directories::ProjectDirs::from("", "", "chancery")
            .map_or_else(|| self.0.join("cache"), |it| it.cache_dir().to_owned())
    }

    pub fn is_in_use(&self) -> bool {
        self.0.join("store").exists()
    }

    pub fn settings_file(&self) -> PathBuf {
        self.0.join("chancery.toml")
    }

    /// Closed to other users even if the data folder, which may have existed before, is not.
    pub fn stores(&self) -> Result<PathBuf> {
        let path = self.0.join("store");
        create_private_directory(&path).with_context(|| self.trouble())?;
        Ok(path)
    }

    pub fn get_workspaces_path(&self) -> PathBuf {
        self.0.join("workspaces")
    }

    /// Made on first use. Of several processes that start at once, all get the same one.
    pub fn internal_key(&self) -> Result<String> {
        let path = self.0.join("internal.key");
        if !path.exists() {
            let draft = self.draft(&new_secret())?;
            draft.as_file().sync_all()?;
            if let Err(refusal) = draft.persist_noclobber(&path)
                && refusal.error.kind() != io::ErrorKind::AlreadyExists
            {
                return Err(refusal.error).with_context(|| self.trouble());
            }
        }
        Ok(fs::read_to_string(path).with_context(|| self.trouble())?.trim().to_owned())
    }

    /// Replaces a file in the data folder with one for this user alone.
    pub fn keep_private(&self, name: &str, text: &str) -> Result<PathBuf> {
        let (mut draft, path) =
            (NamedTempFile::new_in(&self.0).with_context(|| self.trouble())?, self.0.join(name));
        draft.write_all(text.as_bytes())?;
        draft.as_file().sync_all()?;
        draft.persist(&path).with_context(|| self.trouble()).map(|_| path)
    }

    pub fn try_own(&self) -> Result<Option<Ownership>> {
        let lock =
            File::create(self.stores()?.join("owner.lock")).with_context(|| self.trouble())?;
        match lock.try_lock() {
            Ok(()) => {
                // The last owner's port may be anyone's by now.
                let _ = fs::remove_file(self.address_file());
                Ok(Some(Ownership { _lock: lock }))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error).with_context(|| self.trouble()),
        }
    }

    /// Tells other processes where to attach.
    pub fn announce(&self, _: &Ownership, address: SocketAddr) -> Result<()> {
        self.draft(&format!("http://{address}"))?
            .persist(self.address_file())
            .with_context(|| self.trouble())?;
        Ok(())
    }

    pub fn owner_url(&self) -> Option<String> {
        fs::read_to_string(self.address_file()).ok()
    }

    fn address_file(&self) -> PathBuf {
        self.0.join("store").join("owner.address")
    }

    /// A file for this user alone, to be moved into place whole.
    fn draft(&self, text: &str) -> Result<NamedTempFile> {
        let mut file = NamedTempFile::new_in(self.stores()?).with_context(|| self.trouble())?;
        file.write_all(text.as_bytes()).with_context(|| self.trouble())?;
        Ok(file)
    }

    fn trouble(&self) -> String {
        format!("Cannot use the data folder {}", self.0.display())
    }
}

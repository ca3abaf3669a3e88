//! The `[workspace]` settings, and which folder a call's `workspace` means.

use std::{
    collections::BTreeMap,
    fs::{DirBuilder, File},
    io,
    path::{Path, PathBuf},
};

use chancery_runtime::{Call, Error, Result, text::quote};
use serde::Deserialize;
use tonic::Code;

use crate::{handoff, sandbox::Sandbox};

const PERSONAL: &str = "personal";
const SHARED: &str = "shared";

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Config {
    default: Option<String>,
    roots: BTreeMap<String, PathBuf>,
    /// Where the folders that are not mounted live.
    #[serde(skip)]
    home: PathBuf,
}

/// One workspace.
#[derive(Clone)]
pub struct Root {
    /// As the store knows it: `shared`, `personal:7`, `client:3` or a configured name.
    pub key: String,
    pub folder: PathBuf,
    is_mounted: bool,
    home: PathBuf,
}

impl Config {
    pub fn locate(&mut self, settings_folder: &Path, data_folder: &Path) {
        self.roots.values_mut().for_each(|folder| *folder = settings_folder.join(&folder));
        self.home = data_folder.join("workspaces");
    }

    pub fn mounted(&self) -> &BTreeMap<String, PathBuf> {
        &self.roots
    }

    /// `private` are Chancery's own files and folders, which no workspace may reach.
    pub fn check(&self, private: &[PathBuf]) -> Result<()> {
        let private: Vec<_> = private.iter().chain([&self.home]).map(|path| real(path)).collect();
        let overlap = |one: &Path, other: &Path| one.starts_with(other) || other.starts_with(one);
        for (name, folder) in &self.roots {
            let folder = real(folder);
            let is_plain = !name.is_empty()
                && name
                    .chars()
                    .all(|it| it.is_ascii_lowercase() || it.is_ascii_digit() || "_-".contains(it));
            let is_a_clients = name
                .strip_prefix("client:")
                .is_some_and(|id| id.parse::<u64>().is_ok_and(|it| it.to_string() == id));
            let problem = if name == PERSONAL || !(is_plain || is_a_clients) {
                "must be `shared`, `client:ID` or another name in lower case, and not `personal`"
            } else if private.iter().any(|path| overlap(path, &folder)) {
                "overlaps Chancery's own data or settings. Give it a folder of its own"
            } else if self
                .roots
                .iter()
                .any(|(other, path)| other != name && overlap(&real(path), &folder))
            {
                "overlaps another root. Give each a folder of its own"
            } else {
                continue;
            };
            return Err(Error::invalid(format!("workspace.roots.{name} {problem}.")));
        }
        if self
            .default
            .as_ref()
            .is_some_and(|name| !self.names().contains(name) || name.contains(':'))
        {
            return Err(Error::invalid(
                "workspace.default must be personal, shared or one of workspace.roots.",
            ));
        }
        Ok(())
    }

    /// The default one first.
    pub fn names(&self) -> Vec<String> {
        let mounted = self
            .roots
            .keys()
            .map(String::as_str)
            .filter(|name| *name != SHARED && !name.contains(':'));
        let mut names: Vec<_> = [PERSONAL, SHARED]
            .into_iter()
            .chain(mounted)
            .chain(["client:ID"])
            .map(str::to_owned)
            .collect();
        names.sort_by_key(|name| Some(name) != self.default.as_ref());
        names
    }

    pub(crate) async fn resolve(&self, call: &Call, given: &str) -> Result<Root> {
        let name = Some(given.trim())
            .filter(|it| !it.is_empty())
            .or(self.default.as_deref())
            .unwrap_or(PERSONAL);
        let key = match (name.to_lowercase(), name.split_once(':')) {
            (_, Some((kind, client))) if kind.eq_ignore_ascii_case("client") => {
                call.resolve_client(client).await?.map(|id| format!("client:{id}"))
            }
            (name, _) if name == PERSONAL => Some(format!("{PERSONAL}:{}", call.caller().id())),
            (name, _) => Some(name).filter(|name| name == SHARED || self.roots.contains_key(name)),
        };
        let missing = || {
            Error::not_found(format!(
                "There is no workspace {}. Use one of: {}.",
                quote(name),
                self.names().join(", ")
            ))
        };
        key.map(|key| self.root(key)).ok_or_else(missing)
    }

    pub(crate) fn root(&self, key: String) -> Root {
        let mounted = self.roots.get(&key);
        let folder = mounted.cloned().unwrap_or_else(|| self.home.join(key.replace(':', "-")));
        Root { key, folder, is_mounted: mounted.is_some(), home: self.home.clone() }
    }
}

/// Without links, as far as it exists.
fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => real(parent).join(name),
        _ => path.to_owned(),
    })
}

impl Root {
    /// A folder of Chancery's own is made on first use.
    pub fn open(&self) -> Result<Sandbox> {
        let opened = match Sandbox::open(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && !self.is_mounted => {
                self.create()
            }
            opened => opened,
        };
        opened.map_err(|error| self.unavailable(error))
    }

    /// Keeps other processes on this data folder from changing the workspace. The system frees it if this one dies.
    pub fn lock(&self) -> Result<File> {
        let lock = || {
            let file =
                File::create(self.own_file(&format!("{}.lock", self.key.replace(':', "-")))?)?;
            file.lock().map(|()| file)
        };
        lock().map_err(|error| self.unavailable(error))
    }

    /// A place for the service's own use, outside every workspace.
    pub fn own_file(&self, name: &str) -> io::Result<PathBuf> {
        let (folder, mut builder) = (self.home.join(".service"), DirBuilder::new());
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&folder)?;
        Ok(folder.join(name))
    }

    /// Made aside and moved into place, so that nobody finds it without its handoff files.
    fn create(&self) -> io::Result<Sandbox> {
        let creation = File::create(self.own_file("creation.lock")?)?;
        creation.lock()?;
        if !self.folder.exists() {
            let draft = self.own_file("new")?;
            std::fs::create_dir_all(&draft)?;
            for note in handoff::NOTES {
                let mut file = File::create(draft.join(note.filename()))?;
                io::Write::write_all(&mut file, note.beginning().as_bytes())?;
                file.sync_all()?;
            }
            std::fs::rename(draft, &self.folder)?;
            crate::sandbox::sync(&Sandbox::open(&self.home)?.top)?;
        }
        Sandbox::open(&self.folder)
    }

    fn unavailable(&self, cause: io::Error) -> Error {
        let message = "The workspace's folder is missing or cannot be opened. Ask an admin to check workspace.roots.";
        Error::new(Code::Unavailable, "WORKSPACE_UNAVAILABLE", message)
            .because(format!("{}: {cause}", self.folder.display()))
    }
}

//! A workspace's repository, through libgit2, which runs no hook, filter or other program.

mod commit;
mod history;

use chancery_runtime::{Error, Result};
use git2::{ConfigLevel, ErrorCode, Repository, RepositoryInitOptions, RepositoryOpenFlags};

use crate::{path::refused, roots::Root};

const NO_REPOSITORY: &str = "NOT_A_REPOSITORY";
/// Laid over a repository's own settings, which stay as they are.
const OWN_SETTINGS: &str = "[core]\n\tfsyncObjectFiles = true\n";

pub struct Git(Repository);

impl Git {
    /// Only the workspace's own repository: never one above it, or one that a link leads to.
    pub fn open(root: &Root) -> Result<Self> {
        let Ok(entry) = root.open()?.top.symlink_metadata(".git") else {
            return Err(Error::precondition(
                NO_REPOSITORY,
                "This workspace is not a git repository yet. Call git_init first.",
            ));
        };
        let open = |path: &std::path::Path| {
            Repository::open_ext(path, RepositoryOpenFlags::NO_SEARCH, [""; 0]).map_err(fault)
        };
        let mut repository = open(&root.folder.join(".git"))?;
        if !entry.is_dir() {
            // A worktree or a submodule, which counts only if its repository points back here.
            repository = open(repository.path())?;
        }
        let [folder, git_folder] = [Some(&*root.folder), Some(repository.path())]
            .map(|it| it.and_then(|it| it.canonicalize().ok()));
        let is_within_reach = !entry.is_dir()
            && git_folder.zip(folder.as_ref()).is_none_or(|(git, folder)| git.starts_with(folder));
        if is_within_reach || repository.workdir().and_then(|it| it.canonicalize().ok()) != folder {
            return Err(refused(
                ".git",
                "belongs to another folder than this workspace, so the git tools cannot use it",
            ));
        }
        Ok(Self(repository))
    }

    pub fn open_if_any(root: &Root) -> Result<Option<Self>> {
        Self::open(root)
            .map(Some)
            .or_else(|error| if error.reason() == NO_REPOSITORY { Ok(None) } else { Err(error) })
    }

    pub fn init(root: &Root) -> Result<()> {
        let mut options = RepositoryInitOptions::new();
        options.no_reinit(true).external_template(false).initial_head("main").map_err(fault)?;
        Repository::init_opts(&root.folder, &options).map(drop).map_err(fault)
    }

    fn sync_writes(&self, root: &Root) -> Result<()> {
        let settings = root.own_file("gitconfig").map_err(Error::internal)?;
        if !settings.exists() {
            std::fs::write(&settings, OWN_SETTINGS).map_err(Error::internal)?;
        }
        self.0
            .config()
            .and_then(|mut config| config.add_file(&settings, ConfigLevel::App, true))
            .map_err(fault)
    }

    /// `None` before the first commit.
    fn head(&self) -> Result<Option<git2::Commit<'_>>> {
        match self.0.head() {
            Err(error) if error.code() == ErrorCode::UnbornBranch => Ok(None),
            head => head.and_then(|head| head.peel_to_commit()).map(Some).map_err(fault),
        }
    }

    pub fn branch(&self) -> Option<String> {
        let head = self.0.find_reference("HEAD").ok()?;
        Some(head.symbolic_target().ok()??.trim_start_matches("refs/heads/").to_owned())
    }
}

/// libgit2's own words name paths on the server, so they go to the log only.
fn fault(error: git2::Error) -> Error {
    let message = match error.code() {
        ErrorCode::Locked | ErrorCode::Modified => {
            "Another program is using the repository. Try again; if this lasts, ask a person to remove a stale .lock file in .git."
        }
        ErrorCode::Owner => {
            "The repository belongs to another user of the machine. Ask an admin to list it under git's safe.directory."
        }
        _ => {
            "The repository is damaged, or uses a feature that Chancery's git lacks. The server's log has the cause."
        }
    };
    Error::precondition("GIT_FAILED", message).because(error)
}

//! What has changed, and committing it.

use std::{io::ErrorKind, path::Path};

use chancery_proto::workspace::{self, ChangedFile, GitCommitResponse};
use chancery_runtime::{Caller, Error, Result, text::quote};
use git2::{
    AttrCheckFlags, Index, IndexEntryExtendedFlag, Oid, RepositoryState, Signature, Status,
    StatusOptions,
};

use super::{Git, fault, history::describe};
use crate::{
    change::{Change, Evidence},
    path::is_off_limits,
    roots::Root,
};

impl Git {
    pub fn changes(&self) -> Result<Vec<ChangedFile>> {
        let changes = self.statuses()?.into_iter().filter_map(|(path, status)| {
            let is_new = status.is_index_new() || status.is_wt_new() && !status.is_index_deleted();
            let is_gone =
                status.is_wt_deleted() || status.is_index_deleted() && !status.is_wt_new();
            let change = match (is_new, is_gone) {
                _ if status.is_conflicted() => workspace::Change::Conflicted,
                (true, true) => return None,
                (true, false) => workspace::Change::Added,
                (false, true) => workspace::Change::Deleted,
                (false, false) => workspace::Change::Modified,
            };
            Some(ChangedFile {
                path: String::from_utf8_lossy(&path).into_owned(),
                change: change.into(),
            })
        });
        Ok(changes.collect())
    }

    /// Without other repositories inside this one, which libgit2 gives as folders.
    fn statuses(&self) -> Result<Vec<(Vec<u8>, Status)>> {
        let mut options = StatusOptions::new();
        options.include_untracked(true).recurse_untracked_dirs(true).exclude_submodules(true);
        let statuses = self.0.statuses(Some(&mut options)).map_err(fault)?;
        let statuses = statuses.iter().map(|entry| (entry.path_bytes().to_vec(), entry.status()));
        let index = self.0.index().map_err(fault)?;
        let is_real = |(path, status): &(Vec<u8>, Status)| {
            let name = String::from_utf8_lossy(path);
            !name.ends_with('/')
                && !name.split('/').any(is_off_limits)
                && (!status.is_wt_deleted() || self.is_really_gone(&index, Path::new(&*name)))
        };
        Ok(statuses.filter(is_real).collect())
    }

    /// libgit2 also reports as deleted what a sparse checkout leaves out, and what it may not read.
    pub(super) fn is_really_gone(&self, index: &Index, path: &Path) -> bool {
        let is_left_out = index.get_path(path, 0).is_some_and(|it| {
            IndexEntryExtendedFlag::from_bits_truncate(it.flags_extended).is_skip_worktree()
        });
        let folder =
            self.0.workdir().zip(path.parent()).map(|(top, parent)| top.join(parent).read_dir());
        !is_left_out
            && !matches!(folder, Some(Err(error)) if error.kind() == ErrorKind::PermissionDenied)
    }

    /// Writes the commit's objects. Only making the change moves the branch and the index.
    pub fn plan_commit(
        self,
        root: &Root,
        caller: &Caller,
        message: &str,
    ) -> Result<(Change, GitCommitResponse)> {
        self.sync_writes(root)?;
        let mut index = self.0.index().map_err(fault)?;
        self.ensure_idle(&index)?;
        self.stage_all(&mut index)?;
        let (reply, parent_id) = self.write_commit(&mut index, caller, message)?;
        drop(index);
        let id = reply.commit.as_ref().map(|commit| commit.id.clone()).unwrap_or_default();
        let (evidence, log_line) = (
            Evidence::Commit { id: id.clone() },
            format!("commit: {}", message.trim().lines().next().unwrap_or_default()),
        );
        let make = move || self.advance(&id, parent_id, &log_line).map_err(fault);
        Ok((Change { evidence, kept: None, make: Box::new(make) }, reply))
    }

    fn ensure_idle(&self, index: &Index) -> Result<()> {
        if self.0.state() != RepositoryState::Clean || index.has_conflicts() {
            return Err(Error::precondition(
                "GIT_BUSY",
                "Someone is in the middle of a merge, rebase or the like here. They must finish it first.",
            ));
        }
        if self.0.path().join("index.lock").exists() {
            return Err(fault(git2::Error::new(
                git2::ErrorCode::Locked,
                git2::ErrorClass::Index,
                "index.lock exists",
            )));
        }
        Ok(())
    }

    /// In memory only.
    fn stage_all(&self, index: &mut Index) -> Result<()> {
        let mut statuses = self.statuses()?;
        // Removals first, since a file may have taken a folder's place.
        statuses.sort_by_key(|(_, status)| !status.is_wt_deleted());
        for (path, status) in statuses {
            let path = str::from_utf8(&path).map_err(|_| {
                Error::precondition(
                    "GIT_FAILED",
                    format!(
                        "The name {} is not UTF-8. A person must rename or commit it.",
                        quote(&String::from_utf8_lossy(&path))
                    ),
                )
            })?;
            let is_staged = status.intersects(Status::INDEX_NEW | Status::INDEX_MODIFIED);
            if is_staged && status.is_wt_deleted() {
                return Err(Error::precondition(
                    "GIT_BUSY",
                    format!(
                        "{} is staged but no longer in the folder, so this commit would lose it. A person must commit or unstage it.",
                        quote(path)
                    ),
                ));
            }
            if status.is_wt_deleted() {
                index.remove_path(Path::new(path)).map_err(fault)?;
            } else if status
                .intersects(Status::WT_NEW | Status::WT_MODIFIED | Status::WT_TYPECHANGE)
            {
                self.refuse_conversion(path)?;
                index.add_path(Path::new(path)).map_err(fault)?;
            }
        }
        Ok(())
    }

    /// Also gives the commit's parent.
    fn write_commit(
        &self,
        index: &mut Index,
        caller: &Caller,
        message: &str,
    ) -> Result<(GitCommitResponse, Option<Oid>)> {
        let tree = index.write_tree().and_then(|id| self.0.find_tree(id)).map_err(fault)?;
        let parent = self.head()?;
        let before = parent.as_ref().map(git2::Commit::tree).transpose().map_err(fault)?;
        let diff = self.0.diff_tree_to_tree(before.as_ref(), Some(&tree), None).map_err(fault)?;
        let files_changed = diff.deltas().len() as i32;
        if files_changed == 0 {
            return Err(Error::precondition(
                "NOTHING_TO_COMMIT",
                "There is nothing to commit: no file has changed since the last commit, apart from ignored ones and those of other repositories.",
            ));
        }
        let name =
            caller.person.user.name.replace(|it: char| it.is_control() || "<>".contains(it), "");
        let author = Signature::now(&name, caller.email())
            .or_else(|_| Signature::now(caller.email(), caller.email()))
            .map_err(fault)?;
        let message = format!("{}\n", message.trim());
        let id = self.0.commit(None, &author, &author, &message, &tree, &Vec::from_iter(&parent));
        let commit = id.and_then(|id| self.0.find_commit(id)).map_err(fault)?;
        let reply = GitCommitResponse { commit: Some(describe(&commit)), files_changed };
        Ok((reply, parent.map(|it| it.id())))
    }

    /// The index first: without the branch, that only leaves the changes staged.
    fn advance(&self, id: &str, parent: Option<Oid>, log_line: &str) -> Result<(), git2::Error> {
        self.0.index()?.write()?;
        let (head, id) =
            (self.0.find_reference("HEAD")?, Oid::from_str_ext(id, self.0.object_format())?);
        let branch = head.symbolic_target()?.unwrap_or("HEAD");
        match parent {
            Some(parent) => self.0.reference_matching(branch, id, true, parent, log_line).map(drop),
            None => self.0.reference(branch, id, false, log_line).map(drop),
        }
    }

    /// Whether the current branch has the commit.
    pub fn has_commit(&self, id: &str) -> Result<bool> {
        let id = Oid::from_str_ext(id, self.0.object_format()).map_err(fault)?;
        Ok(self.head()?.is_some_and(|head| {
            head.id() == id || self.0.graph_descendant_of(head.id(), id).unwrap_or(false)
        }))
    }

    /// Without its filter, a file meant for Git LFS or git-crypt would be stored as it is, or restored as it is stored.
    pub(super) fn refuse_conversion(&self, path: &str) -> Result<()> {
        let attribute =
            |name| self.0.get_attr(Path::new(path), name, AttrCheckFlags::default()).ok().flatten();
        let is_set_up = |filter: &&str| {
            self.0.config().is_ok_and(|config| {
                ["clean", "process", "required"]
                    .iter()
                    .any(|key| config.get_entry(&format!("filter.{filter}.{key}")).is_ok())
            })
        };
        match attribute("filter").filter(is_set_up).or(attribute("working-tree-encoding")) {
            Some(conversion) => Err(Error::precondition(
                "GIT_FAILED",
                format!(
                    "Git converts {} with {}, and Chancery runs no programs. A person must do this with git.",
                    quote(path),
                    quote(conversion)
                ),
            )),
            None => Ok(()),
        }
    }
}

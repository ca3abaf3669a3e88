//! The ways into a workspace: each resolves the caller's root, and then looks at it or changes it.

use std::sync::Arc;

use chancery_runtime::{Call, Node, Reply, Result, Store, actor::off_thread};
use prost::Name;
use tokio_util::sync::CancellationToken;
use tonic::Response;

use crate::{
    actor::Writers,
    change::{Change, Target},
    handoff::{NOTES, Note},
    path::RelativePath,
    roots::{Config, Root},
    sandbox::{LastLink, Place, Sandbox},
};

pub struct Workspaces {
    pub node: Arc<Node>,
    pub config: Arc<Config>,
    pub store: Store,
    pub writers: Arc<Writers>,
}

impl Workspaces {
    /// Runs `work` where it may block. Its token is cancelled if the caller leaves.
    pub async fn look<T: Send + 'static>(
        &self,
        call: &Call,
        workspace: &str,
        work: impl FnOnce(&Root, &CancellationToken) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (root, cancelled) =
            (self.config.resolve(call, workspace).await?, CancellationToken::new());
        let _cancel_when_dropped = cancelled.clone().drop_guard();
        off_thread(move || work(&root, &cancelled)).await
    }

    pub async fn look_at<T: Send + 'static>(
        &self,
        call: &Call,
        workspace: &str,
        path: &str,
        work: impl FnOnce(Place) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let path = RelativePath::parse(path)?;
        let root = self.config.resolve(call, workspace).await?;
        // Most looks are over sooner than another thread would wake.
        tokio::task::block_in_place(|| work(root.open()?.find(&path, LastLink::Follow)?))
    }

    pub async fn change<T: Name + Default + 'static>(
        &self,
        call: Call,
        workspace: String,
        plan: impl FnOnce(&Root, &Sandbox) -> Result<(Change, T)> + Send + 'static,
    ) -> Reply<T> {
        let root = self.config.resolve(&call, &workspace).await?;
        Ok(Response::new(self.writers.change(call, root, plan).await?))
    }

    /// The notes' contents. A write also creates the missing notes; a read returns their templates.
    pub async fn notes(
        &self,
        call: &Call,
        workspace: &str,
        notes: Vec<Note>,
    ) -> Result<Vec<(Note, Vec<u8>)>> {
        let read = move |root: &Root, _: &_| {
            let sandbox = root.open()?;
            let is_complete =
                NOTES.iter().all(|note| sandbox.top.symlink_metadata(note.filename()).is_ok());
            let contents = notes.into_iter().map(|note| {
                Ok((note, Target::note(&sandbox, note)?.content.unwrap_or(note.beginning().into())))
            });
            Ok((contents.collect::<Result<Vec<_>>>()?, (!is_complete).then(|| root.clone())))
        };
        let (contents, incomplete) = self.look(call, workspace, read).await?;
        if let Some(root) = incomplete.filter(|_| call.is_write()) {
            self.writers.begin_notes(&root).await?;
        }
        Ok(contents)
    }

    /// The root, and the path under which it keeps the file's past.
    pub async fn past_of(
        &self,
        call: &Call,
        workspace: &str,
        filename: &str,
    ) -> Result<(Root, RelativePath)> {
        let path = RelativePath::of_file(filename)?;
        self.look(call, workspace, move |root, _| {
            Ok((root.clone(), root.open()?.find(&path, LastLink::Follow)?.path))
        })
        .await
    }
}

//! Each root's writer, which makes a version check and its write one step. There may be thousands
//! of roots, so a writer exists only while changes are waiting for it.

use std::{
    collections::HashMap,
    fs::File,
    sync::{Arc, Weak},
};

use chancery_runtime::{Call, Error, Result, Store, actor::off_thread, store::Ending};
use parking_lot::Mutex;
use prost::Name;
use tokio::sync::OwnedMutexGuard;

use crate::{
    change::{Change, Evidence, Target},
    handoff::NOTES,
    roots::{Config, Root},
    sandbox::Sandbox,
    store,
};

const MOST_WAITING: usize = 1024;

type Queue = tokio::sync::Mutex<()>;

pub struct Writers {
    store: Store,
    queues: Mutex<HashMap<String, Weak<Queue>>>,
}

/// Nobody else changes the root while this is held, in this process or another.
struct Turn {
    _among_processes: File,
    _within_process: OwnedMutexGuard<()>,
}

impl Writers {
    pub fn new(store: Store) -> Self {
        Self { store, queues: Mutex::default() }
    }

    /// Plans a change on the root as it is once its turn has come, records it, and makes it.
    pub async fn change<T: Name + Default + 'static>(
        self: &Arc<Self>,
        call: Call,
        root: Root,
        plan: impl FnOnce(&Root, &Sandbox) -> Result<(Change, T)> + Send + 'static,
    ) -> Result<T> {
        let writers = self.clone();
        // In a task of its own, so that a caller who leaves cannot stop it halfway.
        let work = async move {
            // With one waiter per user in the root's FIFO queue, users are served in round-robin order.
            let user_queue = writers.queue(&format!("{} {}", root.key, call.caller().id()))?;
            let _user_lock = user_queue.lock().await;
            let _turn = writers.turn(&root).await?;
            if let Some(first) = writers.store.replay(&call).await? {
                return Ok(first);
            }
            let (key, by) = (root.key.clone(), call.caller().email().to_owned());
            let (Change { evidence, kept, make }, reply) =
                off_thread(move || plan(&root, &root.open()?)).await?;
            let intent = (key.clone(), serde_json::to_vec(&evidence).map_err(Error::internal)?);
            let keep = async move |transaction: &_| match kept {
                Some(kept) => store::keep(transaction, &key, &by, kept).await,
                None => Ok(()),
            };
            writers.store.change_outside(&call, intent, &reply, keep, off_thread(make)).await?;
            Ok(reply)
        };
        tokio::spawn(work).await.map_err(Error::internal)?
    }

    /// Makes the handoff notes that a mounted folder lacks. One that cannot be written is read as new.
    pub async fn begin_notes(&self, root: &Root) -> Result<()> {
        let (turn, root) = (self.turn(root).await?, root.clone());
        off_thread(move || {
            let (_turn, sandbox) = (turn, root.open()?);
            for note in NOTES {
                let missing =
                    Target::note(&sandbox, note).ok().filter(|target| target.content.is_none());
                let _ = missing.map(|target| (target.replace(note.beginning().into())?.0.make)());
            }
            Ok(())
        })
        .await
    }

    /// Settles what an earlier run left, without waiting for the next change.
    pub async fn recover(self: Arc<Self>, config: Arc<Config>) -> Result<()> {
        for key in self.store.scopes_with_leftovers().await? {
            self.turn(&config.root(key)).await?;
        }
        Ok(())
    }

    async fn turn(&self, root: &Root) -> Result<Turn> {
        let within_process = self.queue(&root.key)?.lock_owned().await;
        let locked = root.clone();
        let turn = Turn {
            _among_processes: off_thread(move || locked.lock()).await?,
            _within_process: within_process,
        };
        while let Some(leftover) = self.store.leftover(&root.key).await? {
            let (evidence, root) =
                (serde_json::from_slice::<Evidence>(&leftover.evidence), root.clone());
            let ending = off_thread(move || evidence.map_err(Error::internal)?.ending(&root)).await;
            self.store.settle(leftover.id, ending.unwrap_or(Ending::Unknown)).await?;
        }
        Ok(turn)
    }

    fn queue(&self, key: &str) -> Result<Arc<Queue>> {
        let mut queues = self.queues.lock();
        queues.retain(|_, queue| queue.strong_count() > 0);
        let queue = queues.get(key).and_then(Weak::upgrade).unwrap_or_default();
        if Arc::strong_count(&queue) > MOST_WAITING {
            return Err(Error::overloaded().reworded(
                "This workspace has more changes waiting than it can take. Try again shortly.",
            ));
        }
        queues.insert(key.to_owned(), Arc::downgrade(&queue));
        Ok(queue)
    }
}

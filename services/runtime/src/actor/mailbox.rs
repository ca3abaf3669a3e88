//! A bounded mailbox that is fair between users: round-robin among them, and FIFO for each.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use prometheus_client::metrics::gauge::Gauge;
use tokio::sync::{Notify, oneshot};

use super::assert_outside_transaction;
use crate::{Error, Result, limiter::get_current_user_id};

const MAX_BATCH_SIZE: usize = 512;

struct Shared<Message> {
    queues: Mutex<Queues<Message>>,
    changed: Notify,
    capacity: usize,
    depth: Gauge,
}

struct Queues<Message> {
    /// Each user's messages, next user first. None is empty.
    by_user: VecDeque<(Option<i64>, VecDeque<Message>)>,
    message_count: usize,
    /// The sender, or the last receiver, was dropped.
    is_closed: bool,
}

pub struct Mailbox<Message>(Arc<Shared<Message>>);

/// The receiving end of a mailbox. It outlives a restart, so waiting messages are not lost.
pub struct Inbox<Message>(Arc<Receiver<Message>>);

struct Receiver<Message>(Arc<Shared<Message>>);

pub(super) fn create_mailbox<Message>(
    capacity: usize,
    depth: Gauge,
) -> (Mailbox<Message>, Inbox<Message>) {
    let queues =
        Mutex::new(Queues { by_user: VecDeque::new(), message_count: 0, is_closed: false });
    let shared = Arc::new(Shared { queues, changed: Notify::new(), capacity, depth });
    (Mailbox(shared.clone()), Inbox(Arc::new(Receiver(shared))))
}

impl<Message> Mailbox<Message> {
    /// Never waits, and calls `build_message` only if there is room. A user is refused once they
    /// occupy as many slots as are free, so one user fills at most half of the mailbox.
    pub fn send(&self, build_message: impl FnOnce() -> Message) -> Result<()> {
        let (shared, user_id) = (&self.0, get_current_user_id());
        {
            let mut queues = shared.queues.lock();
            if queues.is_closed {
                return Err(create_restart_error());
            }
            let occupied_count = match user_id {
                Some(_) => queues.find_queue(user_id).map_or(0, |queue| queue.len()),
                None => 0,
            };
            if queues.message_count + occupied_count >= shared.capacity {
                return Err(Error::overloaded());
            }
            queues.message_count += 1;
        }
        // Building or dropping a message may send another, so neither happens under the lock.
        let message = build_message();
        let mut queues = shared.queues.lock();
        if queues.is_closed {
            drop(queues);
            return Err(create_restart_error());
        }
        match queues.find_queue(user_id) {
            Some(queue) => queue.push_back(message),
            None => queues.by_user.push_back((user_id, VecDeque::from([message]))),
        }
        shared.depth.inc();
        drop(queues);
        shared.changed.notify_one();
        Ok(())
    }

    pub async fn ask<T>(
        &self,
        build_message: impl FnOnce(oneshot::Sender<Result<T>>) -> Message,
    ) -> Result<T> {
        assert_outside_transaction();
        let (reply, response) = oneshot::channel();
        self.send(|| build_message(reply))?;
        response.await.unwrap_or_else(|_| Err(create_restart_error()))
    }
}

fn create_restart_error() -> Error {
    Error::unavailable(
        "The service is restarting. Try again shortly; repeat a write with the same request_id.",
    )
}

impl<Message> Inbox<Message> {
    /// Returns `None` once the mailbox is dropped and empty. Cancel safe.
    pub async fn next(&self) -> Option<Message> {
        let shared = &self.0.0;
        loop {
            let changed = shared.changed.notified();
            {
                let mut queues = shared.queues.lock();
                let message = queues.pop_message();
                if message.is_some() || queues.is_closed {
                    shared.depth.dec_by(message.is_some().into());
                    return message;
                }
            }
            changed.await;
        }
    }

    pub async fn take_waiting(&self) -> Vec<Message> {
        let shared = &self.0.0;
        let mut queues = shared.queues.lock();
        let messages: Vec<_> =
            std::iter::from_fn(|| queues.pop_message()).take(MAX_BATCH_SIZE).collect();
        shared.depth.dec_by(messages.len() as i64);
        messages
    }
}

impl<Message> Queues<Message> {
    fn find_queue(&mut self, user_id: Option<i64>) -> Option<&mut VecDeque<Message>> {
        self.by_user.iter_mut().find(|(id, _)| *id == user_id).map(|(_, queue)| queue)
    }

    fn pop_message(&mut self) -> Option<Message> {
        let (user_id, mut queue) = self.by_user.pop_front()?;
        let message = queue.pop_front();
        if !queue.is_empty() {
            self.by_user.push_back((user_id, queue));
        }
        self.message_count -= 1;
        message
    }
}

impl<Message> Clone for Inbox<Message> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Message> Drop for Mailbox<Message> {
    fn drop(&mut self) {
        self.0.queues.lock().is_closed = true;
        self.0.changed.notify_waiters();
    }
}

impl<Message> Drop for Receiver<Message> {
    /// Drops the waiting messages, which fails their senders' `ask`.
    fn drop(&mut self) {
        let mut queues = self.0.queues.lock();
        queues.is_closed = true;
        let messages = std::mem::take(&mut queues.by_user);
        drop(queues);
        drop(messages);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limiter::CURRENT_USER_ID;

    #[tokio::test]
    async fn a_flood_neither_fills_the_mailbox_nor_delays_other_users() {
        let (mailbox, inbox) = create_mailbox(8, Gauge::default());
        let send_as = |user_id, message| {
            CURRENT_USER_ID.sync_scope(Some(user_id), || mailbox.send(|| message).is_ok())
        };
        assert_eq!((10..100).filter(|message| send_as(1, *message)).count(), 4);
        assert!(send_as(2, 20) && send_as(2, 21) && send_as(3, 30));
        assert_eq!(inbox.next().await, Some(10));
        assert_eq!(inbox.take_waiting().await, [20, 30, 11, 21, 12, 13]);
        drop(mailbox);
        assert_eq!(inbox.next().await, None);
    }

    #[tokio::test]
    async fn dropping_the_inbox_fails_waiting_and_later_requests() {
        let (mailbox, inbox) = create_mailbox::<oneshot::Sender<Result<()>>>(8, Gauge::default());
        let (waiting, ()) = tokio::join!(biased; mailbox.ask(|reply| reply), async { drop(inbox) });
        for result in [waiting, mailbox.ask(|reply| reply).await] {
            assert_eq!(result.unwrap_err().reason(), "UNAVAILABLE");
        }
    }
}

//! An MCP server that runs as a child process, shared by all callers.

use std::{collections::HashMap, env, path::PathBuf, process::Stdio, sync::Arc, time::Duration};

use chancery_runtime::{Error, Result, settings::harmless_variables};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    io::{AsyncWriteExt, BufReader},
    process::{Child, ChildStdout, Command},
    sync::{Notify, mpsc},
    time::sleep,
};
use tokio_util::task::AbortOnDropHandle;

use super::session::{Messages, declined};
use crate::{
    stdio::{next_line, salvage_id},
    upstream::{
        Config,
        call::{not_delivered, too_long, unreachable},
    },
};

const WAITING_MESSAGES: usize = 64;
/// After so many bytes that answer nothing, reading pauses, so that a flood costs the others little.
const CHATTER_BYTES: usize = 32 << 10;
const CHATTER_PAUSE: Duration = Duration::from_millis(10);

/// By request id.
type Waiting = Arc<Mutex<HashMap<u64, Waiter>>>;

struct Waiter {
    sender: mpsc::Sender<Result<Value>>,
    /// Whether the program may be asking on its behalf: it is a caller's call.
    may_be_asked: bool,
    /// The id of the program's request that it has yet to answer.
    owes: Option<Value>,
}

pub struct Program {
    lines: mpsc::Sender<String>,
    waiting: Waiting,
    task: AbortOnDropHandle<()>,
}

/// Takes along whatever the program has started, as `npx` does.
struct Family(Child);

#[cfg(unix)]
impl Drop for Family {
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process_group};
        let _ = self
            .0
            .id()
            .and_then(|id| Pid::from_raw(id as i32))
            .map(|group| kill_process_group(group, Signal::KILL));
    }
}

/// A path is relative to the settings file, and a bare name is looked for on `PATH`.
fn program(config: &Config) -> PathBuf {
    let name = &config.command[0];
    if name.contains(['/', '\\']) {
        return config.folder.join(name);
    }
    let is_on_path = |ending: &str| {
        let folders = env::var_os("PATH").unwrap_or_default();
        env::split_paths(&folders).any(|folder| folder.join(format!("{name}{ending}")).is_file())
    };
    // On Windows only `.exe` is tried, and `npx` is a `.cmd` there.
    if cfg!(windows) && !is_on_path(".exe") && is_on_path(".cmd") {
        return format!("{name}.cmd").into();
    }
    name.into()
}

fn command(config: &Config) -> Command {
    let mut command = Command::new(program(config));
    command
        .args(&config.command[1..])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .current_dir(&config.folder);
    command.env_clear().envs(harmless_variables());
    // A name that came through a CHANCERY_ variable has lost its capitals.
    command
        .envs(&config.env)
        .envs(config.env.iter().map(|(name, value)| (name.to_uppercase(), value)));
    #[cfg(unix)]
    command.process_group(0);
    command
}

impl Program {
    /// `changed` is told when the program says that its lists have changed, and when it ends.
    pub fn start(config: &Config, changed: Arc<Notify>) -> Result<Self> {
        let mut child = Family(command(config).spawn().map_err(|error| {
            not_delivered(format!("cannot start {}: {error}", config.command[0]))
        })?);
        let ((mut input, output), errors) = child
            .0
            .stdin
            .take()
            .zip(child.0.stdout.take())
            .zip(child.0.stderr.take())
            .ok_or_else(|| Error::internal("a child has no pipes"))?;

        let ((lines, mut to_write), waiting) =
            (mpsc::channel::<String>(WAITING_MESSAGES), Waiting::default());
        let (reader, name) = (
            Reader {
                waiting: waiting.clone(),
                lines: lines.clone(),
                changed,
                limit: config.reply_bytes,
            },
            config.command[0].clone(),
        );
        let task = tokio::spawn(async move {
            let (mut errors, mut last_words) = (BufReader::new(errors), Vec::new());
            let write = async {
                while let Some(line) = to_write.recv().await
                    && input.write_all(line.as_bytes()).await.is_ok()
                {}
            };
            let log = async {
                while let Ok(Some(line)) = next_line(&mut errors, 500).await {
                    tracing::debug!(program = name, "{}", String::from_utf8_lossy(&line));
                    last_words = line;
                    sleep(Duration::from_millis(1)).await;
                }
                std::future::pending().await
            };
            tokio::select! { () = reader.read(output) => {} () = write => {} () = log => {} }
            let ended =
                unreachable(format!("the program ended. {}", String::from_utf8_lossy(&last_words)));
            to_write.close();
            reader
                .waiting
                .lock()
                .drain()
                .for_each(|(_, caller)| drop(caller.sender.try_send(Err(ended.clone()))));
            reader.changed.notify_one();
            drop(child);
        });
        Ok(Self { lines, waiting, task: AbortOnDropHandle::new(task) })
    }

    pub fn is_alive(&self) -> bool {
        !self.lines.is_closed()
    }

    pub fn stop(&self) {
        self.task.abort();
        self.waiting.lock().clear();
    }

    pub async fn send(&self, message: &Value) -> Result<()> {
        if message["method"].is_null() {
            self.waiting
                .lock()
                .values_mut()
                .for_each(|it| drop(it.owes.take_if(|id| *id == message["id"])));
        }
        self.lines
            .send(format!("{message}\n"))
            .await
            .map_err(|_| not_delivered("the program has ended"))
    }

    pub async fn request(&self, id: u64, message: &Value) -> Result<Messages> {
        let (sender, mut receiver) = mpsc::channel(WAITING_MESSAGES);
        {
            let mut waiting = self.waiting.lock();
            waiting.retain(|_, caller| !caller.sender.is_closed());
            let may_be_asked = message["method"]
                .as_str()
                .is_some_and(|it| ["tools/call", "prompts/get", "resources/read"].contains(&it));
            waiting.insert(id, Waiter { sender, may_be_asked, owes: None });
        }
        self.send(message).await?;
        Ok(stream::poll_fn(move |context| receiver.poll_recv(context)).boxed())
    }
}

struct Reader {
    waiting: Waiting,
    lines: mpsc::Sender<String>,
    changed: Arc<Notify>,
    limit: usize,
}

impl Reader {
    async fn read(&self, output: ChildStdout) {
        let (mut output, mut chatter) = (BufReader::new(output), 0);
        while let Ok(Some(line)) = next_line(&mut output, self.limit).await {
            if !self.deliver(&line) {
                chatter += line.len() + 100;
            }
            if chatter > CHATTER_BYTES {
                sleep(
                    CHATTER_PAUSE * (std::mem::take(&mut chatter) / CHATTER_BYTES).min(100) as u32,
                )
                .await;
            }
        }
    }

    /// Whether the line was a response that someone waited for.
    fn deliver(&self, line: &[u8]) -> bool {
        let (id, response) = if line.len() > self.limit {
            (salvage_id(line).and_then(|id| id.as_u64()), Err(too_long(self.limit)))
        } else {
            let Ok(message) = serde_json::from_slice::<Value>(line) else { return false };
            if message["method"].is_string() {
                self.pass_on(message);
                return false;
            }
            (message["id"].as_u64(), Ok(message))
        };
        id.and_then(|id| self.waiting.lock().remove(&id))
            .is_some_and(|caller| caller.sender.try_send(response).is_ok())
    }

    /// Progress names its call. A server's request does not, so it goes to a caller only if just one can be meant.
    fn pass_on(&self, message: Value) {
        if message["method"].as_str().is_some_and(|it| it.ends_with("/list_changed")) {
            return self.changed.notify_one();
        }
        let (mut waiting, is_request) = (self.waiting.lock(), !message["id"].is_null());
        let caller = match message["params"]["progressToken"].as_u64() {
            Some(id) => waiting.get_mut(&id),
            None => {
                let mut working = waiting
                    .values_mut()
                    .filter(|it| it.may_be_asked && it.owes.is_none() && !it.sender.is_closed());
                working.next().filter(|_| is_request && working.next().is_none())
            }
        };
        // The last place is kept for the response.
        match caller.filter(|it| it.sender.capacity() > 1) {
            Some(caller) => {
                caller.owes = is_request.then(|| message["id"].clone()).or(caller.owes.take());
                let _ = caller.sender.try_send(Ok(message));
            }
            None if is_request => drop(self.lines.try_send(format!("{}\n", declined(&message)))),
            None => {}
        }
    }
}

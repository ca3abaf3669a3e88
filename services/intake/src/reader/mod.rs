//! Files are read in processes of their own, so that none can crash, hang or exhaust the service.
//!
//! The service sends a line of JSON and then the file. The process answers with an empty line for
//! each page, and then a line of JSON.

mod child;
mod lane;
mod watchdog;

use std::{io, process::Stdio, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use chancery_paper::{
    Study,
    read::{Limits, Unreadable},
};
use chancery_runtime::{Error, Result, settings::harmless_variables};
use futures_util::{Stream, TryStreamExt};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdin, ChildStdout, Command},
    sync::{Mutex, Semaphore},
    time::sleep,
};

pub use self::child::serve;
pub(crate) use self::lane::Lane;
use self::watchdog::{SAMPLE_INTERVAL, STALL_TIMEOUT, Violation, Watchdog};

/// The argument that makes the `chancery` command run [`serve`].
pub const COMMAND: &str = "read-documents";
const MAX_CONCURRENT_DRAWS: usize = 2;
/// After a larger file, the process is ended to give its memory back.
const SMALL_FILE: u64 = 16 << 20;

/// The line that goes before a file.
#[derive(Deserialize, Serialize)]
struct Order {
    limits: Limits,
    size: u64,
    task: Task,
}

#[derive(Deserialize, Serialize)]
enum Task {
    Study {
        max_scan_pages: usize,
    },
    /// The page at this index.
    Draw(usize),
}

/// The last line of a process's answer.
#[derive(Deserialize, Serialize)]
enum Response<T> {
    Done(T),
    Failed(Unreadable),
    /// The file is a scan of more than `max_scan_pages`.
    Abandoned {
        page_count: usize,
    },
    /// The service stopped the process.
    #[serde(skip)]
    OverBudget,
}

pub(crate) enum ReadOutcome {
    Done(Box<Study>),
    /// The file exceeds the limits of its lane, and belongs in this one.
    Requeue(Lane),
}

pub(crate) struct Readers {
    /// The pipeline's worker count limits the other processes.
    draw_permits: Semaphore,
    idle: Mutex<Vec<Process>>,
}

struct Process {
    child: Child,
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
}

impl ReadOutcome {
    pub fn from_failure(reason: String) -> Self {
        Self::Done(Box::new(Study { gap: Some(reason), ..Study::default() }))
    }
}

impl Default for Readers {
    fn default() -> Self {
        Self { draw_permits: Semaphore::new(MAX_CONCURRENT_DRAWS), idle: Mutex::default() }
    }
}

impl Readers {
    /// A file that cannot be read gives a study with only its `gap`. An error is the service's own.
    pub async fn study(
        &self,
        limits: &Limits,
        lane: Lane,
        size: u64,
        bytes: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<ReadOutcome> {
        let task = Task::Study { max_scan_pages: lane.get_max_scan_pages() };
        let order = Order { limits: limits.clone(), size, task };
        Ok(match self.run(&order, lane.get_cpu_budget(), bytes).await? {
            Response::Done(study) => ReadOutcome::Done(study),
            Response::Failed(Unreadable(reason)) => ReadOutcome::from_failure(reason),
            Response::Abandoned { page_count } => ReadOutcome::Requeue(Lane::for_scan(page_count)),
            Response::OverBudget => ReadOutcome::Requeue(Lane::Long),
        })
    }

    /// A PNG, if the file is of a kind that has pictures.
    pub async fn draw(
        &self,
        limits: &Limits,
        index: usize,
        size: u64,
        bytes: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<Option<Vec<u8>>> {
        let order = Order { limits: limits.clone(), size, task: Task::Draw(index) };
        let _permit = self.draw_permits.acquire().await.map_err(Error::internal)?;
        Ok(match self.run::<String>(&order, Duration::MAX, bytes).await? {
            Response::Done(png) => BASE64_STANDARD.decode(png).ok(),
            _ => None,
        })
    }

    async fn run<T: DeserializeOwned>(
        &self,
        order: &Order,
        cpu_budget: Duration,
        bytes: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<Response<T>> {
        let idle = self
            .idle
            .lock()
            .await
            .pop()
            .and_then(|mut it| matches!(it.child.try_wait(), Ok(None)).then_some(it));
        let mut process = idle.map_or_else(Process::start, Ok).map_err(Error::internal)?;
        process.send_order(order, bytes).await?;
        let page_cpu_seconds = order.limits.page_cpu_seconds;
        let watchdog = Watchdog::new(Duration::from_secs(page_cpu_seconds), cpu_budget);
        let reason = match process.receive_response(watchdog).await {
            Ok(Some(response)) => {
                self.idle.lock().await.extend((order.size < SMALL_FILE).then_some(process));
                return Ok(response);
            }
            Ok(None) => {
                "Reading failed: the file is damaged, or needs more memory than one file may have."
                    .into()
            }
            Err(Violation::JobCpuBudget) => return Ok(Response::OverBudget),
            Err(Violation::PageCpuLimit) => format!(
                "Reading was stopped: one page took over {page_cpu_seconds} s of CPU time (intake.limits.page_cpu_seconds)."
            ),
            Err(Violation::Stalled) => format!(
                "Reading was stopped: it made no progress for {} s.",
                STALL_TIMEOUT.as_secs()
            ),
        };
        Ok(Response::Failed(Unreadable(reason)))
    }

    pub async fn rest(&self) {
        self.idle.lock().await.clear();
    }
}

impl Process {
    fn start() -> io::Result<Self> {
        // On Linux this is the running program even after an upgrade has replaced its file.
        let program = if cfg!(target_os = "linux") {
            format!("/proc/{}/exe", std::process::id()).into()
        } else {
            std::env::current_exe()?
        };
        let mut command = Command::new(program);
        command
            .arg(COMMAND)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .kill_on_drop(true);
        command
            .env_clear()
            .envs(harmless_variables())
            .envs(std::env::var_os("TESSDATA_PREFIX").map(|it| ("TESSDATA_PREFIX", it)));
        #[cfg(unix)]
        command.process_group(0);
        let mut child = command.spawn()?;
        let (input, output) =
            child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { child, input, output: BufReader::new(output).lines() })
    }

    /// Fails only for the storage. If the process has exited, `receive_response` reports it.
    async fn send_order(
        &mut self,
        order: &Order,
        mut bytes: impl Stream<Item = Result<Bytes>> + Unpin,
    ) -> Result<()> {
        let header = serde_json::to_string(order).map_err(Error::internal)? + "\n";
        let mut sent = self.input.write_all(header.as_bytes()).await;
        while let (Ok(()), Some(part)) = (&sent, bytes.try_next().await?) {
            sent = self.input.write_all(&part).await;
        }
        Ok(())
    }

    /// `None` if the process exited without a response.
    async fn receive_response<T: DeserializeOwned>(
        &mut self,
        mut watchdog: Watchdog,
    ) -> Result<Option<Response<T>>, Violation> {
        let process_group = self.child.id().unwrap_or_default();
        let mut next_sample = std::pin::pin!(sleep(SAMPLE_INTERVAL));
        loop {
            tokio::select! {
                biased;
                line = self.output.next_line() => match line {
                    Ok(Some(line)) if line.is_empty() => watchdog.start_page(),
                    Ok(Some(line)) => return Ok(serde_json::from_str(&line).ok()),
                    Ok(None) | Err(_) => return Ok(None),
                },
                () = &mut next_sample => {
                    watchdog.check_limits(process_group).await?;
                    next_sample.set(sleep(SAMPLE_INTERVAL));
                }
            }
        }
    }
}

#[cfg(unix)]
impl Drop for Process {
    /// Takes a running Tesseract along.
    fn drop(&mut self) {
        use rustix::process::{Pid, Signal, kill_process_group};
        let _ = self
            .child
            .id()
            .and_then(|id| Pid::from_raw(id as i32))
            .map(|group| kill_process_group(group, Signal::KILL));
    }
}

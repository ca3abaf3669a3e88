//! MCP over standard input and output. Each line is carried to an `/mcp` endpoint, so stdio has
//! the same checks as HTTP, and goes on working when that endpoint moves to another process.

use std::{collections::HashMap, io, sync::Arc, time::Duration};

use bytes::Bytes;
use chancery_runtime::{Error, Result};
use futures_util::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    sync::{Semaphore, mpsc},
};
use tokio_util::sync::CancellationToken;

use crate::{
    client::{McpClient, STATELESS, headers},
    endpoint::error_message,
};

/// Past this, reading pauses, so a client that floods gets back-pressure and not errors.
const CALLS_AT_ONCE: usize = 256;

/// How much of each end of an unreadable line is searched for its id.
const ENDS: usize = 256;
const LISTEN: &str = "subscriptions/listen";

/// What HTTP wants in headers. Anything unreadable is left for the endpoint to refuse.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Envelope {
    id: Value,
    method: Option<String>,
    params: Option<Params>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Params {
    name: Value,
    uri: Value,
    #[serde(rename = "requestId")]
    cancelled_id: Value,
    #[serde(rename = "_meta")]
    meta: Value,
}

struct Session {
    client: McpClient,
    request_bytes: usize,
    /// The revision agreed by `initialize`; newer revisions name theirs in each request.
    revision: Mutex<Option<String>>,
    running: Mutex<HashMap<String, CancellationToken>>,
    input_ended: CancellationToken,
}

/// Serves until input ends and every call has been answered.
pub async fn serve(client: McpClient, request_bytes: usize) -> io::Result<()> {
    let (input, mut output) = rmcp::transport::io::stdio_pipes();
    let session = Arc::new(Session {
        client,
        request_bytes,
        revision: Mutex::default(),
        running: Mutex::default(),
        input_ended: CancellationToken::new(),
    });
    let (answers, mut to_write) = mpsc::channel::<Bytes>(CALLS_AT_ONCE);
    let writing = async move {
        while let Some(answer) = to_write.recv().await {
            output.write_all(&[&answer[..], b"\n"].concat()).await?;
            output.flush().await?;
        }
        Ok(())
    };
    tokio::try_join!(session.read(BufReader::new(input), answers), writing).map(drop)
}

impl Session {
    async fn read(
        self: Arc<Self>,
        mut input: impl AsyncBufRead + Unpin,
        answers: mpsc::Sender<Bytes>,
    ) -> io::Result<()> {
        let room = Arc::new(Semaphore::new(CALLS_AT_ONCE));
        while let Some(line) = next_line(&mut input, self.request_bytes).await? {
            if line.trim_ascii().is_empty() {
                continue;
            }
            let envelope = envelope(&line);
            if envelope.method.as_deref() == Some("notifications/cancelled") {
                let id = envelope.params.unwrap_or_default().cancelled_id.to_string();
                self.running.lock().remove(&id).inspect(|call| call.cancel());
                continue;
            }
            let (id, cancel) = (envelope.id.to_string(), CancellationToken::new());
            self.running.lock().insert(id.clone(), cancel.clone());
            let (session, answers, turn) =
                (self.clone(), answers.clone(), room.clone().acquire_owned().await);
            tokio::spawn(async move {
                cancel.run_until_cancelled(session.answer(envelope, line.into(), &answers)).await;
                session.running.lock().remove(&id);
                drop(turn);
            });
        }
        self.input_ended.cancel();
        Ok(())
    }

    async fn answer(
        self: &Arc<Self>,
        envelope: Envelope,
        line: Bytes,
        answers: &mpsc::Sender<Bytes>,
    ) {
        let (id, is_notification) =
            (envelope.id.clone(), envelope.id.is_null() && envelope.method.is_some());
        let is_endless = envelope.method.as_deref() == Some(LISTEN);
        let forwarded = tokio::select! {
            forwarded = self.forward(envelope, line, answers) => forwarded,
            () = self.input_ended.cancelled(), if is_endless => Ok(()),
        };
        if let (Err(error), false) = (forwarded, is_notification) {
            let _ = answers.send(error_message(&id, error).to_string().into()).await;
        }
    }

    /// A client of the older revisions hears of changed lists without asking, so this asks for it.
    async fn announce_changes(self: Arc<Self>, answers: mpsc::Sender<Bytes>) {
        let meta = json!({ "io.modelcontextprotocol/protocolVersion": STATELESS, "io.modelcontextprotocol/clientCapabilities": {} });
        let wanted = json!({ "toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true });
        let request = json!({ "jsonrpc": "2.0", "id": 0, "method": LISTEN, "params": { "notifications": wanted, "_meta": meta } }).to_string();
        let listen = async {
            loop {
                let routing = headers([
                    ("mcp-protocol-version", Some(STATELESS)),
                    ("mcp-method", Some(LISTEN)),
                ]);
                if let Ok((_, mut messages)) =
                    self.client.post(request.clone().into(), routing).await
                {
                    while let Some(Ok(message)) = messages.next().await {
                        if let Some(method) =
                            envelope(&message).method.filter(|it| it.ends_with("/list_changed"))
                        {
                            let _ = answers
                                .send(
                                    json!({ "jsonrpc": "2.0", "method": method })
                                        .to_string()
                                        .into(),
                                )
                                .await;
                        }
                    }
                }
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        };
        self.input_ended.run_until_cancelled(listen).await;
    }

    async fn forward(
        self: &Arc<Self>,
        envelope: Envelope,
        line: Bytes,
        answers: &mpsc::Sender<Bytes>,
    ) -> Result<()> {
        let (method, params) = (envelope.method.as_deref(), envelope.params.unwrap_or_default());
        let is_handshake = method == Some("initialize");
        let agreed = self.revision.lock().clone().filter(|_| !is_handshake);
        let revision =
            params.meta["io.modelcontextprotocol/protocolVersion"].as_str().or(agreed.as_deref());
        let name = params.name.as_str().or(params.uri.as_str());
        let headers = headers([
            ("mcp-protocol-version", revision),
            ("mcp-method", method),
            ("mcp-name", name),
        ]);

        let (status, mut messages) = self.client.post(line, headers).await?;
        while let Some(mut message) = messages.try_next().await? {
            if is_handshake || !status.is_success() {
                let mut answer: Value =
                    serde_json::from_slice(&message).map_err(Error::internal)?;
                let earlier = answer["result"]["protocolVersion"]
                    .as_str()
                    .map(|agreed| self.revision.lock().replace(agreed.to_owned()));
                if earlier == Some(None)
                    && answer["result"]["capabilities"]["tools"]["listChanged"] == true
                {
                    tokio::spawn(self.clone().announce_changes(answers.clone()));
                }
                // HTTP ties a refusal to its request by the connection; here only the id can.
                answer["id"] = envelope.id.clone();
                message = answer.to_string().into();
            }
            let _ = answers.send(message).await;
        }
        Ok(())
    }
}

/// A line past `limit` keeps its start, which is enough for the endpoint to refuse it, and its end.
pub(crate) async fn next_line(
    input: &mut (impl AsyncBufRead + Unpin),
    limit: usize,
) -> io::Result<Option<Vec<u8>>> {
    let mut line = Vec::new();
    while input.take(1 << 16).read_until(b'\n', &mut line).await? > 0 {
        if line.pop_if(|byte| *byte == b'\n').is_some() {
            return Ok(Some(line));
        }
        if line.len() > limit + ENDS {
            line.drain(limit..line.len() - ENDS);
        }
    }
    Ok(Some(line).filter(|line| !line.is_empty()))
}

fn envelope(line: &[u8]) -> Envelope {
    serde_json::from_slice(line).unwrap_or_else(|_| Envelope {
        id: salvage_id(line).unwrap_or_default(),
        ..Envelope::default()
    })
}

/// The id of a line that is too long or broken in the middle. Without it, the client would go on
/// waiting after the refusal. Clients write it before or after `params`, so either end of the
/// line, cut at a comma and closed, is an object that holds it.
pub(crate) fn salvage_id(line: &[u8]) -> Option<Value> {
    let (start, end) = (&line[..line.len().min(ENDS)], &line[line.len().saturating_sub(ENDS)..]);
    let commas = |part: &[u8]| (0..part.len()).filter(|at| part[*at] == b',').collect::<Vec<_>>();
    let starts = commas(start).into_iter().map(|at| [&start[..at], b"}"].concat());
    let ends = commas(end).into_iter().map(|at| [b"{", &end[at + 1..]].concat());
    starts
        .chain(ends)
        .find_map(|object| serde_json::from_slice::<Value>(&object).ok()?.get("id").cloned())
}

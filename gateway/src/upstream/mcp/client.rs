//! Carries callers' requests to an MCP server, and connects again whenever that is needed.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use arc_swap::ArcSwapOption;
use chancery_runtime::{Error, Result, access::new_secret};
use futures_util::StreamExt;
use http::HeaderMap;
use moka::future::Cache;
use parking_lot::Mutex;
use rmcp::ErrorData;
use serde_json::{Value, json};
use tokio::{sync::Notify, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{
    headers::HeaderBinding,
    http::{self as over_http, Endpoint},
    program::Program,
    session::{Exchange, Heard, Session, Wire, declined},
};
use crate::{
    client::header_value,
    upstream::{
        Answer, Config,
        call::{Errand, not_delivered, unreachable},
    },
};

/// Each list's capability, method and field.
const LISTS: [(&str, &str, &str); 4] = [
    ("tools", "tools/list", "tools"),
    ("prompts", "prompts/list", "prompts"),
    ("resources", "resources/list", "resources"),
    ("resources", "resources/templates/list", "resourceTemplates"),
];
const MOST_ITEMS: usize = 2000;
const MOST_PAGES: usize = 200;
const MOST_NOTIFICATIONS: usize = 1000;
const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
/// Starts the `requestState` of a call that waits here for a person's answer.
const PARKED: &str = "chancery-parked-";
const LONGEST_PARKING: Duration = Duration::from_secs(600);

/// The user, the call, and the id of the server's request.
type Parked = Arc<Mutex<Option<(i64, Exchange, Value)>>>;

pub struct Client {
    config: Config,
    http: Option<(reqwest::Client, reqwest::Url)>,
    session: ArcSwapOption<Session>,
    /// Held while connecting. It keeps the task that listens for changes.
    connecting: tokio::sync::Mutex<Option<AbortOnDropHandle<()>>>,
    /// Some older programs quit when their first request is not the handshake.
    may_probe: AtomicBool,
    changed: Arc<Notify>,
    parked: Cache<String, Parked>,
}

impl Client {
    pub fn new(config: &Config) -> Result<Self> {
        let http = config
            .mcp
            .as_ref()
            .map(|url| {
                Ok::<_, Error>((over_http::client(config)?, url.parse().map_err(Error::internal)?))
            })
            .transpose()?;
        let parked = Cache::builder().max_capacity(1000).time_to_live(LONGEST_PARKING).build();
        Ok(Self {
            config: config.clone(),
            http,
            parked,
            session: ArcSwapOption::empty(),
            connecting: Default::default(),
            may_probe: AtomicBool::new(true),
            changed: Arc::default(),
        })
    }

    async fn session(&self) -> Result<Arc<Session>> {
        let alive = || self.session.load_full().filter(|it| it.is_alive());
        if let Some(session) = alive() {
            return Ok(session);
        }
        let mut listener = self.connecting.lock().await;
        if let Some(session) = alive() {
            return Ok(session);
        }
        let wire = match &self.http {
            Some((client, url)) => {
                Wire::Http(Endpoint::new(client.clone(), url.clone(), self.config.reply_bytes))
            }
            None => Wire::Program(Program::start(&self.config, self.changed.clone())?),
        };
        let session = Session::open(wire, self.may_probe.load(Ordering::Relaxed)).await;
        let session = session
            .inspect_err(|_| _ = self.may_probe.fetch_xor(self.http.is_none(), Ordering::Relaxed));
        // A failed handshake comes before the caller's request.
        let session =
            session.map_err(|error| not_delivered(error.cause().unwrap_or(error.message())))?;
        *listener = Some(AbortOnDropHandle::new(tokio::spawn(listen(
            session.clone(),
            self.changed.clone(),
        ))));
        self.session.store(Some(session.clone()));
        Ok(session)
    }

    pub fn disconnect(&self) {
        if let Some(Wire::Program(program)) = self.session.swap(None).as_ref().map(|it| &it.wire) {
            program.stop();
        }
    }

    pub fn logs(&self) -> bool {
        self.http.is_some() && self.session.load().as_ref().is_none_or(|it| it.can("logging"))
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Its lists, by their fields' names.
    pub async fn describe(&self) -> Result<Value> {
        self.parked.run_pending_tasks().await;
        let (session, mut description) = (self.session().await?, json!({}));
        for (_, method, field) in
            LISTS.into_iter().filter(|(capability, ..)| session.can(capability))
        {
            let (mut items, mut params) = (Vec::new(), json!({}));
            for _ in 0..MOST_PAGES {
                let mut page = match session.ask(method, params).await {
                    Err(refusal) if refusal.reason() == "UPSTREAM_ERROR" && field != "tools" => {
                        break;
                    }
                    page => page.inspect_err(|_| self.disconnect())?,
                };
                items.extend(page[field].as_array_mut().map(std::mem::take).unwrap_or_default());
                params = json!({ "cursor": page["nextCursor"] });
                if !page["nextCursor"].is_string() || items.len() >= MOST_ITEMS {
                    break;
                }
            }
            items.truncate(MOST_ITEMS);
            description[field] = items.into();
        }
        Ok(description)
    }

    pub(in crate::upstream) async fn request(
        &self,
        method: &str,
        params: Value,
        in_headers: &[HeaderBinding],
        errand: &Errand<'_>,
    ) -> Result<Answer> {
        let mut exchange = match params["requestState"].as_str().filter(|it| it.starts_with(PARKED))
        {
            Some(state) => {
                match self.resume(state, &params["inputResponses"]["input"], errand).await? {
                    Some(exchange) => exchange,
                    None => {
                        return Ok(Err(ErrorData::invalid_params(
                            "The call that asked for this input has ended, or waits on another replica. Call again from the start.",
                            None,
                        )));
                    }
                }
            }
            None if method == "completion/complete"
                && !self.session().await?.can("completions") =>
            {
                return Ok(Ok(json!({ "completion": { "values": [] } })));
            }
            None => self.begin(method, params, in_headers, errand).await?,
        };
        let mut notifications = 0;
        loop {
            match exchange.next().await? {
                Heard::Response(mut response) if response["result"].is_object() => {
                    return Ok(Ok(response["result"].take()));
                }
                Heard::Response(mut response) => {
                    return serde_json::from_value(response["error"].take())
                        .map(Err)
                        .map_err(|_| unreachable("its response has no result"));
                }
                Heard::Request(request) if can_be_asked(errand, &request) => {
                    return Ok(Ok(self.park(exchange, request, errand).await));
                }
                Heard::Request(request) => {
                    exchange
                        .session
                        .tell(declined(&request))
                        .await
                        .map_err(Error::mark_unanswered)?;
                }
                Heard::Notification(mut notification) => {
                    let params = notification["params"].take();
                    notifications += 1;
                    match notification["method"]
                        .as_str()
                        .filter(|_| notifications <= MOST_NOTIFICATIONS)
                    {
                        Some("notifications/progress") => errand.asker.progress(params).await,
                        Some("notifications/message") => errand.asker.log(params).await,
                        Some(method) if method.ends_with("/list_changed") => {
                            self.changed.notify_one()
                        }
                        _ => tokio::task::yield_now().await,
                    }
                }
            }
        }
    }

    async fn begin(
        &self,
        method: &str,
        mut params: Value,
        in_headers: &[HeaderBinding],
        errand: &Errand<'_>,
    ) -> Result<Exchange> {
        let mirrored = in_headers.iter().filter_map(|binding| {
            Some((binding.header.as_str(), binding.get_value(&params["arguments"])?))
        });
        let headers = mirrored.chain(errand.email.map(|email| ("chancery-user", email.to_owned())));
        let headers: HeaderMap = headers
            .filter_map(|(name, value)| Some((name.parse().ok()?, header_value(&value)?)))
            .collect();

        let (session, asker) = (self.session().await?, errand.asker);
        let capabilities = asker.meta.get(CAPABILITIES).and_then(Value::as_object).map(|all| {
            // Only what the gateway can carry back.
            Value::Object(
                all.iter()
                    .filter(|(name, _)| ["elicitation", "sampling", "roots"].contains(&&***name))
                    .map(|(name, it)| (name.clone(), it.clone()))
                    .collect(),
            )
        });
        let meta = [
            ("progressToken", asker.meta.get("progressToken").cloned()),
            ("chancery/user", errand.email.map(Value::from)),
            (CAPABILITIES, capabilities.filter(|_| session.is_stateless())),
            (
                "io.modelcontextprotocol/logLevel",
                asker.log_level().filter(|_| session.is_stateless() && asker.peer.is_some()),
            ),
        ];
        params["_meta"] = Value::Object(
            meta.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect(),
        );
        let again = matches!(&session.wire, Wire::Http(_) if !session.is_stateless())
            .then(|| (params.clone(), headers.clone()));
        match (session.begin(method, params, headers).await, again) {
            // Another call may have found the session gone, so this one must have been rejected too.
            (Err(error), Some((params, headers)))
                if !session.is_alive() && !error.is_unanswered() =>
            {
                self.session().await?.begin(method, params, headers).await
            }
            (begun, _) => begun,
        }
    }

    /// An older server asks in the middle of a call, and a newer client is asked between two. The call waits here meanwhile.
    async fn park(&self, exchange: Exchange, request: Value, errand: &Errand<'_>) -> Value {
        let state = format!("{PARKED}{}", new_secret());
        self.parked
            .insert(
                state.clone(),
                Arc::new(Mutex::new(Some((errand.user_id, exchange, request["id"].clone())))),
            )
            .await;
        json!({ "resultType": "input_required", "inputRequests": { "input": { "method": request["method"], "params": request["params"] } }, "requestState": state })
    }

    async fn resume(
        &self,
        state: &str,
        answer: &Value,
        errand: &Errand<'_>,
    ) -> Result<Option<Exchange>> {
        let parked = self.parked.get(state).await.and_then(|it| {
            it.lock().take_if(|(user_id, ..)| *user_id == errand.user_id && answer.is_object())
        });
        let Some((_, exchange, id)) = parked else { return Ok(None) };
        self.parked.invalidate(state).await;
        let response = json!({ "jsonrpc": "2.0", "id": id, "result": answer });
        exchange.session.tell(response).await.map_err(Error::mark_unanswered)?;
        Ok(Some(exchange))
    }
}

fn can_be_asked(errand: &Errand, request: &Value) -> bool {
    let capability = request["method"]
        .as_str()
        .and_then(|it| it.split_once('/'))
        .map_or("", |(capability, _)| capability);
    ["elicitation", "sampling"].contains(&capability)
        && errand.asker.meta.get(CAPABILITIES).is_some_and(|it| it[capability].is_object())
}

/// Tells `changed` of what the server announces. Where that fails, the regular look finds changes a little later.
async fn listen(session: Arc<Session>, changed: Arc<Notify>) {
    let is_change = |message: &Value| {
        message["method"].as_str().is_some_and(|it| it.ends_with("/list_changed"))
    };
    loop {
        if session.is_stateless() {
            let wanted = json!({ "notifications": { "toolsListChanged": true, "promptsListChanged": true, "resourcesListChanged": true } });
            if let Ok(mut exchange) =
                session.begin("subscriptions/listen", wanted, HeaderMap::new()).await
            {
                while let Ok(Heard::Notification(message)) = exchange.next().await {
                    is_change(&message).then(|| changed.notify_one());
                    sleep(Duration::from_millis(1)).await;
                }
            }
        } else if let Wire::Http(endpoint) = &session.wire
            && let Ok(mut messages) = endpoint.notifications(session.revision()).await
        {
            while let Some(Ok(message)) = messages.next().await {
                if message["method"].is_string() && !message["id"].is_null() {
                    let _ = session.tell(declined(&message)).await;
                }
                is_change(&message).then(|| changed.notify_one());
                sleep(Duration::from_millis(1)).await;
            }
        }
        sleep(Duration::from_secs(10)).await;
    }
}

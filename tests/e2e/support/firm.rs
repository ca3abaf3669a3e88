//! A running firm, and its command line.

use std::{collections::BTreeMap, path::Path, process::Stdio};

use chancery_runtime::{
    Error,
    contract::{contract, json::render},
    transport::{Transport, service_of},
};
use http::{HeaderMap, header::AUTHORIZATION};
use prost::Message;
use prost_reflect::DynamicMessage;
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{
    Mcp,
    backing::{self, Server},
    eventually,
};

const SERVICES: [&str; 8] =
    ["directory", "audit", "cases", "tasks", "query", "weather", "workspace", "intake"];

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Single,
    Team,
}

impl Shape {
    pub fn chosen() -> Self {
        match std::env::var("CHANCERY_TEST_SHAPE").as_deref() {
            Ok("team") => Self::Team,
            Err(_) => Self::Single,
            Ok(other) => panic!("CHANCERY_TEST_SHAPE can only be `team`, not `{other}`"),
        }
    }
}

/// A data folder, with or without a server on it.
pub struct Folder(TempDir);

impl Folder {
    pub fn new(settings: &str) -> Self {
        let folder = Self(TempDir::new().unwrap());
        std::fs::write(folder.path().join("chancery.toml"), settings).unwrap();
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_chancery"));
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("CHANCERY_")) {
            command.env_remove(name);
        }
        // Only a test that is about search settings may fetch a model.
        if !std::fs::read_to_string(self.path().join("chancery.toml"))
            .is_ok_and(|it| it.contains("[search]"))
        {
            command.env("CHANCERY_SEARCH__EMBEDDINGS", "none");
        }
        command.env("CHANCERY_DATA", self.path()).args(arguments).kill_on_drop(true);
        command
    }

    /// Standard output, or standard error if it failed.
    pub async fn try_run(&self, arguments: &[&str]) -> Result<String, String> {
        let output = self.command(arguments).output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap().trim_end().to_owned();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    pub async fn run(&self, arguments: &[&str]) -> String {
        self.try_run(arguments)
            .await
            .unwrap_or_else(|error| panic!("chancery {arguments:?}: {error}"))
    }

    pub async fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[arguments, &["--json"]].concat()).await).unwrap()
    }

    pub async fn events(&self) -> Vec<Value> {
        self.run(&["audit", "export"])
            .await
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Starts `chancery serve`, and gives the addresses that it prints.
    pub async fn serve(&self, arguments: &[&str]) -> (Child, Value) {
        let mut process = self
            .command(&[&["serve", "--json"], arguments].concat())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line =
            BufReader::new(process.stdout.take().unwrap()).lines().next_line().await.unwrap();
        (process, serde_json::from_str(&line.expect("the server starts")).unwrap())
    }
}

pub struct Firm {
    /// By service; in the single shape, one process under `""`.
    processes: BTreeMap<&'static str, Child>,
    grpc_ports: BTreeMap<&'static str, u16>,
    pub shape: Shape,
    pub address: String,
    /// In the team shape.
    pub database_url: String,
    nats_port: u16,
    nats: Option<Server>,
    _postgres: Option<Server>,
    folder: Folder,
}

impl std::ops::Deref for Firm {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}

impl Firm {
    pub async fn start() -> Self {
        Self::with_settings("").await
    }

    pub async fn with_settings(settings: &str) -> Self {
        let (shape, nats_port) = (Shape::chosen(), backing::free_port());
        let names =
            if shape == Shape::Team { [&SERVICES[..], &["gateway"]].concat() } else { vec![""] };
        let grpc_ports: BTreeMap<_, _> =
            names.iter().map(|name| (*name, backing::free_port())).collect();
        let (mut settings, mut postgres, mut nats, mut database_url) =
            (settings.to_owned(), None, None, String::new());
        if shape == Shape::Team {
            let (server, url) = backing::postgres().await;
            (postgres, nats) = (Some(server), Some(backing::nats(nats_port).await));
            let addresses = SERVICES
                .map(|name| format!("{name} = 'http://127.0.0.1:{}'\n", grpc_ports[name]))
                .concat();
            settings = format!(
                "database_url = '{url}'\nnats_url = 'nats://127.0.0.1:{nats_port}'\n{settings}\n[services]\n{addresses}"
            );
            database_url = url;
        }
        let (address, folder) =
            (format!("127.0.0.1:{}", backing::free_port()), Folder::new(&settings));
        let mut firm = Self {
            processes: BTreeMap::new(),
            grpc_ports,
            shape,
            address,
            database_url,
            nats_port,
            nats,
            _postgres: postgres,
            folder,
        };
        for name in names {
            firm.restart(name).await;
        }
        firm
    }

    fn process_of(&self, service: &'static str) -> &'static str {
        if self.shape == Shape::Team { service } else { "" }
    }

    /// The id of the process that runs `service`.
    #[allow(dead_code)]
    pub fn get_process_id(&self, service: &'static str) -> u32 {
        self.processes[self.process_of(service)].id().unwrap()
    }

    /// `kill -9` for the process that runs `service`.
    pub async fn kill(&mut self, service: &'static str) {
        self.processes.remove(self.process_of(service)).unwrap().kill().await.unwrap();
    }

    /// SIGTERM for the process that runs `service`.
    pub async fn stop(&mut self, service: &'static str) -> std::process::ExitStatus {
        let mut process = self.processes.remove(self.process_of(service)).unwrap();
        Command::new("kill").arg(process.id().unwrap().to_string()).status().await.unwrap();
        process.wait().await.unwrap()
    }

    pub async fn restart(&mut self, service: &'static str) {
        let name = self.process_of(service);
        let grpc = self.grpc_ports[name].to_string();
        let listen = if matches!(name, "" | "gateway") { &self.address } else { "0" };
        let mut arguments = vec!["--listen", listen, "--grpc-listen", &grpc];
        arguments.extend(Some(name).filter(|name| !name.is_empty()));
        let (process, _) = self.folder.serve(&arguments).await;
        self.processes.insert(name, process);
    }

    pub fn lose_nats(&mut self) {
        self.nats = None;
    }

    pub async fn restore_nats(&mut self) {
        self.nats = Some(backing::nats(self.nats_port).await);
    }

    /// Adds `NAME@firm.example` and connects as them.
    pub async fn person(&self, name: &str, role: &str) -> Mcp {
        let email = format!("{name}@firm.example");
        self.run(&["user", "add", &email, "--role", role]).await;
        self.connect(&email, &[]).await
    }

    /// Connects with a new token, made with these flags.
    pub async fn connect(&self, email: &str, flags: &[&str]) -> Mcp {
        Mcp::new(&self.address, &self.run(&[&["token", "create", email], flags].concat()).await)
    }

    /// Adds a client with this team, and gives the id.
    pub async fn client(&self, name: &str, team: &[&str]) -> i64 {
        let id = self.run(&["client", "add", name]).await;
        for member in team {
            self.run(&["client", "assign", &id, &format!("{member}@firm.example")]).await;
        }
        if !team.is_empty() {
            self.rights_spread().await;
        }
        id.parse().unwrap()
    }

    pub async fn project(&self, name: &str, client: Option<i64>) -> i64 {
        let client = client.map(|id| format!("--client={id}"));
        let arguments: Vec<_> =
            ["project", "create", name].into_iter().chain(client.as_deref()).collect();
        self.run(&arguments).await.parse().unwrap()
    }

    /// The promised two seconds for other processes. In one process, a change holds at once.
    pub async fn rights_spread(&self) {
        if self.shape == Shape::Team {
            tokio::time::sleep(std::time::Duration::from_secs(2)).await;
        }
    }

    /// The events that `wanted` picks, once there are at least `count` of them.
    pub async fn events_where(&self, count: usize, wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        let found = async || {
            Some(self.events().await.into_iter().filter(&wanted).collect::<Vec<_>>())
                .filter(|it| it.len() >= count)
        };
        eventually("the events are in the log", found).await
    }

    pub fn grpc_port(&self, service: &str) -> Transport {
        // Every process answers for the runtime.
        let name = if self.shape == Shape::Team {
            service.replace("runtime", "tasks")
        } else {
            String::new()
        };
        Transport::remote(&format!("http://127.0.0.1:{}", self.grpc_ports[&*name])).unwrap()
    }

    /// Calls a service on its own port, around the gateway. Arguments are in protobuf's JSON.
    pub async fn grpc(
        &self,
        token: Option<&str>,
        action: &str,
        arguments: &Value,
    ) -> Result<Value, Error> {
        let rpc = contract().rpcs().iter().find(|rpc| rpc.action == action).unwrap();
        let request = DynamicMessage::deserialize(rpc.request.descriptor.clone(), arguments)
            .unwrap()
            .encode_to_vec();
        let headers: HeaderMap = token
            .map(|token| (AUTHORIZATION, format!("Bearer {token}").parse().unwrap()))
            .into_iter()
            .collect();
        let response =
            self.grpc_port(service_of(rpc.uri.path())).unary(rpc, &request, headers).await?;
        Ok(serde_json::from_str(&render(&rpc.response, response)?).unwrap())
    }
}

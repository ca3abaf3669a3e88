//! A client of `chancery stdio`.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
    time::timeout,
};

use super::mcp::{content_of, result_of};

pub struct Stdio {
    pub process: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Stdio {
    pub async fn start(mut command: Command) -> Self {
        let mut process = command
            .stdin(std::process::Stdio::piped())
            .stdout(std::process::Stdio::piped())
            .spawn()
            .unwrap();
        let mut client =
            Self { answers: BufReader::new(process.stdout.take().unwrap()).lines(), process };
        let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        assert_eq!(
            client.request("initialize", hello).await.unwrap()["protocolVersion"],
            "2025-06-18"
        );
        client.send(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#).await;
        client
    }

    pub async fn send(&mut self, line: &str) {
        self.process
            .stdin
            .as_mut()
            .unwrap()
            .write_all(format!("{line}\n").as_bytes())
            .await
            .unwrap();
    }

    pub async fn answer(&mut self) -> Value {
        let line =
            timeout(Duration::from_secs(60), self.answers.next_line()).await.expect("an answer");
        serde_json::from_str(&line.unwrap().expect("the process is running")).unwrap()
    }

    pub async fn request(&mut self, method: &str, params: Value) -> Result<Value, String> {
        self.send(
            &json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string(),
        )
        .await;
        result_of(self.answer().await)
    }

    pub async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        content_of(
            self.request("tools/call", json!({ "name": tool, "arguments": arguments }))
                .await
                .unwrap(),
        )
        .unwrap()
    }

    pub async fn quit(mut self) {
        drop(self.process.stdin.take());
        assert!(self.process.wait().await.unwrap().success());
    }
}

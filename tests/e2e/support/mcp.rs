//! A small MCP client over HTTP/1.1, which can also send what a real one would not.

use serde_json::{Value, json};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

#[derive(Clone)]
pub struct Mcp {
    address: String,
    path: String,
    pub token: String,
}

impl Mcp {
    pub fn new(address: &str, token: &str) -> Self {
        Self { address: address.into(), path: "/mcp".into(), token: token.into() }
    }

    /// For a signed link, which needs no token.
    pub fn of_link(url: &Value) -> Self {
        let (address, path) =
            url.as_str().unwrap().trim_start_matches("http://").split_once('/').unwrap();
        Self::new(address, "").at(&format!("/{}", path.split('#').next().unwrap()))
    }

    pub fn at(&self, path: &str) -> Self {
        Self { path: path.into(), ..self.clone() }
    }

    /// The status, the head in lower case, and the body. `headers` replace the usual ones; an empty value removes one.
    pub async fn exchange(
        &self,
        method: &str,
        headers: &[(&str, &str)],
        body: &[u8],
    ) -> std::io::Result<(u16, String, String)> {
        let (bearer, length) = (format!("Bearer {}", self.token), body.len().to_string());
        let usual = [
            ("host", self.address.as_str()),
            ("authorization", &bearer),
            ("content-type", "application/json"),
            ("content-length", &length),
            ("mcp-protocol-version", "2025-11-25"),
            ("connection", "close"),
        ];
        let kept = usual.iter().filter(|(name, _)| headers.iter().all(|(given, _)| given != name));
        let lines = kept
            .chain(headers)
            .filter(|(_, value)| !value.is_empty())
            .map(|(name, value)| format!("{name}: {value}\r\n"));
        let head = format!("{method} {} HTTP/1.1\r\n{}\r\n", self.path, lines.collect::<String>());

        let (mut stream, mut answer) = (TcpStream::connect(&self.address).await?, Vec::new());
        stream.write_all(&[head.as_bytes(), body].concat()).await?;
        stream.read_to_end(&mut answer).await?;
        let answer = String::from_utf8_lossy(&answer);
        let (head, body) =
            answer.split_once("\r\n\r\n").ok_or(std::io::ErrorKind::UnexpectedEof)?;
        Ok((head[9..12].parse().unwrap(), head.to_lowercase(), body.to_owned()))
    }

    pub async fn post(&self, headers: &[(&str, &str)], body: &[u8]) -> (u16, String) {
        let (status, _, body) = self.exchange("POST", headers, body).await.unwrap();
        (status, body)
    }

    /// The result, or the message of a JSON-RPC or connection error.
    pub async fn request(&self, method: &str, params: Value) -> Result<Value, String> {
        let message =
            json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string();
        let (_, _, body) = self
            .exchange("POST", &[], message.as_bytes())
            .await
            .map_err(|error| error.to_string())?;
        result_of(serde_json::from_str(&body).map_err(|_| body)?)
    }

    /// `structuredContent`, or the text of the failure.
    pub async fn try_call(&self, tool: &str, arguments: Value) -> Result<Value, String> {
        content_of(
            self.request("tools/call", json!({ "name": tool, "arguments": arguments })).await?,
        )
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Value {
        self.try_call(tool, arguments).await.unwrap_or_else(|error| panic!("{tool}: {error}"))
    }

    pub async fn fail(&self, tool: &str, arguments: Value) -> String {
        self.try_call(tool, arguments).await.expect_err(tool)
    }

    /// Creates a task and gives its id.
    pub async fn task(&self, arguments: Value) -> i64 {
        self.call("create_task", arguments).await["task"]["id"].as_i64().unwrap()
    }

    pub async fn tools(&self) -> Value {
        self.request("tools/list", json!({})).await.unwrap()["tools"].take()
    }
}

pub fn result_of(mut message: Value) -> Result<Value, String> {
    message["error"]["message"]
        .as_str()
        .map(str::to_owned)
        .map_or_else(|| Ok(message["result"].take()), Err)
}

/// Holds every result to the shape that all tools promise.
pub fn content_of(result: Value) -> Result<Value, String> {
    let text = result["content"][0]["text"].as_str().unwrap();
    if result["isError"] == true {
        assert!(result.get("structuredContent").is_none());
        return Err(text.to_owned());
    }
    assert_eq!(serde_json::from_str::<Value>(text).unwrap(), result["structuredContent"]);
    Ok(result["structuredContent"].clone())
}

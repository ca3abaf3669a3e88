//! The transports: revisions, endpoints, and what is refused at the door.

use serde_json::{Value, json};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::support::{
    Firm, Folder, Mcp, Stdio, assert_has, assert_says, column, provider::Provider,
};

const AWKWARD_TEXT: &str = "Quote \" and \\ and \n and é";
const PING: &[u8] = br#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;

fn modern(method: &str, mut params: Value) -> String {
    params["_meta"] = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientInfo": { "name": "test", "version": "1" },
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params }).to_string()
}

/// As the TypeScript SDK writes it, with the id last.
fn create_with(description: &str) -> String {
    format!(
        r#"{{"method":"tools/call","params":{{"name":"create_task","arguments":{{"title":"T","description":{description}}}}},"jsonrpc":"2.0","id":7}}"#
    )
}

fn bad_requests() -> [(String, u16, &'static str); 4] {
    [
        (create_with("nonsense"), 400, "Parse error"),
        (create_with(&format!("{}{}", "[".repeat(70), "]".repeat(70))), 400, "limit of 64 levels"),
        (create_with(&"[".repeat(100_000)), 400, "limit of 64 levels"),
        (create_with(&format!("\"{}\"", "x".repeat(5 << 20))), 413, "limit of 4 MiB"),
    ]
}

#[tokio::test]
async fn both_revisions_are_served_without_a_session() {
    let firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    for revision in ["2025-03-26", "2025-06-18", "2025-11-25"] {
        let params = json!({ "protocolVersion": revision, "capabilities": {}, "clientInfo": { "name": "test", "version": "1" } });
        let hello = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params })
            .to_string();
        let (_, head, body) =
            sam.exchange("POST", &[("mcp-protocol-version", "")], hello.as_bytes()).await.unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(&body).unwrap()["result"]["protocolVersion"],
            revision
        );
        assert!(!head.contains("mcp-session-id"));
    }
    let ask = async |method, name, params| {
        let headers =
            [("mcp-protocol-version", "2026-07-28"), ("mcp-method", method), ("mcp-name", name)];
        serde_json::from_str::<Value>(
            &sam.post(&headers, modern(method, params).as_bytes()).await.1,
        )
        .unwrap()["result"]
            .take()
    };
    assert!(
        ask("server/discover", "", json!({})).await["supportedVersions"]
            .as_array()
            .unwrap()
            .contains(&json!("2026-07-28"))
    );
    assert_has(
        &ask("tools/list", "", json!({})).await,
        json!({ "cacheScope": "private", "tools": sam.tools().await }),
    );
    assert_eq!(
        ask("tools/call", "whoami", json!({ "name": "whoami" })).await["structuredContent"]["email"],
        "sam@firm.example"
    );
}

/// Calls a tool through one dispatcher, and asserts that it was that one which answered.
async fn call_through(
    caller: &Mcp,
    dispatcher: &str,
    is_stateless: bool,
    params: &Value,
) -> (u16, Value) {
    let mut headers = vec![("chancery-dispatch", dispatcher)];
    let body = if is_stateless {
        headers.extend([
            ("mcp-protocol-version", "2026-07-28"),
            ("mcp-method", "tools/call"),
            ("mcp-name", params["name"].as_str().unwrap()),
        ]);
        modern("tools/call", params.clone())
    } else {
        json!({ "jsonrpc": "2.0", "id": "a\"b", "method": "tools/call", "params": params })
            .to_string()
    };
    let (status, head, body) = caller.exchange("POST", &headers, body.as_bytes()).await.unwrap();
    assert_says(&head, &format!("chancery-dispatch: {dispatcher}"));
    let mut reply: Value = serde_json::from_str(&body).unwrap();
    // Equal JSON may be spelled in two ways.
    if reply["result"]["isError"] == false {
        let text = &mut reply["result"]["content"][0]["text"];
        *text = serde_json::from_str(text.as_str().unwrap()).unwrap();
    }
    (status, reply)
}

/// A value for each required argument. Record 1 exists for some tools and not for others.
fn build_arguments(schema: &Value) -> Value {
    let mut arguments = json!({});
    for name in schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str) {
        let property = &schema["properties"][name];
        arguments[name] = match (property["type"].as_str(), property.get("enum")) {
            (_, Some(choices)) => choices[0].clone(),
            (Some("integer" | "number"), _) => json!(1),
            _ => json!(AWKWARD_TEXT),
        };
    }
    arguments
}

/// The gateway answers plain calls itself and leaves the rest to rmcp; nobody may be able to tell.
#[tokio::test]
async fn every_tool_gets_the_same_answer_from_the_gateway_as_from_rmcp() {
    let provider = Provider::start().await;
    let firm = Firm::with_settings(&provider.settings).await;
    let sam = firm.person("sam", "assistant").await;
    sam.task(json!({ "title": AWKWARD_TEXT })).await;
    let mut success_count = 0;
    for tool in sam.tools().await.as_array().unwrap() {
        let mut arguments = build_arguments(&tool["inputSchema"]);
        // A write then replays its first result.
        if tool["inputSchema"]["properties"].get("request_id").is_some() {
            arguments["request_id"] = "same".into();
        }
        // The log grows with each call.
        if tool["name"] == "search_audit_log" {
            arguments["action"] = "none".into();
        }
        for arguments in [arguments, json!({ "unknown": 1 })] {
            let params = json!({ "name": tool["name"], "arguments": arguments });
            // Fills the caches whose state a reply reports.
            call_through(&sam, "direct", false, &params).await;
            for is_stateless in [false, true] {
                let direct = call_through(&sam, "direct", is_stateless, &params).await;
                assert_eq!(
                    direct,
                    call_through(&sam, "rmcp", is_stateless, &params).await,
                    "{params}"
                );
                success_count += usize::from(direct.1["result"]["isError"] == false);
            }
        }
    }
    assert!(success_count >= 40, "only {success_count} calls succeeded");

    let new = [
        ("mcp-protocol-version", "2026-07-28"),
        ("mcp-method", "tools/call"),
        ("mcp-name", "get_task"),
    ];
    let call = modern("tools/call", json!({ "name": "get_task", "arguments": { "task_id": 1 } }));
    for (wrong, value) in
        [(0, "2025-11-25"), (0, "1999-01-01"), (1, "tools/list"), (2, "whoami"), (2, "")]
    {
        let mut headers = new;
        headers[wrong].1 = value;
        assert_eq!(sam.post(&headers, call.as_bytes()).await.0, 400, "{headers:?}");
    }
}

#[tokio::test]
async fn the_string_null_omits_an_optional_argument_unless_it_is_text() {
    let firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    let arguments = json!({ "title": "T", "description": "null", "case_id": "null", "due_date": "null", "priority": "NULL" });
    assert_has(
        &sam.call("create_task", arguments).await["task"],
        json!({ "description": "null", "case_id": null, "due_date": null, "priority": "medium" }),
    );
    assert_eq!(
        sam.call("list_tasks", json!({ "overdue": "null", "limit": "null" })).await["total"],
        1
    );
    assert_says(
        &sam.fail("get_task", json!({ "task_id": "null" })).await,
        "must be a whole number",
    );

    // The schema asks for SQL parameters as JSON text, which keeps their types.
    for parameters in [json!(r#"["7", 7, null]"#), json!(["7", 7, null])] {
        let query =
            json!({ "source": "tasks", "sql_query": "SELECT ?, ?, ?", "parameters": parameters });
        assert_eq!(sam.call("query_database", query).await["rows"], json!([["7", 7, null]]));
    }
}

#[tokio::test]
async fn the_challenge_names_the_scopes_to_request() {
    let firm = Firm::start().await;
    let anonymous = Mcp::new(&firm.address, "");
    for (path, scope) in [("/mcp", "read write"), ("/mcp/tasks/readonly", "read")] {
        let (status, head, _) =
            anonymous.at(path).exchange("POST", &[("authorization", "")], PING).await.unwrap();
        assert_eq!(status, 401);
        assert_says(&head, &format!(r#", scope="{scope}""#));
    }
}

#[tokio::test]
async fn an_endpoint_offers_only_its_toolsets() {
    let firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    let names = async |path| column(&sam.at(path).tools().await, "name");
    assert_eq!(names("/mcp/audit").await, ["list_people", "search_audit_log", "whoami"]);
    assert_eq!(names("/mcp/tasks/readonly").await, ["get_task", "list_tasks", "task_history"]);
    assert_eq!(
        names("/mcp/tasks+cases").await.len(),
        names("/mcp/tasks").await.len() + names("/mcp/cases").await.len()
    );
    assert_eq!(
        sam.at("/mcp/cases").request("prompts/list", json!({})).await.unwrap()["prompts"],
        json!([])
    );
    for path in ["/mcp/readonly", "/mcp/cases"] {
        assert_says(
            &sam.at(path).fail("create_task", json!({ "title": "No" })).await,
            "PERMISSION_DENIED",
        );
    }
    assert_eq!(firm.events_where(2, |event| event["outcome"] == "denied").await.len(), 2);
    let (status, body) = sam.at("/mcp/taks").post(&[], PING).await;
    assert_eq!(status, 404);
    assert_says(&body, "There are: audit, cases");
}

#[tokio::test]
async fn only_probes_need_no_token_and_strange_hosts_and_pages_are_refused() {
    let settings =
        format!("public_url = 'https://desk.example.com'\ninternal_key = '{}'", "5a".repeat(32));
    let firm = Firm::with_settings(&settings).await;
    let sam = firm.person("sam", "assistant").await;
    let no_token = [("authorization", "")];
    for caller in [sam.clone(), sam.at(&format!("/mcp?access_token={}", sam.token))] {
        let (status, head, _) = caller.exchange("POST", &no_token, PING).await.unwrap();
        assert!(status == 401 && head.contains("www-authenticate: bearer"));
    }
    assert_has(
        &firm.events_where(2, |event| event["outcome"] == "denied").await[0],
        json!({ "actor": "anonymous" }),
    );
    assert_eq!(sam.post(&[("authorization", ""), ("chancery-caller", "AAAA")], PING).await.0, 401);
    for probe in ["/healthz", "/readyz"] {
        assert_eq!(sam.at(probe).exchange("GET", &no_token, b"").await.unwrap().0, 200);
    }
    let check = HealthCheckRequest { service: "chancery.tasks.v1.TaskService".into() };
    assert_eq!(
        HealthClient::new(firm.grpc_port("tasks")).check(check).await.unwrap().get_ref().status(),
        ServingStatus::Serving
    );

    let headers = [
        ("host", "rebound.example", 403),
        ("host", "desk.example.com", 200),
        ("host", "localhost:1", 200),
        ("origin", "https://page.example", 403),
        ("origin", "null", 403),
        ("origin", "http://desk.example.com", 403),
        ("origin", "http://localhost.page.example", 403),
        ("origin", "https://desk.example.com", 200),
    ];
    for (name, value, expected) in headers {
        assert_eq!(sam.post(&[(name, value)], PING).await.0, expected, "{name}: {value}");
    }
}

#[tokio::test]
async fn malformed_and_oversized_requests_get_a_reason_and_change_nothing() {
    let firm = Firm::start().await;
    let sam = firm.person("sam", "assistant").await;
    for (request, expected_status, reason) in bad_requests() {
        let (status, body) = sam.post(&[], request.as_bytes()).await;
        assert_eq!(status, expected_status);
        assert_says(&body, reason);
    }
    sam.request("tools/call", json!({ "name": "get_task", "arguments": "{}" })).await.unwrap_err();
    assert_eq!(firm.events_where(5, |event| event["action"] == "mcp_request").await.len(), 5);
    let huge = json!({ "title": "T", "description": "x".repeat(5 << 20) });
    assert_says(
        firm.grpc(Some(&sam.token), "create_task", &huge).await.unwrap_err().message(),
        "limit of 4 MiB",
    );
    assert_says(
        firm.grpc(Some(&sam.token), "create_task", &json!({ "title": "T", "priority": 9 }))
            .await
            .unwrap_err()
            .message(),
        "one of low",
    );
    assert_eq!(sam.call("list_tasks", json!({})).await["total"], 0);
}

#[tokio::test]
async fn stdio_answers_a_bad_line_under_its_id_and_carries_on() {
    let folder = Folder::new("");
    let mut client = Stdio::start(folder.command(&["stdio"])).await;
    for (request, _, reason) in bad_requests() {
        client.send(&request).await;
        let answer = client.answer().await;
        assert_eq!(answer["id"], 7);
        assert_says(answer["error"]["message"].as_str().unwrap(), reason);
    }
    client.send(&modern("tools/call", json!({ "name": "list_tasks" }))).await;
    assert_has(
        &client.answer().await["result"],
        json!({ "resultType": "complete", "structuredContent": { "total": 0 } }),
    );
    client.quit().await;
}

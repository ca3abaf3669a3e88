//! The tests fail for an RPC that has no row in the table, so none can ship without its access and
//! audit cases.

mod effects;
mod rights;
mod table;

use chancery_proto::options::Access;
use chancery_runtime::contract::{Rpc, contract};
use serde_json::{Value, json};

use self::{
    rights::get_expected_rights,
    table::{Case, Hidden, cases},
};
use crate::support::{Firm, Mcp, assert_says, column, provider::Provider};

/// In every name and title that belongs to the hidden client.
const SECRET: &str = "Zanzibar";
/// Records with the id 1 belong to the assistant's client, and those with 2 to the hidden one.
const HIDDEN: i64 = 2;
const MISSING: i64 = 9;

fn rpc(action: &str) -> &'static Rpc {
    contract().rpcs().iter().find(|rpc| rpc.action == action).unwrap()
}

/// The firm, its admin, and an assistant who sees client 1 and not client 2.
async fn firm() -> (Firm, Mcp, Mcp) {
    let weather = Provider::start().await.settings;
    let firm = Firm::with_settings(&format!(
        "{weather}[query.sources.sales]\nurl = 'sqlite:sales.db'\ntables = ['*']"
    ))
    .await;
    let tables =
        "CREATE TABLE customers (id, name, region); CREATE TABLE orders (customer_id, amount)";
    rusqlite::Connection::open(firm.path().join("sales.db"))
        .unwrap()
        .execute_batch(tables)
        .unwrap();
    firm.run(&["user", "add", "admin@firm.example", "--role", "admin"]).await;
    let admin = firm.connect("admin@firm.example", &["--allow-review"]).await;
    let assistant = firm.person("sam", "assistant").await;
    for (name, team) in [("Ours", &["sam"][..]), (SECRET, &[])] {
        let project_id = firm.project(name, Some(firm.client(name, team).await)).await;
        let case_id = &admin
            .call("create_new_case", json!({ "project_id": project_id, "title": name }))
            .await["case_id"];
        admin
            .call(
                "upload_file_metadata",
                json!({ "case_id": case_id, "filename": name, "file_size": 1 }),
            )
            .await;
        admin.task(json!({ "title": name, "case_id": case_id })).await;
        admin
            .call("add_crm_note", json!({ "client": name, "body": name, "kind": "open_item" }))
            .await;
    }
    for (name, hold) in [("Ours", false), (SECRET, false), ("Ours", true), (SECRET, true)] {
        let file = firm.path().join(name);
        std::fs::write(&file, chancery_paper::samples::pdf(&[&hold.to_string()])).unwrap();
        firm.run(
            &[
                &["ingest", file.to_str().unwrap(), "--client", name][..],
                if hold { &["--hold"] } else { &[] },
            ]
            .concat(),
        )
        .await;
    }
    firm.events_where(2, |event| event["action"] == "add_client").await;
    (firm, admin, assistant)
}

#[test]
fn every_rpc_has_a_row_that_fits_it() {
    let mut expected: Vec<_> = contract()
        .rpcs()
        .iter()
        .filter(|rpc| !rpc.is_internal())
        .map(|rpc| rpc.action.as_str())
        .collect();
    let mut actual: Vec<_> = cases().iter().map(|case| case.action).collect();
    expected.sort_unstable();
    actual.sort_unstable();
    assert_eq!(actual, expected);

    for case in cases().into_iter().filter(|case| rpc(case.action).rules.access() == Access::Staff)
    {
        let tested = if let Hidden::NotFound(names) | Hidden::LeftOut(names) = case.hidden {
            names
        } else {
            &[]
        };
        for field in rpc(case.action).request.fields.iter().map(|field| field.name()) {
            let names_a_record = [
                "client",
                "client_id",
                "client_ids",
                "project_id",
                "case_id",
                "task_id",
                "workspace",
                "item_id",
            ]
            .contains(&field)
                || field == "document_id" && case.action != "update_open_item";
            assert_eq!(tested.contains(&field), names_a_record, "{}: {field}", case.action);
        }
    }
}

#[tokio::test]
async fn every_rpc_needs_a_token_and_honours_its_role_and_narrowing() {
    let (firm, admin, assistant) = firm().await;
    let partner = firm.person("partner", "partner").await;
    let read_only = firm.connect("admin@firm.example", &["--read-only"]).await;
    let only_cases = firm.connect("admin@firm.example", &["--toolsets", "cases"]).await;
    for rpc in contract().rpcs() {
        let action = rpc.action.as_str();
        // Without this, it would never end.
        let nothing =
            if action == "follow_audit_log" { json!({ "stop_at_end": true }) } else { json!({}) };
        let reason = async |token| {
            firm.grpc(token, action, &nothing).await.err().map(|error| error.reason().to_owned())
        };
        assert_eq!(reason(None).await.as_deref(), Some("UNAUTHENTICATED"), "{action}");
        assert_eq!(reason(Some("chy_guess")).await.as_deref(), Some("UNAUTHENTICATED"), "{action}");

        let rights = get_expected_rights(action);
        let allows_token = !rights.needs_review_right;
        let admitted = [
            (&assistant, rights.allows_assistant && allows_token),
            (&partner, rights.allows_partner && allows_token),
            (&admin, rights.allows_admin),
            (&read_only, rights.is_read),
            (&only_cases, rights.is_in_cases_toolset),
        ];
        for (caller, expected) in admitted {
            // The request is empty, so an admitted call may fail, but only as the caller's own mistake.
            let is_admitted = match reason(Some(&caller.token)).await.as_deref() {
                Some("PERMISSION_DENIED") => false,
                None
                | Some("INVALID_ARGUMENT" | "NOT_FOUND" | "NOT_A_REPOSITORY" | "LOCAL_ONLY") => {
                    true
                }
                Some(other) => panic!("{action} failed with {other}"),
            };
            assert_eq!(is_admitted, expected, "{action}");
            assert_eq!(
                column(&caller.tools().await, "name").contains(&json!(action)),
                expected && rpc.rules.tool.is_some() && rpc.endpoint().is_empty(),
                "{action}"
            );
        }
    }
    let refusal = read_only.fail("create_task", json!({ "title": "No" })).await;
    assert_says(&refusal, "PERMISSION_DENIED: This token may only read");
}

#[tokio::test]
async fn every_rpc_answers_for_a_hidden_client_as_for_a_missing_one() {
    let (firm, admin, _) = firm().await;
    let assistant = firm.connect("sam@firm.example", &["--allow-review"]).await;
    let mut denials = 0;
    for Case { action, arguments, hidden, .. } in cases() {
        let (Hidden::NotFound(names) | Hidden::LeftOut(names)) = hidden else { continue };
        if let Hidden::LeftOut(_) = hidden {
            let answer = async |caller: &Mcp| {
                firm.grpc(Some(&caller.token), action, &arguments).await.unwrap().to_string()
            };
            assert!(answer(&admin).await.contains(SECRET), "{action} gives nothing to hide");
            assert!(!answer(&assistant).await.contains(SECRET), "{action} leaks");
        }
        for name in names {
            let answer = async |id: i64| {
                let mut arguments = arguments.clone();
                arguments[name] =
                    format!("{}{id}", if *name == "workspace" { "client:" } else { "" }).into();
                if *name == "client_ids" {
                    arguments[name] = json!([id]);
                }
                let direct = firm
                    .grpc(Some(&assistant.token), action, &arguments)
                    .await
                    .expect_err(action)
                    .to_string();
                if rpc(action).rules.tool.is_none() && rpc(action).rules.prompt.is_none() {
                    firm.grpc(Some(&assistant.token), action, &arguments).await.expect_err(action);
                    return direct.replace(&id.to_string(), "N");
                }
                if action == "update_open_item" {
                    arguments["status"] = "waived".into();
                }
                let by_mcp = match rpc(action).rules.prompt {
                    Some(_) => assistant
                        .request("prompts/get", json!({ "name": action, "arguments": arguments }))
                        .await
                        .unwrap_err(),
                    None => assistant.fail(action, arguments).await,
                };
                assert_eq!(by_mcp, direct);
                direct.replace(&id.to_string(), "N")
            };
            let for_hidden = answer(HIDDEN).await;
            assert_says(&for_hidden, "NOT_FOUND");
            assert_eq!(for_hidden, answer(MISSING).await);
            denials += 2;
        }
    }
    let denied = firm.events_where(denials, |event| event["outcome"] == "denied").await;
    assert_eq!(column(&denied.into(), "client_id"), vec![json!(HIDDEN); denials]);

    // Even beside a client that they do see, their own log shows both kinds alike.
    for case_id in [HIDDEN, MISSING] {
        assistant
            .fail("create_task", json!({ "title": "T", "client": 1, "case_id": case_id }))
            .await;
    }
    let failures = 2 * denials + 2;
    firm.events_where(failures, |event| event["reason"] == "NOT_FOUND").await;
    let own = &assistant
        .call("search_audit_log", json!({ "outcome": "error", "limit": 1000 }))
        .await["events"];
    assert_eq!(column(own, "client_id"), vec![Value::Null; failures]);
}

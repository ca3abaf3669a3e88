//! For every RPC, how to call it and what it does about a hidden client.

use serde_json::{Value, json};

pub enum Hidden {
    /// With this argument naming a hidden record, the answer is that for a missing one.
    NotFound(&'static [&'static str]),
    /// The same, and without such an argument the hidden client's records are left out.
    LeftOut(&'static [&'static str]),
    /// It gives nothing that is tied to a client, or no assistant may call it.
    NotConcerned,
}

pub struct Case {
    pub action: &'static str,
    /// A call that succeeds for an admin, in the table's order.
    pub arguments: Value,
    pub hidden: Hidden,
    /// What its event must say.
    pub event: Value,
}

pub fn cases() -> Vec<Case> {
    use Hidden::{LeftOut, NotConcerned, NotFound};
    let case = |action, arguments, hidden, event| Case { action, arguments, hidden, event };
    let about = |kind: &str, id: i64, client: Option<i64>| json!({ "record_type": kind, "record_id": id, "client_id": client });
    let ours = |kind, id| about(kind, id, Some(1));
    let list = || json!({ "record_id": null });
    let in_workspace = |action, mut arguments: Value| {
        arguments["workspace"] = "client:1".into();
        case(
            action,
            arguments,
            NotFound(&["workspace"]),
            json!({ "record_type": "workspace", "client_id": 1 }),
        )
    };
    let on_document = |action, mut arguments: Value| {
        arguments["document_id"] = 1.into();
        case(action, arguments, NotFound(&["document_id"]), ours("document", 1))
    };
    let new = "new@firm.example";
    vec![
        case("whoami", json!({}), NotConcerned, list()),
        case("list_people", json!({}), NotFound(&["client"]), list()),
        case(
            "add_user",
            json!({ "email": new, "role": "ROLE_ASSISTANT" }),
            NotConcerned,
            about("user", 4, None),
        ),
        case("list_users", json!({}), NotConcerned, list()),
        case(
            "update_user",
            json!({ "email": new, "name": "New" }),
            NotConcerned,
            about("user", 4, None),
        ),
        case("create_token", json!({ "email": new }), NotConcerned, about("token", 3, None)),
        case("list_tokens", json!({}), NotConcerned, list()),
        case("revoke_token", json!({ "token_id": 3 }), NotConcerned, about("token", 3, None)),
        case(
            "add_client",
            json!({ "name": "Third", "tax_id": "12-345" }),
            NotConcerned,
            json!({ "client_id": 3, "inputs": { "tax_id": "***" } }),
        ),
        case("list_client_profiles", json!({}), LeftOut(&[]), list()),
        case(
            "update_client",
            json!({ "client": "1", "name": "Ours Renamed" }),
            NotConcerned,
            ours("client", 1),
        ),
        case(
            "assign_client",
            json!({ "client": "1", "email": new }),
            NotConcerned,
            ours("client", 1),
        ),
        case(
            "unassign_client",
            json!({ "client": "1", "email": new }),
            NotConcerned,
            ours("client", 1),
        ),
        case("deactivate_user", json!({ "email": new }), NotConcerned, about("user", 4, None)),
        case(
            "create_project",
            json!({ "name": "More", "client": "1" }),
            NotConcerned,
            ours("project", 3),
        ),
        case("list_projects", json!({}), LeftOut(&["client"]), list()),
        case(
            "get_project_summary",
            json!({ "project_id": 1 }),
            NotFound(&["project_id"]),
            ours("project", 1),
        ),
        case(
            "create_new_case",
            json!({ "project_id": 1, "title": "More" }),
            NotFound(&["project_id"]),
            ours("case", 3),
        ),
        case("list_cases", json!({}), LeftOut(&["project_id", "client"]), list()),
        case("get_case", json!({ "case_id": 1 }), NotFound(&["case_id"]), ours("case", 1)),
        case(
            "update_case",
            json!({ "case_id": 1, "expected_version": 1, "title": "T" }),
            NotFound(&["case_id", "project_id"]),
            ours("case", 1),
        ),
        case("case_history", json!({ "case_id": 1 }), NotFound(&["case_id"]), ours("case", 1)),
        case(
            "upload_file_metadata",
            json!({ "case_id": 1, "filename": "a", "file_size": 0 }),
            NotFound(&["case_id"]),
            ours("file", 3),
        ),
        case("list_recent_file_uploads", json!({}), LeftOut(&[]), list()),
        case(
            "create_task",
            json!({ "title": "More" }),
            NotFound(&["client", "case_id"]),
            about("task", 3, None),
        ),
        case("list_tasks", json!({}), LeftOut(&["client", "case_id"]), list()),
        case("get_task", json!({ "task_id": 1 }), NotFound(&["task_id"]), ours("task", 1)),
        case(
            "update_task",
            json!({ "task_id": 1, "expected_version": 1, "title": "T" }),
            NotFound(&["task_id", "client", "case_id"]),
            ours("task", 1),
        ),
        case(
            "archive_task",
            json!({ "task_id": 1, "expected_version": 2 }),
            NotFound(&["task_id"]),
            ours("task", 1),
        ),
        case(
            "restore_task",
            json!({ "task_id": 1, "expected_version": 3 }),
            NotFound(&["task_id"]),
            ours("task", 1),
        ),
        case("task_history", json!({ "task_id": 1 }), NotFound(&["task_id"]), ours("task", 1)),
        case("task_overview", json!({}), LeftOut(&[]), list()),
        case("plan_day", json!({}), LeftOut(&[]), list()),
        case("list_tables", json!({}), NotConcerned, list()),
        case("describe_table", json!({ "table": "tasks" }), NotConcerned, list()),
        case("database_schema", json!({}), NotConcerned, list()),
        case(
            "query_database",
            json!({ "sql_query": "SELECT title FROM tasks", "source": "tasks" }),
            LeftOut(&[]),
            json!({ "inputs": { "sql_query": "SELECT title FROM tasks" } }),
        ),
        case("analyze_database", json!({ "question": "Why?" }), NotConcerned, list()),
        case(
            "run_sql",
            json!({ "sql": "SELECT 1" }),
            NotConcerned,
            json!({ "inputs": { "sql": "SELECT 1" } }),
        ),
        case("revenue_by_region", json!({}), NotConcerned, list()),
        case("top_customers", json!({}), NotConcerned, list()),
        case("search_locations", json!({ "name": "Oslo" }), NotConcerned, list()),
        case("weather_forecast", json!({ "latitude": 1, "longitude": 2 }), NotConcerned, list()),
        in_workspace("write_file", json!({ "filename": "a", "content": "one" })),
        in_workspace("list_files", json!({})),
        in_workspace("read_file", json!({ "filename": "a" })),
        in_workspace("file_version", json!({ "filename": "a" })),
        in_workspace("str_replace", json!({ "filename": "a", "old_str": "one", "new_str": "two" })),
        in_workspace("search_files", json!({ "query": "a" })),
        in_workspace("search_code", json!({ "query": "two" })),
        in_workspace("git_init", json!({})),
        in_workspace("git_status", json!({})),
        in_workspace("git_diff", json!({})),
        in_workspace("git_commit", json!({ "message": "First" })),
        in_workspace("git_log", json!({})),
        in_workspace("move_file", json!({ "filename": "a", "to": "b" })),
        in_workspace("delete_file", json!({ "filename": "b" })),
        in_workspace("file_history", json!({ "filename": "a" })),
        in_workspace("restore_file", json!({ "filename": "a", "version": "7692c3ad3540" })),
        in_workspace("append_handoff", json!({ "doc_name": "DECISIONS", "entry": "Yes" })),
        in_workspace("read_handoff", json!({ "doc_name": "DECISIONS" })),
        in_workspace("resume_work", json!({})),
        case("list_clients", json!({}), LeftOut(&[]), list()),
        case(
            "import_clients",
            json!({ "rows": [{ "client": { "name": "Fourth", "tax_id": "1" } }] }),
            NotConcerned,
            json!({ "inputs": { "rows": "***" } }),
        ),
        case("get_client", json!({ "client": "1" }), NotFound(&["client"]), ours("client", 1)),
        case(
            "add_crm_note",
            json!({ "client": "1", "body": "More" }),
            NotFound(&["client"]),
            ours("item", 3),
        ),
        case(
            "add_open_items",
            json!({ "client_ids": [1], "bodies": ["More"] }),
            NotFound(&["client_ids"]),
            list(),
        ),
        case("list_open_items", json!({}), LeftOut(&["client"]), list()),
        case(
            "update_open_item",
            json!({ "item_id": 1, "status": 3 }),
            NotFound(&["item_id"]),
            ours("item", 1),
        ),
        case(
            "create_upload_link",
            json!({ "client": "1" }),
            NotFound(&["client"]),
            json!({ "client_id": 1 }),
        ),
        case(
            "upload_document",
            json!({ "filename": "a", "data": "YQ==", "client": "1" }),
            NotFound(&["client", "case_id"]),
            ours("document", 5),
        ),
        case(
            "ingest_file",
            json!({ "filename": "a", "workspace": "client:1" }),
            NotFound(&["workspace", "client"]),
            ours("document", 6),
        ),
        case("list_inbox", json!({}), LeftOut(&[]), list()),
        case("list_documents", json!({}), LeftOut(&["client", "case_id"]), list()),
        case("search_documents", json!({ "query": "false" }), LeftOut(&["client"]), list()),
        case("search", json!({ "query": "false" }), LeftOut(&[]), list()),
        // Its id is text, so `search::citations` has the hidden case.
        case("fetch", json!({ "id": "1:1" }), NotConcerned, ours("document", 1)),
        case("get_search_status", json!({}), NotConcerned, list()),
        on_document("draw_page", json!({ "page": 1 })),
        case(
            "read_client_list",
            json!({ "data": "bmFtZQpB" }),
            NotConcerned,
            json!({ "inputs": { "data": "***" } }),
        ),
        case("get_accuracy", json!({}), NotConcerned, list()),
        case("save_accuracy_report", json!({ "report": {} }), NotConcerned, list()),
        case("follow_audit_log", json!({ "stop_at_end": true }), NotConcerned, list()),
        case("get_checkpoint", json!({}), NotConcerned, list()),
        case("get_inclusion_proof", json!({ "seq": 1 }), NotConcerned, list()),
        case("get_consistency_proof", json!({ "old_size": 1 }), NotConcerned, list()),
        case("get_activity", json!({}), NotConcerned, list()),
        case(
            "invite_user",
            json!({ "email": "sam@firm.example" }),
            NotConcerned,
            about("user", 3, None),
        ),
        case("list_invitations", json!({}), NotConcerned, list()),
        case(
            "revoke_invitation",
            json!({ "email": "sam@firm.example" }),
            NotConcerned,
            about("user", 3, None),
        ),
        case(
            "unlink_identity",
            json!({ "email": "sam@firm.example" }),
            NotConcerned,
            about("user", 3, None),
        ),
        case("get_handover", json!({ "email": "sam@firm.example" }), NotConcerned, list()),
        case("list_own_tokens", json!({}), NotConcerned, list()),
        case(
            "create_sign_in_link",
            json!({}),
            NotConcerned,
            json!({ "outcome": "error", "reason": "LOCAL_ONLY" }),
        ),
        on_document("await_document", json!({})),
        on_document("extract_document", json!({})),
        on_document("read_document", json!({})),
        on_document("download_document", json!({})),
        on_document("match_client", json!({})),
        case(
            "file_document",
            json!({ "document_id": 1, "client_id": 1 }),
            NotFound(&["document_id", "client_id"]),
            ours("document", 1),
        ),
        on_document("correct_document", json!({ "field": "date" })),
        on_document("send_to_review", json!({ "reason": "Check" })),
        case(
            "place_document",
            json!({ "document_id": 1, "client": "1" }),
            NotFound(&["document_id", "client"]),
            ours("document", 1),
        ),
        on_document("reject_document", json!({})),
        on_document("restore_document", json!({})),
        case("list_learned_aliases", json!({}), NotFound(&["client"]), list()),
        // `documents::decisions` has the successful case.
        case(
            "remove_learned_alias",
            json!({ "alias_id": 1 }),
            NotConcerned,
            json!({ "outcome": "error", "reason": "NOT_FOUND" }),
        ),
        case("delete_document", json!({ "document_id": 1 }), NotConcerned, ours("document", 1)),
        case("search_audit_log", json!({ "action": "add_client" }), LeftOut(&["client"]), list()),
        case("export_audit_log", json!({}), NotConcerned, list()),
        // Last, since it ends the token that makes these calls.
        case("revoke_own_token", json!({ "token_id": 1 }), NotConcerned, about("token", 1, None)),
    ]
}

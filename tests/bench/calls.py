"""A call of every tool, and every dashboard page. Client 1, and record 1 of each kind, are the assistant's."""

import itertools
import time
from collections.abc import Callable
from datetime import UTC, datetime

from callers import Http, Json
from firm import phrases
from servers import ASSISTANT, WORDS

# The arguments, or what makes them: untimed calls that set the scene.
Arguments = Json | Callable[[Http], Json]
TODAY = str(datetime.now(UTC).date())
numbers = itertools.count(time.time_ns())


def new_task(call: Http) -> Json:
    return {"task_id": call("create_task", title="Chase", client=2)["task"]["id"], "expected_version": 1}


def archived_task(call: Http) -> Json:
    task = new_task(call)
    call("archive_task", **task)
    return task | {"expected_version": 2}


def new_file(call: Http) -> Json:
    name, bill = f"{next(numbers)}.txt", f"INVOICE\nInvoice No: {next(numbers)}\n\nToner\t$1.00\nTotal\t$1.00"
    call("write_file", filename=name, content=bill)
    return {"filename": name}


def new_document(call: Http) -> Json:
    return {"document_id": call("ingest_file", **new_file(call), client=2)["document_id"]}


def old_version(call: Http) -> Json:
    file = new_file(call)
    version = call("file_version", **file)["version"]
    call("write_file", **file, content="changed")
    return file | {"version": version}


def open_item(call: Http) -> Json:
    item = call("add_crm_note", client=2, body=f"Statement {next(numbers)}", kind="open_item")
    return {"item_id": item["item"]["id"], "status": "waived"}


def with_more(scene: Callable[[Http], Json], **more: object) -> Arguments:
    return lambda call: scene(call) | more


# The first words of document 1.
QUESTION = " ".join(next(phrases(1, 60)).split()[:3])
NOTES: Json = {"filename": "notes.md"}
# These count or search for a substring, so their bound is 250 ms, and not their time on the small firm.
SCANS: list[tuple[str, Arguments]] = [
    ("list_tasks", {"search": "TASK-7 "}),
    ("list_tasks", {"search": "ing"}),
    ("list_tasks", {"overdue": True}),
    ("list_tasks", {"due_before": TODAY}),
    ("list_cases", {"search": "no such case"}),
    ("list_clients", {"search": "no such client"}),
    ("list_people", {"search": "pat"}),
]
READS: list[tuple[str, Arguments]] = [
    *(("whoami", {}), ("list_people", {}), ("list_people", {"client": 1})),
    *(("search_audit_log", it) for it in ({}, {"client": 1}, {"actor": ASSISTANT}, {"outcome": "denied"})),
    *(
        ("search_audit_log", it)
        for it in (
            {"record_type": "user"},
            {"action": "get_task", "record_type": "user"},
            {"action": "get_task", "outcome": "error"},
        )
    ),
    *(("search_audit_log", it) for it in ({"action": "assign_client"}, {"record_type": "task", "record_id": 3})),
    ("search_audit_log", {"since": TODAY}),
    *(("list_projects", {}), ("list_projects", {"client": 1}), ("get_project_summary", {"project_id": 1})),
    *(("list_cases", it) for it in ({}, {"client": 1}, {"status": "closed"}, {"project_id": 1})),
    *(("get_case", {"case_id": 1}), ("list_recent_file_uploads", {}), ("list_recent_file_uploads", {"days": 365})),
    *(("list_clients", {}), ("get_client", {"client": 1})),
    *(("list_open_items", it) for it in ({}, {"client": 1}, {"kind": "note"})),
    *(("list_documents", it) for it in ({}, {"client": 1}, {"tax_year": 2025}, {"doc_type": "contract"})),
    *(("list_inbox", {}), ("read_document", {"document_id": 1}), ("fetch", {"id": "1"})),
    *(("search_documents", {"query": QUESTION}), ("search", {"query": QUESTION})),
    *(("list_tables", {}), ("describe_table", {"table": "orders"}), ("database_schema", {})),
    ("query_database", {"sql_query": "SELECT * FROM orders", "source": "sales"}),
    *(("run_sql", {"sql": "SELECT * FROM orders"}), ("revenue_by_region", {}), ("top_customers", {})),
    *(("list_tasks", it) for it in ({}, {"client": 1}, {"unfinished": True}, {"status": "done", "priority": "high"})),
    *(("list_tasks", it) for it in ({"assignee": ASSISTANT}, {"case_id": 1})),
    *(("get_task", {"task_id": 1}), ("task_history", {"task_id": 1}), ("case_history", {"case_id": 1})),
    *(("search_locations", {"name": "Paris"}), ("weather_forecast", {"latitude": 48.85, "longitude": 2.35})),
    *(("list_files", {}), ("read_file", NOTES), ("file_version", NOTES), ("file_history", NOTES)),
    *(("search_files", {"query": "notes"}), ("search_code", {"query": "toner"})),
    *(("git_status", {}), ("git_log", {}), ("git_diff", {}), ("read_handoff", {"doc_name": "DECISIONS"})),
]
# These measure how long it takes to find nothing. Every other list must have rows.
MAY_BE_EMPTY: list[tuple[str, Arguments]] = [
    ("list_cases", {"search": "no such case"}),
    ("list_clients", {"search": "no such client"}),
    ("list_documents", {"doc_type": "contract"}),
    ("search_audit_log", {"action": "assign_client"}),
    ("search_audit_log", {"action": "get_task", "outcome": "error"}),
    ("search_audit_log", {"action": "get_task", "record_type": "user"}),
]
WRITES: list[tuple[str, Arguments]] = [
    *(("create_task", {"title": "Chase", "client": 2}), ("update_task", with_more(new_task, status="done"))),
    *(("archive_task", new_task), ("restore_task", archived_task)),
    ("create_new_case", {"project_id": 2, "title": "Audit"}),
    (
        "update_case",
        lambda call: {
            "case_id": 2,
            "expected_version": call("get_case", case_id=2)["case"]["version"],
            "title": f"Audit {next(numbers)}",
        },
    ),
    ("upload_file_metadata", {"case_id": 2, "filename": "ledger.xlsx", "file_size": 1}),
    *(("add_crm_note", {"client": 2, "body": "Called"}), ("update_open_item", open_item), ("create_upload_link", {})),
    *(("ingest_file", with_more(new_file, client=2)), ("extract_document", new_document)),
    *(("match_client", new_document), ("file_document", with_more(new_document, client_id=2))),
    ("send_to_review", with_more(new_document, reason="Check the total")),
    *(("write_file", with_more(new_file, content="new")), ("delete_file", new_file), ("restore_file", old_version)),
    ("str_replace", with_more(new_file, old_str="Toner", new_str="Paper")),
    ("move_file", lambda call: new_file(call) | {"to": f"moved-{next(numbers)}.txt"}),
    *(("git_init", {}), ("git_commit", lambda call: {"message": f"Add {new_file(call)['filename']}"})),
    ("append_handoff", {"doc_name": "DECISIONS", "entry": "Use the accrual basis."}),
]

SCANNING_PAGES = ["", "clients?search=nobody", "tasks?search=TASK-77"]
# It counts the documents that wait to be embedded.
HEALTH = "health"
PAGES = [
    *("inbox", "documents/@DOCUMENT@", f"search?query={WORDS[0]}", "clients", "clients/1", "checklist", "owed"),
    *("projects", "cases/1", "tasks", "tasks/1", "tokens", "connect", "tools", "audit", "audit?client=1"),
    *("audit?action=add_client", "audit?outcome=denied", "audit?record_type=task&record_id=3"),
    *("audit?until=2020-01-01", f"audit?actor={ASSISTANT}"),
]
ADMINS_PAGES = ["accuracy", "clients/import", "people", "people/2", HEALTH]

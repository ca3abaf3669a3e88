"""Times small and large calls over HTTP, stdio and gRPC, and SQL on a large source."""

import sqlite3
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

import servers
from load import REVISIONS, Work, keep_calling, over_grpc, over_http, over_stdio, text_field
from peers import READ, ROWS_200, SELECT, WRITE, audited, show
from servers import ASSISTANT, Server

COUNT = "SELECT status, count(*) FROM tasks GROUP BY 1"
# A label, the call, and the same as a gRPC path and message.
TASK_SERVICE = "chancery.tasks.v1.TaskService"
QUERY_DATABASE = "chancery.query.v1.QueryService/QueryDatabase"
OWN_WORK = [
    ("Read a task", READ, f"{TASK_SERVICE}/GetTask", b"\x08\x07"),
    ("List 50 tasks", Work("list_tasks", {}, "task-"), f"{TASK_SERVICE}/ListTasks", b""),
    (
        "Search tasks",
        Work("list_tasks", {"search": "TASK-77"}, "task-77"),
        f"{TASK_SERVICE}/ListTasks",
        b"\x1a\x07TASK-77",
    ),
    ("Create a task", WRITE, f"{TASK_SERVICE}/CreateTask", b"\x0a\x08new task"),
    (
        "Create one with 10,000 characters",
        Work("create_task", {"title": "new task", "description": "word " * 2000}, "new task"),
        f"{TASK_SERVICE}/CreateTask",
        b"\x0a\x08new task\x12\x90\x4e" + b"word " * 2000,
    ),
    ("SELECT 200 rows", SELECT, QUERY_DATABASE, text_field(1, ROWS_200) + b"\x18\xc8\x01"),
    (
        "Count one's tasks in SQL",
        Work("query_database", {"sql_query": COUNT, "source": "tasks"}, "todo"),
        QUERY_DATABASE,
        text_field(1, COUNT) + text_field(4, "tasks"),
    ),
]


def measure(binary: Path, folder: Path, seconds: int) -> Iterable[list[str]]:
    with servers.chancery(binary, folder) as ours:
        # Writes come last, so that reads meet the stated number of tasks.
        for label, work, path, message in sorted(OWN_WORK, key=lambda it: it[1].tool == WRITE.tool):
            loads = [
                partial(over_http, ours, work, REVISIONS[1], 1, seconds),
                partial(over_stdio, [*ours.command, "stdio", "--user", ASSISTANT], work, seconds),
                *(partial(over_grpc, ours, path, message, clients, seconds) for clients in (1, 32)),
            ]
            *alone, together = (audited(ours, load)[0] for load in loads)
            yield [label, *(show(it, 1) for it in alone), f"{together.rate:,.0f}/s"]


def measure_sql(binary: Path, folder: Path, seconds: int) -> Iterable[list[str]]:
    with servers.chancery(binary, folder) as ours:
        yield from large_source(ours, folder, seconds)


def large_source(ours: Server, folder: Path, seconds: int) -> Iterable[list[str]]:
    with closing(sqlite3.connect(folder / "source.db")) as db, db:
        numbers = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 10000000)"
        db.execute(f"CREATE TABLE large AS {numbers} SELECT i, 'row-' || i AS label FROM n")
    for name, rows, expect in (("tasks", servers.TASKS, "task-200 "), ("large", 10_000_000, "row-200")):
        work = Work("query_database", {"sql_query": f"SELECT * FROM {name}", "max_rows": 200}, expect)
        timing = over_http(ours, work, REVISIONS[1], 1, seconds)
        yield [f"SELECT * of {rows:,} rows, cut at 200", show(timing, 1), f"{ours.peak_megabytes():.0f} MB"]

    slow = Work("query_database", {"sql_query": "SELECT max(a.i) FROM large a, large b WHERE a.i < b.i"}, "TIMEOUT")
    with ThreadPoolExecutor(8) as threads:
        for label, busy in (("Read a task", 0), ("The same, beside 8 queries that time out", 8)):
            running = [threads.submit(keep_calling, ours, slow, seconds) for _ in range(busy)]
            timing = over_http(ours, READ, REVISIONS[1], 1, seconds)
            assert all(it.result() for it in running)
            yield [label, f"{show(timing, 1)}, p99 {timing.p99_ms:.1f} ms", f"{ours.peak_megabytes():.0f} MB"]

"""Sets Chancery against the best of its peers."""

import itertools
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import servers
from load import REVISIONS, Timing, Work, ask, greet, over_http
from servers import HERE, Server

READ = Work("get_task", {"task_id": "@N@"}, "task-")
WRITE = Work("create_task", {"title": "new task @ID@"}, "new task")
ROWS_200 = "SELECT * FROM tasks WHERE id > 5000 LIMIT 200"
SELECT = Work("query_database", {"sql_query": ROWS_200, "max_rows": 200}, "task-5200 ")
# A label, Chancery's call, and the peers'.
CONTESTS = [
    ("Read a task", READ, Work("get_task", {"id": "@N@"}, "task-")),
    ("Create a task", WRITE, WRITE),
    ("SELECT 200 rows", SELECT, Work("execute_sql", {"sql": ROWS_200}, SELECT.expect)),
]


def show(timing: Timing, clients: int) -> str:
    return f"{timing.rate:,.0f}/s, p99 {timing.p99_ms:.1f} ms" if clients > 1 else f"{timing.p50_ms:.2f} ms"


def contest(
    ours: Server, peers: list[Server], contests: list[tuple[str, Work, Work]], seconds: int
) -> Iterable[list[str]]:
    """Each revision of ours is set against the best peer in its better revision."""
    for label, our_work, their_work in contests:
        # Node is slower until it has compiled the hot path.
        for peer, revision in itertools.product(peers, REVISIONS):
            over_http(peer, their_work, revision, 32, 1)
        for clients in (32, 1):
            theirs = [
                (over_http(peer, their_work, it, clients, seconds), peer.name) for peer in peers for it in REVISIONS
            ]
            best, name = max(theirs, key=lambda it: it[0].rate if clients > 1 else -it[0].p50_ms)
            for revision in REVISIONS:
                own, lag = audited(ours, partial(over_http, ours, our_work, revision, clients, seconds))
                ratio = own.rate / best.rate if clients > 1 else best.p50_ms / own.p50_ms
                figures = [show(own, clients), f"{name}: {show(best, clients)}", f"{ratio:.2f}x", lag]
                yield [f"{label}, {clients} at once", revision, *figures]


def audited(ours: Server, load: Callable[[], Timing]) -> tuple[Timing, str]:
    """Also gives the time until the log holds a successful event for each call."""

    def search(**filters: object) -> list[dict[str, Any]]:
        return list(json.loads(ours.run("call", "search_audit_log", json.dumps(filters)))["events"])

    before = search(limit=1)[0]["seq"]
    timing = load()
    ended, own_events = time.monotonic(), 1
    while search(limit=1)[0]["seq"] - before - own_events < timing.calls:
        assert time.monotonic() - ended < 60, "calls are missing from the audit log"
        own_events += 1
    lag = time.monotonic() - ended
    # A load generator hangs up on the calls that are in flight when its time is over.
    failed = [it for outcome in ("error", "denied") for it in search(outcome=outcome, after_seq=before, limit=1000)]
    assert all(it["reason"] == "INTERRUPTED" for it in failed), failed[:3]
    return timing, f"{lag:.2f} s"


def start(command: list[str], folder: Path, idle_seconds: float) -> tuple[float, float]:
    """The milliseconds to the first tool list over stdio, and the megabytes held a while later."""
    started, pipe = time.perf_counter(), subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as server:
        greet(server)
        reply = ask(server, id=1, method="tools/list")
        milliseconds = 1000 * (time.perf_counter() - started)
        assert json.loads(reply)["result"]["tools"]
        time.sleep(idle_seconds)
        return milliseconds, servers.megabytes(server.pid)


def starts(binary: Path, folder: Path) -> Iterable[list[str]]:
    servers.peer_database(folder / "toolbox.db")
    commands = {
        "Chancery": [str(binary), "--data", "firm", "stdio"],
        "Toolbox": [*servers.toolbox_command(HERE / "toolbox.yaml"), "--stdio"],
        "server-filesystem": servers.filesystem_command(folder),
    }
    times = {name: statistics.median(start(it, folder, 0)[0] for _ in range(9)) for name, it in commands.items()}
    sizes = {name: start(it, folder, 3)[1] for name, it in commands.items()}
    for label, figures, unit in (("Start to first tool list", times, "ms"), ("Memory when idle", sizes, "MB")):
        own, name = figures.pop("Chancery"), min(figures, key=figures.__getitem__)
        yield [label, "", f"{own:.0f} {unit}", f"{name}: {figures[name]:.0f} {unit}", f"{figures[name] / own:.2f}x", ""]


def measure(binary: Path, folder: Path, seconds: int) -> Iterable[list[str]]:
    (folder / "starts").mkdir()
    yield from starts(binary, folder / "starts")
    with servers.chancery(binary, folder) as ours, servers.toolbox(folder) as go, servers.typescript(folder) as node:
        yield from contest(ours, [go, node], CONTESTS, seconds)

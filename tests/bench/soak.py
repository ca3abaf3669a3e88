"""Keeps 500 connections busy for a long time, then asks for more than can be done."""

import json
import statistics
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import peers
import servers
from callers import Http
from load import REVISIONS, Timing, Work, over_http
from servers import ASSISTANT, Server

# The connections for each kind of call, which pause between calls as assistants do.
MIX = [(peers.READ, 300), (peers.WRITE, 100), (peers.SELECT, 50), (Work("list_tasks", {"client": 1}, "task-"), 50)]
PAUSE_MS = 250
FLOOD = 1000


def soak(ours: Server, minutes: int) -> Iterable[list[str]]:
    sizes = []

    def load() -> Timing:
        with ThreadPoolExecutor(len(MIX)) as threads:
            loads = [
                threads.submit(over_http, ours, it, REVISIONS[1], count, 60 * minutes, PAUSE_MS) for it, count in MIX
            ]
            for _ in range(minutes):
                time.sleep(59)
                sizes.append(f"{servers.megabytes(ours.process_id):.0f}")
        return replace(loads[0].result(), calls=sum(it.result().calls for it in loads))

    timing, lag = peers.audited(ours, load)
    yield [f"{timing.calls:,} calls in {minutes} minutes: MB held each minute", " ".join(sizes)]
    yield ["The audit log's lag after that", lag]


def flood(ours: Server, label: str, tool: str, arguments: dict[str, object]) -> list[str]:
    token = ours.run("token", "create", ASSISTANT).strip()

    def call(caller: Http) -> list[tuple[float, bool]]:
        replies = [caller.exchange(tool, arguments) for _ in range(5)]
        results = [(seconds, json.loads(reply)["result"]) for seconds, reply in replies]
        assert all("RESOURCE_EXHAUSTED" in str(it) for _, it in results if it["isError"]), results
        return [(seconds, it["isError"]) for seconds, it in results]

    with ThreadPoolExecutor(FLOOD) as threads:
        outcomes = [it for some in threads.map(call, [Http(ours.url, token) for _ in range(FLOOD)]) for it in some]
    refused, served = ([1000 * seconds for seconds, failed in outcomes if failed == it] for it in (True, False))
    return [
        f"{FLOOD:,} connections at once that {label}",
        (
            f"{len(refused):,} refused, in {statistics.median(refused or [0]):.0f} ms; "
            f"{len(served):,} served, within {max(served):.0f} ms; {servers.megabytes(ours.process_id):.0f} MB"
        ),
    ]


def measure(binary: Path, folder: Path, minutes: int) -> Iterable[list[str]]:
    with servers.chancery(binary, folder) as ours:
        yield from soak(ours, minutes)
        yield flood(ours, "search all tasks", "list_tasks", {"search": "no such task"})
        join = "SELECT count(*) FROM tasks a, tasks b WHERE a.id < 30 AND a.title < b.title"
        yield flood(ours, "run a slow query", "query_database", {"sql_query": join})

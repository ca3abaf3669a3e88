"""Times a read-only tool of the TypeScript peer: directly, through Chancery, and through the fastmcp proxy."""

import json
import sys
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import servers
from load import REVISIONS, Timing, Work, keep_calling, over_http
from servers import PARTNER, PEERS_HOME, Server

DIRECT = Work("get_task", {"id": "@N@"}, "task-")
RELAYED = Work("peer_get_task", DIRECT.arguments, DIRECT.expect)
BUILT_IN = Work("whoami", {}, PARTNER)

# Set up in its favour: one kept upstream connection, JSON replies, no logs.
FASTMCP = """
import logging, sys, uvicorn, uvloop
from fastmcp import Client
from fastmcp.server import create_proxy

async def main():
    async with Client(sys.argv[1], mode="legacy") as client:
        app = create_proxy(client, name="proxy").http_app(json_response=True)
        await uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port=18706, log_level="error")).serve()

logging.disable(logging.INFO)
uvloop.run(main())
"""

# Answers no call. From its first call of `flood` on, it writes notifications as fast as they are read.
FAULTY = """
import json, sys

tool = {"inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}}
tools = [{"name": name, **tool} for name in ("hang", "flood")]
hello = {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}}
results = {"server/discover": hello, "tools/list": {"tools": tools}}
noise = json.dumps({"jsonrpc": "2.0", "method": "notifications/message", "params": {"data": "x" * 1000}})
for request in map(json.loads, sys.stdin):
    if request["method"] in results:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": results[request["method"]]}), flush=True)
    while request["params"].get("name") == "flood":
        print(noise)
"""


@contextmanager
def fastmcp(peer: Server, folder: Path) -> Iterator[Server]:
    with servers.running([str(PEERS_HOME / "py/bin/python"), "-c", FASTMCP, peer.url], folder):
        servers.wait_for(18706)
        yield Server("fastmcp", "http://127.0.0.1:18706/mcp")


@contextmanager
def chancery(binary: Path, peer: Server, folder: Path, seconds: int) -> Iterator[Server]:
    # A faulty call outlasts a measurement, so that the breaker does not spare the gateway the work.
    faulty = f"command = {json.dumps([sys.executable, '-c', FAULTY])}\ntimeout_seconds = {seconds + 1}"
    (folder / "chancery.toml").write_text(
        f"rate_limit = 0\n[search]\nembeddings = 'none'\n[upstreams.peer]\nmcp = '{peer.url}'\n"
        f"[upstreams.hung]\n{faulty}\n[upstreams.loud]\n{faulty}\n"
    )
    with servers.serving(binary, folder) as ours:
        ours.run("user", "add", PARTNER, "--role", "partner")
        ours.sign_in(PARTNER)
        yield ours


def latency(timing: Timing) -> str:
    return f"{timing.p50_ms:.2f} ms, p99 {timing.p99_ms:.1f} ms"


def measure(binary: Path, folder: Path, seconds: int) -> Iterable[list[str]]:
    new = REVISIONS[1]
    with ExitStack() as stack:
        peer = stack.enter_context(servers.typescript(folder))
        ours = stack.enter_context(chancery(binary, peer, folder, seconds))
        # Node is slower until it has compiled the hot path.
        over_http(ours, RELAYED, new, 32, seconds)

        # Chancery speaks the new revision to this peer, whichever its own caller speaks.
        direct = over_http(peer, DIRECT, new, 1, seconds)
        yield ["An upstream's read, directly", latency(direct)]
        for revision in REVISIONS:
            relayed = over_http(ours, RELAYED, revision, 1, seconds)
            added = relayed.p50_ms - direct.p50_ms
            yield [f"Through Chancery, {revision}", f"{latency(relayed)}: {added:.2f} ms added"]

        yield ["32 clients, directly", f"{over_http(peer, DIRECT, new, 32, seconds).rate:,.0f}/s"]
        with fastmcp(peer, folder) as proxy:
            theirs = max(over_http(proxy, DIRECT, it, 32, seconds).rate for it in REVISIONS)
        yield ["32 clients, through the fastmcp proxy", f"{theirs:,.0f}/s"]
        for revision in REVISIONS:
            rate = over_http(ours, RELAYED, revision, 32, seconds).rate
            yield [f"32 clients, through Chancery, {revision}", f"{rate:,.0f}/s: {rate / theirs:.1f}x"]

        yield ["A built-in tool", latency(over_http(ours, BUILT_IN, new, 1, seconds))]
        for label, tool in (("32 calls that hang", "hung_hang"), ("an upstream that floods", "loud_flood")):
            with ThreadPoolExecutor(32) as threads:
                work = Work(tool, {}, "DEADLINE_EXCEEDED")
                stuck = [threads.submit(keep_calling, ours, work, seconds) for _ in range(32)]
                timing = over_http(ours, BUILT_IN, new, 1, seconds)
                assert all(it.result() for it in stuck)
            yield [f"The same, beside {label}", latency(timing)]

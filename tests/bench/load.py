"""Load on one server over HTTP, stdio or gRPC. Any wrong reply stops the benchmark."""

import json
import os
import re
import statistics
import subprocess
import tempfile
import time
import urllib.request
from dataclasses import dataclass

from servers import HERE, Server, tool_call

REVISIONS = ["2025-11-25", "2026-07-28"]
CLIENT = {"name": "bench", "version": "1"}
HELLO = {"protocolVersion": REVISIONS[0], "capabilities": {}, "clientInfo": CLIENT}


@dataclass
class Work:
    tool: str
    arguments: dict[str, object]
    expect: str


@dataclass
class Timing:
    calls: int
    rate: float
    p50_ms: float
    p99_ms: float


def handshake(server: Server, headers: dict[str, str]) -> dict[str, str]:
    """Gives the session's header, if the server keeps sessions."""

    def post(message: dict[str, object], more: dict[str, str]) -> dict[str, str]:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        with urllib.request.urlopen(urllib.request.Request(server.url, body, headers | more)) as reply:
            session = reply.headers.get("Mcp-Session-Id")
            return {"Mcp-Session-Id": session} if session else {}

    session = post({"id": 0, "method": "initialize", "params": HELLO}, {})
    post({"method": "notifications/initialized"}, session)
    return session


def over_http(server: Server, work: Work, revision: str, clients: int, seconds: int, pause_ms: int = 0) -> Timing:
    headers = server.headers | {
        "Content-Type": "application/json",
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": revision,
    }
    if revision == REVISIONS[0]:
        headers |= handshake(server, headers)
        body = tool_call("@ID@", work.tool, work.arguments)
    else:
        headers |= {"Mcp-Method": "tools/call", "Mcp-Name": work.tool}
        meta = {"protocolVersion": revision, "clientInfo": CLIENT, "clientCapabilities": {}}
        prefixed = {f"io.modelcontextprotocol/{name}": value for name, value in meta.items()}
        body = tool_call("@ID@", work.tool, work.arguments, _meta=prefixed)

    variables = {"BODY": re.sub(r'"(@ID@|@N@)"', r"\1", body), "EXPECT": work.expect, "PAUSE": str(pause_ms)}
    command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}s", "--timeout=30s", "-s", str(HERE / "call.lua"), server.url]
    command += [f"-H{name}: {value}" for name, value in headers.items()]
    report = subprocess.run(command, env=os.environ | variables, check=True, capture_output=True, text=True).stdout
    counts = json.loads(report.splitlines()[-1])
    assert counts["ok"] and not counts["bad"], f"{server.name}, {work.tool}: {counts}"
    return Timing(counts["ok"], counts["ok"] / counts["seconds"], counts["p50_ms"], counts["p99_ms"])


def ask(process: subprocess.Popen[bytes], **message: object) -> bytes:
    assert process.stdin is not None and process.stdout is not None
    process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
    process.stdin.flush()
    return process.stdout.readline() if "id" in message else b""


def greet(process: subprocess.Popen[bytes]) -> None:
    ask(process, id=0, method="initialize", params=HELLO)
    ask(process, method="notifications/initialized")


def over_stdio(command: list[str], work: Work, seconds: float) -> Timing:
    times: list[float] = []
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        assert process.stdin is not None and process.stdout is not None
        greet(process)
        template = re.sub(r'"(@ID@|@N@)"', r"\1", tool_call("@ID@", work.tool, work.arguments)) + "\n"
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline or len(times) < 3:
            line = template.replace("@ID@", str(len(times))).replace("@N@", str(len(times) % 10_000 + 1)).encode()
            started = time.perf_counter()
            process.stdin.write(line)
            process.stdin.flush()
            reply = process.stdout.readline()
            times.append(time.perf_counter() - started)
            assert b'"isError":true' not in reply and work.expect.encode() in reply, reply[:300]
    return summarise(times, sum(times))


def over_grpc(server: Server, path: str, message: bytes, clients: int, seconds: int) -> Timing:
    """h2load cannot see gRPC's status, so the caller checks these calls in the audit log."""
    with tempfile.NamedTemporaryFile() as body, tempfile.NamedTemporaryFile("r") as log:
        body.write(b"\0" + len(message).to_bytes(4, "big") + message)
        body.flush()
        headers = server.headers | {"content-type": "application/grpc", "te": "trailers"}
        command = ["h2load", f"-c{clients}", f"-D{seconds}", "-d", body.name, f"--log-file={log.name}"]
        command += [f"-H{name.lower()}: {value}" for name, value in headers.items()]
        subprocess.run([*command, f"http://{server.grpc}/{path}"], check=True, capture_output=True)
        return summarise([int(line.split()[2]) / 1e6 for line in log], seconds)


def summarise(times: list[float], seconds: float) -> Timing:
    cuts = statistics.quantiles(times, n=100, method="inclusive")
    return Timing(len(times), len(times) / seconds, cuts[49] * 1000, cuts[98] * 1000)


def keep_calling(server: Server, work: Work, seconds: int) -> bool:
    """For calls that are meant to fail, which the load generator would count as wrong."""
    headers = server.headers | {"Content-Type": "application/json", "MCP-Protocol-Version": REVISIONS[0]}
    request = urllib.request.Request(server.url, tool_call(1, work.tool, work.arguments).encode(), headers)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with urllib.request.urlopen(request) as reply:
            if work.expect.encode() not in reply.read():
                return False
    return True


def text_field(number: int, text: str) -> bytes:
    """A protobuf field of fewer than 128 bytes."""
    return bytes([number << 3 | 2, len(text)]) + text.encode()

"""Times every tool and page on a small firm and on one a hundred times its size."""

import functools
import http.cookiejar
import http.server
import json
import statistics
import threading
import time
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import calls
import servers
from callers import RPCS, Caller, Grpc, Http, stdio
from firm import Firm
from servers import ASSISTANT, HERE, PARTNER, Server

SMALL, LARGE = 100, 10_000
WAYS = ["HTTP", "stdio", "gRPC"]
RESEARCH = ("search", "fetch")
# By label: whether it scans, and its milliseconds over each way.
Times = dict[str, tuple[bool, list[float]]]


class BoundMissed(Exception):
    """Raised after the last row, so that the whole table is still printed."""


class Recordings(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *arguments: object) -> None:
        pass


@contextmanager
def weather_provider() -> Iterator[str]:
    handler = functools.partial(Recordings, directory=str(HERE / "../clients/weather"))
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as provider:
        threading.Thread(target=provider.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{provider.server_port}"
        provider.shutdown()


def median_ms(seconds: Callable[[], float]) -> float:
    times = [seconds() for _ in range(3)]
    while len(times) < 15 and sum(times) < 0.2:
        times.append(seconds())
    return 1000 * statistics.median(times)


def tool_times(server: Server, email: str, cases: list[tuple[str, calls.Arguments]]) -> Times:
    token = server.run("token", "create", email).strip()
    call, grpc, times = Http(server.url, token), Grpc(server.grpc, token), Times()
    call("git_init")
    call("write_file", **calls.NOTES, content="Order toner.\n" * 300)
    call("git_commit", message=f"Add {calls.new_file(call)['filename']}")

    def seconds(caller: Caller, tool: str, arguments: calls.Arguments) -> float:
        may_be_empty = (tool, arguments) in calls.MAY_BE_EMPTY
        return caller.seconds(tool, arguments(call) if callable(arguments) else arguments, may_be_empty)

    with stdio(server, "--user", email) as usual, stdio(server, "--user", email, "--toolsets", "research") as research:
        # On Postgres these run the services themselves, and each builds a search index first.
        for searcher, tool in ((call, "search"), (usual, "search_documents"), (research, "search")):
            while b"still being built" in searcher.exchange(tool, {"query": "toner"})[1]:
                time.sleep(1)
        for tool, arguments in cases:
            callers: list[Caller] = [call, research if tool in RESEARCH else usual, grpc]
            label = f"`{tool}`" + (f" {json.dumps(arguments)}" if arguments and not callable(arguments) else "")
            ways = [median_ms(functools.partial(seconds, caller, tool, arguments)) for caller in callers]
            times[f"{label}, {email.partition('@')[0]}"] = (tool, arguments) in calls.SCANS, ways
    return times


def page_times(server: Server, email: str | None, pages: list[str], document_id: int) -> Times:
    browser = urllib.request.build_opener(urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar()))
    link = server.run("dashboard", *(["--user", email] if email else [])).strip()
    # On Postgres a command cannot know which port the server chose.
    browser.open(urlsplit(link)._replace(netloc=urlsplit(server.url).netloc).geturl(), data=b"").close()

    def seconds(page: str) -> float:
        started, path = time.perf_counter(), f"/dashboard/{page}".replace("@DOCUMENT@", str(document_id))
        with browser.open(server.url.replace("/mcp", path)) as reply:
            assert b"Sign out" in reply.read(), page
        return time.perf_counter() - started

    name = (email or "admin").partition("@")[0]
    return {
        f"/{page}, {name}": (
            page in (*calls.SCANNING_PAGES, calls.HEALTH),
            [median_ms(functools.partial(seconds, page))],
        )
        for page in pages
    }


def time_firm(firm: Firm) -> Times:
    if not firm.folder.exists():
        firm.fill()
    with weather_provider() as weather, firm.serving(weather) as server:
        call = Http(server.url, server.run("token", "create", PARTNER).strip())
        document_id, times = calls.new_document(call)["document_id"], Times()
        for email in (PARTNER, ASSISTANT):
            times |= tool_times(server, email, calls.READS + calls.SCANS)
            times |= page_times(server, email, calls.PAGES + calls.SCANNING_PAGES, document_id)
        times |= page_times(server, None, calls.ADMINS_PAGES, document_id)
        for email in (PARTNER, ASSISTANT):
            times |= tool_times(server, email, calls.WRITES)
        return times


def measure(binary: Path, folder: Path, store: str) -> Iterable[list[str]]:
    assert {tool for tool, _ in calls.READS + calls.WRITES} == set(RPCS), "every tool needs a call"
    with ExitStack() as stack:
        url = stack.enter_context(servers.postgres(folder))[-1] if store == "postgres" else ""
        small, large = (
            time_firm(Firm(binary, folder / f"{store}-{size}", size, url and servers.database(url, f"firm_{size}")))
            for size in (SMALL, LARGE)
        )
    miss_count = 0
    for label, (scans, times) in large.items():
        before = small[label][1]
        ratio = statistics.median(after / earlier for earlier, after in zip(before, times, strict=True))
        cells = [f"{earlier:.2f}, {after:.2f}" for earlier, after in zip(before, times, strict=True)]
        is_met = statistics.median(times) < 250 if scans else ratio <= 3
        miss_count += not is_met
        yield [label, *cells, *[""] * (len(WAYS) - len(cells)), f"{ratio:.1f}x", "" if is_met else "missed"]
    if miss_count:
        raise BoundMissed(f"{miss_count} of {len(large)} cases missed their bound on {store}")

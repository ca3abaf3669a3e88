"""The services as separate processes on Postgres and NATS, against Toolbox on the same Postgres."""

import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import peers
import psycopg
import servers
from load import REVISIONS, Work, over_http
from servers import ASSISTANT, Server

PORTS = {
    name: 18710 + number
    for number, name in enumerate(["directory", "audit", "cases", "tasks", "query", "weather", "workspace", "intake"])
}
BUSY = ["gateway", "tasks", "audit", "Postgres", "NATS"]
PEER_TABLES = """
CREATE TABLE tasks(id BIGSERIAL PRIMARY KEY, title TEXT NOT NULL, status TEXT DEFAULT 'open',
  priority INTEGER DEFAULT 2, version INTEGER DEFAULT 1, created_at TIMESTAMPTZ DEFAULT now());
CREATE TABLE audit(id BIGSERIAL PRIMARY KEY, action TEXT, record_id BIGINT, details TEXT, at TIMESTAMPTZ DEFAULT now());
CREATE FUNCTION audit_task() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
  INSERT INTO audit(action, record_id, details) VALUES('create', NEW.id, json_build_object('title', NEW.title));
  RETURN NEW; END $$;
CREATE TRIGGER audit_task AFTER INSERT ON tasks FOR EACH ROW EXECUTE FUNCTION audit_task();
"""


def cpu_seconds(process_id: int) -> float:
    """With that of its children, as Postgres has one for each connection."""
    try:
        ticks = sum(map(int, Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[11:15]))
        children = Path(f"/proc/{process_id}/task/{process_id}/children").read_text().split()
    except OSError:
        return 0
    return ticks / os.sysconf("SC_CLK_TCK") + sum(cpu_seconds(int(child)) for child in children)


@contextmanager
def apart(binary: Path, folder: Path) -> Iterator[tuple[Server, Server, dict[str, int]]]:
    """Chancery, Toolbox, and the id of each of Chancery's processes."""
    with ExitStack() as stack:
        database = stack.enter_context(servers.postgres(folder))[-1]
        nats = [shutil.which("nats-server") or "/usr/sbin/nats-server", "-js", "-sd", "nats", "-l", os.devnull]
        processes = {
            "NATS": stack.enter_context(servers.running([*nats, "-a", "127.0.0.1", "-p", "18707"], folder)).pid,
            "Postgres": int((folder / "postgres/postmaster.pid").read_text().split()[0]),
        }
        (folder / "chancery.toml").write_text(
            f"database_url = '{database}'\nnats_url = 'nats://127.0.0.1:18707'\n"
            f"internal_key = '{secrets.token_hex(32)}'\nrate_limit = 0\n[services]\n"
            + "".join(f"{name} = 'http://127.0.0.1:{port}'\n" for name, port in PORTS.items())
        )
        for name in [*PORTS, "gateway"]:
            ours = stack.enter_context(servers.serving(binary, folder, name, "--grpc-listen", str(PORTS.get(name, 0))))
            processes[name] = ours.process_id
        ours.run("user", "add", ASSISTANT, "--role", "assistant")
        ours.run("client", "assign", ours.run("client", "add", "Client").strip(), ASSISTANT)
        ours.add_tasks(servers.TASKS, 1)
        ours.sign_in(ASSISTANT)
        with psycopg.connect(database) as db:
            db.execute(PEER_TABLES)
            db.execute("INSERT INTO tasks(title) SELECT unnest(%s::text[])", [servers.titles(servers.TASKS)])
            db.execute("ANALYZE")
        yield ours, stack.enter_context(servers.toolbox(folder, "toolbox-postgres.yaml")), processes


def measure(binary: Path, folder: Path, seconds: int) -> Iterable[list[str]]:
    with apart(binary, folder) as (ours, toolbox, processes):
        listing = Work("list_tasks", {}, "task-")
        for label, work in (("List 50 tasks", listing), ("Read a task", peers.READ), ("Create a task", peers.WRITE)):
            time.sleep(2)
            before = {name: cpu_seconds(processes[name]) for name in BUSY}
            timing = over_http(ours, work, REVISIONS[1], 32, seconds)
            time.sleep(2)
            costs = (
                f"{name} {1e6 * (cpu_seconds(processes[name]) - before[name]) / timing.calls:.0f}" for name in BUSY
            )
            yield [f"{label}: CPU µs a call", "", f"{', '.join(costs)}; {timing.rate:,.0f}/s"]
        yield from peers.contest(ours, [toolbox], peers.CONTESTS[:2], seconds)
        peaks = (f"{name} {servers.megabytes(processes[name], 'VmHWM'):.0f}" for name in [*BUSY[:3], "directory"])
        yield ["Peak memory in MB", "", ", ".join(peaks)]

"""Starts Chancery and its peers, each on its own fresh store of the same tasks."""

import json
import os
import random
import shutil
import socket
import sqlite3
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psycopg

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
PEERS_HOME = Path(os.environ.get("PEERS_HOME", CACHE / "chancery-peers"))
TASKS = 10_000
ASSISTANT = "sam@firm.example"
PARTNER = "pat@firm.example"
WORDS = ["".join(random.Random(n).choices("abcdefghijklmnopqrstuvwxyz", k=3 + n % 7)) for n in range(5000)]

# A trigger writes the audit row in the insert's own transaction.
PEER_TABLES = """
PRAGMA journal_mode=WAL;
CREATE TABLE tasks(id INTEGER PRIMARY KEY, title TEXT NOT NULL, status TEXT DEFAULT 'open',
  priority INTEGER DEFAULT 2, version INTEGER DEFAULT 1, created_at TEXT DEFAULT CURRENT_TIMESTAMP);
CREATE TABLE audit(id INTEGER PRIMARY KEY, action TEXT, record_id INTEGER, details TEXT,
  at TEXT DEFAULT CURRENT_TIMESTAMP);
CREATE TRIGGER audit_task AFTER INSERT ON tasks BEGIN
  INSERT INTO audit(action, record_id, details) VALUES('create', NEW.id, json_object('title', NEW.title)); END;
"""


@dataclass
class Server:
    name: str
    url: str
    headers: dict[str, str] = field(default_factory=dict)
    grpc: str = ""
    command: list[str] = field(default_factory=list)
    process_id: int = 0
    metrics: str = ""

    def run(self, *arguments: str, text: str | None = None) -> str:
        return run(self.command, *arguments, text=text)

    def sign_in(self, email: str) -> None:
        self.headers = {"Authorization": f"Bearer {self.run('token', 'create', email).strip()}"}

    def add_tasks(self, count: int, clients: int) -> None:
        calls = (
            tool_call(n, "create_task", {"title": title, "client": n % clients + 1})
            for n, title in enumerate(titles(count))
        )
        assert self.run("stdio", text="\n".join(calls)).count('"isError":false') == count

    def peak_megabytes(self) -> float:
        return megabytes(self.process_id, "VmHWM")


def megabytes(process_id: int, measure: str = "VmRSS") -> float:
    status = Path(f"/proc/{process_id}/status").read_text()
    return int(status.partition(f"{measure}:")[2].partition("kB")[0] or 0) / 1024


def run(command: list[str], *arguments: str, text: str | None = None) -> str:
    return subprocess.run([*command, *arguments], input=text, check=True, capture_output=True, text=True).stdout


def titles(count: int) -> list[str]:
    rng = random.Random(1)
    return [f"task-{n} " + " ".join(rng.choices(WORDS, k=4)) for n in range(1, count + 1)]


def peer_database(path: Path) -> Path:
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript(PEER_TABLES)
        db.executemany("INSERT INTO tasks(title) VALUES(?)", [(title,) for title in titles(TASKS)])
    return path


@contextmanager
def running(command: list[str], folder: Path) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_for(port: int) -> None:
    for _ in range(300):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    raise TimeoutError(f"nothing listens on port {port}")


def toolbox_command(settings: Path) -> list[str]:
    program = next(PEERS_HOME.glob("py/lib/python3*/site-packages/toolbox_server/bin/toolbox"))
    return [str(program), "--config", str(settings), "--disable-version-check", "--disable-reload", "--log-level=ERROR"]


def filesystem_command(folder: Path) -> list[str]:
    script = PEERS_HOME / "js/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
    return [str(PEERS_HOME / "node/bin/node"), str(script), str(folder)]


@contextmanager
def toolbox(folder: Path, settings: str = "toolbox.yaml") -> Iterator[Server]:
    peer_database(folder / "toolbox.db")
    with running([*toolbox_command(HERE / settings), "-a", "127.0.0.1", "-p", "18704"], folder) as process:
        wait_for(18704)
        yield Server("Toolbox", "http://127.0.0.1:18704/mcp", process_id=process.pid)


@contextmanager
def typescript(folder: Path) -> Iterator[Server]:
    script = shutil.copy(HERE / "ts_server.mjs", PEERS_HOME / "js")
    with running(
        [str(PEERS_HOME / "node/bin/node"), str(script), "18703", str(peer_database(folder / "ts.db"))], folder
    ):
        wait_for(18703)
        yield Server("TypeScript SDK", "http://127.0.0.1:18703/mcp")


@contextmanager
def serving(binary: Path, folder: Path, *arguments: str) -> Iterator[Server]:
    command = [str(binary), "--data", str(folder)]
    with running([*command, "serve", "--json", "--listen", "0", *arguments], folder) as process:
        assert process.stdout is not None
        addresses = json.loads(process.stdout.readline())
        yield Server("Chancery", addresses["mcp"], {}, addresses["grpc"], command, process.pid, addresses["metrics"])


@contextmanager
def chancery(binary: Path, folder: Path) -> Iterator[Server]:
    """The caller is an assistant on 20 of 100 clients, so every read has a real access check to pass."""
    # One token stands in for many people here, so the limit for one person is lifted.
    source = f"url = 'sqlite:{peer_database(folder / 'source.db')}'\ntables = ['*']\nroles = ['assistant']"
    (folder / "chancery.toml").write_text(
        f"rate_limit = 0\n[search]\nembeddings = 'none'\n[query.sources.shop]\n{source}\n"
    )
    with serving(binary, folder) as ours:
        ours.run("user", "add", ASSISTANT, "--role", "assistant")
        rows = (f"Client {n},{ASSISTANT * (n <= 20)}" for n in range(1, 101))
        (folder / "clients.csv").write_text("name,team\n" + "\n".join(rows))
        ours.run("client", "import", str(folder / "clients.csv"))
        ours.add_tasks(TASKS, 20)
        ours.sign_in(ASSISTANT)
        yield ours


@contextmanager
def postgres(folder: Path) -> Iterator[list[str]]:
    """Gives the psql command for a server on port 18705."""
    programs, data = PEERS_HOME / "postgres/bin", str(folder / "postgres")
    # Postgres refuses to run as root, unless a user namespace gives root another number.
    as_user = ["unshare", "--map-user=1000"] if os.geteuid() == 0 else []
    if not Path(data).exists():
        run([*as_user, str(programs / "initdb")], "-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8")
    settings = ["--shared_buffers=2GB", "--maintenance_work_mem=2GB", "--work_mem=64MB", "--log_min_messages=panic"]
    with running([*as_user, str(programs / "postgres"), "-D", data, "-p", "18705", "-k", "", *settings], folder):
        wait_for(18705)
        time.sleep(1)
        yield [str(programs / "psql"), "-qX", "-v", "ON_ERROR_STOP=1", "postgres://postgres@127.0.0.1:18705"]


def database(server_url: str, name: str) -> str:
    """The address of a database, which is made if it is missing."""
    with psycopg.connect(server_url, autocommit=True) as connection, suppress(psycopg.errors.DuplicateDatabase):
        connection.execute(f"CREATE DATABASE {name}")
    return f"{server_url}/{name}"


def tool_call(call_id: object, tool: str, arguments: object, **more: object) -> str:
    params = {"name": tool, "arguments": arguments, **more}
    return json.dumps({"jsonrpc": "2.0", "id": call_id, "method": "tools/call", "params": params})

"""A firm of any size on either store. People and clients are added by commands, the bulk straight into the tables."""

import json
import random
import re
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import psycopg
import servers
from callers import Grpc
from google.protobuf import message_factory
from google.protobuf.message import Message
from servers import ASSISTANT, HERE, PARTNER, Server

STAFF = 50
# The assistant's, in a firm of any size.
OWN_CLIENTS = 20
# For each client.
TASKS, CASES, DOCUMENTS, EVENTS = 100, 10, 10, 1000
YEAR = 365 * 86_400 * 10**6
NOW = int(time.time()) * 10**6
EXTRACTION = json.dumps({"kind": "invoice", "kind_confidence": 1, "fields": [], "parties": []})

Rows = Iterable[tuple[object, ...]]


@dataclass
class Firm:
    binary: Path
    folder: Path
    clients: int
    # Of a Postgres database. Without one, the firm is on SQLite.
    url: str = ""

    @contextmanager
    def serving(self, weather: str = "http://127.0.0.1:9") -> Iterator[Server]:
        settings = f"database_url = '{self.url}'\n" * bool(self.url) + (
            "rate_limit = 0\n[search]\nembeddings = 'none'\n"
            f"[weather]\nforecast_url = '{weather}/forecast.json'\ngeocoding_url = '{weather}/search.json'\n"
            "[query.sources.sales]\nurl = 'sqlite:sales.db'\ntables = ['*']\nroles = ['assistant', 'partner']\n"
        )
        (self.folder / "chancery.toml").write_text(settings)
        with servers.serving(self.binary, self.folder) as server:
            yield server

    @contextmanager
    def store(self, service: str) -> Iterator[Any]:
        if self.url:
            with psycopg.connect(self.url, options=f"-c search_path=chancery_{service}") as postgres:
                yield postgres
        else:
            with closing(sqlite3.connect(self.folder / f"store/{service}.db")) as sqlite, sqlite:
                sqlite.execute("PRAGMA cache_size = -1000000")
                yield sqlite

    def load(self, service: str, table: str, columns: str, rows: Rows) -> None:
        with self.store(service) as db:
            if not self.url:
                db.executemany(f"INSERT INTO {table} ({columns}) VALUES ({re.sub(r'[a-z_0-9]+', '?', columns)})", rows)
                return
            with db.cursor().copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
            db.execute(f"ANALYZE {table}")

    def client_of(self, record_id: int) -> int:
        return (record_id - 1) % self.clients + 1

    def fill(self) -> None:
        self.folder.mkdir()
        with closing(sqlite3.connect(self.folder / "sales.db")) as db:
            db.executescript((HERE / "../e2e/sql/shop.sql").read_text())
        with self.serving() as server:
            self.add_people_and_clients(server)
            entry = Grpc(server.grpc, "").pool.FindMessageTypeByName("chancery.audit.v1.Entry")
        self.add_cases()
        self.add_tasks()
        self.add_documents()
        self.add_events(message_factory.GetMessageClass(entry))

    def add_people_and_clients(self, server: Server) -> None:
        """The owner is user 1, the assistant 2 and the partner 3."""
        staff = [f"staff{number}@firm.example" for number in range(4, STAFF + 1)]
        for email in [ASSISTANT, PARTNER, *staff]:
            server.run("user", "add", email, "--role", "partner" if email == PARTNER else "assistant")
        rows = (
            f"{name} Ltd,{ASSISTANT if number < OWN_CLIENTS else staff[number % len(staff)]}"
            for number, name in enumerate(phrases(self.clients, 2))
        )
        (self.folder / "clients.csv").write_text("name,team\n" + "\n".join(rows))
        server.run("client", "import", str(self.folder / "clients.csv"))

    def add_cases(self) -> None:
        clients, count = range(1, self.clients + 1), CASES * self.clients
        self.load(
            "cases", "projects", "client_id, name, created_at, description", ((n, "Year end", NOW, "") for n in clients)
        )
        cases = (
            (self.client_of(n), self.client_of(n), 1 + (n < count * 0.8), 1, NOW, NOW, title, title, "")
            for n, title in enumerate(phrases(count, 4), 1)
        )
        columns = "project_id, client_id, status, version, created_at, updated_at, title, folded, description"
        self.load("cases", "cases", columns, cases)
        with self.store("cases") as db:
            db.execute(
                "INSERT INTO case_history SELECT id, 1, 'created', 'system', created_at, NULL, client_id, '{}', '{}' FROM cases"
            )
        # The newest files are the assistant's clients', so that their list of recent uploads has rows.
        files = ((n, self.client_of(n), "ledger.xlsx", 1, time_of(count - n, count)) for n in range(count, 0, -1))
        self.load("cases", "files", "case_id, client_id, filename, file_size, uploaded_at", files)

    def add_tasks(self) -> None:
        """The older a task is, the more likely it is done. One in fifty has no client."""
        count, rng, today = TASKS * self.clients, random.Random(1), datetime.now(UTC).date()

        def tasks() -> Rows:
            for n, (title, text) in enumerate(zip(phrases(count, 4), phrases(count, 12), strict=True), 1):
                client = None if n > self.clients and rng.random() < 0.02 else self.client_of(n)
                status = 3 if rng.random() > (n / count) ** 8 else rng.randint(1, 2)
                due = str(today + timedelta(days=365 * n // count - 365 + rng.randrange(90)))
                person = person_on(client or rng.randint(1, self.clients))
                links = client, client if n <= 5 * self.clients else None, person, person
                state = status, rng.randint(1, 3), due, int(rng.random() < 0.05), 1, NOW, NOW
                yield *links, *state, f"task-{n} {title}", f"task-{n} {title}\n{text}", text

        columns = (
            "client_id, case_id, creator_id, assignee_id, status, priority, due_date, archived, version, "
            "created_at, updated_at, title, folded, description"
        )
        self.load("tasks", "tasks", columns, tasks())
        with self.store("tasks") as db:
            db.execute(
                "INSERT INTO task_history SELECT id, 1, 'created', 'system', created_at, NULL, client_id, '{}', '{}', "
                "assignee_id FROM tasks"
            )
            recount(db, "tasks", "counts")

    def add_documents(self) -> None:
        """The last of every hundred waits in the inbox. Each document has a note or an open item beside it."""
        numbers = range(1, DOCUMENTS * self.clients + 1)
        documents = (
            (
                *((4, self.client_of(n), 3) if n % 100 else (2, None, 2 if n == 100 else 3)),
                *("", 0, 0, 1, 2025 + n % 2, 1, 1, NOW, f"{n:064}", f"{n}", f"{n}.txt", EXTRACTION, "{}"),
                "checked",  # Keeps the upgrade's page check from running during the measurement.
            )
            for n in numbers
        )
        columns = (
            "status, client_id, uploader_id, suspects, is_held, needs_person, doc_type, tax_year, page_count, size, "
            "received_at, sha256, blob, filename, extraction, corrections, match_revision"
        )
        self.load("intake", "documents", columns, documents)
        pages = ((n, 1, text) for n, text in enumerate(phrases(len(numbers), 60), 1))
        self.load("intake", "pages", "document_id, number, text", pages)
        self.load("intake", "document_changes", "document_id, changed_at", ((n, NOW) for n in numbers if n % 100))
        kinds = [(1, None), (2, 1), (2, 2)]
        items = ((self.client_of(n), *kinds[n % 3], 2026, PARTNER, NOW, f"Item {n}") for n in numbers)
        self.load("intake", "items", "client_id, kind, status, tax_year, author, created_at, body", items)

    def add_events(self, entry: Callable[..., Message]) -> None:
        """A year of calls on tasks. The audit service builds the tree of a log that has none."""
        count, rng, tasks = EVENTS * self.clients, random.Random(1), TASKS * self.clients
        actions = ["get_task"] * 7 + ["list_tasks", "update_task", "create_task"]
        inputs = json.dumps({"task_id": tasks})
        alike = entry(
            actor=ASSISTANT, via="mcp", record_type="task", inputs=inputs, duration_micros=50
        ).SerializeToString()
        with self.store("audit") as db:
            (first,) = db.execute("SELECT max(seq) + 1 FROM events").fetchone()

        def events() -> Rows:
            for seq in range(first, first + count):
                task, began, action = 1 + int(rng.random() * tasks), time_of(seq - first, count), actions[seq % 10]
                client, outcome, call_id = self.client_of(task), 1 if seq % 1000 else 2, seq.to_bytes(16, "big")
                actor = person_on(client)
                encoded = (
                    alike
                    + entry(
                        call_id=call_id,
                        time_micros=began,
                        actor_id=actor,
                        action=action,
                        record_id=task,
                        client_id=client,
                        outcome=outcome,
                    ).SerializeToString()
                )
                yield seq, seq >> 14, call_id, 0, began, actor, action, outcome, 0, "task", task, client, encoded

        columns = (
            "seq, block, call_id, provisional, began_at, actor_id, action, outcome, concealed, record_type, "
            "record_id, client_id, entry"
        )
        self.load("audit", "events", columns, events())
        with self.store("audit") as db:
            for table in ("tiles", "checkpoints"):
                db.execute(f"DELETE FROM {table}")
            recount(db, "audit", "activity")
        if self.url:
            with psycopg.connect(self.url, autocommit=True) as postgres:
                postgres.execute("VACUUM ANALYZE")


def recount(db: Any, service: str, table: str) -> None:
    """Fills a table of running counts, as the migration that made it does."""
    db.execute(f"DELETE FROM {table}")
    migration = (HERE / f"../../services/{service}/migrations/2.sql").read_text()
    for statement in re.findall(f"INSERT INTO {table}[^;]+", migration):
        db.execute(statement)


def person_on(client: int) -> int:
    return 2 if client <= OWN_CLIENTS else 4 + (client - 1) % (STAFF - 3)


def time_of(number: int, count: int) -> int:
    return NOW - YEAR + YEAR * number // count


def phrases(count: int, length: int) -> Iterator[str]:
    rng = random.Random(length)
    return (" ".join(rng.choices(servers.WORDS, k=length)) for _ in range(count))

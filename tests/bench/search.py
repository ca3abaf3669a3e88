"""Times search_documents beside Postgres full-text search with pgvector, on passages mixed from a corpus's sentences.

The model embeds each sentence, and a passage's vector is the mean of its four sentences' vectors.
"""

import http.client
import json
import math
import random
import sqlite3
import statistics
import struct
import time
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import servers
from load import REVISIONS, Work, over_grpc, over_http, over_stdio, text_field
from servers import ASSISTANT, PARTNER, Server, run, tool_call

DIMENSIONS, HEAD_BYTES, PAGES, CLIENTS = 384, 12, 10, 1000
FLIP_SIGN = bytes(value ^ 128 for value in range(256))
HYBRID = """
WITH words AS (
  SELECT id, row_number() OVER (ORDER BY ts_rank(terms, query) DESC) AS rank
  FROM passages, {words} query WHERE terms @@ query ORDER BY rank LIMIT 100
), near AS (
  SELECT id, row_number() OVER () AS rank FROM (SELECT id FROM passages ORDER BY vector <=> '{vector}' LIMIT 100) top
)
SELECT id, text FROM passages JOIN (
  SELECT id, sum(1.0 / (60 + rank)) AS score FROM (TABLE words UNION ALL TABLE near) hits GROUP BY id ORDER BY 2 DESC LIMIT 5
) best USING (id);
"""


def embed(binary: Path, folder: Path, texts: list[str]) -> tuple[str, list[bytes]]:
    """The model's id and each text's vector, from Chancery's own store."""
    command, files = [str(binary), "--data", str(folder / "embedding")], folder / "texts"
    files.mkdir()
    for start in range(0, len(texts), 1000):
        (files / f"{start:07}.txt").write_text("\f".join(texts[start : start + 1000]))
    run(command, "ingest", str(files), "--client", run(command, "client", "add", "Texts").strip())
    with closing(sqlite3.connect(folder / "embedding/store/intake.db")) as db:
        rows = db.execute("SELECT model, vectors FROM embeddings ORDER BY document_id, first_page").fetchall()
    stored, size = b"".join(vectors for _, vectors in rows), HEAD_BYTES + DIMENSIONS
    assert len(stored) == size * len(texts)
    return rows[0][0], [stored[at + HEAD_BYTES : at + size] for at in range(0, len(stored), size)]


def mixed(sentences: list[str], vectors: list[bytes], count: int) -> Iterator[tuple[str, bytes]]:
    # With each value in a 16-bit lane of one large number, a sum of four is one addition, and their mean is each lane's high byte.
    lanes = [int.from_bytes(array("H", list(it.translate(FLIP_SIGN))).tobytes(), "little") * 64 for it in vectors]
    rounding, rng = int.from_bytes(b"\x80\x00" * DIMENSIONS, "little"), random.Random(1)
    for _ in range(count):
        # Neighbours share a subject, as a passage's sentences do.
        first, other = rng.randrange(len(sentences) - 8), rng.randrange(len(sentences))
        chosen = [first + step for step in rng.sample(range(8), 3)] + [other]
        mean = (sum(lanes[at] for at in chosen) + rounding).to_bytes(2 * DIMENSIONS, "little")[1::2]
        yield " ".join(sentences[at] for at in chosen), mean.translate(FLIP_SIGN)


def unit(vector: bytes) -> "array[float]":
    values = array("b", vector)
    length = math.hypot(*values)
    return array("f", [value / length for value in values])


@contextmanager
def firm(binary: Path, folder: Path, model: str, passages: Iterable[tuple[str, bytes]]) -> Iterator[Server]:
    """The passages go straight into the store, from which the server builds its index."""
    folder.mkdir()
    command = [str(binary), "--data", str(folder)]
    (folder / "chancery.toml").write_text("rate_limit = 0")
    (folder / "clients.csv").write_text("name\n" + "\n".join(f"Client {n} Ltd" for n in range(CLIENTS)))
    run(command, "client", "import", str(folder / "clients.csv"))
    run(command, "user", "add", PARTNER, "--role", "partner")
    run(command, "user", "add", ASSISTANT, "--role", "assistant")
    run(command, "client", "assign", "7", ASSISTANT)
    with closing(sqlite3.connect(folder / "store/intake.db")) as db, db:
        for number, pages in enumerate(zip(*[iter(passages)] * PAGES, strict=True), 1):
            db.execute(
                "INSERT INTO documents (id, status, client_id, suspects, uploader_id, is_held, needs_person, doc_type, page_count, "
                "size, received_at, sha256, blob, filename, extraction, corrections) VALUES (?, 4, ?, '', 1, 0, 0, 9, ?, 1, 1, '', '', '1.txt', '', '{}')",
                (number, number % CLIENTS + 1, PAGES),
            )
            db.executemany("INSERT INTO pages VALUES (?, ?, ?)", [(number, n, it[0]) for n, it in enumerate(pages, 1)])
            db.execute("INSERT INTO document_changes VALUES (?, ?, 1)", (number, number))
            stored = b"".join(
                struct.pack("<IIf", n, 0, 1 / math.hypot(*array("b", it))) + it for n, (_, it) in enumerate(pages, 1)
            )
            db.execute(
                "INSERT INTO embeddings VALUES (?, ?, ?, ?, 1, 0, 1, ?)", (number, number, model, number, stored)
            )
    with servers.serving(binary, folder) as ours:
        ours.sign_in(PARTNER)
        yield ours


def ask(ours: Server, headers: dict[str, str], questions: list[str]) -> list[tuple[float, dict[str, object]]]:
    answers = []
    with closing(http.client.HTTPConnection(ours.url.split("/")[2])) as connection:
        for question in questions:
            body, started = tool_call(1, "search_documents", {"query": question}), time.perf_counter()
            connection.request(
                "POST",
                "/mcp",
                body,
                headers | {"Content-Type": "application/json", "MCP-Protocol-Version": REVISIONS[0]},
            )
            reply = connection.getresponse().read()
            answers.append(
                (
                    1000 * (time.perf_counter() - started),
                    json.loads(reply)["result"].get("structuredContent", {"note": "failed"}),
                )
            )
    return answers


def median_ms(ours: Server, headers: dict[str, str], questions: list[str]) -> float:
    answers = ask(ours, headers, questions * 3)
    assert (
        not any(found["note"] for _, found in answers)
        and sum(bool(found["passages"]) for _, found in answers) > len(answers) / 2
    )
    return statistics.median(took for took, _ in answers)


def postgres(folder: Path, passages: list[tuple[str, bytes]], questions: list[tuple[str, bytes]]) -> list[float]:
    """The medians when any word matches, as in Chancery, and when all must. The questions come embedded already."""
    with servers.postgres(folder) as psql:
        rows = "".join(f"{text.replace(chr(92), ' ')}\t{array('b', vector).tolist()}\n" for text, vector in passages)
        run(
            psql,
            text="CREATE EXTENSION vector; CREATE TABLE passages (id serial PRIMARY KEY, text text, vector vector(384), "
            f"terms tsvector GENERATED ALWAYS AS (to_tsvector('english', text)) STORED); COPY passages (text, vector) FROM STDIN;\n{rows}\\.\n"
            "CREATE INDEX ON passages USING gin (terms); CREATE INDEX ON passages USING hnsw (vector vector_cosine_ops); VACUUM ANALYZE;",
        )
        medians = []
        for words in (
            "CAST(replace(plainto_tsquery('english', $q${}$q$)::text, '&', '|') AS tsquery)",
            "plainto_tsquery('english', $q${}$q$)",
        ):
            script = "".join(
                HYBRID.format(words=words.format(text), vector=array("b", it).tolist()) for text, it in questions
            )
            report = run(psql, text=f"SET hnsw.ef_search = 100; SET jit = off;\n\\timing on\n{script}")
            medians.append(
                statistics.median(float(line.split()[1]) for line in report.splitlines() if line.startswith("Time: "))
            )
        return medians


def measure(binary: Path, folder: Path, corpus: Path, seconds: int) -> Iterable[list[str]]:
    def texts(name: str) -> list[str]:
        return [" ".join(json.loads(line)["text"].split()) for line in (corpus / name).read_text().splitlines()]

    sentences = [f"{it} ." for text in texts("corpus.jsonl") for it in text.split(" . ") if 20 < len(it) < 300]
    questions = texts("queries.jsonl")
    model, vectors = embed(binary, folder, sentences + questions)
    vectors, asked = vectors[: len(sentences)], vectors[len(sentences) :]
    passages = list(mixed(sentences, vectors, 100_000))

    (folder / "passages").write_bytes(b"".join(unit(it).tobytes() for _, it in passages))
    (folder / "questions").write_bytes(b"".join(unit(it).tobytes() for it in asked))
    yield [
        "Recall of the 10 nearest among 100,000",
        run([str(binary.parent / "examples/recall")], str(folder / "passages"), str(folder / "questions")).strip(),
    ]

    medians = []
    for count in (100_000, 1_000_000):
        with firm(binary, folder / str(count), model, mixed(sentences, vectors, count)) as ours:
            started = time.perf_counter()
            while ask(ours, ours.headers, questions[:1])[0][1]["note"]:
                time.sleep(0.2)
            yield [f"{count:,} passages: building the index", f"{time.perf_counter() - started:.0f} s"]
            time.sleep(count / 100_000)
            medians.append(median_ms(ours, ours.headers, questions))
            assistant = {"Authorization": f"Bearer {run(ours.command, 'token', 'create', ASSISTANT).strip()}"}
            yield [
                "A search, as a partner and as an assistant with one client",
                f"{medians[-1]:.1f} ms and {median_ms(ours, assistant, questions):.1f} ms",
            ]
            work, path = (
                Work("search_documents", {"query": questions[0]}, "excerpt"),
                "chancery.intake.v1.IntakeService/SearchDocuments",
            )
            ways = [
                over_http(ours, work, REVISIONS[1], 1, min(seconds, 2)),
                over_stdio([*ours.command, "stdio"], work, 1),
                over_grpc(ours, path, text_field(1, questions[0]), 1, 1),
            ]
            yield ["One question over HTTP, stdio and gRPC", ", ".join(f"{it.p50_ms:.1f} ms" for it in ways)]
            yield ["The server's peak memory", f"{ours.peak_megabytes():.0f} MB"]
    yield ["A million against 100,000", f"{medians[1] / medians[0]:.1f}x the time"]
    any_word, every_word = postgres(folder, passages, list(zip(questions, asked, strict=True))[::2])
    yield ["Postgres on 100,000, where any word matches", f"{any_word:.1f} ms; {any_word / medians[0]:.1f}x"]
    yield ["The same where every word must match", f"{every_word:.1f} ms; {every_word / medians[0]:.1f}x"]

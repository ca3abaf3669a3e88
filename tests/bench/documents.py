"""Times taking documents in, beside pdftotext, and matching among many clients."""

import json
import random
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

import servers
from load import REVISIONS, Work, over_http
from peers import READ
from servers import ASSISTANT, Server


def add_clients(ours: Server, folder: Path, count: int) -> str:
    """Names share their words, as real ones do. Gives one of them, who is the assistant's."""
    rng = random.Random(1)
    words = [
        "".join(rng.choices("bcdfglmnprst") + rng.choices("aeiou") + rng.choices("aeilnrst", k=4)) for _ in range(3000)
    ]
    trades = ["Holdings", "Services", "Bakery", "Dental", "Logistics", "Consulting", "Partners", "Builders"]
    names = [f"{rng.choice(words)} {rng.choice(words)} {rng.choice(trades)} Ltd".title() for _ in range(count)]
    rows = [f"{name},{n:02}-{n:07},{n} {rng.choice(words)} Road,{ASSISTANT * (n == 0)}" for n, name in enumerate(names)]
    (folder / "clients.csv").write_text("name,tax id,address,team\n" + "\n".join(rows))
    ours.run("client", "import", str(folder / "clients.csv"))
    return names[0]


def against_pdftotext(ours: Server, pdfs: Path) -> list[str]:
    started = time.perf_counter()
    texts = [
        subprocess.run(["pdftotext", it, "-"], check=True, capture_output=True).stdout for it in pdfs.glob("*.pdf")
    ]
    theirs, pages = time.perf_counter() - started, sum(text.count(b"\f") for text in texts)
    started = time.perf_counter()
    assert len(ours.run("ingest", str(pdfs)).splitlines()) == len(texts)
    own = time.perf_counter() - started
    result = f"{1000 * own / pages:.1f} ms a page; pdftotext {1000 * theirs / pages:.1f} ms; {theirs / own:.1f}x"
    return [f"Store, read, extract and match {len(texts)} PDFs of {pages} pages", result]


def measure(binary: Path, folder: Path, pdfs: Path | None, seconds: int) -> Iterable[list[str]]:
    with servers.chancery(binary, folder) as ours:
        yield from take_in(ours, folder, pdfs, seconds)


def take_in(ours: Server, folder: Path, pdfs: Path | None, seconds: int) -> Iterable[list[str]]:
    started = time.perf_counter()
    name = add_clients(ours, folder, 10_000)
    yield ["Import 10,000 clients", f"{time.perf_counter() - started:.1f} s"]

    bills = folder / "bills"
    bills.mkdir()
    for number in range(3000):
        items = "Paper and toner for the office\t$1.00\n" * 50
        (bills / f"{number}.txt").write_text(f"INVOICE\nInvoice No: {number}\nBill to: {name}\n\n{items}Total\t$50.00")
    first = json.loads(ours.run("ingest", str(bills / "0.txt"), "--json"))["document_id"]
    timing = over_http(ours, Work("match_client", {"document_id": first}, name), REVISIONS[1], 1, seconds)
    yield ["`match_client` among them", f"{timing.p50_ms:.2f} ms"]
    if pdfs:
        yield against_pdftotext(ours, pdfs)

    idle = over_http(ours, READ, REVISIONS[1], 1, 1)
    with subprocess.Popen([*ours.command, "ingest", str(bills)], stdout=subprocess.DEVNULL) as sender:
        busy = over_http(ours, READ, REVISIONS[1], 1, 2)
        assert sender.poll() is None, "the import ended before the measurement"
    yield [
        "Read a task, idle and during an import of 3,000 files",
        f"{idle.p50_ms:.2f} ms and {busy.p50_ms:.2f} ms; p99 {busy.p99_ms:.1f} ms",
    ]

    for megabytes in (20, 200):
        (folder / "large").write_bytes(bytes(megabytes * 1_000_000))
        Path(f"/proc/{ours.process_id}/clear_refs").write_text("5")
        before = ours.peak_megabytes()
        ours.run("ingest", str(folder / "large"))
        yield [f"The server's growth in memory for a {megabytes} MB upload", f"{ours.peak_megabytes() - before:.0f} MB"]

"""Times the workspace over stdio beside the official filesystem server and ripgrep."""

import random
import statistics
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

from load import Work, over_stdio
from servers import WORDS, filesystem_command


def make_tree(folder: Path, files: int) -> None:
    """Files of about 4 KiB, a hundred to a folder. Ten hold the needle."""
    rng = random.Random(1)
    lines = [" ".join(rng.choices(WORDS, k=10)) for _ in range(20_000)]
    for number in range(files):
        path = folder / f"d{number // 100:03}" / f"f{number:05}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("start\n" + "\n".join(rng.choices(lines, k=58)) + " NEEDLE_42" * (number % (files // 10) == 7))


def ripgrep_ms(tree: Path, seconds: float) -> float:
    times: list[float] = []
    while sum(times) < seconds:
        started = time.perf_counter()
        found = subprocess.run(["rg", "-nF", "NEEDLE_42", str(tree)], check=True, capture_output=True).stdout
        times.append(time.perf_counter() - started)
        assert found.count(b"\n") == 10
    return statistics.median(times) * 1000


def contest(binary: Path, folder: Path, files: int, seconds: float) -> Iterable[list[str]]:
    tree = folder / "tree"
    make_tree(tree, files)
    (folder / "chancery.toml").write_text("rate_limit = 0\n[workspace]\ndefault = 'shared'\nroots.shared = 'tree'\n")
    ours = [str(binary), "--data", str(folder), "stdio"]
    peer = filesystem_command(tree)
    name, written = "d042/f04242.txt", "version @ID@ " + "x" * 4000
    works = [
        (
            "Read a file",
            Work("read_file", {"filename": name}, "start"),
            Work("read_text_file", {"path": str(tree / name)}, "start"),
        ),
        (
            "List a folder",
            Work("list_files", {"path": "d042"}, "f04299"),
            Work("list_directory_with_sizes", {"path": str(tree / "d042")}, "f04299"),
        ),
        (
            "Find a name",
            Work("search_files", {"query": "**/f04242*"}, name),
            Work("search_files", {"path": str(tree), "pattern": "**/f04242*"}, name),
        ),
        ("Find text", Work("search_code", {"query": "NEEDLE_42"}, f"f{files - files // 10 + 7:05}"), None),
        (
            "Overwrite a file",
            Work("write_file", {"filename": "new.txt", "content": written}, "version"),
            Work("write_file", {"path": str(tree / "new.txt"), "content": written}, "wrote"),
        ),
    ]
    for label, our_work, their_work in works:
        own = over_stdio(ours, our_work, seconds).p50_ms
        rival, theirs = (
            ("server-filesystem", over_stdio(peer, their_work, seconds).p50_ms)
            if their_work
            else ("ripgrep", ripgrep_ms(tree, seconds))
        )
        yield [f"{label}, among {files:,}", f"{own:.2f} ms", f"{rival}: {theirs:.2f} ms", f"{theirs / own:.1f}x"]


def measure(binary: Path, folder: Path, seconds: float) -> Iterable[list[str]]:
    for files in (10_000, 100_000):
        yield from contest(binary, folder / str(files), files, seconds)

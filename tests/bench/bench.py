"""Times Chancery, with its token check and audit on, beside servers that check no token. Prints Markdown."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import documents
import files
import peers
import proof
import scale
import search
import soak
import team
import upstreams
import ways

# A table's columns, and what measures its rows in a folder of its own.
Section = tuple[list[str], Callable[[Path], Iterable[list[str]]]]
RESULT = ["Work", "Result"]
CONTEST = ["Work", "Revision", "Chancery", "Best peer", "Ratio", "Audit lag after"]


def sections(options: argparse.Namespace) -> dict[str, Section]:
    binary, seconds = options.binary.resolve(), options.seconds
    by_size = ["Milliseconds: small firm, large firm", *scale.WAYS, "Slower", "Bound"]
    return {
        "peers": (CONTEST, lambda folder: peers.measure(binary, folder, seconds)),
        "team": (CONTEST, lambda folder: team.measure(binary, folder, seconds)),
        "ways": (["Work", *scale.WAYS, "gRPC, 32 at once"], lambda folder: ways.measure(binary, folder, seconds)),
        "sql": (["Work", "Median", "Peak memory so far"], lambda folder: ways.measure_sql(binary, folder, seconds)),
        "files": (["Work", "Chancery", "Peer", "Ratio"], lambda folder: files.measure(binary, folder, seconds)),
        "documents": (RESULT, lambda folder: documents.measure(binary, folder, options.pdfs, seconds)),
        "upstreams": (RESULT, lambda folder: upstreams.measure(binary, folder, seconds)),
        "search": (RESULT, lambda folder: search.measure(binary, folder, options.corpus, seconds)),
        "proof": (RESULT, lambda folder: proof.measure(binary, folder)),
        "scale": (by_size, lambda folder: scale.measure(binary, options.firms or folder, "sqlite")),
        "scale-postgres": (by_size, lambda folder: scale.measure(binary, options.firms or folder, "postgres")),
        "soak": (RESULT, lambda folder: soak.measure(binary, folder, options.minutes)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build")
    parser.add_argument("sections", nargs="*", default=["peers", "team"], help="see docs/benchmarks.md")
    parser.add_argument("--seconds", type=int, default=5, help="for each measurement")
    parser.add_argument("--minutes", type=int, default=30, help="of the soak")
    parser.add_argument("--corpus", type=Path, help="a folder with corpus.jsonl and queries.jsonl, for search")
    parser.add_argument("--pdfs", type=Path, help="a folder of text PDFs, to take in beside pdftotext")
    parser.add_argument("--firms", type=lambda it: Path(it).resolve(), help="a folder that keeps the firms of scale")
    options = parser.parse_intermixed_args()
    known = sections(options)
    if unknown := set(options.sections) - set(known):
        parser.error(f"{', '.join(unknown)} is not among {', '.join(known)}")
    if "search" in options.sections and not options.corpus:
        parser.error("search needs --corpus")

    misses: list[str] = []
    for name in options.sections:
        columns, measure = known[name]
        print(f"\n## {name}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
        # Not the system's temporary folder, which may be in memory, where a sync is free.
        with tempfile.TemporaryDirectory(dir=options.binary.resolve().parent) as folder:
            try:
                for row in measure(Path(folder)):
                    print(f"| {' | '.join(row)} |", flush=True)
            except scale.BoundMissed as miss:
                misses.append(str(miss))
    if misses:
        sys.exit("\n".join(misses))


if __name__ == "__main__":
    main()

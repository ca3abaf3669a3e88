"""Times verification, export, backup and restore, with a million audit events."""

import json
import os
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

import servers
from load import over_grpc

EVENTS = 1_000_000


def timed(command: list[str], output: Path | None = None) -> str:
    started = time.perf_counter()
    with (
        open(output or os.devnull, "w") as file,
        subprocess.Popen(command, stdout=file, stderr=subprocess.DEVNULL) as process,
    ):
        peak = 0.0
        while process.poll() is None:
            peak = max(peak, servers.megabytes(process.pid, "VmHWM"))
            time.sleep(0.02)
    assert process.returncode == 0, command
    return f"{time.perf_counter() - started:.1f} s, {peak:.0f} MB"


def measure(binary: Path, folder: Path) -> Iterable[list[str]]:
    with servers.chancery(binary, folder) as ours:
        for size in (EVENTS // 10, EVENTS):
            while (events := json.loads(ours.run("audit", "checkpoint", "--json"))["size"]) < size:
                over_grpc(ours, "chancery.tasks.v1.TaskService/GetTask", b"\x08\x07", 32, 2)
            saved, export = folder / "checkpoint", folder / "export"
            saved.write_text(ours.run("audit", "checkpoint"))
            verify = [*ours.command, "audit", "verify", "--checkpoint", str(saved)]
            yield [f"Verify {events:,} events, live", timed(verify)]
            yield ["Export them", timed([*ours.command, "audit", "export"], export)]
            yield ["Verify the export, offline", timed([*verify, "--export", str(export)])]
        yield ["Back up", timed([*ours.command, "backup", str(folder / "backup.zip")])]
        yield ["Restore", timed([str(binary), "--data", str(folder / "copy"), "restore", str(folder / "backup.zip")])]

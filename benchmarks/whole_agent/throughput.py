"""CPU per line, start-up included. A run counts only if every event arrives once, with the right fields."""

import os
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from whole_agent import workloads
from whole_agent.shipper import shipper_for

Expected = dict[object, dict[str, object]]
BYTES_KEPT_FOR_A_LINE = 520


def compare(job: str, names: list[str], count: int, runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        logs = [Path(folder, f"app{number}x.log") for number in range(workloads.FILES.get(job, 1))]
        expected, arena = _write(job, count, logs), bytearray(b"\n") * (count * BYTES_KEPT_FOR_A_LINE)
        # Interleave the shippers' runs, so that changes in the machine's speed affect all equally.
        rounds = [[_run(name, job, logs, expected, arena) for name in names] for _ in range(runs)]
    for name, samples in zip(names, zip(*rounds, strict=True), strict=True):
        wall, cpu, megabytes = map(statistics.median, zip(*samples, strict=True))
        print(
            f"{job:7}{name:11}{cpu / count * 1e6:6.2f} us CPU/line"
            f"{count / wall:12,.0f} lines/s{megabytes:5.0f} MB peak",
            flush=True,
        )


def _write(job: str, count: int, logs: list[Path]) -> Expected:
    expected = Expected()
    with ExitStack() as stack:
        files = [stack.enter_context(log.open("w", encoding="utf-8")) for log in logs]
        for number, (line, fields) in enumerate(workloads.lines(job, count, seed=1)):
            files[number % len(files)].write(line + "\n")
            if fields:
                expected[fields.get("seq", line)] = fields
    return expected


def _run(
    name: str, job: str, logs: list[Path], expected: Expected, arena: bytearray
) -> tuple[float, float, float]:
    with shipper_for(name, job) as shipper:
        for log in logs:
            os.link(log, shipper.logs / log.name)
        # A log that was just written is in the page cache, but Fluent Bit drops what it has read from there.
        subprocess.run(["cat", *logs], stdout=subprocess.DEVNULL, check=True)
        shipper.endpoint.arena = memoryview(arena)
        began = time.monotonic()
        shipper.start()
        shipper.wait_for(len(expected))
        figures = time.monotonic() - began, shipper.cpu_seconds(), shipper.peak_megabytes()
        missing = dict(expected)
        for _, event in shipper.endpoint.events():
            fields = missing.pop(str(event.get("seq", event.get("message"))), None)
            event["timestamp"] = str(event.get("timestamp"))[:19]
            if fields is None or any(event.get(key) != value for key, value in fields.items()):
                raise RuntimeError(f"{name} sent a wrong or repeated event: {event}")
        if missing:
            raise RuntimeError(f"{len(missing)} events of {name} did not arrive")
    return figures

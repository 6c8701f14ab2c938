"""CPU per line, start-up included. A run counts only if every event arrives once, with the right fields."""

import os
import statistics
import tempfile
import time
from pathlib import Path

from whole_agent import workloads
from whole_agent.shipper import shipper_for

Expected = dict[str, dict[str, str]]


def compare(job: str, names: list[str], count: int, runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        log, expected = Path(folder, "app.log"), Expected()
        with log.open("w", encoding="utf-8") as file:
            for line, fields in workloads.lines(job, count, seed=1):
                file.write(line + "\n")
                if fields:
                    expected[fields.get("seq", line)] = fields
        # Interleave the shippers' runs, so that changes in the machine's speed affect all equally.
        rounds = [[_run(name, job, log, expected) for name in names] for _ in range(runs)]
    for name, samples in zip(names, zip(*rounds, strict=True), strict=True):
        wall, cpu, megabytes = map(statistics.median, zip(*samples, strict=True))
        print(
            f"{job:7}{name:11}{cpu / count * 1e6:6.2f} us CPU/line"
            f"{count / wall:12,.0f} lines/s{megabytes:5.0f} MB peak"
        )


def _run(name: str, job: str, log: Path, expected: Expected) -> tuple[float, float, float]:
    with shipper_for(name, job) as shipper:
        os.link(log, shipper.logs / log.name)
        began = time.monotonic()
        shipper.start()
        shipper.wait_for(len(expected))
        figures = time.monotonic() - began, shipper.cpu_seconds(), shipper.peak_megabytes()
        missing = dict(expected)
        for _, event in shipper.endpoint.events():
            fields = missing.pop(str(event.get("seq", event.get("message"))), None)
            if fields is None or any(str(event.get(key)) != value for key, value in fields.items()):
                raise RuntimeError(f"{name} sent a wrong or repeated event: {event}")
    return figures

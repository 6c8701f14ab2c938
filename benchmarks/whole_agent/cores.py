"""A backlog on one core and on two: grok into a `null` sink, and gzip to an endpoint that reads nothing."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from whole_agent import workloads
from whole_agent.contenders import program
from whole_agent.endpoint import Endpoint
from whole_agent.shipper import ALL_CORES

LINES, BLOCK, RUNS = 2_000_000, 100_000, 3
CONFIG = """
state_dir = "state"
sources.app = {{ type = "file", paths = ["{log}"] }}
transforms.parsed = {{ inputs = ["app"], {transform} }}
sinks.out = {{ inputs = ["parsed"], {sink} }}
"""


def _run(log: Path, transform: str, sink: str, count: int) -> tuple[float, float]:
    """Return the seconds, and the seconds of CPU, of `run --once` on so many cores."""
    with tempfile.TemporaryDirectory() as work:
        config = Path(work, "logferry.toml")
        config.write_text(CONFIG.format(log=log, transform=transform, sink=sink))
        pinned = ["taskset", "-c", ",".join(map(str, ALL_CORES[:count]))]
        began, before = time.monotonic(), os.times()
        subprocess.run([*pinned, program("logferry"), "run", "--once", "--quiet", config], check=True)
        return time.monotonic() - began, sum(os.times()[2:4]) - sum(before[2:4])


def _compare(name: str, block: list[str], transform: str, sink: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        short, long = Path(folder, "short.log"), Path(folder, "long.log")
        short.write_text(f"{block[0]}\n")
        with long.open("wb") as file:
            file.writelines(["".join(f"{line}\n" for line in block).encode()] * (LINES // BLOCK))
            os.fsync(file.fileno())  # or else the agent's first commit waits for these writes
        cases = [(log, count) for count in (1, 2) for log in (short, long)]
        rounds = [{case: _run(case[0], transform, sink, case[1]) for case in cases} for _ in range(RUNS)]
    best = {case: min(each[case] for each in rounds) for case in cases}
    for count in (1, 2):
        seconds, cpu = (a - b for a, b in zip(best[long, count], best[short, count], strict=True))
        print(f"{name:10}cores: {count}{cpu / LINES * 1e6:6.2f} us CPU/line{LINES / seconds:12,.0f} lines/s")


def cores() -> None:
    """Each figure is the best run's, less that of a run with one line."""
    if len(ALL_CORES) < 2:
        raise SystemExit("this benchmark needs two cores")
    os.sched_setaffinity(0, ALL_CORES)
    access = [line for line, _ in workloads.lines("access", BLOCK, seed=1)]
    _compare("grok", access, 'type = "grok", patterns = "%{COMBINEDAPACHELOG}"', 'type = "null"')
    with Endpoint() as endpoint:
        endpoint.keeps_bodies = endpoint.inflates = False
        sink = f'type = "http", url = "http://127.0.0.1:{endpoint.server_port}/", compression = "gzip"'
        pairs = [line for line, _ in workloads.lines("kv", BLOCK, seed=1)]
        _compare("kv, gzip", pairs, 'type = "kv", keep_source = false', sink)

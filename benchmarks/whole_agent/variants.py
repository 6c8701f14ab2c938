"""Benchmarks of logferry alone on existing files: other inputs and outputs, and growth at 10x the size."""

import itertools
import random
import ssl
import statistics
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from whole_agent import workloads
from whole_agent.shipper import Shipper, shipper_for

LINES, RUNS = 2_000_000, 3
BLOCK = 100_000
SOURCE, SINK = 'type = "file"\n', 'type = "http"\n'
PYTHON_STEP = """
import csv, pathlib

teams = dict(csv.reader(pathlib.Path(__file__).with_name("users.csv").open()))

def process(event):
    event["team"] = teams[event["user"]]
    return event
"""


class Figures(NamedTuple):
    micros: float
    lines_per_second: float
    megabytes: float

    def __str__(self) -> str:
        return (
            f"{self.micros:6.2f} us CPU/line{self.lines_per_second:12,.0f} lines/s"
            f"{self.megabytes:5.0f} MB peak"
        )


def _sample(job: str) -> list[str]:
    return [line for line, _ in workloads.lines(job, BLOCK, seed=1)]


def _measure(
    job: str,
    block: Iterable[str],
    *,
    lines: int = LINES,
    files: int = 1,
    events_per_line: float = 1,
    changes: Mapping[str, str] | None = None,
    prepare: Callable[[Shipper], object] = lambda shipper: None,
    every_core: bool = False,
) -> Figures:
    """Return the median of a few runs, timed from the first delivery so that start-up cost is excluded."""
    texts = [f"{line}\n".encode() for line in block]
    cycle, samples = itertools.cycle(texts), []
    with shipper_for("logferry", job) as original:
        for number in range(files):
            (original.logs / f"{number}.log").write_bytes(b"".join(itertools.islice(cycle, lines // files)))
        for _ in range(RUNS):
            with shipper_for("logferry", job) as shipper:
                for path in original.logs.iterdir():
                    (shipper.logs / path.name).hardlink_to(path)
                for old, new in (changes or {}).items():
                    shipper.edit_config(old, new.replace("PORT", str(shipper.endpoint.server_port)))
                prepare(shipper)
                samples.append(_run(shipper, round(lines * events_per_line), events_per_line, every_core))
    return Figures(*map(statistics.median, zip(*samples, strict=True)))


def _run(shipper: Shipper, events: int, events_per_line: float, every_core: bool) -> Figures:
    shipper.endpoint.keeps_bodies = False
    shipper.start(every_core=every_core)
    shipper.wait_for(1)
    began, spent, arrived = time.monotonic(), shipper.cpu_seconds(), shipper.endpoint.lines
    # Leave the last event out of the timing: in a multiline file it waits for the timeout.
    shipper.wait_for(events - 1)
    lines = (events - arrived) / events_per_line
    figures = (shipper.cpu_seconds() - spent) / lines * 1e6, lines / (time.monotonic() - began)
    shipper.wait_for(events)
    if shipper.endpoint.lines != events:
        raise RuntimeError(f"{shipper.endpoint.lines} events arrived, of {events}")
    return Figures(*figures, shipper.peak_megabytes())


def _use_tls(shipper: Shipper) -> None:
    """Switch to HTTPS. The system's CA certificates are included, since loading them is part of the cost."""
    usual = Path(ssl.get_default_verify_paths().cafile).read_bytes()
    (shipper.work / "authorities.pem").write_bytes(usual + shipper.endpoint.use_tls())
    shipper.edit_config("http://", "https://")
    shipper.edit_config(SINK, SINK + 'tls.ca_file = "authorities.pem"\n')


def _shards(count: int) -> dict[str, str]:
    urls = ", ".join(f'"http://127.0.0.1:PORT/{number}"' for number in range(count))
    return {"url = ": f'shard_key = "user"\nurl = [{urls}]\n# '}


def variants() -> None:
    kv, plain = _sample("kv"), _sample("plain")

    def add_latency(shipper: Shipper) -> None:
        shipper.endpoint.delay = 0.05

    def show(name: str, figures: Figures) -> None:
        print(f"{name:36}{figures}", flush=True)

    show("kv, one core", _measure("kv", kv))
    show("kv, every core", _measure("kv", kv, every_core=True))
    show("kv, with metrics", _measure("kv", kv, changes={"[sources": "metrics.listen = 19598\n[sources"}))
    show("kv, gzip", _measure("kv", kv, changes={SINK: SINK + 'compression = "gzip"\n'}))
    show("kv, TLS", _measure("kv", kv, prepare=_use_tls))
    show("kv, TLS to 20 shards", _measure("kv", kv, changes=_shards(20), prepare=_use_tls))
    by_address = {"url = ": 'url = "http://127.0.0.1:PORT/{ip}"\n# '}
    show("kv, mixed for 256 destinations", _measure("kv", kv, changes=by_address))
    for count in (1, 8):
        changes = {SINK: f"{SINK}requests_in_flight = {count}\n"}
        figures = _measure("kv", kv, lines=LINES // 2, changes=changes, prepare=add_latency)
        show(f"kv, 50 ms away, {count} in flight", figures)
    step = '[transforms.own]\ntype = "python"\nfile = "step.py"\ninputs = ["s1"]\n[sinks.out]\n'
    changes = {f'[sinks.out]\n{SINK}inputs = ["s1"]': f'{step}{SINK}inputs = ["own"]'}
    with_step = _measure(
        "kv", kv, changes=changes, prepare=lambda s: (s.work / "step.py").write_text(PYTHON_STEP)
    )
    show("kv, then a Python step", with_step)
    cri = (f"2026-03-01T10:00:00.123456789Z stdout F {line}" for line in plain)
    show("CRI", _measure("plain", cri, changes={SOURCE: SOURCE + 'format = "cri"\n'}))
    traces = (f"    at {line}" if number % 5 else line for number, line in enumerate(plain))
    changes = {SOURCE: SOURCE + "multiline = { continues = '^\\s' }\n"}
    show("multiline, five lines an event", _measure("plain", traces, events_per_line=0.2, changes=changes))


def growth() -> None:
    kv, rng = _sample("kv"), random.Random(1)

    def with_keys(per_line: int, distinct: int) -> Figures:
        names = (
            rng.sample(range(distinct), per_line) if distinct > per_line else range(per_line) for _ in kv
        )
        lines = (" ".join(f"key{name:06}={rng.randrange(10**8)}" for name in keys) for keys in names)
        return _measure("kv", itertools.islice(lines, 20_000), lines=10 * LINES // 2 // per_line)

    def with_table(rows: int) -> Figures:
        def write_table(shipper: Shipper) -> None:
            table = "".join(f"u{user},{workloads.team(user)}\n" for user in range(rows))
            Path(shipper.work, "users.csv").write_text(f"id,team\n{table}")

        users = (f"u{rng.randrange(rows)}" for _ in range(LINES))
        rests = itertools.cycle(line.replace(" user=", " was=").replace("=debug", "=info") for line in kv)
        return _measure("enrich", map("user={} {}".format, users, rests), prepare=write_table)

    cases: list[tuple[str, int, Callable[[int], Figures]]] = [
        ("lines", LINES // 2, lambda size: _measure("kv", kv, lines=size)),
        ("files", 100, lambda size: _measure("kv", kv, files=size)),
        ("keys a line", 10, lambda size: with_keys(size, size)),
        ("distinct keys", 1000, lambda size: with_keys(10, size)),
        ("table rows", 100_000, with_table),
        ("shards", 2, lambda size: _measure("kv", kv, changes=_shards(size))),
    ]
    for name, size, measure in cases:
        small, large = measure(size), measure(10 * size)
        print(f"{size:10,} {name:14}{small}")
        print(f"{10 * size:10,} {name:14}{large}{large.micros / small.micros:6.2f}x", flush=True)

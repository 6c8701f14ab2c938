"""Benchmarks that time `logferry run --once` from start to exit, on all cores."""

import shutil
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from whole_agent import workloads
from whole_agent.contenders import program
from whole_agent.shipper import ALL_CORES, megabytes_of

ROWS = 1_000_000
PARSED = """
state_dir = "state"
[sources.app]
type = "file"
paths = ["app.log"]
[transforms.parsed]
type = "kv"
inputs = ["app"]
"""


@contextmanager
def _work(lines: int) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, "app.log").open("w", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line, _ in workloads.lines("kv", lines, seed=1))
        yield Path(folder)


def _run(work: Path, config: str) -> tuple[float, float]:
    """Run the agent, and return the elapsed seconds and its peak memory in megabytes."""
    shutil.rmtree(work / "state", ignore_errors=True)
    (work / "logferry.toml").write_text(PARSED + config)
    cores = ",".join(map(str, ALL_CORES))
    began = time.monotonic()
    agent = subprocess.Popen(
        ["taskset", "-c", cores, program("logferry"), "run", "--once", "--quiet", work / "logferry.toml"]
    )
    megabytes = 0.0
    # Poll for the peak. wait4 would include this process's memory, which the child had when it forked.
    while agent.poll() is None:
        with suppress(IndexError):  # the agent has just exited
            megabytes = megabytes_of(agent.pid, peak=True)
        time.sleep(0.005)
    if agent.returncode:
        raise RuntimeError("logferry failed")
    return time.monotonic() - began, megabytes


def table() -> None:
    """Measure the agent's peak memory with a million rows in a lookup table."""
    rest = 'key_fields = ["user"]\nlookup_value_field = "team"\n'
    rest += '[sinks.out]\ntype = "null"\ninputs = ["owners"]\n'
    lookup = '[transforms.owners]\ntype = "lookup"\ninputs = ["parsed"]\n'
    feed = '[sources.feed]\ntype = "file"\npaths = ["rows.log"]\n'
    feed += '[transforms.rows]\ntype = "kv"\ninputs = ["feed"]\n'
    with _work(10_000) as work:
        with (work / "rows.csv").open("w") as as_csv, (work / "rows.log").open("w") as as_log:
            as_csv.write("user,team\n")
            for number in range(ROWS):
                as_csv.write(f"u{number},{workloads.team(number)}\n")
                as_log.write(f"user=u{number} team={workloads.team(number)}\n")
        for how, config in (
            ("a file", f'{lookup}table_file = "rows.csv"\n{rest}'),
            ("a stream", f'{feed}{lookup}ports = {{ update = ["rows"] }}\n{rest}'),
        ):
            seconds, megabytes = _run(work, config)
            print(f"table: {ROWS:,} rows from {how} in {seconds:.1f} s, {megabytes:.0f} MB peak")


def stores() -> None:
    """Measure four-field rows written per second. In replace mode, 100,000 keys get ten writes each."""
    fields = '"ts", "status", "path", "msg"]'
    modes = {
        "append": f"lookup_fields = [{fields}",
        "replace": f'mode = "replace"\nlookup_fields = ["_key", {fields}\nevent_fields = ["user", {fields}',
    }
    with _work(ROWS) as work, _redis(work) as redis_url:
        sinks = {"sqlite_kv": 'path = "kv.db"'} | ({"redis_kv": f'url = "{redis_url}"'} if redis_url else {})
        for kind, place in sinks.items():
            for mode, options in modes.items():
                sink = f'[sinks.out]\ntype = "{kind}"\ninputs = ["parsed"]\n'
                sink += f'collection = "{mode}"\n{place}\n{options}\n'
                print(f"stores: {kind} {mode}: {ROWS / _run(work, sink)[0]:,.0f} rows/s")


@contextmanager
def _redis(work: Path) -> Iterator[str | None]:
    if not program("redis-server"):
        yield None
        return
    socket = work / "redis.sock"
    command = [
        program("redis-server"),
        "--port",
        "0",
        "--unixsocket",
        str(socket),
        "--save",
        "",
        "--dir",
        str(work),
    ]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as server:
        try:
            yield f"unix://{socket}"
        finally:
            server.terminate()

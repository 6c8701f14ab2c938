"""Benchmarks of situations other than reading one large file, such as idling, an outage and start-up."""

import random
import statistics
import time
from collections.abc import Callable

from whole_agent import workloads
from whole_agent.cores import cores
from whole_agent.kubernetes import pods_to_loki
from whole_agent.listeners import listeners
from whole_agent.one_shot import stores, table
from whole_agent.shipper import shipper_for
from whole_agent.sinks import sinks
from whole_agent.soak import soak
from whole_agent.trickle import trickle
from whole_agent.variants import growth, variants

IDLE_SECONDS = 30
LATENCY_SAMPLES = 40


def idle(files: int) -> None:
    """Measure CPU while idle, then the latency of single lines, with a limit of 1,024 open files."""
    with shipper_for("logferry", "plain") as shipper:
        paths = [shipper.logs / f"app{number}.log" for number in range(files)]
        for path in paths:
            path.write_text(f"first line of {path.name}\n")
        shipper.start(descriptors=1024)
        shipper.wait_for(files)
        time.sleep(5)
        before = shipper.cpu_seconds()
        time.sleep(IDLE_SECONDS)
        share = (shipper.cpu_seconds() - before) / IDLE_SECONDS
        rng = random.Random(1)
        for _ in range(LATENCY_SAMPLES):
            with rng.choice(paths).open("a") as file:
                file.write(f"{time.time()}\n")
            time.sleep(rng.uniform(0, 0.4))
        shipper.wait_for(files + LATENCY_SAMPLES)
        delay = max(
            arrived - float(event["message"]) for arrived, event in list(shipper.endpoint.events())[files:]
        )
        print(
            f"idle, {files} files: {share:.2%} of a core, {shipper.peak_megabytes():.0f} MB peak, "
            f"slowest line {delay:.2f} s"
        )


def outage(count: int = 8_000_000) -> None:
    """Fill the spool while the endpoint returns 503, then measure the recovery."""
    block = "".join(f"{line}\n" for line, _ in workloads.lines("plain", 100_000, seed=1)).encode()
    with shipper_for("logferry", "plain") as shipper:
        with (shipper.logs / "app.log").open("wb") as file:
            file.writelines([block] * (count // 100_000))
        shipper.endpoint.status, shipper.endpoint.keeps_bodies = 503, False
        shipper.start()
        shipper.wait_until(lambda: "spool is full" in (shipper.work / "output").read_text())
        database = shipper.work / "state/state.db"
        full = database.stat().st_size
        shipper.endpoint.status, spent = 200, shipper.cpu_seconds()
        shipper.wait_for(1)
        began = time.monotonic()
        shipper.wait_for(count)
        seconds = time.monotonic() - began
        time.sleep(2)
        print(
            f"outage: {shipper.endpoint.lines:,} of {count:,} lines, {shipper.peak_megabytes():.0f} MB peak, "
            f"{shipper.cpu_seconds() / count * 1e6:.2f} us CPU/line ({spent:.1f} s to fill the spool), "
            f"drained in {seconds:.1f} s, "
            f"state {full / 2**20:.0f} MiB when full and {database.stat().st_size / 2**20:.0f} MiB after"
        )


def start_up(runs: int = 15) -> None:
    """Measure the time from starting the agent to the arrival of the first line."""
    samples = []
    for _ in range(runs):
        with shipper_for("logferry", "kv") as shipper:
            (shipper.logs / "app.log").write_text("a=1\n")
            began = time.time()
            shipper.start()
            shipper.wait_for(1)
            samples.append(shipper.endpoint.bodies[0][0] - began)
    print(f"start-up: {statistics.median(samples) * 1000:.0f} ms to the first delivery")


SCENARIOS: dict[str, Callable[[], None]] = {
    "trickle": trickle,
    "start-up": start_up,
    "idle": lambda: idle(1),
    "many-files": lambda: idle(10_000),
    "outage": outage,
    "kubernetes": pods_to_loki,
    "cores": cores,
    "sinks": sinks,
    "table": table,
    "stores": stores,
    "growth": growth,
    "variants": variants,
    "listeners": listeners,
    "soak": soak,
}

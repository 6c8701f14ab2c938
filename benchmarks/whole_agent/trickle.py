"""Measures a typical host's load: a steady stream of lines into many files."""

import itertools
import os
import time

from whole_agent import workloads
from whole_agent.contenders import SETUPS, program
from whole_agent.shipper import shipper_for

FILES, LINES_PER_SECOND = 100, 10_000
WARM_UP_SECONDS, SECONDS = 5, 30


def trickle() -> None:
    for name in filter(program, SETUPS):
        _trickle(name)
        # Fluent Bit reads after every write by default, and does much better when it polls.
        if name == "fluent-bit":
            _trickle(name, polling=True)


def _trickle(name: str, *, polling: bool = False) -> None:
    """Write each line separately, with the time of writing in it, and report CPU, memory and latency."""
    rounds_per_second = LINES_PER_SECOND // FILES
    lines = itertools.cycle(line for line, _ in workloads.lines("kv", 10_000, seed=1))
    with shipper_for(name, "kv") as shipper:
        files = [
            os.open(shipper.logs / f"{n}.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND) for n in range(FILES)
        ]
        if polling:
            shipper.edit_config(" name tail\n", " name tail\n inotify_watcher off\n", "fb.conf")
        shipper.start()
        time.sleep(2)
        began, spent, measured_from = time.monotonic(), 0.0, 0.0
        for round_number in range((WARM_UP_SECONDS + SECONDS) * rounds_per_second):
            if round_number == WARM_UP_SECONDS * rounds_per_second:
                spent, measured_from = shipper.cpu_seconds(), time.time()
            for file in files:
                os.write(file, f"{next(lines)} written={time.time():.4f}\n".encode())
            time.sleep(max(0, began + (round_number + 1) / rounds_per_second - time.monotonic()))
        share = (shipper.cpu_seconds() - spent) / (time.time() - measured_from)
        shipper.wait_for((WARM_UP_SECONDS + SECONDS) * LINES_PER_SECOND)
        times = ((arrived, float(event["written"])) for arrived, event in shipper.endpoint.events())
        delays = sorted(arrived - written for arrived, written in times if written >= measured_from)
        label = f"{name}, polling" if polling else name
        print(
            f"trickle {label:20}{share:7.2%} of a core"
            f"{shipper.peak_megabytes():5.0f} MB peak, "
            f"99% of lines within {delays[len(delays) * 99 // 100] * 1000:.0f} ms"
        )
        for file in files:
            os.close(file)

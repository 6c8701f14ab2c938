"""Twenty minutes of rotations, outages and reloads. Every line and every event must arrive once."""

import gzip
import os
import random
import re
import signal
import time
from pathlib import Path

from whole_agent import workloads
from whole_agent.shipper import Shipper, shipper_for
from whole_agent.soak_listeners import listener_soak

MINUTES = float(os.environ.get("SOAK_MINUTES", 20))
FILES, LINES_PER_ROUND, ROUNDS_PER_SECOND, KEPT_ARCHIVES = 10, 100, 10, 3
CYCLE_SECONDS, OUTAGE_SECONDS = 60, 20


def _rotate(log: Path, serial: int, rng: random.Random) -> None:
    archive = log.with_name(f"{log.name}-{serial:06}")
    method = rng.choice(["rename", "compress", "copytruncate"])
    if method == "copytruncate":
        archive.write_bytes(log.read_bytes())
        os.truncate(log, 0)
    else:
        log.rename(archive)
    if method == "compress":
        Path(f"{archive}.gz").write_bytes(gzip.compress(archive.read_bytes(), 1))
        archive.unlink()
    for old in sorted(log.parent.glob(f"{log.name}-*"))[:-KEPT_ARCHIVES]:
        old.unlink()


def _tally(shipper: Shipper, arrivals: bytearray) -> None:
    with shipper.endpoint.lock:
        bodies, shipper.endpoint.bodies = shipper.endpoint.bodies, []
    for _, body in bodies:
        for number in re.findall(rb'"number":"(\d+)"', body):
            arrivals[int(number)] += 1


def soak() -> None:
    rng, arrivals = random.Random(1), bytearray()
    texts = [line for line, _ in workloads.lines("kv", LINES_PER_ROUND, seed=1)]
    with listener_soak() as listeners, shipper_for("logferry", "kv") as shipper:
        logs = [shipper.logs / f"app{number}.log" for number in range(FILES)]
        config = shipper.work / "logferry.toml"
        files_config = config.read_text()
        config.write_text(files_config + listeners.config(0))
        logs[0].write_text("number=0\n")
        arrivals.append(0)
        shipper.start()
        shipper.wait_for(1)  # a file that is rotated before the agent starts is not its to read
        listeners.start()
        assert shipper.process
        began = time.monotonic()
        for round_number in range(int(MINUTES * 60 * ROUNDS_PER_SECOND)):
            for log in logs:
                with log.open("a") as file:
                    file.writelines(f"number={len(arrivals) + n} {text}\n" for n, text in enumerate(texts))
                arrivals += bytes(LINES_PER_ROUND)
            seconds, tenths = divmod(round_number, ROUNDS_PER_SECOND)
            shipper.endpoint.status = 503 if 10 <= seconds % CYCLE_SECONDS < 10 + OUTAGE_SECONDS else 200
            listeners.set_down(shipper.endpoint.status != 200)
            if seconds and not tenths:
                _rotate(logs[seconds % FILES], seconds, rng)
                listeners.tally()
            if seconds % 25 == 24 and not tenths:
                config.write_text(f'{files_config}timeout = "{30 + seconds}s"\n{listeners.config(seconds)}')
                shipper.process.send_signal(signal.SIGHUP)
            _tally(shipper, arrivals)
            if (round_number + 1) % (CYCLE_SECONDS * ROUNDS_PER_SECOND) == 0:
                figures = f"{shipper.megabytes():.1f} MB, {shipper.descriptors()} descriptors"
                print(f"soak: minute {(seconds + 1) // 60}: {figures}", flush=True)
            time.sleep(max(0, began + (round_number + 1) / ROUNDS_PER_SECOND - time.monotonic()))
        shipper.endpoint.status = 200
        listeners.finish(timeout=90)
        deadline = time.monotonic() + 60
        while shipper.endpoint.lines < len(arrivals) and time.monotonic() < deadline:
            time.sleep(1)
        _tally(shipper, arrivals)
        lost, once = arrivals.count(0), arrivals.count(1)
        print(
            f"soak: {len(arrivals):,} lines, {lost} lost, {len(arrivals) - lost - once} repeated, "
            f"{shipper.peak_megabytes():.0f} MB peak; "
            f"{shipper.megabytes():.1f} MB and {shipper.descriptors()} descriptors at the end"
        )
        if lost:  # the log tells a loss from a backlog that is still being read
            print((shipper.work / "output").read_text(errors="replace"))

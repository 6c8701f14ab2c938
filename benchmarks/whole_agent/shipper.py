"""One shipper, run on one core and measured from outside."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from whole_agent import workloads
from whole_agent.contenders import SETUPS
from whole_agent.endpoint import Endpoint

ALL_CORES = sorted(os.sched_getaffinity(0))
SHIPPER_CORE, *OTHER_CORES = ALL_CORES
WAIT_TIMEOUT = 300


def megabytes_of(pid: int, *, peak: bool) -> float:
    label = "VmHWM:" if peak else "VmRSS:"
    return int(Path(f"/proc/{pid}/status").read_text().split(label)[1].split()[0]) / 1024


class Shipper:
    def __init__(self, name: str, job: str, work: Path, endpoint: Endpoint) -> None:
        self.work, self.logs, self.endpoint = work, work / "logs", endpoint
        self.logs.mkdir()
        workloads.write_table(work / "users.csv")
        self._command = SETUPS[name](job, work, endpoint.server_port)
        self.process: subprocess.Popen[bytes] | None = None

    def start(self, descriptors: int | None = None, *, every_core: bool = False) -> None:
        limit = ["prlimit", f"--nofile={descriptors}:{descriptors}"] if descriptors else []
        with open(self.work / "output", "wb") as output:
            cores = ",".join(map(str, ALL_CORES if every_core else [SHIPPER_CORE]))
            command = ["taskset", "-c", cores, *limit, *self._command]
            self.process = subprocess.Popen(command, stdout=output, stderr=output)

    def wait_until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + WAIT_TIMEOUT
        while not condition():
            if not self.process or self.process.poll() is not None or time.monotonic() > deadline:
                output = (self.work / "output").read_text(errors="replace")[-300:]
                raise RuntimeError(f"stopped at {self.endpoint.lines} events: {output!r}")
            time.sleep(0.005)

    def wait_for(self, count: int) -> None:
        self.wait_until(lambda: self.endpoint.lines >= count)

    def cpu_seconds(self) -> float:
        assert self.process
        # This is the id of the process's CPU clock, as clock_getcpuclockid(3) computes it.
        return time.clock_gettime(~self.process.pid << 3 | 2)

    def peak_megabytes(self) -> float:
        assert self.process
        return megabytes_of(self.process.pid, peak=True)

    def megabytes(self) -> float:
        assert self.process
        return megabytes_of(self.process.pid, peak=False)

    def descriptors(self) -> int:
        assert self.process
        return len(os.listdir(f"/proc/{self.process.pid}/fd"))

    def edit_config(self, old: str, new: str, file: str = "logferry.toml") -> None:
        config = self.work / file
        assert old in config.read_text()
        config.write_text(config.read_text().replace(old, new))


@contextmanager
def shipper_for(name: str, job: str) -> Iterator[Shipper]:
    with tempfile.TemporaryDirectory() as work, Endpoint() as endpoint:
        shipper = Shipper(name, job, Path(work), endpoint)
        try:
            yield shipper
        finally:
            if shipper.process:
                shipper.process.kill()
                shipper.process.wait()

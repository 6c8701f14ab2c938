"""Holds workers between two steps, and runs the main thread's jobs on them meanwhile."""

import math
import queue
import threading
import time
from collections.abc import Callable, Iterable

from logferry.api.errors import Fatal
from logferry.engine.graph.worker import Worker
from logferry.engine.runtime.threads import Interrupted, Threads, where_is

POLL_INTERVAL = 0.05


class Pauses:
    """A worker is paused, after what was submitted before, from its first job until `close`."""

    def __init__(self, threads: Threads, timeout: float = math.inf) -> None:
        """`timeout` is for each job. After that, or at a stop, the wait for it raises Fatal."""
        self._threads, self._timeout = threads, timeout
        self._jobs: dict[Worker, queue.SimpleQueue[Callable[[], object] | None]] = {}

    def pause(self, workers: Iterable[Worker]) -> None:
        for wait in [self.start(worker, lambda: None) for worker in workers]:
            wait()

    def run(self, worker: Worker, job: Callable[[], object]) -> None:
        self.start(worker, job)()

    def start(self, worker: Worker, job: Callable[[], object]) -> Callable[[], None]:
        """Returns a function that waits for the job, and raises its Fatal."""
        done, errors, deadline = threading.Event(), list[Fatal](), time.monotonic() + self._timeout

        def guarded() -> None:
            try:
                job()
            except Fatal as error:
                errors.append(error)
            done.set()

        def wait() -> None:
            while not done.wait(POLL_INTERVAL):
                if self._threads.stop_asked:
                    raise Interrupted("the agent is stopping")
                if time.monotonic() > deadline:
                    raise Fatal(
                        f"{worker.busy_place} is still busy{where_is(worker.thread)}; if it has hung, restart"
                    )
            if errors:
                raise errors[0]

        if worker not in self._jobs:
            jobs = self._jobs[worker] = queue.SimpleQueue()
            worker.inbox.put(lambda: _serve(jobs))
        self._jobs[worker].put(guarded)
        return wait

    def close(self) -> None:
        """Each worker goes on once its jobs are done."""
        while self._jobs:
            self._jobs.popitem()[1].put(None)


def _serve(jobs: queue.SimpleQueue[Callable[[], object] | None]) -> None:
    while job := jobs.get():
        job()
        del job  # so that a replaced transform is not kept alive

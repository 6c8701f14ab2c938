"""Shares one thread's work with the other cores that the process may use."""

import math
import os
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

# A batch is a few milliseconds of work, so more threads would mostly wait for each other.
DEFAULT_LIMIT = 8
# A helper thread ends after this many idle seconds.
IDLE_FOR = 5.0
# A container's CPU limit can change while it runs.
RECOUNT_AFTER = 10.0


def usable_cores(root: Path = Path("/")) -> int:
    """The CPUs in the affinity mask, or the whole CPUs of a cgroup's quota if those are fewer."""
    return max(1, int(min([len(os.sched_getaffinity(0)), *_quotas(root)])))


def _quotas(root: Path) -> Iterator[float]:
    """The CPU quotas of the process's cgroup and of those above it, in either version of cgroups."""
    try:
        memberships = [line.split(b":", 2) for line in (root / "proc/self/cgroup").read_bytes().splitlines()]
    except OSError:
        return
    for _, controllers, path in memberships:
        if not controllers:
            mount, files = root / "sys/fs/cgroup", ["cpu.max"]
        elif b"cpu" in controllers.split(b","):
            mount, files = root / "sys/fs/cgroup/cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        own = Path(os.fsdecode(path).lstrip("/"))
        for group in [own, *own.parents]:
            with suppress(OSError, ValueError):  # with no quota, the file is absent or says "max" or -1
                quota, period = " ".join((mount / group / file).read_text() for file in files).split()
                if int(quota) > 0:
                    yield int(quota) / int(period)


class Cores:
    """Any thread may call it. It has no thread of its own until `map` is called."""

    def __init__(self) -> None:
        self.limit = DEFAULT_LIMIT
        self._usable, self._counted_at = 1, -math.inf
        self._lock, self._helpers = threading.Lock(), 0
        self._offers: queue.SimpleQueue[tuple[int, Callable[[], None]]] = queue.SimpleQueue()
        """Each has the id of the thread that called `map`."""
        self._working_for: dict[int, int] = {}
        """That id, by the id of each busy helper."""

    def count(self) -> int:
        """How many threads are worth giving one piece of work, the caller's included."""
        if time.monotonic() - self._counted_at > RECOUNT_AFTER:
            self._usable, self._counted_at = usable_cores(), time.monotonic()
        return min(self.limit, self._usable)

    def map(self, function: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
        """Return the result for each item, in order, or raise the first item's error once all have ended.

        The caller takes items too, so it never waits for a helper that is busy with other work.
        """
        left = deque(enumerate(items))
        ended: queue.SimpleQueue[tuple[int, Any, BaseException | None]] = queue.SimpleQueue()

        def work() -> None:
            while True:
                try:
                    index, item = left.popleft()
                except IndexError:
                    return
                try:
                    ended.put((index, function(item), None))
                except BaseException as error:
                    ended.put((index, None, error))

        self._offer(work, min(threads, len(items)) - 1)
        work()
        outcomes = sorted(ended.get() for _ in items)
        errors = [error for _, _, error in outcomes if error is not None]
        try:
            if errors:
                raise errors[0]
            return [result for _, result, _ in outcomes]
        finally:
            # An error's traceback holds this frame. That cycle would keep every result until a collection.
            del outcomes, errors

    def helpers_of(self, caller: int) -> list[int]:
        """Return the ids of the threads that are doing the work of the thread with this id."""
        return [helper for helper, each in self._working_for.copy().items() if each == caller]

    def _offer(self, work: Callable[[], None], helpers: int) -> None:
        with self._lock:
            with suppress(RuntimeError):  # at the limit on threads, the caller does more of the work
                while self._helpers < helpers:
                    # A daemon, so that a plugin that hangs cannot keep the process from ending.
                    threading.Thread(target=self._help, name="helper", daemon=True).start()
                    self._helpers += 1
            for _ in range(min(helpers, self._helpers - self._offers.qsize())):
                self._offers.put((threading.get_ident(), work))

    def _help(self) -> None:
        while True:
            try:
                self._work_for(*self._offers.get(timeout=IDLE_FOR))
            except queue.Empty:
                with self._lock:
                    if self._offers.empty():
                        self._helpers -= 1
                        return

    def _work_for(self, caller: int, work: Callable[[], None]) -> None:
        self._working_for[threading.get_ident()] = caller
        work()
        del self._working_for[threading.get_ident()]


cores = Cores()
"""There is one, since all of a process's work competes for the same CPUs."""

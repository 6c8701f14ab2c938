"""Calls a source's `on_commit` and `on_delivery` in order, on a thread that nothing else waits for."""

import logging
import threading
from collections import deque
from collections.abc import Callable

from logferry.api.errors import Fatal, explain
from logferry.engine.runtime.threads import Threads

# The thread ends after this many idle seconds.
IDLE_FOR = 5.0
MAX_PENDING = 1024


class Callbacks:
    def __init__(
        self, place: str, log: logging.Logger, threads: Threads, on_room: Callable[[], None]
    ) -> None:
        self._place, self._log, self._threads, self._on_room = place, log, threads, on_room
        self._changed = threading.Condition()
        self._pending: deque[Callable[[], object]] = deque()
        self.thread: threading.Thread | None = None

    @property
    def has_room(self) -> bool:
        return len(self._pending) < MAX_PENDING

    def put(self, callback: Callable[[], object]) -> None:
        with self._changed:
            self._pending.append(callback)
            self.thread = self.thread or self._threads.spawn(self._place, self._run)
            self._changed.notify_all()

    def wait_until_done(self, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: not self._pending, timeout)

    def _run(self) -> None:
        while True:
            with self._changed:
                if not self._changed.wait_for(lambda: self._pending, IDLE_FOR):
                    self.thread = None
                    return
            try:
                self._pending[0]()
            except Fatal:
                self._pending.clear()
                raise
            except BaseException as error:
                self._log.warning("its on_commit or on_delivery failed: %s", explain(error))
            with self._changed:
                self._pending.popleft()
                self._changed.notify_all()
            if len(self._pending) == MAX_PENDING - 1:
                self._on_room()

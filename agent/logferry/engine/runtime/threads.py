"""Starts the agent's threads, and stops the agent when one of them fails."""

import logging
import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress

from logferry.api.cores import cores
from logferry.api.errors import Fatal, explain
from logferry.engine.runtime.failures import ThreadAbandoned, blame

log = logging.getLogger("logferry")
_HOST_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(__file__))) + os.sep
_LIBRARY_FOLDER = os.path.dirname(threading.__file__) + os.sep


class Interrupted(Fatal):
    """The agent began to stop during a start or a reload."""


class Threads:
    def __init__(self) -> None:
        # A SimpleQueue, since a signal handler may put to it.
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.running: set[threading.Thread] = set()
        self.stop_asked = self.failed = False

    def wake(self) -> None:
        self._wakeups.put(None)

    def sleep(self, seconds: float) -> None:
        """For the main thread: sleep until the time is up, a thread ends or `wake` is called."""
        with suppress(queue.Empty):
            self._wakeups.get(timeout=seconds)

    def fail(self, error: BaseException) -> None:
        unexpected = error.__cause__ if isinstance(error, Fatal) else error
        log.error("%s", explain(error), exc_info=unexpected)
        self.failed = True

    def spawn(
        self, name: str, job: Callable[[], None], *, blamed: bool = True, vital: bool = True
    ) -> threading.Thread:
        """With `blamed`, its errors start with `name`. With `vital`, its failure stops the agent."""

        def guarded() -> None:
            try:
                with suppress(ThreadAbandoned):
                    (blame(name)(job) if blamed else job)()
            except BaseException as error:
                self.fail(error)
                if vital:
                    self.stop_asked = True
            finally:
                self.running.discard(threading.current_thread())
                self.wake()

        # A daemon, so that a plugin that hangs cannot keep the process from ending.
        thread = threading.Thread(target=guarded, name=name, daemon=True)
        self.running.add(thread)
        thread.start()
        return thread


class Gate:
    """A source or a sink opens on its own thread, then waits here until its config is accepted or refused."""

    def __init__(self, *, is_open: bool = False) -> None:
        self._tried, self._decided = threading.Event(), threading.Event()
        self.error: BaseException | None = None
        if is_open:
            self.decide(True)

    def pass_after(self, open_component: Callable[[], object]) -> bool:
        """Open the component and wait for `decide`. False means that it must not run."""
        try:
            open_component()
        except BaseException as error:
            self.error = error
        self._tried.set()
        self._decided.wait()
        if self._wanted and self.error:
            raise self.error
        return self._wanted

    def is_reached_within(self, seconds: float) -> bool:
        return self._tried.wait(seconds)

    def decide(self, wanted: bool) -> None:
        self._wanted = wanted
        self._decided.set()


def join(threads: Iterable[threading.Thread], deadline: float) -> None:
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
        if thread.is_alive():
            log.warning("%s is still busy%s, and is left behind", thread.name, where_is(thread))


def where_is(thread: threading.Thread) -> str:
    """The words that give the innermost line of a plugin's own code, to end a phrase with. It may be empty.

    A thread that waits for slices is where one of its helpers is.
    """
    ident = thread.ident or 0
    return next(filter(None, map(_plugin_line, [ident, *cores.helpers_of(ident)])), "")


def _plugin_line(ident: int) -> str:
    frame = sys._current_frames().get(ident)
    places = [(each.f_code.co_filename, line) for each, line in traceback.walk_stack(frame)] if frame else []
    places = [(file, line) for file, line in places if not file.startswith((_HOST_FOLDER, "<"))]
    own = [
        (file, line)
        for file, line in places
        if not file.startswith(_LIBRARY_FOLDER) and "-packages/" not in file
    ]
    own = own or [(file, line) for file, line in places if "-packages/" in file][-1:]
    return "".join(f", at {file}:{line}" for file, line in own[:1])

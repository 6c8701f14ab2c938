"""Runs one source on its own thread, and implements the `logferry.Feed` that it emits to."""

import functools
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from logferry.api.components import MAIN, Source
from logferry.api.errors import Fatal, Retry
from logferry.config import Output
from logferry.engine.commit.step import DeliveryCallback
from logferry.engine.graph.callbacks import Callbacks
from logferry.engine.graph.component_context import ComponentContext
from logferry.engine.graph.pipeline import Pipeline
from logferry.engine.graph.retrying import Retrying
from logferry.engine.graph.timestamps import with_timestamps
from logferry.engine.graph.worker import Work
from logferry.engine.runtime.backpressure import Backpressure
from logferry.engine.runtime.failures import ThreadAbandoned, close_with_a_warning
from logferry.engine.runtime.threads import Gate, Threads
from logferry_native.events.batch import Batch
from logferry_native.routing.routers import group_by_log, log_key

MAX_WAITING_BATCHES = 1
STOP_CHECK_INTERVAL = 0.1


class SourceRunner:
    def __init__(
        self,
        source: Source,
        context: ComponentContext,
        pipeline: Pipeline,
        backpressure: Backpressure,
        threads: Threads,
    ) -> None:
        self.source, self.context = source, context
        self._pipeline, self._backpressure = pipeline, backpressure
        self.once = context.once
        self.stopping = self.has_successor = self.abandoned = self.is_open = False
        self.retrying, self._is_in_a_call, self._has_waited = Retrying(context.log), False, False
        self.callbacks = Callbacks(f"sources.{context.name}", context.log, threads, backpressure.recheck)
        self._submitted = self._processed = 0
        """Counts of batches. The source's thread writes the first, and its worker the second."""
        self._woken = threading.Event()

    def run(self, gate: Gate) -> None:
        try:
            if gate.pass_after(self._open):
                while not self.is_open and self._wait_to_retry():
                    self._open()
                if self.is_open and self.context.stage_rename():
                    self.emit(Batch())
                while self.is_open and not self._try(functools.partial(self.source.run, self)):
                    if not self._wait_to_retry():
                        return
                if self.is_open:
                    self.emit(Batch())  # commits what the source saved after its last batch
        finally:
            if self.is_open:
                close_with_a_warning(self.source, self.context.log)

    def _open(self) -> None:
        self.is_open = self._try(functools.partial(self.source.open, self.context))

    def _try(self, call: Callable[[], None]) -> bool:
        """Returns False if the call is to be made again."""
        self._is_in_a_call, self._has_waited = True, False
        try:
            call()
        except ThreadAbandoned:
            raise
        except BaseException as error:
            # SystemExit and CancelledError are how libraries give up, and are no verdict on the agent.
            if isinstance(error, SystemExit) and not error.code and self.is_open:
                return True  # its input has ended
            if not isinstance(error, Retry) and (isinstance(error, Exception) or self.once):
                raise
            self.context.discard_staged()
            self.retrying.note_failure(error)
            return False
        finally:
            self._is_in_a_call = False
        self.retrying.note_success()
        return True

    def _wait_to_retry(self) -> bool:
        """Returns False if the agent is stopping."""
        if self.once and self.retrying.has_timed_out and self.retrying.failure:
            raise Fatal(f"{self.retrying.failure.reason}; the next run goes on from here")
        committed = threading.Event()
        if self.is_open:  # so that `load` gives all that was saved before the failure
            self.emit(Batch(), committed.set)
        while not self.stopping and self.is_open and not committed.wait(STOP_CHECK_INTERVAL):
            pass
        while not self.stopping and (left := self.retrying.next_at - time.monotonic()) > 0:
            self._sleep(left)
        return not self.stopping

    def stop(self) -> None:
        self.stopping = True
        self._backpressure.recheck()
        self.wake()

    def emit(
        self,
        events: Batch | Iterable[Mapping[str, Any]],
        on_commit: Callable[[], object] | None = None,
        *,
        on_delivery: Callable[[], object] | None = None,
    ) -> None:
        if self.abandoned:  # it did not stop in time, and its replacement now reads the same input
            raise ThreadAbandoned
        batch = events if isinstance(events, Batch) else Batch(events)
        batch = with_timestamps(self.source, batch)
        step = self.context.take_staged()
        if on_commit:
            step.on_commit.append(functools.partial(self.callbacks.put, on_commit))
        if on_delivery:
            step.on_delivery.append(
                DeliveryCallback(self.context.name, functools.partial(self.callbacks.put, on_delivery))
            )
        if self._is_in_a_call:
            self.retrying.note_success()
        if batch and not self._has_room():
            logs = group_by_log(batch).keys()
            self._backpressure.wait_for(lambda: self.stopping or self._has_room(logs))
        self._submitted += 1
        self.context.meter.note_out(MAIN, batch)
        self._pipeline.submit(
            Work(step, {Output(self.context.name): batch}, self.context.name, on_done=self._on_processed)
        )

    def ready(self, timeout: float = 0) -> bool:
        may_go_on = self._backpressure.wait_for(lambda: self.stopping or self._has_room(), timeout)
        return self._has_room() if self.stopping else may_go_on

    def ready_for(self, log: str) -> bool:
        return self._has_room([log_key(log)])

    def wait(self, seconds: float) -> None:
        if self._has_waited:  # it has been round its loop without failing
            self.retrying.note_success()
        self._has_waited = True
        self._sleep(seconds)

    def _sleep(self, seconds: float) -> None:
        if not self.stopping and self._woken.wait(seconds):
            self._woken.clear()

    def wake(self) -> None:
        self._woken.set()

    def _has_room(self, logs: Collection[int] | None = None) -> bool:
        name = self.context.name
        return (
            name not in self._pipeline.paused
            and self.callbacks.has_room
            and self._submitted - self._processed < MAX_WAITING_BATCHES + self._pipeline.reads_ahead(name)
            and self._pipeline.has_room_after(name, logs)
        )

    def _on_processed(self) -> None:
        self._processed += 1
        self._backpressure.recheck()

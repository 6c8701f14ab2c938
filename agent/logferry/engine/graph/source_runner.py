"""Runs one source, and is its `logferry.Feed`."""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from logferry.api.components import MAIN, Source
from logferry.config import Output
from logferry.engine.commit.commit_log import CommitLog
from logferry.engine.commit.step import Receipt
from logferry.engine.graph.component_context import ComponentContext
from logferry.engine.graph.pipeline import Pipeline, Work
from logferry.engine.runtime.failures import close_with_a_warning
from logferry.engine.runtime.threads import Dismissed, Gate
from logferry_native.events.batch import Batch

MOST_WAITING_BATCHES = 1


class SourceRunner:
    def __init__(
        self, source: Source, context: ComponentContext, pipeline: Pipeline, ledger: CommitLog
    ) -> None:
        self.source, self.context, self._pipeline, self._ledger = source, context, pipeline, ledger
        self.once = context.once
        self.stopping = self.has_successor = self.dismissed = self.is_open = False
        self._waiting = 0
        self._woken = threading.Event()

    def run(self, gate: Gate) -> None:
        try:
            if gate.pass_after(self._open):
                self.source.run(self)
                self.emit(Batch())  # with what it saved last
        finally:
            if self.is_open:
                close_with_a_warning(self.source, self.context.log)

    def _open(self) -> None:
        self.source.open(self.context)
        self.is_open = True

    def stop(self) -> None:
        with self._ledger.room:
            self.stopping = True
            self._ledger.room.notify_all()
        self.wake()

    def emit(
        self,
        events: Batch | Iterable[Mapping[str, Any]],
        on_commit: Callable[[], object] | None = None,
        *,
        on_delivery: Callable[[], object] | None = None,
    ) -> None:
        if self.dismissed:  # it did not stop in time, and its successor reads the same input
            raise Dismissed
        batch = events if isinstance(events, Batch) else Batch(events)
        step = self.context.take_staged()
        if on_commit:
            step.on_commit.append(on_commit)
        if on_delivery:
            step.on_delivery.append(Receipt(self.context.name, on_delivery))
        with self._ledger.room:
            if batch:
                self._ledger.room.wait_for(lambda: self.stopping or self._has_room())
            self._waiting += 1
        self.context.meter.note_out(MAIN, batch)
        self._pipeline.submit(Work(step, {Output(self.context.name): batch}, on_done=self._taken))

    def ready(self, timeout: float = 0) -> bool:
        with self._ledger.room:
            self._ledger.room.wait_for(lambda: self.stopping or self._has_room(), timeout)
            return self._has_room()

    def wait(self, seconds: float) -> None:
        if not self.stopping and self._woken.wait(seconds):
            self._woken.clear()

    def wake(self) -> None:
        self._woken.set()

    def _has_room(self) -> bool:
        name = self.context.name
        return (
            name not in self._pipeline.paused
            and self._waiting < MOST_WAITING_BATCHES
            and self._pipeline.has_room_after(name)
        )

    def _taken(self) -> None:
        with self._ledger.room:
            self._waiting -= 1
            self._ledger.room.notify_all()

"""Runs one source, and is its `logferry.Feed`."""

import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from logferry.components import Source
from logferry.config import Output
from logferry.engine.component_context import ComponentContext
from logferry.engine.ledger import Ledger
from logferry.engine.pipeline import Pipeline, Work
from logferry.engine.step import Receipt
from logferry_native.batch import Batch

MOST_WAITING_BATCHES = 1


class Intake:
    def __init__(
        self,
        source: Source,
        context: ComponentContext,
        sinks: list[str],
        pipeline: Pipeline,
        ledger: Ledger,
        *,
        once: bool,
    ) -> None:
        self.once, self.sinks = once, sinks
        self.stopping = False
        self._source, self._context, self._pipeline, self._ledger = source, context, pipeline, ledger
        self._waiting = 0
        self._woken = threading.Event()

    def run(self) -> None:
        self._source.open(self._context)
        try:
            self._source.run(self)
            self.emit(Batch())  # with what it saved last
        finally:
            self._source.close()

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
        batch = events if isinstance(events, Batch) else Batch(events)
        step = self._context.take_staged()
        if on_commit:
            step.on_commit.append(on_commit)
        if on_delivery:
            step.on_delivery.append(Receipt(self._context.name, on_delivery))
        with self._ledger.room:
            if batch:
                self._ledger.room.wait_for(lambda: self.stopping or self._has_room())
            self._waiting += 1
        self._pipeline.submit(Work(step, {Output(self._context.name): batch}, on_done=self._taken))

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
        if self._pipeline.is_paused(self._context.name):
            return False
        return self._waiting < MOST_WAITING_BATCHES and self._ledger.has_room(self.sinks)

    def _taken(self) -> None:
        with self._ledger.room:
            self._waiting -= 1
            self._ledger.room.notify_all()

"""The thread that takes each batch through the flow, and hands the result to the ledger."""

import queue
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import NamedTuple

from logferry.config import Config, Output
from logferry.engine.component_context import ComponentContext
from logferry.engine.failures import blame
from logferry.engine.flow import Entering, Flow
from logferry.engine.ledger import Ledger
from logferry.engine.stage import Stage
from logferry.engine.step import Step
from logferry.state import State
from logferry_native.batch import Batch


class Work(NamedTuple):
    step: Step
    emitted: Mapping[Output, Batch]
    replayed: Entering | None = None
    on_done: Callable[[], object] = lambda: None


class Pipeline:
    def __init__(self, config: Config, state: State, ledger: Ledger) -> None:
        self._ledger = ledger
        self._inbox: queue.SimpleQueue[Work | None] = queue.SimpleQueue()
        self._flow = Flow(config.graph, lambda node: ComponentContext(node, config, state, in_flow=True))
        self._next_ticks: dict[Stage, float] = {}
        self.opened = threading.Event()

    def submit(self, work: Work) -> None:
        self._inbox.put(work)

    def finish(self) -> None:
        """End `run`, once what was submitted is done."""
        self._inbox.put(None)

    def run(self) -> None:
        with ExitStack() as opened:
            first = Step()
            self._flow.open(first, opened)
            self._ledger.add(first, {})
            for stage in self._flow.stages:
                self._schedule(stage)
            self.opened.set()
            while True:
                try:
                    work = self._inbox.get(timeout=self._tick())
                except queue.Empty:
                    continue
                if work is None:
                    return
                self._run_step(work)
                del work  # or an idle agent would keep its last batch

    def _schedule(self, stage: Stage) -> None:
        if stage.transform.tick_interval:
            self._next_ticks[stage] = time.monotonic() + stage.transform.tick_interval

    def _tick(self) -> float | None:
        """Run the ticks that are due. Returns the seconds until the next."""
        for stage, due in self._next_ticks.items():
            if due > time.monotonic():
                continue
            self._schedule(stage)
            if self._ledger.has_room(sink.name for sink in self._flow.sinks):
                step = Step()
                with blame(stage.node.place):
                    made = stage.tick(step)
                self._run_step(Work(step, {Output(stage.node.name, port): made[port] for port in made}))
        return max(0, min(self._next_ticks.values()) - time.monotonic()) if self._next_ticks else None

    def _run_step(self, work: Work) -> None:
        self._ledger.add(work.step, self._flow.run(work.step, dict(work.emitted), work.replayed or {}))
        work.on_done()

"""The thread that takes each batch through the flow, and hands the result to the ledger."""

import functools
import queue
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import NamedTuple

from logferry.components import MAIN, Sink
from logferry.config import Config, Node, Output
from logferry.engine.component_context import ComponentContext
from logferry.engine.dispatch import lanes_of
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
        self._graph, self._input_ended = config.graph, False
        self._pauses: dict[str, set[str]] = {}
        for stage in self._flow.stages:
            self._flow.contexts[stage.node.name].on_pause = functools.partial(self._pause, stage.node)
        self.opened = threading.Event()

    def is_paused(self, source: str) -> bool:
        return any(source in sources for sources in self._pauses.values())

    def submit(self, work: Work) -> None:
        self._inbox.put(work)

    def finish(self, *, input_ended: bool = False) -> None:
        """End `run`, once what was submitted is done."""
        self._input_ended |= input_ended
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
                    break
                self._run_step(work)
                del work  # or an idle agent would keep its last batch
            for stage in self._flow.stages if self._input_ended else ():
                self._produce(stage, stage.transform.finish)

    def _schedule(self, stage: Stage) -> None:
        self._next_ticks.pop(stage, None)
        if stage.transform.tick_interval:
            self._next_ticks[stage] = time.monotonic() + stage.transform.tick_interval

    def _tick(self) -> float | None:
        """Run the ticks that are due. Returns the seconds until the next."""
        for stage, due in list(self._next_ticks.items()):
            if due <= time.monotonic():
                if self._ledger.has_room(self._graph.sinks_after(stage.node.name)):
                    self._produce(stage, stage.transform.tick)
                self._schedule(stage)
        return max(0, min(self._next_ticks.values()) - time.monotonic()) if self._next_ticks else None

    def _produce(self, stage: Stage, method: Callable[[], object]) -> None:
        step = Step()
        made = self._flow.produce(stage, method, step)
        if made or step.saved or step.letters:
            self._run_step(Work(step, made))

    def _pause(self, node: Node, paused: bool) -> None:
        with self._ledger.room:
            self._pauses[node.name] = self._graph.sources_only_before(node, MAIN) if paused else set()
            self._ledger.room.notify_all()

    def _run_step(self, work: Work) -> None:
        deliveries = {}
        for name, events in self._flow.run(work.step, dict(work.emitted), work.replayed or {}).items():
            node = self._graph.nodes[name]
            assert isinstance(node.component, Sink)
            with blame(node.place):
                deliveries[name] = lanes_of(node.component, events)
        self._ledger.add(work.step, deliveries)
        work.on_done()

"""Takes each batch through the transforms, on one thread."""

import queue
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import NamedTuple

import xxhash

from logferry.components import MAIN, Transform
from logferry.config import Config, Node, Output
from logferry.engine.component_context import ComponentContext
from logferry.engine.failures import blame
from logferry.engine.ledger import Ledger
from logferry.engine.stage import Stage
from logferry.engine.step import Step
from logferry.state import State
from logferry_native.batch import Batch
from logferry_native.combine import branch, merge


class Work(NamedTuple):
    step: Step
    emitted: Mapping[Output, Batch]
    replayed: Mapping[tuple[str, str], Batch] = {}
    """By the component, and its port, where the events enter."""
    on_done: Callable[[], object] = lambda: None


class Pipeline:
    def __init__(self, config: Config, state: State, ledger: Ledger) -> None:
        self._ledger = ledger
        self._inbox: queue.SimpleQueue[Work | None] = queue.SimpleQueue()
        self._sinks = config.graph.of_kind("sink")
        self._stages = [
            Stage(
                node,
                node.component,
                ComponentContext(node, config, state),
                {port for name, port in config.graph.read if name == node.name},
            )
            for node in config.graph.nodes.values()
            if isinstance(node.component, Transform)
        ]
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
            for stage in self._stages:
                with blame(stage.node.place):
                    stage.open(first)
                opened.callback(self._close, stage)
                self._schedule(stage)
            self._ledger.add(first, {})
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

    @staticmethod
    def _close(stage: Stage) -> None:
        with blame(stage.node.place):
            stage.transform.close()

    def _schedule(self, stage: Stage) -> None:
        if stage.transform.tick_interval:
            self._next_ticks[stage] = time.monotonic() + stage.transform.tick_interval

    def _tick(self) -> float | None:
        """Run the ticks that are due. Returns the seconds until the next."""
        for stage, due in self._next_ticks.items():
            if due > time.monotonic():
                continue
            self._schedule(stage)
            if self._ledger.has_room(sink.name for sink in self._sinks):
                step = Step()
                with blame(stage.node.place):
                    made = stage.tick(step)
                self._run_step(Work(step, {Output(stage.node.name, port): made[port] for port in made}))
        return max(0, min(self._next_ticks.values()) - time.monotonic()) if self._next_ticks else None

    def _run_step(self, work: Work) -> None:
        outputs = dict(work.emitted)
        for stage in self._stages:
            if inputs := _inputs_of(stage.node, outputs, work):
                with blame(stage.node.place):
                    for port, events in stage.run(inputs, work.step).items():
                        outputs[Output(stage.node.name, port)] = events
        deliveries = {
            sink.name: inputs[MAIN] for sink in self._sinks if (inputs := _inputs_of(sink, outputs, work))
        }
        self._ledger.add(work.step, deliveries)
        work.on_done()


def _inputs_of(node: Node, outputs: Mapping[Output, Batch], work: Work) -> dict[str, Batch]:
    # An event that arrives by two ways is two events, and a sink that keys by id must keep both.
    meet = len(node.upstream()) > 1
    inputs = {}
    for port, feeders in node.inputs.items():
        parts = [
            branch(events, xxhash.xxh3_64_intdigest(f"{feeder}>{port}".encode())) if meet else events
            for feeder in feeders
            if (events := outputs.get(feeder))
        ]
        if replayed := work.replayed.get((node.name, port)):
            parts.append(replayed)
        if parts:
            inputs[port] = merge(parts)
    return inputs

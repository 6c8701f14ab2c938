"""The thread that takes each batch through the flow, and adds the result to the commit log."""

import queue
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from logferry.api.components import MAIN, Sink
from logferry.config import Graph, Node, Output
from logferry.engine.commit.commit_log import CommitLog
from logferry.engine.commit.step import Step
from logferry.engine.delivery.dispatch import lanes_of
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry.engine.graph.component_context import ComponentContext
from logferry.engine.graph.flow import Flow, Replayed
from logferry.engine.graph.stage import Stage
from logferry.engine.runtime.backpressure import Backpressure
from logferry.engine.runtime.failures import blame
from logferry_native.events.batch import Batch


class Work(NamedTuple):
    step: Step
    emitted: Mapping[Output, Batch]
    replayed: Replayed | None = None
    on_done: Callable[[], object] = lambda: None


class Pipeline:
    def __init__(
        self,
        commit_log: CommitLog,
        backpressure: Backpressure,
        context_for: Callable[[Node], ComponentContext],
    ) -> None:
        self._commit_log, self._backpressure, self._context_for = commit_log, backpressure, context_for
        self._inbox: queue.SimpleQueue[Work | Callable[[], object] | None] = queue.SimpleQueue()
        self._flow = Flow(Graph({}), context_for)
        self._next_ticks: dict[Stage, float] = {}
        self._queues_after: dict[str, list[SinkQueue]] = {}
        self._batches_given: Counter[str] = Counter()
        self.paused: set[str] = set()
        """The sources that a transform holds back."""
        self.busy_since: float | None = None

    @property
    def graph(self) -> Graph:
        return self._flow.graph

    def has_room_after(
        self, name: str, logs: Collection[int] | None = None, *, for_replay: bool = False
    ) -> bool:
        """Whether the commit log, and every sink downstream of this component, can take more events.

        There may be room for a few events of some `logs`, though another's backlog has filled a spool.
        """
        queues = self._queues_after.get(name, ())
        return self._commit_log.has_room(for_replay=for_replay) and all(
            each.has_room(logs) for each in queues
        )

    def submit(self, work: Work | Callable[[], object]) -> None:
        """A function is called on the pipeline's thread, between two steps."""
        self._inbox.put(work)

    def finish(self) -> None:
        """End `run`, once what was submitted is done."""
        self._inbox.put(None)

    def run(self) -> None:
        try:
            while True:
                self.busy_since = time.monotonic()
                timeout, self.busy_since = self._tick(), None
                try:
                    work = self._inbox.get(timeout=timeout)
                except queue.Empty:
                    continue
                if work is None:
                    return
                self.busy_since = time.monotonic()
                if isinstance(work, Work):
                    self._run_step(work)
                else:
                    work()
                del work  # so that an idle agent does not keep its last batch in memory
        finally:
            self._flow.close()

    # Called on the pipeline's thread, between two steps

    def switch(self, graph: Graph, switch_sinks: Callable[[], None]) -> None:
        """Switch to another graph. If one of its transforms cannot open, nothing changes."""
        old, first = self._flow, Step()
        flow = Flow(graph, self._context_for, old.stages)
        flow.open(first, already_open=old.stages)
        switch_sinks()
        self._flow, queues = flow, self._commit_log.queues
        self._queues_after = {
            name: [queues[sink] for sink in graph.sinks_after(name)] for name in graph.nodes
        }
        self._commit_log.add(first, {})
        self._next_ticks = {stage: due for stage, due in self._next_ticks.items() if stage in flow.stages}
        for stage in flow.stages:
            stage.node, stage.context.on_pause = graph.nodes[stage.node.name], self._update_paused
            if stage not in self._next_ticks:
                self._schedule(stage)
        self._update_paused()
        old.close(but=flow.stages)

    def flush(self, names: Collection[str]) -> None:
        """Pass on the events held by these transforms, which a reload is removing."""
        for stage in self._flow.stages:
            if stage.node.name in names:
                self._produce(stage, stage.transform.finish)

    def end_input(self) -> None:
        self._next_ticks.clear()
        for stage in self._flow.stages:
            if not stage.has_finished:
                stage.has_finished = True
                self._produce(stage, stage.transform.finish)

    def _schedule(self, stage: Stage) -> None:
        self._next_ticks.pop(stage, None)
        if stage.transform.tick_interval:
            self._next_ticks[stage] = time.monotonic() + stage.transform.tick_interval

    def _tick(self) -> float | None:
        """Run the ticks that are due. Returns the seconds until the next."""
        for stage, due in list(self._next_ticks.items()):
            if due <= time.monotonic():
                if self.has_room_after(stage.node.name):
                    self._produce(stage, stage.transform.tick)
                self._schedule(stage)
        return max(0, min(self._next_ticks.values()) - time.monotonic()) if self._next_ticks else None

    def _produce(self, stage: Stage, method: Callable[[], object]) -> None:
        step = Step()
        made = self._flow.produce(stage, method, step)
        if made or step.saved or step.dead_letters:
            self._run_step(Work(step, made))

    def _update_paused(self) -> None:
        pausing = [stage.node for stage in self._flow.stages if stage.context.pauses_inputs]
        self.paused = {name for node in pausing for name in self.graph.sources_only_before(node, MAIN)}
        self._backpressure.recheck()

    def _run_step(self, work: Work) -> None:
        deliveries = {}
        for name, events in self._flow.run(work.step, dict(work.emitted), work.replayed or {}).items():
            node = self.graph.nodes[name]
            assert isinstance(node.component, Sink)
            self._batches_given[name] += 1
            with blame(node.place):
                deliveries[name] = lanes_of(node.component, events, self._batches_given[name])
        self._commit_log.add(work.step, deliveries)
        work.on_done()

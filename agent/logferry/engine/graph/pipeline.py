"""Gives each independent part of the graph a worker, so that a slow transform delays no other part."""

import functools
import logging
import math
import threading
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing

from logferry.api.components import MAIN
from logferry.api.errors import Fatal
from logferry.config import Graph, Node
from logferry.engine.commit.commit_log import CommitLog
from logferry.engine.commit.step import Step
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry.engine.graph.component_context import ComponentContext
from logferry.engine.graph.flow import Flow
from logferry.engine.graph.parts import parts_of
from logferry.engine.graph.pauses import Pauses
from logferry.engine.graph.stage import Stage
from logferry.engine.graph.worker import Work, Worker
from logferry.engine.runtime.backpressure import Backpressure
from logferry.engine.runtime.threads import Threads, join, where_is
from logferry.state import State

log = logging.getLogger("logferry")


class Pipeline:
    """Only the main thread changes it. Any thread may submit work, and read it."""

    def __init__(
        self,
        state: State,
        commit_log: CommitLog,
        backpressure: Backpressure,
        threads: Threads,
        context_for: Callable[[Node], ComponentContext],
    ) -> None:
        self._state, self._commit_log, self._backpressure = state, commit_log, backpressure
        self._threads, self._context_for = threads, context_for
        self.graph = Graph({})
        self.stages: dict[str, Stage] = {}
        self.paused: set[str] = set()
        """The sources that a transform holds back."""
        self._workers: list[Worker] = []
        self._lock = threading.RLock()
        self._worker_of: dict[str, Worker] = {}
        self._queues_after: dict[str, list[SinkQueue]] = {}
        self._stages_after: dict[str, list[Stage]] = {}

    def start(self) -> None:
        self._plain_worker = self._new_worker()
        """It serves the sources that feed no transform."""

    def has_room_after(
        self, name: str, logs: Collection[int] | None = None, *, for_replay: bool = False
    ) -> bool:
        """Whether the commit log, and all that is downstream of this component, can take more events.

        There may be room for a few events of some `logs`, though another's backlog has filled a spool.
        """
        is_waited_for = any(stage.waiting.count for stage in self._stages_after.get(name, ()))
        return (
            not is_waited_for
            and self._commit_log.has_room(for_replay=for_replay)
            and self._sinks_have_room(name, logs)
        )

    def reads_ahead(self, source: str) -> bool:
        """Whether it may submit one more batch, since the cores that run slices would idle while it reads."""
        return any(stage.slicer and stage.slicer.has_backlog for stage in self._stages_after.get(source, ()))

    def is_working(self, *, once: bool) -> bool:
        return any(worker.is_working(once=once) for worker in self._workers)

    def activity_of(self, stage: Stage) -> str:
        """The file and line at which a busy transform is."""
        return where_is(self._worker_of.get(stage.node.name, self._plain_worker).thread)

    def submit(self, work: Work) -> None:
        with self._lock:
            self._worker_of.get(work.enters_at, self._plain_worker).inbox.put(work)

    def wait_for_submitted(self, timeout: float = math.inf) -> None:
        """No worker is held up by the wait for another."""
        with closing(Pauses(self._threads, timeout)) as pauses:
            waits = [pauses.start(worker, lambda: None) for worker in self._workers]
        for wait in waits:
            wait()

    def end_input(self) -> None:
        for worker in self._workers:
            worker.inbox.put(worker.end_input)

    def finish(self, deadline: float) -> None:
        """End the workers, once what was submitted is done."""
        for worker in self._workers:
            worker.inbox.put(None)
        for worker in self._workers:
            worker.thread.join(max(0, deadline - time.monotonic()))
            worker.thread.name = worker.busy_place
        join([worker.thread for worker in self._workers], deadline)

    def keepable(self, graph: Graph, unchanged: set[str]) -> set[str]:
        """A transform stays on the thread that opened it, so where two parts join, one's are opened anew."""
        moved = set()
        for part in parts_of(graph):
            running = [name for name in graph.nodes if name in part & unchanged and name in self.stages]
            moved |= {name for name in running if self._worker_of[name] is not self._worker_of[running[0]]}
        return unchanged - moved

    def switch(self, graph: Graph, switch_sinks: Callable[[], None], timeout: float = math.inf) -> None:
        """Switch to another graph. If it raises Fatal, the old one stays.

        Parts that stay as they are go on while transforms are drained and opened.
        """
        try:
            with closing(Pauses(self._threads, timeout)) as pauses, ExitStack() as opened:
                self._drain_replaced(graph, pauses)
                first, names, flows = Step(), self._assign(graph), dict[Worker, Flow]()
                for worker in self._workers:
                    old = worker.flow.stages
                    flow = flows[worker] = self._flow(graph, names.get(worker, ()), old)
                    if not set(flow.stages) <= set(old):
                        pauses.run(worker, functools.partial(flow.open, first, already_open=old))
                        opened.callback(pauses.run, worker, functools.partial(flow.close, but=old))
                pauses.pause(self._workers)
                switch_sinks()
                opened.pop_all()
                # Nothing is waited for from here on, so that a stop cannot leave the switch half made.
                waits = [pauses.start(worker, worker.use(flow)) for worker, flow in flows.items()]
                self._use(graph, {name: worker for worker in names for name in names[worker]})
                first.touches = set(self.stages)
                self._commit_log.add(first, {})
        finally:
            self._retire_unused()
        for wait in waits:
            try:
                wait()
            except Fatal as error:  # the switch is made, so a `close` that hangs is left behind
                log.warning("%s", error)

    def _drain_replaced(self, graph: Graph, pauses: Pauses) -> None:
        """A transform with no successor of its name and type passes its events on."""
        new = {name: node.component for name, node in graph.nodes.items()}
        replaced = [name for name, stage in self.stages.items() if new.get(name) is not stage.transform]
        removed = [name for name in replaced if type(new.get(name)) is not type(self.stages[name].transform)]
        for worker in {self._worker_of[name] for name in replaced}:
            pauses.run(worker, functools.partial(worker.drain, removed))
        if replaced:
            self._commit_log.commit_everything()  # so that a new transform can load what the old one saved

    def _assign(self, graph: Graph) -> dict[Worker, set[str]]:
        names: dict[Worker, set[str]] = {}
        for part in parts_of(graph):
            stages = [self.stages[name] for name in part if name in self.stages]
            kept = [
                stage.node.name
                for stage in stages
                if stage.transform is graph.nodes[stage.node.name].component
            ]
            names.setdefault(self._worker_of[kept[0]] if kept else self._new_worker(), set()).update(part)
        return names

    def _use(self, graph: Graph, worker_of: dict[str, Worker]) -> None:
        stages = {stage.node.name: stage for worker in self._workers for stage in worker.flow.stages}
        queues = self._commit_log.queues
        self._queues_after = {
            name: [queues[sink] for sink in graph.sinks_after(name)] for name in graph.nodes
        }
        self._stages_after = {
            name: [stages[each] for each in graph.downstream(name) if each in stages] for name in graph.nodes
        }
        self.graph, self.stages = graph, stages
        for name, stage in stages.items():
            stage.node, stage.context.on_pause = graph.nodes[name], self._update_paused
        self._update_paused()
        with self._lock:  # what sources submitted during the pause goes to its new worker
            self._worker_of = worker_of
            for work in [worker.inbox.get() for worker in self._workers for _ in range(worker.inbox.qsize())]:
                assert isinstance(work, Work)
                self.submit(work)

    def _retire_unused(self) -> None:
        in_use = {self._plain_worker, *self._worker_of.values()}
        for worker in set(self._workers) - in_use:
            worker.inbox.put(None)
        self._workers = [worker for worker in self._workers if worker in in_use]

    def _flow(self, graph: Graph, names: Collection[str], running: list[Stage]) -> Flow:
        return Flow(graph, self._context_for, running, names, self._state)

    def _new_worker(self) -> Worker:
        flow = self._flow(Graph({}), (), [])
        worker = Worker(flow, self._commit_log, self._backpressure, self._sinks_have_room, self._threads)
        self._workers = [*self._workers, worker]
        return worker

    def _sinks_have_room(self, name: str, logs: Collection[int] | None = None) -> bool:
        return all(queue.room.takes_more(logs) for queue in self._queues_after.get(name, ()))

    def _update_paused(self) -> None:
        pausing = [stage.node for stage in self.stages.values() if stage.context.pauses_inputs]
        self.paused = {name for node in pausing for name in self.graph.sources_only_before(node, MAIN)}
        self._backpressure.recheck()

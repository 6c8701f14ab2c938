"""Gives each independent part of the graph a worker, so that a slow transform delays no other part."""

import functools
import queue
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager

from logferry.api.components import MAIN
from logferry.api.errors import Fatal
from logferry.config import Graph, Node
from logferry.engine.commit.commit_log import CommitLog
from logferry.engine.commit.step import Step
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry.engine.graph.component_context import ComponentContext
from logferry.engine.graph.flow import Flow
from logferry.engine.graph.parts import parts_of
from logferry.engine.graph.stage import Stage
from logferry.engine.graph.worker import Work, Worker
from logferry.engine.runtime.backpressure import Backpressure
from logferry.engine.runtime.threads import Interrupted, Threads, join, where_is
from logferry.state import State

POLL_INTERVAL = 0.05
PAUSES_WITHIN = 60.0


class Pipeline:
    """The main thread changes it, while the workers are paused. Any thread may submit work, and read it."""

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
        self.threads: dict[Worker, threading.Thread] = {}
        self._lock = threading.Lock()
        self._worker_of: dict[str, Worker] = {}
        self._jobs: dict[Worker, queue.SimpleQueue[Callable[[], object] | None]] = {}
        """What each paused worker is to do. None lets it go on."""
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
        return not is_waited_for and self._sinks_have_room(name, logs, for_replay=for_replay)

    def is_working(self, *, once: bool) -> bool:
        return any(worker.is_working(once=once) for worker in list(self.threads))

    def activity_of(self, stage: Stage) -> str:
        """The file and line at which a busy transform is."""
        thread = self.threads.get(self._worker_of.get(stage.node.name, self._plain_worker))
        return where_is(thread) if thread else ""

    def submit(self, name: str, work: Work) -> None:
        """`name` is that of the component where the work enters."""
        with self._lock:
            self._worker_of.get(name, self._plain_worker).inbox.put(work)

    def finish(self) -> None:
        """End the workers, once what was submitted is done."""
        for worker in self.threads:
            worker.inbox.put(None)

    def join(self, deadline: float) -> None:
        for worker, thread in self.threads.items():
            thread.join(max(0, deadline - time.monotonic()))
            thread.name = _busy_in(worker)
        join(self.threads.values(), deadline)

    @contextmanager
    def pausing(self, timeout: float = float("inf")) -> Iterator[None]:
        """Hold every worker between two steps, after what was submitted before."""
        try:
            deadline = time.monotonic() + timeout
            for worker in list(self.threads):
                self._pause(worker)
            for worker in list(self.threads):
                self._run_on(worker, lambda: None, deadline)
            yield
        finally:
            while self._jobs:
                self._jobs.popitem()[1].put(None)

    def keepable(self, graph: Graph, unchanged: set[str]) -> set[str]:
        """A transform stays on the thread that opened it, so where two parts join, one's are opened anew."""
        moved = set()
        for part in parts_of(graph):
            running = [name for name in graph.nodes if name in part & unchanged and name in self.stages]
            moved |= {name for name in running if self._worker_of[name] is not self._worker_of[running[0]]}
        return unchanged - moved

    # Called while pausing

    def end_input(self) -> None:
        for worker in self.threads:
            worker.input_has_ended = True

    def drain(self, names: Collection[str]) -> None:
        for worker in self.threads:
            self._run_on(worker, functools.partial(worker.drain, names))

    def switch(self, graph: Graph, switch_sinks: Callable[[], None]) -> None:
        """Switch to another graph. If one of its transforms cannot open, nothing changes."""
        first, flows = Step(), dict[Worker, Flow]()
        try:
            names = self._assign(graph)
            with ExitStack() as opened:
                for worker in self.threads:
                    old = worker.flow.stages
                    flow = flows[worker] = self._flow(graph, names.get(worker, ()), old)
                    self._run_on(worker, functools.partial(flow.open, first, already_open=old))
                    opened.callback(self._run_on, worker, functools.partial(flow.close, but=old))
                opened.pop_all()
            switch_sinks()
            self._use(graph, flows, {name: worker for worker in names for name in names[worker]})
            first.touches = set(self.stages)
            self._commit_log.add(first, {})
        finally:
            self._retire_unused()

    def _assign(self, graph: Graph) -> dict[Worker, set[str]]:
        names: dict[Worker, set[str]] = {}
        for part in parts_of(graph):
            kept = (
                name
                for name in part
                if name in self.stages and self.stages[name].transform is graph.nodes[name].component
            )
            worker = next((self._worker_of[name] for name in kept), None)
            if worker is None:
                self._pause(worker := self._new_worker())
            names.setdefault(worker, set()).update(part)
        return names

    def _use(self, graph: Graph, flows: dict[Worker, Flow], worker_of: dict[str, Worker]) -> None:
        stages, queues = (
            {stage.node.name: stage for flow in flows.values() for stage in flow.stages},
            self._commit_log.queues,
        )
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
        for worker, flow in flows.items():
            self._run_on(worker, functools.partial(worker.use, flow))
        with self._lock:  # what sources submitted during the pause goes to its new worker
            self._worker_of = worker_of
            for work in [worker.inbox.get() for worker in flows for _ in range(worker.inbox.qsize())]:
                assert isinstance(work, Work)
                (name,) = [output.component for output in work.emitted] or [
                    name for name, _ in work.replayed or ()
                ]
                worker_of.get(name, self._plain_worker).inbox.put(work)

    def _retire_unused(self) -> None:
        in_use = {self._plain_worker, *self._worker_of.values()}
        for worker in self.threads.keys() - in_use:
            worker.inbox.put(None)
        self.threads = {worker: thread for worker, thread in self.threads.items() if worker in in_use}

    def _flow(self, graph: Graph, names: Collection[str], running: list[Stage]) -> Flow:
        return Flow(graph, self._context_for, running, names, self._state)

    def _new_worker(self) -> Worker:
        worker = Worker(
            self._flow(Graph({}), (), []), self._commit_log, self._backpressure, self._sinks_have_room
        )
        self.threads = {**self.threads, worker: self._threads.spawn("pipeline", worker.run, blamed=False)}
        return worker

    def _pause(self, worker: Worker) -> None:
        jobs = self._jobs[worker] = queue.SimpleQueue()

        def serve() -> None:
            while job := jobs.get():
                job()
                del job

        worker.inbox.put(serve)

    def _run_on(self, worker: Worker, job: Callable[[], object], deadline: float = float("inf")) -> None:
        """Its Fatal is raised here."""
        done, errors = threading.Event(), list[Fatal]()

        def guarded() -> None:
            try:
                job()
            except Fatal as error:
                errors.append(error)
            done.set()

        self._jobs[worker].put(guarded)
        while not done.wait(POLL_INTERVAL):
            if self._threads.stop_asked:
                raise Interrupted("the agent is stopping")
            if time.monotonic() > deadline:
                raise Fatal(f"{_busy_in(worker)} is still busy{where_is(self.threads[worker])}")
        if errors:
            raise errors[0]

    def _sinks_have_room(
        self, name: str, logs: Collection[int] | None = None, *, for_replay: bool = False
    ) -> bool:
        queues = self._queues_after.get(name, ())
        return self._commit_log.has_room(for_replay=for_replay) and all(
            each.has_room(logs) for each in queues
        )

    def _update_paused(self) -> None:
        pausing = [stage.node for stage in self.stages.values() if stage.context.pauses_inputs]
        self.paused = {name for node in pausing for name in self.graph.sources_only_before(node, MAIN)}
        self._backpressure.recheck()


def _busy_in(worker: Worker) -> str:
    return next((stage.node.place for stage in worker.flow.stages if stage.busy_since), "a transform")

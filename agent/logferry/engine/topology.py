"""Which components are running, and the change from one config to another.

A component that is the same in both keeps running. New ones are opened first, and start only when all
have opened, so a config that fails leaves the old pipeline as it was.
"""

import functools
import logging
import math
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from logferry.api.components import Sink, Source
from logferry.api.context import SupportsClose
from logferry.api.cores import cores
from logferry.api.errors import Fatal, explain
from logferry.config import Config, Node
from logferry.config.planning import rebuild_component
from logferry.engine.commit.commit_log import CommitLog
from logferry.engine.delivery.scheduler import LaneScheduler
from logferry.engine.graph.callbacks import Callbacks
from logferry.engine.graph.component_context import ComponentContext
from logferry.engine.graph.pipeline import Pipeline
from logferry.engine.graph.source_runner import SourceRunner
from logferry.engine.graph.waiting import transforms_with_events
from logferry.engine.runtime.backpressure import Backpressure
from logferry.engine.runtime.failures import blame
from logferry.engine.runtime.meters import Meters
from logferry.engine.runtime.threads import Gate, Threads, join
from logferry.state import State, WriteFailed

log = logging.getLogger("logferry")

FIRST_OPENS_WITHIN = 5.0
OPENS_WITHIN = 60.0
SOURCE_STOPS_WITHIN = 15.0
HANDOVER_CLOSES_WITHIN = 15.0
REMOVED_SINK_DRAINS_WITHIN = 3.0
CALLBACKS_END_WITHIN = 2.0
POLL_INTERVAL = 0.01
MAX_ANNOUNCEMENTS = 1000


class RunningSource(NamedTuple):
    runner: SourceRunner
    thread: threading.Thread


class Topology:
    def __init__(
        self, config: Config, state: State, threads: Threads, *, once: bool, with_sources: bool
    ) -> None:
        self.config, self.state, self._threads = config, state, threads
        self._once, self._with_sources = once, with_sources
        self.meters, self.backpressure = Meters(), Backpressure()
        self.commit_log = CommitLog(state, self.backpressure)
        self.pipeline = Pipeline(
            state, self.commit_log, self.backpressure, threads, functools.partial(self._context, in_flow=True)
        )
        self.sources: dict[str, RunningSource] = {}
        self.schedulers: dict[str, LaneScheduler] = {}
        self.sink_threads: list[threading.Thread] = []
        self.closing_threads: list[threading.Thread] = []
        self._handover: dict[str, SupportsClose] = {}
        self._first_gates: list[Gate] = []
        self._held_gates: list[Gate] = []
        self._announced: deque[str] = deque(maxlen=0)
        """What the components of the latest reload have announced."""
        self._callbacks: weakref.WeakSet[Callbacks] = weakref.WeakSet()
        self._check_removed_sinks(config, timeout=0)
        transforms = {node.name for node in config.graph.of_kind("transform")}
        if name := min(set(transforms_with_events(state)) - transforms, default=""):
            raise Fatal(
                f'the state holds events of a transform "{name}", which is not in the config; keep it for '
                "one more start, and remove it by a reload or after `run --once`, which pass its events on"
            )

    def start(self) -> None:
        graph = self.config.graph
        self.pipeline.start()
        self._apply(self.config)
        for node in graph.of_kind("sink"):
            self._first_gates.append(Gate(is_open=True))
            self.schedulers[node.name] = self._start_sink(node, self._first_gates[-1])
        self._first_gates += self._start_sources(graph.of_kind("source"), hold_renamed=True)
        self.state.first_saves.assumed = None  # a component that a reload adds is new

    def finish_start(self, *, succeeded: bool) -> None:
        """Let the renamed sources run and take over their positions, unless the start has failed."""
        held, self._held_gates = self._held_gates, []
        if held and succeeded and not self._once:  # with --once, a failure does not cut the others short
            deadline = time.monotonic() + FIRST_OPENS_WITHIN
            for gate in self._first_gates:
                gate.is_reached_within(max(0, deadline - time.monotonic()))
            succeeded = not any(gate.error for gate in self._first_gates)
        for gate in held:
            gate.decide(succeeded or gate.error is not None)  # a source reports its own error

    def switch(self, config: Config) -> list[str]:
        """Reload to this config, and return what the new components announced as they opened.

        If it raises Fatal, the old config keeps running.
        """
        if config.state_dir != self.config.state_dir:
            raise Fatal("state_dir cannot change while the agent runs; restart it to apply that")
        old, new = self.config.graph.nodes, config.graph.nodes
        kept = {name for name in new.keys() & old.keys() if new[name].fingerprint == old[name].fingerprint}
        kept = self.pipeline.keepable(config.graph, kept)
        for name in kept:
            new[name].component = old[name].component
        self._check_removed_sinks(config, timeout=0, only_failing=True)
        added = [node for name, node in new.items() if name not in kept]
        removed = [old[name] for name in self.sources if name not in kept]
        self._announced = deque(maxlen=MAX_ANNOUNCEMENTS)
        gates: list[Gate] = []
        schedulers: dict[str, LaneScheduler] = {}
        try:
            for node in (node for node in added if node.kind == "sink"):
                gates.append(Gate())
                schedulers[node.name] = self._start_sink(node, gates[-1])
                self._await_opening(node, gates[-1])
            if removed:  # commit first, so that no source is stopped while its position cannot be saved
                self._commit_submitted()
                self._stop_sources(removed, successors=added)
                self._commit_submitted()
                self.await_callbacks(time.monotonic() + CALLBACKS_END_WITHIN)
            for node in (node for node in added if node.kind == "source"):
                gates.append(Gate())
                self._start_source(node, gates[-1])
                self._await_opening(node, gates[-1])
            self.pipeline.wait_for_submitted(
                OPENS_WITHIN
            )  # a worker that hangs fails it before any is paused
            self._apply(config, kept, OPENS_WITHIN)
        except Fatal:
            self._roll_back(gates, added, [node for node in removed if not self._is_running(node)])
            raise
        else:
            announced = list(self._announced)
            self.schedulers |= schedulers
            for gate in gates:
                gate.decide(True)
        finally:
            self.close_handover()
            self._await_closing()
        return announced

    def _commit_submitted(self) -> None:
        self.pipeline.wait_for_submitted(OPENS_WITHIN)
        self.commit_log.commit_everything()

    def await_callbacks(self, deadline: float) -> None:
        for callbacks in list(self._callbacks):
            if not callbacks.wait_until_done(max(0, deadline - time.monotonic())):
                join(filter(None, [callbacks.thread]), deadline)

    def close_handover(self) -> None:
        """Start to close what no source took. Each gets a thread, since one may take 10 s."""

        def close(name: str, resource: SupportsClose) -> None:
            try:
                resource.close()
            except Exception as error:
                log.warning("cannot close the %s: %s", name, explain(error))

        self.closing_threads = [thread for thread in self.closing_threads if thread.is_alive()]
        while self._handover:
            name, resource = self._handover.popitem()
            job = functools.partial(close, name, resource)
            self.closing_threads.append(self._threads.spawn(f"closing the {name}", job, vital=False))

    def _await_closing(self) -> None:
        """A stop ends this wait, and waits for the same threads itself."""
        deadline = time.monotonic() + HANDOVER_CLOSES_WITHIN
        for thread in self.closing_threads:
            while thread.is_alive() and not self._threads.stop_asked and time.monotonic() < deadline:
                thread.join(POLL_INTERVAL * 5)

    def _context(self, node: Node, *, in_flow: bool = False) -> ComponentContext:
        meter, announced = self.meters.of(node.name), self._announced
        context = ComponentContext(node, self.config, self.state, meter, in_flow=in_flow, once=self._once)
        context.spare_disk_space = self.commit_log.spare_disk_space
        context.on_announce = lambda message: announced.append(f"{node.place}: {message}")
        return context

    def _start_sink(self, node: Node, gate: Gate) -> LaneScheduler:
        def spawn(job: Callable[[], None]) -> None:
            self.sink_threads.append(self._threads.spawn(node.place, job))

        for thread in [thread for thread in self.sink_threads if not thread.is_alive()]:
            self.sink_threads.remove(thread)
        scheduler = LaneScheduler(
            node, self._context(node), lambda: self.commit_log.queues.get(node.name), spawn
        )
        spawn(functools.partial(scheduler.run, gate))
        return scheduler

    def _start_source(self, node: Node, gate: Gate) -> None:
        assert isinstance(node.component, Source)
        context = self._context(node)
        context.handover = self._handover
        runner = SourceRunner(node.component, context, self.pipeline, self.backpressure, self._threads)
        self._callbacks.add(runner.callbacks)
        # With --once, a source that fails does not cut the others short.
        thread = self._threads.spawn(node.place, functools.partial(runner.run, gate), vital=not self._once)
        self.sources[node.name] = RunningSource(runner, thread)

    def _start_sources(self, nodes: Iterable[Node], *, hold_renamed: bool = False) -> list[Gate]:
        gates = []
        for node in nodes if self._with_sources and not self._threads.stop_asked else ():
            assert isinstance(node.component, Source)
            is_held = hold_renamed and node.component.renamed_from is not None
            gates.append(Gate(is_open=not is_held))
            if is_held:
                self._held_gates.append(gates[-1])
            self._start_source(node, gates[-1])
        for gate in gates:  # so that they listen by the time the agent says it is ready
            gate.is_reached_within(FIRST_OPENS_WITHIN)
        return gates

    def _await_opening(self, node: Node, gate: Gate) -> None:
        deadline = time.monotonic() + OPENS_WITHIN
        with blame(node.place):
            while not gate.is_reached_within(POLL_INTERVAL * 5):
                if self._threads.stop_asked or time.monotonic() > deadline:
                    raise Fatal("it is taking too long to open")
            if gate.error:
                raise gate.error

    def _stop_sources(self, nodes: Iterable[Node], successors: Collection[Node]) -> None:
        stopping = {node.name: self.sources.pop(node.name) for node in nodes if node.name in self.sources}
        new_roles = set(map(_role, successors))
        for node in successors:
            if isinstance(node.component, Source) and node.component.renamed_from:
                new_roles.add((node.component.renamed_from, type(node.component)))
        for name, (runner, _) in stopping.items():
            runner.has_successor = (name, type(runner.source)) in new_roles
            runner.stop()
        join([thread for _, thread in stopping.values()], time.monotonic() + SOURCE_STOPS_WITHIN)
        for runner, _ in stopping.values():
            runner.abandoned = True

    def _is_running(self, node: Node) -> bool:
        return node.name in self.sources and self.sources[node.name].runner.source is node.component

    def _roll_back(self, gates: list[Gate], added: list[Node], stopped: list[Node]) -> None:
        for gate in gates:
            gate.decide(False)
        self._stop_sources([node for node in added if self._is_running(node)], successors=stopped)
        if stopped:
            with suppress(WriteFailed):  # if the disk fails just now, some events are repeated
                self._commit_submitted()
        for node in stopped:
            with suppress(Fatal):  # if no fresh instance can be made, reopen the closed one
                node.component = rebuild_component(node)
        self._start_sources(stopped)

    def _apply(self, config: Config, kept: Collection[str] = (), timeout: float = math.inf) -> None:
        def switch_sinks() -> None:
            """No batch is being processed, so a sink that is empty now stays so."""
            if self._removed_sinks(config):
                self._check_removed_sinks(config, timeout=REMOVED_SINK_DRAINS_WITHIN)
                self.commit_log.commit_everything()
            for name in self.schedulers.keys() - set(kept):  # before they can take an event of the new config
                self.schedulers.pop(name).halt()
            self.commit_log.configure(sinks, config.settings.dead_letters_size)

        sinks = {name: n.component for name, n in config.graph.nodes.items() if isinstance(n.component, Sink)}
        self.pipeline.switch(config.graph, switch_sinks, timeout)
        self.config, cores.limit = config, config.settings.max_cores
        for name in config.graph.nodes:
            self.meters.of(name).counts_bytes = config.settings.metrics is not None

    def _removed_sinks(self, config: Config) -> set[str]:
        return self.commit_log.queues.keys() - {node.name for node in config.graph.of_kind("sink")}

    def _check_removed_sinks(self, config: Config, *, timeout: float, only_failing: bool = False) -> None:
        """Raise Fatal if a sink that `config` leaves out still has undelivered events after the timeout."""
        deadline = time.monotonic() + timeout
        for name in sorted(self._removed_sinks(config)):
            queue = self.commit_log.queues[name]
            if only_failing and not any(lane.failing_since for lane in queue.lanes()):
                continue
            queue.flush()
            while queue.undelivered and time.monotonic() < deadline:
                time.sleep(POLL_INTERVAL)
            if count := queue.undelivered:
                raise Fatal(
                    f'the spool holds {count} events for a sink "{name}", which is not in the config; '
                    f'keep a sink of that name until they are sent (of type "null", to drop them), '
                    f"or set them aside with `logferry spool move CONFIG {name} --all`"
                )


def _role(node: Node) -> tuple[str, type]:
    """A new component replaces the old one that has the same name and type."""
    return node.name, type(node.component)

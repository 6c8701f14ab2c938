"""Which components are running, and the change from one config to another.

A component that is the same in both keeps running. New ones are opened first, and are let in only when all
have opened, so a config that fails leaves the old pipeline as it was.
"""

import functools
import threading
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

from logferry.api.components import Sink, Source
from logferry.api.context import SupportsClose
from logferry.api.errors import Fatal
from logferry.config import Config, Node
from logferry.config.planning import renewed
from logferry.engine.commit.commit_log import CommitLog
from logferry.engine.delivery.scheduler import LaneScheduler
from logferry.engine.graph.component_context import ComponentContext
from logferry.engine.graph.pipeline import Pipeline
from logferry.engine.graph.source_runner import SourceRunner
from logferry.engine.runtime.failures import blame
from logferry.engine.runtime.meters import Meters
from logferry.engine.runtime.threads import Gate, Threads, join
from logferry.state import State, WriteFailed

FIRST_OPENS_WITHIN, OPENS_WITHIN, SOURCE_STOPS_WITHIN, REMOVED_SINK_DRAINS_WITHIN = 5.0, 60.0, 15.0, 3.0
POLL_INTERVAL = 0.01


class Reading(NamedTuple):
    intake: SourceRunner
    thread: threading.Thread


class Topology:
    def __init__(
        self, config: Config, state: State, crew: Threads, *, once: bool, with_sources: bool
    ) -> None:
        self.config, self._state, self._crew = config, state, crew
        self._once, self._with_sources = once, with_sources
        self.meters, self.ledger = Meters(), CommitLog(state)
        self.pipeline = Pipeline(self.ledger, functools.partial(self._context, in_flow=True))
        self.sources: dict[str, Reading] = {}
        self.couriers: dict[str, LaneScheduler] = {}
        self.senders: list[threading.Thread] = []
        self._handover: dict[str, SupportsClose] = {}
        self._refuse_orphans(config, patience=0)

    def start(self) -> None:
        graph = self.config.graph
        self.call(functools.partial(self._adopt, self.config))
        for node in graph.of_kind("sink"):
            self.couriers[node.name] = self._start_sink(node, Gate(is_open=True))
        self._start_sources(graph.of_kind("source"))

    def switch(self, config: Config) -> None:
        """Raises Fatal, with the old config still at work."""
        if config.state_dir != self.config.state_dir:
            raise Fatal("state_dir cannot change while the agent runs; restart it to apply that")
        old, new = self.config.graph.nodes, config.graph.nodes
        kept = {name for name in new.keys() & old.keys() if new[name].fingerprint == old[name].fingerprint}
        for name in kept:
            new[name].component = old[name].component
        self._refuse_orphans(config, patience=0, only_stuck=True)
        coming = [node for name, node in new.items() if name not in kept]
        leaving = [old[name] for name in self.sources if name not in kept]
        gates: list[Gate] = []
        couriers: dict[str, LaneScheduler] = {}
        try:
            for node in (node for node in coming if node.kind == "sink"):
                gates.append(Gate())
                couriers[node.name] = self._start_sink(node, gates[-1])
                self._await_opening(node, gates[-1])
            if leaving:  # a source is not stopped while its position cannot be saved
                self.call(self.ledger.commit_everything)
                self._stop_sources(leaving, successors=coming)
                self.call(self.ledger.commit_everything)
            for node in (node for node in coming if node.kind == "source"):
                gates.append(Gate())
                self._start_source(node, gates[-1])
                self._await_opening(node, gates[-1])
            self.call(functools.partial(self._take_over, config, coming, kept))
        except Fatal:
            self._take_back(gates, coming, [node for node in leaving if not self._is_at_work(node)])
            raise
        finally:
            self.close_handover()
        self.couriers |= couriers
        for gate in gates:
            gate.decide(True)

    def call(self, job: Callable[[], object]) -> None:
        """Run it on the pipeline's thread, after what was submitted before. Its Fatal is raised here."""
        done, errors = threading.Event(), list[Fatal]()

        def guarded() -> None:
            try:
                job()
            except Fatal as error:
                errors.append(error)
            done.set()

        self.pipeline.submit(guarded)
        while not done.wait(POLL_INTERVAL * 5):
            if self._crew.stop_asked:
                raise Interrupted("the agent is stopping")
        if errors:
            raise errors[0]

    def close_handover(self) -> None:
        while self._handover:
            with suppress(Exception):
                self._handover.popitem()[1].close()

    def _context(self, node: Node, *, in_flow: bool = False) -> ComponentContext:
        meter = self.meters.of(node.name)
        return ComponentContext(node, self.config, self._state, meter, in_flow=in_flow, once=self._once)

    def _start_sink(self, node: Node, gate: Gate) -> LaneScheduler:
        def spawn(job: Callable[[], None]) -> None:
            self.senders.append(self._crew.spawn(node.place, job))

        for thread in [thread for thread in self.senders if not thread.is_alive()]:
            self.senders.remove(thread)
        courier = LaneScheduler(node, self._context(node), self.ledger, spawn)
        spawn(functools.partial(courier.run, gate))
        return courier

    def _start_source(self, node: Node, gate: Gate) -> None:
        assert isinstance(node.component, Source)
        context = self._context(node)
        context.handover = self._handover
        intake = SourceRunner(node.component, context, self.pipeline, self.ledger)
        # With --once, a source that fails does not cut the others short.
        thread = self._crew.spawn(node.place, functools.partial(intake.run, gate), vital=not self._once)
        self.sources[node.name] = Reading(intake, thread)

    def _start_sources(self, nodes: Iterable[Node]) -> None:
        gates = {}
        for node in nodes if self._with_sources and not self._crew.stop_asked else ():
            gates[node.name] = Gate(is_open=True)
            self._start_source(node, gates[node.name])
        for gate in gates.values():  # so that they listen by the time the agent says it is ready
            gate.is_reached_within(FIRST_OPENS_WITHIN)

    def _await_opening(self, node: Node, gate: Gate) -> None:
        deadline = time.monotonic() + OPENS_WITHIN
        with blame(node.place):
            while not gate.is_reached_within(POLL_INTERVAL * 5):
                if self._crew.stop_asked or time.monotonic() > deadline:
                    raise Fatal("it is taking too long to open")
            if gate.error:
                raise gate.error

    def _stop_sources(self, nodes: Iterable[Node], successors: Iterable[Node]) -> None:
        stopping = {node.name: self.sources.pop(node.name) for node in nodes if node.name in self.sources}
        heirs = set(map(_role, successors))
        for name, (intake, _) in stopping.items():
            intake.has_successor = (name, type(intake.source)) in heirs
            intake.stop()
        join([thread for _, thread in stopping.values()], time.monotonic() + SOURCE_STOPS_WITHIN)
        for intake, _ in stopping.values():
            intake.dismissed = True

    def _is_at_work(self, node: Node) -> bool:
        return node.name in self.sources and self.sources[node.name].intake.source is node.component

    def _take_back(self, gates: list[Gate], coming: list[Node], stopped: list[Node]) -> None:
        for gate in gates:
            gate.decide(False)
        self._stop_sources([node for node in coming if self._is_at_work(node)], successors=stopped)
        if stopped:
            with suppress(WriteFailed):  # the disk failed in this very moment, and some events repeat
                self.call(self.ledger.commit_everything)
        for node in stopped:
            with suppress(Fatal):  # a closed source is opened again only if no other can be made
                node.component = renewed(node)
        self._start_sources(stopped)

    def _take_over(self, config: Config, coming: list[Node], kept: Collection[str]) -> None:
        """On the pipeline's thread, so that no event comes meanwhile."""
        heirs = set(map(_role, config.graph.of_kind("transform")))
        transforms = self.config.graph.of_kind("transform")
        self.pipeline.let_go([node.name for node in transforms if _role(node) not in heirs])
        self._refuse_orphans(config, patience=REMOVED_SINK_DRAINS_WITHIN)
        if self._removed_sinks(config) or any(node.kind == "transform" for node in coming):
            self.ledger.commit_everything()  # a transform loads what its predecessor saved
        self._adopt(config, kept)

    def _adopt(self, config: Config, kept: Collection[str] = ()) -> None:
        def arrange_sinks() -> None:
            for name in self.couriers.keys() - set(kept):  # before they can take an event of the new config
                self.couriers.pop(name).halt()
            self.ledger.arrange(sinks, config.settings.dead_letters_size)

        sinks = {name: n.component for name, n in config.graph.nodes.items() if isinstance(n.component, Sink)}
        self.pipeline.adopt(config.graph, arrange_sinks)
        self.config = config
        for name in config.graph.nodes:
            self.meters.of(name).weighs = config.settings.metrics is not None

    def _removed_sinks(self, config: Config) -> set[str]:
        return self.ledger.outlets.keys() - {node.name for node in config.graph.of_kind("sink")}

    def _refuse_orphans(self, config: Config, *, patience: float, only_stuck: bool = False) -> None:
        deadline = time.monotonic() + patience
        for name in sorted(self._removed_sinks(config)):
            outlet = self.ledger.outlets[name]
            if only_stuck and not any(lane.failing_since for lane in list(outlet.lanes.values())):
                continue
            while outlet.undelivered and time.monotonic() < deadline:
                time.sleep(POLL_INTERVAL)
            if count := outlet.undelivered:
                raise Fatal(
                    f'the spool holds {count} events for a sink "{name}", which is not in the config; '
                    f'keep a sink of that name until they are sent (of type "null", to drop them)'
                )


class Interrupted(Fatal):
    pass


def _role(node: Node) -> tuple[str, type]:
    """A component succeeds the one of its name and type."""
    return node.name, type(node.component)

"""Starts the threads of one run, watches over them, and stops them with nothing lost."""

import functools
import logging
import queue
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import NamedTuple

from logferry.components import Sink, Source
from logferry.config import Config
from logferry.engine.backlog import Backlog
from logferry.engine.component_context import ComponentContext
from logferry.engine.courier import Courier
from logferry.engine.failures import blame
from logferry.engine.intake import Intake
from logferry.engine.ledger import Ledger
from logferry.engine.pipeline import Pipeline
from logferry.engine.replay import Replay
from logferry.errors import Fatal, explain
from logferry.state import State, WriteFailed

log = logging.getLogger("logferry")

WATCH_INTERVAL = 1.0
DRAIN_INTERVAL = 0.01
ONCE_PATIENCE = 10.0
# Seconds from the start of a stop. systemd and Kubernetes allow at least 30.
SOURCES_STOP_BY, PIPELINE_STOPS_BY, DRAIN_FOR, SENDERS_STOP_BY = 4.0, 8.0, 2.0, 22.0


class Outcome(NamedTuple):
    ok: bool
    dead_letters: int


class Agent:
    def __init__(self, config: Config, *, once: bool = False, with_sources: bool = True) -> None:
        self._config, self._once, self._with_sources = config, once, with_sources
        # A SimpleQueue, since a signal handler may put to it.
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._stop_asked = self._failed = False

    def stop(self) -> None:
        """Safe in a signal handler, and from any thread."""
        self._stop_asked = True
        self._wake()

    def run(self) -> Outcome:
        """Until it is stopped or its sources have ended. Raises Fatal if it cannot start."""
        with closing(State(self._config.state_dir)) as state:
            self._start(state)
            try:
                self._watch()
            except Fatal as error:
                self._fail(error)
            finally:
                self._shut_down()
            return Outcome(not self._failed, self._ledger.letters_made)

    def _wake(self) -> None:
        self._wakeups.put(None)

    def _fail(self, error: BaseException) -> None:
        unexpected = error.__cause__ if isinstance(error, Fatal) else error
        log.error("%s", explain(error), exc_info=unexpected)
        self._failed = True

    def _spawn(
        self, name: str, job: Callable[[], None], *, blamed: bool = True, vital: bool = True
    ) -> threading.Thread:
        def guarded() -> None:
            try:
                (blame(name)(job) if blamed else job)()
            except BaseException as error:
                self._fail(error)
                self._stop_asked |= vital
            finally:
                self._running.discard(threading.current_thread())
                self._wake()

        # A daemon, so that a plugin that hangs cannot keep the process from ending.
        thread = threading.Thread(target=guarded, name=name, daemon=True)
        self._running.add(thread)
        thread.start()
        return thread

    def _spawn_sender(self, place: str, job: Callable[[], None]) -> None:
        self._senders.append(self._spawn(place, job))

    def _start(self, state: State) -> None:
        config, graph = self._config, self._config.graph
        sinks = {
            name: node.component for name, node in graph.nodes.items() if isinstance(node.component, Sink)
        }
        for (name, _), spool in state.spools().items():
            if name not in sinks:
                raise Fatal(
                    f'the spool holds {spool.events} events for a sink "{name}", which is not in the config; '
                    f'keep a sink of that name until they are sent (of type "null", to drop them)'
                )
        self._running: set[threading.Thread] = set()
        limits = {name: sink.spool_size for name, sink in sinks.items()}
        self._ledger = ledger = Ledger(state, limits, config.dead_letters_size)
        self._pipeline = pipeline = Pipeline(config, state, ledger)
        self._replay = Replay(graph, state, pipeline, ledger, self._wake)
        self._committer = self._spawn("state", ledger.commit_until_closed, blamed=False)
        self._transformer = self._spawn("pipeline", pipeline.run, blamed=False)
        self._senders: list[threading.Thread] = []
        for name, sink in sinks.items():
            spawn = functools.partial(self._spawn_sender, graph.nodes[name].place)
            spawn(
                Courier(
                    sink,
                    ComponentContext(graph.nodes[name], config, state),
                    ledger.outlets[name],
                    ledger,
                    spawn,
                ).run
            )
        self._intakes: dict[Intake, threading.Thread] = {}
        while not self._stop_asked and not pipeline.opened.wait(0.05):
            pass
        for node in graph.nodes.values():
            if isinstance(node.component, Source) and self._with_sources and not self._stop_asked:
                context = ComponentContext(node, config, state)
                intake = Intake(
                    node.component, context, graph.sinks_after(node.name), pipeline, ledger, once=self._once
                )
                # With --once, a source that fails does not cut the others short.
                self._intakes[intake] = self._spawn(node.place, intake.run, vital=not self._once)

    def _watch(self) -> None:
        steps_seen, moved_at = 0, time.monotonic()
        while not self._stop_asked:
            with suppress(WriteFailed):  # the ledger reports a disk that fails
                self._replay.advance()
            self._warn_of_full_stores()
            reading = [intake for intake, thread in self._intakes.items() if thread in self._running]
            if not reading and not self._replay.busy:
                self._drain()
                return
            blocked = not any(self._ledger.has_room(intake.sinks) for intake in reading)
            stuck = self._once and blocked and not any(map(self._is_sending, self._ledger.backlogs()))
            if not stuck or self._ledger.steps_made != steps_seen:
                steps_seen, moved_at = self._ledger.steps_made, time.monotonic()
            elif time.monotonic() - moved_at > 2 * WATCH_INTERVAL:
                self._give_up("the input could not all be read")
                return
            self._sleep(WATCH_INTERVAL)

    def _drain(self) -> None:
        """All input has been read."""
        self._pipeline.finish(input_ended=self._with_sources)
        interval = DRAIN_INTERVAL
        while not self._stop_asked and (
            self._transformer in self._running or any(map(self._is_sending, self._ledger.backlogs()))
        ):
            self._sleep(interval)
            interval = min(interval * 1.1, WATCH_INTERVAL)
        if not self._stop_asked and any(backlog.undelivered for backlog in self._ledger.backlogs()):
            self._give_up("not all events were delivered")

    def _is_sending(self, backlog: Backlog) -> bool:
        since = backlog.failing_since
        out_of_patience = self._once and since is not None and time.monotonic() - since > ONCE_PATIENCE
        return backlog.undelivered and not out_of_patience

    def _give_up(self, what: str) -> None:
        totals = {
            sink: sum(lane.events for lane in list(o.lanes.values()))
            for sink, o in self._ledger.outlets.items()
        }
        kept = [f"{count} for sinks.{sink}" for sink, count in totals.items() if count]
        self._fail(
            Fatal(f"{what}; the next run sends what was read" + f" (kept: {', '.join(kept)})" * bool(kept))
        )

    def _warn_of_full_stores(self) -> None:
        for backlog in self._ledger.backlogs():
            if backlog.outlet.spool_full and backlog.failing_since:
                log.warning(
                    "sinks.%s: the spool is full, so reading waits; raise spool_size to go on",
                    backlog.outlet.sink,
                )
        if self._ledger.letters_full:
            log.warning(
                "the dead letters are full, so reading waits; replay or purge them with "
                "`logferry dead-letters`, or raise dead_letters_size"
            )

    def _sleep(self, seconds: float) -> None:
        with suppress(queue.Empty):
            self._wakeups.get(timeout=seconds)

    def _shut_down(self) -> None:
        began = time.monotonic()
        for intake in self._intakes:
            intake.stop()
        _join(self._intakes.values(), began + SOURCES_STOP_BY)
        self._pipeline.finish()
        _join([self._transformer], began + PIPELINE_STOPS_BY)
        drained_by = time.monotonic() + DRAIN_FOR
        while time.monotonic() < drained_by and any(
            b.undelivered and not b.behind for b in self._ledger.backlogs()
        ):
            time.sleep(DRAIN_INTERVAL)
        self._ledger.halt()
        self._ledger.close()
        self._committer.join()
        try:
            # Once before the wait for requests in flight, in case a kill cuts that short.
            with suppress(WriteFailed):
                self._ledger.commit_everything()
            _join(self._senders, began + SENDERS_STOP_BY)
            self._ledger.commit_everything()
        except Fatal as error:
            self._fail(Fatal(f"{error}; what was not saved is read again at the next start"))


def _join(threads: Iterable[threading.Thread], deadline: float) -> None:
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
        if thread.is_alive():
            log.warning("%s is still busy, and is left behind", thread.name)

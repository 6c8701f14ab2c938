"""One run: starts its threads, watches over them, and stops them with nothing lost."""

import gc
import logging
import time
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from typing import NamedTuple

from logferry.api.errors import Fatal
from logferry.config import Config
from logferry.engine.delivery.sink_queue import Lane
from logferry.engine.graph.replay import Replay
from logferry.engine.runtime.threads import Threads, join
from logferry.engine.topology import Interrupted, Topology
from logferry.state import State, WriteFailed
from logferry_native.core.memory import give_back_freed_memory

log = logging.getLogger("logferry")

WATCH_INTERVAL = 1.0
DRAIN_INTERVAL = 0.01
ONCE_PATIENCE = 10.0
STUCK_AFTER = 300.0
TIDY_INTERVAL = 20.0
# Seconds from the start of a stop. systemd and Kubernetes allow at least 30.
SOURCES_STOP_BY, PIPELINE_STOPS_BY, DRAIN_FOR, SENDERS_STOP_BY = 4.0, 8.0, 2.0, 22.0


class Outcome(NamedTuple):
    ok: bool
    dead_letters: int


class Agent:
    topology: Topology
    """From the start of `run`."""

    def __init__(self, config: Config, *, once: bool = False, with_sources: bool = True) -> None:
        self.first_config, self.once, self._with_sources = config, once, with_sources
        self._crew = Threads()
        self._errands: deque[Callable[[], object]] = deque()
        self._watched_at = self._tidied_at = time.monotonic()
        self._may_have_garbage = False

    def stop(self) -> None:
        """Safe in a signal handler, and from any thread."""
        self._crew.stop_asked = True
        self._crew.wake()

    def ask(self, errand: Callable[[], object]) -> None:
        """Have the agent's own thread call it, as `topology.switch` needs. Safe where `stop` is."""
        self._errands.append(errand)
        self._crew.wake()

    @property
    def is_stuck(self) -> bool:
        """A transform or the disk has not answered for minutes. A sink that is down does not count."""
        oldest = min(self._watched_at, self.topology.pipeline.busy_since or self._watched_at)
        return time.monotonic() - oldest > STUCK_AFTER

    def run(self, attendance: AbstractContextManager[object] | None = None) -> Outcome:
        """Until it is stopped or its sources have ended. Raises Fatal if it cannot use its state.

        `attendance` is entered once the components have started, and left before they are stopped.
        """
        crew = self._crew
        with closing(State(self.first_config.state_dir)) as state:
            topology = self.topology = Topology(
                self.first_config, state, crew, once=self.once, with_sources=self._with_sources
            )
            self._ledger = topology.ledger
            self._replay = Replay(state, topology.pipeline, topology.ledger, crew.wake)
            log.addHandler(topology.meters)
            self._committer = crew.spawn("state", topology.ledger.commit_until_closed, blamed=False)
            self._transformer = crew.spawn("pipeline", topology.pipeline.run, blamed=False)
            try:
                with suppress(Interrupted):
                    topology.start()
                    self._watched_at = time.monotonic()
                    with attendance or nullcontext():
                        self._watch()
            except Fatal as error:
                crew.fail(error)
            finally:
                self._shut_down()
                log.removeHandler(topology.meters)
            return Outcome(not crew.failed, self._ledger.letters_made.total())

    def _watch(self) -> None:
        steps_seen, moved_at = 0, time.monotonic()
        while not self._crew.stop_asked:
            if self._errands:
                self._errands.popleft()()
                self._may_have_garbage = True
                continue
            with suppress(WriteFailed):  # the ledger reports a disk that fails
                self._replay.advance()
            self._warn_of_full_stores()
            reading = [
                name for name, (_, thread) in self.topology.sources.items() if thread in self._crew.running
            ]
            if not reading and not self._replay.busy:
                if self._drain():
                    return
                continue
            blocked = not any(map(self.topology.pipeline.has_room_after, reading))
            stuck = self.once and blocked and not any(map(self._is_sending, self._ledger.backlogs()))
            if not stuck or self._ledger.steps_made != steps_seen:
                steps_seen, moved_at = self._ledger.steps_made, time.monotonic()
            elif time.monotonic() - moved_at > 2 * WATCH_INTERVAL:
                self._give_up("the input could not all be read")
                return
            self._sleep(WATCH_INTERVAL)
            self._tidy_memory()

    def _tidy_memory(self) -> None:
        # What a reload replaced is in reference cycles, and Python cannot see how large a table in one is.
        if self._may_have_garbage:
            gc.collect()
        if self._may_have_garbage or time.monotonic() - self._tidied_at > TIDY_INTERVAL:
            give_back_freed_memory()
            self._may_have_garbage, self._tidied_at = False, time.monotonic()

    def _drain(self) -> bool:
        """All input has been read. False if an errand came first."""
        self.topology.call(self.topology.pipeline.end_input if self._with_sources else lambda: None)
        interval = DRAIN_INTERVAL
        while not self._crew.stop_asked and any(map(self._is_sending, self._ledger.backlogs())):
            if self._errands:
                return False
            self._sleep(interval)
            interval = min(interval * 1.1, WATCH_INTERVAL)
        if not self._crew.stop_asked and any(backlog.undelivered for backlog in self._ledger.backlogs()):
            self._give_up("not all events were delivered")
        return True

    def _is_sending(self, backlog: Lane) -> bool:
        since = backlog.failing_since
        out_of_patience = self.once and since is not None and time.monotonic() - since > ONCE_PATIENCE
        return backlog.undelivered and not out_of_patience

    def _give_up(self, what: str) -> None:
        kept = [
            f"{o.undelivered} for sinks.{sink}" for sink, o in self._ledger.outlets.items() if o.undelivered
        ]
        self._crew.fail(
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
        self._crew.sleep(seconds)
        self._watched_at = time.monotonic()

    def _shut_down(self) -> None:
        began, topology = time.monotonic(), self.topology
        for intake, _ in topology.sources.values():
            intake.stop()
        join([thread for _, thread in topology.sources.values()], began + SOURCES_STOP_BY)
        topology.close_handover()
        topology.pipeline.finish()
        join([self._transformer], began + PIPELINE_STOPS_BY)
        drained_by = time.monotonic() + DRAIN_FOR
        while time.monotonic() < drained_by and any(
            b.undelivered and not b.behind for b in self._ledger.backlogs()
        ):
            time.sleep(DRAIN_INTERVAL)
        for courier in topology.couriers.values():
            courier.halt()
        self._ledger.close()
        self._committer.join()
        try:
            # Once before the wait for requests in flight, in case a kill cuts that short.
            with suppress(WriteFailed):
                self._ledger.commit_everything()
            join(topology.senders, began + SENDERS_STOP_BY)
            self._ledger.commit_everything()
        except Fatal as error:
            self._crew.fail(Fatal(f"{error}; what was not saved is read again at the next start"))

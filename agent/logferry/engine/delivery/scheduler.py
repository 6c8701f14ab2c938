"""Gives each lane of a sink its turns. A lane that waits holds no thread."""

import functools
import math
import time
from collections.abc import Callable
from contextlib import closing

from msgspec import Struct

from logferry.api.components import Sink
from logferry.api.context import Context
from logferry.config import Node
from logferry.engine.commit.commit_log import CommitLog
from logferry.engine.delivery.dispatch import Dispatcher, MissingDestinations, has_lanes
from logferry.engine.delivery.sender import Sender
from logferry.engine.delivery.sink_queue import Lane, SinkQueue
from logferry.engine.runtime.threads import Gate

MOST_THREADS = 16
# Routing cuts a batch into small parts, and a request costs as much as a thousand events.
GATHER_FOR = 0.1


class Turn(Struct):
    sender: Sender
    due: float = 0.0
    early_for_events: bool = True


class LaneScheduler:
    def __init__(
        self, node: Node, context: Context, ledger: CommitLog, spawn: Callable[[Callable[[], None]], object]
    ) -> None:
        assert isinstance(node.component, Sink)
        self._node, self._sink, self._context = node, node.component, context
        self._ledger, self._spawn = ledger, spawn
        self._whereabouts = MissingDestinations()
        self._turns: dict[Lane, Turn] = {}
        self._threads, self._busy, self._busy_failing = 1, 0, 0
        self._outlet: SinkQueue | None = None
        self._followed: dict[int, Lane] | None = None
        self._halted = False

    def run(self, gate: Gate) -> None:
        with closing(Dispatcher(self._node, self._context, self._whereabouts)) as dispatcher:
            if not gate.pass_after(dispatcher.open):
                return
            with self._ledger.room:
                if self._halted:
                    return
                outlet = self._outlet = self._ledger.outlets[self._node.name]
            while backlog := self._next_lane(outlet):
                turn, failing = self._turns[backlog], backlog.failing_since is not None
                seconds, turn.early_for_events = turn.sender.take_turn(dispatcher)
                with outlet.work:
                    turn.due, backlog.taken = time.monotonic() + seconds, None
                    self._turns[backlog] = self._turns.pop(backlog)  # to the back of the line
                    self._busy, self._busy_failing = self._busy - 1, self._busy_failing - failing
                    if self._halted:  # a successor may be waiting for the lane
                        outlet.work.notify_all()

    def halt(self) -> None:
        """Start no new request. Those in flight are seen to their end."""
        with self._ledger.room:
            self._halted = True
            if self._outlet:
                self._outlet.work.notify_all()

    def _next_lane(self, outlet: SinkQueue) -> Lane | None:
        with outlet.work:
            while not self._halted:
                self._follow_lanes(outlet.lanes)
                now, soonest = time.monotonic(), math.inf
                may_gather = len(self._turns) > 1 and self._sink.is_routed
                may_gather &= outlet.queued_memory < outlet.memory_limit * 3 // 4
                for backlog, turn in self._turns.items():
                    # Destinations that hang must leave threads for those that work.
                    if backlog.taken or (
                        backlog.failing_since is not None and self._busy_failing >= MOST_THREADS // 2
                    ):
                        continue
                    due = 0.0 if turn.early_for_events and backlog.has_more else turn.due
                    if may_gather and backlog.in_memory and not (backlog.on_disk or backlog.held):
                        due = max(due, backlog.in_memory[0].made_at + GATHER_FOR)
                    if due <= now:
                        self._take(backlog)
                        return backlog
                    soonest = min(soonest, due)
                outlet.work.wait(None if soonest == math.inf else soonest - now)
        return None

    def _follow_lanes(self, lanes: dict[int, Lane]) -> None:
        if lanes is self._followed and len(lanes) == len(self._turns):  # one dict only ever grows
            return
        for backlog in lanes.values():
            if backlog not in self._turns and not backlog.taken:
                self._turns[backlog] = Turn(Sender(self._sink, self._context.log, backlog, self._ledger))
        if len(self._turns) > len(lanes):
            self._turns = {b: turn for b, turn in self._turns.items() if b.taken or lanes.get(b.key) is b}
        self._followed = lanes if self._turns.keys() == set(lanes.values()) else None

    def _take(self, backlog: Lane) -> None:
        backlog.taken = time.monotonic()
        self._busy += 1
        self._busy_failing += backlog.failing_since is not None
        if not has_lanes(self._sink):
            return
        backlog.outlet.work.notify()  # another thread looks after the other lanes meanwhile
        if self._busy == self._threads < MOST_THREADS:
            self._threads += 1
            self._spawn(functools.partial(self.run, Gate(is_open=True)))

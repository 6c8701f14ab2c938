"""Gives each lane of a sink its turns. A lane that waits holds no thread."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from logferry.components import Sink
from logferry.context import Context
from logferry.engine.backlog import Backlog, Outlet
from logferry.engine.dispatch import Dispatcher, Whereabouts
from logferry.engine.ledger import Ledger
from logferry.engine.sender import Sender

MOST_THREADS = 16


@dataclass
class Turn:
    sender: Sender
    due: float = 0.0
    early_for_events: bool = True
    taken: bool = False


class Courier:
    def __init__(
        self,
        sink: Sink,
        context: Context,
        outlet: Outlet,
        ledger: Ledger,
        spawn: Callable[[Callable[[], None]], object],
    ) -> None:
        self._sink, self._context, self._outlet, self._ledger, self._spawn = (
            sink,
            context,
            outlet,
            ledger,
            spawn,
        )
        self._whereabouts = Whereabouts()
        self._turns: dict[Backlog, Turn] = {}
        self._threads, self._busy, self._busy_failing = 1, 0, 0

    def run(self) -> None:
        with closing(Dispatcher(self._sink, self._context, self._whereabouts)) as dispatcher:
            dispatcher.open()
            while backlog := self._next_lane():
                turn, failing = self._turns[backlog], backlog.failing_since is not None
                seconds, turn.early_for_events = turn.sender.take_turn(dispatcher)
                with self._outlet.work:
                    turn.due, turn.taken = time.monotonic() + seconds, False
                    self._turns[backlog] = self._turns.pop(backlog)  # to the back of the line
                    self._busy, self._busy_failing = self._busy - 1, self._busy_failing - failing

    def _next_lane(self) -> Backlog | None:
        with self._outlet.work:
            while not self._ledger.halted:
                self._follow_lanes()
                now, soonest = time.monotonic(), math.inf
                for backlog, turn in self._turns.items():
                    # Destinations that hang must leave threads for those that work.
                    if turn.taken or (
                        backlog.failing_since is not None and self._busy_failing >= MOST_THREADS // 2
                    ):
                        continue
                    if turn.due <= now or (turn.early_for_events and backlog.has_more):
                        self._take(backlog)
                        return backlog
                    soonest = min(soonest, turn.due)
                self._outlet.work.wait(None if soonest == math.inf else soonest - now)
        return None

    def _follow_lanes(self) -> None:
        lanes = self._outlet.lanes
        for backlog in lanes.values():
            if backlog not in self._turns:
                self._turns[backlog] = Turn(Sender(self._sink, self._context.log, backlog, self._ledger))
        if len(self._turns) > len(lanes):
            self._turns = {b: turn for b, turn in self._turns.items() if turn.taken or lanes.get(b.key) is b}

    def _take(self, backlog: Backlog) -> None:
        self._turns[backlog].taken = True
        self._busy += 1
        self._busy_failing += backlog.failing_since is not None
        if not self._sink.is_routed:
            return
        self._outlet.work.notify()  # another thread looks after the other lanes meanwhile
        if self._busy == self._threads < MOST_THREADS:
            self._threads += 1
            self._spawn(self.run)

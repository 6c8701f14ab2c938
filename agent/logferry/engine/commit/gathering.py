"""Joins a worker's steps into one, while routing cuts their batches into many small parts.

A chunk and a request cost as much CPU as hundreds of events. So the events of several steps are copied into
one batch for each lane, and the commit log gets them as if the source had read them all at once.
"""

import functools
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from logferry.engine.commit.commit_log import CommitLog
from logferry.engine.commit.step import Step
from logferry.engine.delivery.lane import EventsByLane, Route
from logferry.engine.delivery.lane_table import overflows
from logferry.engine.delivery.limits import LINGER
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry_native.events.combine import BatchBuilder

# Events are gathered for a sink with this many lanes, if each gets less of a batch than this on average.
MANY_LANES, SMALL_PART = 8, 64 << 10
# Other sinks of the same step wait too, but only for batches of this size, which mean a backlog.
BACKLOG_SIZE = 256 << 10
# While such batches keep coming, each prolongs the wait, to this many seconds in all.
MAX_BACKLOG_WAIT = 0.3
MAX_SAVED_SIZE = 1 << 20

Deliveries = Mapping[str, EventsByLane]


class GatheredEvents:
    """One sink's events. They count against its queue's memory until `release`."""

    def __init__(self, queue: SinkQueue) -> None:
        self._queue, self._memory, self._size = queue, 0, 0
        self._builders: dict[int, BatchBuilder] = {}
        self._routes: dict[int, Route | None] = {}

    def add(self, events_by_lane: EventsByLane, size: int) -> None:
        builders, routes, memory = self._builders, self._routes, 0
        for key, (events, route) in events_by_lane.items():
            if key not in builders:
                builders[key], routes[key] = BatchBuilder(), route
            elif routes[key] != route:
                routes[key] = None
            memory += builders[key].add(events)
        self._memory += memory
        self._size += size
        self._queue.add_gathered_memory(memory)

    @property
    def is_full(self) -> bool:
        return overflows(self._builders) or not self._queue.room.may_gather(self._size)

    def finish(self) -> EventsByLane:
        return {key: (builder.finish(), self._routes[key]) for key, builder in self._builders.items()}

    def release(self) -> None:
        self._queue.add_gathered_memory(-self._memory)


class Gatherer:
    """Stands between a worker and the commit log. Any thread may flush it."""

    def __init__(self, commit_log: CommitLog, spawn: Callable[[Callable[[], None]], object]) -> None:
        self._commit_log, self._spawn = commit_log, spawn
        self._lock = threading.Condition()
        self._step: Step | None = None
        self._events: dict[str, GatheredEvents] = {}
        self._due_at = self._latest_due_at = 0.0
        self._error: BaseException | None = None
        self.batches_given: Counter[str] = Counter()
        """By sink. Batches that are gathered count as one."""

    def add(self, step: Step, deliveries: Deliveries, *, may_wait: bool) -> None:
        """Pass a step on to the commit log. With `may_wait`, that can be a moment later."""
        step.touches.update(deliveries)
        may_wait = may_wait and not (step.replayed or step.dead_letters)
        with self._lock:
            if self._error:
                raise self._error
            if may_wait and self._step and self._step.touches.isdisjoint(step.touches):
                self._pass_on(step, deliveries)  # a joint commit would let one hold up the other
            elif may_wait and self._is_worth_gathering(deliveries):
                with self._dropping_all_on_error():
                    self._gather(step, deliveries)
            else:
                self.flush()
                self._pass_on(step, deliveries)

    def flush(self) -> None:
        with self._lock:
            if not self._step:
                return
            with self._dropping_all_on_error():
                self.batches_given.update(self._events.keys())
                deliveries = {sink: events.finish() for sink, events in self._events.items()}
                self._commit_log.add(self._step, deliveries, has_lingered=True)
            for events in self._events.values():
                events.release()
            self._step, self._events = None, {}
            self._lock.notify_all()

    @contextmanager
    def _dropping_all_on_error(self) -> Iterator[None]:
        """Events may be missing after an error, so neither this step's positions nor later ones may pass."""
        try:
            yield
        except BaseException as error:
            self._step, self._events, self._error = None, {}, error
            self._lock.notify_all()
            raise

    def _flush_when_due(self, step: Step) -> None:
        with self._lock:
            while self._step is step:
                if (left := self._due_at - time.monotonic()) > 0:
                    self._lock.wait(left)
                else:
                    self.flush()

    def _is_worth_gathering(self, deliveries: Deliveries) -> bool:
        if not deliveries:  # a step with no events need not end the wait of those before it
            return self._step is not None
        if any(map(overflows, deliveries.values())):  # a batch for each part would be mostly overhead
            return False
        queues = self._commit_log.queues
        sizes = {
            sink: _size_of(lanes)
            for sink, lanes in deliveries.items()
            if queues[sink].limits.is_routed and max(len(lanes), len(queues[sink].table.by_key)) >= MANY_LANES
        }
        return any(
            size < SMALL_PART * len(deliveries[sink])
            and (len(sizes) == len(deliveries) or size >= BACKLOG_SIZE)
            for sink, size in sizes.items()
        )

    def _gather(self, step: Step, deliveries: Deliveries) -> None:
        now = time.monotonic()
        if self._step:
            self._step.absorb(step)
        else:
            # The worker cannot keep this time, since its next call of a transform may take long.
            self._step, self._due_at, self._latest_due_at = step, now + LINGER, now + MAX_BACKLOG_WAIT
            self._spawn(functools.partial(self._flush_when_due, step))
        for sink, lanes in deliveries.items():
            if sink not in self._events:
                self._events[sink] = GatheredEvents(self._commit_log.queues[sink])
            self._events[sink].add(lanes, size := _size_of(lanes))
            if size >= BACKLOG_SIZE:
                self._due_at = max(self._due_at, min(now + LINGER, self._latest_due_at))
        if self._step.saved_size > MAX_SAVED_SIZE or any(events.is_full for events in self._events.values()):
            self.flush()

    def _pass_on(self, step: Step, deliveries: Deliveries) -> None:
        self.batches_given.update(deliveries.keys())
        self._commit_log.add(step, {sink: _detached(lanes) for sink, lanes in deliveries.items()})


def _size_of(lanes: EventsByLane) -> int:
    return sum([events.size for events, _ in lanes.values()])


def _detached(lanes: EventsByLane) -> EventsByLane:
    """Copies of a batch's parts, so that one slow destination does not keep the whole batch in memory."""
    if len(lanes) == 1 or overflows(lanes):
        return lanes
    return {key: (events.compact(), route) for key, (events, route) in lanes.items()}

"""Shares a sink's threads among its lanes. A lane that waits to retry holds no thread."""

import functools
import math
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing

from msgspec import Struct, field

from logferry.api.components import Sink
from logferry.api.context import Context
from logferry.api.object_sink import ObjectSink
from logferry.config import Node
from logferry.engine.delivery.dispatch import Dispatcher, MissingDestinations, has_many_lanes
from logferry.engine.delivery.lane import Lane
from logferry.engine.delivery.limits import LINGER, MAX_THREADS, MEMORY_FOR_ALL_SINKS
from logferry.engine.delivery.moves import FOR_EVENTS, Wait
from logferry.engine.delivery.object_sender import ObjectSender
from logferry.engine.delivery.sender import Sender
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry.engine.runtime.threads import Gate

# Each upload of an object holds megabytes.
MAX_UPLOADS = 4
# A `batch_size` above the default is waited for while a backlog is being read, for this many seconds at most.
MAX_BULK_WAIT, BULK_SIZE = 2.0, 256 << 10


class Schedule(Struct):
    """When a lane's sender next gets a turn, which is one request at most."""

    sender: Sender | ObjectSender | None = None
    wait: Wait = field(default_factory=lambda: FOR_EVENTS)
    turn_began_at: float = -math.inf
    resets: int = 0
    """The lane's `resets` when the sender was made."""
    oldest_at: float | None = None
    """When the lane's oldest event was queued, on the monotonic clock, if that is known."""


class LaneScheduler:
    def __init__(
        self,
        node: Node,
        context: Context,
        find_queue: Callable[[], SinkQueue | None],
        spawn: Callable[[Callable[[], None]], object],
    ) -> None:
        """During a reload, a new sink's queue exists only after its gate opens: hence `find_queue`."""
        assert isinstance(node.component, Sink)
        self._node, self._sink, self.context = node, node.component, context
        self._find_queue, self._spawn = find_queue, spawn
        self._missing = MissingDestinations()
        self._lock = threading.Lock()
        self._schedules: dict[Lane, Schedule] = {}
        self._synced_with: Mapping[int, Lane] | None = None
        self._threads, self._busy, self._busy_failing = 1, 0, 0
        self._max_threads = MAX_UPLOADS if isinstance(self._sink, ObjectSink) else MAX_THREADS
        self._halted = False

    def run(self, gate: Gate) -> None:
        """The body of each of the sink's threads."""
        with closing(Dispatcher(self._node, self.context, self._missing)) as dispatcher:
            if not gate.pass_after(dispatcher.open) or not (queue := self._find_queue()):
                return
            choose = functools.partial(self._choose, queue)
            while lane := queue.table.claim(choose):
                schedule, was_failing = self._schedules[lane], lane.failing_since is not None
                if schedule.sender is None or schedule.resets != lane.resets:
                    schedule.sender = self._new_sender(lane, queue)
                schedule.resets, schedule.turn_began_at = lane.resets, time.monotonic()
                schedule.wait, schedule.oldest_at = schedule.sender.take_turn(dispatcher), None
                with self._lock:
                    self._schedules[lane] = self._schedules.pop(lane)  # round robin: it goes last
                    self._busy -= 1
                    if was_failing:
                        self._busy_failing -= 1
                queue.table.release(lane)
                if self._halted:  # the sink that replaces this one may be waiting for the lane
                    queue.table.wake_claimers()

    def halt(self) -> None:
        """Start no new request. Those in flight are allowed to finish."""
        self._halted = True
        if queue := self._find_queue():
            queue.table.wake_claimers()

    def _new_sender(self, lane: Lane, queue: SinkQueue) -> Sender | ObjectSender:
        if isinstance(self._sink, ObjectSink):
            return ObjectSender(self._sink, self.context.log, lane, queue, lambda: self._halted)
        return Sender(self._sink, self.context.log, lane, queue)

    def _choose(self, queue: SinkQueue, lanes: Mapping[int, Lane]) -> Lane | float | None:
        """The first lane that is due, or else the seconds until one is. None ends the thread."""
        if self._halted:
            return None
        with self._lock:
            self._sync_schedules(lanes)
            now, soonest = time.monotonic(), math.inf
            may_linger = len(self._schedules) > 1 and queue.limits.is_routed and queue.room.has_spare_memory
            for lane, schedule in self._schedules.items():
                if not lane.undelivered or lane.claimed_at or lane.is_wanted:
                    continue
                # Failing destinations may hang, so they get half of the threads at most.
                if lane.failing_since is not None and self._busy_failing >= self._max_threads // 2:
                    continue
                due = self._due(queue, lane, schedule, now, may_linger)
                if due <= now:
                    self._count_busy_thread(lane)
                    return lane
                soonest = min(soonest, due)
            return soonest - now

    def _due(self, queue: SinkQueue, lane: Lane, schedule: Schedule, now: float, may_linger: bool) -> float:
        sender, wait = schedule.sender, schedule.wait
        if sender and sender.has_trouble and schedule.resets == lane.resets:
            has_news = wait.ends_for_new_events and lane.added_at >= schedule.turn_began_at
            return 0.0 if has_news else wait.until
        sink, size = self._sink, lane.waiting_size
        may_linger = may_linger and not (lane.on_disk or lane.has_lingered)
        is_bulk = sink.batch_size > MEMORY_FOR_ALL_SINKS and size >= BULK_SIZE
        is_full = size >= sink.batch_size or lane.waiting >= (sink.batch_events or math.inf)
        if not (sink.batch_wait or may_linger or is_bulk) or is_full or queue.room.is_spool_full:
            return 0.0
        if schedule.oldest_at is None:
            age = lane.age
            schedule.oldest_at = now - age if age >= 0 else -math.inf  # the clock was set back
        if schedule.oldest_at <= queue.flushed_at:
            return 0.0
        due = schedule.oldest_at + max(sink.batch_wait, LINGER if may_linger else 0)
        return max(due, min(lane.added_at + LINGER, schedule.oldest_at + MAX_BULK_WAIT)) if is_bulk else due

    def _sync_schedules(self, lanes: Mapping[int, Lane]) -> None:
        # The queue makes a new dict when it drops lanes, so the same dict at the same length is unchanged.
        if lanes is self._synced_with and len(lanes) == len(self._schedules):
            return
        for lane in lanes.values():
            if lane not in self._schedules and not lane.claimed_at:
                self._schedules[lane] = Schedule()
        if len(self._schedules) > len(lanes):
            self._schedules = {
                lane: schedule
                for lane, schedule in self._schedules.items()
                if lane.claimed_at or lanes.get(lane.key) is lane
            }
        self._synced_with = lanes if self._schedules.keys() == set(lanes.values()) else None

    def _count_busy_thread(self, lane: Lane) -> None:
        """Also start another thread if none is left idle for the other lanes."""
        self._busy += 1
        if lane.failing_since is not None:
            self._busy_failing += 1
        if self._busy == self._threads < self._max_threads and has_many_lanes(self._sink):
            self._threads += 1
            self._spawn(functools.partial(self.run, Gate(is_open=True)))

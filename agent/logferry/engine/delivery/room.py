"""What a sink's queue takes of memory and of its spool, and whether it may take more."""

import math
import threading
import time
from collections.abc import Collection, Iterable

from logferry.engine.delivery.lane import ALL_LOGS, Lane
from logferry.engine.delivery.lane_table import LaneTable
from logferry.engine.delivery.limits import MAX_THREADS, MEMORY_PER_LANE, QueueLimits

DROP_AFTER = 3.0
# A full spool takes this much more of events that may get through, and as much again from live logs.
SPOOL_OVERDRAFT = 32 << 20
# A log with less than this waiting, and less than a quarter of the spool, has no backlog.
LIVE_SIZE = 256 << 10


class Room:
    """Any thread may ask it. Its queue keeps the figures up to date, under the lock that they share."""

    def __init__(self, lanes: LaneTable, lock: "threading.RLock") -> None:
        self._lanes, self._lock, self.limits = lanes, lock, QueueLimits()
        self.spool_size = self.uncommitted_size = self.uncommitted_memory = 0
        self.untaken_memory = 0
        """Memory of the chunks that are neither spooled nor held."""
        self.gathered_memory = 0
        """Memory of the events that a worker has gathered, and not added yet."""
        self.lanes_on_disk = 0
        """As of the last commit. They get half the memory, since their requests are loaded besides."""
        self.all_parked = self._has_refused = False
        self._full_since = self._last_full_at = -math.inf

    @property
    def memory_limit(self) -> int:
        limits = self.limits
        lanes = max(0, len(self._lanes.by_key) - self.lanes_on_disk // 2) if limits.is_routed else 0
        return limits.memory + MEMORY_PER_LANE * lanes

    @property
    def is_memory_full(self) -> bool:
        return self.uncommitted_memory + self.gathered_memory >= self.memory_limit

    @property
    def has_spare_memory(self) -> bool:
        """Events can wait for a larger request without holding back the sources."""
        return self.untaken_memory < self.memory_limit * 3 // 4

    def may_gather(self, size: int) -> bool:
        """Whether gathered events of this size can wait for more."""
        return self.gathered_memory < self.memory_limit * 7 // 8 and self._spool_has_room(-size)

    def request_share(self, lane: Lane) -> float:
        """How large the lane's next request should be, as the lanes with a backlog share `in_flight`."""
        least = self.limits.in_flight / MAX_THREADS
        if lane.waiting_size <= least:
            return least
        with self._lock:
            lanes = self._lanes.by_key.values()
            with_backlog = sum(each.waiting_size > least or each.held_memory > least for each in lanes)
        return max(self.limits.in_flight / max(with_backlog, 1), least)

    @property
    def is_spool_full(self) -> bool:
        return not self._spool_has_room(0)

    @property
    def left_in_spool(self) -> int:
        """The disk space that the spool may still take."""
        with self._lock:
            return max(self.limits.spool - self.spool_size, self.uncommitted_size)

    def is_dropping(self) -> bool:
        """Call it when the spool is full. A sink that works first gets a moment to catch up with a burst."""
        if not self.limits.drops_when_full:
            return False
        with self._lock:
            now = time.monotonic()
            if now - self._last_full_at > DROP_AFTER:
                self._full_since = now
            self._last_full_at = now
            return now - self._full_since >= DROP_AFTER or bool(self._lanes.failing)

    def takes_more(self, logs: Collection[int] | None = None) -> bool:
        """Whether the queue can take more events: any, or those of these logs."""
        if self._takes_more(logs):
            return True
        self._has_refused = True
        return self._takes_more(logs)  # room that came just now was not announced

    def take_wake_up(self) -> bool:
        """True, once, if a source was refused and there may be room now.

        Waking the sources after every request would be much of its cost.
        """
        if not self._has_refused or self.is_memory_full:
            return False
        self._has_refused = False
        return True

    def _takes_more(self, logs: Collection[int] | None) -> bool:
        if self.is_memory_full:
            return False
        if self._spool_has_room(0) or self.is_dropping():
            return True
        with self._lock:
            return self._needs_other_events() or (logs is not None and self._are_live(logs))

    def _spool_has_room(self, overdraft: int) -> bool:
        # Events in memory count too, so that the commit that spools them always has room.
        with self._lock:
            return self.spool_size + self.uncommitted_size < self.limits.spool + overdraft

    def _needs_other_events(self) -> bool:
        """Only new events can show whether parked ones are at fault, or whether another destination works."""
        may_find_others = self.limits.is_routed and bool(self._lanes.failing)
        return (self.all_parked or may_find_others) and self._spool_has_room(SPOOL_OVERDRAFT)

    def _are_live(self, logs: Iterable[int]) -> bool:
        """Whether these logs' events could pass the backlog of others."""
        lanes, live_size = self._lanes.by_key.values(), min(LIVE_SIZE, self.limits.spool // 4)
        is_down = not self.limits.is_routed and any(lane.is_unavailable for lane in lanes)
        if (
            is_down
            or any(ALL_LOGS in lane.logs for lane in lanes)
            or not self._spool_has_room(2 * SPOOL_OVERDRAFT)
        ):
            return False
        return all(
            lane.logs[log].waiting_size < live_size for log in logs for lane in lanes if log in lane.logs
        )

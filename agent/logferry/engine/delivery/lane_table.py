"""A sink's lanes: which one a destination gets, and which thread may send from it."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sized

from logferry.engine.delivery.lane import SHARED_LANE, EventsByLane, Lane, Route
from logferry_native.events.batch import Batch
from logferry_native.events.combine import BatchBuilder

MAX_LANES = 256


def overflows(parts: Sized) -> bool:
    """Whether a batch has more parts than there can be lanes. `assign` then makes the copies of them."""
    return len(parts) > MAX_LANES


class LaneTable:
    """Any thread may call it. It shares its queue's lock."""

    def __init__(self, sink: str, lock: "threading.RLock") -> None:
        self._sink, self._lock, self._lane_ready = sink, lock, threading.Condition(lock)
        self.by_key: dict[int, Lane] = {}
        """Iterate over it only with the lock held."""
        self.failing: set[Lane] = set()
        """Those that have a `failing_since`."""

    def assign(self, events_by_lane: EventsByLane) -> Iterator[tuple[Lane, Batch, Route | None]]:
        """Give each part its lane. Call it with the lock held, and queue each part before taking the next.

        The parts that get no lane of their own become one, or thousands of destinations would mean a chunk,
        and a row in the spool, for nearly every event.
        """
        is_overflowing = overflows(events_by_lane)
        overflow: BatchBuilder | None = None
        for key, (events, route) in events_by_lane.items():
            if key in self.by_key or (overflow is None and self.lane_for(key).key == key):
                yield self.by_key[key], events.compact() if is_overflowing else events, route
            else:
                overflow = overflow or BatchBuilder()
                overflow.add(events)
        if overflow is not None:
            yield self.own_lane(SHARED_LANE), overflow.finish(), None

    def lane_for(self, key: int) -> Lane:
        """The lane for a destination's new events. Call it with the lock held."""
        if key not in self.by_key and key != SHARED_LANE:
            shared = self.by_key.get(SHARED_LANE)
            # This destination may have events in the shared lane, and a new lane would overtake them.
            if shared and shared.undelivered and shared.has_overflow:
                return shared
            if len(self.by_key) >= MAX_LANES:
                self.by_key = {
                    other: lane for other, lane in self.by_key.items() if lane.undelivered or lane.spool_size
                }
            if len(self.by_key) >= MAX_LANES:
                shared = self.own_lane(SHARED_LANE)
                shared.has_overflow = True
                return shared
        return self.own_lane(key)

    def own_lane(self, key: int) -> Lane:
        """The lane with this key, however many there are. Call it with the lock held."""
        if key not in self.by_key:
            self.by_key[key] = Lane(self._sink, key)
        return self.by_key[key]

    def claim(self, choose: Callable[[Mapping[int, Lane]], Lane | float | None]) -> Lane | None:
        """Wait until `choose` returns a lane, and reserve that for the calling thread.

        `choose` runs under the lock. It may also return the seconds to wait, or None to give up.
        """
        with self._lock:
            while (choice := choose(self.by_key)) is not None:
                if isinstance(choice, Lane):
                    choice.claimed_at = time.monotonic()
                    self._lane_ready.notify()  # an idle thread takes over the wait for the other lanes
                    return choice
                self._lane_ready.wait(None if choice == math.inf else choice)
        return None

    def release(self, lane: Lane) -> None:
        with self._lock:
            lane.claimed_at = None

    def wake_one_claimer(self) -> None:
        with self._lock:
            self._lane_ready.notify()

    def wake_claimers(self) -> None:
        with self._lock:
            self._lane_ready.notify_all()

"""Takes events out of a queue without sending them: when its spool is full, or when an operator asks."""

import logging
import math
import time
from collections.abc import Callable

from logferry.api.components import MAIN
from logferry.engine.delivery.lane import Lane
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry.state import DeadLetter

# A destination must have failed for this many seconds before its events make way for others.
DEAD_AFTER = 5.0
# Room is made in steps of this part of the spool, so that not every commit has to make some.
STEP = 1 / 16
# Full dead letters pause every source, so a dead destination may fill only this part of them.
DEAD_LETTERS_SHARE = 1 / 2
MAX_UNCOMMITTED_DEAD_LETTERS = 6 << 20
# Events become dead letters in parts of about this size, so that those limits are not far exceeded.
PART_SIZE = 64 << 10
POLL_INTERVAL = 0.02


def must_make_room(queue: SinkQueue) -> bool:
    return _excess(queue) > 0 if queue.limits.drops_when_full else _dead_lane(queue) is not None


def make_room(queue: SinkQueue) -> None:
    """Call it just after a commit, when the spool's size is exact, and from one thread only."""
    if queue.limits.drops_when_full:
        if (excess := _excess(queue)) > 0:
            _drop_oldest(queue, excess + int(queue.limits.spool * STEP))
    elif lane := _dead_lane(queue):
        excess = queue.room.spool_size + queue.room.uncommitted_size - int(queue.limits.spool * (1 - STEP))
        reason = f"its destination filled the spool while others worked: {lane.last_error}"

        def may_go_on() -> bool:
            return _may_evict(queue) and queue.uncommitted_dead_letters_size < MAX_UNCOMMITTED_DEAD_LETTERS

        _evict(queue, lane, _events_in(lane, excess), reason, may_go_on)
        _log_of(queue).warning(
            "one destination has filled the spool, so its oldest events go to the dead letters (%s); "
            "replay them when it is back, or raise spool_size",
            lane.last_error,
        )


def do_without_spool(queue: SinkQueue) -> None:
    """Call it when a commit could not write to the spool."""
    queue.flush()
    if queue.limits.drops_when_full and queue.room.uncommitted_size and queue.failure():
        queue.drop_unspooled()
        _log_of(queue).warning(
            'new events cannot be spooled, so they are dropped, as when_full = "drop" asks'
        )


def move_to_dead_letters(queue: SinkQueue, reason: str, timeout: float, limit: int | None = None) -> int:
    """Move the oldest `limit` events, or all, while there is time and the dead letters have room.

    A request that is in flight is waited for. Returns how many were moved.
    """
    deadline, moved = time.monotonic() + timeout, 0

    def may_go_on() -> bool:
        while (
            queue.uncommitted_dead_letters_size > MAX_UNCOMMITTED_DEAD_LETTERS and time.monotonic() < deadline
        ):
            time.sleep(POLL_INTERVAL)
        return time.monotonic() < deadline and queue.dead_letters_size < queue.limits.dead_letters

    for lane in queue.lanes_oldest_first():
        if not lane.undelivered or moved == limit or not _claim(queue, lane, deadline):
            continue
        try:
            queue.put_back_all(lane)
            lane.resets += 1
            moved += _evict(queue, lane, lane.waiting if limit is None else limit - moved, reason, may_go_on)
        finally:
            queue.table.release(lane)
            queue.table.wake_claimers()
    return moved


def _drop_oldest(queue: SinkQueue, size: int) -> None:
    """Drop about this many bytes, from the destinations that have the most."""
    for lane in sorted(queue.lanes(), key=lambda lane: -lane.spool_size):
        if size > 0 and lane.waiting:
            count, size = _events_in(lane, size), size - lane.spool_size
            _evict(queue, lane, count, None, lambda: True)
    _log_of(queue).warning('the spool is full, so its oldest events are dropped, as when_full = "drop" asks')


def _may_evict(queue: SinkQueue) -> bool:
    return queue.dead_letters_size < queue.limits.dead_letters * DEAD_LETTERS_SHARE


def _claim(queue: SinkQueue, lane: Lane, deadline: float) -> bool:
    def once_free(_: object) -> Lane | float | None:
        return None if time.monotonic() > deadline else POLL_INTERVAL if lane.claimed_at else lane

    lane.is_wanted = True
    try:
        return queue.table.claim(once_free) is not None
    finally:
        lane.is_wanted = False
        queue.table.wake_claimers()


def _excess(queue: SinkQueue) -> int:
    """Events in a request or parked cannot be dropped, so newer ones are not dropped in their place."""
    if queue.room.spool_size <= queue.limits.spool or not queue.room.is_dropping():
        return 0
    waiting = sum(lane.spool_size * lane.waiting // max(lane.undelivered, 1) for lane in queue.lanes())
    return waiting - queue.limits.spool


def _dead_lane(queue: SinkQueue) -> Lane | None:
    """The failing destination with the most of a full spool, if another has worked since it failed."""
    if not (queue.limits.is_routed and queue.room.is_spool_full and _may_evict(queue)):
        return None
    lanes = queue.lanes()
    worked_at = max((lane.delivered_at for lane in lanes if not lane.failing_since), default=0.0)
    began_by = min(worked_at, time.monotonic() - DEAD_AFTER)
    dead = [lane for lane in lanes if (lane.failing_since or math.inf) < began_by and lane.waiting]
    if 2 * sum(lane.spool_size for lane in dead) <= queue.limits.spool:  # the others are just slow
        return None
    return max(dead, key=lambda lane: lane.spool_size)


def _events_in(lane: Lane, size: int) -> int:
    """How many of the lane's events take about this much of the spool."""
    return math.ceil(size * lane.undelivered / max(lane.spool_size or lane.waiting_size, 1))


def _evict(
    queue: SinkQueue, lane: Lane, count: int, reason: str | None, may_go_on: Callable[[], bool]
) -> int:
    """Make dead letters of the oldest events, or drop them if there is no reason. Returns how many."""
    left = count
    while left > 0 and (logs := queue.oldest_first(lane, queue.backlog(lane))):
        for log in logs[: max(1, len(logs) // 4)]:  # sorting again for each chunk would take too long
            if left <= 0 or not may_go_on():
                return count - left
            with lane.taking:  # so that the sender cannot take later events while the rest is put back
                if not (span := queue.take(log)):
                    continue
                part = span.length if reason is None else max(1, span.events.count_within(PART_SIZE))
                span, rest = span.cut(min(left, part))
                queue.put_back([rest])
                left -= span.length
                if reason is None:
                    queue.drop(span)
                else:
                    queue.dead_letter(span, DeadLetter.for_each(span.events, queue.name, MAIN, reason))
    return count - left


def _log_of(queue: SinkQueue) -> logging.Logger:
    return logging.getLogger(f"logferry.sinks.{queue.name}")

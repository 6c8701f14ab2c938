"""Takes events out of a queue without sending them: when its spool is full, or when an operator asks."""

import logging
import math
import time
from collections.abc import Iterator

from logferry.api.components import MAIN
from logferry.engine.delivery.lane import Lane, Span
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry.state import DeadLetter

# A destination must have failed for this many seconds before its events make way for others.
DEAD_AFTER = 5.0
# Room is made in steps of this part of the spool, so that not every commit has to make some.
STEP = 1 / 16
MAX_DEAD_LETTERS_AT_ONCE = 6 << 20
POLL_INTERVAL = 0.02


def must_make_room(queue: SinkQueue) -> bool:
    return _excess(queue) > 0 if queue.limits.drops_when_full else _dead_lane(queue) is not None


def make_room(queue: SinkQueue) -> None:
    """Call it just after a commit, when the spool's size is exact, and from one thread only."""
    if queue.limits.drops_when_full:
        if (excess := _excess(queue)) > 0:
            drop_oldest(queue, excess + int(queue.limits.spool * STEP))
    elif lane := _dead_lane(queue):
        excess = queue.spool_size + queue.uncommitted_size - int(queue.limits.spool * (1 - STEP))
        reason = f"its destination filled the spool while others worked: {lane.last_error}"
        for span in _oldest(queue, lane, _events_in(lane, min(excess, MAX_DEAD_LETTERS_AT_ONCE))):
            _dead_letter(queue, span, reason)
        _log_of(queue).warning(
            "one destination has filled the spool, so its oldest events go to the dead letters (%s); "
            "replay them when it is back, or raise spool_size",
            lane.last_error,
        )


def drop_oldest(queue: SinkQueue, size: int) -> None:
    """Drop about this many bytes, from the destinations that have the most."""
    for lane in sorted(queue.lanes(), key=lambda lane: -lane.waiting_size):
        if size <= 0 or not lane.waiting:
            break
        count, size = _events_in(lane, size), size - (lane.spool_size or lane.waiting_size)
        for span in _oldest(queue, lane, count):
            queue.drop(span)
        _log_of(queue).warning(
            'the spool is full, so its oldest events are dropped, as when_full = "drop" asks'
        )


def move_to_dead_letters(queue: SinkQueue, reason: str, timeout: float, limit: int | None = None) -> int:
    """Move the oldest `limit` events, or all, while there is time and the dead letters have room.

    A request that is in flight is waited for. Returns how many were moved.
    """
    deadline, moved = time.monotonic() + timeout, 0
    for lane in sorted(queue.lanes(), key=lambda lane: -lane.waiting):
        if not lane.undelivered or moved == limit or not _claim(queue, lane, deadline):
            continue
        try:
            queue.put_back_all(lane)
            lane.resets += 1
            for span in _oldest(queue, lane, lane.waiting if limit is None else limit - moved):
                while (
                    queue.uncommitted_dead_letters_size > MAX_DEAD_LETTERS_AT_ONCE
                    and time.monotonic() < deadline
                ):
                    time.sleep(POLL_INTERVAL)
                if time.monotonic() >= deadline or not queue.dead_letters_have_room:
                    queue.put_back([span])
                    return moved
                _dead_letter(queue, span, reason)
                moved += span.length
        finally:
            queue.release(lane)
            queue.wake_claimers()
    return moved


def _claim(queue: SinkQueue, lane: Lane, deadline: float) -> bool:
    def once_free(_: object) -> Lane | float | None:
        return None if time.monotonic() > deadline else POLL_INTERVAL if lane.claimed_at else lane

    lane.is_wanted = True
    try:
        return queue.claim(once_free) is not None
    finally:
        lane.is_wanted = False
        queue.wake_claimers()


def _excess(queue: SinkQueue) -> int:
    """Events in a request or parked cannot be dropped, so newer ones are not dropped in their place."""
    if queue.spool_size <= queue.limits.spool:
        return 0
    waiting = sum(lane.spool_size * lane.waiting // max(lane.undelivered, 1) for lane in queue.lanes())
    return waiting - queue.limits.spool


def _dead_lane(queue: SinkQueue) -> Lane | None:
    """The failing destination with the most of a full spool, if another has worked since it failed."""
    if not (queue.limits.is_routed and queue.is_spool_full and queue.dead_letters_have_room):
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


def _oldest(queue: SinkQueue, lane: Lane, count: int) -> Iterator[Span]:
    """Take this many events, oldest first."""
    while count > 0 and (logs := queue.oldest_first(lane, queue.backlog(lane))):
        for log in logs[: max(1, len(logs) // 4)]:  # sorting again for each chunk would take too long
            if count > 0 and (span := queue.take(log)):
                span, rest = span.cut(min(count, span.length))
                queue.put_back([rest])
                count -= span.length
                yield span


def _dead_letter(queue: SinkQueue, span: Span, reason: str) -> None:
    queue.dead_letter(span, DeadLetter.for_each(span.events, queue.name, MAIN, reason))


def _log_of(queue: SinkQueue) -> logging.Logger:
    return logging.getLogger(f"logferry.sinks.{queue.name}")

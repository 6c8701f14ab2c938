"""Judges whether a sink makes useful progress, for the health check and `top`."""

import time
from collections.abc import Iterable
from typing import NamedTuple

from logferry.engine.delivery.lane import Lane

UNANSWERED_AFTER = 10.0
# Dead letters are no progress, if this many follow each other with no delivery, and the last is recent.
REJECTIONS_IN_A_ROW, RECENT = 16, 60.0


class Failure(NamedTuple):
    since: float
    """On the monotonic clock."""
    reason: str


class Progress:
    def __init__(self) -> None:
        self._rejections, self._last_rejection_at = 0, 0.0
        self._rejecting = Failure(0.0, "")

    def note_delivery(self) -> None:
        self._rejections = 0

    def note_rejection(self, count: int, reason: str) -> None:
        now = self._last_rejection_at = time.monotonic()
        since = self._rejecting.since if self._rejections else now
        self._rejecting = Failure(since, f"every event becomes a dead letter: {reason}")
        self._rejections += count

    def failure(self, lanes: Iterable[Lane]) -> Failure | None:
        now, failures = time.monotonic(), []
        for lane in lanes:
            # A slow link is no failure, so a request may take twice as long as the last.
            patience = max(UNANSWERED_AFTER, 2 * lane.last_request_took)
            if (since := lane.failing_since) and not lane.is_healthy:
                failures.append(Failure(since, lane.last_error))
            elif (since := lane.claimed_at) and now - since > patience:
                failures.append(Failure(since, "a request is still unanswered"))
        if self._rejections >= REJECTIONS_IN_A_ROW and now - self._last_rejection_at < RECENT:
            failures.append(self._rejecting)
        return min(failures, default=None)

"""How long to wait, how often to try, and how large a request may be. Nothing here reads a clock."""

import math
import random

FIRST_DELAY = 0.25
MAX_DELAY = 10.0
FIRST_HOLD, MAX_HOLD = 10.0, 600.0
SUCCESSES_BEFORE_GROWING = 2
EXTRA_ATTEMPTS, MAX_EXTRA_ATTEMPTS, STEADY_SUCCESSES = 3, 9, 32
# A request should take about this many seconds, since live lines wait for the one that is in flight.
TARGET_DURATION, MIN_TIMED_SIZE, LATENCY_REMEMBERED_FOR = 3.0, 64 << 10, 3600.0


class Backoff:
    def __init__(self, jitter: random.Random) -> None:
        self._jitter, self._delay = jitter, 0.0

    def next_delay(self) -> float:
        self._delay = min(max(2 * self._delay, FIRST_DELAY), MAX_DELAY)
        return self._delay * self._jitter.uniform(0.5, 1)

    def reset(self) -> None:
        self._delay = 0.0


class SizeLimit:
    """Halves when a request may be too large, and grows back.

    Each time that it fails again on the way up, it waits longer before it grows.
    """

    def __init__(self, maximum: int) -> None:
        self.value = self._maximum = maximum
        self._successes, self._has_grown = 0, False
        self._failed_size, self._hold, self._held_until = 0, 0.0, 0.0
        self._before_shrinking: tuple[int, float, float] | None = None

    def shrink(self, now: float, failed_size: int) -> None:
        self._before_shrinking = self._before_shrinking or (self.value, self._hold, self._held_until)
        if self._has_grown and self._failed_size and self._was_reached_by(failed_size):
            self._hold = min(max(4 * self._hold, FIRST_HOLD), MAX_HOLD)
            self._held_until = now + self._hold
        else:
            self._held_until = 0.0
        self.value = max(1, min(self.value, failed_size // 2))
        self._successes, self._has_grown, self._failed_size = 0, False, failed_size

    def undo_shrinking(self) -> None:
        """One event has failed alone, so the size of the requests was not the cause."""
        self.value, self._hold, self._held_until = self._before_shrinking or (self.value, 0.0, 0.0)
        self._before_shrinking = None

    def note_success(self, now: float, size: int) -> None:
        if size >= self._failed_size:
            self._failed_size, self._hold = 0, 0.0
        if self.value == self._maximum or not self._was_reached_by(size):
            return
        self._successes += 1
        if self._successes >= SUCCESSES_BEFORE_GROWING:
            self._before_shrinking = None
            if now >= self._held_until:
                self.value = min(2 * max(self.value, size), self._maximum)
                self._successes, self._has_grown = 0, True

    def _was_reached_by(self, size: int) -> bool:
        return 2 * size > self.value


class Patience:
    """Repeats a request more often before searching it, at a destination that seems to limit its rate.

    That is one where a search has had few successes, and then turned out to have blamed a good event.
    """

    def __init__(self) -> None:
        self.extra_attempts = self._steady_successes = self._successes = self._failures = 0

    def note_success(self, *, was_flaky: bool, is_searching: bool) -> None:
        self._steady_successes = 0 if was_flaky else self._steady_successes + 1
        if self._steady_successes >= STEADY_SUCCESSES:
            self.extra_attempts = 0
        self._successes, self._failures = (self._successes + 1, self._failures) if is_searching else (0, 0)

    def note_failure(self) -> None:
        self._failures += 1

    def note_wrong_blame(self) -> None:
        seems_limited = self._failures > 2 * self._successes
        self.extra_attempts = (
            min(self.extra_attempts + EXTRA_ATTEMPTS, MAX_EXTRA_ATTEMPTS) if seems_limited else 0
        )
        self._successes = self._failures = 0


class DurationLimit:
    """Keeps requests short on a slow link. It gives up where smaller ones prove no quicker."""

    def __init__(self) -> None:
        self.max_size = math.inf
        self._slow: tuple[int, float] | None = None
        """The size and duration of the request that first called for a limit."""
        self._off_until = 0.0

    def note_success(self, now: float, size: int, duration: float) -> None:
        if self._slow and 2 * size <= self._slow[0] and duration > 0.75 * self._slow[1]:
            self.max_size, self._slow, self._off_until = math.inf, None, now + LATENCY_REMEMBERED_FOR
        elif duration > 2 * TARGET_DURATION and size > 2 * MIN_TIMED_SIZE and now >= self._off_until:
            self._slow = self._slow or (size, duration)
            self.max_size = max(size * TARGET_DURATION / duration, MIN_TIMED_SIZE)
        elif duration < TARGET_DURATION / 2 and 2 * size > self.max_size:
            self.max_size, self._slow = 2 * self.max_size, None

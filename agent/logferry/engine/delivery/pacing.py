"""How long to wait after a failure, and how large a request may be. Neither class reads a clock."""

import random

FIRST_DELAY = 0.25
MAX_DELAY = 10.0
FIRST_HOLD, MAX_HOLD = 10.0, 600.0
SUCCESSES_BEFORE_GROWING = 2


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

"""How long to wait after a failure, and how large a request may be. Neither class reads a clock."""

import random

FIRST_DELAY = 0.25
MAX_DELAY = 10.0
SIZE_REMEMBERED_FOR = 600.0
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
    """Halves when a request may be too large, and grows back. It remembers a size that fails on the way."""

    def __init__(self, maximum: int) -> None:
        self.value = self._maximum = maximum
        self._successes, self._is_growing, self._fixed_until = 0, False, 0.0
        self._before_shrinking: tuple[int, float] | None = None

    def shrink(self, now: float, failed_size: int) -> None:
        self._before_shrinking = self._before_shrinking or (self.value, self._fixed_until)
        self.value = max(1, min(self.value, failed_size // 2))
        self._fixed_until = now + SIZE_REMEMBERED_FOR if self._is_growing else 0.0
        self._successes, self._is_growing = 0, False

    def undo_shrinking(self) -> None:
        """One event has failed alone, so the size of the requests was not the cause."""
        self.value, self._fixed_until = self._before_shrinking or (self.value, 0.0)
        self._before_shrinking = None

    def note_success(self, now: float, size: int) -> None:
        if self.value == self._maximum or 2 * size <= self.value:
            return
        self._successes += 1
        if self._successes >= SUCCESSES_BEFORE_GROWING:
            self._before_shrinking = None
            if now >= self._fixed_until:
                self.value = min(2 * max(self.value, size), self._maximum)
                self._successes, self._is_growing = 0, self.value < self._maximum

"""Rations the requests to a destination that fails them all. It reads no clock."""

import random

from logferry.engine.delivery.pacing import Backoff

# This many failures with no success between them are taken for an outage.
LONG_RUN = 32
MAX_TRIES = 4096
# The first rounds of such an outage try many events in order. Later ones try a few, and look ahead.
EARLY_ROUNDS, TRIES_IN_EARLY_ROUND, TRIES_IN_LATE_ROUND = 3, 16, 2


class Rounds:
    """Each failure uses up a try. With none left, the lane waits for a round, which grants a few more."""

    def __init__(self, jitter: random.Random) -> None:
        self._backoff = Backoff(jitter)
        self.tries_left, self.number = LONG_RUN, 0
        self.next_at: float | None = None
        """When the next round begins, if the lane is waiting for one."""

    def schedule(self, now: float) -> float:
        self.next_at = now + self._backoff.next_delay()
        return self.next_at

    def grant_tries(self, *, has_backlog: bool) -> bool:
        """Returns whether this round should look ahead."""
        self.number += has_backlog
        is_late = self.number > EARLY_ROUNDS
        self.tries_left = max(self.tries_left, TRIES_IN_LATE_ROUND if is_late else TRIES_IN_EARLY_ROUND)
        return is_late and has_backlog

    def note_success(self, *, was_look_ahead: bool, keeps_tries: bool) -> None:
        self._backoff.reset()
        # If looking ahead was what worked, the next round does it again.
        self.next_at, self.number = None, EARLY_ROUNDS if was_look_ahead else 0
        self.tries_left = max(self.tries_left, LONG_RUN) if keeps_tries else LONG_RUN

    def note_bad_event(self) -> None:
        """Each one that is proven makes a longer run of them more likely than an outage."""
        self.tries_left = min(self.tries_left + 2, MAX_TRIES)

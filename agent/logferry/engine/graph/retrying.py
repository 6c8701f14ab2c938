"""The backoff of a source or a transform that has asked for a retry."""

import logging
import random
import time

from logferry.api.errors import Retry, explain
from logferry.engine.delivery.pacing import Backoff
from logferry.engine.delivery.progress import Failure
from logferry.engine.delivery.retry_policy import MAX_RETRY_AFTER

# Under --once, a component that has failed for this many seconds is given up.
ONCE_TIMEOUT = 10.0


class Retrying:
    def __init__(self, log: logging.Logger) -> None:
        self._log, self._backoff = log, Backoff(random.Random())
        self.failure: Failure | None = None
        self.next_at, self.count = 0.0, 0

    @property
    def has_timed_out(self) -> bool:
        failure = self.failure
        return failure is not None and time.monotonic() - failure.since > ONCE_TIMEOUT

    def note_failure(self, error: BaseException) -> None:
        now, reason = time.monotonic(), explain(error)
        self.failure, self.count = (
            Failure(self.failure.since if self.failure else now, reason),
            self.count + 1,
        )
        asked = min(error.after, MAX_RETRY_AFTER) if isinstance(error, Retry) else 0
        self.next_at = now + max(asked, self._backoff.next_delay())
        self._log.warning("%s; it is tried again until it works", reason.rstrip("."))

    def note_success(self) -> None:
        if self.failure:
            self.failure, self.next_at = None, 0.0
            self._backoff.reset()
            self._log.info("working again")

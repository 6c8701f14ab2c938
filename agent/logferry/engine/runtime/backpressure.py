"""Where sources wait while the pipeline cannot take more events."""

import threading
from collections.abc import Callable


class Backpressure:
    def __init__(self) -> None:
        self._condition = threading.Condition()

    def wait_for(self, may_go_on: Callable[[], bool], timeout: float | None = None) -> bool:
        with self._condition:
            return self._condition.wait_for(may_go_on, timeout)

    def recheck(self) -> None:
        """Call it after a change that may let a source go on, and with no lock held."""
        with self._condition:
            self._condition.notify_all()

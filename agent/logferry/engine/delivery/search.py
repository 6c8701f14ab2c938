"""Narrows a failed request down to the events that make it fail, and then speeds up again."""

from __future__ import annotations

from collections.abc import Mapping

Counts = Mapping[int, int]
"""A number of events for each of some logs, by the log's key. They are always the oldest that wait."""


class Search:
    """Its logs are sent in requests of their own, so that they hold up no other log.

    A request of several logs is halved by logs, and each half is a search of its own. A request of one log is
    halved by events. After an event that fails alone, requests start at one event and double, so that a long
    run of bad events takes one request for each.
    """

    def __init__(self, counts: Counts, successes: int, *, is_healthy: bool = False) -> None:
        self.counts = counts
        """What its next request may hold."""
        self.is_healthy = is_healthy
        """No request of its own has failed, only one that it shared with other logs."""
        self.failures_in_a_row = 0
        self.successes_at_start = successes
        """How many requests the destination had accepted when the request that is being halved failed."""
        self.unresolved = sum(counts.values())
        """How many of that request's events are left."""
        self._suspected = 0
        """How many events are left of the smallest request that failed, if none of them has failed alone."""

    def split(self, failed: Counts, backlog: Counts) -> list[Search]:
        """Logs with little backlog are likely to be live, so they are kept together."""
        logs = sorted(failed, key=lambda log: backlog.get(log, 0))
        halves = logs[: len(logs) // 2], logs[len(logs) // 2 :]
        parts = ({log: failed[log] for log in half} for half in halves)
        return [Search(counts, self.successes_at_start, is_healthy=True) for counts in parts]

    def halve(self, log: int, count: int) -> None:
        self.counts, self._suspected = {log: (count + 1) // 2}, count
        self.is_healthy, self.failures_in_a_row = False, self.failures_in_a_row + 1

    def note_lone_failure(self, log: int) -> None:
        self.counts, self._suspected = {log: 1}, 0
        self.is_healthy, self.failures_in_a_row = False, self.failures_in_a_row + 1
        self.unresolved -= 1

    def note_success(self, sent: Counts) -> bool:
        """Returns whether it is time for the logs to share requests with the others again."""
        self.failures_in_a_row = 0
        self.unresolved -= sum(sent.values())
        if self.is_healthy:
            return True
        ((log, allowed),), count = self.counts.items(), sum(sent.values())
        if self._suspected:
            self._suspected = max(0, self._suspected - count)
            self.counts = {log: min(allowed, self._suspected) or allowed}
            return not self._suspected
        self.counts = {log: 2 * count}
        return count < allowed

"""Tests that every sink must pass: it keeps order, and loses nothing in an outage, restart or rejection."""

import time
import unittest
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Protocol

from logferry.api.components import Event
from logferry.testing.harness import Harness, wait_until
from logferry_native.events.batch import Batch
from logferry_native.events.origin import Origin

MESSAGES = [f"line {number:07}." for number in range(3000)]
ODD_MESSAGES = [
    'a "quote", a \\ and a\ttab',
    "two\nlines\r\n.",
    "é € \U0001f600",
    "\x1b[31m %s {x} ../y?z=1&w",
]


class FarEnd(Protocol):
    """The sink's destination, as a test controls it."""

    @property
    def options(self) -> dict[str, Any]:
        """The sink's `type` and options, as a config has them."""

    @property
    def messages(self) -> Sequence[str]:
        """The `message` of each event that it holds, in the order of their arrival."""

    def set_down(self, down: bool) -> None:
        """Begin or end an outage."""


class SinkConformance:
    """To use it with pytest, name a subclass `Test...` and give it a fixture `far_end` that is a FarEnd."""

    plugins: ClassVar[Sequence[object]] = ()
    """Modules to use beside the installed plugins."""
    keeps_order: ClassVar[bool] = True
    refused_message: ClassVar[str | None] = None
    """A message that the destination always rejects, or None if there is none."""
    failing_message: ClassVar[str | None] = None
    """A message that makes its whole request fail as a firewall's 403 does, or None if there is none."""

    def event_of(self, message: str) -> Event:
        """Build the event for a message. Override it to add fields that the sink needs."""
        return {"message": message}

    def test_events_arrive_once_and_in_order(self, tmp_path: Path, far_end: FarEnd) -> None:
        harness = self._send(tmp_path, far_end, MESSAGES)
        self._expect(harness, far_end, MESSAGES)

    def test_text_arrives_as_it_is(self, tmp_path: Path, far_end: FarEnd) -> None:
        harness = self._send(tmp_path, far_end, ODD_MESSAGES)
        self._expect(harness, far_end, ODD_MESSAGES)

    def test_an_outage_loses_nothing(self, tmp_path: Path, far_end: FarEnd) -> None:
        with self._spooled_in_an_outage(tmp_path, far_end) as harness:
            far_end.set_down(False)
            wait_until(lambda: len(far_end.messages) >= len(MESSAGES))
        self._expect(harness, far_end, MESSAGES)

    def test_a_restart_in_an_outage_loses_nothing(self, tmp_path: Path, far_end: FarEnd) -> None:
        with self._spooled_in_an_outage(tmp_path, far_end):
            pass  # leaving the block stops the agent
        far_end.set_down(False)
        self._expect(self._send(tmp_path, far_end, []), far_end, MESSAGES)

    def test_a_refused_event_alone_is_a_dead_letter(self, tmp_path: Path, far_end: FarEnd) -> None:
        if self.refused_message is None:
            raise unittest.SkipTest("this destination refuses no event")
        harness = self._send(tmp_path, far_end, [*MESSAGES[:100], self.refused_message, *MESSAGES[100:200]])
        self._expect(harness, far_end, MESSAGES[:200], dead=[self.refused_message])

    def test_others_pass_an_event_that_fails_its_request(self, tmp_path: Path, far_end: FarEnd) -> None:
        if self.failing_message is None:
            raise unittest.SkipTest("no event makes a request to this destination fail")
        harness = self._send(tmp_path, far_end, [*MESSAGES[:100], self.failing_message, *MESSAGES[100:200]])
        self._expect(harness, far_end, MESSAGES[:200], dead=[self.failing_message])

    def test_a_batch_waits_in_the_spool_until_once_flushes_it(self, tmp_path: Path, far_end: FarEnd) -> None:
        harness, options = Harness(tmp_path, self.plugins), self._options(far_end) | {"batch_wait": "1h"}
        with harness.sending(options, map(self.event_of, MESSAGES[:10])):
            wait_until(lambda: harness.spooled() == 10)
        harness.send(options | {"batch_events": 7}, map(self.event_of, MESSAGES[10:20]))
        self._expect(harness, far_end, MESSAGES[:20])

    def test_a_backlog_keeps_each_log_in_order(self, tmp_path: Path, far_end: FarEnd) -> None:
        logs = ["live" if number % 300 == 299 else "history" for number in range(len(MESSAGES))]
        origins = (
            Origin(log.encode().ljust(16), offset, log, time.time_ns()) for offset, log in enumerate(logs)
        )
        with self._spooled_in_an_outage(tmp_path, far_end, Batch(map(self.event_of, MESSAGES), origins)):
            pass
        far_end.set_down(False)
        self._send(tmp_path, far_end, [])
        log_of = dict(zip(MESSAGES, logs, strict=True))
        arrived = list(far_end.messages) if self.keeps_order else sorted(far_end.messages)
        if sorted(arrived, key=log_of.__getitem__) != sorted(MESSAGES, key=log_of.__getitem__):
            raise AssertionError("a log's messages are missing, repeated or out of order")

    def test_a_full_spool_drops_only_its_oldest_events_on_request(
        self, tmp_path: Path, far_end: FarEnd
    ) -> None:
        harness = Harness(tmp_path, self.plugins)
        far_end.set_down(True)
        options = self._options(far_end) | {"spool_size": "20kB", "when_full": "drop", "batch_events": 10}
        with harness.sending(options, map(self.event_of, MESSAGES)):
            wait_until(lambda: 0 < harness.spooled() < len(MESSAGES) // 2)
        kept = harness.spooled()
        far_end.set_down(False)
        self._send(tmp_path, far_end, [])
        # The request that was in flight is not dropped.
        if len(far_end.messages) != kept or not set(MESSAGES[10 - kept :]) <= set(far_end.messages):
            raise AssertionError(f"the newest {kept} messages should have arrived")

    @contextmanager
    def _spooled_in_an_outage(
        self, folder: Path, far_end: FarEnd, events: Batch | None = None
    ) -> Iterator[Harness]:
        harness = Harness(folder, self.plugins)
        far_end.set_down(True)
        with harness.sending(self._options(far_end), events or map(self.event_of, MESSAGES)):
            wait_until(lambda: harness.spooled() == len(MESSAGES))
            yield harness

    @staticmethod
    def _options(far_end: FarEnd) -> dict[str, Any]:
        return {"batch_size": "64kB", **far_end.options}

    def _send(self, folder: Path, far_end: FarEnd, messages: Iterable[str]) -> Harness:
        harness = Harness(folder, self.plugins)
        harness.send(self._options(far_end), map(self.event_of, messages))
        return harness

    def _expect(
        self, harness: Harness, far_end: FarEnd, sent: Sequence[str], dead: Sequence[str] = ()
    ) -> None:
        dead_letters = harness.dead_letters()
        if [event["message"] for _, event in dead_letters] != list(dead):
            raise AssertionError(
                f"expected {len(dead)} dead letters, got {len(dead_letters)}: {dead_letters[:3]!r:.500}"
            )
        found, wanted = (
            list(each) if self.keeps_order else sorted(each) for each in (far_end.messages, sent)
        )
        for number, (message, expected) in enumerate(zip(found, wanted, strict=False)):
            if message != expected:
                raise AssertionError(f"message {number} is {message!r:.200}, and should be {expected!r}")
        if len(found) != len(wanted):
            raise AssertionError(f"{len(found)} messages arrived, of {len(wanted)}")

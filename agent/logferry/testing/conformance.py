"""Tests that every sink must pass: it keeps order, and loses nothing in an outage, restart or rejection."""

import unittest
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Protocol

from logferry.api.components import Event
from logferry.testing.harness import Harness, wait_until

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

    @contextmanager
    def _spooled_in_an_outage(self, folder: Path, far_end: FarEnd) -> Iterator[Harness]:
        harness = Harness(folder, self.plugins)
        far_end.set_down(True)
        with harness.sending(self._options(far_end), map(self.event_of, MESSAGES)):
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

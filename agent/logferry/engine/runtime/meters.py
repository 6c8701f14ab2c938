"""Counts the events that pass each port, and shows them to `logferry tap`."""

import logging
import time
from collections import Counter, defaultdict
from collections.abc import Callable

from logferry.config import Node
from logferry_native.events.batch import Batch

Tap = Callable[[str, Batch], object]


class Meter:
    """One component's counters. Any thread may read them."""

    def __init__(self) -> None:
        self.events_in: Counter[str] = Counter()
        self.events_out: Counter[str] = Counter()
        self.bytes_in: Counter[str] = Counter()
        self.bytes_out: Counter[str] = Counter()
        # Several threads add to these. Counter.__missing__ is Python code, in which one could lose an update.
        self.counts: defaultdict[str, int] = defaultdict(int)
        self.counts_bytes = False
        """Off unless metrics are served, since it costs a pass over each batch."""
        self.errors, self.last_error, self.last_error_at = 0, "", 0.0
        self.taps_in: list[Tap] = []
        self.taps_out: list[Tap] = []

    def note_in(self, port: str, events: Batch) -> None:
        self._note(port, events, self.events_in, self.bytes_in, self.taps_in)

    def note_out(self, port: str, events: Batch) -> None:
        self._note(port, events, self.events_out, self.bytes_out, self.taps_out)

    def _note(
        self, port: str, events: Batch, count: Counter[str], size: Counter[str], taps: list[Tap]
    ) -> None:
        # Measured first, so that no thread can come between the read and the write of a counter.
        length, bytes_ = len(events), events.size if self.counts_bytes else 0
        count[port] += length
        size[port] += bytes_
        for tap in taps.copy():
            tap(port, events)


class Meters(logging.Handler):
    """Each component's meter, kept across reloads. As a log handler it counts all warnings, repeats too."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._meters: dict[str, Meter] = {}

    def of(self, name: str) -> Meter:
        return self._meters.setdefault(name, Meter())

    def taps_of(self, node: Node) -> list[Tap]:
        """The taps on a component's output or, for a sink, on its input."""
        meter = self.of(node.name)
        return meter.taps_in if node.kind == "sink" else meter.taps_out

    def emit(self, record: logging.LogRecord) -> None:
        if meter := self._meters.get(".".join(record.name.split(".")[2:3])):
            meter.errors += 1
            if not hasattr(record, "is_current_warning"):  # `top` shows those only while they last
                meter.last_error, meter.last_error_at = record.getMessage(), time.monotonic()

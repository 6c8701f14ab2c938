"""What passes each port: counted always, and shown to whoever taps it."""

import logging
import time
from collections import Counter
from collections.abc import Callable

from logferry.config import Node
from logferry_native.events.batch import Batch

Tap = Callable[[str, Batch], object]


class Meter:
    """Of one component. One thread writes each count, and any may read it."""

    def __init__(self) -> None:
        self.events_in: Counter[str] = Counter()
        self.events_out: Counter[str] = Counter()
        self.bytes_in: Counter[str] = Counter()
        self.bytes_out: Counter[str] = Counter()
        self.counts: Counter[str] = Counter()
        self.weighs = False
        """Bytes are counted too, which costs a pass over each batch."""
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
        count[port] += len(events)
        if self.weighs:
            size[port] += events.size
        for tap in taps.copy():
            tap(port, events)


class Meters(logging.Handler):
    """By component, across reloads. As a log handler, it counts each one's warnings, said or held back."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._meters: dict[str, Meter] = {}

    def of(self, name: str) -> Meter:
        return self._meters.setdefault(name, Meter())

    def taps_of(self, node: Node) -> list[Tap]:
        """Those on what leaves it or, for a sink, on what it is given."""
        meter = self.of(node.name)
        return meter.taps_in if node.kind == "sink" else meter.taps_out

    def emit(self, record: logging.LogRecord) -> None:
        if meter := self._meters.get(".".join(record.name.split(".")[2:3])):
            meter.errors += 1
            meter.last_error, meter.last_error_at = record.getMessage(), time.monotonic()

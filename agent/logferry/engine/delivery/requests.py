"""Cuts a lane's events into requests of a size that the destination accepts."""

import random
import time
from collections import deque
from collections.abc import Iterable

from msgspec import Struct

from logferry.engine.delivery.lane import Lane, Route, Span
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry_native.events.batch import Batch
from logferry_native.events.combine import concat

MAX_HELD_MEMORY = 16 << 20
SIZE_REMEMBERED_FOR = 600.0
SUCCESSES_BEFORE_GROWING = 4


class Request(Struct, frozen=True):
    spans: list[Span]
    accepted_before_refusal: int | None = None
    """How many requests had been accepted when one that held these events was first refused."""
    last_chance: bool = False
    """It is one event that was refused before another was accepted. A second refusal is final."""

    def __len__(self) -> int:
        return sum(span.stop - span.start for span in self.spans)

    def events(self) -> Batch:
        return concat(span.events for span in self.spans)

    def route(self) -> Route | None:
        first = self.spans[0].chunk.route
        return first if all(span.chunk.route == first for span in self.spans) else None

    def halves(self) -> tuple[list[Span], list[Span]]:
        wanted = len(self) // 2
        for index, span in enumerate(self.spans):
            if wanted < span.stop - span.start:
                head, tail = span.cut(wanted)
                first = [*self.spans[:index], head] if wanted else self.spans[:index]
                return first, [tail, *self.spans[index + 1 :]]
            wanted -= span.stop - span.start
        raise AssertionError("half of a request lies within it")

    def singles(self) -> list[Span]:
        return [Span(chunk, at, at + 1) for chunk, start, stop in self.spans for at in range(start, stop)]


class SizeLimit:
    """Halves at a 413 and grows back. A size that is refused again on the way up is remembered."""

    def __init__(self, maximum: int) -> None:
        self.value = self._maximum = maximum
        self._successes, self._growing, self._fixed_until = 0, False, 0.0

    def refused(self, size: int) -> None:
        self.value = max(1, min(self.value, size // 2))
        self._fixed_until = time.monotonic() + (SIZE_REMEMBERED_FOR if self._growing else 0)
        self._successes, self._growing = 0, False

    def accepted(self, size: int) -> None:
        if self.value < self._maximum and 2 * size > self.value and time.monotonic() >= self._fixed_until:
            self._successes += 1
            if self._successes == SUCCESSES_BEFORE_GROWING:
                self.value = min(2 * max(self.value, size), self._maximum)
                self._successes, self._growing = 0, self.value < self._maximum


class RequestBuilder:
    def __init__(self, lane: Lane, queue: SinkQueue) -> None:
        self._lane, self._queue = lane, queue
        self._sent_early = lane.sent_early
        # After a reload, the lane may still hold chunks that the previous sender had taken.
        left = [span for chunk in list(lane.held.values()) for span in chunk.unsettled_spans()]
        self._uncut = deque(part for span in left for part in self._without_sent(span))

    @property
    def holds_events(self) -> bool:
        return bool(self._uncut)

    def next_request(self, size: int, *, may_hold_more: bool) -> Request | None:
        """At least one event, if any waits. Only `may_hold_more` lets it exceed the limit on memory."""
        spans: list[Span] = []
        while span := self._next_span(may_hold_more and not spans):
            events = span.events
            count = events.count_within(max(size, 0))
            if count == len(events):
                spans.append(span)
                size -= events.size
                continue
            if not spans:  # a chunk is cut only if it must be, since a whole one is sent without a copy
                head, span = span.cut(max(count, 1))
                spans.append(head)
            self.put_back([span])
            break
        return Request(spans) if spans else None

    def put_back(self, spans: Iterable[Span]) -> None:
        self._uncut.extendleft(span for span in reversed(list(spans)) if span.start < span.stop)

    def forget(self) -> None:
        """Call it when the queue has rewound the lane."""
        self._uncut.clear()

    def far_ahead(self) -> tuple[int, Batch] | None:
        """One of the newest events, with its chunk's id. It stays in its place."""
        newest = self._queue.newest(self._lane)
        if newest is None and self._uncut:
            newest = self._uncut[-1].chunk.id, self._uncut[-1].events
        if newest is None:
            return None
        chunk_id, events = newest
        for index in (random.choice([len(events) - 1, random.randrange(len(events))]), 0):
            if events.origin(index) not in self._sent_early.get(chunk_id, ()):
                return chunk_id, events[index : index + 1]
        return None

    def skip(self, chunk_id: int, event: Batch) -> None:
        """An event from `far_ahead` was delivered."""
        self._sent_early.setdefault(chunk_id, set()).add(event.origin(0))
        self._uncut = deque(part for span in self._uncut for part in self._without_sent(span))

    def _next_span(self, may_hold_more: bool) -> Span | None:
        while not self._uncut:
            if not may_hold_more and self._lane.held_memory > MAX_HELD_MEMORY:
                return None
            span = self._queue.take(self._lane)
            if span is None:
                return None
            self._uncut += self._without_sent(span)
        return self._uncut.popleft()

    def _without_sent(self, span: Span) -> list[Span]:
        sent = self._sent_early.get(span.chunk.id)
        if not sent:
            return [span]
        chunk, start, parts = span.chunk, span.start, []
        for at in [at for at in range(start, span.stop) if chunk.events.origin(at) in sent]:
            sent.discard(chunk.events.origin(at))
            parts.append(Span(chunk, start, at))
            self._queue.settle([Span(chunk, at, at + 1)])
            start = at + 1
        return [part for part in [*parts, Span(chunk, start, span.stop)] if part.start < part.stop]

"""Cuts a lane's events into requests, sharing each between its logs."""

import math

from logferry.api.components import Sink
from logferry.engine.delivery.lane import Lane, LogQueue, Route, Span
from logferry.engine.delivery.search import Counts
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry_native.events.batch import Batch
from logferry_native.events.combine import concat

MAX_HELD_MEMORY = 16 << 20


class Request:
    def __init__(self, spans: list[Span]) -> None:
        self.spans = spans

    def __len__(self) -> int:
        return sum(span.length for span in self.spans)

    def events(self) -> Batch:
        return concat([span.events for span in self.spans])

    def route(self) -> Route | None:
        first = self.spans[0].chunk.route
        return first if first is None or all(span.chunk.route == first for span in self.spans) else None

    def counts(self) -> Counts:
        counts: dict[int, int] = {}
        for chunk, start, stop in self.spans:
            counts[chunk.log.key] = counts.get(chunk.log.key, 0) + stop - start
        return counts

    def singles(self) -> list[Span]:
        return [Span(chunk, at, at + 1) for chunk, start, stop in self.spans for at in range(start, stop)]


class RequestBuilder:
    """Builds one request. It has at least one event, if any of its logs has one waiting.

    It cuts a chunk to keep within `max_size`. At the size `enough` it only takes no further chunk, since the
    rest of a cut one would stay in memory until the lane's next turn.
    """

    def __init__(
        self,
        sink: Sink,
        lane: Lane,
        queue: SinkQueue,
        counts: Counts,
        max_size: int,
        enough: float = math.inf,
    ) -> None:
        self._enough = enough
        self._lane, self._queue, self._left = lane, queue, dict(counts)
        self._max_size, self._max_events = max_size, sink.batch_events or math.inf
        self._max_memory = MAX_HELD_MEMORY + 4 * sink.batch_size
        self._fills_up = sink.batch_wait > 0
        self._spans: list[Span] = []
        self._size = self._events = self._memory = 0

    def build(self) -> Request:
        if sum(self._left.values()) <= self._max_events:
            size = min(self._max_size, self._enough)
            self._spans = self._queue.take_all(self._lane, self._left, size, self._max_memory)
        if not self._spans:
            self._share_between_logs()
        self._spans.sort(key=lambda span: span.chunk.id)
        return Request(self._spans)

    def _share_between_logs(self) -> None:
        logs = self._queue.oldest_first(self._lane, self._left)
        if len(logs) > 1 and (
            self._lane.waiting_size > min(self._max_size, self._enough)
            or self._lane.waiting > self._max_events
        ):
            # Half goes to the logs with the least backlog, so that live lines pass another log's history.
            self._fill(sorted(logs, key=lambda log: log.waiting), share=0.5)
        self._fill(logs, share=1)

    def _fill(self, logs: list[LogQueue], share: float) -> None:
        max_size, max_events = int(self._max_size * share), self._max_events * share
        for log in logs:
            while self._left[log.key] > 0:
                is_enough = self._size >= self._enough * share or self._events >= max_events
                if self._spans and (is_enough or self._memory > self._max_memory):
                    return
                if (span := self._queue.take(log)) is None:
                    break
                wanted = math.ceil(min(span.length, self._left[log.key], max_events - self._events))
                fitting = self._count_fitting(span.cut(wanted)[0], max_size)
                head, tail = span.cut(fitting)
                if tail.length:
                    self._queue.put_back([tail])
                if fitting:
                    self._add(head)
                if fitting < wanted:
                    return

    def _count_fitting(self, span: Span, max_size: int) -> int:
        room = max_size - self._size
        if span.chunk.size <= room:
            return span.length
        count = span.events.count_within(max(room, 0))
        # A chunk that is sent in parts may have to be spooled again for each.
        is_worth_cutting = self._fills_up or 2 * room > max_size
        return max(count if count == span.length or is_worth_cutting else 0, 0 if self._spans else 1)

    def _add(self, span: Span) -> None:
        self._spans.append(span)
        self._left[span.chunk.log.key] -= span.length
        self._size += span.size
        self._events += span.length
        self._memory += span.chunk.memory

"""Cuts a lane's events into objects, which may be far larger than the memory that they take."""

import math
from array import array
from collections.abc import Iterator, Sequence

from logferry.api.components import MAIN
from logferry.api.object_sink import ObjectSink
from logferry.api.routing import Destination
from logferry.engine.delivery.eviction import MAX_UNCOMMITTED_DEAD_LETTERS
from logferry.engine.delivery.lane import Lane, LogQueue, Route, Span
from logferry.engine.delivery.manifests import Manifest
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry.state import DeadLetter
from logferry_native.events.batch import Batch
from logferry_native.events.tags import event_numbers, number_events

# Each span takes about 600 bytes, even while its events are only on disk.
MAX_SPANS = 50_000

Part = tuple[Span, Sequence[int] | None]
"""The events of a span that have one destination: those at these indexes, or all."""


class Upload:
    """The events of one manifest. They make one object for each address, which is one as a rule.

    There are more in the shared lane, or if the config has changed since the events were spooled.
    """

    def __init__(self, sink: ObjectSink, lane: Lane, queue: SinkQueue, manifest: Manifest | None) -> None:
        """Take the events that the manifest covers or, without one, those of a new object."""
        self._sink, self._lane, self._queue, self._manifest = sink, lane, queue, manifest
        self.limits = int(sink.batch_size), sink.batch_events
        self.spans: list[Span] = []
        self.objects: dict[str, tuple[Destination, list[Part]]] = {}
        self.problem = ""
        """Why some events became dead letters, if any did."""
        self._room: float = math.inf
        self._events_left: float = math.inf
        if not manifest or manifest.limits != self.limits:
            self._room, self._events_left = sink.batch_size, sink.batch_events or math.inf
        backlog = queue.backlog(lane)
        # The least backlog goes first, so that live lines pass another log's history.
        for log in sorted(queue.oldest_first(lane, backlog), key=lambda log: backlog[log.key]):
            if not manifest or log.key in manifest.ends:
                self._take_from(log, backlog[log.key])
        self.spans.sort(key=lambda span: span.chunk.id)

    def batches(self, parts: list[Part]) -> Iterator[Batch]:
        for span, indexes in sorted(parts, key=lambda part: part[0].chunk.id):
            self._queue.restore_events(span.chunk)
            events = span.events
            self._queue.free_events(span.chunk)
            yield events if indexes is None else events.take(indexes)

    def _take_from(self, log: LogQueue, count: int) -> None:
        queue = self._queue
        while count > 0 and self._room > 0 and self._events_left > 0 and len(self.spans) < MAX_SPANS:
            if self.problem and queue.uncommitted_dead_letters_size > MAX_UNCOMMITTED_DEAD_LETTERS:
                return
            with self._lane.taking:  # so that eviction cannot take later events while the rest is put back
                if (taken := queue.take(log, load=False)) is None:
                    return
                span, rest = taken.cut(self._count_wanted(taken))
                queue.put_back([rest])
                if span.length:
                    self._add(span)
                queue.free_events(span.chunk)
            if rest.length:
                return
            count -= span.length

    def _count_wanted(self, span: Span) -> int:
        count = self._manifest.count_covered(span) if self._manifest else span.length
        count = int(min(count, self._events_left))
        if count and (count < span.chunk.count or span.chunk.size > self._room):
            self._queue.restore_events(span.chunk)
            events = span.cut(count)[0].events
            if events.size > self._room:
                count, self._room = max(events.count_within(int(self._room)), 0 if self.spans else 1), 0
        return count

    def _add(self, span: Span) -> None:
        routed = self._route(span)
        if any(destination.problem for destination in routed):
            self._add_without_unroutable(span, routed)
            return
        self.spans.append(span)
        self._room -= span.size
        self._events_left -= span.length
        for destination, indexes in routed.items():
            self.objects.setdefault(destination.address, (destination, []))[1].append((span, indexes))

    def _route(self, span: Span) -> dict[Destination, Sequence[int] | None]:
        chunk = span.chunk
        if chunk.route and chunk.route.sink is self._sink:
            return {chunk.route.destination: None}
        self._queue.restore_events(chunk)
        routed = self._sink.route(number_events(span.events) if self._sink.is_routed else span.events)
        if len(routed) > 1:
            return {destination: array("I", event_numbers(part)) for destination, part in routed.items()}
        if span.length == chunk.count:  # so that a retry need not read it to route it
            chunk.route = Route(self._sink, *routed)
        return dict.fromkeys(routed)

    def _add_without_unroutable(self, span: Span, routed: dict[Destination, Sequence[int] | None]) -> None:
        self._queue.restore_events(span.chunk)
        problems = {
            index: destination.problem
            for destination, indexes in routed.items()
            if destination.problem
            for index in indexes or range(span.length)
        }
        runs: list[tuple[Span, str]] = []
        for index in range(span.length):
            at, problem = span.start + index, problems.get(index, "")
            start = runs.pop()[0].start if runs and runs[-1][1] == problem else at
            runs.append((Span(span.chunk, start, at + 1), problem))
        for run, problem in runs:
            if not problem:
                self._add(run)
                continue
            self.problem = problem
            self._queue.progress.note_rejection(run.length, problem)
            self._queue.dead_letter(run, DeadLetter.for_each(run.events, self._lane.sink, MAIN, problem))

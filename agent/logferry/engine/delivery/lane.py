"""The parts of a sink's queue: a lane for each destination, and the chunks of events in it."""

from __future__ import annotations

import re
import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from logferry.api.components import Sink
from logferry.api.routing import Destination
from logferry.state.store import SpoolSummary
from logferry_native.events.batch import Batch
from logferry_native.events.origin import Origin

SHARED_LANE = 0
"""The key of a sink's lane if it has only one. A sink with many uses it for destinations beyond the limit."""


class Route(NamedTuple):
    """The destination that a sink chose for a chunk. It is valid only for that instance of the sink."""

    sink: Sink
    destination: Destination


EventsByLane = Mapping[int, tuple[Batch, Route | None]]


class Chunk:
    """The events that one step added to one lane. An event is settled once delivered or dead-lettered."""

    def __init__(self, chunk_id: int, lane: Lane, events: Batch, route: Route | None = None) -> None:
        self.id, self.lane, self.events, self.route = chunk_id, lane, events, route
        self.left = len(events)
        """How many events are not settled."""
        self.memory, self.size = events.nbytes, events.size
        self.made_at = time.monotonic()
        self.stored_size = 0
        """The size of its row in the spool, or 0 if it has none."""
        self._settled = bytearray(len(events))

    def settle(self, start: int, stop: int) -> None:
        self._settled[start:stop] = b"\1" * (stop - start)
        self.left -= stop - start
        if not self.left:
            self.events = Batch()

    def unsettled_spans(self) -> list[Span]:
        return [Span(self, *run.span()) for run in re.finditer(b"\0+", self._settled)]

    def unsettled(self) -> Batch:
        if self.left == len(self.events):
            return self.events
        return self.events.take(index for index, settled in enumerate(self._settled) if not settled)


class Span(NamedTuple):
    """Consecutive events of a chunk."""

    chunk: Chunk
    start: int
    stop: int

    @property
    def events(self) -> Batch:
        return self.chunk.events[self.start : self.stop]

    @property
    def size(self) -> int:
        return self.chunk.size if self.stop - self.start == len(self.chunk.events) else self.events.size

    def cut(self, count: int) -> tuple[Span, Span]:
        return self._replace(stop=self.start + count), self._replace(start=self.start + count)


class Lane:
    """Events that are sent in order. Its queue changes all but `sent_early`, under the queue's lock.

    From oldest to newest, its chunks are `held` by the sender, only `on_disk`, or only `in_memory`.
    """

    def __init__(self, sink: str, key: int, spool: SpoolSummary) -> None:
        self.sink, self.key = sink, key
        self.held: dict[int, Chunk] = {}
        self.on_disk = spool.chunks
        self.in_memory: deque[Chunk] = deque()
        self.undelivered, self.spool_rows = spool.events, spool.chunks
        self.has_overflow = key == SHARED_LANE and spool.chunks > 0
        """It has taken events of destinations that got no lane of their own."""
        self.last_taken_id = self.held_memory = 0
        self.failing_since: float | None = None
        self.last_error = ""
        self.replayed_chunks: set[int] = set()
        """The ids of chunks whose events were dead letters before."""
        self.sent_early: dict[int, set[Origin]] = {}
        """By chunk id, the events that the sender delivered out of order. Only the sender uses it."""
        self.claimed_at: float | None = None
        """When a thread began to send from it. That thread's sink may since have been reloaded."""

    @property
    def is_behind(self) -> bool:
        """New chunks will not be sent soon, so a commit should spool them rather than wait."""
        return self.on_disk > 0 or self.failing_since is not None

    @property
    def has_more(self) -> bool:
        """There are chunks that the sender has not taken."""
        return bool(self.on_disk or self.in_memory)

    def hold(self, chunk: Chunk) -> Span:
        self.held[chunk.id], self.last_taken_id = chunk, chunk.id
        self.held_memory += chunk.memory
        return Span(chunk, 0, chunk.left)

"""A sink's undelivered events, in memory and in its spool. The ledger's lock guards all of it."""

from __future__ import annotations

import re
import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from logferry.api.components import Sink
from logferry.api.routing import Destination
from logferry.state.store import SpoolSummary
from logferry_native.events.batch import Batch
from logferry_native.events.origin import Origin

OVERDRAFT = 32 << 20
MOST_LANES = 256
SHARED_LANE = 0


class Route(NamedTuple):
    """Where a sink said that all of some events go. It holds for as long as that sink is at work."""

    sink: Sink
    destination: Destination


Lanes = Mapping[int, tuple[Batch, Route | None]]


class Chunk:
    """The events that one step gave to one lane."""

    def __init__(self, chunk_id: int, backlog: Lane, events: Batch, route: Route | None = None) -> None:
        self.id, self.backlog, self.events, self.route = chunk_id, backlog, events, route
        self.left = len(events)
        self.memory, self.size = events.nbytes, events.size
        self.made_at = time.monotonic()
        self.stored_size = 0
        """Of its row in the spool; 0 while its step is uncommitted."""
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


class SinkQueue:
    """One sink: a lane for each live destination, and the limits that they share."""

    def __init__(self, sink: str, work: threading.Condition) -> None:
        self.sink, self.work = sink, work
        self.spool_limit = self.memory_limit = 0
        self.delivered = self.delivered_size = self.retries = 0
        self.lanes: dict[int, Lane] = {}
        self.spool_size = self.uncommitted_memory = self.uncommitted_size = 0
        self.queued_memory = 0
        """Of the chunks that are only in memory, and that no sender has taken."""
        self.outdated: dict[int, Chunk] = {}
        """Chunks whose rows hold events that have been settled since."""
        self.starving = False
        """All of a lane's events are parked, and only a new one can show who is at fault."""

    @property
    def spool_full(self) -> bool:
        # What is in memory has its room set aside, so that a commit is never refused.
        return self.spool_size + self.uncommitted_size >= self.spool_limit + OVERDRAFT * self.starving

    @property
    def has_room(self) -> bool:
        return self.uncommitted_memory < self.memory_limit and not self.spool_full

    @property
    def undelivered(self) -> int:
        return sum(lane.events for lane in list(self.lanes.values()))

    def lane_for(self, key: int) -> Lane:
        """Destinations beyond the limit share one lane, until it is empty and so cannot be overtaken."""
        if key not in self.lanes and key != SHARED_LANE:
            shared = self.lanes.get(SHARED_LANE)
            if shared and shared.undelivered and shared.overflowed:
                return shared
            if len(self.lanes) >= MOST_LANES:
                self.lanes = {
                    other: lane for other, lane in self.lanes.items() if lane.undelivered or lane.rows
                }
            if len(self.lanes) >= MOST_LANES:
                shared = self.lane_for(SHARED_LANE)
                shared.overflowed = True
                return shared
        if key not in self.lanes:
            self.lanes[key] = Lane(self, key, SpoolSummary())
        return self.lanes[key]


class Lane:
    """A lane. In order: the chunks that the sender holds, those only on disk, those only in memory."""

    def __init__(self, outlet: SinkQueue, key: int, spool: SpoolSummary) -> None:
        self.outlet, self.key = outlet, key
        self.on_disk, self.events, self.rows = spool.chunks, spool.events, spool.chunks
        outlet.spool_size += spool.size
        self.overflowed = key == SHARED_LANE and spool.chunks > 0
        self.held: dict[int, Chunk] = {}
        self.in_memory: deque[Chunk] = deque()
        self.last_taken = self.held_memory = 0
        self.failing_since: float | None = None
        self.trouble = ""
        self.replayed_chunks: set[int] = set()
        self.sent_early: dict[int, set[Origin]] = {}
        self.taken: float | None = None
        """Since when a thread is giving it a turn, perhaps for a sink that a reload has replaced."""

    @property
    def behind(self) -> bool:
        """Its new chunks will not be sent soon, so there is no point in a commit waiting for them."""
        return self.on_disk > 0 or self.failing_since is not None

    @property
    def undelivered(self) -> bool:
        return self.events > 0

    @property
    def has_more(self) -> bool:
        return bool(self.on_disk or self.in_memory)

    def add(self, chunk: Chunk) -> None:
        self.in_memory.append(chunk)
        self.events += chunk.left
        self.outlet.starving = False
        self.outlet.uncommitted_memory += chunk.memory
        self.outlet.uncommitted_size += chunk.size
        self.outlet.queued_memory += chunk.memory

    def dequeue(self) -> Chunk:
        self.outlet.queued_memory -= self.in_memory[0].memory
        return self.in_memory.popleft()

    def hand_over(self, chunk: Chunk) -> Span:
        self.held[chunk.id], self.last_taken = chunk, chunk.id
        self.held_memory += chunk.memory
        return Span(chunk, 0, chunk.left)

    def rewind(self) -> bool:
        """Let go of the sender's chunks, if the spool holds just those; they will be read again."""
        outdated = any(chunk.backlog is self for chunk in self.outlet.outdated.values())
        if outdated or not self.held or not all(chunk.stored_size for chunk in self.held.values()):
            return False
        self.on_disk += len(self.held)
        self.held, self.last_taken, self.held_memory = {}, min(self.held) - 1, 0
        return True

    def settle(self, span: Span) -> None:
        chunk = span.chunk
        chunk.settle(span.start, span.stop)
        self.events -= span.stop - span.start
        if chunk.stored_size:
            self.outlet.outdated[chunk.id] = chunk
        elif not chunk.left:
            self._release(chunk)
        if not chunk.left:
            del self.held[chunk.id]
            self.held_memory -= chunk.memory
            self.replayed_chunks.discard(chunk.id)

    def stored(self, chunk: Chunk, count: int, size: int) -> None:
        """A commit wrote `count` of the chunk's events. More may have been settled meanwhile."""
        if not chunk.stored_size and chunk.left:
            self._release(chunk)
        self.rows += bool(size) - bool(chunk.stored_size)
        self.outlet.spool_size += size - chunk.stored_size
        chunk.stored_size = size
        if chunk.left == count:
            self.outlet.outdated.pop(chunk.id, None)
        else:
            self.outlet.outdated[chunk.id] = chunk
        if self.in_memory and self.in_memory[0] is chunk:
            self.dequeue()
            self.on_disk += 1

    def _release(self, chunk: Chunk) -> None:
        self.outlet.uncommitted_memory -= chunk.memory
        self.outlet.uncommitted_size -= chunk.size

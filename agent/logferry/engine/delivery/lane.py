"""The parts of a sink's queue: a lane for each destination, a queue in it for each log, and chunks."""

from __future__ import annotations

import re
import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct

from logferry.api.components import Sink
from logferry.api.routing import Destination
from logferry.state.store import ChunkRef, SpoolKey
from logferry_native.events.batch import Batch
from logferry_native.events.origin import Origin

SHARED_LANE = 0
"""The key of a sink's lane if it has only one. A sink with many uses it for destinations beyond the limit."""
ALL_LOGS = 0
"""The key of a lane's only queue, where the order between logs is kept too."""


class Route(Struct, frozen=True):
    """The destination that a sink chose for a chunk. It is valid only for that instance of the sink."""

    sink: Sink
    destination: Destination


EventsByLane = Mapping[int, tuple[Batch, Route | None]]


class Chunk:
    """The events that one step added to one log's queue."""

    def __init__(
        self, ref: ChunkRef, log: LogQueue, events: Batch, memory: int, route: Route | None = None
    ) -> None:
        self.ref, self.id, self.log, self.lane = ref, ref.id, log, log.lane
        self.events, self.route = events, route
        self.count = self.left = len(events)
        """How many events are not settled."""
        self.memory, self.size = memory, events.size
        self.stored_size = 0
        """The size of its row in the spool, or 0 if it has none."""
        self.is_cut = False
        """A part of it has been put back, so two threads may hold spans of it."""
        self._settled: bytearray | None = None
        """A flag for each event, while only some are settled."""

    def settle(self, start: int, stop: int) -> None:
        self.left -= stop - start
        if self.left:
            self._settled = self._settled or bytearray(self.count)
            self._settled[start:stop] = b"\1" * (stop - start)
        else:
            self.events, self._settled = _NO_EVENTS, None

    @property
    def is_forgotten(self) -> bool:
        """Its events are only in the spool, although it is held."""
        return self.left > 0 and self.events is _NO_EVENTS

    def forget(self) -> None:
        self.events, self.memory = _NO_EVENTS, 0

    def unsettled_spans(self) -> list[Span]:
        if self._settled is None:
            return [Span(self, 0, self.left)] if self.left else []
        return [Span(self, *run.span()) for run in re.finditer(b"\0+", self._settled)]

    def unsettled(self) -> Batch:
        if self._settled is None:
            return self.events
        return self.events.take(index for index, settled in enumerate(self._settled) if not settled)


_NO_EVENTS = Batch()


class Span(NamedTuple):
    """Consecutive events of a chunk."""

    chunk: Chunk
    start: int
    stop: int

    @property
    def length(self) -> int:
        return self.stop - self.start

    @property
    def events(self) -> Batch:
        whole = self.chunk.events
        return whole if self.stop - self.start == len(whole) else whole[self.start : self.stop]

    @property
    def size(self) -> int:
        chunk, start, stop = self
        return chunk.size if stop - start == chunk.count else self.events.size

    @property
    def mean_size(self) -> int:
        """What `size` would be if the chunk's events were all alike. It takes no pass over them."""
        return self.chunk.size * self.length // max(self.chunk.count, 1)

    def cut(self, count: int) -> tuple[Span, Span]:
        chunk, start, stop = self
        return Span(chunk, start, start + count), Span(chunk, start + count, stop)


class LogQueue:
    """One log's events for one lane, which are sent in order.

    From oldest to newest, its chunks are `held` (taken, and in memory), only `on_disk`, or `in_memory`.
    """

    def __init__(self, lane: Lane, key: int) -> None:
        self.lane, self.key = lane, key
        self.held: dict[int, Chunk] = {}
        self.put_back: deque[Span] = deque()
        """The parts of held chunks that wait to be taken again."""
        self.on_disk = 0
        self.first_on_disk: ChunkRef | None = None
        self.in_memory: deque[Chunk] = deque()
        self.undelivered = 0
        self.waiting = 0
        """How many of the undelivered events are neither in a request nor parked."""
        self.waiting_size = 0
        """Their size, roughly: that of a chunk from an earlier run is not known until it is read."""
        self.sent_early: dict[int, set[Origin]] = {}
        """By chunk id, the events that were delivered out of order and are still to be settled."""

    @property
    def spool_key(self) -> SpoolKey:
        return SpoolKey(self.lane.sink, self.lane.key, self.key)

    @property
    def oldest(self) -> ChunkRef | None:
        for chunk in self.held.values():
            return chunk.ref
        return self.first_on_disk or (self.in_memory[0].ref if self.in_memory else None)

    def append(self, chunk: Chunk) -> Chunk:
        self.in_memory.append(chunk)
        self.lane.uncommitted_chunks += 1
        self.add_undelivered(chunk.left)
        self.add_waiting(chunk.left, chunk.size)
        return chunk

    def settle(self, chunk: Chunk, start: int, stop: int) -> None:
        """Settle some events of a held chunk. With its last event, the log leaves its lane."""
        lane = self.lane
        chunk.settle(start, stop)
        self.add_undelivered(start - stop)
        if not chunk.left:
            del self.held[chunk.id]
            self.sent_early.pop(chunk.id, None)
            lane.held_memory -= chunk.memory
            lane.replayed_chunks.discard(chunk.id)
        if not self.undelivered:
            del lane.logs[self.key]

    def hold(self, chunk: Chunk) -> Span:
        self.held[chunk.id] = chunk
        self.lane.held_memory += chunk.memory
        self.add_waiting(-chunk.left, -chunk.size)
        return Span(chunk, 0, chunk.left)

    def add_on_disk(self, chunks: int) -> None:
        self.on_disk += chunks
        self.lane.on_disk += chunks

    def add_undelivered(self, count: int) -> None:
        self.undelivered += count
        self.lane.undelivered += count

    def add_waiting(self, count: int, size: int) -> None:
        self.waiting += count
        if not self.waiting or size < -self.waiting_size:
            size = -self.waiting_size
        self.waiting_size += size
        self.lane.waiting += count
        self.lane.waiting_size += size


class Lane:
    """The events for one destination, which has one request in flight. Its queue's lock guards it."""

    def __init__(self, sink: str, key: int) -> None:
        self.sink, self.key = sink, key
        self.logs: dict[int, LogQueue] = {}
        """Those with undelivered events."""
        self.undelivered = self.waiting = self.waiting_size = self.on_disk = self.held_memory = 0
        self.spool_size = self.uncommitted_chunks = 0
        self.has_overflow = False
        """It has taken events of destinations that got no lane of their own."""
        self.added_at = 0.0
        self.failing_since: float | None = None
        self.last_error = ""
        self.is_unavailable = False
        """Its failure has nothing to do with the events."""
        self.is_healthy = False
        """It is failing only for events that others have passed."""
        self.delivered_at = self.last_request_took = 0.0
        self.waits_for_batch = False
        self.has_lingered = False
        """Some of its waiting events were gathered, and so have had their wait for others."""
        self.replayed_chunks: set[int] = set()
        """The ids of chunks whose events were dead letters before."""
        self.claimed_at: float | None = None
        """When a thread began to send from it. That thread's sink may since have been reloaded."""
        self.is_wanted = False
        """Someone other than a sender waits to claim it."""
        self.resets = 0
        """How often its parked events were put back by someone other than its sender."""
        self.taking = threading.RLock()
        """Held while events are taken from the spool, or evicted. Take it before the queue's lock."""

    def log_for(self, key: int) -> LogQueue:
        log = self.logs.get(key)
        if log is None:
            log = self.logs[key] = LogQueue(self, key)
        return log

    @property
    def is_behind(self) -> bool:
        """New chunks will not be sent soon, so a commit should spool them rather than wait."""
        return self.on_disk > 0 or self.failing_since is not None or self.waits_for_batch

    @property
    def age(self) -> float:
        """Seconds since its oldest event was queued."""
        times = [oldest.queued_at for log in self.logs.values() if (oldest := log.oldest)]
        return (time.time_ns() - min(times)) / 1e9 if times else 0.0

"""One sink's undelivered events, in memory and in its spool."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from logferry.api.components import Sink
from logferry.engine.delivery.lane import SHARED_LANE, Chunk, EventsByLane, Lane, Span
from logferry.state import DeadLetter, State
from logferry.state.store import SpoolSummary
from logferry_native.events.batch import Batch

MAX_LANES = 256
MEMORY_FOR_ALL_SINKS = 4 << 20
MIN_MEMORY_PER_SINK = 2 << 20
MEMORY_PER_REQUEST = 3 << 20
# If every queued event was rejected, a full spool takes this much more, so that a new one can test the sink.
SPOOL_OVERDRAFT = 32 << 20


class Snapshot(NamedTuple):
    """What one commit must write for a queue."""

    unsettled: dict[Chunk, Batch]
    dead_letters: list[DeadLetter]


class SinkQueue:
    """Any thread may call it.

    `on_change` is called, with no lock held, when there may be something to commit or room for more events.
    """

    def __init__(
        self, name: str, state: State, spools: Mapping[int, SpoolSummary], on_change: Callable[[], None]
    ) -> None:
        self.name, self._state, self._on_change = name, state, on_change
        self._lock = threading.RLock()
        self._lane_ready = threading.Condition(self._lock)
        self._lanes = {key: Lane(name, key, spool) for key, spool in spools.items()}
        self._outdated: dict[int, Chunk] = {}
        """Chunks whose row in the spool holds events that have since been settled."""
        self._dead_letters: list[DeadLetter] = []
        self._all_rejected = False
        self._memory_limit = self._uncommitted_memory = 0
        self._untaken_memory = 0
        """Memory of the chunks that are neither spooled nor held by a sender."""
        self.spool_limit = self.uncommitted_size = self.uncommitted_dead_letters_size = 0
        self.spool_size = sum(spool.size for spool in spools.values())
        self.delivered = self.delivered_size = self.retries = self.dead_letter_count = 0

    def set_limits(self, sink: Sink, sink_count: int) -> None:
        extra_requests = sink.requests_in_flight if sink.is_routed else sink.requests_in_flight - 1
        share = max(MEMORY_FOR_ALL_SINKS // sink_count, MIN_MEMORY_PER_SINK)
        with self._lock:
            self.spool_limit = sink.spool_size
            self._memory_limit = share + MEMORY_PER_REQUEST * extra_requests

    def lanes(self) -> list[Lane]:
        with self._lock:
            return list(self._lanes.values())

    @property
    def undelivered(self) -> int:
        return sum(lane.undelivered for lane in self.lanes())

    @property
    def is_spool_full(self) -> bool:
        # Events in memory count too, so that the commit that spools them always has room.
        limit = self.spool_limit + SPOOL_OVERDRAFT if self._all_rejected else self.spool_limit
        with self._lock:
            return self.spool_size + self.uncommitted_size >= limit

    @property
    def spool_room(self) -> int:
        """The disk space that the spool may still take."""
        with self._lock:
            return max(self.spool_limit - self.spool_size, self.uncommitted_size)

    @property
    def has_room(self) -> bool:
        return self._uncommitted_memory < self._memory_limit and not self.is_spool_full

    @property
    def has_spare_memory(self) -> bool:
        """Events can wait for a larger request without holding back the sources."""
        return self._untaken_memory < self._memory_limit * 3 // 4

    # For the commit log

    def add(self, events_by_lane: EventsByLane, ids: Iterator[int], *, replayed: bool) -> list[Chunk]:
        chunks = []
        with self._lock:
            for key, (events, route) in events_by_lane.items():
                lane = self._lane_for(key)
                chunk = Chunk(next(ids), lane, events, route)
                chunks.append(chunk)
                lane.in_memory.append(chunk)
                lane.undelivered += chunk.left
                if replayed:
                    lane.replayed_chunks.add(chunk.id)
                self._all_rejected = False
                self._uncommitted_memory += chunk.memory
                self._untaken_memory += chunk.memory
                self.uncommitted_size += chunk.size
            self._lane_ready.notify()
        return chunks

    @property
    def has_changes(self) -> bool:
        return bool(self._outdated or self._dead_letters)

    @property
    def needs_commit_now(self) -> bool:
        """A commit would free spool space or memory that the sources are about to wait for."""
        with self._lock:
            if self.is_spool_full and any(not chunk.left for chunk in self._outdated.values()):
                return True
            filling = self._uncommitted_memory > self._memory_limit // 2
            return filling and any(lane.is_behind and lane.in_memory for lane in self._lanes.values())

    def snapshot(self, new_chunks: Iterable[Chunk]) -> Snapshot:
        """Taken in one go, so that an event leaves the spool in the commit that stores its dead letter."""
        with self._lock:
            chunks = [*self._outdated.values(), *new_chunks]
            return Snapshot({chunk: chunk.unsettled() for chunk in chunks}, self._dead_letters.copy())

    def mark_committed(self, snapshot: Snapshot, stored_sizes: Mapping[int, int]) -> None:
        with self._lock:
            for chunk, events in snapshot.unsettled.items():
                self._mark_stored(chunk, len(events), stored_sizes[chunk.id])
            del self._dead_letters[: len(snapshot.dead_letters)]
            self.uncommitted_dead_letters_size -= sum(letter.size for letter in snapshot.dead_letters)

    # For the scheduler

    def claim(self, choose: Callable[[Mapping[int, Lane]], Lane | float | None]) -> Lane | None:
        """Wait until `choose` returns a lane, and reserve that for the calling thread.

        `choose` runs under the lock. It may also return the seconds to wait, or None to give up.
        """
        with self._lock:
            while (choice := choose(self._lanes)) is not None:
                if isinstance(choice, Lane):
                    choice.claimed_at = time.monotonic()
                    self._lane_ready.notify()  # an idle thread takes over the wait for the other lanes
                    return choice
                self._lane_ready.wait(None if choice == math.inf else choice)
        return None

    def release(self, lane: Lane) -> None:
        with self._lock:
            lane.claimed_at = None

    def wake_claimers(self) -> None:
        with self._lock:
            self._lane_ready.notify_all()

    # For the sender that has claimed a lane

    def take(self, lane: Lane) -> Span | None:
        """The lane's next chunk, if it has one. The sender holds it until all of it is settled."""
        while True:
            with self._lock:
                if not lane.on_disk:
                    return lane.hold(self._pop_in_memory(lane)) if lane.in_memory else None
            chunk_id, events, size, damaged = self._state.read_spool(self.name, lane.key, lane.last_taken_id)
            chunk = Chunk(chunk_id, lane, events)
            chunk.stored_size = size
            with self._lock:
                lane.on_disk -= 1
                lane.undelivered -= damaged
                span = lane.hold(chunk)
                if events:
                    return span
                self._settle(span)  # all of it is damaged
            self._on_change()

    def newest(self, lane: Lane) -> tuple[int, Batch] | None:
        """The id and the events of the last chunk that the sender has not taken."""
        with self._lock:
            if lane.in_memory:
                return lane.in_memory[-1].id, lane.in_memory[-1].events
            if not lane.on_disk:
                return None
        spooled = self._state.read_spool(self.name, lane.key, 0, last=True)
        return (spooled.id, spooled.events) if spooled.events else None

    def rewind(self, lane: Lane) -> bool:
        """Free the sender's chunks, if the spool has exact copies of them for `take` to read again."""
        with self._lock:
            outdated = any(chunk.lane is lane for chunk in self._outdated.values())
            if outdated or not lane.held or not all(chunk.stored_size for chunk in lane.held.values()):
                return False
            lane.on_disk += len(lane.held)
            lane.held, lane.last_taken_id, lane.held_memory = {}, min(lane.held) - 1, 0
            return True

    def settle(self, spans: Iterable[Span], dead_letters: Sequence[DeadLetter] = ()) -> None:
        """The events were delivered, or became these dead letters."""
        with self._lock:
            for span in spans:
                if not dead_letters:
                    self.delivered += span.stop - span.start
                    self.delivered_size += span.size
                self._settle(span)
            self._dead_letters += dead_letters
            self.dead_letter_count += len(dead_letters)
            self.uncommitted_dead_letters_size += sum(letter.size for letter in dead_letters)
        self._on_change()

    def note_failure(self, lane: Lane, reason: str, *, all_rejected: bool) -> None:
        with self._lock:
            lane.failing_since, lane.last_error = lane.failing_since or time.monotonic(), reason
            self.retries += 1
            self._all_rejected = all_rejected
        self._on_change()

    def clear_failure(self, lane: Lane) -> None:
        with self._lock:
            lane.failing_since = None

    # Called with the lock held

    def _lane_for(self, key: int) -> Lane:
        if key not in self._lanes and key != SHARED_LANE:
            shared = self._lanes.get(SHARED_LANE)
            # This destination may have events in the shared lane, and a new lane would overtake them.
            if shared and shared.undelivered and shared.has_overflow:
                return shared
            if len(self._lanes) >= MAX_LANES:
                self._lanes = {
                    other: lane for other, lane in self._lanes.items() if lane.undelivered or lane.spool_rows
                }
            if len(self._lanes) >= MAX_LANES:
                shared = self._lane_for(SHARED_LANE)
                shared.has_overflow = True
                return shared
        if key not in self._lanes:
            self._lanes[key] = Lane(self.name, key, SpoolSummary())
        return self._lanes[key]

    def _pop_in_memory(self, lane: Lane) -> Chunk:
        self._untaken_memory -= lane.in_memory[0].memory
        return lane.in_memory.popleft()

    def _settle(self, span: Span) -> None:
        chunk, lane = span.chunk, span.chunk.lane
        chunk.settle(span.start, span.stop)
        lane.undelivered -= span.stop - span.start
        if chunk.stored_size:
            self._outdated[chunk.id] = chunk
        elif not chunk.left:
            self._free_reservation(chunk)
        if not chunk.left:
            del lane.held[chunk.id]
            lane.held_memory -= chunk.memory
            lane.replayed_chunks.discard(chunk.id)

    def _mark_stored(self, chunk: Chunk, count: int, size: int) -> None:
        """A commit wrote `count` of the chunk's events. Some of those may have been settled meanwhile."""
        lane = chunk.lane
        if not chunk.stored_size and chunk.left:
            self._free_reservation(chunk)
        if size and not chunk.stored_size:
            lane.spool_rows += 1
        elif chunk.stored_size and not size:
            lane.spool_rows -= 1
        self.spool_size += size - chunk.stored_size
        chunk.stored_size = size
        if chunk.left == count:
            self._outdated.pop(chunk.id, None)
        else:
            self._outdated[chunk.id] = chunk
        if lane.in_memory and lane.in_memory[0] is chunk:
            self._pop_in_memory(lane)
            lane.on_disk += 1

    def _free_reservation(self, chunk: Chunk) -> None:
        self._uncommitted_memory -= chunk.memory
        self.uncommitted_size -= chunk.size

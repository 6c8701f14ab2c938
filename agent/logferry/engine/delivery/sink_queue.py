"""One sink's undelivered events, in memory and in its spool."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from logferry.api.components import Sink
from logferry.api.errors import Fatal
from logferry.engine.delivery.lane import ALL_LOGS, SHARED_LANE, Chunk, EventsByLane, Lane, LogQueue, Span
from logferry.engine.delivery.lane_table import LaneTable
from logferry.engine.delivery.limits import QueueLimits
from logferry.engine.delivery.manifests import Manifest, Manifests
from logferry.engine.delivery.progress import Failure, Progress
from logferry.engine.delivery.room import Room
from logferry.state import DeadLetter, State
from logferry.state.store import ChunkRef, SpoolKey, SpoolSummary
from logferry_native.events.batch import Batch
from logferry_native.routing.routers import group_by_log


class Snapshot(NamedTuple):
    """What one commit must write for a queue."""

    unsettled: dict[Chunk, Batch]
    dead_letters: list[DeadLetter]
    saved: dict[tuple[str, str], bytes | None]
    """The manifests that have changed, as `Changes.saved` has them."""


class SinkQueue:
    """Any thread may call it.

    `on_change` is called, with no lock held, when there may be something to commit or room for more events.
    """

    def __init__(
        self,
        name: str,
        state: State,
        spools: Mapping[SpoolKey, SpoolSummary],
        on_change: Callable[["SinkQueue"], None],
    ) -> None:
        self.name, self._state, self._on_change = name, state, on_change
        self._lock = threading.RLock()
        self.table, self.progress = LaneTable(name, self._lock), Progress()
        self.room = Room(self.table, self._lock)
        self._outdated: dict[int, Chunk] = {}
        """Chunks whose row in the spool holds events that have since been settled."""
        self._dead_letters: list[DeadLetter] = []
        self.uncommitted_dead_letters_size = 0
        self.delivered = self.delivered_size = self.retries = self.dead_letter_count = self.dropped = 0
        self.flushed_at = -math.inf
        for key, spool in spools.items():
            self._add_spooled(key, spool)
        self.manifests = Manifests(name, state, self.table.by_key)

    @property
    def limits(self) -> QueueLimits:
        return self.room.limits

    def set_limits(self, sink: Sink, sink_count: int, dead_letters_limit: int) -> None:
        self.room.limits = QueueLimits.of(sink, sink_count, dead_letters_limit)

    def lanes(self) -> list[Lane]:
        with self._lock:
            return list(self.table.by_key.values())

    def lanes_oldest_first(self) -> list[Lane]:
        with self._lock:
            return sorted(self.table.by_key.values(), key=lambda lane: -lane.age)

    @property
    def undelivered(self) -> int:
        return sum(lane.undelivered for lane in self.lanes())

    @property
    def lag(self) -> float:
        """Seconds since the oldest undelivered event was queued."""
        with self._lock:
            return max([0.0, *(lane.age for lane in self.table.by_key.values())])

    def failure(self) -> Failure | None:
        """Since when, and why, the sink or one of its destinations makes no useful progress."""
        return self.progress.failure(self.lanes())

    @property
    def dead_letters_size(self) -> int:
        """Those of all components that are stored, and those of this sink that are about to be."""
        return self.uncommitted_dead_letters_size + self._state.dead_letters_size

    def flush(self) -> None:
        """Let the events that are queued now go without waiting for their batch to fill."""
        self.flushed_at = time.monotonic()
        self.table.wake_claimers()

    # For the commit log

    def add(
        self, events_by_lane: EventsByLane, ids: Iterator[int], *, replayed: bool, has_lingered: bool
    ) -> list[Chunk]:
        chunks, queued_at, now, limits = list[Chunk](), time.time_ns(), time.monotonic(), self.limits
        with self._lock:
            for lane, events, route in self.table.assign(events_by_lane):
                lane.has_lingered = has_lingered or (lane.has_lingered and lane.waiting > 0)
                lane.added_at, lane.waits_for_batch = now, limits.batch_wait > 0 or limits.spools_everything
                # Chunks that mix logs must not be overtaken, so the lane has one queue while it holds any.
                is_whole = limits.keeps_whole_order or ALL_LOGS in lane.logs
                memory, count = events.nbytes, len(events)
                for log_key, part in ({ALL_LOGS: events} if is_whole else group_by_log(events)).items():
                    log, share = lane.log_for(log_key), memory * len(part) // count
                    chunks.append(log.append(Chunk(ChunkRef(next(ids), queued_at), log, part, share, route)))
            for chunk in chunks if replayed else ():
                chunk.lane.replayed_chunks.add(chunk.id)
            room, memory = self.room, sum([chunk.memory for chunk in chunks])
            room.uncommitted_memory += memory
            room.untaken_memory += memory
            room.uncommitted_size += sum([chunk.size for chunk in chunks])
            room.all_parked = False
            self.table.wake_one_claimer()
        return chunks

    def add_gathered_memory(self, memory: int) -> None:
        with self._lock:
            self.room.gathered_memory += memory
        if memory < 0:
            self._on_change(self)

    @property
    def has_changes(self) -> bool:
        return bool(self._outdated or self._dead_letters or self.manifests.unsaved)

    @property
    def needs_commit_now(self) -> bool:
        """A commit would free spool space or memory that the sources are about to wait for.

        Or an upload waits for its manifest.
        """
        with self._lock:
            room, lanes = self.room, self.table
            if self.manifests.is_awaited:
                return True
            if (
                self._outdated
                and room.is_spool_full
                and any(not each.left for each in self._outdated.values())
            ):
                return True
            # This is asked after every request, so the lanes are searched only if one can be behind.
            limits = room.limits
            return (
                bool(room.spool_size or lanes.failing or limits.batch_wait or limits.spools_everything)
                and room.uncommitted_memory > room.memory_limit // 2
                and any(lane.uncommitted_chunks and lane.is_behind for lane in lanes.by_key.values())
            )

    def snapshot(self, new_chunks: Iterable[Chunk]) -> Snapshot:
        """Taken in one go, so that an event leaves the spool in the commit that stores its dead letter."""
        with self._lock:
            chunks = [*self._outdated.values(), *new_chunks]
            unsettled = {chunk: chunk.unsettled() for chunk in chunks}
            return Snapshot(unsettled, self._dead_letters.copy(), self.manifests.unsaved.copy())

    def mark_committed(self, snapshot: Snapshot, stored_sizes: Mapping[int, int]) -> None:
        with self._lock:
            for chunk, events in snapshot.unsettled.items():
                self._mark_stored(chunk, len(events), stored_sizes[chunk.id])
            self.room.lanes_on_disk = sum(lane.on_disk > 0 for lane in self.table.by_key.values())
            self.manifests.mark_committed(snapshot.saved)
            del self._dead_letters[: len(snapshot.dead_letters)]
            self.uncommitted_dead_letters_size -= sum(letter.size for letter in snapshot.dead_letters)

    # For whoever uploads a lane's objects

    def set_manifest(self, lane: Lane, manifest: Manifest | None) -> None:
        with self._lock:
            self.manifests.set(lane, manifest)
        self._on_change(self)

    def is_stored(self, lane: Lane, spans: Iterable[Span]) -> bool:
        """Whether the lane's manifest is committed, and these events too if the disk has room for them."""
        with self._lock:
            if self.manifests.is_unsaved(lane):
                return False
            if all(span.chunk.stored_size for span in spans):
                return True
        return bool(self._state.write_problem())

    def settle_object(self, spans: Sequence[Span]) -> None:
        """One commit must take all of an object's events and its manifest, or a part could replace it."""
        with self._lock:
            self.manifests.set(spans[0].chunk.lane, None)
            self._settle_delivered(spans)
        self._on_change(self)

    def note_answer(self, lane: Lane) -> None:
        """The upload in flight has made progress."""
        with self._lock:
            now = time.monotonic()
            lane.last_request_took = max(lane.last_request_took, now - (lane.claimed_at or now))
            lane.claimed_at = now

    def free_events(self, chunk: Chunk) -> None:
        """Free a held chunk's memory, if all of it is in the spool and it has never been cut."""
        with chunk.lane.taking, self._lock:
            if chunk.stored_size and chunk.left == chunk.count and not chunk.is_cut:
                chunk.lane.held_memory -= chunk.memory
                chunk.forget()

    def restore_events(self, chunk: Chunk) -> None:
        """Undo `free_events`."""
        if not chunk.is_forgotten:
            return
        events = self._state.read_spool(chunk.log.spool_key, chunk.id).events
        if len(events) != chunk.count:
            raise Fatal(f"the state in {self._state.path} is damaged; the next start mends it")
        with self._lock:
            chunk.events, chunk.memory = events, events.nbytes
            chunk.lane.held_memory += chunk.memory

    # For whoever sends or evicts a lane's events

    def backlog(self, lane: Lane) -> dict[int, int]:
        """How many events wait, for each log that has any."""
        with self._lock:
            return {key: log.waiting for key, log in lane.logs.items() if log.waiting}

    def oldest_first(self, lane: Lane, keys: Iterable[int]) -> list[LogQueue]:
        with self._lock:
            logs = [log for key in keys if (log := lane.logs.get(key))]
            return sorted(logs, key=lambda log: log.oldest or ()) if len(logs) > 1 else logs

    def take(self, log: LogQueue, *, load: bool = True) -> Span | None:
        """The log's oldest waiting events, up to a chunk. The caller must settle them or put them back.

        Without `load`, the chunk may need `restore_events`.
        """
        with log.lane.taking:
            while (span := self._take_next(log)) and (early := log.sent_early.get(span.chunk.id)):
                self.restore_events(span.chunk)
                events = span.events
                index = next((at for at in range(len(events)) if events.origin(at) in early), None)
                if index is None:
                    break
                early.remove(events.origin(index))
                before, rest = span.cut(index)
                sent, after = rest.cut(1)
                self.put_back([before, after])
                self.settle([sent])
            if span and load:
                self.restore_events(span.chunk)
            return span

    def take_all(self, lane: Lane, counts: Mapping[int, int], size: float, memory: int) -> list[Span]:
        """Take all of these logs' events in one go, as a lane that keeps up can.

        It takes none unless each log has just that many, in memory, and they fit this size and memory.
        """
        with lane.taking, self._lock:
            chunks: list[Chunk] = []
            for key, count in counts.items():
                log = lane.logs.get(key)
                if not log or log.waiting != count or log.on_disk or log.put_back or log.sent_early:
                    return []
                chunks += log.in_memory
            if sum([chunk.size for chunk in chunks]) > size or sum([each.memory for each in chunks]) > memory:
                return []
            return [chunk.log.hold(self._pop_in_memory(chunk.log)) for chunk in chunks]

    def put_back(self, spans: Sequence[Span]) -> None:
        """The spans must be in order, and older than the events that wait in their logs."""
        with self._lock:
            for span in reversed(spans):
                if span.length:
                    span.chunk.is_cut |= span.length < span.chunk.count
                    span.chunk.log.put_back.appendleft(span)
                    span.chunk.log.add_waiting(span.length, span.mean_size)

    def put_back_all(self, lane: Lane) -> None:
        """Put back what an earlier sender had parked. The caller must have claimed the lane."""
        with lane.taking, self._lock:
            for log in lane.logs.values():
                while log.put_back:
                    span = log.put_back.pop()
                    log.add_waiting(-span.length, -span.mean_size)
                self.put_back([span for chunk in log.held.values() for span in chunk.unsettled_spans()])

    def newest(self, log: LogQueue) -> tuple[int, Batch]:
        """The id and the events of the log's last waiting chunk. They stay in their place."""
        with self._lock:
            if log.in_memory:
                return log.in_memory[-1].id, log.in_memory[-1].events
            if not log.on_disk:
                return (log.put_back[-1].chunk.id, log.put_back[-1].events) if log.put_back else (0, Batch())
        return self._state.read_newest(log.spool_key)

    def unload(self, lane: Lane) -> None:
        """Free the held chunks of which the spool has exact copies, for `take` to read again."""
        with lane.taking, self._lock:
            outdated = {chunk.log for chunk in self._outdated.values()}
            for log in lane.logs.values():
                held = list(log.held.values())
                is_idle = log.waiting == log.undelivered and log not in outdated
                if held and is_idle and all(chunk.stored_size for chunk in held):
                    log.add_on_disk(len(held))
                    log.held, log.first_on_disk = {}, held[0].ref
                    log.put_back.clear()
                    lane.held_memory -= sum(chunk.memory for chunk in held)

    def settle(self, spans: Sequence[Span]) -> None:
        """The events were delivered."""
        with self._lock:
            self._settle_delivered(spans)
        self._on_change(self)

    def dead_letter(self, span: Span, dead_letters: Sequence[DeadLetter]) -> None:
        with self._lock:
            self._settle(span)
            self._dead_letters += dead_letters
            self.dead_letter_count += len(dead_letters)
            self.uncommitted_dead_letters_size += sum(letter.size for letter in dead_letters)
        self._on_change(self)

    def drop(self, span: Span) -> None:
        with self._lock:
            self._settle(span)
            self.dropped += span.length
        self._on_change(self)

    def drop_unspooled(self) -> None:
        """Drop the waiting events that are only in memory."""
        for lane in self.lanes():
            with lane.taking, self._lock:
                for log in list(lane.logs.values()):
                    spans = [span for span in log.put_back if not span.chunk.stored_size]
                    for span in spans:
                        log.put_back.remove(span)
                        log.add_waiting(-span.length, -span.mean_size)
                    while log.in_memory:
                        spans.append(log.hold(self._pop_in_memory(log)))
                    for span in spans:
                        self._settle(span)
                        self.dropped += span.length
        self._on_change(self)

    def note_failure(self, lane: Lane, reason: str, *, is_unavailable: bool, is_healthy: bool) -> None:
        with self._lock:
            if lane.is_healthy and not is_healthy:
                self.clear_failure(lane)
            if lane.undelivered:
                lane.failing_since, lane.last_error = lane.failing_since or time.monotonic(), reason
                lane.is_unavailable, lane.is_healthy = is_unavailable, is_healthy
                self.table.failing.add(lane)
            self.retries += 1
            self.room.all_parked = lane.undelivered > 0 and not lane.waiting
        self._on_change(self)

    def clear_failure(self, lane: Lane) -> None:
        with self._lock:
            lane.failing_since, lane.is_unavailable = None, False
            self.table.failing.discard(lane)

    def _take_next(self, log: LogQueue) -> Span | None:
        while True:
            with self._lock:
                if log.put_back:
                    span = log.put_back.popleft()
                    log.add_waiting(-span.length, -span.mean_size)
                    return span
                if not (ref := log.first_on_disk):
                    return log.hold(self._pop_in_memory(log)) if log.in_memory else None
                was_last = log.on_disk == 1
            spooled = self._state.read_spool(log.spool_key, ref.id)
            with self._lock:
                if was_last and log.on_disk > 1:  # a commit added a row, which the read may not have seen
                    continue
                chunk = Chunk(ref, log, spooled.events, spooled.events.nbytes)
                chunk.stored_size = spooled.size
                log.add_on_disk(-1)
                log.first_on_disk = spooled.next if log.on_disk else None
                log.add_waiting(-spooled.damaged, 0)
                log.add_undelivered(-spooled.damaged)
                span = log.hold(chunk)
                if span.length:
                    return span
                self._settle(span)  # all of it is damaged
            self._on_change(self)

    # Called with the lock held

    def _add_spooled(self, key: SpoolKey, spool: SpoolSummary) -> None:
        lane = self.table.own_lane(key.lane)
        log = lane.log_for(key.log)
        log.first_on_disk = spool.first
        log.add_on_disk(spool.chunks)
        log.add_undelivered(spool.events)
        log.add_waiting(spool.events, spool.size)
        lane.has_overflow = key.lane == SHARED_LANE
        lane.spool_size += spool.size
        self.room.spool_size += spool.size

    def _pop_in_memory(self, log: LogQueue) -> Chunk:
        self.room.untaken_memory -= log.in_memory[0].memory
        log.lane.uncommitted_chunks -= 1
        return log.in_memory.popleft()

    def _settle_delivered(self, spans: Sequence[Span]) -> None:
        for span in spans:
            self.delivered += span.stop - span.start
            self.delivered_size += span.size
            self._settle(span)
        lane, now = spans[0].chunk.lane, time.monotonic()
        lane.delivered_at, lane.last_request_took = now, now - (lane.claimed_at or now)
        self.progress.note_delivery()

    def _settle(self, span: Span) -> None:
        chunk, start, stop = span
        chunk.log.settle(chunk, start, stop)
        if chunk.stored_size:
            self._outdated[chunk.id] = chunk
        elif not chunk.left:
            self._free_reservation(chunk)
        if not chunk.lane.undelivered and chunk.lane.failing_since:
            self.clear_failure(chunk.lane)

    def _mark_stored(self, chunk: Chunk, count: int, size: int) -> None:
        """A commit wrote `count` of the chunk's events. Some of those may have been settled meanwhile."""
        log = chunk.log
        if not chunk.stored_size and chunk.left:
            self._free_reservation(chunk)
        self.room.spool_size += size - chunk.stored_size
        chunk.lane.spool_size += size - chunk.stored_size
        chunk.stored_size = size
        if chunk.left == count:
            self._outdated.pop(chunk.id, None)
        else:
            self._outdated[chunk.id] = chunk
        if log.in_memory and log.in_memory[0] is chunk:
            self._pop_in_memory(log)
            log.add_on_disk(1)
            log.first_on_disk = log.first_on_disk or chunk.ref

    def _free_reservation(self, chunk: Chunk) -> None:
        self.room.uncommitted_memory -= chunk.memory
        self.room.uncommitted_size -= chunk.size

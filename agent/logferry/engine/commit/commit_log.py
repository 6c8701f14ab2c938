"""Tracks every step until it is safe, and commits them in order.

A commit writes a gap-free run of the oldest steps in one transaction: what they saved, their dead
letters, and, into the spools, whatever of them is still undelivered. So a position is never stored
without its events being delivered or stored, and no event is stored without its position.
"""

import itertools
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping

from logferry.api.components import Sink
from logferry.engine.commit.step import Receipts, Step
from logferry.engine.delivery.sink_queue import Chunk, Lane, Lanes, SinkQueue, Span
from logferry.state import Changes, DeadLetter, State, WriteFailed
from logferry_native.events.batch import Batch

log = logging.getLogger("logferry")

COMMIT_INTERVAL = 0.5
SPILL_AFTER = 0.75
MEMORY_FOR_SINKS = 4 << 20
LEAST_MEMORY_FOR_A_SINK = 2 << 20
MEMORY_FOR_A_REQUEST = 3 << 20
MEMORY_FOR_LETTERS_AND_STATE = 8 << 20
MOST_UNCOMMITTED_STEPS = 4096


class CommitLog:
    def __init__(self, state: State) -> None:
        self._state, self._letters_limit = state, 0
        self._lock = threading.RLock()
        self.room = threading.Condition(self._lock)
        """Notified when a source may be able to go on."""
        self._commit_wanted = threading.Condition(self._lock)
        self._committing = threading.Lock()
        self.outlets: dict[str, SinkQueue] = {}
        for (sink, lane), spool in state.spools().items():
            outlet = self.outlets.setdefault(sink, SinkQueue(sink, threading.Condition(self._lock)))
            outlet.lanes[lane] = Lane(outlet, lane, spool)
        self._receipts = Receipts()
        self._chunk_ids = itertools.count(state.last_chunk_id() + 1)
        self._steps: deque[Step] = deque()
        self._sink_letters: list[DeadLetter] = []
        self._unwritten_letters_size = self._unwritten_saved_size = 0
        self._commit_now = self.cannot_write = self._closed = False
        self.steps_made = 0
        self.letters_made: Counter[str] = Counter()

    # For sources and the pipeline

    @property
    def letters_full(self) -> bool:
        return self._state.letters_size + self._unwritten_letters_size >= self._letters_limit

    def has_room(self, sinks: Iterable[str], *, for_replay: bool = False) -> bool:
        return (
            not self.cannot_write
            and len(self._steps) < MOST_UNCOMMITTED_STEPS
            and self._unwritten_size < MEMORY_FOR_LETTERS_AND_STATE
            and (for_replay or not self.letters_full)
            and all(self.outlets[sink].has_room for sink in sinks)
        )

    def backlogs(self) -> list[Lane]:
        with self._lock:
            return [lane for outlet in self.outlets.values() for lane in outlet.lanes.values()]

    def add(self, step: Step, deliveries: Mapping[str, Lanes]) -> None:
        """`deliveries` are by sink and lane."""
        with self._lock:
            was_idle = not self._has_changes()
            for sink, lanes in deliveries.items():
                for lane, (events, route) in lanes.items():
                    chunk = Chunk(next(self._chunk_ids), self.outlets[sink].lane_for(lane), events, route)
                    step.chunks.append(chunk)
                    chunk.backlog.add(chunk)
                    if step.replayed:
                        chunk.backlog.replayed_chunks.add(chunk.id)
                self.outlets[sink].work.notify()
            for receipt in step.on_delivery:
                receipt.chunks.update(chunk.id for chunk in step.chunks)
            self._count_letters(step.letters)
            self._unwritten_saved_size += step.saved_size
            self._fold_delivered_steps()
            self._steps.append(step)
            self.steps_made += bool(deliveries or step.letters)
            self._wake_committer(was_idle)

    # For senders

    def take(self, backlog: Lane) -> Span | None:
        """The sink's next events, if it has any."""
        while True:
            with self._lock:
                if not backlog.on_disk:
                    return backlog.hand_over(backlog.dequeue()) if backlog.in_memory else None
            chunk_id, events, size, damaged = self._state.read_spool(
                backlog.outlet.sink, backlog.key, backlog.last_taken
            )
            chunk = Chunk(chunk_id, backlog, events)
            chunk.stored_size = size
            with self._lock:
                backlog.on_disk -= 1
                backlog.events -= damaged
                span = backlog.hand_over(chunk)
                if events:
                    return span
                self.settle([span])

    def newest(self, backlog: Lane) -> tuple[int, Batch] | None:
        """The id and the events of the last chunk that the sender has yet to take."""
        with self._lock:
            if backlog.in_memory:
                return backlog.in_memory[-1].id, backlog.in_memory[-1].events
            if not backlog.on_disk:
                return None
        spooled = self._state.read_spool(backlog.outlet.sink, backlog.key, 0, last=True)
        return (spooled.id, spooled.events) if spooled.events else None

    def note_failure(self, backlog: Lane, reason: str, *, starving: bool) -> None:
        with self._lock:
            backlog.failing_since, backlog.trouble = backlog.failing_since or time.monotonic(), reason
            backlog.outlet.retries += 1
            backlog.outlet.starving = starving
            self.room.notify_all()

    def rewind(self, backlog: Lane) -> bool:
        with self._lock:
            return backlog.rewind()

    def settle(self, spans: Iterable[Span], letters: Iterable[DeadLetter] = ()) -> None:
        """The events were delivered, or became these dead letters."""
        with self._lock:
            was_idle = not self._has_changes()
            letters = list(letters)
            for span in spans:
                if not letters:
                    span.chunk.backlog.outlet.delivered += span.stop - span.start
                    span.chunk.backlog.outlet.delivered_size += span.size
                span.chunk.backlog.settle(span)
            self._sink_letters += letters
            self._count_letters(letters)
            self._wake_committer(was_idle)
            self.room.notify_all()

    # For the agent

    def arrange(self, sinks: Mapping[str, Sink], letters_limit: int) -> None:
        """A sink that is left out must have nothing undelivered or uncommitted."""
        memory = max(MEMORY_FOR_SINKS // len(sinks), LEAST_MEMORY_FOR_A_SINK)
        with self._lock:
            self.outlets = {
                name: self.outlets.get(name) or SinkQueue(name, threading.Condition(self._lock))
                for name in sinks
            }
            for name, sink in sinks.items():
                self.outlets[name].spool_limit = sink.spool_size
                self.outlets[name].memory_limit = memory + MEMORY_FOR_A_REQUEST * (
                    sink.requests_in_flight - 1 + sink.is_routed
                )
            self._letters_limit = letters_limit
            self.room.notify_all()

    def commit_until_closed(self) -> None:
        while True:
            with self._lock:
                self._commit_wanted.wait_for(lambda: self._closed or self._has_changes())
                self._commit_wanted.wait_for(lambda: self._closed or self._commit_now, COMMIT_INTERVAL)
                self._commit_now = False
                if self._closed:
                    return
            self._commit_what_is_due()

    def commit_everything(self) -> None:
        """Spool all that is undelivered. If that fails, still record what was delivered, and raise."""
        try:
            self._commit(lambda step: True)
        except WriteFailed:
            self._commit(lambda step: step.delivered)
            if self._steps:
                raise

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._commit_wanted.notify()

    # Commits

    @property
    def _unwritten_size(self) -> int:
        return self._unwritten_letters_size + self._unwritten_saved_size

    def _has_changes(self) -> bool:
        return bool(self._steps or self._sink_letters or any(o.outdated for o in self.outlets.values()))

    def _count_letters(self, letters: list[DeadLetter]) -> None:
        for letter in letters:
            self.letters_made[letter.component] += 1
            self._unwritten_letters_size += letter.size

    def _fold_delivered_steps(self) -> None:
        """Between commits, only the latest of each saved value need stay in memory."""
        if not self._committing.locked():
            while len(self._steps) > 1 and self._steps[0].delivered and self._steps[1].delivered:
                first = self._steps.popleft()
                first.absorb(self._steps[0])
                self._steps[0] = first

    def _wake_committer(self, was_idle: bool) -> None:
        due = itertools.takewhile(self._is_due, self._steps)
        self._commit_now |= not self.cannot_write and (
            self._unwritten_size > MEMORY_FOR_LETTERS_AND_STATE // 2
            or any(map(self._is_pressed, self.outlets.values()))
            or any(step.on_commit or step.on_delivery for step in due)
        )
        if was_idle or self._commit_now:
            self._commit_wanted.notify()

    @staticmethod
    def _is_pressed(outlet: SinkQueue) -> bool:
        if outlet.spool_full and any(not chunk.left for chunk in outlet.outdated.values()):
            return True
        filling = outlet.uncommitted_memory > outlet.memory_limit // 2
        return filling and any(lane.behind and lane.in_memory for lane in outlet.lanes.values())

    @staticmethod
    def _is_due(step: Step) -> bool:
        if all(chunk.backlog.behind for chunk in step.chunks if chunk.left):
            return True
        return time.monotonic() - step.begun > SPILL_AFTER

    def _commit_what_is_due(self) -> None:
        undelivered = sum(outlet.uncommitted_size for outlet in self.outlets.values())
        if self._state.has_space(undelivered):
            try:
                self._commit(self._is_due)
                return
            except WriteFailed as error:
                log.warning("%s; reading waits until it can be written", error)
        elif undelivered:
            log.warning(
                "the disk of %s is nearly full, so nothing is spooled and reading waits for the sinks",
                self._state.path,
            )
        try:
            self._commit(lambda step: step.delivered)
        except WriteFailed as error:
            log.warning("%s; reading waits until it can be written", error)
            self.cannot_write = True

    def _commit(self, include: Callable[[Step], bool]) -> None:
        with self._committing:
            with self._lock:
                steps = list(itertools.takewhile(include, self._steps))
                whole = Step(letters=self._sink_letters.copy())
                letters_of_sinks = len(whole.letters)
                for step in steps:
                    whole.absorb(step)
                chunks = [
                    chunk for o in self.outlets.values() for chunk in o.outdated.values()
                ] + whole.chunks
                spooled = {
                    chunk.id: (chunk.backlog.outlet.sink, chunk.backlog.key, chunk.unsettled())
                    for chunk in chunks
                }
            changes = Changes(whole.saved, spooled, whole.letters, whole.replayed)
            sizes = self._state.commit(changes) if changes != Changes() else {}
            with self._lock:
                for chunk in chunks:
                    chunk.backlog.stored(chunk, len(spooled[chunk.id][2]), sizes[chunk.id])
                for _ in steps:
                    self._steps.popleft()
                del self._sink_letters[:letters_of_sinks]
                self._unwritten_letters_size -= sum(letter.size for letter in whole.letters)
                self._unwritten_saved_size -= whole.saved_size
                self.cannot_write = False
                self.room.notify_all()
            for callback in whole.on_commit + self._receipts.due(whole.on_delivery, sizes):
                callback()

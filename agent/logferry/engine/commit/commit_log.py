"""Keeps every step until it is stored, and commits the steps in order. This is where positions are saved.

A commit writes the oldest steps in one transaction, with no gap among those that share a component: what they
saved, their dead letters, and, into the spools, whatever of them is still undelivered. So a position is never
stored without its events being delivered or stored, and no event is stored without its position.
"""

import itertools
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping

from logferry.api.components import Sink
from logferry.engine.commit.step import DeliveryCallbacks, Step
from logferry.engine.delivery import eviction
from logferry.engine.delivery.lane import EventsByLane, Lane
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry.engine.runtime.backpressure import Backpressure
from logferry.state import Changes, State, WriteFailed
from logferry.state.store import SpoolKey, SpoolSummary

log = logging.getLogger("logferry")

COMMIT_INTERVAL = 0.5
SPOOL_AFTER = 0.75
MEMORY_FOR_DEAD_LETTERS_AND_STATE = 8 << 20
MAX_UNCOMMITTED_STEPS = 4096


class CommitLog:
    """Any thread may call it. It may call a queue while it holds its own lock, but never the reverse."""

    def __init__(self, state: State, backpressure: Backpressure) -> None:
        self._state, self._backpressure = state, backpressure
        self._lock = threading.RLock()
        self._commit_wanted = threading.Condition(self._lock)
        self._one_commit_at_a_time = threading.Lock()
        spools: dict[str, dict[SpoolKey, SpoolSummary]] = {}
        for key, spool in state.spools().items():
            spools.setdefault(key.sink, {})[key] = spool
        self.queues = {sink: self._new_queue(sink, lanes) for sink, lanes in spools.items()}
        """By sink. The dict is replaced, never changed, so it can be read without the lock."""
        self._chunk_ids = itertools.count(state.last_chunk_id() + 1)
        self._steps: deque[Step] = deque()
        self._is_committing = False
        self._callback_count = 0
        self._delivery_callbacks = DeliveryCallbacks()
        self._dead_letter_counts: Counter[str] = Counter()
        self._dead_letters_limit = self._dead_letters_size = self._saved_size = 0
        self._commit_now = self._committer_is_idle = self._closed = False
        self.cannot_write = False
        self.steps_with_events = 0

    def lanes(self) -> list[Lane]:
        return [lane for queue in self.queues.values() for lane in queue.lanes()]

    def dead_letter_counts(self) -> Counter[str]:
        """How many each component has made since the agent started."""
        with self._lock:
            of_sinks = Counter({name: queue.dead_letter_count for name, queue in self.queues.items()})
            return self._dead_letter_counts + of_sinks

    @property
    def dead_letters_full(self) -> bool:
        # In this order, a commit between the two reads counts them twice rather than not at all.
        return self._uncommitted_dead_letters_size + self._state.dead_letters_size >= self._dead_letters_limit

    @property
    def is_blocked(self) -> bool:
        """It lacks room, and the next commit will not make any."""
        return self.cannot_write or self.dead_letters_full

    def has_room(self, *, for_replay: bool = False) -> bool:
        return (
            not self.cannot_write
            and len(self._steps) < MAX_UNCOMMITTED_STEPS
            and self._uncommitted_size < MEMORY_FOR_DEAD_LETTERS_AND_STATE
            and (for_replay or not self.dead_letters_full)
        )

    def spare_disk_space(self) -> int:
        return self._state.spare_space(sum(queue.room.left_in_spool for queue in self.queues.values()))

    def add(self, step: Step, deliveries: Mapping[str, EventsByLane], *, has_lingered: bool = False) -> None:
        """Append a step, and queue its events for the sinks that `deliveries` names."""
        with self._lock:
            step.touches.update(deliveries)
            for sink, events in deliveries.items():
                step.chunks += self.queues[sink].add(
                    events, self._chunk_ids, replayed=bool(step.replayed), has_lingered=has_lingered
                )
            for callback in step.on_delivery:
                callback.chunks.update(chunk.id for chunk in step.chunks)
            for letter in step.dead_letters:
                self._dead_letter_counts[letter.component] += 1
                self._dead_letters_size += letter.size
            self._saved_size += step.saved_size
            self._callback_count += len(step.on_commit) + len(step.on_delivery)
            self._merge_delivered_steps()
            self._steps.append(step)
            if deliveries or step.dead_letters:
                self.steps_with_events += 1
            self._wake_committer()

    def configure(self, sinks: Mapping[str, Sink], dead_letters_limit: int) -> None:
        """Give each sink a queue. A sink that is left out must have nothing undelivered or uncommitted."""
        with self._lock:
            for name in self.queues.keys() - sinks.keys():
                self._dead_letter_counts[name] += self.queues[name].dead_letter_count
            self.queues = {name: self.queues.get(name) or self._new_queue(name, {}) for name in sinks}
            for name, sink in sinks.items():
                self.queues[name].set_limits(sink, len(sinks), dead_letters_limit)
            self._dead_letters_limit = dead_letters_limit
        self._backpressure.recheck()

    def make_room_if_due(self) -> None:
        """Call it now and then: time alone can make a full spool give up events."""
        if any(queue.room.is_spool_full for queue in self.queues.values()):
            self._backpressure.recheck()
        if any(map(eviction.must_make_room, self.queues.values())):
            with self._lock:
                self._commit_now = True
                self._commit_wanted.notify()

    def run(self) -> None:
        """The body of the thread that commits, until `close`."""
        while True:
            with self._lock:
                self._committer_is_idle = True
                self._commit_wanted.wait_for(lambda: self._closed or self._commit_now or self._has_changes())
                self._committer_is_idle = False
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

    def _new_queue(self, sink: str, spools: Mapping[SpoolKey, SpoolSummary]) -> SinkQueue:
        return SinkQueue(sink, self._state, spools, self._on_queue_change)

    def _on_queue_change(self, queue: SinkQueue) -> None:
        with self._lock:
            self._wake_committer()
        if queue.room.take_wake_up():
            self._backpressure.recheck()

    @property
    def _uncommitted_dead_letters_size(self) -> int:
        size = self._dead_letters_size
        for queue in self.queues.values():
            size += queue.uncommitted_dead_letters_size
        return size

    @property
    def _uncommitted_size(self) -> int:
        return self._uncommitted_dead_letters_size + self._saved_size

    def _has_changes(self) -> bool:
        return bool(self._steps) or any(queue.has_changes for queue in self.queues.values())

    def _merge_delivered_steps(self) -> None:
        """Saves memory between commits: a merged step keeps only the latest of each saved value."""
        if self._is_committing:
            return
        while len(self._steps) > 1 and self._steps[0].delivered and self._steps[1].delivered:
            first = self._steps.popleft()
            first.absorb(self._steps[0])
            self._steps[0] = first

    def _wake_committer(self) -> None:
        due = self._committable(self._is_due) if self._callback_count else ()
        if not self.cannot_write and (
            self._uncommitted_size > MEMORY_FOR_DEAD_LETTERS_AND_STATE // 2
            or any(queue.needs_commit_now for queue in self.queues.values())
            or any(step.on_commit or step.on_delivery for step in due)
        ):
            self._commit_now = True
        if self._committer_is_idle or self._commit_now:
            self._commit_wanted.notify()

    def _committable(self, include: Callable[[Step], bool]) -> Iterator[Step]:
        held_up: set[str] = set()
        for step in self._steps:
            if held_up.isdisjoint(step.touches) and include(step):
                yield step
            else:
                held_up |= step.touches

    @staticmethod
    def _is_due(step: Step) -> bool:
        """A step waits briefly for its delivery, which saves writing its events to the spool."""
        if all(chunk.lane.is_behind for chunk in step.chunks if chunk.left):
            return True
        return time.monotonic() - step.begun > SPOOL_AFTER

    def _commit_what_is_due(self) -> None:
        undelivered = sum(queue.room.uncommitted_size for queue in self.queues.values())
        if self._state.has_space(undelivered):
            try:
                self._commit(self._is_due)
                for queue in self.queues.values():
                    eviction.make_room(queue)
                return
            except WriteFailed as error:
                log.warning("%s; reading waits until it can be written", error)
        elif undelivered:
            log.warning(
                "the disk of %s is nearly full, so nothing is spooled and reading waits for the sinks",
                self._state.path,
            )
        try:
            for queue in self.queues.values():
                eviction.do_without_spool(queue)
            self._commit(lambda step: step.delivered)
        except WriteFailed as error:
            log.warning("%s; reading waits until it can be written", error)
            self.cannot_write = True

    def _commit(self, include: Callable[[Step], bool]) -> None:
        """Write the steps that `include` accepts, but none that must follow one which it refuses."""
        with self._one_commit_at_a_time:
            merged = Step()
            with self._lock:
                included, self._is_committing = set(), True
                for step in self._committable(include):
                    merged.absorb(step)
                    included.add(id(step))
            try:
                stored_sizes = self._write(merged)
                with self._lock:
                    self._steps = deque(step for step in self._steps if id(step) not in included)
                    self._callback_count -= len(merged.on_commit) + len(merged.on_delivery)
                    self._dead_letters_size -= sum(letter.size for letter in merged.dead_letters)
                    self._saved_size -= merged.saved_size
                    self.cannot_write = False
            finally:
                self._is_committing = False
            self._backpressure.recheck()
            for callback in merged.on_commit + self._delivery_callbacks.due(merged.on_delivery, stored_sizes):
                callback()

    def _write(self, step: Step) -> dict[int, int]:
        """One transaction, with what has changed in the queues. Returns the stored size of each chunk."""
        snapshots = {
            queue: queue.snapshot(chunk for chunk in step.chunks if chunk.lane.sink == name)
            for name, queue in self.queues.items()
        }
        spooled = {
            chunk.ref: (chunk.log.spool_key, events)
            for snapshot in snapshots.values()
            for chunk, events in snapshot.unsettled.items()
        }
        of_sinks = [letter for snapshot in snapshots.values() for letter in snapshot.dead_letters]
        for snapshot in snapshots.values():
            step.saved.update(snapshot.saved)
        changes = Changes(step.saved, spooled, of_sinks + step.dead_letters, step.replayed)
        stored_sizes = self._state.commit(changes) if changes != Changes() else {}
        for queue, snapshot in snapshots.items():
            queue.mark_committed(snapshot, stored_sizes)
        return stored_sizes

"""Uploads one lane's objects, each only once its events and its manifest are stored."""

import logging
import random
import time
from collections.abc import Callable, Iterator

from logferry.api.errors import Fatal, Reject, Retry
from logferry.api.object_sink import ObjectSink
from logferry.engine.delivery.dispatch import Dispatcher
from logferry.engine.delivery.lane import Lane
from logferry.engine.delivery.manifests import Manifest
from logferry.engine.delivery.moves import FOR_EVENTS, Wait
from logferry.engine.delivery.objects import Upload
from logferry.engine.delivery.pacing import Backoff
from logferry.engine.delivery.retry_policy import MAX_RETRY_AFTER
from logferry.engine.delivery.sender import AT_ONCE
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry_native.events.batch import Batch

STORED_WITHIN = 5.0
POLL_INTERVAL = 0.01


class ObjectSender:
    """Takes the place of `Sender`. A store does not read what it is given, so no failure blames an event."""

    def __init__(
        self,
        sink: ObjectSink,
        log: logging.Logger,
        lane: Lane,
        queue: SinkQueue,
        is_halted: Callable[[], bool],
    ) -> None:
        self._sink, self._log, self._lane, self._queue, self._is_halted = sink, log, lane, queue, is_halted
        self._backoff = Backoff(random.Random())
        self._is_read_whole = False
        queue.put_back_all(lane)

    @property
    def has_trouble(self) -> bool:
        return self._lane.failing_since is not None

    def take_turn(self, dispatcher: Dispatcher) -> Wait:
        """Make one upload. Returns how long to wait before the next turn."""
        lane, queue = self._lane, self._queue
        manifest = queue.manifests.of(lane)
        upload = Upload(self._sink, lane, queue, manifest)
        if upload.problem:
            self._log.warning("an event went to the dead letters: %s", upload.problem)
        if not upload.spans:
            if manifest and not upload.problem:  # its events were dropped, or moved to the dead letters
                queue.set_manifest(lane, None)
            return AT_ONCE
        if not manifest:
            manifest = Manifest.of(upload.spans, upload.limits)
            queue.set_manifest(lane, manifest)
        if error := self._await_commit(upload) or self._put(dispatcher, manifest.name, upload):
            queue.put_back(upload.spans)
            return AT_ONCE if self._is_halted() else self._back_off(error)
        if self.has_trouble:
            self._log.info("delivering again")
        self._backoff.reset()
        queue.clear_failure(lane)
        queue.settle_object(upload.spans)
        return AT_ONCE if lane.waiting else FOR_EVENTS

    def _await_commit(self, upload: Upload) -> Retry | None:
        deadline = time.monotonic() + STORED_WITHIN
        while not self._queue.is_stored(self._lane, upload.spans):
            if self._is_halted() or time.monotonic() > deadline:
                return Retry("the next object cannot be recorded in the state yet")
            time.sleep(POLL_INTERVAL)
        return None

    def _put(self, dispatcher: Dispatcher, name: str, upload: Upload) -> Retry | Reject | None:
        for destination, parts in upload.objects.values():
            if error := dispatcher.put(destination, name, self._watched(upload.batches(parts))):
                return error
            if not self._is_read_whole:
                raise Fatal("put() must store every batch before it returns")
        return None

    def _watched(self, batches: Iterator[Batch]) -> Iterator[Batch]:
        """An upload may take minutes, so each batch that the sink asks for counts as an answer."""

        def watch() -> Iterator[Batch]:
            for batch in batches:
                if self._is_halted():
                    raise Retry("the sink is stopping")
                self._queue.note_answer(self._lane)
                yield batch
            self._is_read_whole = True

        self._is_read_whole = False
        return watch()

    def _back_off(self, error: Retry | Reject) -> Wait:
        self._queue.note_failure(self._lane, str(error), is_unavailable=True, is_healthy=False)
        self._log.warning("%s; events are kept, and retried until they are accepted", str(error).rstrip("."))
        asked = min(error.after, MAX_RETRY_AFTER) if isinstance(error, Retry) else 0
        return Wait(time.monotonic() + max(self._backoff.next_delay(), asked), ends_for_new_events=False)

"""Makes the moves of one lane's retry policy: sends requests, and does with their events what it decides."""

import logging
import math
import random
import time
from collections.abc import Callable, Mapping, Sequence

from logferry.api.components import MAIN, Sink
from logferry.api.errors import Reject, RequestFailed, Retry
from logferry.engine.delivery import requests
from logferry.engine.delivery.dispatch import SendResult, Verdicts
from logferry.engine.delivery.lane import Lane, Route, Span
from logferry.engine.delivery.moves import FOR_EVENTS, Fate, LookAhead, Move, Retest, Send, Sent, Wait
from logferry.engine.delivery.pacing import DurationLimit
from logferry.engine.delivery.requests import Request, RequestBuilder
from logferry.engine.delivery.retry_policy import RetryPolicy, State
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry.state import DeadLetter
from logferry_native.events.batch import Batch

Dispatch = Callable[[Batch, Route | None], SendResult]
AT_ONCE = Wait(0.0, ends_for_new_events=False)


class Sender:
    """Only the thread that has claimed the lane may create or call it."""

    def __init__(self, sink: Sink, log: logging.Logger, lane: Lane, queue: SinkQueue) -> None:
        self._sink, self._log, self._lane, self._queue = sink, log, lane, queue
        self._random = random.Random()
        self._policy = RetryPolicy[Span](sink.batch_size, self._random, keeps_whole_order=sink.idempotent)
        self._has_warned = lane.failing_since is not None
        self._is_unavailable, self._duration_limit = False, DurationLimit()
        queue.put_back_all(lane)

    @property
    def has_trouble(self) -> bool:
        return self._policy.state is not State.DELIVERING

    def take_turn(self, dispatch: Dispatch) -> Wait:
        """Make one request, if there is one to make. Returns how long to wait before the next turn."""
        backlog = loaded = self._queue.backlog(self._lane)
        if self._lane.held_memory > requests.MAX_HELD_MEMORY:
            loaded = {key: 0 for key in backlog if (log := self._lane.logs.get(key)) and log.put_back}
        match move := self._policy.next(time.monotonic(), backlog, loaded.keys()):
            case Wait():
                return self._report(move)
            case Send():
                self._send(dispatch, move)
            case Retest():
                self._retest(dispatch, move)
            case LookAhead():
                self._look_ahead(dispatch, move)
        if not self.has_trouble:
            return AT_ONCE if self._lane.waiting else FOR_EVENTS
        # Many destinations or logs may fail at once, and each would keep its chunks in memory.
        if self._sink.is_routed or self._lane.held_memory > requests.MAX_HELD_MEMORY:
            self._queue.unload(self._lane)
        return AT_ONCE

    def _send(self, dispatch: Dispatch, move: Send) -> None:
        max_size = int(min(move.max_size, self._duration_limit.max_size))
        # A repeat must have the same events, whatever the other lanes have come to hold.
        is_repeat = self._policy.state is State.REPEATING
        enough = math.inf if is_repeat else self._queue.room.request_share(self._lane)
        request = RequestBuilder(self._sink, self._lane, self._queue, move.counts, max_size, enough).build()
        if not request.spans:
            return
        events, began = request.events(), time.monotonic()
        match _attempt(dispatch, events, request.route()):
            case Retry() | Reject() as error:
                self._failed(move, request, events.size, error)
            case verdicts if verdicts:
                self._judged_one_by_one(move, request, events.size, verdicts)
            case _:
                if not self._sink.batch_wait:  # which asks for large requests
                    self._duration_limit.note_success(began, events.size, time.monotonic() - began)
                if self._succeeded(move, self._sent(request, events.size)) is Fate.DELIVERED:
                    self._deliver(request.spans)
                else:
                    self._queue.put_back(request.spans)

    def _failed(self, move: Send, request: Request, size: int, error: Retry | Reject) -> None:
        if isinstance(error, Reject) and error.certain:
            fate = Fate.DEAD_LETTER
            self._policy.skip(move)
        else:
            fate = self._tell_failure(move, error, self._sent(request, size))
        if fate is Fate.DEAD_LETTER:
            for span in request.spans:
                self._dead_letter(span, error)
        elif fate is Fate.PUT_BACK:
            self._queue.put_back(request.spans)

    def _judged_one_by_one(self, move: Send, request: Request, size: int, verdicts: Verdicts) -> None:
        accepted, failed, errors = list[Span](), list[Span](), list[Retry | Reject]()
        # While an earlier event is undecided, a later write to the same key has to be made again after it.
        must_repeat = self._sink.idempotent and self._policy.parked_count > 0
        for index, span in enumerate(request.singles()):
            verdict = verdicts.get(index)
            if isinstance(verdict, Reject) and (verdict.certain or len(verdicts) < len(request)):
                self._dead_letter(span, verdict)
            elif verdict is None and not must_repeat:
                accepted.append(span)
            else:
                failed.append(span)
                errors += [verdict] if verdict else []
                must_repeat = self._sink.idempotent
        if len(verdicts) < len(request):
            self._succeeded(move, self._sent(request, size))
        if accepted:
            # Its oldest event may be stuck for good, however many others pass.
            self._deliver(accepted, is_progress=not isinstance(verdicts.get(0), Retry))
        if errors:
            self._failed(move, Request(failed), sum(span.size for span in failed), max(errors, key=_caution))
        else:
            self._queue.put_back(failed)

    def _retest(self, dispatch: Dispatch, move: Retest[Span]) -> None:
        span = move.parked.event
        result = _attempt(dispatch, span.events, span.chunk.route)
        if not isinstance(result, Retry | Reject):
            if self._succeeded(move) is Fate.DELIVERED:
                self._deliver([span])
        elif self._tell_failure(move, result) is Fate.DEAD_LETTER:
            self._dead_letter(span, result)

    def _look_ahead(self, dispatch: Dispatch, move: LookAhead) -> None:
        """The event stays in its queue, which settles it when its turn comes."""
        backlog = self._queue.backlog(self._lane)
        keys = sorted(backlog, key=backlog.__getitem__)
        for log in self._queue.oldest_first(self._lane, keys[self._likely_first(len(keys)) :][:1]):
            chunk_id, events = self._queue.newest(log)
            if not events:
                break
            index = len(events) - 1 - self._likely_first(len(events))
            if events.origin(index) in log.sent_early.get(chunk_id, ()):
                break
            result = _attempt(dispatch, events[index : index + 1], None)
            if isinstance(result, Retry | Reject):
                self._tell_failure(move, result)
            elif self._succeeded(move) is Fate.DELIVERED:
                log.sent_early.setdefault(chunk_id, set()).add(events.origin(index))
            return
        self._policy.skip(move)

    def _likely_first(self, count: int) -> int:
        return self._random.choice([0, self._random.randrange(max(count, 1))])

    def _sent(self, request: Request, size: int) -> Sent[Span]:
        first = request.spans[0]
        only_event = first if len(request.spans) == first.length == 1 else None
        return Sent(request.counts(), size, only_event, first.chunk.id in self._lane.replayed_chunks)

    def _succeeded(self, move: Move[Span], sent: Sent[Span] | None = None) -> Fate:
        self._is_unavailable = False
        fate = self._policy.succeeded(time.monotonic(), move, sent)
        if released := self._policy.take_released():
            self._queue.put_back(released)
        return fate

    def _tell_failure(self, move: Move[Span], error: Retry | Reject, sent: Sent[Span] | None = None) -> Fate:
        self._is_unavailable = isinstance(error, Retry) and not isinstance(error, RequestFailed)
        return self._policy.failed(time.monotonic(), move, error, sent)

    def _deliver(self, spans: Sequence[Span], *, is_progress: bool = True) -> None:
        if is_progress and self._lane.failing_since:
            self._queue.clear_failure(self._lane)
        self._queue.settle(spans)
        if self._has_warned and is_progress and not self.has_trouble:
            self._has_warned = False
            self._log.info("delivering again")

    def _dead_letter(self, span: Span, error: Retry | Reject) -> None:
        self._log.warning("an event went to the dead letters: %s", error)
        self._queue.clear_failure(self._lane)
        self._queue.progress.note_rejection(span.length, str(error))
        self._queue.dead_letter(span, DeadLetter.for_each(span.events, self._lane.sink, MAIN, str(error)))

    def _report(self, wait: Wait) -> Wait:
        if wait.reason:
            self._has_warned = True
            self._queue.note_failure(
                self._lane, wait.reason, is_unavailable=self._is_unavailable, is_healthy=wait.is_healthy
            )
            self._log.warning(
                "%s; events are kept, and retried until they are accepted", wait.reason.rstrip(".")
            )
        return wait


def _attempt(dispatch: Dispatch, events: Batch, route: Route | None) -> SendResult:
    result = dispatch(events, route)
    return result.get(0, {}) if len(events) == 1 and isinstance(result, Mapping) else result


def _caution(error: Retry | Reject) -> tuple[bool, bool, float]:
    """Of several verdicts, the one that blames the events least counts for all."""
    is_retry = isinstance(error, Retry)
    return is_retry, not isinstance(error, RequestFailed), error.after if isinstance(error, Retry) else 0

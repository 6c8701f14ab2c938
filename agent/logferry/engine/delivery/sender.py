"""Delivers one lane's events in order, with one request in flight. This is where requests are retried.

A refusal may be the fault of the events or of the destination, and only a success tells which. So a refused
request is halved down to single events. Those are parked until another is accepted, and then get a last try.
"""

import logging
import math
import random
from collections import deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

from logferry.api.components import MAIN, Sink
from logferry.api.errors import Reject, Retry, TooLarge
from logferry.engine.delivery import requests
from logferry.engine.delivery.dispatch import SendResult, Verdicts
from logferry.engine.delivery.lane import Lane, Route, Span
from logferry.engine.delivery.requests import Request, RequestBuilder, SizeLimit
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry.state import DeadLetter
from logferry_native.events.batch import Batch

FIRST_DELAY = 0.25
MAX_DELAY = 10.0
MAX_RETRY_AFTER = 600.0
# This many events refused with no success between them are taken for an outage.
LONG_RUN = 16
# Each round of such an outage tries half as many new events as are parked, up to this.
MAX_TRIES_PER_ROUND = 64
# From this round on, an event from far ahead is tried too.
LOOK_AHEAD_FROM_ROUND = 4
# No outage is needed to explain a 413 for an event of this size.
CERTAINLY_TOO_LARGE = 32 << 10


class Wait(NamedTuple):
    seconds: float
    early_for_events: bool = False


Send = Callable[[Batch, Route | None], SendResult]
AT_ONCE, FOR_EVENTS = Wait(0), Wait(math.inf, early_for_events=True)


class Parked(NamedTuple):
    span: Span
    reason: str
    singled_out: bool
    """The destination accepted events that were first refused along with this one."""


class Sender:
    def __init__(self, sink: Sink, log: logging.Logger, lane: Lane, queue: SinkQueue) -> None:
        self._sink, self._log, self._lane, self._queue = sink, log, lane, queue
        self._wait, self._probe_is_due = AT_ONCE, False
        self._builder, self._size_limit = RequestBuilder(lane, queue), SizeLimit(sink.batch_size)
        self._requests: deque[Request] = deque()
        self._parked: deque[Parked] = deque()
        self._may_park, self._round = LONG_RUN, 0
        self._accepted = 0
        self._delay = 0.0
        self._has_warned = lane.failing_since is not None

    def take_turn(self, send: Send) -> Wait:
        """Make a request, if there is one to make. Returns how long to wait before the next turn."""
        self._wait = AT_ONCE
        if self._probe_is_due:
            self._probe_is_due = False
            self._try_parked_again(send)
        elif self._may_park > 0 and (request := self._next_request()) is not None:
            self._send(send, request)
            if self._wait is AT_ONCE and not (self._requests or self._parked or self._builder.holds_events):
                self._wait = FOR_EVENTS
        elif self._parked:
            self._wait_to_try_parked()
        else:
            self._wait = FOR_EVENTS
        return self._wait

    def _next_request(self) -> Request | None:
        if self._requests:
            return self._requests.popleft()
        # In an outage of refusals, halving would only double the requests.
        size = 0 if len(self._parked) >= LONG_RUN else self._size_limit.value
        return self._builder.next_request(size, may_hold_more=not self._parked)

    @staticmethod
    def _attempt(send: Send, events: Batch, route: Route | None = None) -> SendResult:
        result = send(events, route)
        return result.get(0, {}) if len(events) == 1 and isinstance(result, Mapping) else result

    def _send(self, send: Send, request: Request) -> None:
        events = request.events()
        match self._attempt(send, events, request.route()):
            case Retry() as retry:
                self._requests.appendleft(request)
                self._back_off(retry)
                self._free_memory()
            case Reject() as refusal:
                self._refused(request, refusal, events.size)
            case verdicts if verdicts:
                self._partly_accepted(request, verdicts)
            case _:
                self._size_limit.accepted(events.size)
                self._accept(request.spans)

    def _accept(self, spans: list[Span]) -> None:
        self._accepted += 1
        self._clear_failure()
        self._may_park, self._round = LONG_RUN, 0
        if spans and self._parked and self._sink.idempotent:
            # A parked event may yet be accepted, and must not overwrite these later ones.
            self._requests.appendleft(Request(spans))
        else:
            self._queue.settle(spans)
        if self._has_warned:
            self._has_warned = False
            self._log.info("delivering again")
        # The destination works. Whatever it refuses once more is at fault.
        while self._parked:
            self._requests.appendleft(Request([self._parked.pop().span], last_chance=True))

    def _refused(self, request: Request, refusal: Reject, size: int) -> None:
        since = self._accepted if request.accepted_before_refusal is None else request.accepted_before_refusal
        too_large = isinstance(refusal, TooLarge)
        if refusal.certain:
            for span in request.spans:
                self._dead_letter(span, str(refusal))
        elif len(request) > 1:
            if too_large:
                self._size_limit.refused(size)
            self._requests.extendleft(Request(half, since) for half in reversed(request.halves()))
        elif request.last_chance or (too_large and size >= CERTAINLY_TOO_LARGE):
            self._dead_letter(request.spans[0], str(refusal))
        else:
            self._park(Parked(request.spans[0], str(refusal), singled_out=self._accepted > since))

    def _partly_accepted(self, request: Request, verdicts: Verdicts) -> None:
        singles = request.singles()
        accepted = [span for index, span in enumerate(singles) if index not in verdicts]
        retries = {
            index: verdict for index, verdict in sorted(verdicts.items()) if isinstance(verdict, Retry)
        }
        if retries:
            self._requests.appendleft(Request([singles[index] for index in retries]))
        if accepted:
            self._accept(accepted)
        for index in sorted(verdicts.keys() - retries.keys()):
            verdict = verdicts[index]
            if accepted or (isinstance(verdict, Reject) and verdict.certain):
                self._dead_letter(singles[index], str(verdicts[index]))
            else:
                self._park(Parked(singles[index], str(verdicts[index]), singled_out=False))
        if retries:
            self._back_off(max(retries.values(), key=lambda retry: retry.after))

    def _park(self, parked: Parked) -> None:
        if parked.span.chunk.id in self._lane.replayed_chunks:  # it was a dead letter once already
            self._dead_letter(parked.span, parked.reason)
        else:
            self._parked.append(parked)
            self._may_park -= 1

    @property
    def _holds_too_much(self) -> bool:
        return self._lane.held_memory > requests.MAX_HELD_MEMORY

    @property
    def _in_outage(self) -> bool:
        return self._holds_too_much or len(self._parked) >= LONG_RUN

    def _wait_to_try_parked(self) -> None:
        """Only parked events are left to try, so schedule a probe with one of them."""
        self._probe_is_due, (_, reason, singled_out) = True, self._parked[0]
        if self._in_outage:
            self._unsplit()
            self._back_off(Retry(f"every event is refused ({reason}), which is taken for an outage"))
        elif not singled_out:
            self._note_failure(f"an event was refused ({reason})")
            self._log.warning("an event was refused (%s); it is kept until another is accepted", reason)
            self._wait = Wait(self._next_delay(), early_for_events=True)

    def _try_parked_again(self, send: Send) -> None:
        """Send one parked event, to see whether the destination has recovered."""
        outage = self._in_outage
        # When no new event can be taken, one bad event at the front must not hide a recovery.
        probe = random.choice(self._parked) if self._holds_too_much else self._parked[0]
        match self._attempt(send, probe.span.events):
            case Retry() as retry:
                self._back_off(retry)
            case Reject() as refusal:
                self._may_park = min(max(LONG_RUN, len(self._parked) // 2), MAX_TRIES_PER_ROUND)
                if outage:
                    self._round += 1
                if self._round >= LOOK_AHEAD_FROM_ROUND:
                    self._look_ahead(send)
                elif probe.singled_out and not outage:
                    self._dead_letter(self._parked.popleft().span, str(refusal))
            case _:  # so it was the destination's fault
                self._parked.remove(probe)
                self._unsplit()
                self._builder.put_back(parked.span for parked in self._parked)
                self._parked.clear()
                self._accept([probe.span])

    def _free_memory(self) -> None:
        """Many destinations may be down at once, so a failing lane frees the chunks that are spooled."""
        if self._sink.is_routed and not self._parked and self._queue.rewind(self._lane):
            self._requests.clear()
            self._builder.forget()

    def _unsplit(self) -> None:
        """Put the halves of refused requests back, to be cut into requests again."""
        self._builder.put_back(span for request in self._requests for span in request.spans)
        self._requests.clear()

    def _look_ahead(self, send: Send) -> None:
        """Send one of the newest events out of order, to tell a long run of bad events from an outage."""
        ahead = self._builder.far_ahead()
        if ahead is None or self._attempt(send, ahead[1]) != {}:
            return
        run = len(self._parked)
        if not self._sink.idempotent:
            self._builder.skip(*ahead)
        self._accept([])
        self._may_park, self._round = 8 * max(run, LONG_RUN), LOOK_AHEAD_FROM_ROUND - 1

    def _dead_letter(self, span: Span, reason: str) -> None:
        self._log.warning("an event went to the dead letters: %s", reason)
        if not self._parked:  # the destination is not what holds this lane up
            self._clear_failure()
        self._queue.settle([span], DeadLetter.for_each(span.events, self._lane.sink, MAIN, reason))

    def _note_failure(self, reason: str) -> None:
        self._queue.note_failure(self._lane, reason, all_rejected=len(self._parked) == self._lane.undelivered)

    def _clear_failure(self) -> None:
        self._delay = 0.0
        self._queue.clear_failure(self._lane)

    def _next_delay(self) -> float:
        self._delay = min(max(2 * self._delay, FIRST_DELAY), MAX_DELAY)
        return self._delay * random.uniform(0.5, 1)

    def _back_off(self, retry: Retry | Reject) -> None:
        self._note_failure(str(retry))
        self._has_warned = True
        self._log.warning("%s; events are kept, and retried until they are accepted", retry)
        after = min(retry.after, MAX_RETRY_AFTER) if isinstance(retry, Retry) else 0
        self._wait = Wait(max(after, self._next_delay()))

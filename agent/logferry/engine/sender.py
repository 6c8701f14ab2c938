"""Delivers one sink's backlog, in order, with one request in flight.

A refusal may be the fault of the events or of the destination, and only a success tells which.
"""

import logging
import random
import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from logferry.components import MAIN, Sink, verdict_of
from logferry.context import Context
from logferry.engine import requests
from logferry.engine.backlog import Backlog, Span
from logferry.engine.ledger import Ledger
from logferry.engine.requests import Cutter, Request, SizeLimit
from logferry.errors import Fatal, Reject, Retry, TooLarge
from logferry.state import NewLetter
from logferry_native.batch import Batch

FIRST_DELAY = 0.25
LONGEST_DELAY = 10.0
LONGEST_RETRY_AFTER = 600.0
# This many events refused with no success between them are taken for an outage.
LONG_RUN = 16
# Each round of such an outage tries half as many new events as are parked, up to this.
MOST_TRIES_A_ROUND = 64
# From this round on, an event from far ahead is tried too.
LOOK_AHEAD_FROM_ROUND = 4
# No outage is needed to explain a 413 for an event of this size.
CERTAINLY_TOO_LARGE = 32 << 10

Verdicts = Mapping[int, Retry | Reject]


class Parked(NamedTuple):
    span: Span
    reason: str
    singled_out: bool
    """The destination accepted events that were first refused along with this one."""


class Sender:
    def __init__(self, sink: Sink, context: Context, backlog: Backlog, ledger: Ledger) -> None:
        self._sink, self._context, self._backlog, self._ledger = sink, context, backlog, ledger
        self._log: logging.Logger = context.log
        self._cutter, self._size_limit = Cutter(backlog, ledger), SizeLimit(sink.batch_size)
        self._requests: deque[Request] = deque()
        self._parked: deque[Parked] = deque()
        self._may_park, self._round = LONG_RUN, 0
        self._accepted = 0
        self._delay = 0.0
        self._complained = False

    def run(self) -> None:
        if not self._open():
            return
        try:
            while not self._ledger.halted:
                request = self._next_request() if self._may_park > 0 else None
                if request is not None:
                    self._send(request)
                elif self._parked:
                    self._try_parked_again()
                else:
                    self._ledger.wait_for_events(self._backlog, None)
        finally:
            self._sink.close()

    def _open(self) -> bool:
        while not self._ledger.halted:
            try:
                self._sink.open(self._context)
                self._backlog.failing_since = None
                return True
            except (Retry, OSError) as error:
                self._back_off(verdict_of(error))
        return False

    def _next_request(self) -> Request | None:
        if self._requests:
            return self._requests.popleft()
        # In an outage of refusals, halving would only double the requests.
        size = 0 if len(self._parked) >= LONG_RUN else self._size_limit.value
        return self._cutter.next_request(size, may_hold_more=not self._parked)

    def _attempt(self, events: Batch) -> Retry | Reject | Verdicts:
        try:
            verdicts = self._sink.send(events)
        except Fatal:
            raise
        except Exception as error:
            # Without its traceback, which would keep the request's body alive.
            return verdict_of(error).with_traceback(None)
        if verdicts is None:
            return {}
        if not isinstance(verdicts, Mapping) or not all(
            index in range(len(events)) and isinstance(verdict, Retry | Reject)
            for index, verdict in verdicts.items()
        ):
            raise Fatal("send() must return None, or a Retry or a Reject for each failed event's index")
        return verdicts.get(0, {}) if len(events) == 1 else verdicts

    def _send(self, request: Request) -> None:
        events = request.events()
        match self._attempt(events):
            case Retry() as retry:
                self._requests.appendleft(request)
                self._back_off(retry)
            case Reject() as refusal:
                self._refused(request, refusal, events.size)
            case verdicts if verdicts:
                self._partly_accepted(request, verdicts)
            case _:
                self._size_limit.accepted(events.size)
                self._accept(request.spans)

    def _accept(self, spans: list[Span]) -> None:
        self._accepted += 1
        self._delay, self._backlog.failing_since = 0.0, None
        self._may_park, self._round = LONG_RUN, 0
        if spans and self._parked and self._sink.idempotent:
            # A parked event may yet be accepted, and must not overwrite these later ones.
            self._requests.appendleft(Request(spans))
        else:
            self._ledger.settle(spans)
        if self._complained:
            self._complained = False
            self._log.info("delivering again")
        # The destination works. Whatever it refuses once more is at fault.
        while self._parked:
            self._requests.appendleft(Request([self._parked.pop().span], last_chance=True))

    def _refused(self, request: Request, refusal: Reject, size: int) -> None:
        since = self._accepted if request.refused_after is None else request.refused_after
        too_large = isinstance(refusal, TooLarge)
        if len(request) > 1:
            if too_large:
                self._size_limit.refused(size)
            self._requests.extendleft(Request(half, since) for half in reversed(request.halves()))
        elif request.last_chance or refusal.certain or (too_large and size >= CERTAINLY_TOO_LARGE):
            self._bury(request.spans[0], str(refusal))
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
                self._bury(singles[index], str(verdicts[index]))
            else:
                self._park(Parked(singles[index], str(verdicts[index]), singled_out=False))
        if retries:
            self._back_off(max(retries.values(), key=lambda retry: retry.after))

    def _park(self, parked: Parked) -> None:
        if parked.span.chunk.id in self._backlog.replayed_chunks:  # it has been judged before
            self._bury(parked.span, parked.reason)
        else:
            self._parked.append(parked)
            self._may_park -= 1

    def _try_parked_again(self) -> None:
        """Nothing else is to be tried for now. A parked event shows whether the destination has changed."""
        full = self._backlog.held_memory > requests.MOST_HELD_MEMORY
        outage = full or len(self._parked) >= LONG_RUN
        # When no new event can be taken, one bad event at the front must not hide a recovery.
        probe = random.choice(self._parked) if full else self._parked[0]
        if outage:
            self._unsplit()
            self._back_off(Retry(f"every event is refused ({probe.reason}), which is taken for an outage"))
        elif not probe.singled_out:
            self._note_failure()
            self._log.warning("an event was refused (%s); it is kept until another is accepted", probe.reason)
            self._ledger.wait_for_events(self._backlog, self._next_delay())
        if self._ledger.halted:
            return
        match self._attempt(probe.span.events):
            case Retry() as retry:
                self._back_off(retry)
            case Reject() as refusal:
                self._may_park = min(max(LONG_RUN, len(self._parked) // 2), MOST_TRIES_A_ROUND)
                self._round += outage
                if self._round >= LOOK_AHEAD_FROM_ROUND:
                    self._look_ahead()
                elif probe.singled_out and not outage:
                    self._bury(self._parked.popleft().span, str(refusal))
            case _:  # so it was the destination's fault
                self._parked.remove(probe)
                self._unsplit()
                self._cutter.put_back(parked.span for parked in self._parked)
                self._parked.clear()
                self._accept([probe.span])

    def _unsplit(self) -> None:
        self._cutter.put_back(span for request in self._requests for span in request.spans)
        self._requests.clear()

    def _look_ahead(self) -> None:
        """A very long run of bad events ends no other way. It costs one event its place in the order."""
        ahead = self._cutter.far_ahead()
        if ahead is None or self._attempt(ahead[1]) != {}:
            return
        run = len(self._parked)
        if not self._sink.idempotent:
            self._cutter.skip(*ahead)
        self._accept([])
        self._may_park, self._round = 8 * max(run, LONG_RUN), LOOK_AHEAD_FROM_ROUND - 1

    def _bury(self, span: Span, reason: str) -> None:
        self._log.warning("an event went to the dead letters: %s", reason)
        self._ledger.settle([span], NewLetter.for_each(span.events, self._backlog.sink, MAIN, reason))

    def _note_failure(self) -> None:
        if self._backlog.failing_since is None:
            self._backlog.failing_since = time.monotonic()
        self._ledger.note_starving(self._backlog, len(self._parked) == self._backlog.events)

    def _next_delay(self) -> float:
        self._delay = min(max(2 * self._delay, FIRST_DELAY), LONGEST_DELAY)
        return self._delay * random.uniform(0.5, 1)

    def _back_off(self, retry: Retry | Reject) -> None:
        self._note_failure()
        self._complained = True
        self._log.warning("%s; events are kept, and retried until they are accepted", retry)
        after = min(retry.after, LONGEST_RETRY_AFTER) if isinstance(retry, Retry) else 0
        self._ledger.pause(self._backlog, max(after, self._next_delay()))

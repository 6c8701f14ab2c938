"""Delivers one sink's backlog, in order, with one request in flight."""

import logging
import random
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from logferry.components import MAIN, Sink, verdict_of
from logferry.context import Context
from logferry.engine.backlog import Backlog, Span
from logferry.engine.ledger import Ledger
from logferry.errors import Fatal, Reject, Retry, TooLarge
from logferry.state import NewLetter
from logferry_native.combine import concat

FIRST_DELAY = 0.25
LONGEST_DELAY = 10.0
LONGEST_RETRY_AFTER = 600.0
# This many events refused with no success between them are an outage, not bad events.
LONG_RUN = 16
MOST_PARKED_MEMORY = 16 << 20
SIZE_REMEMBERED_FOR = 600.0


@dataclass(frozen=True)
class Request:
    spans: list[Span]
    refused_after: int | None = None
    """How many requests had been accepted when one that held these events was first refused."""
    last_chance: bool = False
    """One event, refused alone before another was accepted."""

    def __len__(self) -> int:
        return sum(span.stop - span.start for span in self.spans)

    def halves(self) -> tuple[list[Span], list[Span]]:
        wanted = len(self) // 2
        for index, span in enumerate(self.spans):
            if wanted < span.stop - span.start:
                head, tail = span.cut(wanted)
                return self.spans[:index] + [head] * bool(wanted), [tail, *self.spans[index + 1 :]]
            wanted -= span.stop - span.start
        raise AssertionError("half of a request lies within it")

    def singles(self) -> list[Span]:
        return [Span(chunk, at, at + 1) for chunk, start, stop in self.spans for at in range(start, stop)]


class Parked(NamedTuple):
    span: Span
    reason: str
    singled_out: bool
    """The destination accepted events that were first refused along with this one."""


class Sender:
    def __init__(self, sink: Sink, context: Context, backlog: Backlog, ledger: Ledger) -> None:
        self._sink, self._context, self._backlog, self._ledger = sink, context, backlog, ledger
        self._log: logging.Logger = context.log
        self._requests: deque[Request] = deque()
        self._uncut: deque[Span] = deque()
        self._parked: deque[Parked] = deque()
        self._may_park = LONG_RUN
        self._accepted = 0
        self._delay = 0.0
        self._size_limit, self._size_limit_until = int(sink.batch_size), 0.0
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
        if time.monotonic() > self._size_limit_until:
            self._size_limit = self._sink.batch_size
        spans: list[Span] = []
        room = self._size_limit
        while span := self._next_span(gathering=bool(spans)):
            events = span.events
            count = events.count_within(max(room, 0))
            if count == len(events):
                spans.append(span)
                room -= events.size
                continue
            if not spans:  # a chunk is cut only if it must be, since a whole one is sent without a copy
                head, span = span.cut(max(count, 1))
                spans.append(head)
            if span.start < span.stop:
                self._uncut.appendleft(span)
            break
        return Request(spans) if spans else None

    def _next_span(self, gathering: bool) -> Span | None:
        if self._uncut:
            return self._uncut.popleft()
        if (gathering or self._parked) and self._backlog.held_memory > MOST_PARKED_MEMORY:
            return None
        return self._ledger.take(self._backlog)

    def _attempt(self, request: Request) -> Retry | Reject | Mapping[int, Retry | Reject]:
        try:
            verdicts = self._sink.send(concat(span.events for span in request.spans))
        except Fatal:
            raise
        except Exception as error:
            # Without its traceback, which would keep the request's body alive.
            return verdict_of(error).with_traceback(None)
        if verdicts is None:
            return {}
        if not isinstance(verdicts, Mapping) or not all(
            index in range(len(request)) and isinstance(verdict, Retry | Reject)
            for index, verdict in verdicts.items()
        ):
            raise Fatal("send() must return None, or a Retry or a Reject for each failed event's index")
        return verdicts.get(0, {}) if len(request) == 1 else verdicts

    def _send(self, request: Request) -> None:
        match self._attempt(request):
            case Retry() as retry:
                self._requests.appendleft(request)
                self._back_off(retry)
            case Reject() as refusal:
                self._refused(request, refusal)
            case verdicts if verdicts:
                self._partly_accepted(request, verdicts)
            case _:
                self._accept(request.spans)

    def _accept(self, spans: list[Span]) -> None:
        self._accepted += 1
        self._delay, self._may_park, self._backlog.failing_since = 0.0, LONG_RUN, None
        self._ledger.settle(spans)
        if self._complained:
            self._complained = False
            self._log.info("delivering again")
        # The destination works. Whatever it refuses once more is at fault.
        while self._parked:
            self._requests.appendleft(Request([self._parked.pop().span], last_chance=True))

    def _refused(self, request: Request, refusal: Reject) -> None:
        since = self._accepted if request.refused_after is None else request.refused_after
        if request.last_chance:
            self._bury(request.spans[0], str(refusal))
        elif len(request) == 1:
            self._park(Parked(request.spans[0], str(refusal), singled_out=self._accepted > since))
        else:
            if isinstance(refusal, TooLarge):
                size = sum(span.events.size for span in request.spans)
                self._size_limit = min(self._size_limit, size // 2)
                self._size_limit_until = time.monotonic() + SIZE_REMEMBERED_FOR
            self._requests.extendleft(Request(half, since) for half in reversed(request.halves()))

    def _partly_accepted(self, request: Request, verdicts: Mapping[int, Retry | Reject]) -> None:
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
            if accepted:
                self._bury(singles[index], str(verdicts[index]))
            else:
                self._park(Parked(singles[index], str(verdicts[index]), singled_out=False))
        if retries:
            self._back_off(max(retries.values(), key=lambda retry: retry.after))

    def _park(self, parked: Parked) -> None:
        self._parked.append(parked)
        self._may_park -= 1

    def _try_parked_again(self) -> None:
        """Nothing else can be tried for now. A parked event shows whether that has changed."""
        full = self._backlog.held_memory > MOST_PARKED_MEMORY
        outage = full or len(self._parked) >= LONG_RUN
        # When no new event can be tried, one bad event at the front must not hide a recovery.
        probe = random.choice(self._parked) if full else self._parked[0]
        if outage:
            self._back_off(Retry(f"every event is refused ({probe.reason}), which is taken for an outage"))
        elif not probe.singled_out:
            self._note_failure()
            self._log.warning("an event was refused (%s); it is kept until another is accepted", probe.reason)
            self._ledger.wait_for_events(self._backlog, self._next_delay())
        if self._ledger.halted:
            return
        match self._attempt(Request([probe.span])):
            case Retry() as retry:
                self._back_off(retry)
            case Reject() as refusal:
                self._may_park = LONG_RUN
                if probe.singled_out and not outage:
                    self._bury(self._parked.popleft().span, str(refusal))
            case _:  # so it was the destination's fault
                self._parked.remove(probe)
                while self._requests:
                    self._uncut.extendleft(reversed(self._requests.pop().spans))
                while self._parked:
                    self._uncut.appendleft(self._parked.pop().span)
                self._size_limit_until = 0.0
                self._accept([probe.span])

    def _bury(self, span: Span, reason: str) -> None:
        self._log.warning("an event went to the dead letters: %s", reason)
        self._ledger.settle([span], NewLetter.for_each(span.events, self._backlog.sink, MAIN, reason))

    def _note_failure(self) -> None:
        if self._backlog.failing_since is None:
            self._backlog.failing_since = time.monotonic()

    def _next_delay(self) -> float:
        self._delay = min(max(2 * self._delay, FIRST_DELAY), LONGEST_DELAY)
        return self._delay * random.uniform(0.5, 1)

    def _back_off(self, retry: Retry | Reject) -> None:
        self._note_failure()
        self._complained = True
        self._log.warning("%s; events are kept, and retried until they are accepted", retry)
        after = min(retry.after, LONGEST_RETRY_AFTER) if isinstance(retry, Retry) else 0
        self._ledger.pause(self._backlog, max(after, self._next_delay()))

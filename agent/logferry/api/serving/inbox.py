"""Passes requests from the connections' threads to the source's thread, and the replies back.

A batch costs the pipeline as much CPU as hundreds of events, so small requests that wait together share one.
"""

import functools
import threading
import time
from collections import deque
from collections.abc import Callable

from logferry.api.context import Context, Feed
from logferry.api.serving.messages import HttpError, HttpReply, HttpRequest, busy
from logferry_native.events.batch import Batch
from logferry_native.events.combine import concat

# In seconds: how long a request waits for a pipeline that has no room, and for its events' commit.
BACKPRESSURE_TIMEOUT, COMMIT_TIMEOUT = 0.5, 30.0
# No more requests join a batch once it has this size, or once decoding it has taken this many seconds.
MAX_JOINED_SIZE, MAX_JOINING_TIME = 1 << 20, 0.05

Decoded = tuple[Batch, HttpReply]
"""A request's events, and the reply to send once they are committed."""


class _Pending:
    def __init__(self, request: HttpRequest) -> None:
        self.request, self.received_at = request, time.monotonic()
        self.outcome: HttpReply | HttpError
        self.unanswered = threading.Lock()  # the cheapest way for one thread to wake another
        self.unanswered.acquire()

    def answer(self, outcome: HttpReply | HttpError) -> None:
        self.outcome = outcome
        del self.request
        self.unanswered.release()


class Inbox:
    def __init__(
        self, feed: Feed, context: Context, decode: Callable[[HttpRequest], Decoded | HttpError]
    ) -> None:
        self._feed, self._context, self._decode = feed, context, decode
        self._queue: deque[_Pending] = deque()
        self._emitted_at, self._is_closed, self._is_idle = 0.0, False, False

    def submit(self, request: HttpRequest) -> HttpReply | HttpError:
        """Wait until the request is refused, or its events are committed. Any thread may call it."""
        pending = _Pending(request)
        self._queue.append(pending)
        if self._is_idle:
            self._feed.wake()
        # One that has left the queue may have been emitted, and a refusal would make the client repeat it.
        if self._is_closed and self._withdraw(pending):
            return busy()
        if pending.unanswered.acquire(timeout=COMMIT_TIMEOUT):
            return pending.outcome
        self._withdraw(pending)
        return busy()

    def run(self) -> None:
        """Decode requests and emit their events, until the source stops."""
        try:
            while not self._feed.stopping:
                self._is_idle = True  # before the look at the queue, or a request could slip between the two
                if not self._queue:
                    self._feed.wait(60)
                    continue
                self._is_idle = False
                self._emit_waiting()
        finally:
            self._is_closed = True
            while pending := self._take():
                pending.answer(busy())

    def _withdraw(self, pending: _Pending) -> bool:
        try:
            self._queue.remove(pending)
        except ValueError:
            return False
        return True

    def _take(self) -> _Pending | None:
        try:
            return self._queue.popleft()
        except IndexError:
            return None

    def _emit_waiting(self) -> None:
        if not (pending := self._take()):
            return
        deadline = max(pending.received_at, self._emitted_at) + BACKPRESSURE_TIMEOUT
        if not self._feed.ready(max(0, deadline - time.monotonic())):
            pending.answer(busy())
            return
        batches: list[Batch] = []
        replies: list[tuple[_Pending, HttpReply]] = []
        size, deadline = 0, time.monotonic() + MAX_JOINING_TIME
        try:
            while pending:
                decoded = self._decode(pending.request)
                if isinstance(decoded, HttpError):
                    pending.answer(decoded)
                else:
                    batches.append(decoded[0])
                    replies.append((pending, decoded[1]))
                    size += decoded[0].nbytes
                # What a request has saved goes now, since the refusal of a later one would discard it.
                is_full = size >= MAX_JOINED_SIZE or time.monotonic() > deadline or self._context.has_staged
                pending = None if is_full else self._take()
        except BaseException:
            for unemitted in filter(None, [pending, *(each for each, _ in replies)]):
                unemitted.answer(busy())
            raise
        if replies:
            self._feed.emit(concat(batches), functools.partial(_answer_all, replies))
            self._emitted_at = time.monotonic()


def _answer_all(replies: list[tuple[_Pending, HttpReply]]) -> None:
    for pending, reply in replies:
        pending.answer(reply)

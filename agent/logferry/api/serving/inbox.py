"""Passes requests from the connections' threads to the source's thread, and the replies back."""

import functools
import time
from collections import deque
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from dataclasses import dataclass, field

from logferry.api.context import Feed
from logferry.api.serving.messages import HttpError, HttpReply, HttpRequest, busy

# In seconds: how long a request waits for a pipeline that has no room, and for its events' commit.
BACKPRESSURE_TIMEOUT, COMMIT_TIMEOUT = 0.5, 30.0


@dataclass(eq=False)
class _Pending:
    request: HttpRequest
    received_at: float = field(default_factory=time.monotonic)
    outcome: futures.Future[HttpReply | HttpError] = field(default_factory=futures.Future)


class Inbox:
    def __init__(self, feed: Feed, decode: Callable[[HttpRequest], HttpReply | HttpError]) -> None:
        self._feed, self._decode = feed, decode
        self._queue: deque[_Pending] = deque()
        self._emitted_at, self._is_closed = 0.0, False

    def submit(self, request: HttpRequest) -> HttpReply | HttpError:
        """Wait until the request is refused, or its events are committed. Any thread may call it."""
        pending = _Pending(request)
        self._queue.append(pending)
        self._feed.wake()
        # One that has left the queue may have been emitted, and a refusal would make the client repeat it.
        is_too_late = self._is_closed and pending in self._queue.copy()
        try:
            return pending.outcome.result(0 if is_too_late else COMMIT_TIMEOUT)
        except futures.TimeoutError:
            with suppress(ValueError):
                self._queue.remove(pending)
            return busy()

    def run(self) -> None:
        """Decode requests and emit their events, until the source stops."""
        try:
            while not self._feed.stopping:
                if not self._take(self._process):
                    self._feed.wait(60)
        finally:
            self._is_closed = True
            while self._take(lambda pending: pending.outcome.set_result(busy())):
                pass

    def _take(self, handle: Callable[[_Pending], None]) -> bool:
        try:
            pending = self._queue.popleft()
        except IndexError:
            return False
        handle(pending)
        return True

    def _process(self, pending: _Pending) -> None:
        deadline = max(pending.received_at, self._emitted_at) + BACKPRESSURE_TIMEOUT
        has_room = self._feed.ready(max(0, deadline - time.monotonic()))
        reply = self._decode(pending.request) if has_room else busy()
        if isinstance(reply, HttpError):
            pending.outcome.set_result(reply)
        else:
            respond = functools.partial(pending.outcome.set_result, reply._replace(events=()))
            self._feed.emit(reply.events, respond)
            self._emitted_at = time.monotonic()

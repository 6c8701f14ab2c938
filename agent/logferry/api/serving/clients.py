"""Shares connections and memory among clients. When either runs short, the slowest client is disconnected."""

import socket
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from operator import attrgetter

from logferry.api.serving.messages import busy

# A client counts as stalled once it is this many seconds behind a pace of MIN_RATE bytes a second.
STALLED_AFTER, MIN_RATE = 0.25, 64 << 10
# A body up to this size never waits for memory, so large uploads cannot hold up small ones.
SMALL_BODY_SIZE = 64 << 10
MEMORY_TIMEOUT = 5.0


class Client:
    def __init__(self, connection: socket.socket, peer: str) -> None:
        self.socket, self.peer = connection, peer
        self.behind_since: float | None = time.monotonic()
        """Since when it has kept us waiting, less credit for what it sent. None once a request is whole."""
        self.reserved, self.upload_started_at = 0, 0.0
        self.is_disconnected = False

    def note_received(self, size: int) -> None:
        if self.behind_since is not None:
            self.behind_since = min(time.monotonic(), self.behind_since + size / MIN_RATE)

    def disconnect(self) -> None:
        """Any thread may call it. The client's own thread then sees the end of its input."""
        self.is_disconnected = True
        with suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)  # SSLSocket's own is not thread-safe


class Clients:
    def __init__(self, max_connections: int, memory: int) -> None:
        self._max_connections, self._free = max_connections, memory
        self._all: set[Client] = set()
        self._waiting: dict[Client, threading.Condition] = {}
        """Those that wait for memory. Each is woken alone, since waking hundreds would slow every accept."""
        # One upload may exceed the budget. Otherwise partial bodies could fill it and wait for each other.
        self._over_budget: Client | None = None
        self._lock = threading.RLock()
        self._left = threading.Condition(self._lock)

    def make_room(self) -> bool:
        """Return whether another connection fits, after a short wait if need be."""
        with self._lock:
            if len(self._all) >= self._max_connections:
                self._disconnect_slowest(self._all)
                self._left.wait(STALLED_AFTER / 5)
            return len(self._all) < self._max_connections

    def add(self, client: Client) -> None:
        with self._lock:
            self._all.add(client)

    def remove(self, client: Client) -> None:
        with self._lock:
            self._all.remove(client)
            client.socket.close()
            self._left.notify_all()

    def reserve(self, client: Client, body_size: int) -> None:
        """Wait until the client's body may grow to this size. Raises HttpError if that takes too long."""
        more = body_size - SMALL_BODY_SIZE - client.reserved
        if more <= 0:
            return
        with self._lock:
            if not client.reserved:
                client.upload_started_at = time.monotonic()
            if more > self._free and self._over_budget is not client:
                self._wait_for_memory(client, more)
            self._free -= more
            client.reserved += more

    def _wait_for_memory(self, client: Client, size: int) -> None:
        deadline = time.monotonic() + MEMORY_TIMEOUT
        woken = self._waiting[client] = threading.Condition(self._lock)
        try:
            while size > self._free:
                if client.is_disconnected or time.monotonic() > deadline:
                    raise busy()
                if client is not self._next_in_line():
                    woken.wait(deadline - time.monotonic())
                elif self._over_budget is None:
                    self._over_budget = client
                    break
                else:
                    readers = self._all.difference(self._waiting)
                    self._disconnect_slowest(other for other in readers if other.reserved)
                    woken.wait(STALLED_AFTER / 5)
        finally:
            del self._waiting[client]
            self._wake_next()
        client.behind_since = time.monotonic()  # the wait was not its fault

    def _next_in_line(self) -> Client:
        """The newest upload goes first, so that it does not queue behind a crowd that will stall."""
        return max(self._waiting, key=attrgetter("upload_started_at"))

    def _wake_next(self) -> None:
        if self._waiting:
            self._waiting[self._next_in_line()].notify()

    def release(self, client: Client) -> None:
        if client.reserved:
            with self._lock:
                self._free += client.reserved
                client.reserved = 0
                if self._over_budget is client:
                    self._over_budget = None
                self._wake_next()

    def close(self, timeout: float) -> None:
        """Disconnect all clients, after giving those that wait for a response the time to get it."""
        deadline = time.monotonic() + timeout
        with self._lock:
            while time.monotonic() < deadline and any(client.behind_since is None for client in self._all):
                self._left.wait(0.01)
            for client in self._all:
                client.disconnect()

    def _disconnect_slowest(self, clients: Iterable[Client]) -> None:
        now = time.monotonic()
        lags = {client: now - (client.behind_since or now) for client in clients}
        slowest = max(lags, key=lags.__getitem__, default=None)
        if slowest and lags[slowest] > STALLED_AFTER:
            slowest.disconnect()
            if slowest in self._waiting:
                self._waiting[slowest].notify()

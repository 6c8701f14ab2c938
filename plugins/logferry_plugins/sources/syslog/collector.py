"""The syslog source's loop, which reads every socket and emits the messages in batches."""

import errno
import math
import selectors
import socket
import struct
import time
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from typing import TYPE_CHECKING

import logferry
from logferry import Listener
from logferry_plugins.sources import descriptors
from logferry_plugins.sources.syslog.connections import Connection, Connections
from logferry_plugins.sources.syslog.messages import MessageBuffer, shortened

if TYPE_CHECKING:
    from logferry_plugins.sources.syslog.tls import TlsServer

TLS_HANDSHAKE_START = b"\x16\x03"
# When descriptors run short, a connection that has been quiet for this long gives way to a new one.
IDLE_AFTER = 300.0
ACCEPT_PAUSE = 0.2
HANDSHAKE_TIMEOUT = 10.0
MAX_ACCEPTS_PER_READ = 4096
# How long a line waits for the rest of a message that may end with a NUL.
NUL_WAIT = 0.25
# The memory for the unfinished messages of all connections.
MAX_HELD = 32 << 20
MAX_DATAGRAM_SIZE = READ_SIZE = 256 << 10
MAX_DATAGRAMS_PER_READ = 256
# A wake-up costs several times what a datagram does. So when they come closer together than this, the loop
# pauses as long and reads them together. That is far shorter than its pause to emit a batch.
DATAGRAM_PAUSE = 0.0002
# The kernel caps this at net.core.rmem_max.
RECEIVE_BUFFER = 8 << 20
SO_MEMINFO, MEMINFO_DROPS = 55, struct.Struct("=32xI")
# A batch is emitted at this size or age. Each message counts as its bytes plus ROW_OVERHEAD.
MAX_BATCH_SIZE, ROW_OVERHEAD, MAX_BATCH_AGE = 1 << 20, 128, 0.1
STOP_CHECK_INTERVAL, DRAIN_TIMEOUT = 0.5, 1.0


class Collector:
    def __init__(
        self,
        listeners: list[Listener],
        connections: Connections,
        pending: MessageBuffer,
        max_message_size: int,
        context: logferry.Context,
        feed: logferry.Feed,
        tls: "TlsServer | None" = None,
    ) -> None:
        self._tls = tls
        self._handshakes = {
            each: time.monotonic() + HANDSHAKE_TIMEOUT
            for each in connections
            if each.tls and not each.tls.is_established
        }
        """When each unfinished TLS handshake is given up. The earliest comes first."""
        self._connections, self._pending, self._context = connections, pending, context
        self._max_message_size, self._feed = max_message_size, feed
        self._held = sum(connection.held for connection in connections)
        self._max_held = max(MAX_HELD, 4 * max_message_size)
        self._paused: dict[Listener, float] = {}
        """When each listener that had no descriptor to spare is tried again."""
        self._undecided = {each: time.monotonic() + NUL_WAIT for each in connections if each.frames.undecided}
        """When each connection stops waiting for a NUL. The earliest comes first."""
        self._listeners, self._datagram = listeners, memoryview(bytearray(MAX_DATAGRAM_SIZE))
        self._dropped = {each: _dropped(each) for each in listeners if each.endpoint.scheme == "udp"}
        self._selector, self._emptied_at = selectors.DefaultSelector(), 0.0

    def run(self) -> None:
        feed = self._feed
        with self._selector:
            for listener in self._listeners:
                listener.socket.setblocking(False)
                if listener.endpoint.scheme == "udp":
                    listener.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER)
                self._selector.register(listener.socket, selectors.EVENT_READ, listener)
            # These connections were inherited from the source that a reload replaced.
            for connection in self._connections:
                self._selector.register(connection.socket, selectors.EVENT_READ, connection)
                self._flush(connection)
            self._close_connections_of_other_trust()
            while not feed.stopping:
                if self._read(STOP_CHECK_INTERVAL):
                    deadline = time.monotonic() + MAX_BATCH_AGE
                    while (left := deadline - time.monotonic()) > 0 and not feed.stopping:
                        self._read(left)
                    self._emit()
            if not feed.has_successor:
                self._drain()
            self._emit()

    def _close_connections_of_other_trust(self) -> None:
        """A sender that got in before a reload changed who may send must connect again."""
        client_cas = self._tls and self._tls.client_cas
        for connection in list(self._connections):
            if (connection.tls and connection.tls.client_cas) != client_cas:
                connection.half_close()
                deadline = time.monotonic() + DRAIN_TIMEOUT
                while self._read_stream(connection) and time.monotonic() < deadline:
                    pass
                self._disconnect(connection)
        self._emit()

    def _drain(self) -> None:
        """Half-close every connection, and read until the senders disconnect or DRAIN_TIMEOUT passes.

        A sender never resends data that our kernel has accepted, so anything left unread would be lost.
        """
        deadline = time.monotonic() + DRAIN_TIMEOUT
        while time.monotonic() < deadline and (
            self._read(0.05 if self._connections else 0.0) or self._connections
        ):
            for connection in self._connections:
                connection.half_close()
        for connection in list(self._connections):
            self._disconnect(connection)

    def _emit(self) -> None:
        if events := self._pending.take():
            self._feed.emit(events)
        for listener, before in self._dropped.items():
            self._dropped[listener] = _dropped(listener)
            if dropped := (self._dropped[listener] - before) % 2**32:
                self._context.count("datagrams dropped", dropped)
                self._context.log.warning(
                    "the kernel dropped datagrams for %s; raise net.core.rmem_max, or send by TCP",
                    listener.endpoint,
                )

    def _read(self, timeout: float) -> bool:
        for listener, until in list(self._paused.items()):
            if until <= time.monotonic():
                del self._paused[listener]
                self._selector.register(listener.socket, selectors.EVENT_READ, listener)
        ready = self._selector.select(min(timeout, NUL_WAIT / 4) if self._undecided else timeout)
        for key, _ in ready:
            if isinstance(key.data, Connection):
                self._read_stream(key.data)
            elif key.data.endpoint.scheme == "tcp":
                self._accept(key.data)
            else:
                self._read_datagrams(key.data)
            if self._pending.size >= MAX_BATCH_SIZE:
                self._emit()
        self._end_overdue_handshakes()
        return self._end_overdue_lines() or bool(ready)

    def _end_overdue_handshakes(self) -> None:
        now = time.monotonic()
        for connection in list(takewhile(lambda each: self._handshakes[each] <= now, self._handshakes)):
            # Its last step may have come while backpressure kept us from reading.
            self._read_stream(connection)
            if connection in self._handshakes:
                self._report_tls_failure(connection, f"no handshake within {HANDSHAKE_TIMEOUT:g} s")
                self._disconnect(connection)

    def _report_tls_failure(self, connection: Connection, reason: str) -> None:
        self._context.count("TLS failures")
        self._context.log.warning(
            "TLS with %s failed: %s; check that the sender uses TLS, and the certificates on both sides",
            connection.peer,
            reason,
        )

    def _flush(self, connection: Connection) -> None:
        events = selectors.EVENT_READ if connection.flush() else selectors.EVENT_READ | selectors.EVENT_WRITE
        self._selector.modify(connection.socket, events, connection)

    def _end_overdue_lines(self) -> bool:
        now = time.monotonic()
        overdue = list(takewhile(lambda each: self._undecided[each] <= now, self._undecided))
        for connection in overdue:
            # The NUL may have come while backpressure kept us from reading.
            self._read_stream(connection)
            if self._undecided.get(connection, math.inf) <= now:
                del self._undecided[connection]
                self._held -= connection.held
                self._buffer_frames(connection, connection.frames.end_lines())
                self._held += connection.held
        return bool(overdue)

    def _read_datagrams(self, listener: Listener) -> None:
        pending, buffer, is_local = self._pending, self._datagram, listener.endpoint.scheme == "unix"
        with suppress(BlockingIOError):
            for _ in range(MAX_DATAGRAMS_PER_READ):
                size, sender = listener.socket.recvfrom_into(buffer)
                if size:
                    pending.messages.append((buffer[:size].tobytes(), None if is_local else sender[0]))
                    pending.size += size + ROW_OVERHEAD
                    if pending.size >= MAX_BATCH_SIZE:
                        return
            return
        before, self._emptied_at = self._emptied_at, time.monotonic()
        if self._emptied_at - before < DATAGRAM_PAUSE:
            time.sleep(DATAGRAM_PAUSE)

    def _accept(self, listener: Listener) -> None:
        for attempt in range(MAX_ACCEPTS_PER_READ):
            # Only on the first attempt is a sender known to be waiting.
            if len(descriptors.connections) >= descriptors.max_connections() and (
                attempt or not self._close_an_idle_connection()
            ):
                if not attempt:
                    self._pause(listener)
                return
            try:
                client, sender = listener.socket.accept()
            except OSError as error:
                if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOBUFS, errno.ENOMEM):
                    self._pause(listener)
                return
            client.setblocking(False)
            client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
            connection = Connection(
                client, sender[0], self._max_message_size, self._tls.accept() if self._tls else None
            )
            if self._tls:
                self._handshakes[connection] = time.monotonic() + HANDSHAKE_TIMEOUT
            self._connections.add(connection)
            self._selector.register(client, selectors.EVENT_READ, connection)

    def _close_an_idle_connection(self) -> bool:
        while self._connections:
            quietest = next(iter(self._connections))
            if time.monotonic() - quietest.last_read_at < IDLE_AFTER:
                break
            # It may only look idle, if backpressure has kept us from reading.
            if not self._read_stream(quietest):
                self._disconnect(quietest)
                self._context.count("idle connections closed")
                return True
        return False

    def _pause(self, listener: Listener) -> None:
        """Leave new senders in the kernel's queue for a while."""
        self._context.log.warning(
            "new senders must wait, since the limit of %s open files is nearly reached; "
            "raise LimitNOFILE (ulimit -n)",
            descriptors.limit(),
        )
        self._selector.unregister(listener.socket)
        self._paused[listener] = time.monotonic() + ACCEPT_PAUSE

    def _read_stream(self, connection: Connection) -> bool:
        """Return whether there was any data."""
        if connection not in self._connections:
            return False
        if connection.tls and connection.tls.unsent:
            self._flush(connection)
        try:
            data = connection.socket.recv(READ_SIZE)
        except BlockingIOError:
            return False
        except OSError:
            data = b""
        if not data:
            self._disconnect(connection)
            return False
        if connection.is_new and not connection.tls and data.startswith(TLS_HANDSHAKE_START):
            self._context.count("TLS failures")
            self._context.log.warning("%s uses TLS, but this source has no `tls` option", connection.peer)
            self._disconnect(connection)
            return False
        connection.is_new = False
        self._connections.touch(connection)
        if not (tls := connection.tls):
            self._buffer_text(connection, data)
            return True
        self._buffer_text(connection, tls.decrypt(data))
        self._flush(connection)
        if tls.is_established:
            self._handshakes.pop(connection, None)
        if tls.error:
            self._report_tls_failure(connection, tls.error)
        if tls.has_ended:
            self._disconnect(connection)
        return True

    def _buffer_text(self, connection: Connection, data: bytes) -> None:
        self._held -= connection.held
        frames, unframed = connection.frames, connection.frames.held + len(data)
        self._buffer_frames(connection, frames.feed(data))
        self._held += connection.held
        if frames.held < unframed:
            self._undecided.pop(connection, None)
        if frames.undecided:
            self._undecided.setdefault(connection, time.monotonic() + NUL_WAIT)
        if self._held > self._max_held:
            self._cut_longest_messages()

    def _cut_longest_messages(self) -> None:
        """Send unfinished messages early, as pieces, until half of the memory for them is free."""
        for connection in sorted(self._connections, key=lambda each: each.held, reverse=True):
            if self._held <= self._max_held // 2:
                break
            self._held -= connection.held
            self._buffer_frames(connection, connection.frames.cut())
            connection.header = connection.header and shortened(connection.header)
            self._held += connection.held
        # Short headers cannot be freed, so leave room above them rather than sort at every read.
        self._max_held = max(self._max_held, self._held * 3 // 2)

    def _buffer_frames(self, connection: Connection, frames: Iterable[tuple[bytes, str]]) -> None:
        pending = self._pending
        for text, piece in frames:
            pending.size += len(text) + ROW_OVERHEAD
            if piece:
                pending.add_piece(text, piece, connection)
            else:
                pending.messages.append((text, connection.peer))
            if pending.size >= MAX_BATCH_SIZE:
                self._emit()

    def _disconnect(self, connection: Connection) -> None:
        if connection in self._connections:
            self._held -= connection.held
            self._buffer_frames(connection, connection.frames.flush())
            self._selector.unregister(connection.socket)
            self._connections.remove(connection)
            self._handshakes.pop(connection, None)
            self._undecided.pop(connection, None)


def _dropped(listener: Listener) -> int:
    """Return how many datagrams the kernel has dropped because the socket's receive buffer was full."""
    with suppress(OSError, struct.error):
        return int(
            *MEMINFO_DROPS.unpack(
                listener.socket.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, MEMINFO_DROPS.size)
            )
        )
    return 0

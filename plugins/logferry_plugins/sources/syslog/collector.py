"""The syslog source's loop, which reads every socket and emits the messages in batches."""

import errno
import os
import selectors
import socket
import struct
import time
from collections.abc import Iterable
from contextlib import suppress

import logferry
from logferry import kernels
from logferry_plugins.sources.listening import Listener
from logferry_plugins.sources.syslog.frames import FrameDecoder

MAX_CONNECTIONS = 1024
MAX_DATAGRAM_SIZE = READ_SIZE = 256 << 10
MAX_DATAGRAMS_PER_READ = 256
# The kernel caps this at net.core.rmem_max.
RECEIVE_BUFFER = 8 << 20
SO_MEMINFO, MEMINFO_DROPS = 55, struct.Struct("=32xI")
# A batch is emitted at this size or age. Each message counts as its bytes plus ROW_OVERHEAD.
MAX_BATCH_SIZE, ROW_OVERHEAD, MAX_BATCH_AGE = 1 << 20, 128, 0.1
STOP_CHECK_INTERVAL, DRAIN_TIMEOUT = 0.5, 1.0


class MessageBuffer:
    """Messages that have been received but not yet emitted."""

    def __init__(self, parser: kernels.SyslogParser) -> None:
        self._parser, self._host = parser, socket.gethostname()
        self._stream, self._offset = os.urandom(16), 0
        self._parts: list[logferry.Batch] = []
        self.messages: list[tuple[bytes, str | None]] = []
        self.size = 0

    def add_piece(self, text: bytes, piece: str, peer: str, first: logferry.Event) -> None:
        """Add one piece of an oversized message.

        Only the first piece has a syslog header. Its fields are stored in `first`, and the later pieces reuse
        them.
        """
        self._parse()
        if piece == "first":
            self.messages.append((text, peer))
            self._parse()
            first.clear()
            first.update(self._parts.pop()[0])
        else:
            first["message"] = (text.rstrip(b"\r\n") if piece == "last" else text).decode(errors="replace")
        self._parts.append(logferry.Batch([first | {"piece": piece}], [self._origin(1)]))

    def take(self) -> logferry.Batch:
        self._parse()
        parts, self._parts, self.size = self._parts, [], 0
        return logferry.concat(parts)

    def _parse(self) -> None:
        if self.messages:
            origin = self._origin(len(self.messages))
            fields = {"host": self._host, "timestamp": logferry.format_timestamp(origin.read_at)}
            self._parts.append(self._parser.parse(self.messages, origin, fields))
            self.messages.clear()

    def _origin(self, count: int) -> logferry.Origin:
        self._offset += count
        return logferry.Origin(self._stream, self._offset - count, "syslog", time.time_ns())


class Connection:
    def __init__(self, client: socket.socket, peer: str, max_message_size: int) -> None:
        self.socket, self.peer, self.frames = client, peer, FrameDecoder(max_message_size)
        self.first_piece: logferry.Event = {}
        self.last_read_at = time.monotonic()


class Connections(set[Connection]):
    def close(self) -> None:
        while self:
            self.pop().socket.close()


class Collector:
    def __init__(
        self,
        listeners: list[Listener],
        connections: Connections,
        pending: MessageBuffer,
        max_message_size: int,
        context: logferry.Context,
    ) -> None:
        self._connections, self._pending, self._context = connections, pending, context
        self._max_message_size = max_message_size
        self._listeners, self._datagram = listeners, memoryview(bytearray(MAX_DATAGRAM_SIZE))
        self._dropped = {each: _dropped(each) for each in listeners if each.endpoint.scheme == "udp"}
        self._selector = selectors.DefaultSelector()

    def run(self, feed: logferry.Feed) -> None:
        with self._selector:
            for listener in self._listeners:
                listener.socket.setblocking(False)
                if listener.endpoint.scheme == "udp":
                    listener.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, RECEIVE_BUFFER)
                self._selector.register(listener.socket, selectors.EVENT_READ, listener)
            # These connections were inherited from the source that a reload replaced.
            for connection in self._connections:
                self._selector.register(connection.socket, selectors.EVENT_READ, connection)
            while not feed.stopping:
                if self._read(feed, STOP_CHECK_INTERVAL):
                    deadline = time.monotonic() + MAX_BATCH_AGE
                    while (left := deadline - time.monotonic()) > 0 and not feed.stopping:
                        self._read(feed, left)
                    self._emit(feed)
            if not feed.has_successor:
                self._drain(feed)
            self._emit(feed)

    def _drain(self, feed: logferry.Feed) -> None:
        """Half-close every connection, and read until the senders disconnect or DRAIN_TIMEOUT passes.

        A sender never resends data that our kernel has accepted, so anything left unread would be lost.
        """
        deadline = time.monotonic() + DRAIN_TIMEOUT
        while time.monotonic() < deadline and (
            self._read(feed, 0.05 if self._connections else 0.0) or self._connections
        ):
            for connection in self._connections:
                with suppress(OSError):
                    connection.socket.shutdown(socket.SHUT_WR)
        for connection in list(self._connections):
            self._disconnect(connection)

    def _emit(self, feed: logferry.Feed) -> None:
        if events := self._pending.take():
            feed.emit(events)
        for listener, before in self._dropped.items():
            self._dropped[listener] = _dropped(listener)
            if dropped := (self._dropped[listener] - before) % 2**32:
                self._context.count("datagrams dropped", dropped)
                self._context.log.warning(
                    "the kernel dropped datagrams for %s; raise net.core.rmem_max, or send by TCP",
                    listener.endpoint,
                )

    def _read(self, feed: logferry.Feed, timeout: float) -> bool:
        ready = self._selector.select(timeout)
        for key, _ in ready:
            if isinstance(key.data, Connection):
                self._read_stream(key.data)
            elif key.data.endpoint.scheme == "tcp":
                self._accept(key.data)
            else:
                self._read_datagrams(key.data)
            if self._pending.size >= MAX_BATCH_SIZE:
                self._emit(feed)
        return bool(ready)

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

    def _accept(self, listener: Listener) -> None:
        try:
            client, sender = listener.socket.accept()
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                self._context.log.warning("cannot accept a sender: %s; raise the limit", error.strerror)
                time.sleep(MAX_BATCH_AGE)
            return
        if len(self._connections) >= MAX_CONNECTIONS:
            self._context.log.warning(
                "there are over %s connections, so the quietest are closed; put a relay in front",
                MAX_CONNECTIONS,
            )
            quietest = min(self._connections, key=lambda connection: connection.last_read_at)
            self._read_stream(quietest)
            self._disconnect(quietest)
        client.setblocking(False)
        client.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
        connection = Connection(client, sender[0], self._max_message_size)
        self._connections.add(connection)
        self._selector.register(client, selectors.EVENT_READ, connection)

    def _read_stream(self, connection: Connection) -> None:
        try:
            data = connection.socket.recv(READ_SIZE)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        connection.last_read_at = time.monotonic()
        if data:
            self._buffer_frames(connection, connection.frames.feed(data))
        else:
            self._disconnect(connection)

    def _buffer_frames(self, connection: Connection, frames: Iterable[tuple[bytes, str]]) -> None:
        pending = self._pending
        for text, piece in frames:
            pending.size += len(text) + ROW_OVERHEAD
            if piece:
                pending.add_piece(text, piece, connection.peer, connection.first_piece)
            else:
                pending.messages.append((text, connection.peer))

    def _disconnect(self, connection: Connection) -> None:
        if connection in self._connections:
            self._connections.remove(connection)
            self._buffer_frames(connection, connection.frames.flush())
            self._selector.unregister(connection.socket)
            connection.socket.close()


def _dropped(listener: Listener) -> int:
    """Return how many datagrams the kernel has dropped because the socket's receive buffer was full."""
    with suppress(OSError, struct.error):
        return int(
            *MEMINFO_DROPS.unpack(
                listener.socket.getsockopt(socket.SOL_SOCKET, SO_MEMINFO, MEMINFO_DROPS.size)
            )
        )
    return 0

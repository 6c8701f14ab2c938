"""Reads one client's requests and writes the responses."""

import re
import select
import time
from collections.abc import Callable
from typing import NamedTuple

from logferry.api.serving.clients import Client, Clients
from logferry.api.serving.messages import HttpError, HttpReply, HttpRequest
from logferry.api.serving.parsing import (
    MAX_HEADERS_SIZE,
    ChunkDecoder,
    Head,
    format_head,
    headers_too_large,
    malformed,
    parse_head,
)

READ_SIZE = 64 << 10
LINGER_TIMEOUT = 1.0
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_END_OF_CHUNKS = b"\r\n\r\n"


class Limits(NamedTuple):
    max_connections: int
    max_body_size: int
    timeout: float


Handler = Callable[[HttpRequest, Callable[[], bytes]], HttpReply]
"""Gets a request without its body, and a function that reads the body. It may raise HttpError."""
Refuser = Callable[[HttpError], HttpReply]


class Connection:
    _head: Head

    def __init__(self, client: Client, clients: Clients, limits: Limits) -> None:
        self._client, self._clients, self._limits = client, clients, limits
        self._deadline, self._is_request_read = 0.0, False
        self._unread = b""
        """Received, and not parsed yet."""
        self._writable = select.poll()
        self._writable.register(client.socket, select.POLLOUT)

    def serve(self, handle: Handler, refuse: Refuser) -> None:
        """Respond to requests until the connection ends. Raises OSError if it breaks or times out."""
        while self._wait_for_request():
            if not self._serve_request(handle, refuse):
                if not self._is_request_read:
                    self._linger()
                return

    def _linger(self) -> None:
        """Closing with unread data resets the connection, and the client could lose the response."""
        self._start_clock(LINGER_TIMEOUT)
        while self._receive():
            pass

    def _wait_for_request(self) -> bool:
        if not self._unread:
            self._start_clock(self._limits.timeout)
            self._unread = self._receive_within(self._limits.timeout)
        self._start_clock(self._limits.timeout)
        return bool(self._unread)

    def _serve_request(self, handle: Handler, refuse: Refuser) -> bool:
        """Returns whether the connection can take another."""
        request, self._is_request_read = None, False
        try:
            self._head = parse_head(self._read_head(), self._client.peer)
            request = self._head.request
            if self._head.body_size == 0:
                self._read_body()  # so that the connection stays usable, whether or not `handle` asks for it
            reply = handle(request, self._read_body)
        except HttpError as error:
            error.request = request
            reply = refuse(error)
        finally:
            self._clients.release(self._client)
        keeps_alive = self._is_request_read and self._head.keeps_alive
        size = None if reply.status in (204, 304) else len(reply.body)
        headers = (("Content-Type", reply.content_type), *reply.headers.items())
        head = format_head(reply.status, headers, size, keeps_alive, int(time.time()))
        self._send(head + reply.body if size and not (request and request.method == "HEAD") else head)
        return keeps_alive

    def _read_head(self) -> bytes:
        if not self._unread[:1].isalpha():  # such as a TLS handshake, which may have no blank line
            raise malformed()
        searched = 0
        while not (end := _END_OF_HEAD.search(self._unread, searched, MAX_HEADERS_SIZE)):
            if len(self._unread) >= MAX_HEADERS_SIZE:
                raise headers_too_large()
            searched = max(0, len(self._unread) - 2)
            self._receive_more()
        return self._take(end.end())

    def _read_body(self) -> bytes:
        if self._is_request_read:
            return b""
        size = self._head.body_size
        self._check_size(size or 0)
        if self._head.expects_continue and size != 0 and not self._unread:
            self._send(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = self._read_chunks() if size is None else self._read_exactly(size)
        self._is_request_read, self._client.behind_since = True, None
        return body

    def _read_exactly(self, size: int) -> bytes:
        if len(self._unread) >= size:
            return self._take(size)
        body = bytearray(self._take(size))
        while len(body) < size:
            self._receive_more()
            piece = self._take(size - len(body))
            self._clients.reserve(self._client, len(body) + len(piece))
            body += piece
        return bytes(body)

    def _read_chunks(self) -> bytes:
        """The decoder is fed up to each place where the body may end, since another request may follow."""
        body, framing_size = bytearray(), 0
        decoder = ChunkDecoder(body)
        while True:
            found = self._unread.find(_END_OF_CHUNKS)
            # The last three bytes may be the start of the end.
            piece = self._take(found + 4 if found >= 0 else max(0, len(self._unread) - 3))
            size_before = len(body)
            is_complete = decoder.feed(piece)
            self._check_size(len(body))
            self._clients.reserve(self._client, len(body))
            framing_size = 0 if len(body) > size_before else framing_size + len(piece)
            if framing_size > MAX_HEADERS_SIZE:  # of trailers, or a chunk's extensions
                raise headers_too_large()
            if is_complete:
                return bytes(body)
            if found < 0:
                self._receive_more()

    def _check_size(self, size: int) -> None:
        if size > self._limits.max_body_size:
            raise HttpError(413, f"The body is over {self._limits.max_body_size} bytes")

    def _take(self, size: int) -> bytes:
        taken, self._unread = self._unread[:size], self._unread[size:]
        return taken

    def _send(self, data: bytes) -> None:
        self._set_timeout(self._limits.timeout)
        if not self._writable.poll(0):  # a client that reads no responses is stalled too
            self._client.behind_since = time.monotonic()
        self._client.socket.sendall(data)

    def _start_clock(self, timeout: float) -> None:
        self._client.behind_since = now = time.monotonic()
        self._deadline = now + timeout

    def _receive_more(self) -> None:
        if not (data := self._receive()):
            raise malformed()
        self._unread += data

    def _receive(self) -> bytes:
        return self._receive_within(self._deadline - time.monotonic())

    def _receive_within(self, timeout: float) -> bytes:
        if timeout <= 0 or self._client.is_disconnected:
            raise TimeoutError
        self._set_timeout(timeout)
        data = self._client.socket.recv(READ_SIZE)
        self._client.note_received(len(data))
        return data

    def _set_timeout(self, timeout: float) -> None:
        if self._client.socket.gettimeout() != timeout:  # setting it is a system call
            self._client.socket.settimeout(timeout)

"""The `hec` source's HTTP server.

One thread per connection reads requests and queues them. The source's own thread parses them and emits the
events.
"""

from __future__ import annotations

import base64
import gzip
import hmac
import io
import json
import socket
import socketserver
import ssl
import threading
import time
import zlib
from collections import deque
from concurrent.futures import Future
from contextlib import suppress
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler
from typing import Any, NamedTuple, cast
from urllib.parse import parse_qsl, urlsplit

import logferry
from logferry_plugins.sources.hec.events import QUERY_PARAMETERS, HecResponse, events_of

MAX_CONNECTIONS = 128
MAX_BODIES_IN_MEMORY = 8
MAX_HEADERS_SIZE = 64 << 10
# In seconds: how long a request waits for the pipeline to have room, and how long a shutdown waits for the
# last responses.
BACKPRESSURE_TIMEOUT, DRAIN_TIMEOUT = 0.5, 3.0
# How long a request waits for its events to be delivered or spooled before it gets a 503.
COMMIT_TIMEOUT = 30.0
EVENT_PATHS = ("/services/collector", "/services/collector/event")
BUSY = (503, 9, "Server is busy")


class Limits(NamedTuple):
    max_body_size: int
    max_inflated_size: int
    timeout: float


class QueuedRequest(NamedTuple):
    body: bytes
    is_gzip: bool
    is_raw: bool
    defaults: dict[str, str]
    outcome: Future[HecResponse | None]
    received_at: float


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(
        self,
        listener: socket.socket,
        token: logferry.Secret,
        tls: ssl.SSLContext | None,
        limits: Limits,
        feed: logferry.Feed,
    ) -> None:
        self.token, self.tls, self.limits, self.feed = token, tls, limits, feed
        self.requests: deque[QueuedRequest] = deque()
        self.deadlines: dict[socket.socket, float] = {}
        """When each connection times out. It is infinite while the client waits for our response."""
        self.in_flight: set[Future[HecResponse | None]] = set()
        self._free_bytes = MAX_BODIES_IN_MEMORY * limits.max_body_size
        self._free_bytes_lock = threading.Lock()
        super().__init__(listener.getsockname(), Handler, bind_and_activate=False)
        self.socket.close()
        self.socket = listener

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, peer = super().get_request()
        # Defer the handshake to the first read, so that it runs on the connection's own thread.
        if self.tls:
            connection = self.tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        return connection, peer

    def verify_request(self, request: Any, client_address: object) -> bool:
        # Close the connection that is nearest its timeout, so that idle clients cannot lock others out.
        if len(self.deadlines) >= MAX_CONNECTIONS:
            slowest, deadline = min(list(self.deadlines.items()), key=lambda pair: pair[1])
            if deadline == float("inf"):
                return False
            self._disconnect(slowest)
        self.deadlines[request] = time.monotonic() + self.limits.timeout
        return True

    def shutdown_request(self, request: Any) -> None:
        self.deadlines.pop(request, None)
        super().shutdown_request(request)

    def handle_error(self, request: object, client_address: object) -> None:
        """Print no traceback: clients routinely disconnect or send malformed requests."""

    def reserve(self, size: int) -> bool:
        """Reserve memory for a request body, and return whether it fits. A negative size releases it."""
        with self._free_bytes_lock:
            fits = size <= self._free_bytes
            if fits:
                self._free_bytes -= size
            return fits

    def process_requests(self) -> None:
        while not self.feed.stopping:
            while self.requests:
                self._process(self.requests.popleft())
            for connection, deadline in list(self.deadlines.items()):
                if deadline < time.monotonic():
                    self._disconnect(connection)
            self.feed.wait(min(1.0, self.limits.timeout / 2))
        while self.requests:
            self.requests.popleft().outcome.set_result(HecResponse(*BUSY))
        deadline = time.monotonic() + DRAIN_TIMEOUT
        while self.in_flight and time.monotonic() < deadline:
            time.sleep(0.01)
        for connection in list(self.deadlines):
            self._disconnect(connection)

    def _disconnect(self, connection: socket.socket) -> None:
        self.deadlines.pop(connection, None)
        with suppress(OSError):
            socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def _process(self, request: QueuedRequest) -> None:
        if not self.feed.ready(max(0, request.received_at + BACKPRESSURE_TIMEOUT - time.monotonic())):
            request.outcome.set_result(HecResponse(*BUSY))
            return
        try:
            events, refusal = events_of(self._inflated(request), request.defaults, is_raw=request.is_raw)
        except HecResponse as error:
            events, refusal = logferry.Batch(), error.with_traceback(None)
        except MemoryError:
            events, refusal = logferry.Batch(), HecResponse(*BUSY)
        if events:
            self.feed.emit(events, lambda: request.outcome.set_result(refusal))
        else:
            request.outcome.set_result(refusal or HecResponse(400, 5, "No data"))

    def _inflated(self, request: QueuedRequest) -> bytes:
        if not request.is_gzip:
            return request.body
        try:
            body = gzip.GzipFile(fileobj=io.BytesIO(request.body)).read(self.limits.max_inflated_size + 1)
        except (OSError, EOFError, zlib.error):
            raise HecResponse(400, 6, "Invalid gzip data") from None
        if len(body) > self.limits.max_inflated_size:
            raise HecResponse(413, 6, f"The inflated body is over {self.limits.max_inflated_size} bytes")
        return body


class HeaderLines:
    """Limits the total size of a request's headers. http.server limits only each line, and their number."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream, self._room = stream, MAX_HEADERS_SIZE

    def readline(self, size: int) -> bytes:
        line = self._stream.readline(min(size, self._room + 1))
        self._room -= len(line)
        if self._room < 0:
            raise HTTPException(f"The headers are over {MAX_HEADERS_SIZE} bytes")
        return line


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def log_message(self, format: str, *args: object) -> None:
        pass

    def version_string(self) -> str:
        return "logferry"

    def parse_request(self) -> bool:
        stream, self.rfile = self.rfile, cast(io.BufferedIOBase, HeaderLines(self.rfile))
        try:
            return super().parse_request()
        finally:
            self.rfile = stream

    def do_GET(self) -> None:
        if self._path != "/services/collector/health":
            self._respond(HecResponse(404, 404, "Not found"))
        else:
            self._respond(
                HecResponse(200, 17, "HEC is healthy") if self.server.feed.ready() else HecResponse(*BUSY)
            )

    def do_POST(self) -> None:
        self._reserved, self._body_is_read = 0, False
        outcome: Future[HecResponse | None] = Future()
        self.server.in_flight.add(outcome)
        try:
            try:
                refusal = self._submit(outcome)
            except HecResponse as error:
                refusal = error
            finally:
                self.server.reserve(-self._reserved)
            if not self._body_is_read:
                self.close_connection = True
            self._respond(refusal or HecResponse(200, 0, "Success"))
        finally:
            self.server.in_flight.discard(outcome)
        # Drain the body. Closing with unread data resets the connection, and the client could lose the
        # response.
        if not self._body_is_read:
            self.server.deadlines[self.connection] = time.monotonic() + 1
            while self.rfile.read1(1 << 16):
                pass

    @property
    def _path(self) -> str:
        return urlsplit(self.path).path.rstrip("/").removesuffix("/1.0")

    def _submit(self, outcome: Future[HecResponse | None]) -> HecResponse | None:
        """Validate, read and queue the request, then wait for its outcome. None means success."""
        self._authenticate()
        is_raw, encoding = (
            self._path == "/services/collector/raw",
            self.headers.get("Content-Encoding", "identity").lower(),
        )
        if self._path == "/services/collector/ack":
            raise HecResponse(400, 14, "ACK is disabled")
        if not is_raw and self._path not in EVENT_PATHS:
            raise HecResponse(404, 404, "Not found")
        if encoding not in ("gzip", "identity"):
            raise HecResponse(415, 6, "Content-Encoding must be gzip or absent")
        body = self._read_body()
        self._body_is_read = True
        self.server.deadlines[self.connection] = float("inf")
        if self.server.feed.stopping:
            raise HecResponse(*BUSY)
        query = dict(parse_qsl(urlsplit(self.path).query))
        defaults = {"host": self.client_address[0]} | {
            name: query[name] for name in QUERY_PARAMETERS if name in query
        }
        self.server.requests.append(
            QueuedRequest(body, encoding == "gzip", is_raw, defaults, outcome, time.monotonic())
        )
        self.server.feed.wake()
        try:
            return outcome.result(COMMIT_TIMEOUT)
        except Exception:
            # The events were not delivered or spooled within COMMIT_TIMEOUT.
            raise HecResponse(*BUSY) from None

    def _authenticate(self) -> None:
        if "Authorization" not in self.headers:
            raise HecResponse(401, 2, "Token is required")
        scheme, _, token = self.headers["Authorization"].partition(" ")
        given = token.strip().encode("latin-1", "replace")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                given = base64.b64decode(given).partition(b":")[2]
        elif scheme.lower() not in ("splunk", "bearer"):
            raise HecResponse(401, 3, "Invalid authorization")
        if not self._is_token(given):
            self.server.token.reread()
            if not self._is_token(given):
                raise HecResponse(403, 4, "Invalid token")

    def _is_token(self, given: bytes) -> bool:
        return hmac.compare_digest(given, self.server.token.reveal().strip().encode())

    def _read_body(self) -> bytes:
        try:
            if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
                return self._read(int(self.headers.get("Content-Length", 0)))
            body = bytearray()
            while size := int(self.rfile.readline(256).partition(b";")[0], 16):
                body += self._read(size)
                self.rfile.readline(2)
            while self.rfile.readline(8192).strip():
                pass
            return bytes(body)
        except ValueError:
            raise HecResponse(400, 6, "The body is cut short, or its length is malformed") from None

    def _read(self, size: int) -> bytes:
        if size < 0:
            raise ValueError
        if self._reserved + size > self.server.limits.max_body_size:
            raise HecResponse(413, 6, f"The body is over {self.server.limits.max_body_size} bytes")
        if not self.server.reserve(size):
            raise HecResponse(*BUSY)
        self._reserved += size
        data = self.rfile.read(size)
        if len(data) < size:
            raise ValueError
        return data

    def _respond(self, response: HecResponse) -> None:
        self.server.deadlines[self.connection] = time.monotonic() + self.server.limits.timeout
        body = json.dumps(response.body).encode()
        self.send_response(response.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Connection", "close" if self.close_connection else "Keep-Alive")
        self.end_headers()
        self.wfile.write(body)

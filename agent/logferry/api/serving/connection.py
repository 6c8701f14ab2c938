"""Reads one client's requests and writes the responses. h11 does the parsing."""

import functools
import http
import select
import time
from collections.abc import Callable
from email.utils import formatdate
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import h11

from logferry.api.serving.clients import Client, Clients
from logferry.api.serving.messages import HttpError, HttpReply, HttpRequest

MAX_HEADERS_SIZE, MAX_HEADERS = 64 << 10, 100
READ_SIZE = 64 << 10
LINGER_TIMEOUT = 1.0
_PHRASES = {status.value: status.phrase for status in http.HTTPStatus}


class Limits(NamedTuple):
    max_connections: int
    max_body_size: int
    timeout: float


Handler = Callable[[HttpRequest, Callable[[], bytes]], HttpReply]
"""Gets a request without its body, and a function that reads the body. It may raise HttpError."""
Refuser = Callable[[HttpError], HttpReply]


class Connection:
    def __init__(self, client: Client, clients: Clients, limits: Limits) -> None:
        self._client, self._clients, self._limits = client, clients, limits
        self._parser = h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEADERS_SIZE - 1)
        self._deadline, self._declared_size = 0.0, 0

    def serve(self, handle: Handler, refuse: Refuser) -> None:
        """Respond to requests until the connection ends. Raises OSError if it breaks or times out."""
        while self._wait_for_request():
            self._serve_request(handle, refuse)
            if self._parser.states != {h11.CLIENT: h11.DONE, h11.SERVER: h11.DONE}:
                break
            self._parser.start_next_cycle()
        if self._parser.their_state not in (h11.IDLE, h11.MUST_CLOSE):
            # Closing with unread data resets the connection, and the client could lose the response.
            self._start_clock(LINGER_TIMEOUT)
            while self._receive(READ_SIZE):
                pass

    def _wait_for_request(self) -> bool:
        self._start_clock(self._limits.timeout)
        if not self._parser.trailing_data[0]:
            if not (data := self._receive(READ_SIZE)):
                return False
            self._parser.receive_data(data)
            self._start_clock(self._limits.timeout)
        return True

    def _serve_request(self, handle: Handler, refuse: Refuser) -> None:
        request = None
        try:
            request = self._read_head()
            if not self._declared_size and "transfer-encoding" not in request.headers:
                self._read_body()  # so that the connection stays usable, whether or not `handle` asks for it
            reply = handle(request, self._read_body)
        except HttpError as error:
            error.request = request
            reply = refuse(error)
        except h11.RemoteProtocolError as error:
            # h11's own message may quote a header, and with it a token.
            refusal = _malformed(error.error_status_hint)
            refusal.request = request
            reply = refuse(refusal)
        finally:
            self._clients.release(self._client)
        self._send_reply(reply, has_body=request is None or request.method != "HEAD")

    def _read_head(self) -> HttpRequest:
        size = len(self._parser.trailing_data[0])
        while not isinstance(head := self._parser.next_event(), h11.Request):
            data = self._receive(MAX_HEADERS_SIZE - size)
            size += len(data)
            self._parser.receive_data(data)
        if len(head.headers) > MAX_HEADERS:
            raise _malformed(431)
        headers: dict[str, str] = {}
        for raw_name, raw_value in head.headers:
            name, value = raw_name.decode(), raw_value.decode("latin-1")
            headers[name] = f"{headers[name]}, {value}" if name in headers else value
        self._declared_size = int(headers.get("content-length", 0))
        try:
            url = urlsplit(head.target.decode())
            query = dict(parse_qsl(url.query, max_num_fields=1000))
        except ValueError:
            raise _malformed(400) from None
        return HttpRequest(head.method.decode(), url.path, query, headers, self._client.peer)

    def _read_body(self) -> bytes:
        self._check_size(self._declared_size)
        if self._parser.they_are_waiting_for_100_continue:
            self._send(h11.InformationalResponse(status_code=100, headers=[], reason="Continue"))
        body = bytearray()
        while self._parser.their_state is h11.SEND_BODY:
            event = self._parser.next_event()
            if isinstance(event, h11.Data):
                self._check_size(len(body) + len(event.data))
                self._clients.reserve(self._client, len(body) + len(event.data))
                body += event.data
            elif event is h11.NEED_DATA:
                self._parser.receive_data(self._receive(READ_SIZE))
        self._client.behind_since = None
        return bytes(body)

    def _check_size(self, size: int) -> None:
        if size > self._limits.max_body_size:
            raise HttpError(413, f"The body is over {self._limits.max_body_size} bytes")

    def _send_reply(self, reply: HttpReply, *, has_body: bool) -> None:
        is_read = self._parser.their_state is h11.DONE
        headers = {
            "Content-Type": reply.content_type,
            "X-Content-Type-Options": "nosniff",
            **reply.headers,
            "Connection": "Keep-Alive" if is_read else "close",
        }
        if reply.status != 204:
            headers["Content-Length"] = str(len(reply.body))
        head = _response_head(reply.status, tuple(headers.items()), int(time.time()))
        self._send(head, h11.Data(reply.body if has_body else b""), h11.EndOfMessage())

    def _send(self, *events: h11.Event) -> None:
        data = b"".join([self._parser.send(event) or b"" for event in events])
        self._client.socket.settimeout(self._limits.timeout)
        if not _is_writable(self._client):  # a client that reads no responses is stalled too
            self._client.behind_since = time.monotonic()
        self._client.socket.sendall(data)

    def _start_clock(self, timeout: float) -> None:
        self._client.behind_since = now = time.monotonic()
        self._deadline = now + timeout

    def _receive(self, size: int) -> bytes:
        left = self._deadline - time.monotonic()
        if left <= 0 or self._client.is_disconnected:
            raise TimeoutError
        self._client.socket.settimeout(left)
        data = self._client.socket.recv(size)
        self._client.note_received(len(data))
        return data


@functools.lru_cache(maxsize=16)
def _response_head(status: int, headers: tuple[tuple[str, str], ...], now: int) -> h11.Response:
    """It is cached because checking the headers is a large part of a small request's cost."""
    fields = {"Server": "logferry", "Date": formatdate(now, usegmt=True)} | dict(headers)
    return h11.Response(status_code=status, headers=list(fields.items()), reason=_PHRASES.get(status, ""))


def _is_writable(client: Client) -> bool:
    poller = select.poll()
    poller.register(client.socket, select.POLLOUT)
    return bool(poller.poll(0))


def _malformed(status: int) -> HttpError:
    if status == 431:
        return HttpError(431, f"The headers are over {MAX_HEADERS_SIZE} bytes or {MAX_HEADERS} lines")
    return HttpError(status, "The request is cut short, has no Host header, or is otherwise not valid HTTP")

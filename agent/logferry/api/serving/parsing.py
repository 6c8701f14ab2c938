"""Parses request heads and chunked bodies with llhttp, and formats response heads. It does no I/O."""

import functools
import http
from email.utils import formatdate
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser

from logferry.api.http.headers import check_headers
from logferry.api.serving.messages import HttpError, HttpRequest

MAX_HEADERS_SIZE, MAX_HEADERS = 64 << 10, 100
_PHRASES = {status.value: status.phrase for status in http.HTTPStatus}
_FRAMING_HEADERS = ("connection", "content-length", "transfer-encoding")


class Head(NamedTuple):
    request: HttpRequest
    body_size: int | None
    """None if the body is chunked."""
    keeps_alive: bool
    expects_continue: bool


class _HeadParts:
    """llhttp's callbacks."""

    def __init__(self) -> None:
        self.target = b""
        self.headers: list[tuple[bytes, bytes]] = []

    def on_url(self, target: bytes) -> None:
        self.target = target

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers.append((name, value))


def parse_head(data: bytes, peer: str) -> Head:
    """`data` ends with its first blank line. Raises HttpError, as when the body's length is ambiguous."""
    parts = _HeadParts()
    parser = HttpRequestParser(parts)
    try:
        parser.feed_data(data.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n"))  # a bare LF ends a line too
    except HttpParserUpgrade:
        pass  # an offer of HTTP/2, which a server may ignore
    except HttpParserError:
        raise malformed() from None
    if len(parts.headers) > MAX_HEADERS:
        raise headers_too_large()
    headers: dict[str, str] = {}
    for raw_name, raw_value in parts.headers:
        name, value = raw_name.lower().decode(), raw_value.strip(b" \t").decode("latin-1")
        if name in headers:
            if name == "host":
                raise malformed()
            value = f"{headers[name]}, {value}"
        headers[name] = value
    version = parser.get_http_version()
    is_current = version == "1.1"
    if not ("host" in headers if is_current else version == "1.0"):
        raise malformed()
    try:
        url = urlsplit(parts.target.decode("ascii"))
        query = dict(parse_qsl(url.query, max_num_fields=1000)) if url.query else {}
        body_size = _body_size(headers)
    except ValueError:
        raise malformed() from None
    return Head(
        HttpRequest(parser.get_method().decode(), url.path, query, headers, peer),
        body_size,
        is_current and not _lists(headers.get("connection"), "close"),
        is_current and _lists(headers.get("expect"), "100-continue"),
    )


def _body_size(headers: dict[str, str]) -> int | None:
    if "transfer-encoding" not in headers:
        return int(headers.get("content-length", 0))
    if "content-length" in headers:
        raise malformed()
    if headers["transfer-encoding"].lower() != "chunked":
        raise HttpError(501, "Transfer-Encoding must be chunked or absent")
    return None


def _lists(header: str | None, word: str) -> bool:
    return header is not None and word in map(str.strip, header.lower().split(","))


class _ChunkedParts:
    """llhttp's callbacks."""

    def __init__(self, body: bytearray) -> None:
        self.on_body, self.is_complete = body.extend, False

    def on_message_complete(self) -> None:
        self.is_complete = True


class ChunkDecoder:
    """Decodes one chunked body into `body`. Trailers are ignored."""

    def __init__(self, body: bytearray) -> None:
        self._parts = _ChunkedParts(body)
        self._parser = HttpRequestParser(self._parts)
        # HTTP allows blanks between a chunk's size and its extensions, and they leave no length in doubt.
        self._parser.set_dangerous_leniencies(lenient_spaces_after_chunk_size=True)
        # The request's own head will not do: httptools skips the body of one that offers an upgrade.
        self._parser.feed_data(b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n")

    def feed(self, data: bytes) -> bool:
        """Returns whether the body is complete. `data` must not go past its end. Raises HttpError."""
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade):
            raise malformed() from None
        return self._parts.is_complete


@functools.lru_cache(maxsize=16)
def format_head(
    status: int, headers: tuple[tuple[str, str], ...], body_size: int | None, keeps_alive: bool, now: int
) -> bytes:
    """Raises ValueError for a header that is not valid."""
    fields = {"Server": "logferry", "Date": formatdate(now, usegmt=True), "X-Content-Type-Options": "nosniff"}
    check_headers(headers)
    fields |= {name: value for name, value in headers if name.lower() not in _FRAMING_HEADERS}
    fields["Connection"] = "Keep-Alive" if keeps_alive else "close"
    if body_size is not None:
        fields["Content-Length"] = str(body_size)
    lines = [f"HTTP/1.1 {status:d} {_PHRASES.get(status, '')}", *map(": ".join, fields.items()), "", ""]
    return "\r\n".join(lines).encode()


def malformed() -> HttpError:
    """It quotes nothing of the request, which may hold a token."""
    return HttpError(400, "The request is cut short, has no Host header, or is otherwise not valid HTTP")


def headers_too_large() -> HttpError:
    return HttpError(431, f"The headers are over {MAX_HEADERS_SIZE} bytes or {MAX_HEADERS} lines")

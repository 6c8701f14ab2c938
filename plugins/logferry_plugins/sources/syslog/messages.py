"""Turns received messages, and the pieces of oversized ones, into batches."""

import os
import socket
import time

import logferry
from logferry import kernels

# RFC 5424's limit for its longest header field, the host.
MAX_HEADER_FIELD = 255


class MessageBuffer:
    """Messages that have been received but not yet emitted."""

    def __init__(self, parser: kernels.SyslogParser) -> None:
        self._parser, self._host = parser, socket.gethostname()
        self._stream, self._offset = os.urandom(16), 0
        self._parts: list[logferry.Batch] = []
        self.messages: list[tuple[bytes, str | None]] = []
        self.size = 0

    def add_piece(self, text: bytes, piece: str, peer: str, header: bytes) -> bytes:
        """Add one piece of an oversized message, and return the `header` to pass with the next.

        Only the first piece has a syslog header, and the later pieces reuse its fields.
        """
        self._parse()
        if piece == "first":
            self.messages.append((text, peer))
            self._parse()
            event = self._parts.pop()[0]
            header = kernels.pack(logferry.Batch([event | {"message": ""}]))
        else:
            event = kernels.unpack(header)[0]
            event["message"] = (text.rstrip(b"\r\n") if piece == "last" else text).decode(errors="replace")
        self._parts.append(logferry.Batch([event | {"piece": piece}], [self._origin(1)]))
        self.size += len(header)
        return b"" if piece == "last" else header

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


def shortened(header: bytes) -> bytes:
    """A header from `add_piece`, without its structured data and overlong fields."""
    fields = kernels.unpack(header)[0]
    fields.pop("structured_data", None)
    short = {name: value for name, value in fields.items() if len(str(value)) <= MAX_HEADER_FIELD}
    return kernels.pack(logferry.Batch([short]))

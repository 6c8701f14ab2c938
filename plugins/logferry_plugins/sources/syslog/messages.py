"""Turns received messages, and the pieces of oversized ones, into batches."""

import codecs
import os
import socket
import time

import logferry
from logferry import kernels
from logferry_plugins.sources.syslog.connections import Connection
from logferry_plugins.sources.syslog.transcoding import decoder_for, to_utf8

# RFC 5424's limit for its longest header field, the host.
MAX_HEADER_FIELD = 255
TERMINATORS = "\r\n\0"


class MessageBuffer:
    """Messages that have been received but not yet emitted."""

    def __init__(self, parser: kernels.SyslogParser, encoding: str) -> None:
        self._encoding = codecs.lookup(encoding).name
        self._parser, self._host = parser, socket.gethostname()
        self._stream, self._offset = os.urandom(16), 0
        self._parts: list[logferry.Batch] = []
        self.messages: list[tuple[bytes, str | None]] = []
        self.size = 0

    def add_piece(self, data: bytes, piece: str, connection: Connection) -> None:
        """Add one piece of an oversized message.

        Only the first piece has a syslog header, and the later pieces reuse its fields.
        """
        self._parse()
        decoder = connection.decoder or decoder_for(data, self._encoding)
        text = decoder.decode(data, final=piece == "last")
        if piece == "first":
            event = self._parsed([(text.encode(errors="replace"), connection.peer)])[0]
            # The parser takes line ends for the end of the message, but here more follows.
            event["message"] = f"{event['message']}{text[len(text.rstrip(TERMINATORS)) :]}"
            connection.header = logferry.pack(logferry.Batch([event | {"message": ""}]))
        else:
            event = logferry.unpack(connection.header)[0]
            event["message"] = text.rstrip(TERMINATORS) if piece == "last" else text
        self._parts.append(logferry.Batch([event | {"piece": piece}], [self._origin(1)]))
        self.size += len(connection.header)
        connection.decoder = decoder
        if piece == "last":
            connection.header, connection.decoder = b"", None

    def take(self) -> logferry.Batch:
        self._parse()
        parts, self._parts, self.size = self._parts, [], 0
        return logferry.concat(parts)

    def _parse(self) -> None:
        if messages := self.messages:
            if self._encoding not in ("utf-8", "utf-8-sig"):
                messages = [(to_utf8(data, self._encoding), peer) for data, peer in messages]
            self._parts.append(self._parsed(messages))
            self.messages.clear()

    def _parsed(self, messages: list[tuple[bytes, str | None]]) -> logferry.Batch:
        origin = self._origin(len(messages))
        fields = {"host": self._host, "timestamp": logferry.format_timestamp(origin.read_at)}
        return self._parser.parse(messages, origin, fields)

    def _origin(self, count: int) -> logferry.Origin:
        self._offset += count
        return logferry.Origin(self._stream, self._offset - count, "syslog", time.time_ns())


def shortened(header: bytes) -> bytes:
    """A connection's `header`, without its structured data and overlong fields."""
    fields = logferry.unpack(header)[0]
    fields.pop("structured_data", None)
    short = {name: value for name, value in fields.items() if len(str(value)) <= MAX_HEADER_FIELD}
    return logferry.pack(logferry.Batch([short]))

"""Cuts a TCP stream into messages, in both of RFC 6587's ways: by a leading length, or at line ends."""

import re
from collections.abc import Iterator

# With the "<", since a plain line may start with a number too.
_LENGTH = re.compile(rb"([1-9]\d{0,9}) <")
_END = re.compile(rb"[\n\0]")
_FILLER = b"\r\n\0"


class Frames:
    def __init__(self, max_message_size: int) -> None:
        self._max_message_size, self._buffer = max_message_size, bytearray()
        self._remaining: int | None = None
        """What is left of a message whose length was given."""
        self._in_pieces, self._searched = False, 0

    def feed(self, data: bytes) -> Iterator[tuple[bytes, str]]:
        """Each message, and "first", "middle" or "last" if it is only a piece of one."""
        self._buffer += data
        text, at = self._buffer, 0
        while at < len(text):
            if self._remaining is None and not self._in_pieces:
                if text[at] in _FILLER:
                    at += 1
                    continue
                if length := _LENGTH.match(text, at):
                    at, self._remaining, self._searched = length.end() - 1, int(length[1]), 0
            if self._remaining is not None:
                end = at + self._remaining
            else:
                found = _END.search(text, at + self._searched)
                end, self._searched = (found.start(), 0) if found else (len(text) + 1, len(text) - at)
            is_cut = min(end, len(text)) - at > self._max_message_size
            if is_cut:
                end, self._searched = _character_boundary(text, at + self._max_message_size), 0
            elif end > len(text):
                break
            yield bytes(text[at:end]), self._piece(more=is_cut)
            self._remaining = self._remaining - (end - at) if is_cut and self._remaining is not None else None
            at = end
        del text[:at]

    def flush(self) -> Iterator[tuple[bytes, str]]:
        """The connection has ended."""
        if self._buffer:
            yield bytes(self._buffer), self._piece(more=False)
            self._buffer.clear()

    def _piece(self, *, more: bool) -> str:
        was_in_pieces, self._in_pieces = self._in_pieces, more
        if was_in_pieces:
            return "middle" if more else "last"
        return "first" if more else ""


def _character_boundary(text: bytearray, limit: int) -> int:
    return next((at for at in range(limit, limit - 4, -1) if text[at] & 0xC0 != 0x80), limit)

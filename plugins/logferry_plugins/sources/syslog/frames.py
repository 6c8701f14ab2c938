"""Splits a TCP stream into syslog messages, by octet counting or at line ends (RFC 6587), or at NULs.

A sender that ends its messages with a NUL, as Python's SysLogHandler does, may have line feeds inside them.
So a line feed ends a message at once only if the sender's last message ended with one. Otherwise it depends
on which comes first: a NUL, or a line that starts another message.
"""

import re
from collections.abc import Iterator
from itertools import repeat

# The "<" of the priority is required, since a plain line may also start with a number.
_LENGTH = re.compile(rb"([1-9]\d{0,9}) <")
_START_OF_LENGTH = re.compile(rb"[1-9]\d{0,9} ?")
_END = re.compile(rb"[\n\0]")
_NUL_OR_NEXT_MESSAGE = re.compile(rb"\0|\n(?:[1-9]\d{0,9} )?<\d{1,3}>")
_LONGEST_MATCH = 17
_FILLER = b"\r\n\0"
# A first piece must have room for the header.
_SHORTEST_CUT = 256


class FrameDecoder:
    def __init__(self, max_message_size: int) -> None:
        self._max_message_size, self._buffer = max_message_size, bytearray()
        self._remaining: int | None = None
        """The bytes still to come of an octet-counted message."""
        self._in_pieces, self._searched = False, 0
        self._ends_at_line_feed = self._has_sent_nul = False

    def feed(self, data: bytes) -> Iterator[tuple[bytes, str]]:
        """Yield each message with "", or each piece of an oversized one with "first", "middle" or "last"."""
        self._buffer += data
        yield from zip(self._take_plain_lines(), repeat(""))
        text, at = self._buffer, 0
        while at < len(text):
            if self._remaining is None and not self._in_pieces:
                if text[at] in _FILLER:
                    if text[at] == 0:
                        self._ends_at_line_feed, self._has_sent_nul = False, True
                    at += 1
                    continue
                if length := _LENGTH.match(text, at):
                    at, self._remaining, self._searched = length.end() - 1, int(length[1]), 0
                elif not self._ends_at_line_feed and _START_OF_LENGTH.fullmatch(text, at):
                    break
            if self._remaining is not None:
                end = at + self._remaining
            elif self._ends_at_line_feed:
                found = _END.search(text, at + self._searched)
                end, self._searched = (found.start(), 0) if found else (len(text) + 1, len(text) - at)
            elif (nul := self._find_nul(at)) is not None:
                end = nul
            elif self._ends_at_line_feed:
                continue
            else:
                break
            is_cut = min(end, len(text)) - at > self._max_message_size
            if is_cut:
                end, self._searched = _character_boundary(text, at + self._max_message_size), 0
            elif end > len(text):
                break
            yield bytes(text[at:end]), self._piece(more=is_cut)
            self._remaining = self._remaining - (end - at) if is_cut and self._remaining is not None else None
            at = end
        del text[:at]

    def _take_plain_lines(self) -> list[bytes]:
        """The fast path: take all the whole lines at once, if each is a message that starts with "<"."""
        if not self._ends_at_line_feed or self._remaining is not None or self._in_pieces:
            return []
        end = self._buffer.rfind(b"\n", self._searched)
        if end < 0 or self._buffer[0] != ord("<") or self._buffer.find(0, 0, end) >= 0:
            return []
        lines = bytes(self._buffer[:end]).split(b"\n")
        # If the first and the last in byte order start with "<", all do.
        if min(lines)[:1] + max(lines)[:1] != b"<<" or max(map(len, lines)) > self._max_message_size:
            return []
        del self._buffer[: end + 1]
        self._searched = 0
        return lines

    def _find_nul(self, at: int) -> int | None:
        """Return where the message ends, or a place past the size limit, if its sender ends with NULs.

        Otherwise either more data is needed, or this sets `_ends_at_line_feed`.
        """
        text, limit = self._buffer, at + self._max_message_size + _LONGEST_MATCH
        found = _NUL_OR_NEXT_MESSAGE.search(text, at + self._searched, limit)
        self._searched = 0
        if (text[at] != ord("<") and not self._in_pieces) or (found and found[0] != b"\0"):
            self._ends_at_line_feed = True
        elif found:
            return found.start()
        elif len(text) < limit:
            self._searched = max(0, len(text) - at - _LONGEST_MATCH)
        elif self._has_sent_nul:
            return limit
        else:
            self._ends_at_line_feed = True
        return None

    @property
    def undecided(self) -> bool:
        """Whether `end_lines` has something to yield."""
        return (
            not self._ends_at_line_feed
            and self._remaining is None
            and (b"\n" in self._buffer or len(self._buffer) > self._max_message_size)
        )

    def end_lines(self) -> Iterator[tuple[bytes, str]]:
        """Stop waiting for a NUL, and yield the lines that were held."""
        if self.undecided:
            self._ends_at_line_feed, self._searched = True, 0
            yield from self.feed(b"")

    @property
    def held(self) -> int:
        """The size of the unfinished message."""
        return len(self._buffer)

    def cut(self) -> Iterator[tuple[bytes, str]]:
        """Yield the unfinished message as a piece, except its end, so that a last piece will follow."""
        yield from self.end_lines()
        if len(self._buffer) > _SHORTEST_CUT:
            end, self._searched = _character_boundary(self._buffer, len(self._buffer) - 2), 0
            yield bytes(self._buffer[:end]), self._piece(more=True)
            self._buffer = self._buffer[end:]
            if self._remaining is not None:
                self._remaining -= end

    def flush(self) -> Iterator[tuple[bytes, str]]:
        """Yield the unfinished message, if any, once the connection has closed."""
        yield from self.end_lines()
        if self._buffer:
            yield bytes(self._buffer), self._piece(more=False)
            self._buffer.clear()

    def _piece(self, *, more: bool) -> str:
        was_in_pieces, self._in_pieces = self._in_pieces, more
        if was_in_pieces:
            return "middle" if more else "last"
        return "first" if more else ""


def _character_boundary(text: bytearray, limit: int) -> int:
    """Return the last offset up to `limit` that does not split a UTF-8 character."""
    return next((at for at in range(limit, limit - 4, -1) if text[at] & 0xC0 != 0x80), limit)

"""Converts messages from the source's `encoding` to UTF-8."""

import codecs
import re

_ASCII = b"\0\n\r\t" + bytes(range(0x20, 0x5C))
# RFC 5424 puts the mark after the structured data.
_MARKED_AS_UTF8 = re.compile(rb"[ \]]\xef\xbb\xbf")


def extends_ascii(encoding: str) -> bool:
    """Whether the codec exists, and leaves alone the bytes that frame a message."""
    try:
        return _ASCII.decode(encoding, "replace") == _ASCII.decode()
    except (LookupError, ValueError):
        return False


def encoding_of(message: bytes, configured: str) -> str:
    return "utf-8" if _MARKED_AS_UTF8.search(message) else configured


def to_utf8(message: bytes, configured: str) -> bytes:
    return message.decode(encoding_of(message, configured), "replace").encode(errors="replace")


def decoder_for(first_piece: bytes, configured: str) -> codecs.IncrementalDecoder:
    """A decoder for the pieces of one message, which may be cut inside a character."""
    return codecs.getincrementaldecoder(encoding_of(first_piece, configured))("replace")

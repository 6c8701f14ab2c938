"""Knowing a file by its content."""

from __future__ import annotations

from typing import Protocol

import msgspec
import xxhash

WINDOW = 1024
FIRST_MARK = 16
HEAD_MARK = (WINDOW // FIRST_MARK).bit_length() - 1


class Content(Protocol):
    def digest(self, end: int) -> int | None:
        """Of the WINDOW bytes before `end`, or of all of them if fewer. None if the content is shorter."""


digest = xxhash.xxh3_64_intdigest


def mark_offsets(length: int) -> list[int]:
    return [FIRST_MARK << index for index in range((length // FIRST_MARK).bit_length())]


class Fingerprint(msgspec.Struct, frozen=True, array_like=True):
    """Samples of the first `length` bytes: before each power of two, and before `length` itself."""

    length: int = 0
    marks: tuple[int, ...] = ()
    last: int = digest(b"")

    def grown(self, content: Content, length: int) -> Fingerprint | None:
        """None if the content is shorter than that."""
        if length <= self.length:
            return self
        marks = self.marks
        while (end := FIRST_MARK << len(marks)) <= length:
            if (mark := content.digest(end)) is None:
                return None
            marks += (mark,)
        last = content.digest(length)
        return None if last is None else Fingerprint(length, marks, last)

    def begins(self, content: Content) -> bool:
        """The content starts with the bytes that this describes."""
        samples = [(self.length, self.last), *zip(mark_offsets(self.length), self.marks, strict=True)]
        return all(content.digest(end) == value for end, value in samples)

    def still_begins(self, content: Content) -> bool:
        """A quicker `begins`, for a file that was just seen to."""
        return content.digest(self.length) == self.last and (
            self.length <= WINDOW or content.digest(WINDOW) == self.marks[HEAD_MARK]
        )

    def agrees_with(self, other: Fingerprint) -> bool:
        """The samples that both have are equal."""
        if self.length == other.length:
            return self == other
        return all(mine == theirs for mine, theirs in zip(self.marks, other.marks, strict=False))

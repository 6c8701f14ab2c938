"""Knowing a file by samples of its content."""

from __future__ import annotations

from collections.abc import Callable

import msgspec
import xxhash

WINDOW = 1024
FIRST_MARK = 16
HEAD_MARK = (WINDOW // FIRST_MARK).bit_length() - 1
# Unrelated files may share a header, or a few lines. They are taken never to share this many bytes.
MAX_HEADER = 64 << 10

digest = xxhash.xxh3_64_intdigest
DigestAt = Callable[[int], int | None]
"""The digest of up to WINDOW bytes before an offset. None if the content is shorter than the offset."""


def mark_offsets(length: int) -> list[int]:
    return [FIRST_MARK << index for index in range((length // FIRST_MARK).bit_length())]


def digests_of(data: bytes, start: int = 0) -> DigestAt:
    """For content of which only `data`, from `start` on, is at hand."""

    def digest_at(end: int) -> int | None:
        first = max(0, end - WINDOW) - start
        return digest(data[first : end - start]) if first >= 0 and end - start <= len(data) else None

    return digest_at


class Fingerprint(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Digests of the first `length` bytes: one before each power of two (a mark), and one before `length`."""

    length: int = 0
    marks: tuple[int, ...] = ()
    last: int = digest(b"")

    def grown(self, digest_at: DigestAt, length: int) -> Fingerprint | None:
        """None if the content is shorter than that."""
        if length <= self.length:
            return self
        marks = self.marks
        while (end := FIRST_MARK << len(marks)) <= length:
            if (mark := digest_at(end)) is None:
                return None
            marks += (mark,)
        last = digest_at(length)
        return None if last is None else Fingerprint(length, marks, last)

    def still_begins(self, digest_at: DigestAt) -> bool:
        """A quick check that a file has not been truncated or rewritten since this was taken."""
        return digest_at(self.length) == self.last and (
            self.length <= WINDOW or digest_at(WINDOW) == self.marks[HEAD_MARK]
        )

    def agrees_with(self, other: Fingerprint) -> bool:
        """The digests that both have are equal, so one content may be the start of the other."""
        if self.length == other.length:
            return self == other
        shared = min(len(self.marks), len(other.marks))
        return self.marks[:shared] == other.marks[:shared]

"""One generation of a log: the bytes that were written to one file, wherever they are by now."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import Any

import msgspec

from logferry_plugins.sources.file.bodies import INFLATE_AT_ONCE, Body, Inflater, Moved
from logferry_plugins.sources.file.fingerprint import Fingerprint
from logferry_plugins.sources.file.names import age_by_name
from logferry_plugins.sources.file.scan import Found, Inode
from logferry_plugins.sources.framing import FramingState


class Replaced(Exception):
    """The file no longer holds this generation."""


class Record(msgspec.Struct, omit_defaults=True):
    """What is saved of a generation. docs/state.md explains the fields."""

    name: bytes
    log: bytes
    path: bytes
    inode: Inode
    modified: int
    fingerprint: Fingerprint
    offset: int
    held: FramingState
    packed: Fingerprint | None = None
    missing_since: float | None = None
    overwritten: bool = False


class Generation:
    def __init__(self, stream: bytes, name: str, log: str, path: str, inode: Inode) -> None:
        self.stream, self.name, self.log, self.path, self.inode = stream, name, log, path, inode
        self.fingerprint = Fingerprint()
        self.packed: Fingerprint | None = None
        """Of the compressed bytes, once it lives in a gzip file."""
        self.modified = self.offset = self.size = 0
        self.held = FramingState()
        self.found: Found | None = None
        """Where the last scan saw it."""
        self.body: Body | None = None
        self.inflater: Inflater | None = None
        self.missing_since: float | None = None
        self.overwritten = False
        """Its file was seen to hold something else."""
        self.may_return = False
        self.copied = False
        """It lives in a copy, which no writer has open."""
        self.stale = False
        """Its file changed since `size` was taken."""
        self.troubled = False
        """It could not be read, and waits for the next scan."""
        self.committed = False
        self.born = 0.0
        self.last_read = self.moved_at = time.monotonic()

    @classmethod
    def load(cls, stream: bytes, saved: Any) -> Generation:
        record = msgspec.convert(saved, Record)
        self = cls(
            stream, os.fsdecode(record.name), os.fsdecode(record.log), os.fsdecode(record.path), record.inode
        )
        self.modified, self.fingerprint, self.packed = record.modified, record.fingerprint, record.packed
        self.offset, self.held, self.size = record.offset, record.held, record.offset
        self.missing_since, self.overwritten = record.missing_since, record.overwritten
        self.may_return, self.committed = record.missing_since is not None, True
        # The times are another boot's, and the wait for more lines starts anew.
        joins = [
            msgspec.structs.replace(join, begun=self.last_read, touched=self.last_read)
            for join in self.held.progress.joins
        ]
        self.held.progress = msgspec.structs.replace(self.held.progress, joins=tuple(joins))
        return self

    def record(self) -> Record:
        name, log, path = map(os.fsencode, (self.name, self.log, self.path))
        missing_since = self.missing_since if self.may_return else None
        return Record(
            name,
            log,
            path,
            self.inode,
            self.modified,
            self.fingerprint,
            self.offset,
            self.held,
            self.packed,
            missing_since,
            self.overwritten,
        )

    @property
    def homeless(self) -> bool:
        return self.found is None and self.body is None

    @property
    def departed(self) -> bool:
        """It was deleted or moved out of sight, and only its descriptor leads to it."""
        return self.found is None and self.body is not None

    @property
    def live(self) -> bool:
        return self.found is not None and self.found.live and self.found.name == self.name

    @property
    def unread(self) -> bool:
        return self.held.progress.backlog or (not self.homeless and (self.stale or self.offset < self.size))

    @property
    def holding(self) -> bool:
        return bool(self.held.progress.text or self.held.progress.joins)

    def lag(self) -> int:
        size, progress = self.size, self.held.progress
        if self.stale and not self.packed:  # while reading waits, nothing else looks at the size
            with suppress(OSError):
                status = os.stat(self.path)
                size = status.st_size if (status.st_dev, status.st_ino) == self.inode else size
        return max(0, size - self.offset) * (not self.homeless) + len(progress.text) * progress.backlog

    def age_order(self) -> tuple[object, ...]:
        is_current = self.live and self.name == self.log  # a rotation is live too while its log is missing
        return is_current, not self.offset, self.modified, self.born, age_by_name(self.path)

    def move_to(self, found: Found) -> None:
        if found.path != self.path:
            self.moved_at = time.monotonic()
        self.found, self.path, self.inode = found, found.path, found.inode
        self.size = self.fingerprint.length if self.packed else found.size
        self.missing_since, self.may_return, self.overwritten = None, False, False

    def open(self) -> Body:
        if self.body is None:
            self.body = Body(self.path, self.inode)
        return self.body

    def close(self) -> None:
        if self.body:
            self.body.close()
        self.body = self.inflater = None

    def is_in(self, body: Body) -> bool:
        if (self.packed and not self.packed.length) or self.offset > self.fingerprint.length:
            return body.status().st_mtime_ns == self.modified  # it was passed over while unreadable
        if self.packed:
            return self.packed.length == body.status().st_size and self.packed.begins(body)
        return self.fingerprint.begins(body)

    def read(self, limit: int, *, skip_holes: bool, follow: bool) -> tuple[int, bytes]:
        """The next bytes and where they begin. `offset` stays, until the caller has used them.

        Without `follow`, it reads no further than the size that it already knows.
        """
        body = self.open()
        if self.packed:
            return self.offset, self._inflate(body, limit)
        if follow and self.stale:
            self.size = body.status().st_size
        self.stale = False
        limit = max(0, min(limit, self.size - self.offset))
        start, data = (
            body.read_text(self.offset, limit) if skip_holes else (self.offset, body.read(self.offset, limit))
        )
        grown = self.fingerprint.grown(body, start + len(data))
        modified = body.status().st_mtime_ns
        # Checked last, so that a truncation during any of the reads above is noticed.
        if grown is None or not self.fingerprint.still_begins(body):
            raise Replaced
        self.fingerprint, self.modified = grown, modified
        if not data:
            self.size = self.offset
        return start, data

    def _inflate(self, body: Body, limit: int) -> bytes:
        if self.stale and not self.is_in(body):
            raise Moved  # it grew or was rewritten, and has to be identified anew
        self.stale = False
        if self.offset >= self.size:
            return b""
        inflater = self.inflater = self.inflater or Inflater(body)
        behind = self.offset - inflater.position
        data = inflater.inflate(min(behind, INFLATE_AT_ONCE) or limit)
        if not data:
            self.size = self.offset
        return b"" if behind else data

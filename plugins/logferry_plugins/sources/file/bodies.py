"""Reading the bytes of plain and gzipped files."""

import errno
import gzip
import os
import zlib
from collections.abc import Iterable
from typing import ClassVar

from logferry_plugins.sources.file.fingerprint import WINDOW, Fingerprint, digest, mark_offsets
from logferry_plugins.sources.file.scan import Inode

# At least this many NULs in a row are a hole, not text.
HOLE = 4096
_NO_TEXT = bytes(HOLE)
INFLATE_AT_ONCE = 4 << 20
_INFLATE_STEP = 256 << 10


class Moved(Exception):
    """The path no longer leads to the file."""


class Body:
    """An open file."""

    everywhere: ClassVar[set["Body"]] = set()
    """Those of all sources, which share the process's limit."""

    def __init__(self, path: str, inode: Inode) -> None:
        try:
            # Without O_NONBLOCK, a FIFO put in the file's place would hang the source.
            self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC)
        except (FileNotFoundError, NotADirectoryError):
            raise Moved from None
        Body.everywhere.add(self)
        try:
            status = self.status()
            if (status.st_dev, status.st_ino) != inode:
                raise Moved
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        Body.everywhere.remove(self)
        os.close(self.descriptor)

    def status(self) -> os.stat_result:
        return os.fstat(self.descriptor)

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self.descriptor, size, offset)

    def digest(self, end: int) -> int | None:
        size = WINDOW if end > WINDOW else end
        window = os.pread(self.descriptor, size, end - size)
        return digest(window) if len(window) == size else None

    def read_text(self, offset: int, size: int) -> tuple[int, bytes]:
        """The next text and where it begins, past any hole.

        NULs at the end are left unread, since a writer may have only reserved that space.
        """
        data = self.read(offset, size)
        if not data.startswith(_NO_TEXT[:size]) or not data:
            return offset, data.rstrip(b"\0")
        start = self._past_nuls(offset)
        if start is None:
            return offset, b""
        if start - offset < HOLE:
            return offset, self.read(offset, start - offset + 1)
        return start, self.read(start, size).rstrip(b"\0")

    def _past_nuls(self, offset: int) -> int | None:
        while True:
            try:
                offset = os.lseek(self.descriptor, offset, os.SEEK_DATA)
            except OSError as error:
                if error.errno != errno.ENXIO:
                    raise
                return None
            data = self.read(offset, _INFLATE_STEP)
            if not data:
                return None
            text = data.lstrip(b"\0")
            offset += len(data) - len(text)
            if text:
                return offset


class OpenBodies(dict[bytes, Body]):
    """By stream id, on their way through a reload."""

    def close(self) -> None:
        while self:
            self.popitem()[1].close()


class Inflater:
    """Reads a gzip file forwards, as far as it is sound."""

    def __init__(self, body: Body) -> None:
        self._body, self._raw_offset = body, 0
        self._file = gzip.GzipFile(fileobj=self, mode="rb")
        self.position = 0
        self.broken = False

    def read(self, size: int) -> bytes:
        """Compressed bytes, for GzipFile."""
        data = self._body.read(self._raw_offset, size)
        self._raw_offset += len(data)
        return data

    def seek(self, offset: int) -> None:
        self._raw_offset = offset

    def inflate(self, size: int) -> bytes:
        """Fewer bytes than `size` means the end."""
        parts = []
        try:
            while size and not self.broken and (data := self._file.read1(min(size, _INFLATE_STEP))):
                parts.append(data)
                self.position += len(data)
                size -= len(data)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            self.broken = True
        return b"".join(parts)


class Survey:
    """The digests of a gzip file's content, taken a little at a time so that tailing goes on."""

    def __init__(self, path: str, inode: Inode, ends: Iterable[int]) -> None:
        self._path, self._inode = path, inode
        self._ends = sorted({*ends, *mark_offsets(2**62)}, reverse=True)
        self._digests = {0: digest(b"")}
        self._recent = b""
        self._reading: tuple[Body, Inflater] | None = None
        self.broken = False
        self.fingerprint: Fingerprint | None = None
        """Set when the survey is done."""

    def advance(self) -> None:
        if self._reading is None:
            body = Body(self._path, self._inode)
            self._reading = body, Inflater(body)
        inflater = self._reading[1]
        fresh = inflater.inflate(INFLATE_AT_ONCE)
        data, self._recent = self._recent + fresh, (self._recent + fresh[-WINDOW:])[-WINDOW:]
        while self._ends[-1] <= inflater.position:
            stop = len(data) - (inflater.position - self._ends[-1])
            self._digests[self._ends.pop()] = digest(data[max(0, stop - WINDOW) : stop])
        if len(fresh) < INFLATE_AT_ONCE:
            self._digests[inflater.position] = digest(self._recent)
            self.fingerprint, self.broken = Fingerprint().grown(self, inflater.position), inflater.broken
            self.close()

    def close(self) -> None:
        if self._reading:
            self._reading[0].close()
            self._reading = None

    def can_tell(self, end: int) -> bool:
        return self.fingerprint is not None and (end in self._digests or end > self.fingerprint.length)

    def digest(self, end: int) -> int | None:
        return self._digests.get(end)

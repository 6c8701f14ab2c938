"""A program that logs to a simulated disk, and the tools that rotate its log one system call at a time."""

import bz2
import gzip
import lzma
import sys
from typing import NamedTuple

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

COMPRESS = {
    ".gz": lambda data: gzip.compress(data, 1, mtime=0),
    ".xz": lambda data: lzma.compress(data, preset=0),
    ".bz2": lambda data: bz2.compress(data, 1),
    ".zst": zstd.compress,
}


class Naming(NamedTuple):
    template: str
    """With `n`, a counter that is shifted at each rotation, or `day`, which only grows."""
    is_sibling: bool = False
    only_renames: bool = False


NAMINGS = {
    "numbers": Naming("{stem}.log.{n}", is_sibling=True),
    "dateext": Naming("{stem}.log-2026{day:04}", is_sibling=True),
    "kubelet": Naming("{stem}.log.20260301-{day:06}", is_sibling=True),
    "olddir": Naming("old/{stem}.log.{n}"),
    "extension": Naming("{stem}.{n}.log"),
    "dateformat": Naming("{stem}.log_{day}.Mar.2026"),
    "logback": Naming("{stem}.2026-03-01.{day}.log"),
    "log4j": Naming("2026-{month:02}/{stem}-03-01-2026-{day}.log"),
    "lumberjack": Naming("{stem}-2026-03-01T10-00-00.{day:03}.log"),
    "svlogd": Naming("{stem}/@4000000069a4{day:012x}.s", only_renames=True),
}


class SimulatedLog:
    def __init__(self, disk, stem, *, tag, banner, naming, how, suffix, delays, archive_time):
        self.disk, self.stem, self.tag, self.banner, self.naming = disk, stem, tag, banner, NAMINGS[naming]
        self.how = "create" if self.naming.only_renames else how
        self.suffix = "" if self.naming.only_renames else suffix
        self.delays, self.archive_time = delays, archive_time
        self.path = f"/logs/{stem}.log"
        self.lines, self.banners, self.bare_banners = [], 0, 0
        self.rotated = []
        """The paths of its rotations, oldest first."""
        self.generation_ends, self.written_late = [0], set()
        self.is_copying = self.is_between_copy_and_truncation = False
        self._file, self._half, self._day = None, b"", 0

    def open(self):
        self._file = self._file or self.disk.create(self.path)
        if self.banner and not self._file.data:
            self.banners += 1
            self._append(f"{self.banner}\n".encode())

    def write(self, count, width, *, half=False):
        self.open()
        lines = [f"{self.tag} {len(self.lines) + n} {'x' * width}." for n in range(count)]
        self.lines += lines
        if not (self.disk.exists(self.path) and self.disk.find(self.path) is self._file):
            self.written_late.add(self.generation_ends[-1])
        data = self._half + "".join(f"{line}\n" for line in lines).encode()
        data, self._half = (data[:-3], data[-3:]) if half else (data, b"")
        self._append(data)

    def _append(self, data):
        if data:
            self.disk.set_data(self._file, self._file.data + data)

    def _end_generation(self):
        self._append(self._half)
        self._half = b""
        self.generation_ends.append(len(self.lines))
        if self._file and self._file.data == f"{self.banner}\n".encode():
            self.bare_banners += 1

    def _name(self, n):
        return "/logs/" + self.naming.template.format(
            stem=self.stem, n=n, day=self._day, month=self._day // 3
        )

    def rotate(self):
        disk = self.disk
        if not disk.exists(self.path):
            return
        self._day += 1
        if self.suffix and self.rotated and not self.rotated[-1].endswith(self.suffix):
            yield from self._compress_last()
        for index, path in enumerate(self.rotated if "{n}" in self.naming.template else ()):
            suffix = self.suffix if path.endswith(self.suffix) else ""
            self.rotated[index] = self._name(len(self.rotated) - index + 1) + suffix
            disk.rename(path, self.rotated[index])
            yield
        self.rotated.append(self._name(1))
        live, last_write = disk.find(self.path), None
        if self.how == "copytruncate":
            copy, self.is_copying = disk.create(self.rotated[-1]), True
            yield
            disk.set_data(copy, live.data[: len(live.data) // 2])
            yield
            self._end_generation()
            last_write = live.modified
            disk.set_data(copy, live.data)
            self.is_copying, self.is_between_copy_and_truncation = False, True
            yield
            disk.set_data(live, b"")
            self.is_between_copy_and_truncation = False
        else:
            self._file = live
            disk.rename(self.path, self.rotated[-1])
            yield
            if self.how == "create":
                disk.create(self.path)
                yield
            self._end_generation()
            self._file = None
        yield
        if self.suffix and not self.delays:
            yield from self._compress_last(last_write)

    def _compress_last(self, last_write_to_log=None):
        disk, path = self.disk, self.rotated[-1]
        plain, archive = disk.find(path), disk.create(path + self.suffix)
        data = COMPRESS[self.suffix](plain.data)
        yield
        disk.set_data(archive, data[: len(data) // 2])
        yield
        disk.set_data(archive, data)
        if self.archive_time == "of the log" and last_write_to_log:
            archive.modified = last_write_to_log
        elif self.archive_time != "now":
            archive.modified = plain.modified - (
                plain.modified % 10**9 if self.archive_time == "second" else 0
            )
        yield
        disk.remove(path)
        self.rotated[-1] += self.suffix
        yield

import fcntl
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import logferry


class File(logferry.Sink, name="file"):
    """Append events to a file as NDJSON. The file may be rotated at any time."""

    path: Annotated[Path, logferry.Option("The file. It and its folders are made if they are missing.")]

    def check(self) -> Iterator[logferry.Problem]:
        if re.search(r"\{.*\}", self.path.name):
            yield logferry.Problem("path", "{field} templates are not supported; name one file")

    def plan(self, plan: logferry.Plan) -> None:
        for path in {os.path.normpath(self.path), os.path.realpath(self.path)}:
            plan.writes("path", "file", path)

    def send(self, batch: logferry.Batch) -> None:
        append(self.path, batch.to_ndjson())


def append(path: Path, lines: bytes) -> None:
    """When it returns the lines are on disk, and when it raises none of them is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_CLOEXEC, 0o640)
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise logferry.Retry(f'{path} is not a regular file (for standard output, use type = "stdout")')
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        size = os.fstat(descriptor).st_size
        if size and os.pread(descriptor, 1, size - 1) != b"\n":
            lines = b"\n" + lines  # a crash tore the last line
        try:
            rest = memoryview(lines)
            while rest:
                rest = rest[os.write(descriptor, rest) :]
            os.fsync(descriptor)
        except OSError:
            os.ftruncate(descriptor, min(size, os.fstat(descriptor).st_size))
            raise
    finally:
        os.close(descriptor)


@logferry.hookimpl
def logferry_components() -> list[type[logferry.Component]]:
    return [File]

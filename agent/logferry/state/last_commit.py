"""Records the last commit outside the database.

SQLite takes a damaged write-ahead log for one that a crash cut short, and silently drops the commits from
there on. Only a second record can show that.
"""

import os
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from logferry.state import schema
from logferry.state.folder import open_private

_LAYOUT = struct.Struct(">Iq")


class LastCommit(NamedTuple):
    format: int
    number: int


def read(database: Path) -> LastCommit | None:
    try:
        return LastCommit(*_LAYOUT.unpack(schema.verified(_path(database).read_bytes()) or b""))
    except (OSError, struct.error):
        return None


def record(database: Path, number: int) -> None:
    """Call it once the commit is durable. The record may then lag but never lead, so it needs no fsync."""
    with suppress(OSError), os.fdopen(open_private(_path(database)), "wb", buffering=0) as file:
        file.write(schema.with_checksum(_LAYOUT.pack(schema.FORMAT, number)))


def _path(database: Path) -> Path:
    return Path(f"{database}-commit")

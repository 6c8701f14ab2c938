"""The database's format. docs/state.md describes it; a change needs a new version and a migration."""

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import xxhash

from logferry.api.errors import Fatal

FILE_NAME = "state.db"
FORMAT = 3
APPLICATION_ID = int.from_bytes(b"lgfy", "big")
CHECKSUM_SIZE = 8

# It has `queued_at`, since reading that from the table would walk through the events stored before it.
_SPOOL_INDEX = "CREATE INDEX spool_by_log ON spool (sink, lane, log, id, queued_at)"
_CREATE = f"""
PRAGMA page_size = 16384;
PRAGMA auto_vacuum = INCREMENTAL;
BEGIN;
CREATE TABLE saved (
    component TEXT NOT NULL, key TEXT NOT NULL, value BLOB NOT NULL, PRIMARY KEY (component, key)
);
CREATE TABLE spool (
    id INTEGER PRIMARY KEY, sink TEXT NOT NULL, lane INTEGER NOT NULL, count INTEGER NOT NULL,
    events BLOB NOT NULL, log INTEGER NOT NULL DEFAULT 0, queued_at INTEGER NOT NULL DEFAULT 0
);
{_SPOOL_INDEX};
CREATE TABLE dead_letters (
    id INTEGER PRIMARY KEY AUTOINCREMENT, replay INTEGER NOT NULL DEFAULT 0, component TEXT NOT NULL,
    port TEXT NOT NULL, failed_at INTEGER NOT NULL, reason TEXT NOT NULL, event BLOB NOT NULL
);
CREATE INDEX dead_letters_to_replay ON dead_letters (id) WHERE replay;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# Checkpoint the journal at 512 KiB. A larger one could use up the disk space that the checkpoint needs.
_SETTINGS = """
PRAGMA journal_mode = WAL;
PRAGMA wal_autocheckpoint = 32;
PRAGMA synchronous = FULL;
PRAGMA secure_delete = OFF;
PRAGMA journal_size_limit = 16777216;
"""


def connect(path: Path) -> sqlite3.Connection:
    """Open the database, creating it if it is empty. A newer format is refused untouched."""
    with path.open("rb") as file:  # check the version first, since opening with SQLite may modify the files
        version, application = struct.unpack(">60xI4xI", file.read(72).ljust(72, b"\0"))
    if application == APPLICATION_ID:
        _refuse_newer(path, version)
    connection = sqlite3.connect(path, timeout=10, isolation_level=None, check_same_thread=False)
    try:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        _refuse_newer(path, version)
        connection.executescript(_SETTINGS if version else _CREATE + _SETTINGS)
    except BaseException:
        connection.close()
        raise
    return connection


def last_write_to(path: Path) -> int:
    """In nanoseconds, or 0 if there is no database. Call it before `connect`."""
    return max((file.stat().st_mtime_ns for file in (path, Path(f"{path}-wal")) if file.exists()), default=0)


def migrate(connection: sqlite3.Connection, last_write: int) -> None:
    """Bring an older database to FORMAT, within the caller's transaction."""
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version == 1:
        # A file source, which had `started`, read the lines of xz, zstd and bzip2 archives before they were
        # compressed, but kept no record of them. It must not take the older ones for new.
        for component, blob in connection.execute(
            "SELECT component, value FROM saved WHERE key = 'started'"
        ).fetchall():
            if isinstance(msgspec.msgpack.decode(verified(blob) or b"\0"), dict):
                row = [component, with_checksum(msgspec.msgpack.encode(last_write))]
                connection.execute("INSERT OR IGNORE INTO saved VALUES (?, 'archives_since', ?)", row)
    if version <= 2:
        # Log 0 keeps a lane's whole order, since these chunks may mix logs.
        connection.execute("ALTER TABLE spool ADD log INTEGER NOT NULL DEFAULT 0")
        connection.execute(f"ALTER TABLE spool ADD queued_at INTEGER NOT NULL DEFAULT {last_write:d}")
        connection.execute("DROP INDEX spool_by_lane")
        connection.execute(_SPOOL_INDEX)
        connection.execute("PRAGMA user_version = 3")


def _refuse_newer(path: Path, version: int) -> None:
    if version > FORMAT:
        raise Fatal(
            f"{path} has format {version}, and this logferry reads up to format {FORMAT}; "
            "run the newer logferry that wrote it, or use another state_dir"
        )


@contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    try:
        yield
        connection.execute("COMMIT")
    finally:
        connection.rollback()


def vacuum(connection: sqlite3.Connection) -> None:
    connection.executescript("PRAGMA incremental_vacuum")


def with_checksum(data: bytes) -> bytes:
    return xxhash.xxh3_64_digest(data) + data


def verified(blob: object) -> bytes | None:
    """Return the data without its checksum, or None if it is damaged."""
    if not isinstance(blob, bytes):
        return None
    data = blob[CHECKSUM_SIZE:]
    return data if xxhash.xxh3_64_digest(data) == blob[:CHECKSUM_SIZE] else None

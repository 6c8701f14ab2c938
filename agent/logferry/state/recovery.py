"""Opens the database, setting a damaged one aside and rescuing what can be read of it."""

import logging
import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from logferry.state import schema
from logferry.state.folder import open_private

log = logging.getLogger("logferry")
_COLUMNS = {
    "spool": "id, sink, lane, count, events",
    "dead_letters": "id, replay, component, port, failed_at, reason, event",
    "saved": "component, key, value",
}
_MAX_UNREADABLE_IN_A_ROW = 10_000


def is_damage(error: sqlite3.Error) -> bool:
    # SQLITE_CORRUPT and SQLITE_NOTADB are the errors that have no subclass.
    return type(error) is sqlite3.DatabaseError or "unsupported file format" in str(error)


def open_checked(path: Path) -> sqlite3.Connection:
    if path.exists() and path.stat().st_size == 0:
        log.warning("%s is empty, so sources start from the beginning", path)
    try:
        return _open_verified(path)
    except sqlite3.Error as error:
        if not is_damage(error):
            raise
        reason = " ".join(str(error).split())[:200]
    aside = path.with_name(f"damaged-{time.time_ns()}.db")
    log.error("%s was damaged (%s) and is now %s; %s", path, reason, aside.name, _replace(path, aside))
    return _open_verified(path)


def _replace(path: Path, aside: Path) -> str:
    """Replace a damaged database with its readable rows, and describe the outcome.

    The damaged file is moved only once the copy is complete, so that after a failure the next start tries
    again.
    """
    rescued = path.with_name("rescued.db")
    rescued.unlink(missing_ok=True)
    try:
        with closing(_open_verified(rescued)) as new:
            new.execute("PRAGMA journal_mode = OFF")  # a journal would double the space that this needs
            outcome = _rescue(path, new)
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                os.rename(f"{path}{suffix}", f"{aside}{suffix}")
        rescued.rename(path)
    finally:
        rescued.unlink(missing_ok=True)
    return outcome


def _open_verified(path: Path) -> sqlite3.Connection:
    os.close(open_private(path))
    try:
        connection = schema.connect(path)
    except UnicodeDecodeError:  # SQLite's error message quotes the corrupt schema
        raise sqlite3.DatabaseError("malformed schema") from None
    try:
        (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict)
        for table, columns in _COLUMNS.items():
            try:
                connection.execute(f"SELECT {columns} FROM {table} LIMIT 0")
            except sqlite3.OperationalError as error:
                raise sqlite3.DatabaseError(error) from None
        # Verify the spool at start-up, while lost events can still be recovered by rereading the sources.
        if any(schema.verified(blob) is None for (blob,) in connection.execute("SELECT events FROM spool")):
            raise sqlite3.DatabaseError("spooled events fail their checksum")
    except BaseException:
        connection.close()
        raise
    return connection


def _rescue(damaged: Path, new: sqlite3.Connection) -> str:
    with closing(sqlite3.connect(damaged)) as old, schema.transaction(new):
        with suppress(sqlite3.Error, UnicodeDecodeError):
            old.execute("PRAGMA writable_schema = ON")  # lets SQLite read a file that was cut short
        whole = [_copy(old, new, "spool"), _copy(old, new, "dead_letters")]
        # If events were lost, drop the saved positions, so that the sources are read again.
        if all(whole) and _copy(old, new, "saved"):
            return "all that it held was rescued"
        (rescued,) = new.execute("SELECT total(count) FROM spool").fetchone()
    return (
        f"{rescued:.0f} spooled events were rescued, and sources are read again from the beginning, "
        "so events may repeat; spooled events whose files are gone may be lost"
    )


def _copy(old: sqlite3.Connection, new: sqlite3.Connection, table: str) -> bool:
    """Copy the readable rows. True if that was all of them."""
    columns = _COLUMNS[table]
    insert = f"INSERT OR IGNORE INTO {table} ({columns}) VALUES ({', '.join('?' * len(columns.split()))})"
    after, unreadable, whole = 0, 0, True
    while unreadable < _MAX_UNREADABLE_IN_A_ROW:
        try:
            query = f"SELECT rowid, {columns} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1"
            row = old.execute(query, [after]).fetchone()
        except (sqlite3.Error, UnicodeDecodeError):
            after, unreadable, whole = after + 1, unreadable + 1, False
            continue
        if row is None:
            break
        after, unreadable = max(row[0], after + 1), 0
        if schema.verified(row[-1]) is None:
            whole = False
        else:
            new.execute(insert, row[1:])
    return whole

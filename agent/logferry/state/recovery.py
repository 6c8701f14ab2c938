"""Opens the database, setting a damaged one aside and rescuing what can be read of it."""

import logging
import os
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

from logferry.state import last_commit, schema
from logferry.state.folder import open_private
from logferry.state.rescue import READ_ERRORS, rescue
from logferry.state.verification import verify

log = logging.getLogger("logferry")
# SQLite's messages that blame the disk or another process. Before Python 3.11, errors have no codes.
_NOT_DAMAGE = (
    "access permission denied",
    "attempt to write a readonly database",
    "database is locked",
    "database or disk is full",
    "disk I/O error",
    "locking protocol",
    "unable to open database file",
)


def is_damage(error: sqlite3.Error) -> bool:
    """For an error from a database that was intact when it was opened."""
    # SQLITE_CORRUPT and SQLITE_NOTADB are the errors that have no subclass.
    return type(error) is sqlite3.DatabaseError or "unsupported file format" in str(error)


def open_checked(path: Path) -> sqlite3.Connection:
    """The caller must hold the state folder's lock."""
    rescued = path.with_name("rescued.db")
    if rescued.exists() and not path.exists():  # a crash came between the last two steps of `_replace`
        rescued.rename(path)
    if path.exists() and path.stat().st_size == 0:
        log.warning("%s is empty, so sources start from the beginning", path)
    last = last_commit.read(path) if path.exists() and path.stat().st_size else None
    commits = last.number if last else 0
    try:
        connection = _open_verified(path)
    except schema.NewerFormat as error:
        # A newer release records its format outside the database too, so one wrong bit is damage.
        if not last or (error.version ^ last.format).bit_count() != 1:
            raise
        reason = "its format's number is wrong"
    except READ_ERRORS as error:
        if str(error).startswith(_NOT_DAMAGE):
            raise
        reason = " ".join(str(error).split())[:200]
    else:
        _report_lost_commits(path, connection, commits)
        return connection
    aside = path.with_name(f"damaged-{time.time_ns()}.db")
    outcome = _replace(path, rescued, aside, commits)
    log.error("%s was damaged (%s) and is now %s; %s", path, reason, aside.name, outcome)
    return _open_verified(path)


def _report_lost_commits(path: Path, connection: sqlite3.Connection, commits: int) -> None:
    if schema.format_of(connection) >= 3 and (lost := commits - schema.totals(connection)["commits"]) > 0:
        log.error(
            "%s lacks its last %s commits, since its -wal file was damaged or removed, or it is an older "
            "copy; sources are read again from earlier positions, so events may repeat; "
            "those that cannot be read again may be lost",
            path,
            lost,
        )


def _replace(path: Path, rescued: Path, aside: Path, commits: int) -> str:
    """Replace a damaged database with its readable rows, and describe the outcome.

    The damaged file is moved only once the copy is complete, so that after a failure the next start tries
    again.
    """
    rescued.unlink(missing_ok=True)
    try:
        with closing(_open_verified(rescued)) as new:
            new.execute("PRAGMA journal_mode = OFF")  # a journal would double the space that this needs
            outcome = rescue(path, new, commits)
    except BaseException:
        rescued.unlink(missing_ok=True)
        raise
    for suffix in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            os.rename(f"{path}{suffix}", f"{aside}{suffix}")
    rescued.rename(path)
    return outcome


def _open_verified(path: Path) -> sqlite3.Connection:
    os.close(open_private(path))
    connection = schema.connect(path)
    try:
        verify(connection)
    except BaseException:
        connection.close()
        raise
    return connection

"""Copies what can be read of a damaged database, of any format, into a new one."""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from logferry.state import schema
from logferry.state.rows import DEAD_LETTERS, SAVED, SPOOL, TABLES, Table, row_checksum
from logferry_native.encode.spool import unpack

# A damaged length can ask for too much memory, and SQLite's messages may quote damaged text.
READ_ERRORS = (sqlite3.Error, UnicodeDecodeError, MemoryError)
_MAX_ROWID = 1 << 62
Row = tuple[Any, ...]


def rescue(damaged: Path, new: sqlite3.Connection, commits: int) -> str:
    """Describe the outcome. `commits` is how many the damaged database is known to have had."""
    with closing(schema.connect_unchecked(damaged)) as old, schema.transaction(new):
        old.text_factory = lambda text: text.decode(errors="replace")
        with suppress(*READ_ERRORS):
            old.execute("PRAGMA writable_schema = ON")  # lets SQLite read a file that was cut short
        witness = _SinkWitness(old)
        for table in TABLES:
            for row in _readable_rows(old, table.name):
                *values, checksum = table.padded(row)[: len(table.types) + 1]
                if table.has_intact_events(values):
                    values = _with_right_types(table, values)
                    _insert(
                        new, table, witness.repair(values, checksum) if table is SPOOL else values, checksum
                    )
        new.execute("UPDATE totals SET total = ? WHERE name = 'commits'", [commits])
        if _is_whole(old, new, commits):
            return "all that it held was rescued"
        new.execute("DELETE FROM saved")  # without positions, the sources read the lost events again
        (events,) = new.execute("SELECT total(count) FROM spool").fetchone()
        (dead_letters,) = new.execute("SELECT count(*) FROM dead_letters").fetchone()
    return (
        f"{events:.0f} spooled events and {dead_letters} dead letters were rescued, which may not be all; "
        "sources are read again from the beginning, so events may repeat; "
        "those whose files are gone may be lost"
    )


def _is_whole(old: sqlite3.Connection, new: sqlite3.Connection, commits: int) -> bool:
    """Damage can hide rows without any error, so only the totals are proof. Formats 1 and 2 have none."""
    try:
        stored = schema.totals(old)
    except READ_ERRORS:
        return False
    copied, stored_commits = schema.totals(new), stored.get("commits")
    is_current = isinstance(stored_commits, int) and stored_commits >= commits
    return is_current and all(stored.get(table.name) == copied[table.name] for table in TABLES)


def _with_right_types(table: Table, values: list[Any]) -> list[Any]:
    return [value if type(value) is kind else kind() for value, kind in zip(values, table.types, strict=True)]


def _insert(new: sqlite3.Connection, table: Table, values: list[Any], old_checksum: object) -> None:
    """The checksum is made afresh, so a row that damage has changed shows in the totals."""
    # A position from an older format may never be written again. It must not spoil the totals for good.
    checksum = (
        None if table is SAVED and old_checksum is None else row_checksum(values[table.first_checked :])
    )
    statement = f"INSERT OR IGNORE INTO {table.name} VALUES ({'?, ' * len(values)}?)"
    if not new.execute(statement, [*values, checksum]).rowcount and table in (SPOOL, DEAD_LETTERS):
        (last_id,) = new.execute(f"SELECT max(id) FROM {table.name}").fetchone()
        _insert(new, table, [last_id + 1, *values[1:]], old_checksum)  # damage gave two rows one id


class _SinkWitness:
    """The spool's index, as a second record of each chunk's sink. A wrong name would stop every start."""

    def __init__(self, old: sqlite3.Connection) -> None:
        self._sinks: dict[object, str] = {}
        with suppress(*READ_ERRORS):
            for chunk_id, sink in old.execute("SELECT id, sink FROM spool ORDER BY sink, lane"):
                if isinstance(sink, str):
                    self._sinks[chunk_id] = sink
        self._chunks = Counter(self._sinks.values())

    def repair(self, values: list[Any], checksum: object) -> list[Any]:
        """Return the likeliest form of a spool row whose events are intact."""
        if checksum == row_checksum(values):
            return values
        chunk_id, sink, lane, _, blob, log, queued_at = values
        count = len(unpack(blob[schema.CHECKSUM_SIZE :]))
        rest = [lane, count, blob, log, queued_at or time.time_ns()]

        def likelihood(name: str) -> tuple[bool, bool, int]:
            # If the two records differ, this chunk's own entry is no evidence.
            others = self._chunks[name] - (self._sinks.get(chunk_id) == name)
            return checksum == row_checksum([chunk_id, name, *rest]), name.isidentifier(), others

        return [chunk_id, max([sink, self._sinks.get(chunk_id, sink)], key=likelihood), *rest]


def _readable_rows(old: sqlite3.Connection, table: str) -> Iterator[Row]:
    """Scan a table, and find the way back into it after each stretch that cannot be read."""
    select = f"SELECT rowid, * FROM {table} WHERE rowid"
    done, skip = 0, 0
    while done + skip < _MAX_ROWID:
        try:
            found = old.execute(f"{select} > ? ORDER BY rowid LIMIT 1", [done + skip]).fetchone()
        except READ_ERRORS:
            skip += skip // 8 + 1  # ids are sparse, so the stretch may span any number of them
            continue
        if skip:
            yield from _rows_passed_over(old, select, done, done + skip)
        if found is None:
            return
        yield found[1:]
        done, skip = max(found[0], done + skip + 1), 0
        # A scan follows the pages and not the ids, so one damaged id does not hide the rows after it.
        with suppress(*READ_ERRORS):
            for row in old.execute(f"{select} > ? ORDER BY rowid", [done]):
                yield row[1:]
                done = max(done, row[0])
            return


def _rows_passed_over(old: sqlite3.Connection, select: str, after: int, last: int) -> Iterator[Row]:
    with suppress(*READ_ERRORS):
        while row := old.execute(f"{select} <= ? ORDER BY rowid DESC LIMIT 1", [last]).fetchone():
            if not after < row[0] <= last:
                return
            yield row[1:]
            last = row[0] - 1

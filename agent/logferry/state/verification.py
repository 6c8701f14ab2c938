"""Checks a whole database for damage."""

import re
import sqlite3
from contextlib import closing

from logferry.state import schema
from logferry.state.rows import TABLES, Table, row_checksum

# What differs between intact databases: spacing, and the time of the migration that added `queued_at`.
_VARIABLE = re.compile(r"\s|(?<=queued_at INTEGER NOT NULL DEFAULT )-?\d+")


class Damaged(sqlite3.DatabaseError):
    pass


def verify(connection: sqlite3.Connection) -> None:
    """Raise a `sqlite3.Error` if any part is damaged. It takes any format that can be migrated."""
    version = schema.format_of(connection)
    with closing(schema.connect_unchecked(":memory:")) as model:
        schema.create(model, version)
        if _definitions(connection) != _definitions(model):
            raise Damaged(f"its tables are not those of format {version}")
    # Unlike quick_check, this compares each index with its table.
    (verdict,) = connection.execute("PRAGMA integrity_check(1)").fetchone()
    if verdict != "ok":
        raise Damaged(verdict)
    totals = {table.name: _verify_rows(connection, table) for table in TABLES}
    if version >= 3:
        stored = schema.totals(connection)
        if not isinstance(stored.pop("commits", None), int) or stored != totals:
            raise Damaged("its rows do not add up to their totals")


def _definitions(connection: sqlite3.Connection) -> set[tuple[object, ...]]:
    rows = connection.execute("SELECT type, name, tbl_name, sql FROM sqlite_master")
    return {(*names, _VARIABLE.sub("", str(sql))) for *names, sql in rows}


def _verify_rows(connection: sqlite3.Connection, table: Table) -> int:
    """Return the table's total."""
    total = 0
    for stored in connection.execute(f"SELECT * FROM {table.name}"):
        *values, checksum = table.padded(stored)
        if checksum is None:
            is_intact = table.has_right_types(values)
        else:
            is_intact = checksum == row_checksum(values[table.first_checked :])
        if not is_intact or not table.has_intact_events(values):
            raise Damaged(f"a row of {table.name} fails its checksum")
        total += 1 if checksum is None else checksum
    return total

"""Puts a state folder into conditions that take long to come about."""

import sqlite3
from contextlib import closing

import pytest

from logferry.state import schema


def fill(folder):
    with open(folder / "filler", "ab", buffering=0) as filler, pytest.raises(OSError, match="No space"):
        while True:
            filler.write(bytes(1 << 16))


def downgrade(path, version):
    """Replace a database with one of an older format that has the same rows."""
    newer = path.rename(path.with_name("newer"))
    with closing(sqlite3.connect(path, isolation_level=None)) as old:
        schema.create(old, version)
        old.executescript(f"""
            PRAGMA user_version = {version}; PRAGMA journal_mode = WAL; ATTACH '{newer}' AS newer;
            INSERT INTO saved SELECT component, key, value FROM newer.saved;
            INSERT INTO spool SELECT id, sink, lane, count, events FROM newer.spool;
            INSERT INTO dead_letters
                SELECT id, replay, component, port, failed_at, reason, event FROM newer.dead_letters;
        """)
    newer.unlink()
    path.with_name("state.db-commit").unlink()

"""A view of the spool table for commands, which may run beside the agent or before a migration."""

import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from logferry.messages.phrases import counted
from logferry.state import schema
from logferry_native.encode.spool import unpack
from logferry_native.events.batch import Batch

MOVED_REASON = "moved by `logferry spool move`"


def no_room_for(left: int) -> str:
    return (
        f"the backlog still has {counted(left, 'event')}, since the dead letters or their disk are full; "
        "purge some with `logferry dead-letters purge`, or raise dead_letters_size"
    )


class Backlog(NamedTuple):
    """The spooled events of one sink, destination and log."""

    sink: str
    lane: int
    log: int
    events: int
    size: int
    first_chunk: int
    queued_at: int
    """Of the first chunk, in nanoseconds, or 0 if the format does not say."""


class StoredChunk(NamedTuple):
    id: int
    lane: int
    log: int
    queued_at: int
    events: Batch
    """Empty if they are damaged."""


class Spool:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        has_logs = schema.format_of(connection) >= 3
        self._log, self._queued_at = ("log", "queued_at") if has_logs else ("0", "0")

    def backlogs(self) -> list[Backlog]:
        """By sink, and within a sink from the oldest."""
        # Beside min(), SQLite takes a bare column from the row that has the minimum.
        rows = self._connection.execute(
            f"SELECT sink, lane, {self._log}, sum(count), sum(length(events)), min(id), {self._queued_at} "
            "FROM spool GROUP BY 1, 2, 3"
        )
        return sorted(map(Backlog._make, rows), key=lambda backlog: (backlog.sink, backlog.first_chunk))

    def chunk_ids(self, sink: str) -> list[int]:
        """From the oldest."""
        return sorted(
            row[0] for row in self._connection.execute("SELECT id FROM spool WHERE sink = ?", [sink])
        )

    def read(self, ids: list[int]) -> Iterator[StoredChunk]:
        """Chunks that were delivered meanwhile are left out."""
        query = f"SELECT id, lane, {self._log}, {self._queued_at}, events FROM spool WHERE id = ?"
        for chunk_id in ids:
            for *figures, blob in self._connection.execute(query, [chunk_id]).fetchall():
                yield StoredChunk._make((*figures, unpack(schema.verified(blob) or b"")))

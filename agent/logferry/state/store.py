"""The running agent's access to its state. Any thread may call it."""

import logging
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from logferry.api.errors import Fatal
from logferry.state import recovery, schema
from logferry.state.dead_letters import DeadLetter, DeadLetters, StoredDeadLetter
from logferry.state.first_saves import FirstSaves
from logferry.state.folder import Folder, open_private
from logferry_native.encode.spool import pack, unpack
from logferry_native.events.batch import Batch

log = logging.getLogger("logferry")
ROW_OVERHEAD = 48
# Keep this many free pages for the spool to reuse. With more, return them to the file system.
MAX_FREE_PAGES = 512


class WriteFailed(Fatal):
    """A write failed and changed nothing. It may succeed later."""


class SpoolSummary(NamedTuple):
    chunks: int = 0
    events: int = 0
    size: int = 0


class Spooled(NamedTuple):
    id: int
    events: Batch
    size: int
    damaged: int
    """How many events could not be read."""


@dataclass
class Changes:
    """What one transaction writes."""

    saved: dict[tuple[str, str], bytes | None] = field(default_factory=dict)
    spooled: dict[int, tuple[str, int, Batch]] = field(default_factory=dict)
    """By chunk id: the sink, the lane, and the events that it has yet to deliver."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    replayed: list[int] = field(default_factory=list)


class State:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        try:
            self._folder = Folder(path)
            try:
                if not self._folder.has_space(0):
                    self._folder.release_reserve()
                self._last_write = schema.last_write_to(path / schema.FILE_NAME)
                self._connection = recovery.open_checked(path / schema.FILE_NAME)
            except sqlite3.OperationalError:
                full = not self._folder.has_space(0)
                self._folder.close()
                if full:
                    raise OSError("its disk is full") from None
                raise
            except BaseException:
                self._folder.close()
                raise
        except (OSError, sqlite3.Error) as error:
            raise Fatal(
                f"cannot use {path} for state: {error}; mend that, or set another state_dir"
            ) from None
        self._folder.keep_reserve()
        components = [
            str(name) for (name,) in self._connection.execute("SELECT DISTINCT component FROM saved")
        ]
        self.first_saves = FirstSaves(path, self._folder.first_used, components)
        self._dead_letters = DeadLetters(self._connection)
        self._data_version = -1
        self.dead_letters_size = 0
        self.notice_other_writers()
        with suppress(WriteFailed):  # on a full disk, the first commit that succeeds migrates instead
            self.commit(Changes())

    def close(self) -> None:
        with self._lock:
            self._connection.close()
            self._folder.close()

    def saved(self, component: str) -> dict[str, Any]:
        values = {}
        with self._using() as connection:
            for key, blob in connection.execute(
                "SELECT key, value FROM saved WHERE component = ?", [component]
            ):
                if (data := schema.verified(blob)) is None:
                    log.error("%s: a saved position is damaged, so its input is read again", component)
                else:
                    values[key] = msgspec.msgpack.decode(data)
        return values

    def has_saved(self, component: str) -> bool:
        """Whether `saved` would return anything."""
        with self._using() as connection:
            rows = connection.execute("SELECT value FROM saved WHERE component = ?", [component])
            return any(schema.verified(blob) is not None for (blob,) in rows)

    def move_of(self, old: str, new: str) -> dict[tuple[str, str], bytes | None]:
        """The `Changes.saved` that replace one component's values with another's intact ones."""
        query = "SELECT key, value FROM saved WHERE component = ?"
        with self._using() as connection:
            moved, replaced = (connection.execute(query, [name]).fetchall() for name in (old, new))
        changes: dict[tuple[str, str], bytes | None] = {(new, key): None for key, _ in replaced}
        for key, blob in moved:
            changes[old, key], changes[new, key] = None, schema.verified(blob)
        return changes

    def spools(self) -> dict[tuple[str, int], SpoolSummary]:
        """Summarise what is spooled, by sink and lane."""
        query = (
            "SELECT sink, lane, count(*), sum(count), sum(length(events) + ?) FROM spool GROUP BY sink, lane"
        )
        with self._using() as connection:
            rows = connection.execute(query, [ROW_OVERHEAD])
            return {(sink, lane): SpoolSummary(*figures) for sink, lane, *figures in rows}

    def last_chunk_id(self) -> int:
        with self._using() as connection:
            return connection.execute("SELECT max(id) FROM spool").fetchone()[0] or 0

    def read_spool(self, sink: str, lane: int, after: int, *, last: bool = False) -> Spooled:
        """Read the lane's next chunk, or its last. A damaged chunk is copied to a file and returned empty."""
        query = "SELECT id, count, events FROM spool WHERE sink = ? AND lane = ? AND id > ? ORDER BY id"
        with self._using() as connection:
            chunk_id, count, blob = connection.execute(
                f"{query} {'DESC' if last else ''} LIMIT 1", [sink, lane, after]
            ).fetchone()
        data = schema.verified(blob)
        if data is None:
            aside = self.path / f"damaged-{sink}-{chunk_id}.chunk"
            with suppress(OSError, TypeError), open(open_private(aside), "wb") as file:
                file.write(blob)
            log.error(
                "sinks.%s: %s spooled events are damaged and cannot be sent; see %s", sink, count, aside
            )
        events = unpack(data or b"")
        return Spooled(chunk_id, events, len(blob) + ROW_OVERHEAD, count - len(events))

    def has_space(self, size: int) -> bool:
        return self._folder.has_space(size)

    def spare_space(self, spool_room: int) -> int:
        return self._folder.spare_space(spool_room)

    def commit(self, changes: Changes) -> dict[int, int]:
        """Write all or nothing. Returns the stored size of each chunk."""
        sizes = {}
        with self._using() as connection:
            with schema.transaction(connection):
                schema.migrate(connection, self._last_write)
                for chunk_id, (sink, lane, events) in changes.spooled.items():
                    sizes[chunk_id] = self._write_chunk(chunk_id, sink, lane, events)
                for (component, key), value in changes.saved.items():
                    self._write_saved(component, key, value)
                self._dead_letters.add(changes.dead_letters)
                freed = self._dead_letters.delete(changes.replayed)
            self.dead_letters_size += sum(dead_letter.size for dead_letter in changes.dead_letters) - freed
            with suppress(sqlite3.OperationalError):  # the commit has succeeded, even if this fails
                if connection.execute("PRAGMA freelist_count").fetchone()[0] > MAX_FREE_PAGES:
                    schema.vacuum(connection)
        self._folder.keep_reserve()
        return sizes

    def notice_other_writers(self) -> bool:
        """Return whether another process has changed the dead letters, and if so update their size."""
        with self._using() as connection:
            (version,) = connection.execute("PRAGMA data_version").fetchone()
            if version == self._data_version:
                return False
            self._data_version, self.dead_letters_size = version, self._dead_letters.size()
            return True

    def next_to_replay(self, max_bytes: int) -> list[StoredDeadLetter]:
        with self._using():
            return self._dead_letters.next_to_replay(max_bytes)

    def cancel_replay(self, ids: Sequence[int]) -> None:
        with self._using():
            self._dead_letters.mark_for_replay(ids, False)

    def _write_chunk(self, chunk_id: int, sink: str, lane: int, events: Batch) -> int:
        if not events:
            self._connection.execute("DELETE FROM spool WHERE id = ?", [chunk_id])
            return 0
        blob = schema.with_checksum(pack(events))
        self._connection.execute(
            "REPLACE INTO spool VALUES (?, ?, ?, ?, ?)", [chunk_id, sink, lane, len(events), blob]
        )
        return len(blob) + ROW_OVERHEAD

    def _write_saved(self, component: str, key: str, value: bytes | None) -> None:
        if value is None:
            self._connection.execute("DELETE FROM saved WHERE component = ? AND key = ?", [component, key])
        else:
            self._connection.execute(
                "INSERT INTO saved VALUES (?, ?, ?) "
                "ON CONFLICT (component, key) DO UPDATE SET value = excluded.value",
                [component, key, schema.with_checksum(value)],
            )

    @contextmanager
    def _using(self) -> Iterator[sqlite3.Connection]:
        """Lock the connection, and turn SQLite's errors into Fatal or WriteFailed."""
        with self._lock:
            try:
                yield self._connection
            except sqlite3.DatabaseError as error:
                if recovery.is_damage(error):
                    raise Fatal(
                        f"the state in {self.path} is damaged ({error}); the next start mends it"
                    ) from None
                if not isinstance(error, sqlite3.OperationalError):
                    raise
                self._folder.release_reserve()
                # A checkpoint lets the journal be reused without growing.
                with suppress(sqlite3.OperationalError):
                    self._connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
                raise WriteFailed(f"cannot use the state in {self.path}: {error}") from None

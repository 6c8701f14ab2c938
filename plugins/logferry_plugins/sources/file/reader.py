"""Reads the logs in turns, and frames their bytes into events."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec.structs import replace

import logferry
from logferry import EncodingError, Framing
from logferry_plugins.sources.file.actions import Miss
from logferry_plugins.sources.file.catalog import Catalog
from logferry_plugins.sources.file.content import DECOMPRESS_AT_ONCE, Decompressor, Moved, OpenFile
from logferry_plugins.sources.file.docker import container_of, fields_with
from logferry_plugins.sources.file.fingerprint import MAX_HEADER, digest
from logferry_plugins.sources.file.generation import READABLE, Generation, State
from logferry_plugins.sources.file.open_files import OpenFiles
from logferry_plugins.sources.file.order import Turns
from logferry_plugins.sources.file.problems import Problems
from logferry_plugins.sources.file.sampler import sample_of
from logferry_plugins.sources.file.snapshot import SECOND, File

MAX_TURNS_PER_BATCH = 256
MAX_EVENTS_PER_BATCH = 8192
MAX_DECOMPRESSORS = 16
# The last bytes of the last few small files prove a copy that ends among them (see evidence.is_start_of).
RECENT_BYTES, MAX_WITH_RECENT_BYTES = 32 << 10, 64
# Seconds for which a writer may go on using a file that was rotated or deleted.
GRACE = 5.0


class Truncated(Exception):
    """The file no longer holds this generation."""


class Reader:
    def __init__(
        self,
        catalog: Catalog,
        files: OpenFiles,
        framing: Framing,
        problems: Problems,
        want_scan: Callable[[], None],
        needs_scan: Callable[[Generation], bool],
        *,
        once: bool,
        format: str,
    ) -> None:
        self._catalog, self._files, self._framing, self._problems = catalog, files, framing, problems
        self._want_scan, self._needs_scan = want_scan, needs_scan
        self._once, self._format = once, format
        self._decompressing: set[OpenFile] = set()
        self._with_recent_bytes: deque[Generation] = deque()
        self.turns = Turns()
        self.holding = {generation for generation in catalog if generation.cursor.holds_text}

    def read(self, only: list[str] | None = None) -> logferry.Batch:
        """Give logs their turns until there is about one batch. Those in `only` get one turn each."""
        parts: list[logferry.Batch] = []
        room, events, served = Framing.READ_SIZE, 0, 0
        while (self.turns if only is None else only) and served < MAX_TURNS_PER_BATCH:
            for generation in self.turns.next(only.pop(0) if only else None):
                if generation.state is State.LIVE and generation.name != generation.log and not self._once:
                    generation.cursor.is_stale = True  # to see if it is written side by side with another
                before, served = len(parts), served + 1
                room -= self._take_turn(generation, room, parts)
                events += sum(map(len, parts[before:]))
                if generation.cursor.framing.has_backlog:  # or every log would keep most of a read in memory
                    self.turns.extend(generation.log)
                if room < Framing.READ_SIZE // 8 or events >= MAX_EVENTS_PER_BATCH:
                    return logferry.concat(parts)
        return logferry.concat(parts)

    def note_change(self, generation: Generation) -> None:
        generation.cursor.is_stale = True
        self.turns.add(generation)

    def note_commit(self, generation: Generation) -> None:
        generation.cursor.pending_commits -= 1
        self.turns.add(generation)

    def note_scan(self, generations: list[Generation]) -> None:
        """Files that could not be read are tried again, and those that a writer may use are opened."""
        for generation in generations:
            generation.cursor.has_failed = generation.cursor.is_growing = False
            if generation in self._catalog.unsaved:  # now, since its first read may be long in coming
                self._note_container(generation)
            if generation.state not in READABLE or self._files.get(generation.file.inode):
                continue
            if generation.needs_reading or (self._files.has_room and not self.is_finished(generation)):
                self.check(generation)
        self.turns.reset(generations)

    def check(self, generation: Generation) -> None:
        """Open its file, and see whether that has grown or been truncated, but read nothing."""
        self._take_turn(generation, 0, [])

    def _take_turn(self, generation: Generation, room: int, parts: list[logferry.Batch]) -> int:
        """Returns the bytes that it read."""
        try:
            size = self._read_into(parts, generation, room)
        except (Moved, Truncated) as error:
            self._files.release(generation.file.inode)
            self._catalog.apply(Miss(generation, isinstance(error, Truncated)), time.time())
            self._want_scan()
            return 0
        except (OSError, EncodingError) as error:
            if generation.unread or generation.state is State.LIVE:
                self._problems.complain(generation.file.path, error)
            generation.cursor.has_failed = True
            if generation.state is not State.OPEN_ONLY:
                self._files.release(generation.file.inode)
            return 0
        is_finished = self.is_finished(generation)
        if is_finished and room and generation.cursor.framing.progress.text:
            parts.append(self.flush(generation, joins=[]))
        if is_finished:
            self._files.release(generation.file.inode)
        else:
            self._files.keep(generation)
        return size

    def is_finished(self, generation: Generation) -> bool:
        """All of it has been read, and no writer is likely to add to it."""
        file = generation.file
        if generation.state is not State.ROTATED or generation.needs_reading:
            return False
        # A writer cannot have a copy open, and a copy is made after the generation was first seen.
        is_a_copy = generation.packed or 0 < generation.began < file.created
        quiet_for = max(time.time() - file.changed / SECOND, self.quiet_for(generation))
        return bool(self._once or is_a_copy or quiet_for > GRACE)

    @staticmethod
    def quiet_for(generation: Generation) -> float:
        return min(time.monotonic() - generation.cursor.last_read, time.time() - generation.since)

    def flush(
        self, generation: Generation, *, line: bool = True, joins: list[logferry.kernels.Join] | None = None
    ) -> logferry.Batch:
        framing = generation.cursor.framing
        if self._framing.lacks_header(framing) and generation.state in READABLE:
            with suppress(Moved, OSError, EncodingError):
                self._find_header(generation)
        header = framing.table and framing.table.header
        events = self._framing.flush(framing, *self._stream_of(generation), line=line, joins=joins)
        self._note_header(generation, header)
        self._note_progress(generation)
        return events

    def _read_into(self, parts: list[logferry.Batch], generation: Generation, room: int) -> int:
        cursor = generation.cursor
        framing, stream = cursor.framing, self._stream_of(generation)
        if framing.progress.backlog and room:
            start, data = cursor.offset, b""
        else:
            read = self._read_archive if generation.packed else self._read_plain
            start, data = read(generation, self._files.open(generation), room)
            if not data:
                return room if generation.packed and generation.unread else 0  # catching up takes a turn
        if self._framing.lacks_header(framing):
            # A row does not run on into the next generation, which may begin with a header.
            parts += [
                self.flush(each) for each in self._earlier_with_joins(generation) if each is not generation
            ]
            self._find_header(generation)
        elif cursor.offset == 0 and not self._framing.reads_tables:
            self._inherit_joins(generation)
        header = framing.table and framing.table.header
        if start > cursor.offset:  # a hole ends a line
            parts.append(self._framing.flush(framing, *stream, joins=[]))
            framing.progress = replace(framing.progress, offset=start, cut_short=False)
            cursor.recent = b""
        parts.append(self._framing.feed(framing, data, *stream))
        cursor.offset, cursor.last_read = start + len(data), time.monotonic()
        self._keep_recent_bytes(generation, data)
        self._note_header(generation, header)
        self._note_progress(generation)
        return len(data)

    def _read_plain(self, generation: Generation, opened: OpenFile, room: int) -> tuple[int, bytes]:
        cursor, file, known = generation.cursor, generation.file, generation.fingerprint
        if cursor.is_stale:
            cursor.is_stale = cursor.is_drained = False
            file = self._refreshed(generation, opened)
        limit = 0 if cursor.pending_commits else max(0, min(room, file.size - cursor.offset))
        if self._framing.is_utf8 and b"\0" not in self._framing.line_end and limit:
            start, data = opened.read_text(cursor.offset, limit)
        else:
            start, data = cursor.offset, opened.read(cursor.offset, limit)
        grown = generation.fingerprint.grown(opened.digest_at, start + len(data))
        # Checked last, so that a truncation during any of the reads above is noticed.
        if grown is None or not known.still_begins(opened.digest_at):
            raise Truncated
        cursor.is_drained |= limit > 0 and not data
        self._catalog.note_read(generation, file, grown)
        return start, data

    def _refreshed(self, generation: Generation, opened: OpenFile) -> File:
        """Its file as it is now; or as it was, if only a scan can tell that it is the same generation."""
        last, known = generation.file, generation.fingerprint
        file = last.with_status(opened.status())
        if (file.size, file.modified) == (last.size, last.modified):
            return file
        generation.cursor.is_growing = True
        if generation.state is not State.LIVE or not generation.is_small:
            return file
        is_rewritten = file.size <= last.size == known.length
        if not (is_rewritten or generation.is_guarded):
            return file
        try:
            sample = sample_of(opened, file)
        except Moved:
            raise Truncated from None
        if not known.still_begins(opened.digest_at):
            raise Truncated
        if is_rewritten or not known.length or self._needs_scan(generation):
            self._want_scan()
            return last
        self._catalog.grow(generation, sample.head)
        return sample.file

    def _read_archive(self, generation: Generation, opened: OpenFile, room: int) -> tuple[int, bytes]:
        cursor, last = generation.cursor, generation.file
        if cursor.is_stale:
            cursor.is_stale, status = False, opened.status()
            if (status.st_size, status.st_mtime_ns) != (last.size, last.modified):
                raise Moved  # it has to be identified anew
        # A decompressor takes memory and keeps its file open, so only a few are at work at a time.
        self._decompressing = {each for each in self._decompressing if each.decompressor}
        is_next = opened in self._decompressing or len(self._decompressing) < MAX_DECOMPRESSORS
        if not (room and generation.unread and is_next):
            return cursor.offset, b""
        if opened.decompressor is None or opened.decompressor.position > cursor.offset:
            opened.decompressor = Decompressor(opened)
            self._decompressing.add(opened)
        behind = cursor.offset - opened.decompressor.position
        data = opened.decompressor.read(min(behind, DECOMPRESS_AT_ONCE) or min(room, generation.unread))
        if not data:
            raise Moved
        if len(data) == generation.unread and not behind:
            opened.decompressor = None
        return cursor.offset, b"" if behind else data

    def _keep_recent_bytes(self, generation: Generation, data: bytes) -> None:
        cursor = generation.cursor
        if cursor.offset > 2 * MAX_HEADER + RECENT_BYTES:
            cursor.recent = b""
            return
        if not cursor.recent:
            self._with_recent_bytes.append(generation)
        cursor.recent = (cursor.recent + data)[-RECENT_BYTES:]
        if len(self._with_recent_bytes) > MAX_WITH_RECENT_BYTES:
            self._with_recent_bytes.popleft().cursor.recent = b""

    def _find_header(self, generation: Generation) -> None:
        """For a table's new generation, or one whose start was skipped or read in another format."""
        cursor = generation.cursor

        def read(offset: int, size: int) -> bytes:
            opened = self._files.open(generation)
            if not generation.packed:
                return opened.read(offset, size)
            return b"" if offset else Decompressor(opened).read(size)

        self._framing.find_header(
            cursor.framing, cursor.offset, read, self._catalog.headers.get(generation.log)
        )
        if cursor.offset:
            self._note_header(generation, None)

    def _note_header(self, generation: Generation, before: object) -> None:
        framing = generation.cursor.framing
        if framing.table and framing.table.header is not before:
            self._catalog.note_header(generation.log, framing)

    def _earlier_with_joins(self, generation: Generation) -> list[Generation]:
        return [
            each
            for each in min(self._catalog.logs[generation.log], self.holding, key=len)
            if each.log == generation.log
            and each.cursor.framing.progress.joins
            and each.state is not State.LIVE
            and not each.needs_reading
        ]

    def _inherit_joins(self, generation: Generation) -> None:
        """An event may begin in one generation and end in the next."""
        earlier, framing = self._earlier_with_joins(generation), generation.cursor.framing
        if not earlier or framing.progress.joins:
            return
        before = max(earlier, key=lambda each: each.rank)
        theirs = before.cursor.framing
        joins = tuple(_inherited(join, before.stream) for join in theirs.progress.joins)
        framing.progress = replace(framing.progress, joins=joins)
        theirs.progress = replace(theirs.progress, joins=())
        self._note_progress(before)

    def _note_container(self, generation: Generation) -> None:
        if self._format == "docker":
            generation.container = container_of(generation.name) or generation.container

    def _stream_of(self, generation: Generation) -> tuple[bytes, str, Mapping[str, object]]:
        self._note_container(generation)
        fields = fields_with(generation.container, generation.name, generation.file.path, format=self._format)
        return generation.stream, generation.log, fields

    def _note_progress(self, generation: Generation) -> None:
        self._catalog.note_progress(generation)
        if generation.cursor.holds_text:
            self.holding.add(generation)
        else:
            self.holding.discard(generation)


def _inherited(join: logferry.kernels.Join, stream: bytes) -> logferry.kernels.Join:
    """Its old offset would collide with the next generation's, so where it was read becomes its branch."""
    return replace(join, offset=0, branch=digest(b"%b %d %d" % (stream, join.offset, join.branch)))

"""Reads the logs in turns, each one's generations oldest first."""

import time
from collections.abc import Callable, Mapping

import msgspec

import logferry
from logferry_plugins.sources.file.bodies import Moved
from logferry_plugins.sources.file.catalog import GRACE, Catalog
from logferry_plugins.sources.file.generation import Generation, Replaced
from logferry_plugins.sources.file.names import fields_of
from logferry_plugins.sources.file.succession import Succession
from logferry_plugins.sources.framing import READ_SIZE, EncodingError, Framing

MOST_LOGS_IN_A_BATCH = 256
MOST_EVENTS_IN_A_BATCH = 8192
MOST_INFLATERS = 16


class Reader:
    def __init__(
        self,
        catalog: Catalog,
        framing: Framing,
        want_scan: Callable[[], None],
        *,
        once: bool,
        containers: bool,
    ) -> None:
        self._catalog, self._framing, self._want_scan = catalog, framing, want_scan
        self._once, self._containers = once, containers
        self._inflating: set[Generation] = set()
        self.succession = Succession(catalog)
        self.queue: dict[str, None] = {}
        """The logs that may have something to read, in the order of their turns."""
        self.holding = {generation for generation in catalog if generation.holding}

    def enqueue(self, generation: Generation) -> None:
        self.queue.setdefault(generation.log)

    def read(self) -> logferry.Batch:
        """Give logs their turns until there is about one batch."""
        parts: list[logferry.Batch] = []
        room, events = READ_SIZE, 0
        for _ in range(min(len(self.queue), MOST_LOGS_IN_A_BATCH)):
            log = next(iter(self.queue))
            del self.queue[log]
            unread = [g for g in self.unread_of(log) if g not in self.succession.waiting]
            generation = (
                unread[0] if len(unread) == 1 else min(unread, key=Generation.age_order, default=None)
            )
            if generation is None or not generation.committed:
                continue
            before = len(parts)
            room -= self._take_turn(generation, room, parts)
            events += sum(map(len, parts[before:]))
            if generation.unread or len(unread) > 1:
                self.queue[log] = None
            if heir := self.succession.after_turn(generation):
                self.enqueue(heir)
            if room < READ_SIZE // 8 or events >= MOST_EVENTS_IN_A_BATCH:
                break
        return logferry.concat(parts)

    def unread_of(self, log: str) -> list[Generation]:
        return [g for g in self._catalog.logs.get(log, ()) if g.unread and not g.troubled]

    def is_finished(self, generation: Generation) -> bool:
        """No writer is likely to add to it."""
        if generation.live or generation.unread or generation.found is None:
            return False
        changed = max(generation.found.changed, generation.modified)  # a rename counts
        written_long_ago = time.time() - changed / 1e9 > GRACE
        quiet = time.monotonic() - max(generation.last_read, generation.moved_at) > GRACE
        return bool(self._once or generation.packed or generation.copied or written_long_ago or quiet)

    def flush(
        self, generation: Generation, *, line: bool = True, joins: list[logferry.kernels.Join] | None = None
    ) -> logferry.Batch:
        events = self._framing.flush(generation.held, *self._stream_of(generation), line=line, joins=joins)
        self._note_progress(generation)
        return events

    def _take_turn(self, generation: Generation, room: int, parts: list[logferry.Batch]) -> int:
        """Returns the bytes that it read."""
        if generation.packed and not self._may_inflate(generation):
            return 0
        try:
            size = self._read_into(parts, generation, room)
        except (Moved, Replaced) as error:
            self._catalog.lose(generation, overwritten=isinstance(error, Replaced))
            self._want_scan()
            return 0
        except (OSError, EncodingError) as error:
            self._catalog.complain(generation.path, error)
            generation.inflater, generation.troubled = None, True
            if isinstance(error, OSError):
                self._catalog.close(generation)
            return 0
        if not self.is_finished(generation):
            self._catalog.keep_open(generation)
            return size
        if generation.held.progress.text:
            parts.append(self.flush(generation, joins=[]))
        self._catalog.close(generation)
        return size

    def _may_inflate(self, generation: Generation) -> bool:
        """An archive stays open between its turns, so only a few are read at a time."""
        self._inflating = {other for other in self._inflating if other.inflater}
        if len(self._inflating) < MOST_INFLATERS:
            self._inflating.add(generation)
        return generation in self._inflating

    def _read_into(self, parts: list[logferry.Batch], generation: Generation, room: int) -> int:
        held, stream = generation.held, self._stream_of(generation)
        if held.progress.backlog:
            start, data = generation.offset, b""
        else:
            start, data = generation.read(room, skip_holes=self._framing.is_utf8, follow=not self._once)
            if not data:
                return room if generation.inflater and generation.unread else 0  # catching up takes a turn
        if generation.offset == 0:
            self._inherit_joins(generation)
        if start > generation.offset:  # a hole ends a line
            parts.append(self._framing.flush(held, *stream, joins=[]))
            held.progress = msgspec.structs.replace(held.progress, offset=start, cut_short=False)
        parts.append(self._framing.feed(held, data, *stream))
        generation.offset, generation.last_read = start + len(data), time.monotonic()
        self._note_progress(generation)
        return len(data)

    def _inherit_joins(self, generation: Generation) -> None:
        """An event may begin in one generation and end in the next."""
        earlier = [
            g
            for g in self._catalog.logs[generation.log]
            if g.held.progress.joins and not g.live and not g.unread
        ]
        if not earlier or generation.held.progress.joins:
            return
        before = max(earlier, key=lambda g: g.last_read)
        # Offsets in the old file would collide with this one's; no record of its own has these branches.
        joins = [
            msgspec.structs.replace(join, offset=0, branch=number << 32)
            for number, join in enumerate(before.held.progress.joins, 1)
        ]
        generation.held.progress = msgspec.structs.replace(generation.held.progress, joins=tuple(joins))
        before.held.progress = msgspec.structs.replace(before.held.progress, joins=())
        self._note_progress(before)
        self._note_progress(generation)

    def _stream_of(self, generation: Generation) -> tuple[bytes, str, Mapping[str, str]]:
        fields = fields_of(generation.name, generation.path, containers=self._containers)
        return generation.stream, generation.name, fields

    def _note_progress(self, generation: Generation) -> None:
        self._catalog.changed.add(generation)
        if generation.holding:
            self.holding.add(generation)
        else:
            self.holding.discard(generation)

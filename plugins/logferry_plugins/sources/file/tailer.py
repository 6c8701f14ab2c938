"""The file source's loop: look, read, and stop waiting for what will not come."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import logferry
from logferry_plugins.sources.file.bodies import OpenBodies
from logferry_plugins.sources.file.catalog import GRACE, MOVED_GRACE, Catalog
from logferry_plugins.sources.file.discovery import STARTED, Discovery
from logferry_plugins.sources.file.generation import Generation
from logferry_plugins.sources.file.globs import Globs
from logferry_plugins.sources.file.reader import Reader
from logferry_plugins.sources.framing import READ_SIZE, Framing

if TYPE_CHECKING:
    from logferry_plugins.sources.file.hints import Hints

MOST_HELD_BYTES = 16 << 20
BACK_PRESSURE_WAIT = 0.05


class Tailer:
    def __init__(
        self,
        globs: Globs,
        framing: Framing,
        context: logferry.Context,
        feed: logferry.Feed,
        bodies: OpenBodies,
        *,
        containers: bool,
        max_deleted_size: int | None,
    ) -> None:
        self._framing, self._log, self._feed, self._max_deleted_size = (
            framing,
            context.log,
            feed,
            max_deleted_size,
        )
        saved = context.load()
        self._catalog = Catalog(globs, context, saved)
        self._bodies = bodies
        self._catalog.take_over(bodies)
        self._reader = Reader(
            self._catalog, framing, lambda: self._discovery.want_scan(), once=feed.once, containers=containers
        )
        self._discovery: Discovery = Discovery(
            globs, self._catalog, context, saved.get(STARTED, {}), self._reader.enqueue
        )
        self._hints: Hints | None = None
        self._uncommitted: list[Generation] = []
        self._leaving: list[Generation] = []
        """Those that are open or unnamed, and no longer where they were written."""
        self._gone: list[Generation] = []
        self._caught_up_at = time.monotonic()

    def close(self) -> None:
        if self._hints:
            self._hints.close()
        self._discovery.identifier.close()
        self._catalog.hand_over(self._bodies)

    def lag(self) -> int:
        """For any thread."""
        return sum(g.lag() for generations in list(self._catalog.logs.values()) for g in generations.copy())

    def run(self) -> None:
        self._scan()
        while not self._feed.stopping:
            if self._feed.once and self._has_read_all():
                self._finish()
                return
            self.turn()

    def turn(self) -> None:
        discovery, now = self._discovery, time.monotonic()
        swept = not self._feed.once and (now >= discovery.next_sweep or discovery.hinted)
        if swept:
            if discovery.next_sweep and not self._hints:  # the first lines need not wait for its slow import
                self._start_hints()
            discovery.sweep()
            self._watch_leaving()
        if now >= discovery.next_scan and (not self._feed.once or self._is_unsettled()):
            self._scan()
        if discovery.identifier.surveys and discovery.identifier.advance_survey():
            discovery.want_scan()
        self._enqueue_committed()
        if not self._reader.queue:
            self._caught_up_at = now
        busy = bool(discovery.identifier.surveys)
        if self._reader.queue and self._feed.ready(0 if busy else BACK_PRESSURE_WAIT):
            self._emit(self._reader.read())
        if swept and self._feed.ready():
            self._flush_overdue()
        if not self._reader.queue and not busy and not (self._feed.once and self._has_read_all()):
            next_look = (
                discovery.next_scan if self._feed.once else min(discovery.next_sweep, discovery.next_scan)
            )
            self._feed.wait(max(0, next_look - time.monotonic()))

    def _emit(self, events: logferry.Batch) -> None:
        if events or self._catalog.changed:
            self._catalog.save()
            self._feed.emit(events)

    def _scan(self) -> None:
        born = self._discovery.scan()
        self._reader.succession.line_up(self._discovery.identifier.waiting)
        self._leaving = [g for g in self._catalog if not g.live and (g.body or (g.found and g.found.live))]
        self._gone = self._catalog.gone_for_good()
        self._uncommitted += born

        def committed() -> None:
            for generation in born:
                generation.committed = True
            self._feed.wake()

        # Event ids come from a generation's stream id, which must outlive a crash before any is sent.
        self._catalog.save()
        self._feed.emit([], committed if born else None)
        if self._hints:
            self._hints.watch(self._discovery.folders)

    def _start_hints(self) -> None:
        from logferry_plugins.sources.file.hints import Hints

        def look_soon() -> None:
            if not self._discovery.scan_pending:
                self._discovery.hinted = True
                self._feed.wake()

        self._hints = Hints(look_soon, self._log)
        self._hints.watch(self._discovery.folders)

    def _enqueue_committed(self) -> None:
        while self._uncommitted and self._uncommitted[0].committed:
            self._reader.enqueue(self._uncommitted.pop(0))

    def _watch_leaving(self) -> None:
        now, deleted = time.monotonic(), []
        for generation in self._leaving:
            if generation.departed:
                if self._watch_departed(generation, now):
                    deleted.append(generation)
            elif generation.found and generation.found.live and not generation.live:
                if not generation.unread and now - generation.moved_at > GRACE:
                    self._catalog.rename(generation, generation.found)
            elif generation.body and self._reader.is_finished(generation):
                self._catalog.close(generation)
        self._limit_deleted(deleted, now)

    def _watch_departed(self, generation: Generation, now: float) -> bool:
        """True if it is deleted and still open."""
        links = 0
        with suppress(OSError):
            status = generation.open().status()
            links = status.st_nlink
            if (not generation.packed and status.st_mtime_ns != generation.modified) or (
                not generation.packed and status.st_size > generation.size
            ):
                generation.stale = True
        if generation.unread:
            self._reader.enqueue(generation)
        elif now - max(generation.last_read, generation.moved_at) > (MOVED_GRACE if links else GRACE):
            self._catalog.release(generation)
            self._discovery.want_scan()
        return generation.departed and not links

    def _limit_deleted(self, deleted: list[Generation], now: float) -> None:
        pinned = sum(max(0, g.size - g.offset) for g in deleted)
        for generation in sorted(deleted, key=Generation.age_order):
            unread = generation.size - generation.offset
            if self._max_deleted_size is not None and pinned > self._max_deleted_size and unread > 0:
                self._log.error(
                    "gave up %s unread bytes of the deleted %s, as max_deleted_size asks",
                    unread,
                    generation.path,
                )
                self._catalog.release(generation)
                self._discovery.want_scan()
                pinned -= unread
        if pinned and now - self._caught_up_at > GRACE:
            self._log.warning(
                "deleted files are kept open, and on disk, for the %s bytes that are unread", pinned
            )

    def _flush_overdue(self) -> None:
        self._emit_all(self._overdue())

    def _emit_all(self, flushes: Iterator[logferry.Batch]) -> None:
        parts, size = [], 0
        for events in flushes:
            parts.append(events)
            size += events.nbytes
            if size > READ_SIZE:
                self._emit(logferry.concat(parts))
                parts, size = [], 0
        self._emit(logferry.concat(parts))

    def _overdue(self) -> Iterator[logferry.Batch]:
        identifier, reader = self._discovery.identifier, self._reader
        waiting = [g for g in reader.holding if not g.unread]
        excess = sum(map(_held_bytes, waiting)) - MOST_HELD_BYTES
        for generation in sorted(waiting, key=lambda g: g.last_read):
            if excess > 0:
                self._log.warning(
                    "too much text is waiting for its line's end, so the oldest is sent as it is"
                )
                excess -= _held_bytes(generation)
                yield reader.flush(generation)
            elif not (generation.log in identifier.waiting or reader.unread_of(generation.log)):
                line, joins = self._framing.overdue(generation.held, generation.last_read)
                line |= bool(generation.held.progress.text) and reader.is_finished(generation)
                if line or joins:
                    yield reader.flush(generation, line=line, joins=joins)
        yield from self._forget_gone()

    def _forget_gone(self) -> Iterator[logferry.Batch]:
        """Only once a scan that began after the loss has found no copy."""
        discovery = self._discovery
        gone, self._gone = self._gone, []
        for generation in gone:
            settled = self._feed.once or discovery.scanned_at - generation.moved_at > GRACE / 5
            if not settled or os.path.dirname(generation.path) in discovery.identifier.undecided_folders:
                continue
            if generation.holding and self._reader.unread_of(
                generation.log
            ):  # a successor may finish its joins
                continue
            if generation.holding:
                yield self._reader.flush(generation)
            self._catalog.remove(generation)

    def _is_unsettled(self) -> bool:
        return self._discovery.scan_pending or bool(self._discovery.identifier.waiting)

    def _has_read_all(self) -> bool:
        return not (self._reader.queue or self._uncommitted or self._is_unsettled())

    def _finish(self) -> None:
        """The end of --once: nothing more is waited for."""
        waiting = sorted(self._reader.holding, key=Generation.age_order)
        self._emit_all(self._reader.flush(g) for g in waiting if not g.unread and not _has_grown(g))
        self._emit_all(self._forget_gone())
        for path in self._discovery.identifier.unfinished_archives():
            self._catalog.complain(path, ValueError("it is unfinished, or not gzip"))
        if self._catalog.troubled or self._discovery.troubled:
            raise logferry.Fatal("not every file could be read; mend that, or exclude them")


def _held_bytes(generation: Generation) -> int:
    progress = generation.held.progress
    return len(progress.text) + sum(len(join.text) for join in progress.joins)


def _has_grown(generation: Generation) -> bool:
    """The rest of its half line may be in the file already."""
    with suppress(OSError):
        return bool(
            generation.found and generation.live and os.stat(generation.path).st_size > generation.found.size
        )
    return False

"""The file source's loop: look, read, and stop waiting for what will not come."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import logferry
from logferry import Framing
from logferry_plugins.sources.file.actions import Miss
from logferry_plugins.sources.file.deleted import DeletedFiles
from logferry_plugins.sources.file.generation import READABLE, WITH_FILE, Generation, State
from logferry_plugins.sources.file.globs import Globs
from logferry_plugins.sources.file.history import History
from logferry_plugins.sources.file.open_files import OpenFiles
from logferry_plugins.sources.file.order import reading_order
from logferry_plugins.sources.file.problems import Problems
from logferry_plugins.sources.file.reader import GRACE, MAX_TURNS_PER_BATCH, Reader
from logferry_plugins.sources.file.records import load_catalog, save_changes
from logferry_plugins.sources.file.scan import Scan
from logferry_plugins.sources.file.tracker import MOVED_GRACE, Tracker
from logferry_plugins.sources.file.watcher import Watcher

if TYPE_CHECKING:
    from logferry_plugins.sources.file.hints import Hints

MAX_HELD_BYTES = 16 << 20
BACKPRESSURE_WAIT = 0.05
# Seconds from a sweep until each file that it found changed is read, or else checked.
MAX_WAIT_FOR_CHECK = 0.2
# A log with no more than this unread is live, and is read even while other logs' history has filled a spool.
LIVE_SIZE = 256 << 10


class Tailer:
    def __init__(
        self,
        globs: Globs,
        framing: Framing,
        context: logferry.Context,
        files: OpenFiles,
        *,
        format: str,
        max_age: float | None,
        max_deleted_size: int | None,
    ) -> None:
        self._globs, self._framing, self._context, self._files = globs, framing, context, files
        self._max_deleted_size = max_deleted_size
        saved = context.load()
        catalog = self._catalog = load_catalog(saved)
        self._history = History(globs, catalog, saved, context.state_lost_since, max_age)
        self._problems = Problems(context)
        self._deleted = DeletedFiles(context, catalog, files, max_deleted_size, framing.line_end)
        self._tracker = Tracker(globs, catalog, files, framing, self._problems)
        self._watcher = Watcher(self._note_change)
        self._reader = Reader(
            catalog,
            files,
            framing,
            self._problems,
            self._watcher.want_scan,
            self._needs_scan,
            once=context.once,
            format=format,
        )
        self.unmatched_globs: list[str] = []
        """As of the last scan. Any thread may read it."""
        self._hints: Hints | None = None
        self._changed: dict[Generation, None] = {}
        """Those that sweeps have found changed, since the reader last had a turn."""
        self._committed: deque[Generation] = deque()
        self._pending_commits = 0
        self._leaving: list[Generation] = []
        """Those that are open, and no longer where they were written."""
        self._caught_up_at, self._scan_failed = time.monotonic(), False
        self._first_scan = None if saved else self._take_scan()

    def unknown_bytes(self) -> int:
        """How much it is about to send, if it has no positions. Archives count by their compressed size."""
        files = self._first_scan.files.values() if self._first_scan else ()
        return sum(file.size for file in files if not file.is_history)

    def lag(self) -> int:
        """For any thread."""
        generations = (each for log in list(self._catalog.logs.values()) for each in log.copy())
        return sum(_lag_of(generation) for generation in generations if generation.needs_reading)

    def start(self, feed: logferry.Feed, renamed_from: str | None) -> None:
        self._feed = feed
        for loss in self._deleted.restore(renamed_from):
            self._problems.report_loss(loss)
        self._files.before_closing = self._deleted.save
        self._scan()
        if self.unmatched_globs:
            globs = ", ".join(self.unmatched_globs)
            self._context.log.warning("no file matches %s yet", globs, extra={"is_current_warning": True})

    def run(self) -> None:
        feed = self._feed
        while not feed.stopping and not (feed.once and self._has_read_all()):
            self.turn()
        if not feed.stopping:
            self._finish()
        elif not feed.has_successor:
            self._look_once_more()

    def close(self) -> None:
        self._tracker.sampler.keep_current({})
        if self._hints:
            self._hints.close()

    def turn(self) -> None:
        feed, watcher, sampler, now = self._feed, self._watcher, self._tracker.sampler, time.monotonic()
        is_sweeping = not feed.once and (now >= watcher.next_sweep or watcher.is_hinted)
        if is_sweeping:
            if watcher.next_sweep and not self._hints:  # the first lines need not wait for its slow import
                self._start_hints()
            watcher.sweep()
            self._watch_leaving()
        if now >= watcher.next_scan and (not feed.once or self._is_undecided()):
            self._scan()
        if sampler.jobs and sampler.advance():
            watcher.want_scan()
        while self._committed:
            self._reader.note_commit(self._committed.popleft())
            self._pending_commits -= 1
        if not self._reader.turns:
            self._caught_up_at = now
        elif feed.ready(0 if sampler.jobs else BACKPRESSURE_WAIT):
            self._emit(self._reader.read())
            self._read_other_changed(now + MAX_WAIT_FOR_CHECK)
        elif is_sweeping and feed.ready_for(""):
            self._emit(
                self._reader.read(list(filter(feed.ready_for, self._reader.turns.nearly_read(LIVE_SIZE))))
            )
        if is_sweeping:
            self._check_changed()
            if self._reader.holding and feed.ready():
                self._emit_all(self._overdue())
        if not self._reader.turns and not sampler.jobs and not (feed.once and self._has_read_all()):
            next_look = watcher.next_scan if feed.once else min(watcher.next_sweep, watcher.next_scan)
            feed.wait(max(0, next_look - time.monotonic()))

    def _emit(self, events: logferry.Batch, then: Callable[[], object] | None = None) -> None:
        """`then` is called, on another thread, once the catalog as it is now has been committed."""
        catalog = self._catalog
        uncommitted, catalog.uncommitted = catalog.uncommitted, []
        self._pending_commits += len(uncommitted)

        def on_commit() -> None:
            self._committed.extend(uncommitted)
            self._feed.wake()
            if then:
                then()

        if events or catalog.unsaved or catalog.unsaved_patterns or then:
            save_changes(catalog, self._context)
            self._feed.emit(events, on_commit if uncommitted or then else None)

    def _take_scan(self) -> Scan:
        return Scan(self._globs, self._catalog.patterns, self._history, self._context.log)

    def _next_scan(self) -> Scan:
        scan, self._first_scan = self._first_scan or self._take_scan(), None
        return scan

    def _scan(self) -> None:
        spent, tracker = time.thread_time(), self._tracker
        scan = tracker.update(self._next_scan)
        if self._catalog.unsaved_patterns:  # a pattern was just learned, so there is more to see
            scan = tracker.update(self._next_scan)
        self._history.end_first_scan(self._context)
        self.unmatched_globs = self._globs.unmatched(scan.globs_with_files)
        generations, self._scan_failed = list(self._catalog), scan.has_failed
        with_path = (
            each for each in generations if each.state in WITH_FILE and each.state is not State.OPEN_ONLY
        )
        self._watcher.watch(scan, with_path)
        has_failed = scan.has_failed or self._problems.has_failed
        is_unsettled = any(each.state is State.AWAITED or each.is_at_another_name for each in generations)
        self._watcher.schedule_scan(
            time.thread_time() - spent,
            is_waiting=bool(tracker.waiting),
            has_trouble=has_failed or is_unsettled or bool(tracker.sampler.samples),
        )
        self._reader.note_scan(generations)
        self._leaving = [each for each in generations if each.state in (State.ROTATED, State.OPEN_ONLY)]
        self._leaving = [each for each in self._leaving if self._files.get(each.file.inode)]
        self._emit(logferry.Batch())
        if self._hints:
            self._hints.watch(self._watcher.folders)

    def _note_change(self, generation: Generation) -> None:
        self._changed[generation] = None
        self._reader.note_change(generation)

    def _read_other_changed(self, deadline: float) -> None:
        """Read the changed logs that one batch had no turn for, which saves checking them first."""
        for _ in range((len(self._changed) - 1) // MAX_TURNS_PER_BATCH):
            left = min(deadline - time.monotonic(), BACKPRESSURE_WAIT)
            if left <= 0 or not self._reader.turns or not self._feed.ready(left):
                return
            self._emit(self._reader.read())

    def _check_changed(self) -> None:
        """While reading is held up, changed files are still opened, and a truncation is still noticed."""
        for generation in self._changed:
            if generation.cursor.is_stale and generation.state in READABLE:
                self._reader.check(generation)
        self._changed.clear()
        self._emit(logferry.Batch())

    def _needs_scan(self, generation: Generation) -> bool:
        return generation.log in self._tracker.waiting or self._watcher.may_have_missed_rotation(generation)

    def _look_once_more(self) -> None:
        """At a stop, so that the next start knows what became of each file, and how long it was."""
        if not self._feed.once:
            self._watcher.sweep()
            self._watch_leaving()
            self._check_changed()
        if self._watcher.is_scan_pending or self._feed.once:
            self._scan()

    def _start_hints(self) -> None:
        from logferry_plugins.sources.file.hints import Hints

        def look_soon() -> None:
            if not self._watcher.is_scan_pending:
                self._watcher.is_hinted = True
                self._feed.wake()

        self._hints = Hints(look_soon, self._context.log)
        self._hints.watch(self._watcher.folders)

    def _watch_leaving(self) -> None:
        deleted = []
        for generation in self._leaving:
            opened = self._files.get(generation.file.inode)
            if opened and generation.state is State.OPEN_ONLY:
                with suppress(OSError):
                    if self._watch_open_only(generation, opened.status()):
                        deleted.append(generation)
            elif opened and self._reader.is_finished(generation):
                self._files.release(generation.file.inode)
        self._limit_deleted(deleted)

    def _watch_open_only(self, generation: Generation, status: os.stat_result) -> bool:
        """True if it is deleted and stays open."""
        if (status.st_size, status.st_mtime_ns) != (generation.file.size, generation.file.modified):
            self._note_change(generation)
        if generation.needs_reading:
            return not status.st_nlink
        grace = MOVED_GRACE if status.st_nlink else GRACE
        if self._deleted.saved_path(generation) or self._reader.quiet_for(generation) >= grace:
            self._let_go(generation)
        return False

    def _let_go(self, generation: Generation) -> None:
        saved = self._deleted.saved_path(generation)
        self._files.release(generation.file.inode)
        self._catalog.apply(Miss(generation), time.time())
        self._watcher.want_scan()
        if saved:
            self._emit(logferry.Batch(), then=lambda: _remove(saved))

    def _limit_deleted(self, deleted: list[Generation]) -> None:
        pinned = sum(generation.unread for generation in deleted)
        for generation in sorted(deleted, key=reading_order):
            if self._max_deleted_size is not None and pinned > self._max_deleted_size and generation.unread:
                pinned -= generation.unread
                self._problems.given_up.add(generation)
                self._let_go(generation)
        if pinned and time.monotonic() - self._caught_up_at > GRACE:
            self._context.log.warning(
                "deleted files are kept open, and on disk, for the %s bytes that are unread", pinned
            )

    def _emit_all(self, flushes: Iterable[logferry.Batch]) -> None:
        parts, size = [], 0
        for events in flushes:
            parts.append(events)
            size += events.nbytes
            if size > Framing.READ_SIZE:
                self._emit(logferry.concat(parts))
                parts, size = [], 0
        self._emit(logferry.concat(parts))

    def _overdue(self) -> Iterator[logferry.Batch]:
        """The half lines and unfinished events whose end is no longer waited for."""
        reader = self._reader
        waiting = [generation for generation in reader.holding if not generation.needs_reading]
        excess = sum(map(_held_bytes, waiting)) - MAX_HELD_BYTES
        for generation in sorted(waiting, key=lambda each: each.cursor.last_read):
            cursor = generation.cursor
            if excess > 0:
                self._context.log.warning(
                    "too much text is waiting for its line's end, so the oldest is sent as it is"
                )
                excess -= _held_bytes(generation)
                yield reader.flush(generation)
            elif generation.log in self._tracker.waiting or reader.turns.is_reading(generation.log):
                continue  # the next generation may finish its event
            elif generation.state in (State.ENDED, State.LOST):
                yield reader.flush(generation)
            else:
                line, joins = self._framing.overdue(cursor.framing, cursor.last_read)
                line |= bool(cursor.framing.progress.text) and reader.is_finished(generation)
                if line or joins:
                    yield reader.flush(generation, line=line, joins=joins)

    def _is_undecided(self) -> bool:
        return self._watcher.is_scan_pending or bool(self._tracker.waiting)

    def _has_read_all(self) -> bool:
        return not (self._reader.turns or self._pending_commits or self._is_undecided())

    def _finish(self) -> None:
        """The end of --once: nothing more is waited for."""
        waiting = sorted(self._reader.holding, key=reading_order)
        self._emit_all(
            self._reader.flush(each) for each in waiting if not each.needs_reading and not _has_grown(each)
        )
        for generation in self._leaving:
            if self._deleted.saved_path(generation) and not generation.needs_reading:
                self._let_go(generation)
        for path in self._tracker.unfinished_archives():
            self._problems.complain(path, "it is unfinished, or not an archive")
        if self._problems.has_failed or self._scan_failed:
            raise logferry.Fatal("not every file could be read; mend that, or exclude them")


def _lag_of(generation: Generation) -> int:
    progress = generation.cursor.framing.progress
    return generation.unread + (len(progress.text) if progress.backlog else 0)


def _held_bytes(generation: Generation) -> int:
    progress = generation.cursor.framing.progress
    return len(progress.text) + sum(len(join.text) for join in progress.joins)


def _has_grown(generation: Generation) -> bool:
    """The rest of its half line may be in the file already."""
    with suppress(OSError):
        return generation.state is State.LIVE and os.stat(generation.file.path).st_size > generation.file.size
    return False


def _remove(path: str) -> None:
    with suppress(OSError):
        os.remove(path)

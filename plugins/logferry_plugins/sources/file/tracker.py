"""Keeps the catalog in step with the disk: takes a snapshot, asks `decide`, and carries out its actions."""

import os
import time
from collections.abc import Callable, Container
from contextlib import closing, suppress

from msgspec.structs import replace

from logferry import EncodingError, Framing
from logferry_plugins.sources.file.actions import (
    Action,
    Add,
    Miss,
    Move,
    ReportLoss,
    Search,
    Skip,
    TakeSample,
    Wait,
)
from logferry_plugins.sources.file.catalog import Catalog
from logferry_plugins.sources.file.content import Moved, OpenFile, whole_lines_size
from logferry_plugins.sources.file.decide import decide
from logferry_plugins.sources.file.fingerprint import Fingerprint
from logferry_plugins.sources.file.generation import READABLE, WITH_FILE, Cursor, Generation, State
from logferry_plugins.sources.file.globs import Globs
from logferry_plugins.sources.file.names import PatternIndex, is_rotation_name
from logferry_plugins.sources.file.open_files import OpenFiles
from logferry_plugins.sources.file.problems import Problems
from logferry_plugins.sources.file.sampler import Sampler, sample_of
from logferry_plugins.sources.file.scan import Scan, Watched, watch
from logferry_plugins.sources.file.search import is_within_reach, search
from logferry_plugins.sources.file.snapshot import SECOND, File, Inode, Place, Sample, Snapshot

# Files change while a snapshot is taken. In a folder that never rests, the last try has to do.
MAX_TRIES = 3
# Seconds for which a writer may go on using a file that was moved out of sight, or that a link has left.
MOVED_GRACE = 300.0
# Seconds after which the half line at the end of a skipped file is not expected to be finished.
LINE_ENDS_WITHIN = 300.0


class Tracker:
    def __init__(
        self, globs: Globs, catalog: Catalog, files: OpenFiles, framing: Framing, problems: Problems
    ) -> None:
        self._globs, self._catalog, self._files = globs, catalog, files
        self._framing, self._problems = framing, problems
        self.sampler = Sampler(files, self._complain)
        self._first_seen: dict[Inode, float] = {}
        self._held: dict[Inode, File] = {}
        self._is_first = True
        self._searched_folders: list[Watched] = []
        self.waiting: set[str] = set()
        """The logs about which something is undecided, and soon will be decided."""

    def update(self, take_scan: Callable[[], Scan]) -> Scan:
        for _ in range(MAX_TRIES):
            self._problems.has_failed, self._searched_folders = False, []
            scan = take_scan()
            snapshot = self._snapshot_of(scan)
            actions = self._decide(snapshot)
            has_settled = all(watch(seen[0]) == seen for seen in self._searched_folders)
            if self.sampler.are_consistent() and has_settled and scan.is_current():
                break
        self.waiting = {action.log for action in actions if isinstance(action, Wait)}
        for action in actions:
            self._carry_out(action)
        self._is_first = self._is_first and bool(self.waiting)
        placed = {each.file.inode: each for each in self._catalog if each.state in WITH_FILE}
        undecided = {
            inode: file for inode, file in snapshot.files.items() if inode not in placed and file.size
        }
        self._first_seen = {inode: self._first_seen.get(inode, snapshot.now) for inode in undecided}
        self.sampler.keep_current(undecided)
        self._hold_undecided(snapshot, placed)
        self._files.release_all_but({*placed, *self._held})
        self._catalog.age_patterns(snapshot.now, but_of=self.waiting)
        self._catalog.drop_headers(but_of={*self.waiting, *(file.log for file in undecided.values())})
        return scan

    def _hold_undecided(self, snapshot: Snapshot, placed: Container[Inode]) -> None:
        """A new live file may have to wait for its log's archives, and must not vanish meanwhile."""
        held, self._held = self._held, {}
        for inode, file in snapshot.files.items() if self.waiting else ():
            if inode not in placed and (inode in held or (file.is_current and self._files.has_room)):
                with suppress(Moved, OSError):
                    self._files.adopt(file.path, inode)
                    self._held[inode] = file

    def unfinished_archives(self) -> list[str]:
        samples = (sample for sample in self.sampler.samples.values() if isinstance(sample, Sample))
        return [
            each.file.path for each in samples if each.is_cut_short and each.file.place is not Place.ELSEWHERE
        ]

    def _snapshot_of(self, scan: Scan) -> Snapshot:
        snapshot = Snapshot(time.time(), dict(scan.files), self._first_seen, self.sampler.samples)
        snapshot.is_first = self._is_first
        for generation in self._catalog:
            file = snapshot.files.get(generation.file.inode)
            if file is None:
                if generation.state in WITH_FILE and (file := self._unwatched_file_of(generation)):
                    snapshot.files[file.inode] = file
                continue
            if generation.state in WITH_FILE and not generation.file.created and self._files.get(file.inode):
                snapshot.files[file.inode] = replace(file, is_open=True)
            if generation.has_not_grown and file.modified != generation.file.modified:
                folder = os.path.dirname(file.path)
                snapshot.folder_times[folder] = snapshot.folder_times.get(folder) or scan.latest_change(
                    folder
                )
        for inode in self._held.keys() - snapshot.files.keys():
            if file := self._through_descriptor(self._held[inode]):
                snapshot.files[inode] = replace(file, is_open=True)
        return snapshot

    def _through_descriptor(self, last: File) -> File | None:
        with suppress(OSError):
            if opened := self._files.get(last.inode):
                status = opened.status()
                file = File(last.path, last.name, last.log, Place.NOWHERE, is_deleted=not status.st_nlink)
                return file.with_status(status)
        return None

    def _unwatched_file_of(self, generation: Generation) -> File | None:
        last = generation.file
        is_wanted = self._globs.covers(generation.log) or self._globs.covers(generation.name)
        if not is_wanted and generation.state is not State.OPEN_ONLY:
            return None
        file = File(last.path, generation.name, generation.log, Place.ROTATED)
        with suppress(OSError):  # a link was repointed, and its old target is still where it was
            file = file.with_status(os.stat(last.path))
            is_in_use = (
                time.time() - file.modified / SECOND < MOVED_GRACE or file.size > generation.cursor.offset
            )
            if file.inode == last.inode:
                return file if is_in_use and not self._globs.excludes(last.path) else None
        return self._through_descriptor(replace(last, name=generation.name, log=generation.log))

    def _decide(self, snapshot: Snapshot) -> list[Action]:
        searched_for = {
            inode: sample.file for inode, sample in snapshot.samples.items() if isinstance(sample, Sample)
        }
        found_before = {inode: file for inode, file in searched_for.items() if file.place is Place.ELSEWHERE}
        self.sampler.keep_current(_restat(found_before) | snapshot.files)
        while True:
            actions = decide(self._catalog, self._catalog.patterns_in_use, snapshot)
            # Live files last, so that none seems shorter than its copy.
            requests = [action for action in actions if isinstance(action, TakeSample)]
            requests.sort(key=lambda request: request.file.is_current)
            answered = [self.sampler.take(request) for request in requests]
            searches = [action for action in actions if isinstance(action, Search)]
            self._search(searches, snapshot)
            if not searches and not any(answered):
                return actions

    def _search(self, searches: list[Search], snapshot: Snapshot) -> None:
        for request in searches:
            snapshot.searched[request.generation.stream] = is_within_reach(request.generation, self._globs)
        sought = (
            each.generation for each in searches if each.thorough and self._globs.covers(each.generation.name)
        )
        patterns = PatternIndex(self._catalog.patterns if searches else ())
        for file in search(sought, self._globs, self._searched_folders):
            known = snapshot.files.get(file.inode)
            if self._globs.may_read(file.path) or patterns.find(file.path):
                continue  # the scan has it, or the next one will
            if known is None:
                snapshot.files[file.inode] = file
            elif known.place is Place.NOWHERE or (known.place is Place.ELSEWHERE and _is_better(file, known)):
                snapshot.files[file.inode] = replace(file, is_open=bool(self._files.get(file.inode)))
                self.sampler.forget(file.inode)

    def _carry_out(self, action: Action) -> None:
        if isinstance(action, Skip):
            self._skip(action.file)
        elif isinstance(action, ReportLoss):
            self._problems.report_loss(action)
        elif not isinstance(action, TakeSample | Search | Wait):
            self._catalog.apply(action, time.time())
        if isinstance(action, Miss):
            self._files.release(action.generation.file.inode)
        if isinstance(action, Add | Move) and action.packed:
            sample = self.sampler.samples.get(action.file.inode)
            if isinstance(sample, Sample) and sample.is_cut_short:
                self._problems.report_damage(action.file.path)

    def _skip(self, file: File) -> None:
        """Record it as read, so that it is known through later rotations, and lines added to it are sent."""
        change = Add(file, Fingerprint(), None)
        cursor = Cursor(file.size, self._framing.state_at(file.size, b""))
        try:
            with closing(OpenFile(file.path, file.inode)) as opened:
                sample = sample_of(opened, file)
                if sample.packed:
                    change, cursor = Add(sample.file, Fingerprint(), sample.packed), Cursor()
                elif known := Fingerprint().grown(opened.digest_at, self._end_of_history(opened, file)):
                    offset = known.length
                    change = Add(sample.file, known, None)
                    cursor = Cursor(offset, self._framing.state_at(offset, opened.read(0, min(offset, 4))))
                    if file.place is Place.LIVE and self._framing.reads_tables:
                        # The header must be read now, since a truncation may come before the next row.
                        with suppress(EncodingError):
                            self._framing.find_header(cursor.framing, offset, opened.read, None)
                        self._catalog.note_header(file.log, cursor.framing)
        except Moved:
            pass  # it is known by its inode, under whichever name the next scan finds it
        except OSError:
            cursor.has_failed = True
        self._catalog.add(change, time.time(), cursor)

    def _end_of_history(self, opened: OpenFile, file: File) -> int:
        """A line that is still being written is sent whole."""
        start = max(0, file.size - Framing.READ_SIZE)
        if not self._framing.is_utf8 or time.time() - file.modified / SECOND > LINE_ENDS_WITHIN:
            return file.size
        last_line = whole_lines_size(opened.read(start, file.size - start), self._framing.line_end)
        return start + last_line if last_line or not start else file.size

    def _complain(self, file: File, error: OSError) -> None:
        is_read = any(
            each.file.inode == file.inode and each.state in READABLE and file.size <= each.cursor.offset
            for each in self._catalog.logs.get(file.log, ())
        )
        if not (is_read or file.is_history or file.place is Place.ELSEWHERE):
            self._problems.complain(file.path, error)


def _restat(files: dict[Inode, File]) -> dict[Inode, File]:
    current = {}
    for inode, file in files.items():
        with suppress(OSError):
            current[inode] = file.with_status(os.stat(file.path))
    return current


def _is_better(found: File, before: File) -> bool:
    """An earlier search may have taken it for another log's by an inode that has been reused."""
    return is_rotation_name(found.path, found.name) and not is_rotation_name(before.path, before.name)

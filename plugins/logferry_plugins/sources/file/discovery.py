"""When to look at the disk, and what has changed there."""

import os
import time
from collections.abc import Callable

import logferry
from logferry_plugins.sources.file.catalog import Catalog
from logferry_plugins.sources.file.generation import Generation
from logferry_plugins.sources.file.globs import Globs
from logferry_plugins.sources.file.identify import Identifier
from logferry_plugins.sources.file.scan import Found, Inode, Scan

STARTED = "started"
# Seconds between sweeps, which are spaced out to cost about a hundredth of a core.
QUICKEST_SWEEP, SLOWEST_SWEEP, SWEEP_SPACING = 0.2, 0.7, 100
# A read costs much the same for one line as for fifty, so many busy files are read less often.
SPACING_FOR_A_BUSY_FILE, SLOWEST_FOR_BUSY_FILES = 0.003, 0.4
QUICKEST_SCAN, SCAN_SPACING = 0.02, 3
WAITING_RESCAN, FOLLOW_UP_RESCAN, TROUBLE_RESCAN, ROUTINE_RESCAN = 0.1, 2.5, 10.0, 300.0


class Discovery:
    def __init__(
        self,
        globs: Globs,
        catalog: Catalog,
        context: logferry.Context,
        started: dict[bytes, int],
        on_unread: Callable[[Generation], None],
    ) -> None:
        self._globs, self._catalog, self._context, self._on_unread = globs, catalog, context, on_unread
        self._started = started
        """By glob, when it was first used."""
        self.identifier = Identifier(catalog)
        self.folders: list[tuple[str, int]] = []
        self.scanned_at = self.next_sweep = self._next_scan = self._scan_allowed = 0.0
        self.troubled = self.hinted = False
        self._follow_up = True
        self._sweep = logferry.kernels.Sweep([])
        self._swept: list[Generation | str | None] = []
        """For each entry of the sweep: its generation, its path if it is a folder, or None."""
        self._scan: Scan | None = None
        self._stirred: set[str] = set()

    @property
    def next_scan(self) -> float:
        return max(self._next_scan, self._scan_allowed)

    @property
    def scan_pending(self) -> bool:
        return self._next_scan == 0

    def want_scan(self) -> None:
        self._next_scan, self._follow_up = 0.0, True

    def sweep(self) -> None:
        began, spent = time.monotonic(), time.thread_time()
        self.hinted = False
        stirred_before, self._stirred = self._stirred, set()
        changed = self._sweep.changed()
        for index in changed:
            generation = self._swept[index]
            if isinstance(generation, str):
                self._stirred.add(generation)
            elif generation is None or generation.troubled:
                self.want_scan()
            else:
                generation.stale = True
                self._on_unread(generation)
        # Once more at the next sweep, since a folder's time stamp can miss a change just after another.
        if (
            self._scan
            and not self.scan_pending
            and not all(map(self._scan.still_holds, self._stirred | stirred_before))
        ):
            self.want_scan()
        spacing = (time.thread_time() - spent) * SWEEP_SPACING
        for_reading = min(len(changed) * SPACING_FOR_A_BUSY_FILE, SLOWEST_FOR_BUSY_FILES)
        self.next_sweep = began + min(max(spacing, for_reading, QUICKEST_SWEEP), SLOWEST_SWEEP)

    def scan(self) -> list[Generation]:
        """Returns the new generations."""
        spent, self.scanned_at = time.thread_time(), time.monotonic()
        scan = Scan(self._globs, self._context.log)
        if scan.raced():
            scan = Scan(self._globs, self._context.log)
        self._catalog.troubled = False
        unknown = self._catalog.attach(scan.files)
        born = self.identifier.identify(unknown, self._predating(unknown), scan.changed)
        self._catalog.note_missing(scan.files)
        self._watch(scan)
        self.troubled = scan.troubled
        now = time.monotonic()
        self._scan_allowed = now + max((time.thread_time() - spent) * SCAN_SPACING, QUICKEST_SCAN)
        self._next_scan = now + self._rescan_after()
        return born

    def _rescan_after(self) -> float:
        follow_up, self._follow_up = self._follow_up, False
        if self.identifier.waiting:
            return WAITING_RESCAN
        # A folder's time stamp can miss a change that comes just after another.
        if follow_up or any(g.homeless and not g.may_return for g in self._catalog):
            return FOLLOW_UP_RESCAN
        unsettled = self.troubled or self._catalog.troubled or self.identifier.undecided_folders
        return TROUBLE_RESCAN if unsettled else ROUTINE_RESCAN

    def _predating(self, unknown: list[Found]) -> set[Inode]:
        """The archives that match no glob and were there before their log was watched."""
        globs = {os.fsencode(wanted.text) for wanted in self._globs.wanted}
        new_globs = globs - self._started.keys()
        if new_globs:
            lost_since = None if self._started else self._context.state_lost_since
            self._started |= dict.fromkeys(new_globs, lost_since or time.time_ns())
            self._context.save(STARTED, self._started)
            if lost_since:  # what was rotated since then may never have been read
                new_globs.clear()
        return {
            found.inode
            for found in unknown
            if not found.matched
            and found.log not in self._catalog.logs
            and (
                os.fsencode(found.glob) in new_globs
                or found.modified < self._started[os.fsencode(found.glob)] - 10**8
            )
        }

    def _watch(self, scan: Scan) -> None:
        at_home = {generation.inode: generation for generation in self._catalog if generation.found}
        files = scan.files | {inode: g.found for inode, g in at_home.items() if g.found}
        entries = [*(found.watched for found in files.values()), *scan.folders.values()]
        self._swept = [*map(at_home.get, files), *scan.folders]
        self._scan, self._stirred = scan, set()
        by_number = {inode[1]: generation for inode, generation in at_home.items()}
        for other in scan.others:  # a link changes with its target, and then its generation does the checking
            entries.append(other)
            self._swept.append(by_number.get(other[1]))
        self._sweep = logferry.kernels.Sweep(entries)
        self.folders = [(path, inode) for path, inode, _, _ in scan.folders.values() if inode]
        for generation in self._catalog:
            if generation.unread:
                self._on_unread(generation)
        if not scan.files and not self.next_sweep:
            self._context.log.warning(
                "no file matches %s yet", ", ".join(wanted.text for wanted in self._globs.wanted)
            )

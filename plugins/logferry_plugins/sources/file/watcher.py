"""When to look at the disk. A sweep stats what is known; a scan lists the folders, after a change."""

import os
import time
from collections.abc import Callable, Iterable

import logferry
from logferry_plugins.sources.file.decide.new_files import MAX_WAIT_FOR_TRUNCATION
from logferry_plugins.sources.file.generation import READABLE, Generation
from logferry_plugins.sources.file.scan import Scan
from logferry_plugins.sources.file.snapshot import SECOND

# Seconds between sweeps, which are spaced out to cost about a hundredth of a core.
MIN_SWEEP_INTERVAL, MAX_SWEEP_INTERVAL, SWEEP_SPACING = 0.2, 0.7, 100
# A read costs much the same for one line as for fifty, so many busy files are read less often.
INTERVAL_PER_BUSY_FILE, MAX_INTERVAL_FOR_BUSY_FILES = 0.003, 0.4
MIN_SCAN_INTERVAL, SCAN_SPACING = 0.02, 3
# Seconds to the next scan if nothing changes.
WAITING_RESCAN, FOLLOW_UP_RESCAN, TROUBLE_RESCAN, ROUTINE_RESCAN = 0.1, 2.5, 10.0, 300.0


class Watcher:
    def __init__(self, on_change: Callable[[Generation], None]) -> None:
        self._on_change = on_change
        self.folders: list[tuple[str, int]] = []
        self.next_sweep = self._next_scan = self._scan_allowed = 0.0
        self.is_hinted = False
        self._follow_up = True
        self._sweep = logferry.kernels.Sweep([])
        self._swept: list[Generation | str | None] = []
        """For each entry of the sweep: its generation, its path if it is a folder, or None."""
        self._scan: Scan | None = None
        self._changed_folders: set[str] = set()
        self._sweep_times = (0.0, 0.0)
        """When the last two sweeps began, by the wall clock."""

    @property
    def next_scan(self) -> float:
        return max(self._next_scan, self._scan_allowed)

    @property
    def is_scan_pending(self) -> bool:
        return self._next_scan == 0

    def want_scan(self) -> None:
        self._next_scan, self._follow_up = 0.0, True

    def may_have_missed_rotation(self, generation: Generation) -> bool:
        """A quick check for a copy of the generation that the last scan did not see."""
        scan, folder = self._scan, os.path.dirname(generation.file.path)
        if scan is None or self.is_scan_pending or scan.has_changed(folder):
            return True
        # A copy is followed by a truncation, so there was none well before a sweep that found no change.
        since = max(generation.file.modified, (self._sweep_times[0] - MAX_WAIT_FOR_TRUNCATION) * SECOND)
        return generation.has_not_grown and scan.latest_change(folder) >= since

    def sweep(self) -> None:
        began, spent = time.monotonic(), time.thread_time()
        self.is_hinted, self._sweep_times = False, (self._sweep_times[1], time.time())
        changed_before, self._changed_folders = self._changed_folders, set()
        changed = self._sweep.changed()
        for index in changed:
            swept = self._swept[index]
            if isinstance(swept, str):
                self._changed_folders.add(swept)
            elif swept is None or swept.cursor.has_failed or swept.state not in READABLE:
                self.want_scan()
            else:
                self._on_change(swept)
        # A folder is checked at two sweeps, since its time can miss a change that comes just after another.
        folders = self._changed_folders | changed_before
        if self._scan and not self.is_scan_pending and not all(map(self._scan.still_holds, folders)):
            self.want_scan()
        spacing = (time.thread_time() - spent) * SWEEP_SPACING
        for_reading = min(len(changed) * INTERVAL_PER_BUSY_FILE, MAX_INTERVAL_FOR_BUSY_FILES)
        self.next_sweep = began + min(max(spacing, for_reading, MIN_SWEEP_INTERVAL), MAX_SWEEP_INTERVAL)

    def watch(self, scan: Scan, generations: Iterable[Generation]) -> None:
        """From now on, sweeps look for changes since this scan. `generations` are those that have a path."""
        by_inode = {generation.file.inode: generation for generation in generations}
        files = {inode: generation.file for inode, generation in by_inode.items()} | scan.files
        entries = [(file.path, file.inode[1], file.size, file.changed) for file in files.values()]
        by_number = (
            {inode[1]: generation for inode, generation in by_inode.items()} if scan.other_paths else {}
        )
        self._sweep = logferry.kernels.Sweep([*entries, *scan.folders.values(), *scan.other_paths])
        # A link changes with its target, and then the target's generation does the checking.
        self._swept = [
            *map(by_inode.get, files),
            *scan.folders,
            *(by_number.get(link[1]) for link in scan.other_paths),
        ]
        scan.files = {}  # the sweep has all that is needed of them, in far less memory
        self._scan, self._changed_folders = scan, set()
        self.folders = [(path, inode) for path, inode, _, _ in scan.folders.values() if inode]

    def schedule_scan(self, cpu_spent: float, *, is_waiting: bool, has_trouble: bool) -> None:
        follow_up, self._follow_up = self._follow_up, False
        if is_waiting:
            seconds = WAITING_RESCAN
        elif follow_up:  # a folder's time can miss a change that comes just after another
            seconds = FOLLOW_UP_RESCAN
        else:
            seconds = TROUBLE_RESCAN if has_trouble else ROUTINE_RESCAN
        now = time.monotonic()
        self._next_scan, self._scan_allowed = (
            now + seconds,
            now + max(cpu_spent * SCAN_SPACING, MIN_SCAN_INTERVAL),
        )

"""Which files are history: there before their place was watched, and so not to be sent."""

import math
import os
import time
from collections.abc import Mapping
from typing import Any

import logferry
from logferry_plugins.sources.file.catalog import Catalog
from logferry_plugins.sources.file.globs import Glob, Globs
from logferry_plugins.sources.file.names import ARCHIVE_SUFFIXES
from logferry_plugins.sources.file.snapshot import SECOND, File, Place

STARTED, ARCHIVES_SINCE = "started", "archives_since"
# A file's time comes from a coarse clock, which lags by up to a tick.
CLOCK_LAG = SECOND // 10


class History:
    def __init__(
        self,
        globs: Globs,
        catalog: Catalog,
        saved: Mapping[str, Any],
        lost_since: int | None,
        max_age: float | None,
    ) -> None:
        """At the very first start, watched files that are `max_age` seconds old are history too."""
        self._catalog, now = catalog, time.time_ns()
        self._started: dict[bytes, int] = saved.get(STARTED, {})
        """By glob, when it was first used."""
        new = {os.fsencode(glob.text) for glob in [*globs.wanted, *globs.rotated]} - self._started.keys()
        self._is_saved = not new and ARCHIVES_SINCE in saved
        lost_since = None if self._started else lost_since
        self._started |= dict.fromkeys(new, lost_since or now)
        # After damage, what was rotated since the first start may never have been read.
        self._new_globs = set() if lost_since else new
        self._watched_since: float = 0
        if max_age is not None and not saved and not lost_since:
            self._watched_since = now - max_age * SECOND if max_age else math.inf
        # Format 1 kept no record of archives other than gzip. Its migration saves the time up to which their
        # lines were read. If a rescue of the database took its place, the newest known file has to tell.
        newest = max((generation.file.modified for generation in catalog), default=0)
        self._archives_since: int = saved.get(ARCHIVES_SINCE, newest)

    def includes(self, file: File, glob: Glob, *, is_matched: bool) -> bool:
        if file.path.endswith(ARCHIVE_SUFFIXES[1:]) and file.modified < self._archives_since:
            return True
        if is_matched:
            return file.size > 0 and file.modified < self._watched_since
        if file.log in self._catalog.logs and file.place is not Place.LISTED:
            return False
        key = os.fsencode(glob.text)
        return key in self._new_globs or not file.written_since(self._started[key] - CLOCK_LAG)

    def end_first_scan(self, context: logferry.Context) -> None:
        self._new_globs, self._watched_since = set(), 0
        if not self._is_saved:
            context.save(STARTED, self._started)
            context.save(ARCHIVES_SINCE, self._archives_since)
            self._is_saved = True

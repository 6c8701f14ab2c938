"""Tells the health check whether the state can be written."""

import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from logferry.api.errors import Fatal
from logferry.state.folder import Folder

# Seconds for which a failure counts after a success. A small commit may succeed while each large one fails.
FAILURE_COUNTS_FOR = 3.0
HUNG_AFTER = 10.0


class WriteMonitor:
    """One thread at a time writes, and any thread may ask."""

    def __init__(self, folder: Folder, database: Path) -> None:
        self._folder, self._database = folder, database
        self._inode = database.stat().st_ino
        self._writing_since: float | None = None
        self._failure, self._failure_counts_until = "", 0.0
        self._lacks_space_until = 0.0

    def note_lack_of_space(self) -> None:
        """Events could not be spooled. It is noted again at each try, while they wait."""
        self._lacks_space_until = time.monotonic() + FAILURE_COUNTS_FOR

    @contextmanager
    def writing(self) -> Iterator[None]:
        self._writing_since = time.monotonic()
        try:
            yield
        except Exception as error:
            self._failure, self._failure_counts_until = str(error), math.inf
            raise
        else:
            self._failure_counts_until = min(
                self._failure_counts_until, time.monotonic() + FAILURE_COUNTS_FOR
            )
        finally:
            self._writing_since = None

    @property
    def last_write_failed(self) -> bool:
        return self._failure_counts_until == math.inf

    def problem(self) -> str:
        """Why the state cannot be written, or "" if nothing shows that."""
        since, now = self._writing_since, time.monotonic()
        if since is not None and now - since > HUNG_AFTER:  # first, since a look at that disk could hang too
            return f"a write has not ended in {now - since:.0f} s"
        try:
            # Writes to a deleted file succeed, and are lost at the stop.
            if self._database.stat().st_ino != self._inode:
                return f"{self._database} was replaced; restart the agent"
            if os.statvfs(self._database).f_flag & os.ST_RDONLY:
                return "its file system is read-only"
            if now < self._lacks_space_until or not self._folder.has_space(0):
                return "its disk is full, or nearly so"
        except (OSError, Fatal) as error:
            return str(error)
        return self._failure if now < self._failure_counts_until else ""

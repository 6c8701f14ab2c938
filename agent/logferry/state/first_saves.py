"""Records which components have ever saved anything, outside the database so that it outlives damage."""

import logging
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from logferry.state.folder import make_private_folder, open_private

log = logging.getLogger("logferry")
FOLDER_NAME = "first-saves"


class FirstSaves:
    """An empty file for each component, whose mtime is that of its first save."""

    def __init__(self, state_dir: Path, first_used: int | None, in_database: Collection[str]) -> None:
        self._path = state_dir / FOLDER_NAME
        self.assumed = None if in_database or os.path.isdir(self._path) else first_used
        """The time for every component, if a folder of format 1 has no positions to tell who had saved."""
        with suppress(OSError):  # `record` tries again, and warns
            make_private_folder(self._path)
        for component in in_database:
            self.record(component, first_used)

    def time_of(self, component: str) -> int | None:
        try:
            return self._marker(component).stat().st_mtime_ns
        except OSError:
            return self.assumed

    def record(self, component: str, at: int | None) -> None:
        """Record a first save, unless there is one. `at` is in nanoseconds, or None for now."""
        marker = self._marker(component)
        if os.path.lexists(marker):
            return
        try:
            make_private_folder(self._path)
            with open(open_private(marker), "wb") as file:
                if at is not None:
                    os.utime(file.fileno(), ns=(at, at))
                os.fsync(file.fileno())
        except OSError as error:
            log.warning(
                "cannot write %s (%s), so if the state is lost, %s starts as if it were new",
                marker,
                error.strerror,
                component,
            )

    def forget(self, component: str) -> None:
        with suppress(OSError):
            self._marker(component).unlink()

    def _marker(self, component: str) -> Path:
        return self._path / quote(component, safe="").replace(".", "%2E")

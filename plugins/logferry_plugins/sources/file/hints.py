"""inotify as a hint to look sooner. Polling alone is correct, so a failure here costs only time."""

import logging
import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from watchdog.events import (
    DirCreatedEvent,
    DirMovedEvent,
    FileCreatedEvent,
    FileMovedEvent,
    FileSystemEvent,
    FileSystemEventHandler,
)
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

# Each folder costs threads and descriptors.
MAX_FOLDERS = 8
# Not writes: on a busy file, their events would cost more than the reading.
EVENTS: list[type[FileSystemEvent]] = [FileCreatedEvent, FileMovedEvent, DirCreatedEvent, DirMovedEvent]


class Hints(FileSystemEventHandler):
    def __init__(self, on_hint: Callable[[], None], log: logging.Logger) -> None:
        self._on_hint, self._log = on_hint, log
        self._watches: dict[tuple[str, int], ObservedWatch | None] = {}
        self._observer = Observer()
        self._observer.start()

    def watch(self, folders: Iterable[tuple[str, int]]) -> None:
        """Each is a path and its inode number, so that a replaced folder is watched anew."""
        wanted = list(folders)[:MAX_FOLDERS]
        for folder in self._watches.keys() - wanted:
            if watch := self._watches.pop(folder):
                with suppress(KeyError, OSError):
                    self._observer.unschedule(watch)
        for folder in wanted:
            if folder in self._watches:
                continue
            self._watches[folder] = None
            try:
                self._watches[folder] = self._observer.schedule(self, folder[0], event_filter=EVENTS)
            except OSError as error:
                if os.access(folder[0], os.R_OK):
                    self._log.warning("%s is only polled: %s (see fs.inotify in sysctl)", folder[0], error)

    def on_any_event(self, event: FileSystemEvent) -> None:
        self._on_hint()

    def close(self) -> None:
        self._observer.stop()
        self._observer.join(1)

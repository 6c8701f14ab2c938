"""The order of reading: logs take turns, and a log's generations are read oldest first."""

from collections.abc import Iterable

from logferry_plugins.sources.file.generation import Generation, State
from logferry_plugins.sources.file.names import age_by_name
from logferry_plugins.sources.file.snapshot import SECOND, File

# Generations are added in order, so a new one need only be compared with the last few.
MAX_TIES = 8


def oldest_first(files: Iterable[File]) -> list[File]:
    """For new files: by the time of their last write, and by their names where that does not tell."""
    files = list(files)
    unit = 1 if all(file.modified % SECOND for file in files) else SECOND
    return sorted(
        files, key=lambda file: (file.is_current, file.modified // unit, age_by_name(file.path, file.log))
    )


def rank_of(file: File, known: list[Generation]) -> int:
    """The place of a new generation among those of its log. If times are equal or rounded, it goes last."""
    earlier = (
        known if file.is_current else [each for each in known[-MAX_TIES:] if file.written_since(each.began)]
    )
    return max([file.modified, *(each.rank + 1 for each in earlier)])


def reading_order(generation: Generation) -> tuple[bool, int]:
    return generation.state is State.LIVE and generation.name == generation.log, generation.rank


class Turns:
    """The generations that may have something to read."""

    def __init__(self) -> None:
        self._unfinished: dict[str, dict[Generation, None]] = {}
        self._unsorted: set[str] = set()
        self._queue: dict[str, None] = {}
        self._extended: str | None = None

    def __bool__(self) -> bool:
        return bool(self._queue)

    def reset(self, generations: Iterable[Generation]) -> None:
        self._unfinished, self._unsorted, self._queue = {}, set(), {}
        for generation in filter(_holds_up_later_ones, generations):
            self.add(generation)

    def add(self, generation: Generation) -> None:
        unfinished = self._unfinished.setdefault(generation.log, {})
        if generation not in unfinished:
            if unfinished:
                self._unsorted.add(generation.log)
            unfinished[generation] = None
        self._queue.setdefault(generation.log)

    def extend(self, log: str) -> None:
        """Give the next turn to this log too, if it is in the queue."""
        self._extended = log

    def is_reading(self, log: str) -> bool:
        return any(map(_can_be_read, self._unfinished.get(log, ())))

    def nearly_read(self, max_unread: int) -> list[str]:
        """The logs in the queue that have at most this many bytes left."""
        return [
            log for log in self._queue if sum(each.unread for each in self._unfinished[log]) <= max_unread
        ]

    def next(self, log: str | None = None) -> list[Generation]:
        """Those whose turn it is, all of one log. If there are any, the log goes to the back of the queue."""
        if log is None:
            log, self._extended = self._extended, None
            log = log if log is not None and log in self._queue else next(iter(self._queue))
        del self._queue[log]
        if log in self._unsorted:
            self._unsorted.remove(log)
            self._unfinished[log] = dict.fromkeys(sorted(self._unfinished[log], key=reading_order))
        unfinished, ready, finished = self._unfinished[log], [], []
        for generation in unfinished:
            can_be_read = _can_be_read(generation)
            if not (can_be_read or _is_sought(generation)):
                finished.append(generation)
                continue
            if can_be_read and not generation.cursor.pending_commits:
                ready.append(generation)
            # app.log.1042 and app.log.1043 may be the logs of two processes that write side by side.
            if not (generation.state is State.LIVE and generation.cursor.is_growing):
                break
        for generation in finished:
            del unfinished[generation]
        if ready:
            self._queue[log] = None
        elif not unfinished:
            del self._unfinished[log]
        return sorted(ready, key=lambda each: each.cursor.last_read) if len(ready) > 1 else ready


def _can_be_read(generation: Generation) -> bool:
    return generation.needs_reading and not generation.cursor.has_failed


def _is_sought(generation: Generation) -> bool:
    return generation.state is State.MISSING and (generation.unread > 0 or generation.may_have_grown)


def _holds_up_later_ones(generation: Generation) -> bool:
    return _is_sought(generation) or _can_be_read(generation)

"""The generations and name patterns that a source knows. It applies changes, and touches no file or clock."""

import copy
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator

from msgspec.structs import replace

from logferry import FramingState
from logferry_plugins.sources.file.actions import Add, Change, Forget, Learn, Miss, Move, Rename, Suspend
from logferry_plugins.sources.file.fingerprint import Fingerprint
from logferry_plugins.sources.file.generation import KEPT_FOR, Cursor, Generation, State
from logferry_plugins.sources.file.order import rank_of
from logferry_plugins.sources.file.snapshot import File, Place

MAX_PATTERNS_PER_LOG, MAX_UNUSED_PATTERNS = 8, 1000


class Catalog:
    def __init__(
        self, generations: Iterable[Generation], patterns: Iterable[Learn], new_id: Callable[[], bytes]
    ) -> None:
        self._new_id = new_id
        self.logs: dict[str, list[Generation]] = {}
        for generation in sorted(generations, key=lambda each: each.rank):
            self.logs.setdefault(generation.log, []).append(generation)
        self.patterns = {learned.pattern: learned for learned in patterns}
        self.unsaved: dict[Generation, bool] = {}
        """The generations that have changed. False for one that has been removed."""
        self.unsaved_patterns: set[str] = set()
        self.headers: dict[str, FramingState] = {}
        """By log, a table's latest header. It outlasts its generation, since the next may have none."""
        self.unsaved_headers: set[str] = set()
        self.uncommitted: list[Generation] = []
        """Those that must not be read until their next save has been committed."""

    def __iter__(self) -> Iterator[Generation]:
        return iter([generation for generations in self.logs.values() for generation in generations])

    def apply(self, change: Change, now: float) -> None:
        match change:
            case Add():
                self.add(change, now)
            case Move():
                self._move(change, now)
            case Rename(generation):
                generation.name = generation.file.name
                self._move(Move(generation, generation.file, generation.fingerprint, generation.packed), now)
            case Miss(generation, was_truncated):
                generation.may_have_grown, generation.was_truncated = generation.is_open_ended, was_truncated
                if generation.state is not State.LOST:
                    self._enter(generation, State.MISSING, now)
            case Suspend(generation, state):
                self._enter(generation, state, now)
            case Forget(generation):
                self._enter(generation, State.ENDED, now)
                self.note_progress(generation)
            case Learn(pattern):
                self.patterns[pattern] = change
                self.unsaved_patterns.add(pattern)

    def add(self, change: Add, now: float, cursor: Cursor | None = None) -> Generation:
        file, original = change.file, change.original
        log = original.log if original else file.log
        others = self.logs.setdefault(log, [])
        generation = Generation(
            self._new_id(),
            file.name,
            log,
            State.COPY if original else _state_in(file, file.name),
            now,
            file,
            change.fingerprint,
            change.packed,
            file.modified,
            rank_of(file, others),
            cursor or Cursor(),
            original.stream if original else None,
        )
        others.append(generation)
        self.unsaved[generation] = True
        if original:  # whose truncation must be noticed even if only the copy has seen these bytes
            self.grow(original, change.fingerprint)
        elif generation.unread:
            self._await_commit(generation)
        return generation

    def grow(self, generation: Generation, fingerprint: Fingerprint) -> None:
        """More of its content has been seen, and not yet read."""
        if fingerprint.length > generation.fingerprint.length:
            if generation.is_guarded:
                generation.cursor.guarded_writes -= 1
            if generation.is_small:  # after a crash, another file with its header could be given its ids
                self._await_commit(generation)
            generation.fingerprint, self.unsaved[generation] = fingerprint, True

    def note_read(self, generation: Generation, file: File, fingerprint: Fingerprint) -> None:
        """Its file was just checked, and perhaps read."""
        generation.file, generation.fingerprint, self.unsaved[generation] = file, fingerprint, True

    def note_progress(self, generation: Generation) -> None:
        """Its cursor has changed."""
        is_kept = self.unsaved[generation] = (
            generation.state is not State.ENDED or generation.cursor.holds_text
        )
        if not is_kept and generation in self.logs.get(generation.log, ()):
            self._leave_log(generation)

    def note_header(self, log: str, framing: FramingState) -> None:
        if framing.table and framing.table.header:
            self.headers[log] = FramingState(table=copy.copy(framing.table))
            self.unsaved_headers.add(log)

    def drop_headers(self, but_of: Container[str]) -> None:
        """Those of logs that are forgotten."""
        for log in [log for log in self.headers if log not in self.logs and log not in but_of]:
            del self.headers[log]
            self.unsaved_headers.add(log)

    @property
    def patterns_in_use(self) -> dict[str, Learn]:
        return {pattern: each for pattern, each in self.patterns.items() if not each.unused_since}

    def age_patterns(self, now: float, but_of: Container[str]) -> None:
        """Keep the latest few of each log. Those of a forgotten log are unused, and kept for a time."""
        kept: Counter[str | None] = Counter()
        oldest_first = sorted(self.patterns.values(), key=lambda each: (each.unused_since or now, each.since))
        for learned in reversed(oldest_first):
            if learned.log in but_of:
                continue
            log = learned.log if learned.log in self.logs else None
            kept[log] += 1
            if bool(log) == bool(learned.unused_since):
                self.apply(learned := replace(learned, unused_since=0.0 if log else now), now)
            is_expired = not log and now - learned.unused_since > KEPT_FOR
            if is_expired or kept[log] > (MAX_PATTERNS_PER_LOG if log else MAX_UNUSED_PATTERNS):
                del self.patterns[learned.pattern]
                self.unsaved_patterns.add(learned.pattern)

    def _move(self, move: Move, now: float) -> None:
        generation, file = move.generation, move.file
        if file.name == generation.name and file.log != generation.log and file.place is not Place.NOWHERE:
            self._leave_log(generation)
            generation.log, self.unsaved[generation] = file.log, True
            self.logs.setdefault(file.log, []).append(generation)
        last = generation.file
        if (file.path, file.inode, file.size, file.changed) != (
            last.path,
            last.inode,
            last.size,
            last.changed,
        ):
            generation.cursor.is_drained, self.unsaved[generation] = False, True
        # An empty file may have been made before the last write to the one before it.
        if not generation.fingerprint.length:
            generation.rank, generation.began = max(generation.rank, file.modified), file.modified
        if move.fingerprint.length < generation.fingerprint.length:  # a copy made before the last read
            generation.cursor.offset = min(generation.cursor.offset, move.fingerprint.length)
            generation.cursor.recent = b""
        self._enter(generation, State.COPY if generation.original else _state_in(file, generation.name), now)
        self.grow(generation, move.fingerprint)
        generation.file, generation.fingerprint, generation.packed = file, move.fingerprint, move.packed
        generation.was_truncated = generation.may_have_grown = False

    def _enter(self, generation: Generation, state: State, now: float) -> None:
        if state is not generation.state:
            generation.state, generation.since, self.unsaved[generation] = state, now, True

    def _await_commit(self, generation: Generation) -> None:
        generation.cursor.pending_commits += 1
        self.uncommitted.append(generation)

    def _leave_log(self, generation: Generation) -> None:
        self.logs[generation.log].remove(generation)
        if not self.logs[generation.log]:
            del self.logs[generation.log]


def _state_in(file: File, name: str) -> State:
    if file.place is Place.NOWHERE:
        return State.OPEN_ONLY
    return State.LIVE if file.place is Place.LIVE and file.name == name else State.ROTATED

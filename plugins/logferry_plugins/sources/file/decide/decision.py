"""The working notes of one call of `decide`."""

import functools
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from logferry_plugins.sources.file.actions import Action, Learn, Move, Search, Wait
from logferry_plugins.sources.file.decide.evidence import Evidence, Unknown
from logferry_plugins.sources.file.decide.relatives import Relatives
from logferry_plugins.sources.file.generation import Generation, State
from logferry_plugins.sources.file.names import PatternIndex, is_rotation_name, pattern_of, sibling_of
from logferry_plugins.sources.file.snapshot import SECOND, File, Inode, Place, Sample, Snapshot

# A copy can be older than its original's last write, which may come between the copy and the truncation.
MAX_COPY_LAG = 60 * SECOND


class Decision:
    def __init__(
        self, generations: Iterable[Generation], patterns: Mapping[str, Learn], snapshot: Snapshot
    ) -> None:
        self.generations = [each for each in generations if each.state is not State.ENDED]
        self.snapshot, self.evidence, self._patterns = snapshot, Evidence(snapshot), patterns
        self.located: dict[Generation, File] = {}
        self.missing: dict[Generation, None] = {}
        self.truncated: set[Generation] = set()
        self.suspects: dict[Generation, Move] = {}
        """Small live files that were written to. Each may have been copied, truncated and given the same
        header again. Its Move stands if no such copy is found."""
        self.unexplained = dict(snapshot.files)
        self.samples: dict[Inode, Sample] = {}
        """Of the unexplained files that matter, oldest first."""
        self.awaited: set[Generation] = set()
        """Those that may be in a file which is unreadable or unfinished."""
        self.undecided: set[str] = set()
        self._seekers: dict[Inode, list[Generation]] = {}
        self._actions: list[tuple[Action, set[str]]] = []

    def do(self, action: Action, *unless_undecided: str) -> None:
        """The action is dropped if one of these logs turns out to be undecided."""
        self._actions.append((action, set(unless_undecided)))

    def actions(self) -> list[Action]:
        # A log that loses one action loses them all, or its later generations would overtake that one.
        while held := [logs for _, logs in self._actions if 0 < len(logs - self.undecided) < len(logs)]:
            self.undecided.update(*held)
        standing = [action for action, logs in self._actions if self.undecided.isdisjoint(logs)]
        waits = map(Wait, sorted(self.undecided))
        return [*self.evidence.requests.values(), *self.suspects.values(), *standing, *waits]

    @functools.cached_property
    def relatives(self) -> Relatives:
        in_order = sorted(self.generations, key=self.seeking.__contains__)
        return Relatives({each: self.located.get(each, each.file) for each in in_order})

    @functools.cached_property
    def pattern_index(self) -> PatternIndex:
        return PatternIndex(self._patterns)

    @functools.cached_property
    def found_elsewhere(self) -> dict[str, list[File]]:
        """By log."""
        found: dict[str, list[File]] = {}
        for file in self.snapshot.files.values():
            if file.place is Place.ELSEWHERE:
                found.setdefault(file.log, []).append(file)
        return found

    @functools.cached_property
    def samples_by_log(self) -> dict[str, list[Sample]]:
        """`samples`, as it stands after they were taken."""
        by_log: dict[str, list[Sample]] = {}
        for sample in self.samples.values():
            by_log.setdefault(sample.file.log, []).append(sample)
        return by_log

    @functools.cached_property
    def seeking(self) -> set[Generation]:
        """Those that may have moved to another file, as it stands after step 1."""
        open_only = (generation for generation, file in self.located.items() if file.place is Place.NOWHERE)
        return {*self.generations} - self.located.keys() | {*open_only, *self.suspects}

    def seekers(self, file: File) -> list[Generation]:
        """The generations that may have moved into the file, as far as its name and time tell."""
        if file.inode not in self._seekers:
            seeking = (each for each in self.relatives.of(file) if each in self.seeking)
            latest = file.modified + MAX_COPY_LAG
            self._seekers[file.inode] = [each for each in seeking if each.file.modified <= latest]
        return self._seekers[file.inode]

    def logs_of(self, file: File) -> set[str]:
        return {file.log, *(generation.log for generation in self.seekers(file))}

    @contextmanager
    def examining(self, file: File) -> Iterator[None]:
        """If the snapshot cannot tell what the file is, nothing that depends on that is done."""
        try:
            yield
        except Unknown:
            self.samples.pop(file.inode, None)
            self.undecided |= self.logs_of(file)
            for generation in self.seekers(file):
                if file.written_since(generation.file.modified):
                    self.suspects.pop(generation, None)  # without its Move, it is not read any further

    def search(self, generation: Generation, *, thorough: bool = True) -> None:
        if generation.stream not in self.snapshot.searched:
            self.do(Search(generation, thorough))
            self.undecided.add(generation.log)

    def learn_name(self, generation: Generation, file: File) -> None:
        """The generation is in this file. The next scan sees later files that are named alike."""
        if file.place is Place.ELSEWHERE:
            pattern = pattern_of(file.path, file.name)
        elif file.place is Place.LISTED or generation.log in sibling_of(file.path):
            return
        elif is_rotation_name(file.path, generation.log):
            pattern = pattern_of(file.path, generation.log)  # as *.log matches app-20260301.log
        else:
            return
        # An archive's time may be that of its compression, which can follow writes to later generations.
        known, since = self._patterns.get(pattern), min(file.modified, generation.file.modified)
        if known is None or not file.written_since(known.since):
            self.do(Learn(pattern, known.log if known else generation.log, since))
            self.undecided.add(generation.log)

"""Decides what a file is that no generation's inode leads to.

It is one of: a known generation in a new place (copied, compressed, on another device), a copy of a
generation that is still being read, an archive from before the first start, or a new generation.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from logferry_plugins.sources.file.bodies import Body, Moved, Survey
from logferry_plugins.sources.file.catalog import Catalog
from logferry_plugins.sources.file.fingerprint import Content, Fingerprint
from logferry_plugins.sources.file.generation import Generation
from logferry_plugins.sources.file.kinship import is_no_coincidence, is_rotation_of_another
from logferry_plugins.sources.file.names import age_by_name, family_of
from logferry_plugins.sources.file.scan import Found, Inode

FIRST_SAMPLE = 64 << 10
# Seconds. A copy or an archive that was written to this recently may be part of a rotation under way.
ROTATION_PAUSE = 2.0
LOOKALIKE_PAUSE = 0.5
LONGEST_LOOKALIKE_WAIT = 5.0
BROKEN_ARCHIVE_AFTER = 60.0
MOST_LOOKALIKES = 16


@dataclass
class Candidate:
    found: Found
    first_seen: float
    predates: bool
    fingerprint: Fingerprint | None = None
    """Of all its content."""
    survey: Survey | None = None
    copy_of: Generation | None = None

    @property
    def quiet_for(self) -> float:
        return abs(time.time() - self.found.modified / 1e9)

    @property
    def length(self) -> int:
        return self.fingerprint.length if self.fingerprint else 0

    @property
    def unfinished(self) -> bool:
        return bool(self.survey and self.survey.broken)

    @contextmanager
    def content(self) -> Iterator[Content]:
        if self.survey:
            yield self.survey
        else:
            with closing(Body(self.found.path, self.found.inode)) as body:
                yield body


class Identifier:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._candidates: dict[Inode, Candidate] = {}
        self._by_first_mark: dict[tuple[str, int], list[Generation]] = {}
        self._unmarked: dict[str, list[Generation]] = {}
        """By family, the generations that are too short to have a mark."""
        self.surveys: dict[Inode, Survey] = {}
        """Those that are under way."""
        self.waiting: set[str] = set()
        """The logs with a file that cannot be told yet, but soon can."""
        self.undecided_folders: set[str] = set()
        """Where a missing generation may yet turn up."""

    def identify(
        self, files: list[Found], predating: set[Inode], folder_changed: Callable[[str], bool]
    ) -> list[Generation]:
        """Returns the new generations."""
        self._refresh(files, predating)
        self.waiting, self.undecided_folders, self._born = set(), set(), list[Generation]()
        self._by_first_mark, self._unmarked = {}, {}
        for generation in self._catalog if files else ():
            if generation.fingerprint.marks:
                key = os.path.dirname(generation.path), generation.fingerprint.marks[0]
                self._by_first_mark.setdefault(key, []).append(generation)
            else:
                self._unmarked.setdefault(family_of(generation.log), []).append(generation)
        by_log: dict[str, list[Candidate]] = {}
        for candidate in sorted(self._candidates.values(), key=_oldest_first):
            by_log.setdefault(candidate.found.log, []).append(candidate)
        for log, candidates in by_log.items():
            try:
                self._identify_log(log, candidates, folder_changed)
            except Moved:
                self._wait(log, candidates)
            except OSError as error:
                self._catalog.complain(error.filename or log, error)
                self.undecided_folders.add(os.path.dirname(candidates[0].found.path))
        self._wait_for_overlooked(folder_changed)
        return self._born

    def _wait_for_overlooked(self, folder_changed: Callable[[str], bool]) -> None:
        """A scan can miss a file that is being renamed."""
        for generation in self._catalog:
            if (
                generation.homeless
                and time.monotonic() - generation.moved_at < LOOKALIKE_PAUSE
                and folder_changed(os.path.dirname(generation.path))
            ):
                self.waiting.add(generation.log)

    def advance_survey(self) -> bool:
        """Do a little of the oldest survey. True if that ended it."""
        inode, survey = next(iter(self.surveys.items()))
        try:
            survey.advance()
            if survey.fingerprint is None:
                return False
            del self.surveys[inode]
        except (Moved, OSError):
            self._drop_survey(self._candidates[inode])
        return True

    def unfinished_archives(self) -> list[str]:
        return [candidate.found.path for candidate in self._candidates.values() if candidate.unfinished]

    def close(self) -> None:
        for survey in self.surveys.values():
            survey.close()

    def _refresh(self, files: list[Found], predating: set[Inode]) -> None:
        before, self._candidates = self._candidates, {}
        now = time.monotonic()
        for found in files:
            candidate = before.pop(found.inode, None) or Candidate(found, now, found.inode in predating)
            if (found.size, found.modified) != (candidate.found.size, candidate.found.modified):
                self._drop_survey(candidate)
                candidate.copy_of, candidate.predates = None, False
            candidate.found = found
            self._candidates[found.inode] = candidate
        for candidate in before.values():
            self._drop_survey(candidate)

    def _drop_survey(self, candidate: Candidate) -> None:
        if candidate.survey:
            candidate.survey.close()
        candidate.survey = candidate.fingerprint = None
        self.surveys.pop(candidate.found.inode, None)

    def _wait(self, log: str, candidates: list[Candidate]) -> None:
        self.waiting.add(log)
        self.undecided_folders.update(os.path.dirname(candidate.found.path) for candidate in candidates)

    def _identify_log(
        self, log: str, candidates: list[Candidate], folder_changed: Callable[[str], bool]
    ) -> None:
        paths = {c.found.path for c in candidates} | {
            g.path for g in self._catalog.logs.get(log, ()) if g.found
        }
        ready = [candidate for candidate in candidates if self._examine(candidate, paths)]
        if log in self.waiting:  # for an older generation, which must come first
            return
        ready = [candidate for candidate in ready if not self._is_spare_copy(candidate)]
        # Only now: a truncation between the two checks would make its copy look new.
        for generation in list(self._catalog.logs.get(log, ())) if ready else ():
            if not generation.homeless:
                self._catalog.verify(generation)
        ready = [candidate for candidate in ready if not self._continues(candidate)]
        for candidate in sorted(ready, key=lambda candidate: -candidate.found.modified):
            if self._is_short_copy(candidate):
                ready.remove(candidate)
        # A rotation since the scan may have left an older generation that it did not see.
        overtaking = any(
            c.found.live
            and time.monotonic() - c.first_seen < LOOKALIKE_PAUSE
            and folder_changed(os.path.dirname(c.found.path))
            for c in ready
        )
        if overtaking or any(self._may_be_mid_rotation(candidate, ready) for candidate in ready):
            self._wait(log, ready)
            return
        for candidate in ready:
            if not candidate.copy_of and self._is_spare_copy(candidate):  # of one that was born just now
                continue
            (self._pass_over if candidate.copy_of else self._bear)(candidate)

    def _examine(self, candidate: Candidate, paths: set[str]) -> bool:
        """Take its fingerprint. False if it is settled without one, or cannot be settled yet."""
        found = candidate.found
        if candidate.predates:
            self._pass_over(candidate)
            return False
        try:
            with closing(Body(found.path, found.inode)) as body:
                if found.compressed:
                    return not self._was_moved_packed(candidate, body) and self._survey(candidate, paths)
                candidate.fingerprint = Fingerprint().grown(body, found.size)
        except OSError as error:
            self._catalog.complain(found.path, error)
            self.undecided_folders.add(os.path.dirname(found.path))
            return False
        if candidate.fingerprint is None:  # it is shrinking
            raise Moved
        return True

    def _was_moved_packed(self, candidate: Candidate, body: Body) -> bool:
        for generation in self._catalog.logs.get(candidate.found.log, ()):
            if generation.homeless and generation.packed and generation.is_in(body):
                self._settle(candidate, generation)
                return True
        return False

    def _survey(self, candidate: Candidate, paths: set[str]) -> bool:
        found = candidate.found
        if found.path.removesuffix(".gz") in paths and candidate.quiet_for < ROTATION_PAUSE:
            self.undecided_folders.add(os.path.dirname(found.path))  # gzip is still at work on its twin
            return False
        if candidate.survey is None:
            folder = os.path.dirname(found.path)
            ends = [
                g.fingerprint.length
                for g in self._catalog
                if not g.found and os.path.dirname(g.path) == folder
            ]
            ends += [g.fingerprint.length for g in self._catalog.logs.get(found.log, ())]
            candidate.survey = self.surveys[found.inode] = Survey(found.path, found.inode, ends)
        candidate.fingerprint = candidate.survey.fingerprint
        if candidate.fingerprint is None:
            self._wait(found.log, [candidate])
            return False
        if candidate.unfinished and candidate.quiet_for < BROKEN_ARCHIVE_AFTER:
            self.undecided_folders.add(os.path.dirname(found.path))
            if time.monotonic() - candidate.first_seen < ROTATION_PAUSE:
                self.waiting.add(found.log)
            return False
        if not (candidate.fingerprint.length or candidate.unfinished):  # or it would pass for anyone's copy
            self._pass_over(candidate)
            return False
        return True

    def _heirless(self, candidate: Candidate) -> list[Generation]:
        """The generations without a file that this one might hold, the longest first."""
        found = candidate.found
        own = self._catalog.logs.get(found.log, []) + self._catalog.logs.get(found.name, [])
        others = [
            g
            for g in self._lookalikes(found, candidate.fingerprint)
            if (g.overwritten or found.compressed)
            and g.homeless
            and not is_rotation_of_another(found, g)
            and (
                candidate.copy_of is g
                or is_no_coincidence(found, g, min(candidate.length, g.fingerprint.length))
            )
        ]
        possible = [
            g
            for g in {*own, *others}
            if g.homeless and g.fingerprint.length and self._catalog.may_be(g, found)
        ]
        return sorted(possible, key=lambda g: (-g.fingerprint.length, g.modified))

    def _lookalikes(self, found: Found, fingerprint: Fingerprint | None) -> list[Generation]:
        short = self._unmarked.get(family_of(found.log), []) if found.compressed else []
        if not fingerprint or not fingerprint.marks:
            return short
        return short + self._by_first_mark.get((os.path.dirname(found.path), fingerprint.marks[0]), [])

    def _begins(self, candidate: Candidate, generation: Generation) -> bool:
        """All of the candidate's content is at the start of the generation's file."""
        assert candidate.fingerprint
        if generation.homeless or not candidate.fingerprint.agrees_with(generation.fingerprint):
            return False
        if generation.packed:
            return candidate.fingerprint == generation.fingerprint
        try:
            # A file that was emptied and refilled holds the candidate, but no longer the generation.
            return generation.is_in(generation.open()) and candidate.fingerprint.begins(generation.open())
        except (Moved, OSError):
            return False
        finally:
            self._catalog.keep_open(generation)

    def _is_spare_copy(self, candidate: Candidate) -> bool:
        """Notes whose copy it is. True if it may yet be needed, when that generation loses its file."""
        found = candidate.found
        if candidate.copy_of and candidate.copy_of.departed:  # a better copy may have turned up
            candidate.copy_of = None
        own = list(self._catalog.logs.get(found.log, ()))
        if found.live:
            for generation in own:
                self._yield_to_replacement(generation, found)
            return False
        lookalikes = self._lookalikes(found, candidate.fingerprint) if found.compressed else []
        others = [
            g
            for g in lookalikes
            if f"{g.path}.gz" == found.path or (g.departed and not is_rotation_of_another(found, g))
        ]
        for generation in own + others:
            if self._may_be_copy(candidate, generation) and self._begins(candidate, generation):
                candidate.copy_of = generation
                return generation.live or generation.departed or f"{generation.path}.gz" == found.path
        return False

    def _may_be_copy(self, candidate: Candidate, generation: Generation) -> bool:
        """Equal content is not enough, since a log's generations may all hold the same lines."""
        found = candidate.found
        if f"{generation.path}.gz" == found.path or f"{found.path}.gz" == generation.path:
            return True
        known_first = generation.born < candidate.first_seen
        if generation.found is None:
            has_copy = any(
                other.copy_of is generation and other is not candidate and other.length >= candidate.length
                for other in self._candidates.values()
            )
            return (known_first or found.compressed) and not (
                has_copy and found.modified > generation.modified
            )
        written_on = (found.modified, found.size) < (generation.found.modified, generation.found.size)
        return known_first and (generation.live or written_on)

    def _yield_to_replacement(self, generation: Generation, found: Found) -> None:
        """rsync and editors put a longer file in the old one's place."""
        if not (generation.departed and generation.missing_since is None and generation.path == found.path):
            return
        status = generation.open().status()
        whole = generation.fingerprint.grown(generation.open(), status.st_size)
        with closing(Body(found.path, found.inode)) as body:
            if not status.st_nlink and whole and whole.begins(body):
                self._catalog.lose(generation, overwritten=False)

    def _continues(self, candidate: Candidate) -> bool:
        """It holds all that is known of a generation that has lost its file."""
        possible = self._heirless(candidate)
        if candidate.survey and not all(candidate.survey.can_tell(g.fingerprint.length) for g in possible):
            self._drop_survey(candidate)  # a generation was lost since it began
            raise Moved
        if possible:
            with candidate.content() as content:
                heir = next((g for g in possible if g.fingerprint.begins(content)), None)
            if heir:
                self._adopt(candidate, heir)
                return True
        return False

    def _is_short_copy(self, candidate: Candidate) -> bool:
        """It was copied from a generation that we then read further, before the truncation."""
        found, fingerprint = candidate.found, candidate.fingerprint
        assert fingerprint
        for generation in self._heirless(candidate):
            copied_earlier = (
                candidate.copy_of is generation
                or candidate.unfinished
                or found.modified <= generation.modified
            )
            if (
                copied_earlier
                and fingerprint.length < generation.fingerprint.length
                and fingerprint.agrees_with(generation.fingerprint)
                and not (found.live and found.log == generation.log)
            ):
                generation.fingerprint = fingerprint
                generation.offset = min(generation.offset, fingerprint.length)
                self._adopt(candidate, generation)
                return True
        return False

    def _may_be_mid_rotation(self, candidate: Candidate, others: list[Candidate]) -> bool:
        """It looks like the fresh copy of a file that is about to be truncated."""
        found, fingerprint = candidate.found, candidate.fingerprint
        assert fingerprint
        if (
            found.compressed
            or candidate.copy_of
            or time.monotonic() - candidate.first_seen > LONGEST_LOOKALIKE_WAIT
        ):
            return False
        if not found.live:
            for live in (
                other for other in others if other.found.live and candidate.quiet_for < ROTATION_PAUSE
            ):
                with live.content() as content:
                    # If it changed since the scan, the truncation may be what changed it.
                    if fingerprint.begins(content) or not (
                        live.fingerprint and live.fingerprint.begins(content)
                    ):
                        return True
            return False
        lookalikes = [g for g in self._lookalikes(found, fingerprint)[-MOST_LOOKALIKES:] if g.live]
        return candidate.quiet_for < LOOKALIKE_PAUSE and any(
            self._begins(candidate, g) or not self._catalog.verify(g) for g in lookalikes
        )

    def _adopt(self, candidate: Candidate, generation: Generation) -> None:
        generation.packed, generation.copied, generation.stale = None, not candidate.found.live, True
        self._take_in(candidate, generation)

    def _bear(self, candidate: Candidate) -> None:
        generation = self._new_generation(candidate.found)
        self._take_in(candidate, generation)
        self._catalog.add(generation)
        self._born.append(generation)

    def _take_in(self, candidate: Candidate, generation: Generation) -> None:
        found = candidate.found
        body = Body(found.path, found.inode)
        try:
            if found.compressed:
                packed = Fingerprint().grown(body, found.size)
                if packed is None or candidate.fingerprint is None:
                    raise Moved
                generation.fingerprint, generation.packed = candidate.fingerprint, packed
                if candidate.unfinished:
                    self._catalog.complain(
                        found.path, ValueError("it is cut short or damaged, so only its start is read")
                    )
            elif not generation.fingerprint.length:
                generation.fingerprint = _first_sample(candidate, body)
                generation.modified = body.status().st_mtime_ns
        except BaseException:
            body.close()
            raise
        generation.body = body
        self._settle(candidate, generation)
        self._catalog.keep_open(generation)

    def _pass_over(self, candidate: Candidate) -> None:
        """Record it as read, so that it is known through later rotations."""
        found = candidate.found
        generation = self._new_generation(found)
        whole = Fingerprint()
        with suppress(OSError), closing(Body(found.path, found.inode)) as body:
            whole = whole.grown(body, found.size) or whole
        if found.compressed:
            generation.packed = whole
        else:
            generation.fingerprint, generation.offset = whole, found.size
        generation.committed = True  # it has no events whose ids could change
        self._catalog.add(generation)
        self._settle(candidate, generation)

    def _new_generation(self, found: Found) -> Generation:
        generation = Generation(
            os.urandom(16), found.name, found.name if found.live else found.log, found.path, found.inode
        )
        generation.born, generation.modified = time.monotonic(), found.modified
        return generation

    def _settle(self, candidate: Candidate, generation: Generation) -> None:
        generation.move_to(candidate.found)
        self._catalog.changed.add(generation)
        del self._candidates[candidate.found.inode]


def _first_sample(candidate: Candidate, body: Body) -> Fingerprint:
    """Not of all its content, whose end may be space that a writer has only reserved."""
    size = min(candidate.found.size, FIRST_SAMPLE)
    start = body.read(0, size)
    sample = Fingerprint().grown(body, len(start.rstrip(b"\0")))
    if len(start) < size or not (
        sample and candidate.fingerprint and sample.agrees_with(candidate.fingerprint)
    ):
        raise Moved  # it was truncated since it was examined
    return sample


def _oldest_first(candidate: Candidate) -> tuple[object, ...]:
    found = candidate.found
    return found.live, found.modified, age_by_name(found.path), found.compressed

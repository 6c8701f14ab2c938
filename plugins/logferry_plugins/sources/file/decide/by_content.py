"""Step 2: which files hold the generations that have lost their own, as after copytruncate or compression."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from logferry_plugins.sources.file.actions import Forget, Move, ReportLoss
from logferry_plugins.sources.file.decide.decision import Decision
from logferry_plugins.sources.file.decide.evidence import (
    could_be_copied_from,
    is_of_log,
    is_related,
    is_same_file,
    is_start_of,
    may_be_copied_between,
    was_restored,
)
from logferry_plugins.sources.file.decide.new_files import original_of
from logferry_plugins.sources.file.fingerprint import MAX_HEADER
from logferry_plugins.sources.file.generation import Generation, State
from logferry_plugins.sources.file.names import uncompressed
from logferry_plugins.sources.file.snapshot import File, Inode, Place, Sample


class Match(NamedTuple):
    generation: Generation
    sample: Sample
    shared: int
    """The bytes of the generation that the file is proved to start with."""
    replaces: Generation | None = None
    """The record of the file, if it is a known copy."""


def find_by_content(decision: Decision) -> None:
    if not decision.missing and not decision.suspects:
        return
    copies: dict[bytes, list[Generation]] = {}
    for copy in decision.generations:
        if copy.original:
            copies.setdefault(copy.original, []).append(copy)
    matches = [
        match
        for generation in [*decision.missing, *decision.suspects]
        for match in _among_copies(decision, generation, copies.get(generation.stream, []))
    ]
    for sample in list(decision.samples.values()):
        with decision.examining(sample.file):
            matches += list(_in_file(decision, sample, copies))
    order = {inode: number for number, inode in enumerate(decision.samples)}
    taken: set[Inode] = set()
    for match in sorted(matches, key=lambda each: _precedence(each, order.get(each.sample.file.inode, -1))):
        is_free = match.generation in decision.missing or match.generation in decision.suspects
        # A copy of its start will not do while a file that may hold all of it cannot be read yet.
        is_too_early = (
            match.generation in decision.awaited and match.shared < match.generation.fingerprint.length
        )
        if is_free and not is_too_early and match.sample.file.inode not in taken:
            taken.add(match.sample.file.inode)
            _move_in(decision, match)


def _precedence(match: Match, file_order: int) -> tuple[int, ...]:
    """The longest proof wins. A header is in later generations too, so the oldest file with it is its own."""
    generation, file, whole = match.generation, match.sample.file, match.sample.whole
    assert whole
    return (
        -match.shared,
        not was_restored(file, generation),
        generation.original is not None,
        generation.state in (State.AWAY, State.LOST),
        # One that was read to its end must not take the file of an equal one that was not.
        not (generation.needs_a_file and file.written_since(generation.file.modified)),
        generation.rank,
        file.place is Place.LIVE,
        not file.written_since(generation.file.modified) if generation.is_small else -whole.length,
        file_order,
    )


def _among_copies(decision: Decision, generation: Generation, copies: list[Generation]) -> Iterator[Match]:
    """These were compared with the generation while it still had its file."""
    for copy in copies:
        if copy not in decision.located:
            continue
        sample = Sample(decision.located[copy], copy.packed, copy.fingerprint)
        live = decision.located.get(generation)
        if not live or (
            copy.fingerprint == generation.fingerprint
            and not could_be_copied_from(sample, generation, live, live.size)
        ):
            yield Match(generation, sample, min(copy.fingerprint.length, generation.fingerprint.length), copy)


def _in_file(decision: Decision, sample: Sample, copies: dict[bytes, list[Generation]]) -> Iterator[Match]:
    file, whole = sample.file, sample.whole
    assert whole
    relatives = decision.relatives.of(file, whole)
    has_own_log = any(each.name == file.log and each.fingerprint.length for each in relatives)
    for generation in relatives:
        was_written_anew = generation in decision.truncated and is_same_file(file, generation)
        if was_written_anew or not whole.agrees_with(generation.fingerprint):
            continue
        is_suspect = generation in decision.suspects
        if not (
            generation in decision.missing or (is_suspect and _may_take_over(decision, sample, generation))
        ):
            continue
        shared = min(whole.length, generation.fingerprint.length)
        is_anothers = has_own_log and file.place is not Place.LISTED and not is_of_log(generation, file.log)
        if (is_anothers and shared < MAX_HEADER) or not is_related(sample, generation, shared):
            continue
        if generation.original:
            is_proved = whole == generation.fingerprint
        elif whole.length < generation.fingerprint.length and not is_suspect:
            known = [copy.fingerprint for copy in copies.get(generation.stream, ())]
            is_proved = whole in known or is_start_of(sample, generation)
        else:
            is_proved = decision.evidence.holds(sample, generation)
        if is_proved and 0 < shared < whole.length and _is_a_later_one(decision, sample, generation):
            continue
        # A header that it shares with one generation counts for less than being all a copy of another.
        if is_proved and not ((is_suspect or shared < whole.length) and original_of(decision, sample)):
            yield Match(generation, sample, shared)


def _is_a_later_one(decision: Decision, longer: Sample, generation: Generation) -> bool:
    """Whether a file that starts with all of a rotated generation has just the same header.

    That happens once an old rotation is deleted. But a writer may also have added to the generation after its
    rotation, before it was compressed or moved.
    """
    file, last = longer.file, generation.file
    if generation.needs_a_file or not generation.is_small or is_same_file(file, generation):
        return False
    is_named_as_its_archive = file.path != last.path and uncompressed(file.path) == last.path
    is_oldest = decision.samples_by_log[file.log][0] is longer
    return not (is_named_as_its_archive and is_oldest) and _is_only_a_header(decision, generation, longer)


def _is_only_a_header(decision: Decision, generation: Generation, longer: Sample) -> bool:
    """Another of the log's files, with other content than `longer`, starts with all of it too."""
    known, relatives = generation.fingerprint, decision.relatives.of(longer.file)
    others = [each for each in relatives if each.log == generation.log and not each.original]
    if any(each.fingerprint == known for each in others if each is not generation):
        return True
    plain = (decision.located[each] for each in others if each in decision.located and not each.packed)
    return any(
        each and each.whole != longer.whole and decision.evidence.begins(known, each)
        for each in itertools.chain(
            decision.samples_by_log[longer.file.log], map(decision.evidence.sample, plain)
        )
    )


def _may_take_over(decision: Decision, sample: Sample, suspect: Generation) -> bool:
    """The file may be what the suspect's live file held before a truncation."""
    file, last_write = sample.file, suspect.file.modified
    return file.written_since(last_write) and (
        file.place in (Place.ROTATED, Place.LISTED)
        or may_be_copied_between(sample, last_write, decision.located[suspect].modified)
    )


def _move_in(decision: Decision, match: Match) -> None:
    generation, sample, shared, replaced = match
    file, whole, known = sample.file, sample.whole, generation.fingerprint
    assert whole
    logs = generation.log, file.log
    was_truncated = generation in decision.truncated or generation in decision.suspects
    decision.missing.pop(generation, None)
    if decision.suspects.pop(generation, None):  # so its live file holds a new generation
        live = decision.evidence.sample(decision.located[generation])
        assert live
        decision.samples[live.file.inode] = live
    decision.located[generation] = file
    decision.samples.pop(file.inode, None)
    if replaced:
        decision.do(Forget(replaced), *logs)
    is_short = shared < known.length
    lost = generation.unread - max(0, whole.length - generation.cursor.offset)
    may_have_lost = is_short and generation.is_open_ended and not was_truncated
    if (lost > 0 or may_have_lost) and generation.state is not State.LOST:
        decision.do(ReportLoss(generation, max(lost, 0)), *logs)
    is_new_archive = sample.packed and sample.packed != generation.packed
    known = whole if is_short or is_new_archive else generation.fingerprint_in(sample)
    decision.learn_name(generation, file)
    decision.do(Move(generation, file, known, sample.packed), *logs)
    if file.is_history and not generation.packed:
        _send_newer_history(decision, generation, file)


def _send_newer_history(decision: Decision, generation: Generation, file: File) -> None:
    """Its place was not watched when the generation went there, so the later generations there are unread."""
    for sample in decision.samples.values():
        if sample.file.written_since(file.modified) and generation in decision.relatives.of(sample.file):
            decision.samples[sample.file.inode] = replace(sample, file=replace(sample.file, is_history=False))

"""Steps 3 and 4: whether an unexplained file is a copy or a new generation.

The times here, in seconds, limit how long an answer is waited for. None of them lets a byte be skipped.
"""

import os
from collections.abc import Iterable, Iterator

from logferry_plugins.sources.file.actions import Add, Move, Skip, Wait
from logferry_plugins.sources.file.decide.decision import Decision
from logferry_plugins.sources.file.decide.evidence import (
    Unknown,
    could_be_copied_from,
    is_related,
    was_made_just_before_deletion,
)
from logferry_plugins.sources.file.fingerprint import MAX_HEADER, Fingerprint
from logferry_plugins.sources.file.generation import Generation, State
from logferry_plugins.sources.file.names import is_rotation_name, uncompressed, without_stamp
from logferry_plugins.sources.file.order import oldest_first
from logferry_plugins.sources.file.snapshot import SECOND, File, Place, Sample

# A copy or an archive that changed this recently may be part of a rotation that is under way.
STILL_WRITTEN = 0.5
MAX_WAIT_FOR_TRUNCATION = 5.0
MAX_WAIT_FOR_ARCHIVE = MAX_WAIT_FOR_COPY = 2.0
DAMAGED_AFTER = 60.0


def sample_new_files(decision: Decision) -> None:
    samples = {}
    for file in decision.unexplained.values():
        if file.place is Place.NOWHERE and not (file.is_open and file.size):
            continue  # a generation's file that was overwritten
        if not file.size and _may_become_a_copy(decision, file):
            continue
        if (file.is_history or file.place is Place.ELSEWHERE) and not decision.seekers(file):
            if file.is_history:
                decision.do(Skip(file))
            continue
        with decision.examining(file):
            if sample := _finished_sample(decision, file):
                samples[file.inode] = sample
            elif file.is_current and not file.is_history and not decision.evidence.sample(file):
                # It is unreadable. As a generation, it is missed if it goes before that is mended.
                decision.do(Add(file, Fingerprint(), None), *decision.logs_of(file))
            elif file.place is not Place.ELSEWHERE or _is_fresh(decision, file):
                decision.awaited.update(decision.seekers(file))
    in_order = oldest_first(sample.file for sample in samples.values())
    decision.samples = {file.inode: samples[file.inode] for file in in_order}


def _may_become_a_copy(decision: Decision, empty: File) -> bool:
    if empty.place is not Place.LIVE:
        return True
    is_new = _is_fresh(decision, empty, MAX_WAIT_FOR_COPY)
    return is_new and any(is_rotation_name(empty.path, each.name) for each in decision.relatives.of(empty))


def _finished_sample(decision: Decision, file: File) -> Sample | None:
    sample = decision.evidence.sample(file)
    if not (sample and sample.packed):
        return sample
    waited, seekers = _waited_for(decision, file), decision.seekers(file)
    # With the time of a generation that is open or fully read, it is likely that one: the log need not wait.
    can_wait = (each for each in seekers if each in decision.located or not each.needs_a_file)
    is_expected = any(file.has_time_of(each.file) and not each.original for each in can_wait)
    quiet_for = abs(decision.snapshot.now - file.modified / SECOND)
    try:
        # An archive that is still growing would only have to be decompressed again.
        if sample.whole or not (waited and quiet_for < STILL_WRITTEN):
            decision.evidence.sample(file, 0, *(each.fingerprint.length for each in seekers))
            if not sample.is_cut_short or quiet_for > DAMAGED_AFTER:
                return sample
    except Unknown:
        if not is_expected:
            raise
    if waited < MAX_WAIT_FOR_ARCHIVE and not is_expected:
        raise Unknown
    if not sample.whole:
        decision.do(Wait(file.log))
    return None


def explain_new_files(decision: Decision) -> None:
    named = [sample for sample in decision.samples.values() if sample.file.place is not Place.NOWHERE]
    plain = {sample.file.path: sample for sample in named if not sample.packed}
    copied: set[Generation] = set()
    for sample in list(decision.samples.values()):
        file, logs = sample.file, decision.logs_of(sample.file)
        assert sample.whole
        if file.place is Place.NOWHERE and _was_archived(decision, sample, named):
            continue  # while it waited to be explained, so its archive is read in its place
        with decision.examining(file):
            if original := original_of(decision, sample):
                copied.add(original)
                if decision.located[original].place is Place.NOWHERE:
                    decision.learn_name(original, file)
                if file.place is not Place.ELSEWHERE:
                    decision.do(Add(file, sample.whole, sample.packed, original), original.log, *logs)
            elif file.place is Place.ELSEWHERE:
                for seeker in () if sample.whole.length else decision.seekers(file):
                    if not seeker.fingerprint.length and is_related(sample, seeker, 0):
                        decision.learn_name(
                            seeker, file
                        )  # from the archive of an empty file that is still open
            elif file.is_history:
                decision.do(Skip(file), *logs)
            elif (replaced := _replaced_by(decision, sample)) and replaced not in copied:
                known = sample.whole if sample.packed else replaced.fingerprint_in(sample)
                decision.do(Move(replaced, file, known, sample.packed), replaced.log, *logs)
                copied.add(replaced)
            elif _is_being_shredded(decision, sample):
                decision.do(Wait(file.log))
            elif _is_copy_of_new_file(decision, sample, plain):
                decision.do(Wait(file.log))  # at the next scan, it is a copy of a known generation
            elif _may_be_mid_rotation(decision, sample, plain):
                raise Unknown
            else:
                decision.do(Add(file, sample.whole if sample.packed else sample.head, sample.packed), *logs)


def _was_archived(decision: Decision, deleted: Sample, new: Iterable[Sample]) -> bool:
    """It was deleted because it had been compressed: a new or known archive holds just what it did."""
    archives = [(each.file, each.whole) for each in new if each.packed]
    archives += [(each.file, each.fingerprint) for each in decision.located if each.packed]
    return any(
        file.written_since(deleted.file.modified) or was_made_just_before_deletion(file, deleted.file)
        for file, content in archives
        if content == deleted.whole
    )


def original_of(decision: Decision, sample: Sample) -> Generation | None:
    """The generation that the file is proved to be a copy of, and that has a file of its own."""
    file, whole = sample.file, sample.whole
    assert whole
    for generation, size in sorted(_starting_with(decision, sample), key=lambda each: each[1]):
        # A watched name may be another log, which so far has the same lines.
        is_rotation = (
            file.place is not Place.LIVE
            or file.path == uncompressed(decision.located[generation].path)
            or (whole.length >= MAX_HEADER and is_rotation_name(file.path, generation.name))
        )
        if (
            is_rotation
            and is_related(sample, generation, whole.length)
            and could_be_copied_from(sample, generation, decision.located[generation], size)
        ):
            return generation
    return None


def _starting_with(decision: Decision, sample: Sample) -> Iterator[tuple[Generation, int]]:
    """The generations whose file starts with all that this one holds, and the sizes of their content."""
    whole = sample.whole
    for generation in decision.relatives.of(sample.file, whole):
        file = decision.located.get(generation)
        if not (
            whole and whole.length and file and file.inode != sample.file.inode and not generation.original
        ):
            continue
        if whole.agrees_with(generation.fingerprint) and (theirs := decision.evidence.sample(file)):
            content = theirs.whole or generation.fingerprint
            if whole == content or (not theirs.packed and decision.evidence.begins(whole, theirs)):
                yield generation, content.length


def _replaced_by(decision: Decision, sample: Sample) -> Generation | None:
    """rsync and editors write a longer file, and then rename it over the old one."""
    file = sample.file
    for generation in decision.seekers(file):
        if generation.original:  # a copy is never read, so what the file adds to it would be lost
            continue
        old = decision.located.get(generation)
        if not (old and old.is_deleted and old.size and file.modified <= old.changed):
            continue
        is_in_its_place = generation.is_live_in(file) and generation.state is State.LIVE
        if not is_in_its_place and not (file.place is Place.ROTATED and file.log == generation.log):
            continue
        theirs = decision.evidence.sample(old)
        if not theirs or theirs.packed or _was_archived(decision, theirs, decision.samples.values()):
            continue
        if theirs.whole and theirs.whole != sample.whole and decision.evidence.begins(theirs.whole, sample):
            return generation
    return None


def _is_being_shredded(decision: Decision, sample: Sample) -> bool:
    """logrotate's `shred` fills a file with random bytes once its archive is made, and then deletes it."""
    file = sample.file
    if file.place is Place.LIVE or not _is_fresh(decision, file, MAX_WAIT_FOR_TRUNCATION):
        return False
    others = (decision.located.get(each) for each in decision.relatives.of(file))
    return any(
        other and other.path != file.path == uncompressed(other.path) and other.created >= file.created > 0
        for other in others
    )


def _may_be_mid_rotation(decision: Decision, sample: Sample, new: dict[str, Sample]) -> bool:
    """It looks like the fresh copy of a file that is about to be truncated or deleted."""
    file, whole = sample.file, sample.whole
    if not (whole and whole.length) or _waited_for(decision, file) > MAX_WAIT_FOR_TRUNCATION:
        return False
    is_fresh, is_recent = _is_fresh(decision, file), _is_fresh(decision, file, MAX_WAIT_FOR_TRUNCATION)
    for generation, _ in _starting_with(decision, sample) if is_recent else ():
        is_live = decision.located[generation].place is Place.LIVE
        # logrotate syncs its copy before it truncates, which can take seconds.
        if is_live and file.place is Place.LIVE and is_rotation_name(file.path, generation.name):
            return True
        if is_fresh and (is_live or sample.packed):
            return True
    if not is_fresh:
        return False
    originals = [original.file.log for original in _new_logs_starting_with(decision, sample, new)]
    decision.undecided.update(originals)
    return bool(originals)


def _is_copy_of_new_file(decision: Decision, sample: Sample, new: dict[str, Sample]) -> bool:
    """It is the archive of one, or a copy. An earlier generation with the same lines would be older."""
    file = sample.file
    plain = (each for each in new.values() if sample.packed and each.whole == sample.whole)
    if any(each.file.path == uncompressed(file.path) or file.has_time_of(each.file) for each in plain):
        return True
    originals = _new_logs_starting_with(decision, sample, new)
    made = file.modified, file.created
    return any(made > (original.file.modified, original.file.created) for original in originals)


def _new_logs_starting_with(decision: Decision, sample: Sample, new: dict[str, Sample]) -> Iterator[Sample]:
    """The new files that this one is named as a rotation of, and whose start it duplicates."""
    file, whole = sample.file, sample.whole
    folder, name = os.path.split(file.path)
    logs = {file.log, *(os.path.join(folder, log) for log in without_stamp(name))} - {file.path}
    for log in sorted(logs & new.keys()):
        if whole and whole.length and decision.evidence.begins(whole, new[log]):
            yield new[log]


def _is_fresh(decision: Decision, file: File, seconds: float = STILL_WRITTEN) -> bool:
    return abs(decision.snapshot.now - file.changed / SECOND) < seconds


def _waited_for(decision: Decision, file: File) -> float:
    return decision.snapshot.now - decision.snapshot.first_seen.get(file.inode, decision.snapshot.now)

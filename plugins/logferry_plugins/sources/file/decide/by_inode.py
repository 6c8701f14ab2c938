"""Step 1: which generations are still in the file that they were in."""

import os

from msgspec.structs import replace

from logferry_plugins.sources.file.actions import Forget, Miss, Move, Rename
from logferry_plugins.sources.file.decide.decision import Decision
from logferry_plugins.sources.file.decide.evidence import Unknown, is_same_file, may_be_copied_between
from logferry_plugins.sources.file.decide.missing import named_rotations
from logferry_plugins.sources.file.generation import WITH_FILE, Generation, State
from logferry_plugins.sources.file.snapshot import File, Place

# Seconds after which a file that was moved to another watched name is that name's log.
RENAME_AFTER = 5.0


def find_by_inode(decision: Decision) -> None:
    # Those that had a file come first, since the inode of one that lost its file may have been reused.
    for generation in sorted(decision.generations, key=lambda each: each.state not in WITH_FILE):
        file = None if generation.was_truncated else decision.unexplained.pop(generation.file.inode, None)
        try:
            if file is None:
                _miss(decision, generation)
            elif not _keeps(decision, generation, file):
                decision.unexplained[file.inode] = file
        except Unknown:
            assert file
            decision.undecided |= {generation.log, file.log}


def _keeps(decision: Decision, generation: Generation, file: File) -> bool:
    last, had_file = generation.file, generation.state in WITH_FILE
    known, packed = generation.fingerprint, generation.packed
    is_unchanged = (file.size, file.changed) == (last.size, last.changed)
    if had_file and is_unchanged and file.inode not in decision.snapshot.samples:
        _locate(decision, Move(generation, replace(file, created=last.created), known, packed))
        return True
    sample = decision.evidence.sample(file)
    if sample is None and (had_file or file.modified == last.modified):  # it is checked once it is readable
        unchecked = replace(last, path=file.path, name=file.name, log=file.log, place=file.place)
        _locate(decision, Move(generation, unchecked, known, packed))
        return True
    # With no birth time to go by, a closed file's inode may be a stranger's by now.
    is_proof = sample and (sample.file.created or file.is_open or file.place is not Place.ELSEWHERE)
    if not (sample and is_proof and is_same_file(sample.file, generation)):
        _miss(decision, generation)
        return False
    file = sample.file
    is_written = (file.size, file.modified) != (last.size, last.modified)
    stays_live = generation.state is State.LIVE and generation.is_live_in(file) and not packed
    if is_written and generation.state is State.COPY:
        decision.do(Forget(generation), file.log)
        return False
    if is_written and stays_live and not (known.length or generation.cursor.offset):
        _drop_empty(decision, generation, file)
        return False
    if sample.packed != packed or not decision.evidence.holds(sample, generation):
        # An archive that has changed may have grown, so it is identified anew by its content.
        _miss(decision, generation, was_truncated=not sample.packed)
        return False
    if generation.is_guarded or not stays_live:
        known = generation.fingerprint_in(sample)
    move = Move(generation, file, known, packed)
    if is_written and stays_live and generation.is_small:
        decision.located[generation], decision.suspects[generation] = file, move
        if _may_have_rotated_unseen(decision, generation, file):
            decision.search(generation)
    else:
        _locate(decision, move)
    return True


def _may_have_rotated_unseen(decision: Decision, generation: Generation, file: File) -> bool:
    """A write that leaves a file no longer than it was is a sign of truncation. So is a new file nearby."""
    last, snapshot = generation.file, decision.snapshot
    is_new_file_nearby = snapshot.folder_times.get(os.path.dirname(file.path), 0) >= last.modified
    return snapshot.is_first or file.size <= last.size or (generation.has_not_grown and is_new_file_nearby)


def _drop_empty(decision: Decision, generation: Generation, file: File) -> None:
    """An empty file was written to. Only its content can tell what it is, since it may be a copy."""
    if _may_have_rotated_unseen(decision, generation, file):
        decision.search(generation)
        if any(
            _was_rotated_into(decision, generation, file, other)
            for other in named_rotations(decision, generation)
        ):
            return _miss(decision, generation, was_truncated=True)
    decision.do(Forget(generation), generation.log, file.log)


def _was_rotated_into(decision: Decision, empty: Generation, live: File, other: File) -> bool:
    """The other file may be a copy from between two writes to the live one, but not of its content now."""
    sample, current = decision.evidence.sample(other), decision.evidence.sample(live)
    if not (sample and current and may_be_copied_between(sample, empty.file.modified, live.modified)):
        return False
    return bool(sample.packed or not sample.whole or not decision.evidence.begins(sample.whole, current))


def _locate(decision: Decision, move: Move) -> None:
    generation, file = move.generation, move.file
    decision.located[generation] = file
    if file.place is Place.NOWHERE and generation.state in (State.LIVE, State.ROTATED):
        decision.search(generation)  # to learn where the later generations go
        decision.do(move, generation.log)
    elif file != generation.file or generation.state not in WITH_FILE:
        decision.learn_name(generation, file)
        decision.do(move)
    elif generation.is_at_another_name and not generation.needs_reading:
        has_stayed = decision.snapshot.now - generation.since > RENAME_AFTER
        if has_stayed:
            decision.do(Rename(generation))


def _miss(decision: Decision, generation: Generation, *, was_truncated: bool = False) -> None:
    decision.missing[generation] = None
    if was_truncated or generation.was_truncated:
        decision.truncated.add(generation)
    if generation.state in WITH_FILE or (was_truncated and not generation.was_truncated):
        decision.do(Miss(generation, was_truncated))

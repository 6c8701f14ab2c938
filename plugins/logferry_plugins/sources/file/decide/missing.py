"""The generations that have no file: searching for them, and giving them up."""

from collections import Counter

from logferry_plugins.sources.file.actions import Forget, ReportLoss, Suspend, Wait
from logferry_plugins.sources.file.decide.decision import Decision
from logferry_plugins.sources.file.generation import KEPT_FOR, WITH_FILE, Generation, State
from logferry_plugins.sources.file.names import dated_series, is_rotation_name
from logferry_plugins.sources.file.snapshot import File

# A file that is being renamed can escape one scan, so a generation is given up only this many seconds later.
MISSING_FOR = 0.5
# Limits on the generations that are away or lost, and keep their position.
MAX_KEPT = 10_000
MAX_LOST_PER_LOG = 8


def search_for_missing(decision: Decision) -> None:
    logs_with_news = {file.log for file in decision.unexplained.values()}
    for generation in decision.missing:
        may_be_back = decision.snapshot.is_first or generation.log in logs_with_news
        if generation.state is not State.LOST and (generation.state is not State.AWAY or may_be_back):
            # Only an archive that was read to its end cannot have more to give.
            decision.search(generation, thorough=not generation.packed or generation.unread > 0)


def give_up_missing(decision: Decision) -> None:
    snapshot, kept = decision.snapshot, []
    for generation in decision.missing:
        state, log = generation.state, generation.log
        is_within_reach = snapshot.searched.get(generation.stream)
        if state is State.LOST or (state is State.AWAY and not is_within_reach):
            kept.append(generation)
        elif state in WITH_FILE or (
            state is State.MISSING and abs(snapshot.now - generation.since) < MISSING_FOR
        ):
            decision.do(Wait(log))
        elif generation in decision.awaited:
            decision.do(Suspend(generation, State.AWAITED), log)
        elif not is_within_reach:
            decision.do(Suspend(generation, State.AWAY), log)
        elif generation.unread or (generation.is_open_ended and not _had_no_writer(decision, generation)):
            lookalike = min(
                named_rotations(decision, generation), key=lambda file: file.modified, default=None
            )
            decision.do(ReportLoss(generation, generation.unread, lookalike.path if lookalike else None), log)
            decision.do(Suspend(generation, State.LOST), log)
        else:
            decision.do(Forget(generation), log)
    lost: Counter[str] = Counter()
    for number, generation in enumerate(sorted(kept, key=lambda each: -each.since)):
        if generation.state is State.LOST:
            lost[generation.log] += 1
        if (
            snapshot.now - generation.since > KEPT_FOR
            or number >= MAX_KEPT
            or lost[generation.log] > MAX_LOST_PER_LOG
        ):
            if generation.state is State.AWAY and generation.unread:
                decision.do(ReportLoss(generation, generation.unread), generation.log)
            decision.do(Forget(generation), generation.log)


def _had_no_writer(decision: Decision, generation: Generation) -> bool:
    """It was last seen as a live file, but there is no reason to think that it was written to since."""
    if (
        not generation.fingerprint.length and generation.was_truncated
    ):  # its lookalike was another's after all
        return not named_rotations(decision, generation)
    if not generation.fingerprint.length:  # a copy that had just been begun
        return generation.name != generation.log or bool(decision.pattern_index.find(generation.name))
    # app-2026-03-01.log, if its writer was seen to go on to a later day's file.
    series = dated_series(generation.name)
    later = (each for each in decision.located if series and each.began > generation.file.modified)
    return any(each.since < generation.since and dated_series(each.name) == series for each in later)


def named_rotations(decision: Decision, generation: Generation) -> list[File]:
    """Files that a search found, and that have the name and the time of a rotation of the generation."""
    return [
        file
        for file in decision.found_elsewhere.get(generation.log, ())
        if file.size
        and file.written_since(generation.file.modified)
        and is_rotation_name(file.path, file.name)
    ]

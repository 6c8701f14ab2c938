"""Decides which file holds which generation: a pure function from what is known and a snapshot to actions.

Each file holds one generation, and each generation is read from one file. A file is the first of these that
can be proved. The last needs no proof, and at worst sends lines again.

1. The file that a generation was in (`by_inode`).
2. The new file of a generation that has lost its own (`by_content`).
3. A copy of a generation that still has its file (`new_files`).
4. A new generation (`new_files`).

The generations that are left without a file are awaited, forgotten or reported as lost (`missing`).
"""

from collections.abc import Iterable, Mapping

from logferry_plugins.sources.file.actions import Action, Learn
from logferry_plugins.sources.file.decide.by_content import find_by_content
from logferry_plugins.sources.file.decide.by_inode import find_by_inode
from logferry_plugins.sources.file.decide.decision import Decision
from logferry_plugins.sources.file.decide.missing import give_up_missing, search_for_missing
from logferry_plugins.sources.file.decide.new_files import explain_new_files, sample_new_files
from logferry_plugins.sources.file.generation import Generation
from logferry_plugins.sources.file.snapshot import Snapshot


def decide(
    generations: Iterable[Generation], patterns: Mapping[str, Learn], snapshot: Snapshot
) -> list[Action]:
    """If there are requests among the actions, answer those that take no time, and call it again."""
    decision = Decision(generations, patterns, snapshot)
    find_by_inode(decision)
    search_for_missing(decision)
    sample_new_files(decision)
    find_by_content(decision)
    explain_new_files(decision)
    give_up_missing(decision)
    return decision.actions()

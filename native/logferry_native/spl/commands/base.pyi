from typing import final

from typing_extensions import disjoint_base

from logferry_native.events.batch import Batch
from logferry_native.spl.nodes import ExprNode

@disjoint_base
class Command:
    """One command of a program. It belongs to one thread at a time."""

    def run(self, batch: Batch) -> tuple[Batch, dict[int, str], int]:
        """Return the output, the reason for each failed event by its event number, and how often a regex hit
        its limit.
        """

@final
class Where(Command):
    def __new__(cls, condition: ExprNode) -> Where: ...

@final
class Extend(Command):
    def __new__(cls, assignments: list[tuple[str, ExprNode]], *, alone: bool = False) -> Extend:
        """With `alone`, the results have only the new fields, which is quicker."""

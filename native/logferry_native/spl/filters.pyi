from collections.abc import Iterable
from typing import final

from logferry_native.events.batch import Batch
from logferry_native.spl.nodes import ExprNode

@final
class Undecided:
    """The events of one numbered batch for which a condition was neither true nor false."""

    def start(self, events: int) -> None: ...
    def count_dropped(self, outputs: Iterable[Batch], failed: Iterable[int]) -> int:
        """Count those that are in no output, and whose numbers are not in `failed`."""

@final
class Condition(ExprNode):
    def __new__(cls, condition: ExprNode, undecided: Undecided) -> Condition: ...

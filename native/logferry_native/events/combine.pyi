from collections.abc import Iterable
from typing import final

from logferry_native.events.batch import Batch

def concat(batches: Iterable[Batch]) -> Batch:
    """Join the batches end to end, and renumber the events' positions."""

def merge(batches: Iterable[Batch]) -> Batch:
    """Interleave the batches' events by position. On a tie, the earlier batch's event comes first."""

def cut(batch: Batch, count: int) -> list[Batch]:
    """At most `count` slices of about equal length, each with later positions than the one before.

    Events that share a position stay together, and a batch that is out of order stays whole.
    """

def keeps_order(made: Batch, given: Batch) -> bool:
    """Whether the positions in `made` never fall, and lie between the first and the last in `given`."""

@final
class BatchBuilder:
    """Like `concat`, but it copies the events as they come, and so keeps no other batch's memory alive."""

    def add(self, batch: Batch) -> int:
        """Returns how many more bytes of memory the builder now takes."""

    def finish(self) -> Batch:
        """Return the events, and leave the builder empty."""

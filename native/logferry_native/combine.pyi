from collections.abc import Iterable

from logferry_native.batch import Batch

def concat(batches: Iterable[Batch]) -> Batch:
    """One after another, with positions counted anew."""

def merge(batches: Iterable[Batch]) -> Batch:
    """Interleaved by position. On a tie, the earlier batch's event comes first."""

def branch(batch: Batch, way: int) -> Batch:
    """The same events, with ids that differ for each `way`."""

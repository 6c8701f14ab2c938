from collections.abc import Iterable

from logferry_native.events.batch import Batch

def concat(batches: Iterable[Batch]) -> Batch:
    """One after another, with positions counted anew."""

def merge(batches: Iterable[Batch]) -> Batch:
    """Interleaved by position. On a tie, the earlier batch's event comes first."""

def branch(batch: Batch, way: int) -> Batch:
    """The same events, with ids that differ for each `way`."""

def number_turns(batch: Batch, mark: int = -1) -> Batch:
    """Mark each event with its index, or with `mark`. What kernels make of the event keeps the mark."""

def turns(batch: Batch) -> list[int]: ...
def count_turns(batches: Iterable[Batch], limit: int) -> int:
    """How many different marks below `limit` the batches hold."""

def with_input_port(batch: Batch, port: int) -> Batch:
    """The same events, tagged with the port that they came by. This erases their event numbers."""

def input_ports(batch: Batch) -> list[int]:
    """The port that `with_input_port` gave each event."""

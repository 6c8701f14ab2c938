from collections.abc import Iterable

from logferry_native.events.batch import Batch

def branch(batch: Batch, way: int) -> Batch:
    """The same events, with ids that differ for each `way`."""

def number_events(batch: Batch) -> Batch:
    """Number each event with its index. Events that kernels make from it keep the number."""

def event_numbers(batch: Batch) -> list[int]:
    """The number that `number_events` gave each event, or the event that it was made from."""

def count_event_numbers(batches: Iterable[Batch], limit: int) -> int:
    """How many distinct event numbers below `limit` the batches hold."""

def with_input_port(batch: Batch, port: int) -> Batch:
    """The same events, tagged with the port that they came by. This erases their event numbers."""

def input_ports(batch: Batch) -> list[int]:
    """The port that `with_input_port` gave each event."""

"""The slow twin of events/dicts.pyx: each event is converted alone, so nothing is reused."""

from types import MappingProxyType

from logferry import Batch, concat


def dicts(batch):
    return [batch[index] for index in range(len(batch))]


def batch_of(events):
    """A mapping that is not a dict takes the general path."""
    return concat([Batch([MappingProxyType(event)]) for event in events])


def map_events(batch, function, on_error=None):
    made = []
    for index, event in enumerate(dicts(batch)):
        try:
            result = function(event)
            made.append(batch_of([result] if isinstance(result, dict) else result or []))
        except Exception as error:
            if on_error is None:
                raise
            on_error(index, error)
    return concat(made)

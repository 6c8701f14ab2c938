from logferry_native.events.batch import Batch

def restore_times(events: Batch, inputs: Batch) -> tuple[Batch, int]:
    """Where `timestamp` has become something other than a time, move it to `timestamp_extracted`.

    The event gets back the time of the input with its event number, or else the time at which it was read.
    Returns the events, and how many were changed.
    """

def is_instant(text: str) -> bool:
    """Whether `restore_times` would leave this text in `timestamp`."""

from logferry_native.events.batch import Batch

def compact(batch: Batch) -> Batch:
    """The same events, in memory of their own."""

from logferry_native.events.batch import Batch

def pack(batch: Batch) -> bytes: ...
def unpack(data: bytes) -> Batch:
    """Raises ValueError if the structure is broken. Values are trusted: verify a checksum first."""

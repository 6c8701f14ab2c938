from collections.abc import Iterable

from logferry_native.events.batch import Batch

def bulk_body(batch: Batch, action: bytes, renamings: dict[str, str], reserved: Iterable[str] = ()) -> bytes:
    """`action` is an action line up to the id's opening quote. Maps and lists are not renamed."""

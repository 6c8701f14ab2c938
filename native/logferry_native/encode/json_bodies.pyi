from logferry_native.events.batch import Batch

def hec_body(batch: Batch, members: bytes) -> bytes:
    """`members` go into each envelope: JSON, with a comma before each."""

def bulk_body(batch: Batch, action: bytes, renamings: dict[str, str]) -> bytes:
    """`action` is an action line up to the id's opening quote. Only text fields are renamed."""

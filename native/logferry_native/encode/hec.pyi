from logferry_native.events.batch import Batch

def hec_body(batch: Batch, members: bytes) -> bytes:
    """Wrap each event in an HEC envelope.

    `members` is JSON to add to each envelope, with a comma before each member.
    """

from collections.abc import Mapping

from logferry_native.events.batch import Batch

def parse_hec(
    body: bytes, defaults: Mapping[str, str], limit: int, *, is_raw: bool = False
) -> tuple[Batch, int]:
    """Read up to `limit` envelopes of a HEC request: JSON objects in a row, or one array of them.

    Returns the events before the first bad envelope, and HEC's code for its fault, or 0. With `is_raw`, each
    line is an event instead.
    """

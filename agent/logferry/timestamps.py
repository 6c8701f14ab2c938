"""The spelling of `timestamp`."""

import time


def format_timestamp(nanoseconds: int) -> str:
    """RFC 3339 in UTC, to the millisecond, of a time since the epoch."""
    seconds, millis = divmod(nanoseconds // 1_000_000, 1000)
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(seconds))}.{millis:03}Z"

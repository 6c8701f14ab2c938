"""The spelling of `timestamp`."""

import functools
import time


def format_timestamp(nanoseconds: int) -> str:
    """RFC 3339 in UTC, to the millisecond, of a time since the epoch."""
    seconds, millis = divmod(nanoseconds // 1_000_000, 1000)
    return f"{_format_seconds(seconds)}.{millis:03}Z"


@functools.lru_cache(1)
def _format_seconds(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))

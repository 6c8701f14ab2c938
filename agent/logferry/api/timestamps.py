"""Formats the `timestamp` field."""

import functools
import time


def format_timestamp(nanoseconds: int) -> str:
    """Format nanoseconds since the epoch as RFC 3339 in UTC, to the millisecond."""
    seconds, millis = divmod(nanoseconds // 1_000_000, 1000)
    return f"{_format_seconds(seconds)}.{millis:03}Z"


@functools.lru_cache(1)
def _format_seconds(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))

"""Formats and reads the `timestamp` field."""

import functools
import re
import time
from datetime import datetime

_RFC_3339 = re.compile(r"(\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d)(?:\.(\d+))?(?:[Zz]|([+-]\d\d:\d\d))")


def format_timestamp(nanoseconds: int) -> str:
    """Format nanoseconds since the epoch as RFC 3339 in UTC, to the millisecond."""
    seconds, millis = divmod(nanoseconds // 1_000_000, 1000)
    return f"{_format_seconds(seconds)}.{millis:03}Z"


def parse_timestamp(text: str) -> int:
    """Return an RFC 3339 time as nanoseconds since the epoch. Raises ValueError."""
    if not (parts := _RFC_3339.fullmatch(text)):
        raise ValueError("this is not an RFC 3339 time, like 2024-05-01T12:00:00Z")
    seconds = int(datetime.fromisoformat(parts[1] + (parts[3] or "+00:00")).timestamp())
    return seconds * 10**9 + int((parts[2] or "")[:9].ljust(9, "0"))


@functools.lru_cache(1)
def _format_seconds(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))

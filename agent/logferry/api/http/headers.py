"""What an HTTP header that we send may hold."""

import re
from collections.abc import Iterable

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
HEADER_VALUE = re.compile(r"[\t -~]*")


def check_headers(headers: Iterable[tuple[str, str]]) -> None:
    """Raises ValueError. Nothing escapes a line break, so one in a value would start another header."""
    for name, value in headers:
        if not (HEADER_NAME.fullmatch(name) and HEADER_VALUE.fullmatch(value)):
            raise ValueError(f"cannot send the header {name!r}: it takes printable ASCII, on one line")

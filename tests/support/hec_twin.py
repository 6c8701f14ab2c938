"""The slow twin of the times and the raw lines of `parse_hec`."""

import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

import logferry


def raw_events(body: bytes, defaults: Mapping[str, str]) -> Iterator[logferry.Event]:
    names = {"sourcetype": "source_type", "source": "source", "host": "host"}
    shared: logferry.Event = {field: defaults[name] for name, field in names.items() if name in defaults}
    shared["timestamp"] = timestamp(defaults.get("time"))
    shared["attributes"] = {"index": defaults["index"]} if "index" in defaults else {}
    for line in re.finditer(r"[^\r\n]+", body.decode("utf-8-sig", "replace")):
        yield {"body": line[0], **shared}


def timestamp(epoch: str | bytes | None) -> str:
    """The time that a client gave, in the unit that its size implies, or else the present."""
    with suppress(ValueError):
        for per_second in (1, 10**3, 10**6, 10**9):
            if epoch and 0 <= float(epoch) < 1e11 * per_second:
                return logferry.format_timestamp(round(float(epoch) / per_second * 1000) * 1_000_000)
    return logferry.format_timestamp(time.time_ns())

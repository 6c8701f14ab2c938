"""Converts events to Kafka records."""

import base64
import json
import re
from contextlib import suppress
from itertools import repeat
from typing import Literal

import logferry

RECORD_FIELDS = frozenset(("value", "key", "headers", "timestamp", "topic"))
# Together, these say where a record was consumed. A copy gets its own.
POSITION_FIELDS = frozenset(("topic", "partition", "offset"))
RECORD_OVERHEAD = 10

Format = Literal["auto", "raw", "json"]
Headers = list[tuple[str, str | bytes | None]]
# The value, key, headers and time in ms, where 0 means now. A NamedTuple costs many times as much to make.
Record = tuple[bytes | None, bytes | None, Headers | None, int]


def size_of(record: Record) -> int:
    value, key, headers, _ = record
    size = RECORD_OVERHEAD + len(value or b"") + len(key or b"")
    return size + sum(len(name) + len(text or "") for name, text in headers) if headers else size


def records_of(batch: logferry.Batch, format: Format, template: str) -> list[Record]:
    """Return a record for each event. `template` is the text, with placeholders, that gave the topic."""
    keys, names = batch.texts("key"), set(batch.field_names())
    if "value" not in names and not names >= POSITION_FIELDS:
        return list(zip(batch.to_ndjson().split(b"\n"), keys, repeat(None), repeat(0)))
    # A field that is a placeholder of the topic lives on in the topic's name.
    kept = RECORD_FIELDS.union(re.findall(r"\{(\w+)\}", template))
    kept_if_consumed = kept | POSITION_FIELDS
    records: list[Record] = []
    lines: list[bytes] = []
    for index, (event, value, key) in enumerate(zip(batch, batch.texts("value"), keys, strict=True)):
        headers, millis = _headers(event.get("headers")), _millis(event.get("timestamp"))
        was_consumed = event.keys() >= POSITION_FIELDS
        fits = event.keys() <= (kept_if_consumed if was_consumed else kept)
        is_lossless = fits and headers is not None and millis is not None
        is_raw = "value" in event and (is_lossless if format == "auto" else format == "raw")
        if not is_raw:
            lines = lines or batch.to_ndjson().split(b"\n")
            value = lines[index]
        # Other events get the time of sending, since Kafka's retention would soon delete an old log.
        records.append(
            (value, key, headers, millis or 0) if is_raw or was_consumed else (value, key, None, 0)
        )
    return records


def _headers(field: object) -> Headers | None:
    """Return the headers that a field holds, or None if it is no map. A list repeats its header."""
    if not isinstance(field, dict):
        return [] if field is None else None
    return [
        (name, _header_value(value))
        for name, values in field.items()
        for value in (values if isinstance(values, list) and values else [values])
    ]


def _millis(field: object) -> int | None:
    """Return a record's time, 0 if the event has none, or None if Kafka cannot hold it."""
    if field is None:
        return 0
    try:
        millis = logferry.parse_timestamp(str(field)) // 1_000_000
    except ValueError:
        return None
    return millis if millis >= 0 else None


def _header_value(value: object) -> str | bytes | None:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, dict) and value.keys() == {"base64"}:
        with suppress(ValueError, TypeError):
            return base64.b64decode(value["base64"], validate=True)
    return json.dumps(value)

"""Parses the body of an HTTP Event Collector (HEC) request into events."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import logferry

FIELDS = ("body", "source_type", "source", "host", "timestamp", "attributes")
MAX_EVENTS = 100_000
_SPACE = re.compile(r"\s*")
# This decoder only finds where each object ends, so it skips converting numbers.
_find_end = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode


class HecResponse(Exception):
    """A HEC response: an HTTP status and a JSON body. Errors are raised; a success is only sent."""

    def __init__(self, status: int, code: int, text: str, number: int | None = None) -> None:
        self.status = status
        self.body = {"text": text, "code": code} | (
            {} if number is None else {"invalid-event-number": number}
        )


def raw_events(body: bytes, defaults: Mapping[str, str]) -> Iterator[logferry.Event]:
    for line in re.finditer(r"[^\r\n]+", body.decode("utf-8-sig", "replace")):
        yield _event({"event": line[0]}, defaults)


def json_events(body: bytes, defaults: Mapping[str, str]) -> Iterator[logferry.Event]:
    """Yield events until a bad one raises HecResponse. As in Splunk, the earlier ones are still accepted."""
    texts, is_complete = _split_objects(body.decode("utf-8-sig", "replace"))
    parsed, invalid = logferry.kernels.parse_json(
        logferry.Batch({"": text} for text in texts), "", keep_source=False
    )
    valid_count = invalid.positions()[0] if invalid else len(texts)
    for number, envelope in enumerate(parsed[:valid_count]):
        if envelope.get("event") is None:
            raise HecResponse(400, 12, "Event field is required", number)
        if envelope["event"] == "":
            raise HecResponse(400, 13, "Event field cannot be blank", number)
        if not isinstance(envelope.get("fields") or {}, dict):
            raise HecResponse(400, 15, "Error in handling indexed fields", number)
        yield _event(envelope, defaults)
    if invalid or not is_complete:
        raise HecResponse(400, 6, "Invalid data format", valid_count)


def _split_objects(text: str) -> tuple[list[str], bool]:
    """Split concatenated JSON objects, or one array of them. Also return whether all the text was used."""
    text = text.strip()
    in_array = text.startswith("[") and text.endswith("]")
    between = re.compile(r"\s*,?\s*") if in_array else _SPACE
    text, objects, at = text[1:-1].strip() if in_array else text, list[str](), 0
    with suppress(ValueError, RecursionError):
        while at < len(text) and len(objects) <= MAX_EVENTS:
            end = _find_end(text, at)[1]
            objects.append(text[at:end])
            gap = between.match(text, end)
            at = gap.end() if gap else end
    return objects, at == len(text)


def _event(envelope: Mapping[str, Any], defaults: Mapping[str, str]) -> logferry.Event:
    given = {**defaults, **{name: value for name, value in envelope.items() if value is not None}}
    nanoseconds = time.time_ns()
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        if 0 <= float(given["time"]) < 2**37:
            nanoseconds = round(float(given["time"]) * 1000) * 1_000_000
    event = {
        "body": envelope["event"],
        "source_type": given.get("sourcetype"),
        "source": given.get("source"),
        "host": given.get("host"),
        "timestamp": logferry.format_timestamp(nanoseconds),
        "attributes": (envelope.get("fields") or {})
        | ({"index": given["index"]} if "index" in given else {}),
    }
    return {name: value for name, value in event.items() if value is not None}

"""Turns the log records of an OTLP request, in either encoding, into events."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import logferry

ORIGIN_FIELDS = {
    "host.name": "host",
    "k8s.namespace.name": "namespace",
    "k8s.pod.name": "pod",
    "k8s.container.name": "container",
}
# By severity number. Each name has four.
SEVERITIES = dict(
    enumerate((n for n in ("trace", "debug", "info", "warn", "error", "fatal") for _ in range(4)), 1)
)


class Encoding(NamedTuple):
    """Both encodings decode to objects with the attributes of OTLP's messages. Only their leaves differ."""

    decode: Callable[[bytes], Any]
    """From a body to an ExportLogsServiceRequest. Raises ValueError."""
    text: Callable[[Any], str]
    hex_id: Callable[[Any], str]
    value: Callable[[Any], object]
    """From an AnyValue to plain data."""
    attributes: Callable[[Iterable[Any]], dict[str, Any]]


def events_of(body: bytes, encoding: Encoding) -> logferry.Batch:
    return logferry.Batch(_events(encoding.decode(body), encoding))


def json_number(number: float) -> float | str:
    """JSON has no numbers for these three, so they get the names that protobuf's JSON gives them."""
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def _events(request: Any, encoding: Encoding) -> Iterator[logferry.Event]:
    now = time.time_ns()
    for resource_logs in request.resource_logs:
        resource = _resource_fields(resource_logs.resource, encoding)
        for scope_logs in resource_logs.scope_logs:
            shared = resource | _scope_fields(scope_logs.scope, encoding)
            for record in scope_logs.log_records:
                yield _event(record, shared, now, encoding)


def _resource_fields(resource: Any, encoding: Encoding) -> logferry.Event:
    attributes = encoding.attributes(resource.attributes) if resource else {}
    fields = {field: attributes.pop(name) for name, field in ORIGIN_FIELDS.items() if name in attributes}
    return fields | {"resource": attributes} if attributes else fields


def _scope_fields(scope: Any, encoding: Encoding) -> logferry.Event:
    if not scope:
        return {}
    parts = {
        "name": encoding.text(scope.name),
        "version": encoding.text(scope.version),
        "attributes": encoding.attributes(scope.attributes),
    }
    given = {name: part for name, part in parts.items() if part}
    return {"scope": given} if given else {}


def _event(record: Any, shared: logferry.Event, now: int, encoding: Encoding) -> logferry.Event:
    attributes = encoding.attributes(record.attributes)
    event: logferry.Event = {
        "timestamp": _timestamp(record.time_unix_nano or record.observed_time_unix_nano or now)
    }
    if (body := encoding.value(record.body)) is not None:
        event["message"] = body
    severity = encoding.text(record.severity_text) or SEVERITIES.get(record.severity_number)
    # A shipper takes the severity from a field, which it also sends as an attribute.
    if not (severity and severity in (attributes.get("level"), attributes.get("severity"))):
        if severity:
            event["severity"] = severity
        if record.severity_number:
            event["severity_number"] = record.severity_number
    if record.trace_id:
        event["trace_id"] = encoding.hex_id(record.trace_id)
    if record.span_id:
        event["span_id"] = encoding.hex_id(record.span_id)
    if record.flags:
        event["trace_flags"] = record.flags
    if record.event_name:
        event["event_name"] = encoding.text(record.event_name)
    event |= shared
    for name, value in attributes.items():
        while repr(event.setdefault(name, value)) != repr(value):
            name += "_extracted"
    return event


def _timestamp(nanoseconds: int) -> str:
    """RFC 3339 with 3, 6 or 9 decimals."""
    text, rest = logferry.format_timestamp(nanoseconds), nanoseconds % 1_000_000
    return f"{text[:-1]}{f'{rest:06}'.removesuffix('000')}Z" if rest else text

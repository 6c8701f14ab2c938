"""OTLP's JSON encoding. It is protobuf's, but with ids in hex. Any member may be null or absent."""

import base64
import json
from collections.abc import Iterable
from typing import Annotated, Any

import msgspec

from support.otlp_twin.events import SEVERITIES, Encoding, json_number

_Nanoseconds = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
# The specification asks for numbers, but protobuf's own printers write names unless they are told not to.
_SEVERITY_NUMBERS = {
    f"SEVERITY_NUMBER_{name.upper()}{(number - 1) % 4 + 1}".removesuffix("1"): number
    for number, name in SEVERITIES.items()
}


class _Message(msgspec.Struct, rename="camel", gc=False):
    pass


class _AnyValue(_Message):
    string_value: str | None = None
    bool_value: bool | None = None
    int_value: int | None = None
    double_value: float | None = None
    bytes_value: str | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Map | None" = None


class _KeyValue(_Message):
    key: str = ""
    value: _AnyValue | None = None


class _Array(_Message):
    values: tuple[_AnyValue | None, ...] = ()


class _Map(_Message):
    values: tuple[_KeyValue, ...] = ()


class _Record(_Message):
    time_unix_nano: _Nanoseconds = 0
    observed_time_unix_nano: _Nanoseconds = 0
    severity_number: int | str = 0
    severity_text: str = ""
    body: _AnyValue | None = None
    attributes: tuple[_KeyValue, ...] = ()
    flags: int = 0
    trace_id: str = ""
    span_id: str = ""
    event_name: str = ""

    def __post_init__(self) -> None:
        if isinstance(self.severity_number, str):
            self.severity_number = _SEVERITY_NUMBERS.get(self.severity_number, 0)


class _Resource(_Message):
    attributes: tuple[_KeyValue, ...] = ()


class _Scope(_Resource):
    name: str = ""
    version: str = ""


class _ScopeLogs(_Message):
    scope: _Scope | None = None
    log_records: tuple[_Record, ...] = ()


class _ResourceLogs(_Message):
    resource: _Resource | None = None
    scope_logs: tuple[_ScopeLogs, ...] = ()


class _Request(_Message):
    resource_logs: tuple[_ResourceLogs, ...] = ()


def _decode(body: bytes) -> _Request:
    def without_nulls(members: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in members.items() if value is not None}

    # Unlike msgspec's parser, this one takes the half surrogate pair that cutting text can leave.
    document = json.loads(body.decode("utf-8-sig", "replace"), object_hook=without_nulls)
    try:
        request = msgspec.convert(document, _Request, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
    if document and "resourceLogs" not in document:  # or a 200 would hide that nothing was read
        raise ValueError("the body has no resourceLogs")
    return request


def _value(value: _AnyValue | None) -> object:
    if value is None:
        return None
    if value.string_value is not None:
        return value.string_value
    if value.double_value is not None:
        return json_number(value.double_value)
    if value.bytes_value is not None:  # in either alphabet, with or without padding
        return base64.urlsafe_b64decode(value.bytes_value + "==")
    if value.array_value is not None:
        return [_value(each) for each in value.array_value.values]
    if value.kvlist_value is not None:
        return _attributes(value.kvlist_value.values)
    return value.bool_value if value.int_value is None else value.int_value


def _attributes(pairs: Iterable[_KeyValue]) -> dict[str, Any]:
    return {pair.key: _value(pair.value) for pair in pairs}


JSON = Encoding(_decode, str, str.lower, _value, _attributes)

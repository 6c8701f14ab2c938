import json

import pytest
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest

from logferry_native.parse.otlp.records import parse_otlp
from support import otlp_twin

NAMES = ["", "a", 'é"', "level", "severity", "message", "message_extracted", "host", "host.name", "scope"]
texts = st.sampled_from(["", "info", "INFO", "~"]) | st.text(max_size=20)
integers = st.integers(-(2**63), 2**63 - 1)


def message(required=None, **members):
    return st.fixed_dictionaries(required or {}, optional=members)


def pairs(values):
    names = st.sampled_from([*NAMES, "k8s.pod.name", "~"])
    return st.lists(message({"key": names}, value=values), max_size=5)


values = st.recursive(
    message(stringValue=texts)
    | message(boolValue=st.booleans())
    | message(intValue=integers | integers.map(str))
    | message(doubleValue=st.floats(allow_nan=False, allow_infinity=False) | st.just("-Infinity"))
    | message(bytesValue=st.sampled_from(["", "/+8=", "_-8"])),
    lambda inner: (
        message(arrayValue=message(values=st.lists(inner, max_size=3)))
        | message(kvlistValue=message(values=pairs(inner)))
    ),
    max_leaves=4,
)
records = message(
    {"observedTimeUnixNano": st.integers(1, 2**63 - 1).map(str)},
    timeUnixNano=st.integers(0, 2**63 - 1) | st.none(),
    severityNumber=st.integers(-1, 26) | st.sampled_from(["SEVERITY_NUMBER_INFO", "SEVERITY_NUMBER_FATAL4"]),
    severityText=texts,
    body=values,
    attributes=pairs(values),
    droppedAttributesCount=st.just(1),
    flags=st.integers(0, 2**32 - 1),
    traceId=st.sampled_from(["", "5B8EFFF7"]),
    spanId=st.just("eee19b7e"),
    eventName=texts,
)
scopes = message(name=texts, version=texts, attributes=pairs(values))
scope_logs = message({"logRecords": st.lists(records, min_size=1, max_size=2)}, scope=scopes, schemaUrl=texts)
resource_logs = message(
    {"scopeLogs": st.lists(scope_logs, min_size=1, max_size=2)}, resource=message(attributes=pairs(values))
)
requests = message({"resourceLogs": st.lists(resource_logs, min_size=1, max_size=2)})


def parse(body, is_json=False):
    return parse_otlp(body, 1000, 1 << 20, is_json=is_json)


def with_record(members):
    return b'{"resourceLogs":[{"scopeLogs":[{"logRecords":[{"timeUnixNano":1,%s}]}]}]}' % members.encode()


def sized(tag, data):
    return bytes([tag, len(data) & 0x7F | 0x80, len(data) >> 7]) + data


@given(requests, st.sampled_from([None, 1]), st.booleans())
def test_it_agrees_with_its_twin(request, indent, is_ascii):
    text = json.dumps(request, indent=indent, ensure_ascii=is_ascii).encode().replace(b"~", b"\xff")
    assert parse(text, True).to_ndjson() == otlp_twin.events_of(text, is_json=True).to_ndjson()
    binary = json_format.ParseDict(request, ExportLogsServiceRequest()).SerializeToString()
    binary = binary.replace(b"\x0a\x01~", b"\x0a\x01\xff")
    assert parse(binary).to_ndjson() == otlp_twin.events_of(binary).to_ndjson()
    for body, is_json in ((text, True), (binary, False)):
        with pytest.raises(ValueError, match="not an ExportLogsServiceRequest"):
            parse(body[:-1], is_json)


@pytest.mark.parametrize(
    "value",
    [
        '{"intValue":18446744073709551615}',
        '{"intValue":1e3}',
        '{"intValue":"-0"}',
        '{"doubleValue":1}',
        '{"doubleValue":"1.50"}',
        '{"doubleValue":NaN}',
        '{"boolValue":"true"}',
        '{"string\\u0056alue":"a","new":[{"a":1}],"intValue":null}',
        '{"arrayValue":{"values":[null]}}',
        '{"stringValue":"a","boolValue":false,"intValue":0,"doubleValue":0,"arrayValue":{}}',
        '{"intValue":7,"boolValue":false}',
        '{"bytesValue":"YWJj\\nZA==\\n"}',
    ],
)
def test_other_spellings_in_json(value):
    body = b"\xef\xbb\xbf" + with_record(f'"body":{value}')
    assert parse(body, True).to_ndjson() == otlp_twin.events_of(body, is_json=True).to_ndjson()


@pytest.mark.parametrize(
    ("members", "error"),
    [
        ('"body":"a"', "body is not an object"),
        ('"attributes":{}', "attributes is not an array"),
        ('"attributes":[1]', "attributes is not an array of objects"),
        ('"severityText":1', "severityText is not a string"),
        ('"body":{"intValue":1.5}', "intValue is not an integer"),
        ('"body":{"intValue":""}', "intValue is not a number"),
        ('"body":{"intValue":"-"}', "intValue is not a number"),
        ('"body":{"boolValue":2}', "boolValue is not true or false"),
        ('"body":{"bytesValue":"é"}', "bytesValue is not base64"),
        ('"body":{"bytesValue":"{a: b}"}', "bytesValue is not base64"),
        ('"body":{"bytesValue":"YQ==YQ=="}', "bytesValue is not base64"),
        ('"observedTimeUnixNano":-1', "observedTimeUnixNano is not from 0 to"),
        ('"flags":4294967296', "flags is not from 0 to"),
        ('"flags":1,', "at byte 74"),
    ],
)
def test_a_mistake_in_json_is_named(members, error):
    with pytest.raises(ValueError, match=error):
        parse(with_record(members), True)


@pytest.mark.parametrize(
    ("name", "other"),
    [
        ("resourceLogs", "resource_logs"),
        ("scopeLogs", "scope_logs"),
        ("scopeLogs", "instrumentationLibraryLogs"),
        ("logRecords", "log_records"),
    ],
)
def test_records_under_another_name_are_refused(name, other):
    body = with_record('"body":{"stringValue":"a"}')
    for renamed in (f'"{other}"', f'"{name}":[],"{other}"'):
        with pytest.raises(ValueError, match=f"has no {name}, but has '{other}'"):
            parse(body.replace(f'"{name}"'.encode(), renamed.encode()), True)
    assert len(parse(body.replace(f'"{name}"'.encode(), f'"{other}":[],"{name}"'.encode()), True)) == 1


def test_a_scope_may_have_no_records():
    assert not parse(b'{"resourceLogs":[{"scopeLogs":[{"scope":{},"schemaUrl":"a"}]},{"new":[ ]}]}', True)


def test_a_severity_number_may_be_a_string():
    assert parse(with_record('"severityNumber":"17"'), True).values("severity_number") == [17]


def test_an_integer_with_an_exponent_keeps_its_digits():
    body = with_record('"timeUnixNano":1.772359200123e18,"body":{"intValue":-9.007199254740993e15}')
    assert list(parse(body, True)) == [{"timestamp": "2026-03-01T10:00:00.123Z", "message": -(2**53) - 1}]


def test_nesting_is_bounded():
    def as_json(depth):
        opening = '{"kvlistValue":{"values":[{"value":'
        return with_record('"body":' + opening * depth + "{}" + "}]}}" * depth)

    def as_protobuf(depth):
        value = b""
        for _ in range(depth):
            value = sized(0x2A, sized(0x0A, value))
        return sized(0x0A, sized(0x12, sized(0x12, sized(0x2A, value))))

    assert len(parse(as_json(100), True)) == len(parse(as_protobuf(100))) == 1
    for body, is_json in ((as_json(101), True), (as_json(100_000), True), (as_protobuf(101), False)):
        with pytest.raises(ValueError, match="nested more than 100"):
            parse(body, is_json)


def test_the_number_of_records_is_limited():
    assert len(parse(sized(0x0A, sized(0x12, b"\x12\x00" * 1000)))) == 1000
    assert parse(sized(0x0A, sized(0x12, b"\x12\x00" * 1001))) is None

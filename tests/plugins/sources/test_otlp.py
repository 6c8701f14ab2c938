import base64
import gzip
import json

import pytest
from google.protobuf import json_format
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.logs import SeverityNumber
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource

from logferry import HttpError
from logferry_plugins.sources.otlp import Otlp, events_of
from support.posting import fluent_bit, post, start_source
from support.rig import Rig

NANOS, TIME = 1772359200_500_000_000, "2026-03-01T10:00:00.500Z"
AS_JSON, AS_PROTOBUF = {"Content-Type": "application/json"}, {"Content-Type": "application/x-protobuf"}


def pairs(values):
    return [{"key": key, "value": value} for key, value in values.items()]


def request(*records, resource=None):
    scope_logs = {"logRecords": list(records)}
    return {"resourceLogs": [{"resource": {"attributes": pairs(resource or {})}, "scopeLogs": [scope_logs]}]}


def protobuf(document):
    return json_format.ParseDict(document, ExportLogsServiceRequest()).SerializeToString()


def in_both_encodings(document):
    events = list(events_of(json.dumps(document).encode(), is_json=True))
    assert list(events_of(protobuf(document))) == events
    return events


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"stringValue": ""}, ""),
        ({"boolValue": False}, False),
        ({"intValue": "-9007199254740993"}, -9007199254740993),
        ({"intValue": 0}, 0),
        ({"doubleValue": 0.5}, 0.5),
        ({"doubleValue": "NaN"}, "NaN"),
        ({"doubleValue": "-Infinity"}, "-Infinity"),
        ({"bytesValue": "/+8="}, b"\xff\xef"),
        ({"arrayValue": {}}, []),
        ({"arrayValue": {"values": [{}, {"bytesValue": "_-8"}]}}, [None, "/+8="]),
        ({"kvlistValue": {"values": pairs({"k": {"intValue": 1}})}}, {"k": 1}),
    ],
)
def test_values(value, expected):
    record = {"observedTimeUnixNano": str(NANOS), "body": value, "attributes": pairs({"a": value})}
    assert in_both_encodings(request(record)) == [{"timestamp": TIME, "message": expected, "a": expected}]


def test_an_attribute_replaces_nothing():
    attributes = {name: {"stringValue": "own"} for name in ("host", "timestamp", "message", "pod")}
    resource = {"host.name": {"stringValue": "h"}, "k8s.pod.name": {"stringValue": "own"}}
    record = {"timeUnixNano": NANOS + 1000, "severityNumber": "SEVERITY_NUMBER_WARN2", "traceId": None}
    assert in_both_encodings(request(record | {"attributes": pairs(attributes)}, resource=resource)) == [
        {
            "timestamp": "2026-03-01T10:00:00.500001Z",
            "severity": "warn",
            "severity_number": 14,
            "host": "h",
            "pod": "own",
            "message": "own",
            "host_extracted": "own",
            "timestamp_extracted": "own",
        }
    ]


def test_ids_are_hex():
    record = {"timeUnixNano": NANOS, "flags": 1, "eventName": "e"}
    ids = {"traceId": "5B8EFFF798038103D269B633813FC60C", "spanId": "EEE19B7EC3C1B174"}
    encoded = {name: base64.b64encode(bytes.fromhex(text)).decode() for name, text in ids.items()}
    expected = {"timestamp": TIME, "trace_flags": 1, "event_name": "e"}
    expected |= {"trace_id": ids["traceId"].lower(), "span_id": ids["spanId"].lower()}
    assert list(events_of(json.dumps(request(record | ids)).encode(), is_json=True)) == [expected]
    assert list(events_of(protobuf(request(record | encoded)))) == [expected]


def test_broken_text_costs_no_record():
    document = request({"body": {"stringValue": "a~"}})
    for body, is_json in ((protobuf(document), False), (json.dumps(document).encode(), True)):
        assert events_of(body.replace(b"~", b"\xff"), is_json=is_json).values("message") == ["a\ufffd"]
    cut = json.dumps(request({"body": {"stringValue": "a\ud83d"}})).encode()
    assert json.loads(events_of(cut, is_json=True).to_ndjson())["message"].startswith("a\ufffd")


def test_a_large_resource_limits_the_number_of_records():
    body = protobuf(request(*[{}] * 300, resource={"a": {"stringValue": "x" * (1 << 20)}}))
    with pytest.raises(HttpError, match="smaller batches"):
        events_of(body)


def test_responses_have_the_requests_encoding(rig):
    port = start_source(rig, "otlp", max_body_size="1kB")

    def send(body, headers, path="/v1/logs", method="POST"):
        response = post(port, body, headers, path, method)
        assert response.getheader("Content-Type") == headers["Content-Type"]
        if headers["Content-Type"] == "application/json":
            return response.status, bool(json.loads(response.body).get("message"))
        return response.status, bool(Status.FromString(response.body).message)

    document = request({"body": {"stringValue": "a"}})
    for headers, body in ((AS_JSON, json.dumps(document).encode()), (AS_PROTOBUF, protobuf(document))):
        assert send(body[:-1], headers) == (400, True)
        assert send(b" " * 1001, headers) == (413, True)
        assert send(body, headers, "/v1/traces") == (404, True)
        assert send(body, headers, method="PUT") == (405, True)
        assert send(gzip.compress(body), headers | {"Content-Encoding": "gzip"}) == (200, False)
    assert send(b"{}", AS_JSON) == send(b"", AS_PROTOBUF) == (200, False)
    assert send(b'{"message":"a"}', AS_JSON) == (400, True)
    assert post(port, b"a", {"Content-Type": "text/plain"}, "/v1/logs").status == 415
    rig.wait_for(2)
    assert rig.messages() == ["a", "a"]


def test_the_python_sdk(rig):
    url = f"http://127.0.0.1:{start_source(rig, 'otlp', token='t0ken')}/v1/logs"
    exporter = OTLPLogExporter(url, headers={"Authorization": "Bearer t0ken"}, compression=Compression.Gzip)
    provider = LoggerProvider(Resource({"service.name": "shop", "host.name": "h"}), shutdown_on_exit=False)
    provider.add_log_record_processor(BatchLogRecordProcessor(exporter))
    provider.get_logger("cart", "1.0").emit(
        timestamp=NANOS + 1,
        body="paid",
        severity_text="WARN",
        severity_number=SeverityNumber.WARN,
        attributes={"items": [1, 2]},
    )
    provider.shutdown()
    rig.wait_for(1)
    assert rig.events() == [
        {
            "timestamp": "2026-03-01T10:00:00.500000001Z",
            "message": "paid",
            "severity": "WARN",
            "severity_number": 13,
            "host": "h",
            "resource": {"service.name": "shop"},
            "scope": {"name": "cart", "version": "1.0"},
            "items": [1, 2],
        }
    ]


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_the_otlp_sinks_events_come_back(rig, compression):
    port = start_source(rig, "otlp")
    origin = {"host": "h", "file": "/a.log", "namespace": "n", "pod": "p"}
    events = [origin | {"message": f"é{n}", "level": "warn", "a": {"b": [n, 0.5, None]}} for n in range(100)]
    events = [event | {"timestamp": f"2026-03-01T10:00:00.{n:03}Z"} for n, event in enumerate(events)]
    (rig.folder / "edge").mkdir()
    with Rig(rig.folder / "edge") as edge:
        edge.given = [events]
        sink = {"type": "otlp", "url": f"http://127.0.0.1:{port}", "compression": compression}
        edge.configure({"type": "given"}, sink=sink)
        assert edge.run_once().ok
    rig.wait_for(100)
    assert rig.events() == events


@pytest.mark.parametrize("options", [[], ["compress=gzip"]])
def test_fluent_bit(rig, options):
    port = start_source(rig, "otlp")
    with fluent_bit({"log": "é"}, "opentelemetry", port, *options):
        rig.wait_for(3)
    assert [(event["message"], event["timestamp"]) for event in rig.events()] == [("é", TIME)] * 3


@pytest.mark.parametrize("groups", [[{}] * 4, [{"scopeLogs": [{}] * 2}] * 2])
def test_empty_resources_and_scopes_are_limited(monkeypatch, groups):
    monkeypatch.setattr("logferry_plugins.sources.otlp.MAX_EVENTS", 3)
    document = {"resourceLogs": groups}
    for body, is_json in ((json.dumps(document).encode(), True), (protobuf(document), False)):
        with pytest.raises(HttpError, match="too many"):
            events_of(body, is_json=is_json)


def test_a_long_error_is_a_valid_status():
    refusal = Otlp().refuse(HttpError(400, "é" * 100))
    assert Status.FromString(refusal.body).message == "é" * 100

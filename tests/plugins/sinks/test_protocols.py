import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as otlp

from logferry import Batch, kernels
from logferry_plugins.sinks.elasticsearch import ECS_NAMES, FILTER_PATH
from support.destinations import Elasticsearch, Otlp, SplunkHec, reply
from support.receiver import Receiver
from support.rig import free_port

WHEN, SECONDS = "2026-03-01T10:00:00.123Z", 1772359200
EVENT = {"message": "é", "timestamp": WHEN, "host": "web-1", "file": "/a.log", "n": 3}


def send(rig, far_end, events, **options):
    rig.given = [events]
    rig.configure({"type": "given"}, sink={**far_end.options, **options})
    return rig.run_once().ok


def test_hec_envelope(rig, receiver):
    splunk = SplunkHec(receiver)
    assert send(rig, splunk, [EVENT | {"team": "web"}], index="app_{team}", sourcetype='a"b')
    (envelope,), (seen,) = splunk.documents, receiver.requests
    assert (seen.path, seen.headers["Authorization"]) == ("/services/collector/event", "Splunk t0ken")
    assert envelope.pop("event").items() >= {"message": "é", "n": 3}.items()
    assert envelope == {
        "time": SECONDS + 0.123,
        "host": "web-1",
        "source": "/a.log",
        "index": "app_web",
        "sourcetype": 'a"b',
    }


def test_hec_holds_events_until_they_are_acknowledged(rig, receiver):
    splunk = SplunkHec(receiver)
    splunk.indexed = False
    assert not send(rig, splunk, [EVENT], acknowledgements=True, ack_timeout="100ms")
    assert rig.spooled() == 1
    splunk.indexed = True
    assert send(rig, splunk, [], acknowledgements=True)
    assert rig.spooled() == 0


@pytest.mark.parametrize("code", [7, 10, 16])
def test_a_400_of_hec_that_is_no_events_fault_keeps_the_events(rig, receiver, code):
    splunk = SplunkHec(receiver)
    receiver.answer = lambda body: reply(400, {"code": code})
    assert not send(rig, splunk, [EVENT] * 3)
    assert (rig.spooled(), rig.dead_letters()) == (3, [])
    assert {seen.body.count(b'"event"') for seen in receiver.requests} == {3}


def test_hec_polls_the_indexer_that_its_cookie_names(rig, receiver):
    splunk, node_by_channel = SplunkHec(receiver), {}

    def balancer(body):
        request = receiver.current
        channel, cookie = request.headers["X-Splunk-Request-Channel"], request.headers["Cookie"]
        if request.path.endswith("/ack"):
            return splunk.answer(body) if cookie == node_by_channel[channel] else reply(400, {"code": 11})
        node_by_channel[channel] = cookie or f"node={len(receiver.requests)}"
        return 200, {"Set-Cookie": node_by_channel[channel]}, splunk.answer(body)[2]

    receiver.answer = balancer
    assert send(rig, splunk, [EVENT], acknowledgements=True, ack_timeout="1s")
    assert splunk.messages == ["é"]


def test_bulk_document(rig, receiver):
    cluster = Elasticsearch(receiver)
    assert send(rig, cluster, [EVENT], api_key="a2V5")
    (seen,) = receiver.requests
    assert (seen.path, seen.headers["Authorization"]) == (f"/_bulk?{FILTER_PATH}", "ApiKey a2V5")
    assert json.loads(seen.body.splitlines()[0])["create"]["_index"] == "logs"
    assert cluster.documents == [
        {"message": "é", "@timestamp": WHEN, "host.name": "web-1", "log.file.path": "/a.log", "n": 3}
    ]


def test_a_filter_path_in_the_url_is_the_only_one(rig, receiver):
    assert send(rig, Elasticsearch(receiver), [EVENT], url=f"{receiver.url}?filter_path=errors,items")
    assert [seen.path for seen in receiver.requests] == ["/_bulk?filter_path=errors,items"]


def test_bulk_fails_over_and_stays_with_the_node_that_works(rig, receiver):
    cluster = Elasticsearch(receiver)
    with Receiver() as unwell:
        unwell.answer = lambda body: 503
        urls = [f"http://127.0.0.1:{free_port()}", unwell.url, receiver.url]
        options = {"url": urls, "batch_events": 1, "pipeline": "a&b", "headers": {"X-Team": "web"}}
        assert send(rig, cluster, [{"message": text} for text in "abc"], **options)
    assert (cluster.messages, len(unwell.requests)) == (list("abc"), 1)
    assert {(seen.path, seen.headers["X-Team"]) for seen in receiver.requests} == {
        (f"/_bulk?pipeline=a%26b&{FILTER_PATH}", "web")
    }


@pytest.mark.parametrize(("status", "at_once"), [(401, False), (429, False), (503, True)])
def test_bulk_tries_the_next_node_at_once_only_if_it_may_differ(rig, receiver, caplog, status, at_once):
    cluster = Elasticsearch(receiver)
    with Receiver() as first:
        first.answer = lambda body: status
        assert send(rig, cluster, [{"message": "a"}], url=[first.url, receiver.url])
    assert cluster.messages == ["a"] and ("; trying " in caplog.text) == at_once


def test_a_missing_pipeline_is_an_outage(rig, receiver):
    cluster = Elasticsearch(receiver)
    error = {"type": "illegal_argument_exception", "reason": "pipeline with id [p] does not exist"}
    items = [{"create": {"status": 400, "error": error}}]
    receiver.answer = lambda body: reply(200, {"errors": True, "items": items})
    assert not send(rig, cluster, [EVENT], pipeline="p")
    assert (rig.spooled(), rig.dead_letters()) == (1, [])


def test_bulk_sends_again_only_the_busy_item(rig, receiver):
    cluster = Elasticsearch(receiver)
    cluster.busy_once = {"b"}
    assert send(rig, cluster, [{"message": text} for text in "abc"])
    assert [seen.body.count(b"\n") // 2 for seen in receiver.requests] == [3, 1]
    assert sorted(cluster.messages) == list("abc")


def test_a_bulk_whose_response_is_lost_is_stored_once(rig, receiver):
    cluster = Elasticsearch(receiver)
    receiver.answer = lambda body: cluster.answer(body) if receiver.requests else cluster.answer(body) and 0
    assert send(rig, cluster, [{"message": "a"}, {"message": "a"}])
    assert (cluster.messages, len(receiver.requests), rig.dead_letters()) == (["a", "a"], 2, [])


def test_a_refused_document_is_kept_with_the_cause(rig, receiver):
    cluster = Elasticsearch(receiver)
    error = {
        "type": "mapper_parsing_exception",
        "reason": "failed to parse",
        "caused_by": {"reason": "no name"},
    }
    items = [{"create": {"status": 201}}, {"create": {"status": 400, "error": error}}]
    receiver.answer = lambda body: reply(200, {"errors": True, "items": items})
    assert send(rig, cluster, [EVENT, {"": 1}])
    (letter,) = rig.dead_letters()
    assert letter.reason == "400 mapper_parsing_exception: failed to parse (no name)"


def test_a_200_that_is_no_bulk_response_delivers_nothing(rig, receiver):
    cluster = Elasticsearch(receiver)
    receiver.answer = lambda body: (200, {}, b"<html>log in</html>")
    assert not send(rig, cluster, [EVENT])
    assert rig.spooled() == 1


def test_otlp_record(rig, receiver):
    event = EVENT | {"n": -3, "ratio": 0.5, "ok": True, "raw": b"\xff"}
    assert send(rig, Otlp(receiver), [event], resource={"service.name": "shop"})
    (seen,) = receiver.requests
    (logs,) = otlp.ExportLogsServiceRequest.FromString(seen.body).resource_logs
    (record,) = logs.scope_logs[0].log_records

    def values(attributes):
        return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in attributes}

    assert (seen.path, seen.headers["Content-Type"]) == ("/v1/logs", "application/x-protobuf")
    assert values(logs.resource.attributes) == {"host.name": "web-1", "service.name": "shop"}
    assert (record.body.string_value, record.time_unix_nano) == ("é", SECONDS * 10**9 + 123_000_000)
    assert values(record.attributes).items() >= {"n": -3, "ratio": 0.5, "ok": True, "raw": b"\xff"}.items()


def test_otlp_text_is_valid_whatever_was_read(rig, receiver):
    collector = Otlp(receiver)
    rig.write(b"caf\xe9\n")
    rig.configure(sink=collector.options)
    assert rig.run_once().ok
    assert collector.messages == ["caf\ufffd"]


def test_otlp_partial_success_is_kept_and_not_sent_again(rig, receiver):
    collector = Otlp(receiver)
    partial = {"rejected_log_records": 1, "error_message": "too old"}
    response = otlp.ExportLogsServiceResponse(partial_success=partial).SerializeToString()
    receiver.answer = lambda body: (200, {}, response)
    assert send(rig, collector, [EVENT, EVENT])
    assert len(receiver.requests) == 1
    assert ["too old" in letter.reason for letter in rig.dead_letters()] == [True, True]


@pytest.mark.parametrize(
    ("own", "sent"),
    [
        ({"log": "x"}, {"log_extracted": "x"}),
        ({"log": "x", "log_extracted": "y"}, {"log_extracted_extracted": "x", "log_extracted": "y"}),
        ({"log": {"file": "a.go", "level": "warn"}}, {"log.file_extracted": "a.go", "log.level": "warn"}),
        ({"log": {"level": "warn"}, "log.file.line": 3}, {"log": {"level": "warn"}, "log.file.line": 3}),
        ({"host.name": "web-1"}, {}),
        ({"host.name": "b", "host.name.x": 1}, {"host.name_extracted": "b", "host.name_extracted.x": 1}),
        ({"orchestrator": "k8s", "container": 7}, {"orchestrator_extracted": "k8s", "container.name": 7}),
        ({"_id": "7", "_index": "x", "_own": 1}, {"_id_extracted": "7", "_index_extracted": "x", "_own": 1}),
        ({"@timestamp": "soon"}, {"@timestamp_extracted": "soon"}),
        ({"@timestamp": "2026-03-01T11:00:00.123+01:00"}, {}),
        ({"@timestamp": "2026-01-01T00:00:00Z"}, {"@timestamp_extracted": "2026-01-01T00:00:00Z"}),
        (
            {"@timestamp": SECONDS, "timestamp": None},
            {"@timestamp": "2026-03-01T10:00:00.000Z", "timestamp": None},
        ),
    ],
)
def test_bulk_moves_aside_what_elasticsearch_would_refuse(rig, receiver, own, sent):
    cluster = Elasticsearch(receiver)
    assert send(rig, cluster, [EVENT | own])
    usual = {"message": "é", "@timestamp": WHEN, "host.name": "web-1", "log.file.path": "/a.log", "n": 3}
    assert cluster.documents == [usual | sent]


def paths_in(document, prefix=""):
    for name, value in document.items():
        yield from paths_in(value, f"{prefix}{name}.") if isinstance(value, dict) else [prefix + name]


NAMES = st.lists(st.sampled_from(["log", "file", "path", "host", "name", "x"]), min_size=1, max_size=3).map(
    ".".join
)


@given(
    st.dictionaries(
        NAMES, st.recursive(st.integers(0, 9), lambda inner: st.dictionaries(NAMES, inner, min_size=1))
    )
)
def test_no_field_conflicts_with_one_that_bulk_writes_and_none_is_lost(fields):
    event = fields | {"file": "/a.log", "host": "web-1"}
    body = kernels.bulk_body(Batch([event]), b'{"create":{"_id":"', ECS_NAMES)
    paths = list(paths_in(json.loads(body.splitlines()[1])))
    assert len(paths) == len(list(paths_in(event))) + 1
    for ours in ("log.file.path", "host.name"):
        assert not [path for path in paths if path.startswith(f"{ours}.") or ours.startswith(f"{path}.")]


def otlp_records(receiver):
    (seen,) = receiver.requests
    return [
        ({pair.key: pair.value.string_value for pair in logs.resource.attributes}, record)
        for logs in otlp.ExportLogsServiceRequest.FromString(seen.body).resource_logs
        for record in logs.scope_logs[0].log_records
    ]


def test_otlp_always_has_a_body_and_knows_the_usual_levels(rig, receiver):
    events = [
        {"msg": "a", "level": "WARN"},
        {"message": None, "log": "b", "severity": "err"},
        {"message": "c", "level": 30},
        {"level": "chatty", "n": 1},
        {"message": "d", "level": "", "log": {"level": "debug"}},
    ]
    assert send(rig, Otlp(receiver), events)
    assert [
        (each.body.string_value, each.severity_number, each.severity_text)
        for _, each in otlp_records(receiver)
    ] == [
        ("a", 13, "WARN"),
        ("b", 17, "err"),
        ("c", 9, "30"),
        ('{"level":"chatty","n":1}', 0, "chatty"),
        ("d", 5, "debug"),
    ]


def test_otlp_resources_name_pods_and_follow_templates(rig, receiver):
    pod = {"message": "m", "namespace": "shop", "pod": "web-1", "container": "app"}
    events = [pod | {"team": "a"}, pod | {"team": "b"}, {"message": "m", "namespace": "java.util"}]
    assert send(rig, Otlp(receiver), events, resource={"service.name": "{team}-svc", "env": "{{prod}}"})
    k8s = {
        "k8s.namespace.name": "shop",
        "k8s.pod.name": "web-1",
        "k8s.container.name": "app",
        "env": "{prod}",
    }
    assert [resource for resource, _ in otlp_records(receiver)] == [
        k8s | {"service.name": "a-svc"},
        k8s | {"service.name": "b-svc"},
        {"env": "{prod}"},
    ]

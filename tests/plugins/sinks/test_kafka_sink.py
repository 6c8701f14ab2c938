import json
import ssl
from contextlib import closing
from types import SimpleNamespace
from unittest import mock

import confluent_kafka
import pytest
import trustme

from logferry import Batch, Retry
from logferry_plugins.sinks.kafka import sink as kafka_sink
from support.destinations import Kafka
from support.kafka_front import USER, KafkaFront
from support.rig import free_port, numbered, wait_until

WHEN, MILLIS = "2026-03-01T10:00:00.123Z", 1772359200123
QUICK_GROUP = {"group.protocol": "consumer"}


@pytest.fixture
def kafka():
    return Kafka()


@pytest.fixture
def tls(rig):
    """A server's context. The authority and a client's certificate are left in the rig's folder."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.configure_trust(context)
    authority.cert_pem.write_to_path(rig.folder / "ca.pem")
    authority.issue_cert("agent").private_key_and_cert_chain_pem.write_to_path(rig.folder / "client.pem")
    return context


def configure(rig, kafka, events, **options):
    rig.given = [events]
    sink = {"type": "kafka", "brokers": kafka.brokers, "topic": kafka.topic, **options}
    rig.configure({"type": "given"}, sink=sink)


def send(rig, kafka, events, **options):
    configure(rig, kafka, events, **options)
    return rig.run_once()


@pytest.mark.parametrize(
    ("event", "format", "is_raw"),
    [
        ({"level": "warn", "value": 93}, "auto", False),
        ({"offset": 7, "value": 93}, "auto", False),
        ({"topic": "billing", "key": "k", "value": 93}, "auto", True),
        ({"headers": "none", "value": 93}, "auto", False),
        ({"key": "k", "value": 93}, "auto", True),
        ({"level": "warn", "value": 93}, "raw", True),
        ({"level": "warn"}, "raw", False),
        ({"value": 93}, "json", False),
    ],
)
def test_a_value_is_sent_raw_only_if_nothing_is_lost_or_on_request(rig, kafka, event, format, is_raw):
    event = event | {"timestamp": WHEN}
    assert send(rig, kafka, [event], format=format).ok
    (record,) = kafka.records()
    assert json.loads(record.value()) == (93 if is_raw else event)
    assert (record.timestamp()[1] == MILLIS) == is_raw


def test_a_relay_keeps_headers_times_and_tombstones(rig, kafka):
    headers = [("hop", b"a"), ("hop", b"\xff"), ("hop", None), ("null", None), ("empty", b"")]
    kafka.produce([None, b"", b"text"], key="k", headers=headers, timestamp=MILLIS)
    client = {"type": "kafka", "brokers": kafka.brokers}
    source = client | {"topics": [kafka.topic], "group": "g", "properties": QUICK_GROUP}
    rig.configure(source, sink=client | {"topic": "copy"})
    assert rig.run_once().ok
    copies = kafka.records("copy")
    assert {record.value() for record in copies} == {None, b"", b"text"}
    assert [(r.key(), r.headers(), r.timestamp()[1]) for r in copies] == [(b"k", headers, MILLIS)] * 3


def test_a_tombstone_is_still_one_after_the_spool(rig, kafka):
    down = {"brokers": [f"127.0.0.1:{free_port()}"], "properties": {"message.timeout.ms": 100}}
    configure(rig, kafka, [{"key": "k", "value": None}], **down)
    rig.start()
    wait_until(lambda: rig.spooled() == 1)
    rig.stop()
    assert send(rig, kafka, []).ok
    assert [(record.key(), record.value()) for record in kafka.records()] == [(b"k", None)]


@pytest.mark.parametrize("large", [[], ["x" * 30_000]])
def test_only_a_record_that_is_too_large_alone_is_a_dead_letter(rig, kafka, large):
    lines = numbered(0, 2000, width=50)
    events = [{"key": "k", "value": line} for line in lines[:700] + large + lines[700:]]
    with KafkaFront(kafka.brokers[0], max_bytes=20_000) as front:
        options = {"brokers": front.brokers, "properties": {"compression.type": "none"}}
        assert send(rig, kafka, events, **options) == (True, len(large))
    values = [record.value().decode() for record in kafka.records()]
    assert front.refusals and set(values) == set(lines) and values[-1] == lines[-1]


def opened(rig, kafka, **options):
    configure(rig, kafka, [], **options)
    sink = rig.load().graph.nodes["out"].component
    sink.open(SimpleNamespace(log=mock.Mock()))
    return closing(sink)


def test_batches_grow_back_once_the_broker_takes_larger_ones(rig, kafka, monkeypatch):
    batch = Batch([{"value": line} for line in numbered(0, 1000, width=50)])
    options = {"batch_size": "100kB", "properties": {"compression.type": "none"}}
    with (
        KafkaFront(kafka.brokers[0], max_bytes=5000) as front,
        opened(rig, kafka, brokers=front.brokers, **options) as sink,
    ):
        sink._producer = mock.Mock(wraps=sink._producer)

        def flushes():
            sink._producer.reset_mock()
            assert sink.send_to(kafka.topic, batch) == {}
            return sink._producer.flush.call_count

        flushes()
        front.max_bytes = 1 << 30
        shrunk = flushes()
        assert flushes() == shrunk > 4
        monkeypatch.setattr(kafka_sink, "SECONDS_TO_GROW", 0)
        counts = [flushes() for _ in range(12)]
    assert counts == sorted(counts, reverse=True) and 1 < counts[0] < shrunk and counts[-1] == 1


@pytest.mark.parametrize("outcome", [1, confluent_kafka.KafkaException()])
def test_no_record_is_delivered_while_reports_are_due(rig, kafka, outcome):
    with opened(rig, kafka) as sink:
        sink._producer = mock.Mock(**{"flush.side_effect": [outcome]})
        batch = Batch([{"value": "a"}, {"value": "b"}])
        assert [type(verdict) for verdict in sink.send_to(kafka.topic, batch).values()] == [Retry] * 2
        assert sink.send_to(kafka.topic, batch) == {}
    assert len(kafka.records()) == 2


def test_records_that_find_the_queue_full_are_retried(rig, kafka):
    with opened(rig, kafka, properties={"queue.buffering.max.messages": 3}) as sink:
        verdicts = sink.send_to(kafka.topic, Batch([{"value": text} for text in "abcde"]))
    assert {index: type(verdict) for index, verdict in verdicts.items()} == {3: Retry, 4: Retry}
    assert sorted(record.value() for record in kafka.records()) == [b"a", b"b", b"c"]


@pytest.mark.parametrize("mechanism", [None, "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_both_ends_connect_by_tls_with_a_certificate_or_sasl(rig, kafka, tls, mechanism):
    client = {"tls": {"ca_file": "ca.pem"}}
    if mechanism:
        client["sasl"] = {"username": USER, "password": "pa55word", "mechanism": mechanism}
    else:
        tls.verify_mode = ssl.CERT_REQUIRED
        client["tls"] |= {"cert_file": "client.pem", "key_file": "client.pem"}
    kafka.produce(["text"])
    with KafkaFront(kafka.brokers[0], tls, mechanism) as front:
        client |= {"type": "kafka", "brokers": front.brokers}
        source = client | {"topics": [kafka.topic], "group": "g", "properties": QUICK_GROUP}
        rig.configure(source, sink=client | {"topic": "copy"})
        assert rig.run_once().ok
    assert [record.value() for record in kafka.records("copy")] == [b"text"]


@pytest.mark.parametrize("fault", ["authority", "name", "password"])
def test_a_failed_login_is_an_outage_with_its_cause(rig, kafka, tls, caplog, fault):
    if fault == "name":
        authority = trustme.CA()
        authority.issue_cert("other.example").configure_cert(tls)
        authority.cert_pem.write_to_path(rig.folder / "ca.pem")
    with KafkaFront(kafka.brokers[0], tls, "PLAIN") as front:
        configure(
            rig,
            kafka,
            [{"value": "text"}],
            brokers=front.brokers,
            tls={} if fault == "authority" else {"ca_file": "ca.pem"},
            sasl={"username": USER, "password": "s3cret-word" if fault == "password" else "pa55word"},
            properties={"message.timeout.ms": 300},
        )
        rig.start()
        cause = "Authentication failed" if fault == "password" else "certificate verify failed"
        wait_until(lambda: cause in caplog.text and rig.spooled() == 1)
        rig.stop()
    assert "s3cret-word" not in caplog.text and not rig.dead_letters()


def test_openssls_variable_names_the_authorities(rig, kafka, tls, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(rig.folder / "ca.pem"))
    with KafkaFront(kafka.brokers[0], tls) as front:
        assert send(rig, kafka, [{"value": "text"}], brokers=front.brokers, tls={}).ok
    assert [record.value() for record in kafka.records()] == [b"text"]


def test_both_ends_outlast_a_wrong_password_and_read_the_new_one(rig, kafka, caplog):
    kafka.produce(["text"])
    (rig.folder / "password").write_text("wrong-word")
    with KafkaFront(kafka.brokers[0], mechanism="SCRAM-SHA-512") as front:
        sasl = {"username": USER, "password": "${file:password}", "mechanism": "SCRAM-SHA-512"}
        client = {"type": "kafka", "brokers": front.brokers, "sasl": sasl}
        source = client | {"topics": [kafka.topic], "group": "g", "properties": QUICK_GROUP}
        rig.configure(source, sink=client | {"topic": "copy", "properties": {"message.timeout.ms": 1500}})
        rig.start()
        wait_until(lambda: "Authentication failed" in caplog.text)
        (rig.folder / "password").write_text("pa55word")
        wait_until(lambda: kafka.records("copy"))
        rig.stop()
    assert {record.value() for record in kafka.records("copy")} == {b"text"}


def test_a_field_counts_as_kept_only_if_the_topic_holds_it(rig, kafka):
    good, bad = ({"app": app, "value": 93, "timestamp": WHEN} for app in ("web", "bad name!"))
    named = good | {"topic": "logs-web"}
    assert send(rig, kafka, [good, named, bad], topic="logs-{app}", fallback="rest").ok
    assert [record.value() for record in kafka.records("logs-web")] == [b"93", b"93"]
    assert [json.loads(record.value()) for record in kafka.records("rest")] == [bad]

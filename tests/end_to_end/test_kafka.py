import signal
import urllib.request

import pytest

from logferry import Retry
from logferry.engine.graph.source_runner import SourceRunner
from support.destinations import Kafka
from support.paths import ROOT
from support.rig import Rig, free_port, numbered, wait_until
from support.servers import accepts

# The built-in cluster takes a whole session's timeout over each rebalance.
BRISK = {"session.timeout.ms": 6000, "heartbeat.interval.ms": 500}


@pytest.fixture
def kafka():
    return Kafka()


def source(kafka):
    topics = {"topics": [kafka.topic], "group": kafka.topic}
    return {"type": "kafka", "brokers": kafka.brokers, **topics, "properties": BRISK}


def test_a_record_is_relayed_as_it_is(rig, kafka):
    kafka.produce([b"\xff\x00raw"], key="é", headers={"trace": "1"}, timestamp=1772359200123)
    relay = {"type": "kafka", "brokers": kafka.brokers, "topic": "{topic}-copy"}
    rig.configure(source(kafka), sinks={"out": {}, "relay": relay})
    assert rig.run_once().ok
    assert rig.events() == [
        {
            "value": b"\xff\x00raw",
            "key": "é",
            "topic": kafka.topic,
            "partition": 0,
            "offset": 0,
            "headers": {"trace": "1"},
            "timestamp": "2026-03-01T10:00:00.123Z",
        }
    ]
    copies = kafka.records(f"{kafka.topic}-copy")
    assert [(record.key(), record.value()) for record in copies] == [("é".encode(), b"\xff\x00raw")]
    assert kafka.committed(kafka.topic) == 1


def test_what_is_only_spooled_is_not_committed(rig, kafka):
    kafka.produce(numbered(0, 100))
    rig.answer = lambda name, batch: dict.fromkeys(range(len(batch)), Retry("down"))
    rig.configure(source(kafka))
    rig.start()
    wait_until(lambda: rig.spooled() == 100)
    assert kafka.committed(kafka.topic) == 0
    rig.answer = lambda name, batch: None
    wait_until(lambda: kafka.committed(kafka.topic) == 100)


def test_a_group_loses_nothing_when_one_agent_and_its_disk_are_lost(tmp_path, kafka, receiver):
    lines = numbered(0, 4000)
    receiver.answer = lambda body: 503 if b'"agent":"doomed"' in body else 200
    kafka.produce(lines[:2000])
    for name in ("doomed", "survivor"):
        (tmp_path / name).mkdir()
    with Rig(tmp_path / "doomed") as doomed, Rig(tmp_path / "survivor") as survivor:
        for rig in (doomed, survivor):
            mark = {"type": "spl", "program": f"extend agent = '{rig.folder.name}'"}
            rig.configure(source(kafka), mark, sink={"type": "http", "url": receiver.url})
            rig.spawn()
        wait_until(lambda: (doomed.state / "state.db").exists() and doomed.spooled() and receiver.count, 60)
        doomed.signal(signal.SIGKILL)
        kafka.produce(lines[2000:])
        wait_until(lambda: kafka.committed(kafka.topic) == len(lines), 90)
    assert {event["value"] for event in receiver.events} == set(lines)


def test_the_union_example(rig, kafka, monkeypatch):
    monkeypatch.setenv("LOG_TOKEN", "t0ken")
    port, merged = free_port(), f"{kafka.topic}-merged"
    config = (ROOT / "examples/firehose-and-kafka.toml").read_text()
    for old, new in [
        ("127.0.0.1:9092", kafka.brokers[0]),
        ("8088", str(port)),
        ('topics = ["orders"]', f'topics = ["{kafka.topic}"]'),
        ('"merged"', f'"{merged}"'),
    ]:
        config = config.replace(old, new)
    rig.config.write_text(config)
    kafka.produce(["from Kafka"], key="k")
    rig.spawn()
    wait_until(lambda: accepts(port))
    body, headers = b'{"event":"from HEC","sourcetype":"web"}', {"Authorization": "Splunk t0ken"}
    url = f"http://127.0.0.1:{port}/services/collector"
    urllib.request.urlopen(urllib.request.Request(url, body, headers)).close()
    wait_until(lambda: len(kafka.records(merged)) == 2)
    assert rig.signal(signal.SIGTERM) == 0
    assert sorted(record.value() for record in kafka.records(merged)) == [b"from HEC", b"from Kafka"]


def test_a_poll_of_large_records_is_emitted_in_several_batches(rig, kafka, monkeypatch):
    monkeypatch.setattr("logferry_plugins.sources.kafka.MAX_BATCH_SIZE", 2000)
    emit, sizes = SourceRunner.emit, []
    monkeypatch.setattr(
        SourceRunner,
        "emit",
        lambda feed, batch, **more: (sizes.append(len(batch)), emit(feed, batch, **more)),
    )
    kafka.produce(numbered(0, 9, width=1000))
    rig.configure(source(kafka))
    assert rig.run_once().ok
    assert (max(sizes), sorted(event["value"] for event in rig.events())) == (2, numbered(0, 9, width=1000))

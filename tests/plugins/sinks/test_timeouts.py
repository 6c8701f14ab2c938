"""The sinks that do not speak HTTP tell a request that timed out from an outage."""

from contextlib import closing
from types import SimpleNamespace
from unittest import mock

import confluent_kafka
import pytest

from logferry import Batch, RequestFailed, Retry
from support.rig import free_port
from support.stores import store_of

EVENTS = Batch([{"message": "a"}, {"message": "b"}])


def opened(rig, **options):
    rig.configure(sink=options)
    sink = rig.load().graph.nodes["out"].component
    sink.open(SimpleNamespace(log=mock.Mock()))
    return closing(sink)


def test_redis(rig):
    options = {"collection": "c", "lookup_fields": ["message"], "timeout": "200ms"}
    with store_of("redis", rig.folder) as store, opened(rig, **store.options, **options) as sink:
        store.client.client_pause(5000, all=False)
        with pytest.raises(RequestFailed):
            sink.send(EVENTS)
    with opened(rig, **store.options, **options) as sink, pytest.raises(Retry) as refused:
        sink.send(EVENTS)
    assert type(refused.value) is Retry


def test_kafka(rig):
    def verdicts(broker, events):
        properties = {"message.timeout.ms": 50, "linger.ms": 0}
        with opened(rig, type="kafka", brokers=[broker], topic="logs", properties=properties) as sink:
            return [type(verdict) for verdict in sink.send_to("logs", events).values()]

    slow = confluent_kafka.Producer({"test.mock.num.brokers": 1, "test.mock.broker.rtt": 100, "log_level": 0})
    (broker,) = slow.list_topics(timeout=10).brokers.values()
    assert verdicts(f"{broker.host}:{broker.port}", EVENTS) == [RequestFailed] * 2
    assert verdicts(f"127.0.0.1:{free_port()}", EVENTS) == [Retry] * 2

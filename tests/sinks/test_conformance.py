"""What every sink owes: order, patience in an outage, memory across a restart, and no loss on a refusal."""

import json
import shutil

import pytest

from support import destinations
from support.rig import free_port, numbered, wait_until
from support.stores import store_of

LINES = numbered(0, 3000)


class File:
    def __init__(self, rig):
        self._folder = rig.folder / "out"
        self.options = {"type": "file", "path": "out/events.ndjson"}

    def set_down(self, down):
        if down:
            (self._folder / "events.ndjson").mkdir(parents=True)
        else:
            shutil.rmtree(self._folder)

    @property
    def messages(self):
        path = self._folder / "events.ndjson"
        lines = path.read_text().split("\n")[:-1] if path.is_file() else []
        return [json.loads(line)["message"] for line in lines]


class Kafka:
    """Its outage is a broker that is not there, so only a restart ends it."""

    def __init__(self):
        self._cluster = destinations.Kafka()
        self.set_down(False)

    def set_down(self, down):
        self.options = {
            "type": "kafka",
            "brokers": [f"127.0.0.1:{free_port()}"] if down else self._cluster.brokers,
            "topic": self._cluster.topic,
            "properties": {"message.timeout.ms": 300 if down else 15_000, "message.max.bytes": 20_000},
        }

    @property
    def messages(self):
        return [json.loads(record.value())["message"] for record in self._cluster.records()]


class Store:
    def __init__(self, kind, store):
        self._kind, self._store = kind, store
        self.options = store.options | {"collection": "c", "lookup_fields": ["message"]}

    def set_down(self, down):
        if self._kind == "sqlite":
            (self._store.path.mkdir if down else self._store.path.rmdir)()
        elif self._kind == "redis":
            self._store.client.config_set("maxmemory", int(down))
        else:
            self._store.server.answer = (lambda body: 503) if down else self._store.server.serve

    @property
    def messages(self):
        """Sorted, since rows have no order."""
        return sorted(row["message"] for row in self._store.rows("c").values())


STORES = ["sqlite", "redis", "splunk"]
OVER_HTTP = ["Http", "Otlp", "SplunkHec", "Elasticsearch", "Sls"]


@pytest.fixture
def far_end(request, rig, receiver):
    if request.param in OVER_HTTP:
        yield getattr(destinations, request.param)(receiver)
    elif request.param in STORES:
        with store_of(request.param, rig.folder) as store:
            yield Store(request.param, store)
    else:
        yield File(rig) if request.param == "File" else Kafka()


def against(*others):
    return pytest.mark.parametrize("far_end", [*OVER_HTTP, *others], indirect=True)


def configure(rig, far_end):
    one_partition = {"type": "spl", "program": "extend key = 'k'"}
    rig.configure({}, one_partition, sink={**far_end.options, "batch_size": "64kB"})


@against("File", "Kafka")
def test_order(rig, far_end):
    rig.write(LINES)
    configure(rig, far_end)
    assert rig.run_once().ok
    assert far_end.messages == LINES


@against("File", *STORES)
def test_outage(rig, far_end):
    rig.write(LINES)
    far_end.set_down(True)
    configure(rig, far_end)
    rig.start()
    wait_until(lambda: rig.spooled() == len(LINES))
    far_end.set_down(False)
    wait_until(lambda: len(far_end.messages) >= len(LINES))
    assert rig.stop().ok
    assert (far_end.messages, rig.dead_letters()) == (LINES, [])


@against("File", "Kafka", *STORES)
def test_restart_in_an_outage(rig, far_end):
    rig.write(LINES)
    far_end.set_down(True)
    configure(rig, far_end)
    assert not rig.run_once().ok
    rig.log.unlink()
    far_end.set_down(False)
    configure(rig, far_end)
    assert rig.run_once().ok
    assert (far_end.messages, rig.dead_letters()) == (LINES, [])


@against("Kafka")
def test_refusal(rig, far_end):
    rig.write([*LINES[:100], "bad" + "x" * 25_000, *LINES[100:200]])
    configure(rig, far_end)
    assert rig.run_once().ok
    assert (far_end.messages, len(rig.dead_letters())) == (LINES[:200], 1)

import gc
import gzip
import random
import signal
import socket
import subprocess
import sys
import threading
import time
import weakref

import pytest

import logferry
from logferry import kernels
from logferry.engine.commit.commit_log import CommitLog
from logferry.state import WriteFailed
from logferry_plugins.transforms.lookup import loaders
from support.rig import free_port, numbered, wait_until

STAYS = "the old one stays"


def tagging(tag):
    return {"type": "spl", "program": f"* | extend tag = '{tag}'"}


def down(name, batch):
    raise logferry.Retry("it is down")


def test_a_changed_transform_applies_to_the_next_line(rig):
    rig.configure({}, tagging("old"))
    rig.write(["a"])
    rig.start()
    rig.wait_for(1)
    rig.configure({}, tagging("new"))
    assert rig.reload() == []
    rig.write(["b"])
    rig.wait_for(2)
    assert [(event["message"], event["tag"]) for event in rig.events()] == [("a", "old"), ("b", "new")]


@pytest.mark.parametrize("seed", range(3))
def test_reloads_of_every_kind_under_load_lose_and_repeat_nothing(rig, seed):
    chance, written, done = random.Random(seed), [], threading.Event()

    def write():
        while not done.wait(0.002):
            lines = numbered(len(written), len(written) + 50)
            rig.write(lines)
            written.extend(lines)

    def answer(name, batch):
        time.sleep(0.02)
        if is_down.is_set():
            raise logferry.Retry("it is down")

    is_down, rig.answer = threading.Event(), answer
    rig.configure()
    rig.start()
    writer = threading.Thread(target=write)
    writer.start()
    try:
        with socket.create_server(("127.0.0.1", 0)) as taken:
            for turn in range(25):
                (is_down.set if chance.random() < 0.4 else is_down.clear)()
                source = {"max_line_size": chance.choice([1000, 2000])}
                sink = {"batch_size": chance.choice([30_000, 500_000])}
                rig.configure(source, *[tagging(turn)] * chance.randrange(3), sink=sink)
                if fails := chance.random() < 0.25:
                    rig.add("sources.door", type="hec", token="t0ken", listen=str(taken.getsockname()[1]))
                    rig.add("sinks.other", type="null", inputs=["door"])
                assert bool(rig.reload()) == fails
                time.sleep(chance.uniform(0, 0.1))
    finally:
        done.set()
        writer.join()
    is_down.clear()
    rig.wait_for(len(written))
    assert rig.stop().ok
    assert rig.messages() == written


def test_a_corrected_url_gets_the_spool_even_when_that_is_full(rig, receiver):
    lines = numbered(0, 60_000, width=60)
    rig.write(lines)
    rig.configure(sink={"type": "http", "url": f"http://127.0.0.1:{free_port()}", "spool_size": "1MB"})
    rig.start()
    wait_until(rig.spooled)
    rig.configure(sink={"type": "http", "url": receiver.url})
    assert rig.reload() == []
    wait_until(lambda: receiver.count >= len(lines))
    assert receiver.messages == lines


def test_a_request_in_flight_neither_holds_up_a_reload_nor_is_repeated(rig):
    release = threading.Event()
    rig.answer = lambda name, batch: release.wait(30) and None
    rig.configure()
    rig.write(["a"])
    rig.start()
    wait_until(lambda: rig.attempts)
    rig.configure(sink={"batch_size": "1kB"})
    assert rig.reload() == []
    rig.write(["b"])
    wait_until(lambda: rig.spooled() == 2)
    assert len(rig.attempts) == 1
    release.set()
    rig.wait_for(2)
    assert rig.stop().ok
    assert rig.messages() == ["a", "b"]


def test_a_config_that_would_orphan_a_spool_is_refused_with_the_way_out(rig):
    rig.answer = down
    rig.configure()
    rig.write(["a", "b"])
    rig.start()
    wait_until(lambda: rig.spooled() == 2)
    rig.configure(sinks={"other": {}})
    (mistake,) = rig.reload()
    assert '2 events for a sink "out"' in mistake and 'of type "null"' in mistake
    rig.answer = lambda name, batch: None
    rig.wait_for(2)
    assert rig.reload() == []
    rig.write(["c"])
    rig.wait_for(1, "other")
    assert rig.stop().ok
    assert (rig.messages(), rig.messages("other"), rig.spooled()) == (["a", "b"], ["c"], 0)


@pytest.mark.parametrize("kind", ["source", "transform", "sink"])
def test_a_component_that_cannot_open_leaves_the_old_pipeline_at_work(rig, kind):
    class Broken(getattr(logferry, kind.title()), name="broken"):
        def open(self, context):
            raise RuntimeError("no licence")

    rig.components.append(Broken)
    rig.configure({}, tagging("old"))
    rig.write(["a"])
    rig.start()
    rig.wait_for(1)
    tables = {"source": {"max_line_size": 99}, "transform": tagging("new"), "sink": {"batch_size": 99}}
    tables[kind] = {"type": "broken"}
    rig.configure(tables["source"], tables["transform"], sink=tables["sink"])
    assert "no licence" in rig.reload()[0]
    rig.write(["b"])
    rig.wait_for(2)
    assert rig.stop().ok
    assert [(event["message"], event["tag"]) for event in rig.events()] == [("a", "old"), ("b", "old")]


def test_only_what_changed_is_closed_and_opened(rig):
    calls = []

    class Noted(logferry.Transform, name="noted"):
        tag: str

        def open(self, context):
            calls.append(f"open {self.tag}")

        def close(self):
            calls.append(f"close {self.tag}")

    rig.components.append(Noted)
    rig.configure({}, {"type": "noted", "tag": "a"}, {"type": "noted", "tag": "b"})
    rig.start()
    rig.configure({}, {"type": "noted", "tag": "a", "description": "x"}, {"type": "noted", "tag": "c"})
    assert rig.reload() == []
    assert calls == ["open a", "open b", "open c", "close b"]


def test_a_changed_lookup_keeps_the_table_that_a_stream_fed(rig):
    def configure(output_field):
        lookup = {"type": "lookup", "key_fields": ["user"], "lookup_value_field": "team"}
        rig.configure(
            {}, {"type": "kv"}, lookup | {"output_field": output_field, "ports": {"update": ["rows"]}}
        )
        rig.add("sources.feed", type="file", paths=["rows"])
        rig.add("transforms.rows", type="kv", inputs=["feed"])

    rig.write(["user=ada team=core"], rig.folder / "rows")
    configure("team")
    rig.start()
    wait_until(lambda: rig.agent.topology.meters.of("t2").events_in["update"])
    configure("owner")
    assert rig.reload() == []
    rig.write(["user=ada"])
    rig.wait_for(1)
    assert rig.events()[0]["owner"] == "core"


@pytest.mark.parametrize("change", ["kept", "changed", "refused"])
@pytest.mark.parametrize("fate", ["deleted", "moved", "deleted archive"])
def test_a_file_that_is_gone_is_still_read_to_its_end(rig, change, fate):
    lines, log = numbered(0, 60_000, width=60), rig.logs / "app.log.gz" if "archive" in fate else rig.log
    rig.answer, source = down, {"paths": [f"logs/{log.name}"]}
    rig.configure(source, sink={"spool_size": "1MB"})
    data = "".join(f"{line}\n" for line in lines).encode()
    rig.write(gzip.compress(data, 1) if "archive" in fate else data, log)
    rig.start()
    wait_until(rig.spooled)
    log.rename(rig.folder / "elsewhere") if fate == "moved" else log.unlink()
    cannot_open = {"type": "syslog", "listen": "unix:///no/such/folder"}
    rig.configure({"kept": source, "changed": source | {"host": "other"}, "refused": cannot_open}[change])
    assert bool(rig.reload()) == (change == "refused")
    rig.answer = lambda name, batch: None
    rig.wait_for(len(lines))
    assert rig.messages() == lines


def test_an_edited_python_file_applies(rig):
    steps = rig.folder / "steps.py"
    steps.write_text("def process(event):\n    return {'message': 'old'}\n")
    rig.configure({}, {"type": "python", "file": "steps.py"})
    rig.start()
    steps.write_text("def process(event):\n    return {'message': 'newer'}\n")
    assert rig.reload() == []
    rig.write(["a"])
    rig.wait_for(1)
    assert rig.messages() == ["newer"]


def test_the_state_cannot_move(rig):
    rig.configure()
    rig.start()
    rig.configure(state_dir="elsewhere")
    assert "restart" in rig.reload()[0]


def test_sighup_and_the_command(rig, receiver):
    sink = {"type": "http", "url": receiver.url}
    rig.configure({}, tagging("old"), sink=sink)
    rig.spawn_and_wait()
    rig.configure({}, {"type": "kvv"}, sink=sink)
    for count in (1, 2):
        rig.process.send_signal(signal.SIGHUP)
        wait_until(lambda count=count: rig.said().count(STAYS) == count)
    refused = rig.command("reload", "CONFIG")
    assert refused.returncode == 2 and 'did you mean "kv"' in refused.stderr
    rig.write(["a"])
    wait_until(lambda: receiver.count == 1)
    rig.configure({}, tagging("new"), sink=sink)
    assert rig.command("reload", "CONFIG").stdout == "reloaded\n"
    rig.write(["b"])
    wait_until(lambda: receiver.count == 2)
    assert rig.signal(signal.SIGTERM) == 0
    assert [event["tag"] for event in receiver.events] == ["old", "new"]
    assert "no agent is running" in rig.command("reload", "CONFIG").stderr


def test_a_slip_in_the_config_does_not_lock_the_operator_out(rig):
    rig.configure(sink={"type": "null"})
    rig.spawn_and_wait()
    rig.config.write_text(rig.config.read_text() + "garbage [")
    for place in (rig.config, rig.state):
        assert "COMPONENT" in rig.command("top", place, "--interval=0.1").stdout


def test_the_old_sink_gets_nothing_of_the_new_config(rig):
    strays = []

    class Tagged(logferry.Sink, name="tagged"):
        tag: str

        def send(self, batch):
            strays.extend(tag for tag in batch.values("tag") if int(tag) > int(self.tag))

    class Endless(logferry.Source, name="endless"):
        def run(self, feed):
            while not feed.stopping:
                feed.emit([{}])

    rig.components += [Tagged, Endless]
    for turn in range(30):
        rig.configure({"type": "endless"}, tagging(turn), sink={"type": "tagged", "tag": str(turn)})
        assert not (rig.reload() if turn else rig.start())
    assert strays == []


def test_a_removed_lookup_gives_up_the_events_that_wait_for_its_table(rig):
    ports = {port: ["some"] for port in ("begin", "update", "end")}
    rig.configure(
        {}, {"type": "lookup", "key_fields": ["message"], "lookup_value_field": "file", "ports": ports}
    )
    rig.add("transforms.some", type="spl", inputs=["app"], program="where false")
    rig.write(["a"])
    rig.start()
    wait_until(lambda: rig.agent.topology.meters.of("t1").events_in[""])
    assert rig.messages() == []
    rig.configure()
    assert rig.reload() == []
    rig.wait_for(1)
    assert rig.messages() == ["a"]


def test_a_replaced_stdin_source_keeps_its_half_line(rig, receiver):
    sink = {"type": "http", "url": receiver.url}
    rig.configure({"type": "stdin"}, sink=sink)
    rig.spawn_and_wait(stdin=subprocess.PIPE, bufsize=0)
    rig.process.stdin.write(b"whole\none half")
    wait_until(lambda: receiver.count)
    rig.configure({"type": "stdin", "host": "other"}, sink=sink)
    assert rig.command("reload", "CONFIG").returncode == 0
    rig.process.stdin.write(b" and the other\n")
    wait_until(lambda: receiver.count == 2)
    assert receiver.messages == ["whole", "one half and the other"]


def test_a_failure_to_close_does_not_stop_the_agent(rig):
    class Clumsy(logferry.Sink, name="clumsy"):
        def close(self):
            raise BrokenPipeError

    rig.components.append(Clumsy)
    rig.configure(sink={"type": "clumsy"})
    rig.start()
    rig.configure()
    assert rig.reload() == []
    rig.write(["a"])
    rig.wait_for(1)
    assert rig.stop().ok


def test_no_source_is_stopped_while_the_state_cannot_be_written(rig, monkeypatch):
    def fail(self):
        raise WriteFailed("the disk is full")

    rig.configure()
    rig.start()
    before = rig.agent.topology.sources["app"]
    with monkeypatch.context() as patch:
        patch.setattr(CommitLog, "commit_everything", fail)
        rig.configure({"host": "other"})
        assert rig.reload() == ["the disk is full"]
    assert rig.agent.topology.sources["app"] == before


def test_reloads_free_the_tables_that_are_not_at_work(rig, monkeypatch):
    def configure(output_field):
        lookup = {"type": "lookup", "table_file": "t.csv", "key_fields": ["message"]}
        rig.configure({}, lookup | {"lookup_value_field": "team", "output_field": output_field})

    def load_file(options, load=loaders.load_file):
        tables.append(load(options))
        return tables[-1]

    def tables_in_use():
        alone, *others = map(sys.getrefcount, [kernels.Table(), *tables])
        return [count > alone + 1 for count in others]

    tables = []
    monkeypatch.setattr(loaders, "load_file", load_file)
    (rig.folder / "t.csv").write_text("message,team\na,red\n")
    configure("first")
    rig.start()
    for output_field in ("second", "third", "third"):
        configure(output_field)
        assert rig.reload() == []
    rig.add("sinks.wrong", type="none")
    assert rig.reload()
    wait_until(lambda: tables_in_use() == [False, False, True, False, False])


def test_a_replaced_transform_is_freed_though_it_refers_to_itself(rig, request):
    def reload_with(tag):
        rig.configure({}, tagging(tag))
        assert rig.reload() == []

    gc.disable()  # a quiet agent makes too few objects to set off a collection
    request.addfinalizer(gc.enable)
    rig.configure({}, tagging("first"))
    rig.start()
    reload_with("second")
    second = weakref.ref(rig.agent.topology.config.graph.nodes["t1"].component)
    second().itself = second()
    reload_with("third")
    wait_until(lambda: second() is None)

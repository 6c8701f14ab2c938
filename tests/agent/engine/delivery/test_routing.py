import json
import threading
from urllib.parse import quote

import pytest

from logferry.engine.delivery import dispatch, lane_table
from support.receiver import Receiver
from support.rig import free_port, wait_until


def send(rig, events, **sink):
    rig.given = [events]
    rig.configure({"type": "given"}, sink=sink)
    return rig.run_once().ok


def by_path(receiver):
    arrived = {}
    for seen in list(receiver.requests):
        if seen.status == 200:
            arrived.setdefault(seen.path, []).extend(json.loads(line)["n"] for line in seen.body.splitlines())
    return arrived


def test_a_value_stays_a_value_in_a_url(rig, receiver):
    values = ["a/../b", "x?y=1#z", "a b\r\nHost: c", "%2e%2e", "é", "@other.example", 7]
    events = [{"app": value, "n": n} for n, value in enumerate(values)]
    assert send(rig, events, type="http", url=receiver.url + "/in/{app}?from={app}")
    escaped = [quote(str(value), "") for value in values]
    assert by_path(receiver) == {f"/in/{text}?from={text}": [n] for n, text in enumerate(escaped)}


def test_a_value_stays_one_name_in_a_path(rig):
    events = [{"app": value} for value in ["../up", "/etc/x", ".hidden", "a\nb", "plain"]]
    assert send(rig, events, type="file", path="out/{app}/events.ndjson")
    names = {path.name for path in (rig.folder / "out").iterdir()}
    assert names == {"%2E.%2Fup", "%2Fetc%2Fx", "%2Ehidden", "a%0Ab", "plain"}


UNROUTABLE = [{"n": 0}, *({"app": value, "n": 0} for value in ["", "..", ".", "x" * 201, None, ["a"]])]


def test_what_cannot_be_routed_is_a_dead_letter(rig, receiver):
    assert send(rig, [*UNROUTABLE, {"app": "a", "n": 1}], type="http", url=receiver.url + "/{app}")
    assert (by_path(receiver), len(rig.dead_letters())) == ({"/a": [1]}, len(UNROUTABLE))


def test_or_goes_to_the_fallback(rig, receiver):
    assert send(rig, UNROUTABLE, type="http", url=receiver.url + "/{app}", fallback=receiver.url + "/rest")
    assert (by_path(receiver), rig.dead_letters()) == ({"/rest": [0] * len(UNROUTABLE)}, [])


@pytest.mark.parametrize("url", ["http://{host}/in", "http://logs.example{path}", "http://a:{port}/"])
def test_an_event_cannot_choose_the_host(rig, url):
    rig.configure(sink={"type": "http", "url": url})
    assert "only after the host" in rig.mistakes()[0]


def tail_routed(rig, receiver, status_of):
    receiver.answer = lambda body: status_of(body)
    rig.configure({}, {"type": "json"}, sink={"type": "http", "url": receiver.url + "/{app}"})
    rig.start()


def write(rig, numbers, apps):
    rig.write([json.dumps({"app": apps[n % len(apps)], "n": n}) for n in numbers])


def test_one_that_is_down_holds_up_no_other_and_keeps_its_order_across_a_restart(rig, receiver):
    write(rig, range(40_000), "ab")
    tail_routed(rig, receiver, lambda body: 503 if b'"app":"a"' in body else 200)
    wait_until(lambda: receiver.count == 20_000 == rig.spooled())
    rig.stop()
    write(rig, range(40_000, 40_010), "ab")
    receiver.answer = lambda body: 200
    assert rig.run_once().ok
    assert by_path(receiver) == {"/a": list(range(0, 40_010, 2)), "/b": list(range(1, 40_010, 2))}


@pytest.mark.parametrize("apps", ["a", "ab"])
def test_a_lasting_404_is_final_only_while_others_succeed(rig, receiver, monkeypatch, apps):
    monkeypatch.setattr(dispatch, "MISSING_FOR_GOOD_AFTER", 0.2)
    write(rig, range(4), apps)
    tail_routed(rig, receiver, lambda body: 404 if b'"app":"a"' in body else 200)
    wait_until(lambda: len(receiver.requests) > 2)
    write(rig, [5], apps)
    if apps == "a":
        wait_until(lambda: len(receiver.requests) > 20)
    else:
        # The dead letters may come before the last event is sent, and a stop would leave that in the spool.
        wait_until(lambda: (len(rig.dead_letters()), receiver.count) == (2, 3))
    rig.stop()
    assert (rig.spooled(), len(rig.dead_letters())) == ((5, 0) if apps == "a" else (0, 2))


def test_destinations_beyond_the_limit_lose_nothing_and_keep_their_order(rig, receiver, monkeypatch):
    monkeypatch.setattr(lane_table, "MAX_LANES", 4)
    rig.given = [
        [{"app": n % 20, "n": n} for n in range(start, start + 100)] for start in range(0, 1000, 100)
    ]
    rig.configure({"type": "given"}, sink={"type": "http", "url": receiver.url + "/{app}"})
    assert rig.run_once().ok
    assert by_path(receiver) == {f"/{app}": list(range(app, 1000, 20)) for app in range(20)}


def test_among_many_one_that_is_down_holds_up_no_other_and_all_keep_their_order(rig, receiver):
    apps = "abcdefghijklmnop"
    write(rig, range(48_000), apps)
    tail_routed(rig, receiver, lambda body: 503 if b'"app":"a"' in body else 200)
    wait_until(lambda: (receiver.count, rig.spooled()) == (45_000, 3000))
    write(rig, range(48_000, 64_000), apps)
    rig.stop()
    receiver.answer = lambda body: 200
    assert rig.run_once().ok
    assert by_path(receiver) == {f"/{app}": list(range(at, 64_000, 16)) for at, app in enumerate(apps)}


def test_a_key_keeps_to_its_shard_in_order(rig, receiver):
    events = [{"user": f"u{n % 50}", "n": n} for n in range(1000)]
    with Receiver() as other:
        for urls in ([receiver.url, other.url], [other.url, receiver.url]):
            assert send(rig, events, type="http", url=urls, shard_key="user")
    users = [{event["user"] for event in shard.events} for shard in (receiver, other)]
    assert all(users)
    assert not users[0] & users[1]
    for shard, own in zip((receiver, other), users, strict=True):
        assert shard.events == 2 * [event for event in events if event["user"] in own]


def test_check_refuses_a_loop(rig):
    port, kafka = free_port(), {"type": "kafka", "brokers": ["127.0.0.1:9092"]}
    hec = {"type": "hec", "token": "t", "listen": f"127.0.0.1:{port}"}
    for source, sink in [
        ({}, {"type": "file", "path": "logs/{host}.log"}),
        (kafka | {"topics": ["^app-.*"], "group": "g"}, kafka | {"topic": "app-{key}"}),
        (hec, {"type": "http", "url": f"http://localhost:{port}/services/collector"}),
        (hec, {"type": "splunk_hec", "url": f"http://127.0.0.1:{port}", "token": "t"}),
    ]:
        rig.configure(source, sink=sink)
        (mistake,) = rig.mistakes()
        assert "round for ever" in mistake


def test_a_dynamic_loop_is_caught_at_run_time(rig):
    rig.write(["copy.log", "copy.txt"])
    rig.configure(sink={"type": "file", "path": "logs/{message}"})
    assert rig.run_once().ok
    assert sorted(path.name for path in rig.logs.iterdir()) == ["app.log", "copy.txt"]
    assert ["round for ever" in letter.reason for letter in rig.dead_letters()] == [True]


def test_several_requests_in_flight(rig):
    together = threading.Barrier(3, timeout=20)
    rig.answer = lambda name, batch: (together.wait(), None)[1]
    rig.given = [[{"message": str(number)}] for number in range(6)]
    rig.configure({"type": "given"}, sink={"requests_in_flight": 3, "batch_size": 1})
    assert rig.run_once().ok
    assert sorted(rig.messages()) == list("012345")

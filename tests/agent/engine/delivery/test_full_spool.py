import json
import threading
import time

import pytest

from logferry import Reject, Retry
from logferry.state import State
from support.rig import numbered, wait_until


def queue_of(rig, sink="out"):
    return rig.agent.topology.commit_log.queues[sink]


@pytest.mark.parametrize("hangs", [False, True])
def test_a_best_effort_sink_drops_its_oldest_events_and_holds_up_no_other(rig, hangs):
    is_back, lines = threading.Event(), numbered(0, 100_000, width=100)

    def answer(name, batch):
        if name == "cheap" and not is_back.wait(None if hangs else 0):
            raise Retry("down")

    rig.answer = answer
    rig.write(lines)
    rig.configure(
        sinks={"out": {}, "cheap": {"spool_size": "1MB", "when_full": "drop", "batch_size": "50kB"}}
    )
    rig.start()
    queue = queue_of(rig, "cheap")
    try:
        rig.wait_for(len(lines))
        wait_until(lambda: rig.spooled() == queue.undelivered and queue.room.spool_size < 1_100_000)
    finally:
        is_back.set()
    wait_until(lambda: not queue.undelivered)
    kept = rig.messages("cheap")
    assert (len(kept) + queue.dropped, kept, rig.dead_letters()) == (len(lines), sorted(kept), [])
    assert kept[-5000:] == lines[-5000:] and len(kept) < 10_000


def test_a_best_effort_sink_that_keeps_up_drops_nothing(rig, monkeypatch):
    monkeypatch.setattr("logferry.engine.delivery.room.DROP_AFTER", 30)
    rig.write(numbered(0, 100_000))
    rig.configure(sink={"spool_size": "1kB", "when_full": "drop", "batch_wait": "1h"})
    assert rig.run_once().ok
    assert rig.messages() == numbered(0, 100_000)


@pytest.mark.parametrize("dead", ["a", "ab"])
def test_a_dead_destination_makes_way_only_if_another_works(rig, receiver, dead):
    apps = ["a" if n < 10_000 or n % 2 else "b" for n in range(30_000)]
    rig.write([json.dumps({"app": app, "n": n}) for n, app in enumerate(apps)])
    receiver.answer = lambda body: 503 if any(f'"app":"{app}"'.encode() in body for app in dead) else 200
    rig.configure(
        {}, {"type": "json"}, sink={"type": "http", "url": receiver.url + "/{app}", "spool_size": "200kB"}
    )
    rig.start()
    if dead == "a":
        wait_until(lambda: receiver.count == 10_000 and queue_of(rig).dead_letter_count > 15_000)
        wait_until(lambda: queue_of(rig).room.spool_size <= 200_000)
    else:
        wait_until(lambda: queue_of(rig).retries > 30)
    rig.stop()
    moved = [letter.event[0]["n"] for letter in rig.dead_letters()]
    assert len(moved) > 15_000 if dead == "a" else not moved
    receiver.answer = lambda body: 200
    assert rig.run_once().ok
    assert sorted(moved + [event["n"] for event in receiver.events]) == list(range(30_000))


@pytest.mark.parametrize("refuses", [False, True])
def test_live_lines_pass_history_that_has_filled_the_spool(rig, refuses):
    def answer(name, batch):
        time.sleep(0.02)
        if refuses and "old" in batch.values("message"):
            raise Reject("too old")

    rig.answer = answer
    rig.write(["old"] * 500_000, rig.logs / "history.log")
    rig.configure(sink={"spool_size": "100kB", "batch_events": 3})
    rig.start()
    wait_until(lambda: queue_of(rig).room.is_spool_full)
    for line in numbered(0, 3):
        rig.write([line])
        wait_until(lambda line=line: line in rig.messages())
    assert queue_of(rig).room.is_spool_full and queue_of(rig).undelivered < 200_000


def test_a_log_and_its_rotations_keep_their_order_in_a_backlog(rig):
    rig.answer = lambda name, batch: dict.fromkeys(range(len(batch)), Retry("down"))
    rig.write(numbered(0, 5000), rig.logs / "app.log.1")
    rig.write(numbered(5000, 5001))
    rig.configure({"paths": ["logs/app.log*"]}, sink={"batch_size": "10kB"})
    assert not rig.run_once().ok
    rig.answer = lambda name, batch: None
    assert rig.run_once().ok
    assert rig.messages() == numbered(0, 5001)


def test_a_sink_that_only_makes_dead_letters_makes_no_useful_progress(rig):
    rig.answer = lambda name, batch: {
        n: Reject("no", certain=True) for n, e in enumerate(batch) if e["message"] != "ok"
    }
    rig.write(numbered(0, 20))
    rig.configure()
    rig.start()
    wait_until(lambda: len(rig.dead_letters()) == 20)
    assert "every event becomes a dead letter" in queue_of(rig).failure().reason
    rig.write(["ok"])
    wait_until(lambda: queue_of(rig).failure() is None)


def test_a_dead_destination_leaves_room_in_the_dead_letters(rig, receiver):
    rig.write([json.dumps({"app": "ab"[n % 100 == 0], "n": n}) for n in range(30_000)])
    receiver.answer = lambda body: 503 if b'"app":"a"' in body else 200
    sink = {"type": "http", "url": receiver.url + "/{app}", "spool_size": "200kB"}
    rig.configure({}, {"type": "json"}, sink=sink, dead_letters_size="1MB")
    rig.start()
    wait_until(lambda: queue_of(rig).dead_letters_size >= 500_000 and queue_of(rig).retries > 30)
    assert queue_of(rig).dead_letters_size < 750_000


def test_a_best_effort_sink_on_a_full_disk_drops_new_events_and_keeps_its_spool(rig, monkeypatch):
    rig.answer = lambda name, batch: (
        dict.fromkeys(range(len(batch)), Retry("down")) if name == "cheap" else None
    )
    rig.write(numbered(0, 100))
    rig.configure(sinks={"out": {}, "cheap": {"when_full": "drop"}})
    rig.start()
    wait_until(lambda: rig.spooled() == 100 == len(rig.messages()))
    monkeypatch.setattr("logferry.state.State.has_space", lambda state, size: False)
    rig.write(numbered(100, 100_000))
    rig.wait_for(100_000)
    wait_until(lambda: queue_of(rig, "cheap").dropped == 99_900)
    assert rig.spooled() == 100


def test_once_waits_for_a_slow_commit_that_makes_room(rig, monkeypatch):
    commit = State.commit

    def slowly(state, changes):
        time.sleep(0.5)
        return commit(state, changes)

    def after_spooling(name, batch):
        time.sleep(0.2)
        return answer(name, batch)

    monkeypatch.setattr(State, "commit", slowly)
    rig.answer, answer = after_spooling, rig.answer
    lines = numbered(0, 60_000, width=50)
    rig.write(lines)
    rig.configure(sink={"spool_size": "1B"})
    assert rig.run_once().ok
    assert rig.messages() == lines

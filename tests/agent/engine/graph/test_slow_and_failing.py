"""Transforms and sources that are slow, ask for retries, or raise."""

import asyncio
import sys
import threading
import time

import pytest

import logferry
from logferry import Batch, Fatal, Retry
from logferry.engine.graph import call_size
from logferry.engine.status import status_of
from support.rig import numbered, wait_until


def add_transform(rig, apply, **members):
    members["apply"] = lambda self, batch: apply(batch)
    rig.components.append(type("Own", (logferry.Transform,), members, name="own"))


def add_source(rig, run):
    def open_(self, context):
        self.context = context

    rig.components.append(type("Poll", (logferry.Source,), {"open": open_, "run": run}, name="poll"))


def status(rig, name):
    return next(each for each in status_of(rig.agent.topology).components if each.name == name)


@pytest.fixture(autouse=True)
def short_calls(monkeypatch):
    monkeypatch.setattr(call_size, "CALL_TIME", 0.02)


def test_a_slow_transform_delivers_as_it_goes_is_named_and_resumes_after_a_stop(rig):
    delay, seen = [0.005], []
    add_transform(rig, lambda batch: (time.sleep(delay[0] * len(batch)), seen.extend(batch), batch)[2])
    rig.write(numbered(0, 5000))
    rig.configure({}, {"type": "own"})
    rig.start()
    wait_until(lambda: len(rig.messages()) > 20 and status(rig, "t1").is_slow)
    assert "ms an event" in status(rig, "t1").trouble
    assert rig.stop().ok and len(rig.messages()) < 2500
    rig.log.unlink()
    delay[0] = 0
    assert rig.run_once().ok
    assert (rig.messages(), len(seen)) == (numbered(0, 5000), 5000)
    assert not rig.query("SELECT key FROM saved WHERE component LIKE 'input:%'")


def test_a_call_with_a_fixed_cost_still_gets_large_batches(rig):
    sizes = []
    add_transform(rig, lambda batch: (time.sleep(0.03), sizes.append(len(batch)), batch)[2])
    rig.write(numbered(0, 5000))
    rig.configure({}, {"type": "own"})
    assert rig.run_once().ok
    assert rig.messages() == numbered(0, 5000) and max(sizes) > 500


def test_a_transform_that_hangs_holds_up_no_other_source_even_of_the_same_sink(rig):
    released = threading.Event()
    add_transform(rig, lambda batch: released.wait() and batch)
    rig.write(["held"])
    rig.write(["free"], rig.folder / "other.txt")
    rig.configure({}, {"type": "own"}, sink={"inputs": ["t1", "other"]})
    rig.config.write_text(
        rig.config.read_text() + '\n[sources.other]\ntype = "file"\npaths = ["other.txt"]\n'
    )
    rig.start()
    try:
        wait_until(lambda: rig.messages() == ["free"] and __file__ in status(rig, "t1").trouble)
    finally:
        released.set()
    rig.wait_for(2)


@pytest.mark.parametrize("error", [SystemExit(3), asyncio.CancelledError()], ids=repr)
def test_exceptions_that_would_end_a_program_make_dead_letters(rig, error):
    def refuse(word, batch):
        if word in batch.values("message"):
            raise error

    add_transform(rig, lambda batch: refuse("t", batch) or batch)
    rig.answer = lambda name, batch: refuse("s", batch)
    rig.write("atbsc")
    rig.configure({}, {"type": "own"})
    assert (rig.run_once(), rig.messages()) == ((True, 2), list("abc"))


@pytest.mark.parametrize("safe_to_repeat", [False, True])
def test_events_that_vanish_in_a_second_call_are_kept(rig, safe_to_repeat):
    seen = set()

    def is_new(event):
        if event["message"] == "bad":
            raise ValueError("bad")
        return event["message"] not in seen and not seen.add(event["message"])

    add_transform(rig, lambda batch: batch.filter(is_new), safe_to_repeat=safe_to_repeat)
    rig.write([*numbered(0, 900), "bad", *numbered(900, 1000)])
    rig.configure({}, {"type": "own"})
    assert rig.run_once().ok
    dead = [letter.event[0]["message"] for letter in rig.dead_letters()]
    assert dead == ["bad"] if safe_to_repeat else sorted(dead + rig.messages()) == ["bad", *numbered(0, 1000)]


def test_a_transform_that_asks_for_retries_is_unhealthy_and_loses_nothing_across_a_reload_and_a_stop(
    rig, monkeypatch
):
    monkeypatch.setattr("logferry.engine.status.UNHEALTHY_AFTER", 0.1)
    is_down = [True]

    def apply(batch):
        if is_down[0]:
            raise Retry("the API is away")
        return batch

    add_transform(rig, apply)
    rig.write(numbered(0, 100))
    rig.configure({}, {"type": "own"})
    rig.start()
    wait_until(lambda: "transforms.t1 has failed" in "".join(status_of(rig.agent.topology).problems))
    rig.configure({}, {"type": "own", "description": "edited"})
    assert rig.reload() == []
    rig.configure()
    assert "still has events" in rig.reload()[0]
    rig.stop()
    with pytest.raises(Fatal, match='holds events of a transform "t1"'):
        rig.run_once()
    rig.log.unlink()
    rig.configure({}, {"type": "own"})
    assert not rig.run_once().ok
    is_down[0] = False
    assert (rig.run_once(), rig.messages()) == ((True, 0), numbered(0, 100))


def test_a_start_without_a_transform_that_holds_events_is_refused_until_it_has_finished(rig):
    class Hold(logferry.Transform, name="hold"):
        def open(self, context):
            self.context, self.held = context, context.load().get("held", [])

        def apply(self, batch):
            self.held += batch
            self.context.save("held", self.held)
            return Batch()

        def tick(self):
            return None

        def finish(self):
            self.context.save("held", [])
            return self.held

    rig.components.append(Hold)
    rig.write("ab")
    rig.configure({}, {"type": "hold"})
    rig.start()
    wait_until(lambda: rig.agent.topology.meters.of("t1").events_in[""] == 2)
    rig.stop()
    rig.configure()
    with pytest.raises(Fatal, match='holds events of a transform "t1"'):
        rig.run_once()
    rig.configure({}, {"type": "hold"})
    assert rig.run_once().ok
    rig.configure()
    assert (rig.run_once().ok, rig.messages()) == (True, ["a", "b"])


@pytest.mark.parametrize("error", [Retry("away"), SystemExit(1)], ids=repr)
def test_a_source_is_run_again_from_what_it_emitted(rig, error):
    def run(self, feed):
        number = self.context.load().get("next", 0)
        self.context.save("next", number + 1)
        feed.emit([{"message": str(number)}])
        self.context.save("next", 99)
        if number < 3:
            raise error

    add_source(rig, run)
    rig.configure({"type": "poll"})
    rig.start()
    rig.wait_for(4)
    assert (rig.stop().ok, rig.messages()) == (True, list("0123"))


@pytest.mark.parametrize("status", [0, 1])
def test_once_ends_when_a_source_exits(rig, status):
    add_source(rig, lambda self, feed: (feed.emit([{"message": "a"}]), sys.exit(status)))
    rig.configure({"type": "poll"})
    assert (rig.run_once().ok, rig.messages()) == (not status, ["a"])


def test_new_events_of_successive_calls_keep_their_order(rig):
    add_transform(rig, lambda batch: Batch([dict(event) for event in batch]))
    rig.write(numbered(0, 1000))
    rig.configure({}, {"type": "own"})
    assert (rig.run_once().ok, rig.messages()) == (True, numbered(0, 1000))


def test_a_poll_that_hangs_is_shown(rig, monkeypatch):
    monkeypatch.setattr("logferry.api.polling_source.SLOW_POLL", 0.05)
    released = threading.Event()
    poll = lambda self, cursor: released.wait() and ([], None)  # noqa: E731
    rig.components.append(type("Poll", (logferry.PollingSource,), {"poll": poll}, name="poll"))
    rig.configure({"type": "poll"})
    rig.start()
    try:
        wait_until(lambda: "one poll has taken" in "".join(status(rig, "app").warnings))
    finally:
        released.set()


def test_once_gives_up_a_source_that_keeps_asking_for_retries(rig, caplog):
    def run(self, feed):
        feed.wait(0.001)
        raise Retry("away")

    add_source(rig, run)
    rig.configure({"type": "poll"})
    assert not rig.run_once().ok
    assert "sources.app: away; the next run" in caplog.text


def test_a_callback_that_raises_or_hangs_delays_no_commit(rig):
    released, heard = threading.Event(), []

    def run(self, feed):
        feed.emit([{"message": "a"}], lambda: 1 / 0)
        feed.emit([{"message": "b"}], released.wait)
        time.sleep(0.2)
        self.context.save("last", "c")
        feed.emit([{"message": "c"}], lambda: heard.append("c"))
        feed.wait(60)

    add_source(rig, run)
    rig.configure({"type": "poll"})
    rig.start()
    wait_until(lambda: rig.query("SELECT 1 FROM saved WHERE key = 'last'"))
    assert heard == []
    released.set()
    assert (rig.stop().ok, heard) == (True, ["c"])


def test_a_transform_stays_on_its_thread_when_a_reload_joins_two_parts(rig):
    threads = {}

    class Note(logferry.Transform, name="note"):
        def open(self, context):
            threads[id(self)] = self, {threading.current_thread()}

        def apply(self, batch):
            threads[id(self)][1].add(threading.current_thread())
            return batch

        def close(self):
            threads[id(self)][1].add(threading.current_thread())

    def configure(*transforms, sink):
        rig.configure({}, {"type": "note"}, {"type": "note", "inputs": ["other"]}, *transforms, sink=sink)
        rig.config.write_text(
            rig.config.read_text() + '\n[sources.other]\ntype = "file"\npaths = ["other.txt"]\n'
        )

    rig.components.append(Note)
    configure(sink={"inputs": ["t1", "t2"]})
    rig.start()
    configure({"type": "note", "inputs": ["t1", "t2"]}, sink={})
    assert rig.reload() == []
    rig.write("a")
    rig.write("b", rig.folder / "other.txt")
    rig.wait_for(2)
    rig.stop()
    assert [len(used) for _, used in threads.values()] == [1, 1, 1, 1]


def test_on_delivery_waits_for_events_that_wait_for_a_transform(rig):
    heard = []

    def run(self, feed):
        feed.emit(
            [{"message": text} for text in numbered(0, 100)], on_delivery=lambda: heard.append(rig.messages())
        )
        feed.wait(60)

    add_source(rig, run)
    add_transform(rig, lambda batch: time.sleep(0.003 * len(batch)) or batch)
    rig.configure({"type": "poll"}, {"type": "own"})
    rig.start()
    wait_until(lambda: heard)
    assert heard == [numbered(0, 100)]


def test_ticks_go_on_during_a_backlog(rig):
    tick = lambda self: [{"message": "tick"}]  # noqa: E731
    add_transform(rig, lambda batch: time.sleep(0.01 * len(batch)) or batch, tick_interval=0.05, tick=tick)
    rig.write(numbered(0, 5000))
    rig.configure({}, {"type": "own"})
    rig.start()
    wait_until(lambda: rig.messages()[20:].count("tick") > 3)
    assert len(rig.messages()) < 2500


def test_one_bad_event_from_finish_does_not_lose_the_others(rig):
    add_transform(rig, lambda batch: batch, finish=lambda self: [{"message": "a"}, {"message": object()}])
    rig.configure({"type": "given"}, {"type": "own"})
    assert (rig.run_once(), rig.messages()) == ((True, 1), ["a"])


def test_once_waits_for_a_slow_transform_with_a_large_backlog(rig):
    add_transform(rig, lambda batch: time.sleep(0.002 * len(batch)) or batch)
    rig.given = [[{"message": f"{number} {'x' * 40_000}"} for number in range(300)]]
    rig.configure({"type": "given"}, {"type": "own"})
    assert (rig.run_once().ok, len(rig.messages())) == (True, 300)


def test_a_transform_that_is_slow_to_open_in_a_reload_holds_up_no_other_part(rig):
    def open_(self, context):
        rig.write(["free"])
        wait_until(lambda: rig.messages() == ["free"], 10)
        raise asyncio.CancelledError

    add_transform(rig, lambda batch: batch, open=open_)
    other = '\n[sources.other]\ntype = "file"\npaths = ["other.txt"]\n'
    rig.configure()
    rig.start()
    rig.configure({}, {"type": "own", "inputs": ["other"]}, sink={"inputs": ["app", "t1"]})
    rig.config.write_text(rig.config.read_text() + other)
    assert "CancelledError" in rig.reload()[0]


def test_a_stop_while_a_reload_closes_a_transform_loses_nothing(rig):
    def close(self):
        rig.write(["during"])
        time.sleep(0.5)
        rig.agent.stop()
        time.sleep(0.2)

    add_transform(rig, lambda batch: batch, close=close)
    rig.write(["before"])
    rig.configure({}, {"type": "own"})
    rig.start()
    rig.wait_for(1)
    rig.configure({}, {"type": "json"})
    rig.reload()
    rig.stop()
    assert (rig.run_once().ok, rig.messages()) == (True, ["before", "during"])

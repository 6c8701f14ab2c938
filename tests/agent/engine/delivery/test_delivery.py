import itertools
import threading
import time

import pytest

from logferry import Fatal, Reject, Retry, TooLarge
from logferry.engine.delivery import requests
from support.rig import numbered, wait_until


def raising(error, when=lambda batch: True, sink="out"):
    def answer(name, batch):
        if name == sink and when(batch):
            raise error

    return answer


def poisoned(batch):
    return any("poison" in message for message in batch.values("message"))


def recover(rig):
    rig.answer = lambda name, batch: None


def buried(rig):
    return [letter.event[0]["message"] for letter in rig.dead_letters()]


def test_an_outage_is_retried_without_limit_and_keeps_the_order(rig):
    rig.answer = raising(Retry("down"))
    rig.configure()
    rig.start()
    for start in range(0, 300, 100):
        rig.write(numbered(start, start + 100))
        wait_until(lambda start=start: rig.spooled() == start + 100)
    wait_until(lambda: len(rig.attempts) > 25)
    recover(rig)
    rig.write(numbered(300, 400))
    rig.wait_for(400)
    assert rig.stop() == (True, 0)
    assert (rig.messages(), rig.spooled()) == (numbered(0, 400), 0)


def test_a_sink_that_is_down_holds_up_no_other_and_outlives_the_files(rig):
    lines = numbered(0, 60_000, width=200)
    rig.answer = raising(Retry("down"), sink="slow")
    rig.write(lines)
    rig.configure(sinks={"slow": {}, "fast": {}})
    rig.start()
    rig.wait_for(len(lines), "fast")
    rig.stop()
    rig.log.unlink()
    recover(rig)
    assert rig.run_once().ok
    assert rig.messages("slow") == rig.messages("fast") == lines
    assert rig.event_ids("slow") == rig.event_ids("fast")
    assert (rig.state / "state.db").stat().st_size < 10 << 20


def test_a_request_that_hangs_is_spooled_and_not_repeated_once_it_is_answered(rig):
    answered = threading.Event()
    rig.answer = lambda name, batch: answered.wait() and None
    rig.write(numbered(0, 10))
    rig.configure()
    rig.start()
    wait_until(lambda: rig.spooled() == 10)
    threading.Timer(0.3, answered.set).start()
    rig.stop()
    rig.run_once()
    assert rig.messages() == numbered(0, 10)


def test_a_full_spool_slows_reading_and_drops_nothing(rig):
    lines = numbered(0, 100_000, width=100)
    rig.answer = raising(Retry("down"))
    rig.write(lines)
    rig.configure(sink={"spool_size": "2MB"})
    assert not rig.run_once().ok
    assert 0 < rig.spooled() < 25_000
    rig.start()
    wait_until(lambda: len(rig.attempts) > 3)
    recover(rig)
    rig.wait_for(len(lines))
    assert rig.messages() == lines


def test_a_stop_amid_a_spooled_chunk_repeats_nothing(rig):
    lines = numbered(0, 1000)
    rig.write(lines)
    rig.configure(sink={"batch_size": "10kB"})
    for accepted in (0, 300, 600):
        rig.answer = raising(Retry("down"), lambda batch, accepted=accepted: len(rig.messages()) >= accepted)
        assert not rig.run_once().ok
        assert rig.spooled() + len(rig.messages()) == 1000
    recover(rig)
    rig.run_once()
    assert rig.messages() == lines


@pytest.mark.parametrize("places", [[0], [499], [999], [3, 4, 5, 700], list(range(100, 160))])
def test_only_the_guilty_events_become_dead_letters(rig, places):
    lines = [f"poison {n}" if n in places else line for n, line in enumerate(numbered(0, 1000))]
    rig.answer = raising(Reject("no"), poisoned)
    rig.write(lines)
    rig.configure()
    assert rig.run_once() == (True, len(places))
    assert buried(rig) == [lines[place] for place in places]
    assert rig.messages() == [line for line in lines if "poison" not in line]


def test_an_event_refused_alone_is_parked_until_another_is_accepted(rig):
    rig.answer = raising(Reject("no"), poisoned)
    rig.write(["poison"])
    rig.configure()
    assert not rig.run_once().ok
    assert (rig.spooled(), buried(rig)) == (1, [])
    rig.start()
    rig.write(["good"])
    wait_until(lambda: buried(rig) == ["poison"])
    assert (rig.messages(), rig.spooled()) == (["good"], 0)


@pytest.mark.parametrize("refusal", [Reject("no"), TooLarge("no"), KeyError("a bug")])
@pytest.mark.parametrize("count", [3, 2000])
def test_refusing_everything_is_an_outage_that_makes_no_dead_letters(rig, refusal, count):
    rig.answer = raising(refusal)
    rig.write(numbered(0, count))
    rig.configure()
    rig.start()
    wait_until(lambda: len(rig.attempts) > min(10 * count, 150) and rig.spooled() == count)
    refused = len(rig.attempts)
    # From the next try of the oldest event, so that no later one overtakes it.
    rig.answer = raising(
        refusal, lambda batch: not rig.messages() and batch[0]["message"] != numbered(0, 1)[0]
    )
    rig.wait_for(count)
    assert rig.stop() == (True, 0)
    assert rig.messages() == numbered(0, count)
    assert len(rig.attempts) - refused < 100


def test_the_size_that_cured_a_413_is_remembered(rig):
    refusals = []
    rig.answer = raising(TooLarge("413"), lambda batch: batch.size > 65536 and not refusals.append(1))
    lines = numbered(0, 50_000, width=50)
    rig.write(lines)
    rig.configure()
    rig.run_once()
    assert rig.messages() == lines
    assert len(refusals) < 50 < len(rig.attempts) < 400


def test_one_event_that_can_never_fit_does_not_shrink_later_requests(rig):
    rig.answer = raising(TooLarge("413"), lambda batch: batch.size > 100_000)
    rig.write(["first", "y" * 200_000, *numbered(0, 5000)])
    rig.configure()
    assert rig.run_once() == (True, 1)
    assert len(rig.attempts) < 100


def test_verdicts_on_single_events(rig):
    turns = itertools.chain([{1: Reject("bad"), 2: Retry("busy")}], itertools.repeat(None))
    rig.answer = lambda name, batch: next(turns)
    rig.transform([{"message": text} for text in "abcd"])
    assert (rig.messages(), buried(rig)) == (["a", "d", "c"], ["b"])


def test_full_dead_letters_stop_reading_until_they_are_purged(rig):
    rig.answer = raising(Reject("no"), poisoned)
    rig.write(["poison", "good"])
    rig.configure(dead_letters_size="10B")
    rig.start()
    wait_until(lambda: rig.messages() and buried(rig))
    rig.write(["later"])
    time.sleep(0.6)
    assert rig.messages() == ["good"]
    assert rig.command("dead-letters", "purge", "CONFIG", "--all").returncode == 0
    rig.wait_for(2)
    assert rig.messages() == ["good", "later"]


def test_a_config_that_would_orphan_a_spool_is_refused(rig):
    rig.answer = raising(Retry("down"))
    rig.write("ab")
    rig.configure()
    rig.run_once()
    rig.configure(sinks={"renamed": {}})
    with pytest.raises(Fatal, match='holds 2 events for a sink "out"'):
        rig.run_once()
    assert rig.spooled() == 2


def test_a_bad_event_at_the_front_of_a_long_outage_does_not_hide_its_end(rig, monkeypatch):
    monkeypatch.setattr(requests, "MAX_HELD_MEMORY", 1)
    rig.answer = raising(Reject("no"))
    rig.write(["poison", *"abcd"])
    rig.configure()
    rig.start()
    wait_until(lambda: len(rig.attempts) > 30)
    rig.answer = raising(Reject("no"), poisoned)
    wait_until(lambda: buried(rig) == ["poison"] and len(rig.messages()) == 4)


@pytest.mark.parametrize(("count", "width"), [(3000, 0), (25, 1_000_000)])
def test_a_very_long_run_of_bad_events_ends(rig, monkeypatch, count, width):
    monkeypatch.setattr("logferry.engine.graph.retrying.ONCE_TIMEOUT", 30)
    rig.answer = raising(Reject("no"), poisoned)
    rig.write([*numbered(0, 5), *(f"poison {n} {'x' * width}" for n in range(count)), *numbered(5, 3000)])
    rig.configure()
    assert rig.run_once() == (True, count)
    assert sorted(rig.messages()) == numbered(0, 3000)


def test_the_pieces_of_a_huge_line_that_cannot_fit_hold_nothing_up(rig):
    rig.answer = raising(TooLarge("413"), lambda batch: batch.size > 1 << 20)
    rig.write(["before", "y" * (20 << 20), "after"])
    rig.configure()
    assert rig.run_once() == (True, 20)
    assert rig.messages() == ["before", "after"]


def test_a_parked_event_that_fills_the_spool_is_still_judged(rig):
    rig.answer = raising(Reject("no"), poisoned)
    rig.write(["poison " * 1000])
    rig.configure(sink={"spool_size": "1kB"})
    rig.start()
    wait_until(lambda: rig.spooled() == 1)
    rig.write(["good"])
    wait_until(lambda: buried(rig))
    assert rig.messages() == ["good"]


def test_requests_grow_again_after_a_spell_of_413(rig):
    rig.answer = raising(TooLarge("413"), lambda batch: len(rig.attempts) <= 12)
    rig.write(numbered(0, 100_000))
    rig.configure()
    rig.run_once()
    assert rig.messages() == numbered(0, 100_000)
    assert len(rig.attempts) < 150

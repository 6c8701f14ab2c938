"""Runs the retry policy, on the real queue and spool, against generated destinations. Time is simulated."""

import collections
import logging
import math
import os
import random
import types

import pytest

from logferry import Batch, Origin, Reject, RequestFailed, Retry, TooLarge
from logferry.engine.commit.commit_log import CommitLog
from logferry.engine.commit.step import Step
from logferry.engine.delivery import requests, retry_policy, sender
from logferry.engine.delivery.lane import SHARED_LANE
from logferry.engine.runtime.backpressure import Backpressure
from logferry.state import State

WALKS = max(40, int(os.environ.get("MODEL_STEPS", 0)) // 5000)
LATENCY = 0.02
SINK = {"batch_size": 20_000, "batch_events": None, "batch_wait": 0, "spool_size": 1 << 30}
SINK |= {"when_full": "wait", "idempotent": False, "is_routed": False, "requests_in_flight": 1}
QUIET = logging.Logger("quiet")
QUIET.disabled = True


class Destination:
    """An event is {"log", "n", "bad"}. `outage` is the error that every request gets, if any."""

    def __init__(
        self, random, *, blame=Reject, flakiness=0.0, max_size=math.inf, oversize=TooLarge, rate=1e9
    ):
        self.random, self.blame, self.flakiness, self.rate = random, blame, flakiness, rate
        self.max_size, self.oversize, self.outage = max_size, oversize, None
        self.accepted, self.accepted_at, self.requests = [], {}, []
        self.now = 1000.0

    def __call__(self, batch, route):
        self.now += LATENCY + batch.size / self.rate
        keys = list(zip(batch.values("log"), batch.values("n"), strict=True))
        error = self.outage
        if not error and batch.size > self.max_size:
            error = self.oversize("too large")
        if not error and self.random.random() < self.flakiness:
            error = RequestFailed("flaky")
        if not error and any(batch.values("bad")):
            error = self.blame("bad")
        self.requests.append((keys, error))
        if not error:
            self.accepted += keys
            self.accepted_at |= dict.fromkeys(keys, self.now)
        return error or {}


class World:
    def __init__(self, folder, monkeypatch, destination, **options):
        self.folder, self.destination = folder, destination
        monkeypatch.setattr(sender, "time", types.SimpleNamespace(monotonic=lambda: destination.now))
        monkeypatch.setattr(sender, "random", types.SimpleNamespace(Random=lambda: destination.random))
        self.sink = types.SimpleNamespace(**SINK | options)
        self.written, self.bad, self.counts, self.state = [], set(), collections.Counter(), None
        self.restart()

    def restart(self):
        if self.state:
            self.commit()
            self.state.close()
        self.state = State(self.folder)
        self.state._connection.execute("PRAGMA synchronous = OFF")
        self.commit_log = CommitLog(self.state, Backpressure())
        self.commit_log.configure({"out": self.sink}, 1 << 30)
        self.queue, self.sender = self.commit_log.queues["out"], None

    def commit(self):
        self.commit_log.commit_everything()

    def write(self, log, count, badness=0):
        events = [
            {"log": log, "n": self.counts[log] + n, "bad": self.destination.random.random() < badness}
            for n in range(count)
        ]
        origins = [Origin(log.encode().ljust(16), event["n"], log, 0) for event in events]
        self.counts[log] += count
        self.written += [(log, event["n"]) for event in events]
        self.bad |= {(log, event["n"]) for event in events if event["bad"]}
        self.commit_log.add(Step(), {"out": {SHARED_LANE: (Batch(events, origins), None)}})
        return self.written[-1]

    def run(self, seconds):
        destination, idle_turns = self.destination, 0
        end = destination.now + seconds
        while destination.now < end and self.queue.undelivered:
            (lane,) = self.queue.lanes()
            self.sender = self.sender or sender.Sender(self.sink, QUIET, lane, self.queue)
            before = destination.now
            wait = self.sender.take_turn(destination)
            assert wait.until < math.inf or not lane.undelivered, "it would wait for ever"
            destination.now = max(destination.now, min(wait.until, end))
            idle_turns = idle_turns + 1 if destination.now == before else 0
            assert idle_turns < 100, "it spins"
        destination.now = max(destination.now, end)

    def run_with_a_trickle(self, log, limit=3000):
        """Until all that was written before is settled."""
        for _ in range(limit):
            self.write(log, 1)
            self.run(1)
            if not self.queue.undelivered:
                return
        raise AssertionError(f"{self.queue.undelivered} events are stuck")

    def dead_letters(self):
        self.commit()
        letters = self.state._dead_letters
        return [(each.event[0]["log"], each.event[0]["n"]) for each in letters.read(letters.ids())]


@pytest.fixture
def world_of(tmp_path, monkeypatch):
    worlds = []

    def make(destination=None, seed=0, sink=None, **traits):
        destination = destination or Destination(random.Random(seed), **traits)
        worlds.append(World(tmp_path / str(len(worlds)), monkeypatch, destination, **sink or {}))
        return worlds[-1], destination

    yield make
    for world in worlds:
        world.state.close()


def by_log(keys):
    return sorted(keys, key=lambda key: key[0])


@pytest.mark.parametrize("seed", range(WALKS))
def test_every_good_event_arrives_and_only_bad_ones_are_dead_letters(world_of, monkeypatch, seed):
    pick = (dice := random.Random(seed)).choice
    monkeypatch.setattr(requests, "MAX_HELD_MEMORY", pick([1, 16 << 20, 16 << 20]))
    sink = {"idempotent": pick([False, False, True]), "is_routed": pick([False, True])}
    traits = {
        "blame": pick([Reject, RequestFailed]),
        "flakiness": pick([0, 0, 0.05, 0.15]),
        "max_size": pick([math.inf, math.inf, 3000]),
        "oversize": pick([TooLarge, RequestFailed]),
    }
    world, destination = world_of(seed=seed, sink=sink | {"batch_events": pick([None, 7, 100])}, **traits)
    badness, outages = (
        pick([0, 0, 0.005, 0.05]),
        pick([[], [Retry], [Retry, RequestFailed, Reject, TooLarge]]),
    )
    has_restarted = False
    for _ in range(40):
        rate = pick([badness, badness, badness, badness and 1])
        world.write(pick("abc"), pick([1, 1, 5, 40, 300][: 4 if rate == 1 else 5]), rate)
        if dice.random() < 0.2:
            destination.outage = pick([None, *(outage("down") for outage in outages)])
        if dice.random() < 0.4:
            world.commit()
        if dice.random() < 0.03:
            world.restart()
            has_restarted = True
        world.run(pick([0, 0.05, 1, 30]))
    destination.outage = None
    world.run_with_a_trickle(pick("ad"))

    dead, good = world.dead_letters(), [key for key in world.written if key not in world.bad]
    # A rejection is final soon after another event's success, so an outage of them can begin just then.
    may_misjudge = Reject in outages
    assert set(dead) >= world.bad and len(set(dead)) == len(dead)
    assert set(dead) == world.bad or may_misjudge
    assert set(destination.accepted) | set(dead) == set(world.written)
    assert world.queue.room.spool_size == world.queue.room.uncommitted_size == 0
    if sink["idempotent"]:
        last_writes = reversed(dict.fromkeys(reversed(destination.accepted)))
        assert [key for key in last_writes if key not in dead] == [key for key in good if key not in dead]
    elif not has_restarted:  # an event that was sent ahead is forgotten at a restart
        assert len(set(destination.accepted)) == len(destination.accepted)
    if not (sink["idempotent"] or world.bad or traits["flakiness"] or RequestFailed in outages):
        assert by_log(destination.accepted) == by_log(good)


@pytest.mark.parametrize("error", [Retry, RequestFailed, Reject, TooLarge])
def test_a_long_outage_is_probed_gently_and_its_end_keeps_the_order(world_of, error):
    world, destination = world_of()
    destination.outage = error("down")
    for _ in range(60):
        world.write("a", 100)
        world.write("b", 1)
        world.run(60)
    assert len(destination.requests) < 3600
    world.run(world.sender.take_turn(destination).until - destination.now - 0.001)
    destination.outage, before = None, len(destination.requests)
    world.run(30)
    assert (by_log(destination.accepted), world.dead_letters()) == (by_log(world.written), [])
    assert len(destination.requests) - before < 60


def test_an_unavailable_destination_gets_the_same_request_with_a_growing_backoff(world_of):
    world, destination = world_of()
    world.write("a", 100)
    destination.outage, pauses = Retry("busy"), []
    world.run(0.001)
    for turn in range(21):
        wait = world.sender.take_turn(destination)
        pauses.append(wait.until - destination.now)
        destination.now, destination.outage.after = wait.until, 45 * (turn == 19)
        world.sender.take_turn(destination)
    assert {len(keys) for keys, _ in destination.requests} == {100}
    assert 0.125 <= pauses[0] <= 0.25
    assert all(5 <= pause <= 10 for pause in pauses[6:20])
    assert (len(set(pauses)), pauses[20]) == (21, pytest.approx(45))


def test_an_event_must_fail_alone_ten_times_with_a_success_between_each(world_of):
    world, destination = world_of(blame=RequestFailed)
    world.write("a", 100)
    bad = world.write("a", 1, badness=1)
    world.write("a", 3)
    world.run(3600)
    assert (world.dead_letters(), len(destination.accepted)) == ([], 103)
    world.run_with_a_trickle("b")
    history = "".join("s" * (not error) + "f" * (keys == [bad]) for keys, error in destination.requests)
    assert world.dead_letters() == [bad]
    assert history.count("sf") >= retry_policy.STRIKES


@pytest.mark.parametrize("flakiness", [0.1, 0.5, 0.9])
def test_random_failures_make_no_dead_letter(world_of, flakiness):
    world, destination = world_of(flakiness=flakiness)
    for _ in range(1500):
        world.write("a", 1)
        world.run(2)
    destination.flakiness = 0
    world.run(30)
    assert (sorted(destination.accepted), world.dead_letters()) == (world.written, [])


class Balancer(Destination):
    def __call__(self, batch, route):
        self.outage = (
            RequestFailed("502") if self.servers[len(self.requests) % len(self.servers)] == "-" else None
        )
        return super().__call__(batch, route)


class RateLimit(Destination):
    window, used = -1, 0

    def __call__(self, batch, route):
        requests, seconds = self.servers
        self.used = self.used + 1 if self.window == self.now // seconds else 1
        self.window, self.outage = self.now // seconds, RequestFailed("403") if self.used > requests else None
        return super().__call__(batch, route)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "servers", ["+-", "+---", "+----+--", "++-----", (1, 1), (1, 2), (1, 10), (3, 5)], ids=str
)
def test_a_broken_load_balancer_or_a_rate_limit_blames_no_event_and_keeps_up(world_of, servers, seed):
    kind = Balancer if isinstance(servers, str) else RateLimit
    world, destination = world_of(kind(random.Random(seed)), sink={"batch_size": 1 << 20})
    destination.servers = servers
    world.write("a", 20_000)
    for _ in range(600):
        world.write("a", 10)
        if seed:
            world.write("b", seed)
        world.run(0.5)
    assert (world.dead_letters(), world.queue.undelivered < 1500) == ([], True)
    assert len(destination.requests) < 1500


@pytest.mark.parametrize("latency", [0, 20])
def test_requests_are_kept_short_on_a_slow_link_but_not_for_a_slow_server(world_of, monkeypatch, latency):
    monkeypatch.setitem(globals(), "LATENCY", latency)
    world, destination = world_of(sink={"batch_size": 1 << 20}, rate=1e9 if latency else 50_000)
    world.write("a", 200_000)
    world.run(100)
    sizes = [len(keys) for keys, _ in destination.requests]
    assert sizes[-1] > sizes[0] * 0.9 if latency else sizes[-1] < sizes[0] / 5


def test_requests_shrink_to_what_a_slow_link_can_carry_and_stay_near_that(world_of):
    world, destination = world_of(sink={"batch_size": 1 << 20}, max_size=20_000, oversize=RequestFailed)
    world.write("a", 50_000)
    world.run(600)
    sizes = [len(keys) for keys, error in destination.requests if not error]
    assert destination.accepted == world.written
    assert len(destination.requests) - len(sizes) < 20 and sum(sizes) / len(sizes) > 250


@pytest.mark.parametrize("files", [1, 40])
@pytest.mark.parametrize("traits", [{"rate": 50_000}, {"blame": Reject}, {"blame": RequestFailed}], ids=str)
def test_live_lines_do_not_wait_behind_history(world_of, files, traits):
    world, destination = world_of(**traits)
    live = {world.write("live", 1): destination.now}
    for number in range(files):
        world.write(f"old{number}", 80_000 // files, badness="blame" in traits)
    for _ in range(30):
        live[world.write("live", 1)] = destination.now
        world.run(1)
    assert world.queue.undelivered > 10_000
    delays = [destination.accepted_at.get(key, destination.now) - written for key, written in live.items()]
    assert max(delays) < 3


def test_the_last_write_to_a_key_wins_across_logs(world_of):
    world, destination = world_of(sink={"idempotent": True}, rate=50_000)
    world.write("old", 5000)
    world.write("live", 1)
    world.run(60)
    assert destination.accepted == world.written


def test_a_busy_log_does_not_starve_one_that_shared_its_failed_request(world_of):
    world, destination = world_of()
    for turn in range(500):
        destination.outage = RequestFailed("502") if len(destination.requests) < 3 else None
        world.write("a", 1)
        world.write("b", 5 + 20 * (turn == 0))
        world.run(LATENCY)
    assert world.queue.undelivered < 20


def test_short_failures_on_a_quiet_log_do_not_slow_a_later_burst(world_of):
    world, destination = world_of(sink={"batch_size": 1 << 20})
    for _ in range(5):
        until = len(destination.requests) + 3
        world.write("a", 4)
        while len(destination.requests) < until:
            destination.outage = RequestFailed("502")
            world.run(LATENCY)
        destination.outage = None
        for _ in range(4):
            world.run(5)
            world.write("a", 1)
    world.write("a", 50_000)
    world.run(3)
    assert sorted(destination.accepted) == world.written


@pytest.mark.parametrize("is_passed", [False, True])
def test_a_parked_event_is_a_failure_of_the_sink_only_until_others_pass_it(world_of, is_passed):
    world, _ = world_of(blame=RequestFailed)
    world.write("a", 1, badness=1)
    if is_passed:
        world.write("a", 2)
    world.run(60)
    assert (world.queue.undelivered, world.queue.failure() is None) == (1, is_passed)

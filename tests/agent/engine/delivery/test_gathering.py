"""The gatherer, on the real commit log and state."""

import pytest

from logferry import Batch
from logferry.engine.commit import gathering
from logferry.engine.commit.commit_log import CommitLog
from logferry.engine.commit.step import Step
from logferry.engine.delivery.limits import QueueLimits
from logferry.engine.runtime.backpressure import Backpressure
from logferry.state import State
from support.rig import wait_until

LANES = range(1, 11)
ROUTED = QueueLimits(memory=1 << 20, spool=1 << 30, is_routed=True)


class World:
    def __init__(self, state):
        self.state, self.log = state, CommitLog(state, Backpressure())
        self.log.queues = {name: self.log._new_queue(name, {}) for name in ("out", "other")}
        self.out, self.other = self.log.queues.values()
        self.out.room.limits, self.other.room.limits = ROUTED, ROUTED._replace(is_routed=False)
        self.gatherer, self.count = gathering.Gatherer(self.log), 0

    def add(self, sinks=("out",), source="in", text="", may_wait=True):
        """One step, with a position and an event for each lane."""
        self.count += 1
        step, events = Step(touches={source}), Batch([{"n": self.count, "text": text}])
        step.save(source, "position", self.count)
        lanes = {"out": LANES, "other": [0]}
        deliveries = {sink: dict.fromkeys(lanes[sink], (events, None)) for sink in sinks}
        self.gatherer.add(step, deliveries, may_wait=may_wait)

    def chunks(self):
        """The numbers in the chunks of one lane."""
        (log,) = self.out.lanes()[0].logs.values()
        return [chunk.events.values("n") for chunk in log.in_memory]


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.setattr(gathering, "LINGER", 30)
    world = World(State(tmp_path / "state"))
    yield world
    world.gatherer.flush()
    world.state.close()


def test_steps_share_a_chunk_and_no_position_is_stored_before_its_events(world):
    world.add(), world.add(), world.add(sinks=())
    world.log.commit_everything()
    assert (world.state.saved("in"), world.state.spools()) == ({}, {})
    assert world.out.room.gathered_memory > 0
    world.gatherer.flush()
    assert (world.chunks(), world.out.room.gathered_memory) == ([[1, 2]], 0)
    world.log.commit_everything()
    assert world.state.saved("in") == {"position": 3}
    assert [(spool.chunks, spool.events) for spool in world.state.spools().values()] == [(1, 2)] * len(LANES)


def test_events_go_on_in_time_without_the_worker(world, monkeypatch):
    monkeypatch.setattr(gathering, "LINGER", 0.01)
    world.add()
    wait_until(lambda: world.out.undelivered == len(LANES))


@pytest.mark.parametrize("how", [{"may_wait": False}, {"sinks": ("out", "other")}])
def test_a_step_that_cannot_wait_follows_those_that_did(world, how):
    world.add(), world.add(), world.add(**how)
    assert world.chunks() == [[1, 2], [3]]


def test_an_unrelated_step_neither_waits_nor_ends_the_wait(world):
    world.add(), world.add(sinks=("other",), source="elsewhere")
    assert (world.out.undelivered, world.other.undelivered) == (0, 1)


@pytest.mark.parametrize("limits", [ROUTED, ROUTED._replace(memory=1 << 30, spool=1 << 20)])
def test_it_keeps_within_the_memory_and_the_spool(world, limits):
    world.out.room.limits = limits
    for number in range(11):
        world.add(text=f"{number:010000}")
    assert world.out.undelivered > len(LANES)

"""The gatherer, on the real commit log and state."""

import logging
import threading
import time
from types import SimpleNamespace

import pytest

from logferry import Batch
from logferry.engine.commit import gathering
from logferry.engine.commit.commit_log import CommitLog
from logferry.engine.commit.step import Step
from logferry.engine.delivery import lane_table
from logferry.engine.delivery.limits import QueueLimits
from logferry.engine.delivery.sender import Sender
from logferry.engine.runtime.backpressure import Backpressure
from logferry.state import State
from support.rig import wait_until

LANES = range(1, 11)
ROUTED = QueueLimits(memory=1 << 20, spool=1 << 30, is_routed=True)


def spawn(job):
    threading.Thread(target=job).start()


class World:
    def __init__(self, state):
        self.state, self.log = state, CommitLog(state, Backpressure())
        self.log.queues = {name: self.log._new_queue(name, {}) for name in ("out", "other")}
        self.out, self.other = self.log.queues.values()
        self.out.room.limits, self.other.room.limits = ROUTED, ROUTED._replace(is_routed=False)
        self.gatherer, self.count = gathering.Gatherer(self.log, spawn), 0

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


def test_a_backlog_prolongs_the_wait_but_not_for_ever(world, monkeypatch):
    monkeypatch.setattr(gathering, "BACKLOG_SIZE", 1)
    monkeypatch.setattr(gathering, "LINGER", 0.2)
    world.out.room.limits = ROUTED._replace(memory=1 << 30)
    began = time.monotonic()
    wait_until(lambda: world.add() or world.out.undelivered)
    assert time.monotonic() - began >= 0.2
    assert world.chunks()[0][0] == 1


def test_no_position_passes_events_that_an_error_has_lost(world, monkeypatch):
    def fail(*args, **kwargs):
        raise MemoryError

    world.add()
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(world.out, "add", fail)
        world.gatherer.flush()
    with pytest.raises(MemoryError):
        world.add(may_wait=False)
    world.gatherer.flush()
    world.log.commit_everything()
    assert world.state.saved("in") == {}


def test_destinations_beyond_the_limit_share_a_chunk(world, monkeypatch):
    monkeypatch.setattr(lane_table, "MAX_LANES", 4)
    world.add(), world.add()
    chunks = {
        lane.key: [chunk.events.values("n") for log in lane.logs.values() for chunk in log.in_memory]
        for lane in world.out.lanes()
    }
    assert chunks == {0: [[1] * 6, [2] * 6], **{key: [[1], [2]] for key in range(1, 5)}}


def test_lanes_with_a_backlog_share_the_bytes_in_flight(world):
    world.out.room.limits = ROUTED._replace(in_flight=100_000)
    for _ in range(30):
        world.add(text="x" * 1000, may_wait=False)
    sizes, sink = (
        [],
        SimpleNamespace(
            batch_size=1 << 20, batch_events=None, batch_wait=0, idempotent=False, is_routed=True
        ),
    )
    for lane in world.out.lanes():
        Sender(sink, logging.getLogger(), lane, world.out).take_turn(
            lambda events, route: sizes.append(len(events)) or {}
        )
    assert sizes == [10] * len(LANES)
    assert not any(lane.held_memory for lane in world.out.lanes())


def test_an_unrelated_step_neither_waits_nor_ends_the_wait(world):
    world.add(), world.add(sinks=("other",), source="elsewhere")
    assert (world.out.undelivered, world.other.undelivered) == (0, 1)


@pytest.mark.parametrize("limits", [ROUTED, ROUTED._replace(memory=1 << 30, spool=1 << 20)])
def test_it_keeps_within_the_memory_and_the_spool(world, limits):
    world.out.room.limits = limits
    for number in range(11):
        world.add(text=f"{number:010000}")
    assert world.out.undelivered > len(LANES)

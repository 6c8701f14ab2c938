"""Two logs under random writes, rotations, restarts, reloads and faults, against what was written."""

import os
import shutil
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from logferry import Reject, Retry, TooLarge
from logferry.engine.graph.source_runner import SourceRunner
from logferry.state import State, WriteFailed
from logferry_plugins.sources.file import watcher
from support.rig import Rig, wait_until
from support.rotating_log import RotatingLog

NAMES = st.sampled_from(["app", "app", "web"])


class Shipping(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.rig = Rig(Path(tempfile.mkdtemp()))
        self.rig.answer = self.answer
        self.poison, self.reloads = [], 0
        self.fault = None
        self.crashed = self.held = False
        self.patches = ExitStack()

    def answer(self, name, batch):
        if self.fault == "down":
            raise Retry("down")
        if self.fault == "small" and len(batch) > 20:
            raise TooLarge("too large")
        if any(message.startswith("poison") for message in batch.values("message")):
            raise Reject("poison")

    def ready_unless_held(self, ready):
        return lambda feed, *timeout: time.sleep(0.002) if self.held else ready(feed, *timeout)

    @initialize(
        glob=st.sampled_from(["{}.log", "{}.log*", "*.log"]),
        banner=st.booleans(),
        twins=st.booleans(),
        dates=st.booleans(),
        descriptors=st.sampled_from([2, 1024]),
    )
    def first_start(self, glob, banner, twins, dates, descriptors):
        self.logs = {
            name: RotatingLog(
                self.rig.logs / f"{name}.log", tag="" if twins else name, banner=banner, dates=dates
            )
            for name in ("app", "web")
        }
        self.paths = sorted({f"logs/{glob.format(name)}" for name in self.logs})
        self.patches.enter_context(mock.patch("resource.getrlimit", return_value=(descriptors, descriptors)))
        for name in ("ready", "ready_for"):
            ready = self.ready_unless_held(getattr(SourceRunner, name))
            self.patches.enter_context(mock.patch.object(SourceRunner, name, ready))
        self.rig.configure({"paths": self.paths})
        self.rig.run_once()
        self.rig.start()

    @rule(
        name=NAMES, count=st.sampled_from([1, 2, 30, 400]), width=st.sampled_from([0, 70]), half=st.booleans()
    )
    def write(self, name, count, width, half):
        self.logs[name].write(count, width, half)

    @rule(name=NAMES)
    def write_poison(self, name):
        self.logs[name].write()
        self.poison.append(f"poison {len(self.poison)}")
        self.logs[name].append(f"{self.poison[-1]}\n".encode())

    @rule(
        names=st.sampled_from([["app"], ["web"], ["app", "web"]]),
        how=st.sampled_from(["create", "nocreate", "copytruncate"]),
        compress=st.sampled_from([None, "now", "later"]),
    )
    def rotate(self, names, how, compress):
        for log in map(self.logs.get, names):
            if log.path.exists():
                log.rotate(how, compress)

    @precondition(lambda self: self.rig.agent and self.fault != "down" and not self.crashed)
    @rule(name=NAMES, delete=st.booleans(), wait=st.sampled_from([0, 0.05]))
    def discard_what_was_shipped(self, name, delete, wait):
        log, self.held = self.logs[name], False
        log.write()
        self.wait_for_all_of(log)
        self.rig.stop()  # which commits: a crash cannot undo what the file will no longer hold
        self.rig.start()
        time.sleep(wait)
        log.path.unlink() if delete else os.truncate(log.path, 0)

    @rule()
    def stop_or_start(self):
        if self.rig.agent:
            assert self.rig.stop().ok
        else:
            self.rig.start()

    @precondition(lambda self: self.rig.agent)
    @rule()
    def crash(self):
        """Deliveries go on for a moment, and none of that is stored, as before kill -9."""
        with mock.patch.object(State, "commit", side_effect=WriteFailed("crashed")):
            self.rig.stop()
        self.crashed = True

    @rule(fault=st.sampled_from([None, "down", "small"]))
    def set_fault(self, fault):
        self.fault = fault

    @rule(held=st.booleans())
    def hold_reading(self, held):
        """As a full spool does."""
        self.held = held

    @precondition(lambda self: self.rig.agent)
    @rule()
    def reload_with_a_changed_source(self):
        self.reloads += 1
        self.rig.configure({"paths": self.paths, "exclude": [f"unrelated-{self.reloads}"]})
        assert not self.rig.reload()

    @rule(seconds=st.sampled_from([0.005, 0.05]))
    def pause(self, seconds):
        time.sleep(seconds)

    def wait_for_all_of(self, log):
        wait_until(lambda: set(log.written) <= set(log.own_among(self.rig.events())), timeout=15)

    def teardown(self):
        try:
            with self.patches, self.rig:
                if self.rig.config.exists():
                    self.compare()
        finally:
            shutil.rmtree(self.rig.folder)

    def compare(self):
        self.fault, self.held = None, False
        for log in self.logs.values():
            log.write()
        if not self.rig.agent:
            self.rig.start()
        for log in self.logs.values():
            self.wait_for_all_of(log)
        self.rig.stop()
        self.rig.run_once()
        ids, messages = self.rig.event_ids(), self.rig.messages()
        assert len(set(zip(ids, messages, strict=True))) == len(set(ids)), "two events share an id"
        assert self.crashed or len(set(ids)) == len(ids)
        once_each = dict(zip(ids, self.rig.events(), strict=True)).values()
        for log in self.logs.values():
            assert log.own_among(once_each) == log.written
        assert len(once_each) == sum(len(log.written) for log in self.logs.values())
        buried = {letter.event[0]["message"] for letter in self.rig.dead_letters()}
        assert buried <= set(self.poison)
        assert len(buried) + self.rig.spooled() >= len(self.poison)


@pytest.mark.parametrize("steps", [12, 40])
def test_every_line_arrives_once_and_in_order(hurry, monkeypatch, steps):
    monkeypatch.setattr(watcher, "MIN_SWEEP_INTERVAL", 0.01)
    examples = settings().max_examples // 10
    phases = [Phase.generate]  # threads make a failure too unsteady to shrink
    run_state_machine_as_test(
        Shipping, settings=settings(max_examples=examples, stateful_step_count=steps, phases=phases)
    )

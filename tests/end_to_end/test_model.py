"""Random writes, rotations, truncations, restarts, reloads and faults, against a list of what was written."""

import gzip
import os
import re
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
from logferry.engine.intake import Intake
from logferry.state import State, WriteFailed
from logferry_plugins.sources.file import discovery
from support.rig import Rig, wait_until

BANNER = "banner " + "=" * 3000


class Shipping(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.rig = Rig(Path(tempfile.mkdtemp()))
        self.rig.answer = self.answer
        self.written, self.poison, self.unwritten_half = [], [], b""
        self.banners = self.days = self.reloads = 0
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
        glob=st.sampled_from(["app.log", "app.log*", "*.log"]),
        banner=st.booleans(),
        dates=st.booleans(),
        descriptors=st.sampled_from([2, 1024]),
    )
    def first_start(self, glob, banner, dates, descriptors):
        self.glob, self.has_banner, self.dates = glob, banner, dates
        self.patches.enter_context(mock.patch("resource.getrlimit", return_value=(descriptors, descriptors)))
        self.patches.enter_context(mock.patch.object(Intake, "ready", self.ready_unless_held(Intake.ready)))
        self.rig.configure({"paths": [f"logs/{glob}"]})
        self.rig.run_once()
        self.rig.start()

    @rule(count=st.sampled_from([1, 2, 30, 400]), width=st.sampled_from([0, 70]), half=st.booleans())
    def write(self, count, width, half):
        lines = [f"{len(self.written) + n} {'x' * width}." for n in range(count)]
        self.written += lines
        data = self.unwritten_half + "".join(f"{line}\n" for line in lines).encode()
        if self.has_banner and not (self.rig.log.exists() and self.rig.log.stat().st_size):
            data = f"{BANNER}\n".encode() + data
            self.banners += 1
        data, self.unwritten_half = (data[:-3], data[-3:]) if half else (data, b"")
        self.rig.write(data)

    @precondition(lambda self: self.rig.log.exists())
    @rule()
    def write_poison(self):
        self.write(1, 0, False)
        self.poison.append(f"poison {len(self.poison)}")
        self.rig.write(self.poison[-1:])

    @precondition(lambda self: self.rig.log.exists())
    @rule(
        how=st.sampled_from(["create", "nocreate", "copytruncate"]),
        compress=st.sampled_from([None, "now", "later"]),
    )
    def rotate(self, how, compress):
        self.finish_line()
        log = self.rig.log
        older = list(self.rig.logs.glob("app.log?*"))
        if compress:
            older = [path if path.suffix == ".gz" else self.gzip(path) for path in older]
        self.days += 1
        rotated = log.with_name(f"app.log-{20260100 + self.days}" if self.dates else "app.log.1")
        for path in [] if self.dates else sorted(older, key=lambda path: -int(path.name.split(".")[2])):
            path.rename(path.with_name(re.sub(r"\d+", lambda number: str(int(number[0]) + 1), path.name)))
        if how == "copytruncate":
            shutil.copy(log, rotated)
            os.truncate(log, 0)
        else:
            log.rename(rotated)
        if how == "create":
            log.touch()
        if compress == "now":
            self.gzip(rotated)

    def gzip(self, path):
        archive, status = path.with_name(f"{path.name}.gz"), path.stat()
        archive.write_bytes(gzip.compress(path.read_bytes()))
        os.utime(archive, ns=(status.st_atime_ns, status.st_mtime_ns))
        path.unlink()
        return archive

    @precondition(
        lambda self: self.rig.log.exists() and self.rig.agent and self.fault != "down" and not self.crashed
    )
    @rule(delete=st.booleans(), wait=st.sampled_from([0, 0.05]))
    def discard_what_was_shipped(self, delete, wait):
        self.held = False
        self.write(1, 0, False)
        self.wait_for_all()
        self.rig.stop()  # which commits: a crash cannot undo what the file will no longer hold
        self.rig.start()
        time.sleep(wait)
        self.rig.log.unlink() if delete else os.truncate(self.rig.log, 0)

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
        self.rig.configure({"paths": [f"logs/{self.glob}"], "exclude": [f"unrelated-{self.reloads}"]})
        assert not self.rig.reload()

    @rule(seconds=st.sampled_from([0.005, 0.05]))
    def pause(self, seconds):
        time.sleep(seconds)

    def finish_line(self):
        if self.unwritten_half:
            self.rig.write(self.unwritten_half)
            self.unwritten_half = b""

    def wait_for_all(self):
        wait_until(lambda: set(self.written) <= set(self.rig.messages()), timeout=15)

    def teardown(self):
        try:
            with self.patches, self.rig:
                if self.rig.config.exists():
                    self.compare()
        finally:
            shutil.rmtree(self.rig.folder)

    def compare(self):
        self.fault, self.held = None, False
        self.write(1, 0, False)
        if not self.rig.agent:
            self.rig.start()
        self.wait_for_all()
        self.rig.stop()
        self.rig.run_once()
        ids, messages = self.rig.event_ids(), self.rig.messages()
        assert len(set(zip(ids, messages, strict=True))) == len(set(ids)), "two events share an id"
        assert self.crashed or len(set(ids)) == len(ids)
        once_each = list(dict(zip(ids, messages, strict=True)).values())
        assert [message for message in once_each if message != BANNER] == self.written
        assert once_each.count(BANNER) == self.banners
        buried = {letter.event[0]["message"] for letter in self.rig.dead_letters()}
        assert buried <= set(self.poison)
        assert len(buried) + self.rig.spooled() >= len(self.poison)


@pytest.mark.parametrize("steps", [12, 40])
def test_every_line_arrives_once_and_in_order(hurry, monkeypatch, steps):
    monkeypatch.setattr(discovery, "QUICKEST_SWEEP", 0.01)
    examples = settings().max_examples // 10
    phases = [Phase.generate]  # threads make a failure too unsteady to shrink
    run_state_machine_as_test(
        Shipping, settings=settings(max_examples=examples, stateful_step_count=steps, phases=phases)
    )

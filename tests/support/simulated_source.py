"""The file source on a simulated disk, and a walk that takes it through random rotations and crashes."""

import logging
import os
import random
import sys
from collections import Counter, deque
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from unittest import mock

import msgspec
import pytest

from logferry import Framing, kernels
from logferry_plugins.sources.file import FileSource
from logferry_plugins.sources.file.globs import Globs
from logferry_plugins.sources.file.open_files import OpenFiles
from logferry_plugins.sources.file.tailer import Tailer
from support.simulated_disk import SECOND, Disk
from support.simulated_log import COMPRESS, NAMINGS, SimulatedLog

STEPS_PER_WALK = 100
MILLISECOND = SECOND // 1000


class Host:
    """A source's context and feed. Events are delivered at once, and what it saves waits for a commit."""

    name, state_dir, state_lost_since = "app", Path("/no/state"), None
    once = stopping = has_successor = False
    log = logging.getLogger("model")

    def __init__(self):
        self.events, self.counts, self.has_room = [], Counter(), True
        self._stored, self._staged, self._steps = {}, {}, deque()

    def load(self):
        return {key: msgspec.msgpack.decode(value) for key, value in self._stored.items() if value}

    def save(self, key, value):
        self._staged[key] = None if value is None else msgspec.msgpack.encode(value)

    def count(self, what, number=1):
        self.counts[what] += number

    def emit(self, events, on_commit=None):
        self.events += zip(events.event_ids(), events.values("file"), events.values("message"), strict=True)
        self._steps.append((self._staged, on_commit))
        self._staged = {}

    def commit(self):
        while self._steps:
            staged, on_commit = self._steps.popleft()
            self._stored |= staged
            if on_commit:
                on_commit()

    def crash(self):
        self._steps.clear()
        self._staged = {}

    def ready(self, timeout=0):
        return self.has_room

    def ready_for(self, log):
        return False

    def wait(self, seconds):
        pass

    def wake(self):
        pass


class Walk:
    BANNERS, LINE_COUNTS = ("", "#Fields: date time", "#" * 3000), (0, 1, 1, 2, 30, 30, 900)
    NAMINGS, HAS_BIRTH_TIMES = tuple(sorted(NAMINGS)), True
    # A rotation that outruns every look can cause repeats, a wrong order or a false alarm, but never a loss.
    WALKS_PER_FLAW = 400

    def __init__(self, seed):
        self.random = random.Random(seed)
        pick = self.random.choice
        self.disk = Disk(tick=pick([1, 4 * MILLISECOND]), has_birth_times=self.HAS_BIRTH_TIMES)
        self.host, self.tailer, self.files = Host(), None, None
        self.glob = pick(["{}.log", "{}.log", "{}.log*", "*.log"])
        self.descriptors = pick([2, 1024, 1024])
        self.race_rate = pick([0, 0.01, 0.1])
        self.deletes = self.random.random() < 0.15
        self.has_crashed, self.rotations, self.multiline = False, {}, None
        are_twins, banner = self.random.random() < 0.3, pick(self.BANNERS)
        self.scheme = {
            "banner": banner,
            "naming": pick(self.NAMINGS),
            "how": pick(["create", "nocreate", "copytruncate"]),
            "suffix": pick(["", "", ".gz", ".gz", *COMPRESS]),
            "delays": pick([False, True]),
            "archive_time": pick(["kept", "kept", "now", "second", "of the log"]),
        }
        stems = pick([["app"], ["app", "web"], ["worker-1", "worker-2"]])
        self.logs = [
            SimulatedLog(self.disk, stem, tag="" if are_twins else stem, **self.scheme) for stem in stems
        ]
        self.stranger = self.disk.create("/logs/stranger.txt")
        self.disk.set_data(self.stranger, f"{banner}\nnot to be sent\n".encode())

    def run(self):
        for log in self.logs:
            log.write(1, 0) if self.random.random() < 0.4 else log.open()
        self.began_empty = [log for log in self.logs if not (log.lines or log.banner)]
        self.pass_time(SECOND)
        self.start()
        self.settle()
        self.disk.meanwhile = self.race
        actions = self.weights()
        for action in self.random.choices(list(actions), list(actions.values()), k=STEPS_PER_WALK):
            self.pass_time(self.random.choice([1, 5, 40]) * MILLISECOND)
            action()
        self.disk.meanwhile, self.host.has_room = lambda: None, True
        for log in self.logs:
            for _ in self.rotations.pop(log, ()):
                self.pass_time(MILLISECOND)
            self.pass_time(5 * MILLISECOND)
            log.write(1, 0)
        if not self.tailer:
            self.start()
        self.settle()
        self.stop_or_start()
        self.start()
        self.settle()
        return self.check()

    def weights(self):
        common = {self.write: 18, self.rotate: 30, self.turn: 30, self.commit: 8, self.pause: 6}
        return common | {
            self.stop_or_start: 3,
            self.crash: 1,
            self.reload: 1,
            self.hold_up: 2,
            self.delete: 1,
        }

    def pass_time(self, nanoseconds):
        self.disk.now += nanoseconds

    def start(self):
        paths = [f"/logs/{self.glob.format(log.stem)}" for log in self.logs]
        with mock.patch("resource.getrlimit", return_value=(self.descriptors,) * 2):
            self.files = self.files or OpenFiles()
        source = FileSource(paths=paths, host="test", partial_line_timeout=10**6, multiline=self.multiline)
        framing = Framing(source)
        options = {"format": "lines", "max_age": None, "max_deleted_size": None}
        self.tailer = Tailer(Globs(paths, [], [], Path("/")), framing, self.host, self.files, **options)
        self.tailer.start(self.host, None)

    def settle(self):
        """Until the source has been quiet for longer than any of its waits."""
        quiet = 0
        while quiet < 8:
            before = len(self.host.events)
            for _ in range(4):
                self.tailer.turn()
                self.host.commit()
            self.pass_time(SECOND)
            quiet = quiet + 1 if len(self.host.events) == before else 0

    def race(self):
        if self.rotations and self.random.random() < self.race_rate:
            self.advance(self.random.choice(list(self.rotations)))

    def advance(self, log):
        if next(self.rotations[log], "done") == "done":
            del self.rotations[log]

    def write(self):
        log = self.random.choice(self.logs)
        if log.is_between_copy_and_truncation:  # copytruncate itself would lose it
            return
        count = self.random.choice(self.LINE_COUNTS)
        log.write(count, self.random.choice([0, 70]), half=count and self.random.random() < 0.2)

    def rotate(self):
        log = self.random.choice(self.logs)
        self.rotations.setdefault(log, log.rotate())
        for _ in range(self.random.choice([1, 1, 3, 100])):
            if log in self.rotations:
                self.advance(log)
                self.pass_time(100_000)

    def delete(self):
        log = self.random.choice(self.logs)
        if self.deletes and log not in self.rotations and len(log.rotated) > 1:
            self.disk.remove(log.rotated.pop(0))

    def turn(self):
        self.pass_time(self.random.choice([0, 25, 200]) * MILLISECOND)
        for log in self.logs:
            if log.is_copying and self.random.random() < 0.8:
                self.advance(log)
        if self.tailer:
            self.tailer.turn()

    def commit(self):
        self.host.commit()

    def pause(self):
        """A rotation's steps follow each other closely."""
        if not self.rotations:
            self.pass_time(self.random.choice([1, 6, 400]) * SECOND)

    def hold_up(self):
        self.host.has_room = not self.host.has_room

    def end(self, *, has_successor):
        self.host.stopping, self.host.has_successor = True, has_successor
        self.tailer.run()
        self.tailer.close()
        self.host.commit()
        self.host.stopping, self.tailer = False, None

    def stop_or_start(self):
        if self.tailer:
            self.end(has_successor=False)
            self.files.release_all_but(())
        else:
            self.start()

    def reload(self):
        if self.tailer:
            self.end(has_successor=True)
            self.start()

    def crash(self):
        if self.tailer:
            self.tailer.close()
            self.files.release_all_but(())
            self.host.crash()
            self.tailer, self.has_crashed = None, True

    def check(self):
        """Asserts what must always hold. Returns the flaws that a source in doubt is allowed."""
        events, counts, flaws = self.host.events, self.host.counts, []
        ids = [event_id for event_id, _, _ in events]
        assert len({(each[0], each[2]) for each in events}) == len(set(ids)), "two events share an id"
        assert self.has_crashed or len(set(ids)) == len(ids), "an event was sent twice"
        once_each = {event_id: (name, message) for event_id, name, message in events}.values()
        total = 0
        for log in self.logs:
            own = [message for name, message in once_each if os.path.basename(name).startswith(log.stem)]
            total += len(own)
            if self.deletes:
                self.check_losses_are_reported(log, set(own))
            else:
                flaws += self.check_log(log, own)
        assert total == len(once_each), "a stranger's lines were sent"
        if counts["lost files"] and not self.deletes:
            flaws.append("a false alarm")
        return flaws

    def check_losses_are_reported(self, log, sent):
        for start, end in pairwise(log.generation_ends):
            is_cut_short = 0 < len(sent.intersection(log.lines[start:end])) < end - start
            # Nothing shows that a rotated file was written to during a stop, once it has been deleted.
            is_known = is_cut_short and start not in log.written_late
            assert not is_known or self.host.counts["lost files"], "a loss was silent"

    def check_log(self, log, own):
        lines = [message for message in own if message != log.banner]
        assert set(lines) == set(log.lines), "lines were lost or garbled"
        # A copy of nothing but a header cannot always be told from a backup of the next generation.
        assert len(own) - len(lines) >= log.banners - log.bare_banners, "headers were lost"
        if len(own) > len(log.lines) + log.banners or len(lines) > len(log.lines):
            return ["repeats"]
        # Generations that were never seen are ordered by their files' times.
        has_wrong_times = log.suffix and log.archive_time == "now"
        # A matched name is a log of its own, until a known generation has turned up under one like it.
        has_own_logs = self.glob != "{}.log" and not log.naming.is_sibling and log in self.began_empty
        return [] if has_wrong_times or has_own_logs or lines == log.lines else ["wrong order"]


@contextmanager
def simulated(seed, kind=Walk):
    this = kind(seed)
    modules = [module for name, module in sys.modules.items() if name.startswith(FileSource.__module__)]
    with pytest.MonkeyPatch.context() as patch:
        for module in [*modules, sys.modules[Framing.__module__]]:
            for name in {"os", "time"} & vars(module).keys():
                patch.setattr(module, name, getattr(this.disk, name))
        patch.setattr(kernels, "Sweep", this.disk.sweep)
        patch.setattr(kernels, "created_ns", this.disk.created_ns)
        patch.setattr(Tailer, "_start_hints", lambda tailer: None)
        try:
            yield this
        except AssertionError as error:
            scheme = this.scheme | {"banner": len(this.scheme["banner"]), "glob": this.glob}
            raise AssertionError(f"seed {seed}, {scheme}: {error}") from error
        finally:
            if this.files:
                this.files.release_all_but(())

"""`decide`, with the code that feeds it, under random writes, rotations, crashes and backpressure.

The disk and the clock are simulated, so nothing sleeps, and a seed repeats a walk. A rotation can
advance between any two of the source's system calls. MODEL_STEPS sets the length of the run.
"""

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
from logferry.api.line_source import Multiline
from logferry_plugins.sources.file import FileSource
from logferry_plugins.sources.file.generation import GUARDED_WRITES
from logferry_plugins.sources.file.globs import Globs
from logferry_plugins.sources.file.open_files import OpenFiles
from logferry_plugins.sources.file.tailer import Tailer
from support.simulated_disk import SECOND, Disk
from support.simulated_log import COMPRESS, NAMINGS, SimulatedLog

STEPS = int(os.environ.get("MODEL_STEPS", 100_000))
STEPS_PER_WALK, PARTS = 100, 4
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


class QuietWalk(Walk):
    """Many generations hold only a header. Old rotations are deleted once they have been shipped."""

    BANNERS, LINE_COUNTS = ("time,user", "#Fields: date time", "#" * 3000), (0, 0, 0, 1, 2)
    WALKS_PER_FLAW = 250

    def __init__(self, seed):
        super().__init__(seed)
        self.deletes, self.shipped = False, Counter()

    def weights(self):
        return super().weights() | {self.catch_up: 5, self.delete: 10, self.stop_or_start: 6}

    def catch_up(self):
        if self.tailer and self.host.has_room and not self.rotations:
            self.settle()
            self.shipped = Counter({log: len(log.rotated) for log in self.logs})

    def delete(self):
        log = self.random.choice(self.logs)
        if self.shipped[log] and log not in self.rotations:
            self.shipped[log] -= 1
            self.disk.remove(log.rotated.pop(0))

    def check(self):
        """Equal rotations can be taken for each other, and the one left over is then reported as lost."""
        return [flaw for flaw in super().check() if flaw != "a false alarm"]


class WalkWithoutBirthTimes(Walk):
    """Only for siblings, since a search cannot then prove which file a small log has become."""

    HAS_BIRTH_TIMES, WALKS_PER_FLAW = False, 80
    NAMINGS = tuple(name for name, naming in NAMINGS.items() if naming.is_sibling)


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


def walk(seed, kind):
    with simulated(seed, kind) as this:
        return this.run()


@pytest.mark.parametrize(
    ("kind", "part"), [*((Walk, part) for part in range(PARTS)), (QuietWalk, 0), (WalkWithoutBirthTimes, 0)]
)
def test_every_line_arrives_once_and_in_order(kind, part):
    seeds = range(part, STEPS // STEPS_PER_WALK, PARTS)
    flawed = {seed: flaws for seed in seeds if (flaws := walk(seed, kind))}
    assert len(flawed) <= len(seeds) // kind.WALKS_PER_FLAW, flawed


@pytest.mark.parametrize("how", ["copytruncate", "rename", "replace"])
def test_rotations_with_the_same_header_share_no_ids_after_a_crash(how):
    def create(path, data):
        if disk.exists(path):
            disk.remove(path)
        disk.set_data(disk.create(path), data)
        this.pass_time(MILLISECOND)

    with simulated(0) as this:
        this.glob, this.descriptors, disk = "app.log", 1024, this.disk
        log, header = disk.create("/logs/app.log"), b""
        this.start()
        for number in range(GUARDED_WRITES + 2):
            disk.set_data(log, header := header + b"header %d\n" % number)
            this.settle()
        if how == "copytruncate":
            create("/logs/app.log.1", header + b"first\n")
            disk.set_data(log, b"")
        elif how == "rename":
            disk.set_data(log, header + b"first\n")
            disk.rename("/logs/app.log", "/logs/app.log.1")
        else:
            create("/logs/new", header + b"first\n")
            disk.remove("/logs/app.log")
            disk.rename("/logs/new", "/logs/app.log")
        for _ in range(8):  # with no commit
            this.pass_time(SECOND)
            this.tailer.turn()
        this.crash()
        create("/logs/app.log.1", header + b"other\n")
        create("/logs/app.log", b"")
        this.start()
        this.settle()
    first_of_each_id = {event_id: message for event_id, _, message in reversed(this.host.events)}
    assert "other" in first_of_each_id.values()


def test_a_closed_rotation_is_not_read_on_in_a_file_that_took_its_name_and_inode():
    """logrotate does this with copytruncate and delaycompress."""

    def copytruncate():
        disk.set_data(disk.create("/logs/app.log.1"), log.data)
        this.pass_time(10 * MILLISECOND)
        disk.set_data(log, b"header\n")

    with simulated(0) as this:
        this.glob, this.descriptors, disk = "app.log", 1024, this.disk
        disk.set_data(log := disk.create("/logs/app.log"), b"header\n")
        this.start()
        this.settle()
        copytruncate()
        this.settle()
        disk.set_data(log, b"header\nrow\n")
        this.settle()
        inode = disk.find("/logs/app.log.1").number
        disk.remove("/logs/app.log.1")
        copytruncate()
        assert disk.find("/logs/app.log.1").number == inode
        with mock.patch.object(Tailer, "_scan"):  # scans are paced, so the reader may come first
            this.settle()
        this.settle()
    assert [message for _, _, message in this.host.events].count("row") == 1


def test_a_deleted_copy_of_a_header_is_not_continued_in_a_new_rotation():
    with simulated(0) as this:
        this.glob, this.descriptors, disk = "app.log", 1024, this.disk
        disk.set_data(log := disk.create("/logs/app.log"), b"header\n")
        this.start()
        this.settle()
        disk.set_data(copy := disk.create("/logs/app.log.1"), b"header\n")
        this.settle()
        this.files.adopt("/logs/app.log.1", (1, copy.number))  # as if it had been held while undecided
        disk.set_data(log, b"header\nfirst\n")
        this.settle()
        disk.set_data(disk.create("/logs/app.log.2"), b"header\nother\n")
        this.pass_time(MILLISECOND)
        disk.remove("/logs/app.log.1")
        this.settle()
    assert [message for _, _, message in this.host.events] == ["header", "first", "header", "other"]


def test_a_later_header_is_no_copy_of_a_deleted_rotation():
    with simulated(0) as this:
        this.glob, this.descriptors, disk = "app.log", 1024, this.disk
        disk.set_data(disk.create("/logs/app.log"), b"header\nfirst\n")
        this.start()
        this.settle()
        disk.set_data(disk.create("/logs/app.log.1"), b"header\n")
        this.pass_time(MILLISECOND)
        disk.remove("/logs/app.log")
        this.settle()
    assert [message for _, _, message in this.host.events] == ["header", "first", "header"]


@pytest.mark.parametrize("joins", [{"auto": True}, {"start": "^2026"}])
def test_lines_that_are_held_over_a_rotation_share_no_ids_after_a_crash(joins):
    held, late, new = (f"2026-03-01 10:00:00 INFO {word}" for word in ("held", "late", "next"))

    def turn_until(is_done):
        for _ in range(100):
            this.host.commit()
            this.pass_time(200 * MILLISECOND)
            this.tailer.turn()
            if is_done():
                return
        pytest.fail("the source is stuck")

    with simulated(0) as this, mock.patch("logferry_native.framing.lines.time", this.disk.time):
        this.glob, this.descriptors, disk = "app.log", 1024, this.disk
        this.multiline = Multiline(**joins, timeout=30)
        disk.set_data(old := disk.create("/logs/app.log"), f"{held}\n".encode())
        this.start()
        this.settle()
        disk.rename("/logs/app.log", "/logs/app.log.1")
        disk.set_data(disk.create("/logs/app.log"), f"{new}\n".encode())
        turn_until(lambda: this.host.events)
        this.crash()
        disk.set_data(old, f"{held}\n{late}\n".encode())
        this.start()
        this.settle()
    first_of_each_id = {event_id: message for event_id, _, message in reversed(this.host.events)}
    assert {held, late} <= set(first_of_each_id.values())


def test_a_header_that_was_compressed_is_not_continued_in_the_next_rotation():
    with simulated(0) as this:
        this.glob, this.descriptors, disk = "app.log", 1024, this.disk
        disk.set_data(disk.create("/logs/app.log"), b"header\n")
        this.start()
        this.settle()
        disk.rename("/logs/app.log", "/logs/app.log-20260301")
        disk.set_data(disk.create("/logs/app.log-20260302"), b"header\nfirst\n")
        this.pass_time(10 * MILLISECOND)
        disk.set_data(disk.create("/logs/app.log-20260301.gz"), COMPRESS[".gz"](b"header\n"))
        disk.remove("/logs/app.log-20260301")
        this.pass_time(SECOND)
        this.settle()
    assert [message for _, _, message in this.host.events] == ["header", "header", "first"]

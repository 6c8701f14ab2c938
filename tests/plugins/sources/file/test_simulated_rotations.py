"""Rotations that need exact control of inodes, times and commits, mostly of logs that repeat a header."""

from unittest import mock

import pytest

from logferry.api.line_source import Multiline
from logferry_plugins.sources.file.generation import GUARDED_WRITES
from logferry_plugins.sources.file.tailer import Tailer
from support.simulated_disk import SECOND
from support.simulated_log import COMPRESS
from support.simulated_source import MILLISECOND, simulated


@pytest.fixture
def this():
    with simulated(0) as walk:
        walk.glob, walk.descriptors = "app.log", 1024
        yield walk


@pytest.fixture
def disk(this):
    return this.disk


def messages(this):
    return [message for _, _, message in this.host.events]


def kept_by_id(this):
    """What a destination stores if it keeps the first event of each id."""
    return set({event_id: message for event_id, _, message in reversed(this.host.events)}.values())


@pytest.mark.parametrize("how", ["copytruncate", "rename", "replace"])
def test_rotations_with_the_same_header_share_no_ids_after_a_crash(this, disk, how):
    def create(path, data):
        if disk.exists(path):
            disk.remove(path)
        disk.set_data(disk.create(path), data)
        this.pass_time(MILLISECOND)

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
    assert "other" in kept_by_id(this)


def test_a_closed_rotation_is_not_read_on_in_a_file_that_took_its_name_and_inode(this, disk):
    """logrotate does this with copytruncate and delaycompress."""

    def copytruncate():
        disk.set_data(disk.create("/logs/app.log.1"), log.data)
        this.pass_time(10 * MILLISECOND)
        disk.set_data(log, b"header\n")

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
    assert messages(this).count("row") == 1


def test_a_deleted_copy_of_a_header_is_not_continued_in_a_new_rotation(this, disk):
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
    assert messages(this) == ["header", "first", "header", "other"]


def test_a_later_header_is_no_copy_of_a_deleted_rotation(this, disk):
    disk.set_data(disk.create("/logs/app.log"), b"header\nfirst\n")
    this.start()
    this.settle()
    disk.set_data(disk.create("/logs/app.log.1"), b"header\n")
    this.pass_time(MILLISECOND)
    disk.remove("/logs/app.log")
    this.settle()
    assert messages(this) == ["header", "first", "header"]


@pytest.mark.parametrize("joins", [{"auto": True}, {"start": "^2026"}])
def test_lines_that_are_held_over_a_rotation_share_no_ids_after_a_crash(this, disk, monkeypatch, joins):
    held, late, new = (f"2026-03-01 10:00:00 INFO {word}" for word in ("held", "late", "next"))

    def turn_until(is_done):
        for _ in range(100):
            this.host.commit()
            this.pass_time(200 * MILLISECOND)
            this.tailer.turn()
            if is_done():
                return
        pytest.fail("the source is stuck")

    monkeypatch.setattr("logferry_native.framing.lines.time", disk.time)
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
    assert {held, late} <= kept_by_id(this)


def test_a_header_that_was_compressed_is_not_continued_in_the_next_rotation(this, disk):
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
    assert messages(this) == ["header", "header", "first"]

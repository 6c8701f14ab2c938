"""/health fails for as long as the state cannot be written, whatever the cause."""

import resource
import sqlite3
import subprocess
from contextlib import closing

import pytest

from logferry import Batch, Retry
from logferry.engine import status
from logferry.state import Changes, State, WriteFailed, write_monitor
from logferry.state.store import ChunkRef, SpoolKey
from support.rig import free_port, numbered, wait_until
from support.state import fill
from support.watching import get, served


def down(name, batch):
    raise Retry("down")


@pytest.fixture
def health(rig, monkeypatch):
    monkeypatch.setattr(status, "UNHEALTHY_AFTER", 1e9)  # a failing sink must not be what fails the check
    monkeypatch.setattr(write_monitor, "FAILURE_COUNTS_FOR", 0.5)
    port = free_port()
    rig.configure(metrics={"listen": port})
    rig.write(["first"])

    def becomes(text):
        def is_reached():
            code, body = get(port, "/health")
            return code == (200 if text == "ok\n" else 503) and text in body

        wait_until(is_reached)

    return becomes


def test_a_full_disk_even_while_the_sink_keeps_up(rig, small_disk, health):
    with served(rig):
        health("ok\n")
        fill(small_disk)
        health("the state cannot be written: its disk is full")
        (small_disk / "filler").unlink()
        health("ok\n")


def test_a_disk_that_the_spool_has_filled(rig, small_disk, health):
    rig.write(numbered(0, 150_000, width=200))
    rig.answer, answer = down, rig.answer
    with served(rig):
        health("its disk is full")
        rig.answer = answer
        rig.wait_for(150_000)
        health("ok\n")


def test_a_spool_that_empties_at_once_gives_its_disk_back(small_disk):
    key, events = SpoolKey("out", 0, 0), Batch([{"message": "x" * 500_000}])
    with closing(State(small_disk)) as state:
        chunks = []
        while state.has_space(0):
            chunks.append(ChunkRef(len(chunks) + 1, 0))
            state.commit(Changes(spooled={chunks[-1]: (key, events)}))
        state.commit(Changes(spooled=dict.fromkeys(chunks, (key, Batch()))))
        assert state.has_space(4 << 20)


def test_a_read_only_file_system(rig, small_disk, health):
    with served(rig):
        subprocess.run(["mount", "--bind", "-o", "ro", small_disk, small_disk], check=True)
        try:
            health("read-only")
        finally:
            subprocess.run(["umount", "-l", small_disk], check=True)
        health("ok\n")


def test_errors_that_let_positions_be_saved_but_nothing_be_spooled(rig, health):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    rig.write(numbered(0, 5000, width=200), waiting := rig.logs / "waiting")
    rig.answer = down
    with served(rig):
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, limits[1]))
        waiting.rename(rig.logs / "more.log")
        try:
            health("disk I/O error")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        health("ok\n")


def test_a_failure_ends_even_if_nothing_is_left_to_commit(rig, health):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    rig.log.unlink()
    with served(rig) as running:
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
        try:
            with pytest.raises(WriteFailed):
                running.topology.state.commit(Changes())
            health("disk I/O error")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        health("ok\n")


def test_a_write_that_hangs(rig, health, monkeypatch):
    monkeypatch.setattr(write_monitor, "HUNG_AFTER", 0.2)
    with served(rig):
        with closing(sqlite3.connect(rig.state / "state.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            rig.write(["second"])
            health("a write has not ended")
        health("ok\n")


def test_a_database_that_was_deleted(rig, health):
    with served(rig):
        (rig.state / "state.db").unlink()
        health("No such file")

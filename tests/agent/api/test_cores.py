import gc
import os
import random
import subprocess
import threading
import weakref
import zlib
from contextlib import suppress

import pytest

from logferry import compress
from logferry.api import compression, cores
from logferry.api.cores import Cores, usable_cores
from logferry.testing import wait_until

V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("membership", "files", "count"),
    [
        (None, {}, 64),
        ("0::/", {"cpu.max": "max 100000\n"}, 64),
        ("0::/", {"cpu.max": "250000 100000\n"}, 2),
        ("0::/", {"cpu.max": "20000 100000\n"}, 1),
        ("0::/", {"cpu.max": "12800000 100000\n"}, 64),
        ("0::/pod/a:b", {"pod/cpu.max": "300000 100000\n", "pod/a:b/cpu.max": "400000 100000\n"}, 3),
        ("3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n0::/", {**V1, "cpu/cpu.cfs_quota_us": "400000\n"}, 4),
        ("2:cpu:/", {**V1, "cpu/cpu.cfs_quota_us": "-1\n"}, 64),
    ],
)
def test_a_cgroup_limits_the_cores(tmp_path, monkeypatch, membership, files, count):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)))
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | ({"proc/self/cgroup": f"{membership}\n"} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(tmp_path) == count


def test_a_large_host_is_capped(monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: 64)
    assert Cores().count() == 8


def test_helpers_come_with_work_and_go_when_idle(monkeypatch):
    monkeypatch.setattr(cores, "IDLE_FOR", 0.05)
    pool, barrier = Cores(), threading.Barrier(3, timeout=20)

    def meet(item):
        barrier.wait()
        return item, threading.current_thread()

    for _ in range(2):
        items, threads = zip(*pool.map(meet, range(9), 3), strict=True)
        helpers = set(threads) - {threading.current_thread()}
        assert items == tuple(range(9)) and len(helpers) == 2
        wait_until(lambda helpers=helpers: not any(thread.is_alive() for thread in helpers))


def test_the_first_error_is_raised_after_all_items_have_ended():
    ended = []

    def fail(item):
        ended.append(item)
        if item % 5 == 3:
            raise SystemExit(item)

    with pytest.raises(SystemExit, match=r"^3$"):
        Cores().map(fail, range(20), 3)
    assert len(ended) == 20


@pytest.mark.parametrize("threads", [1, 3])
def test_results_are_freed_after_an_error_without_the_garbage_collector(threads):
    results = weakref.WeakSet()

    def fail(item):
        if item % 5 == 3:
            raise ValueError
        results.add(result := threading.Event())
        return result

    gc.disable()
    try:
        with suppress(ValueError):
            Cores().map(fail, range(20), threads)
        wait_until(lambda: not results)
    finally:
        gc.enable()


def test_the_caller_does_it_all_if_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert Cores().map(str, range(3), 3) == ["0", "1", "2"]


@pytest.mark.parametrize("extra", [0, 1, 300_001])
@pytest.mark.parametrize("is_text", [True, False])
def test_gzip_in_pieces_is_one_member(monkeypatch, extra, is_text):
    size, rng = compression.MIN_GZIP_PIECES * compression.GZIP_PIECE + extra, random.Random(1)
    text = b"".join(b'{"level":"info","n":%d}\n' % n for n in range(60_000))
    data = text[:size] if is_text else rng.randbytes(size)
    monkeypatch.setattr(cores.cores, "count", lambda: 1)
    whole = compress(data, "gzip")
    monkeypatch.setattr(cores.cores, "count", lambda: 3)
    body, member = compress(data, "gzip"), zlib.decompressobj(31)
    assert member.decompress(body) == data and member.eof and not member.unused_data
    assert body != whole and len(body) < 1.05 * len(whole)
    assert subprocess.run(["gzip", "-d"], input=body, capture_output=True, check=True).stdout == data

"""The real command, under real logrotate and real signals."""

import collections
import os
import signal
import threading
import time

import pytest

from support.rig import free_port, numbered, wait_until
from support.servers import logrotate, program


@pytest.fixture
def shipping(rig, receiver):
    rig.configure(sink={"type": "http", "url": receiver.url})
    rig.write(numbered(0, 1))

    def start(*prefix):
        rig.spawn(*prefix)
        wait_until(lambda: receiver.requests)

    return start


@pytest.mark.parametrize(
    "directives",
    [
        ["create"],
        ["nocreate", "compress"],
        ["create", "compress", "delaycompress"],
        ["copytruncate"],
        ["copytruncate", "compress"],
        ["create", "dateext", "dateformat -%Y%m%d-%s", "compress"],
        ["create", "dateext", "dateformat _%d.%m.%Y_%s"],
        ["create", "olddir old", "createolddir", "compress", "delaycompress"],
        ["create", "extension .log", "compress"],
        ["create", "compress", "compresscmd /usr/bin/zstd", "compressext .zst"],
        ["copytruncate", "olddir old", "createolddir"],
        ["copytruncate", "compress", "compresscmd /usr/bin/xz", "compressext .xz"],
        ["nocreate", "compress", "compresscmd /usr/bin/bzip2", "compressext .bz2"],
    ],
    ids=lambda directives: "+".join(directives).replace("/", ""),
)
def test_logrotate_while_running_and_while_down(rig, receiver, shipping, directives):
    shipping()
    for turn in range(6):
        if turn == 3:
            assert rig.signal(signal.SIGTERM) == 0
        rig.write(numbered(1 + turn * 3000, 1 + (turn + 1) * 3000))
        logrotate(rig, *directives)
        time.sleep(1.05 if "dateext" in directives else 0.1 * turn)
    assert rig.command("run", "CONFIG", "--once").returncode == 0
    assert receiver.messages == numbered(0, 18_001)
    assert rig.warnings() == []


def test_copytruncate_under_a_busy_writer_repeats_nothing_and_loses_only_what_logrotate_does(
    rig, receiver, shipping
):
    shipping()
    done = threading.Event()

    def write():
        for number in range(1, 10**6, 20):
            rig.write(numbered(number, number + 20))
            if done.wait(0.001):
                return

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(12):
            time.sleep(0.15)
            logrotate(rig, "copytruncate")
    finally:
        done.set()
        writer.join()
    rig.signal(signal.SIGTERM)
    rig.command("run", "CONFIG", "--once")
    on_disk = {line for path in rig.logs.iterdir() for line in path.read_text().splitlines()}
    assert on_disk <= set(receiver.messages)
    assert len(receiver.messages) == len(set(receiver.messages))


def test_kill_9_under_load_loses_nothing(rig, receiver, shipping):
    lines = numbered(0, 200_001, width=60)
    lines[0] = numbered(0, 1)[0]
    shipping()
    for turn in range(4):
        seen = len(receiver.requests)
        rig.write(lines[1 + turn * 50_000 : 1 + (turn + 1) * 50_000])
        wait_until(lambda seen=seen: len(receiver.requests) > seen + 1)
        rig.signal(signal.SIGKILL)
        rig.spawn()
    wait_until(lambda: any(lines[-1].encode() in seen.body for seen in receiver.requests[-3:]))
    assert list(dict.fromkeys(receiver.messages)) == lines


def test_kill_9_during_an_outage_repeats_nothing_even_if_the_files_are_gone(rig, receiver, shipping):
    receiver.answer = lambda body: 503
    rig.write(numbered(1, 50_000))
    shipping()
    wait_until(lambda: rig.spooled() == 50_000)
    rig.signal(signal.SIGKILL)
    rig.log.unlink()
    receiver.answer = lambda body: 200
    assert rig.command("run", "CONFIG", "--once").returncode == 0
    assert receiver.messages == numbered(0, 50_000)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stop_under_load_repeats_nothing(rig, receiver, shipping, number):
    receiver.answer = lambda body: time.sleep(0.05) or 200
    rig.write(numbered(1, 300_000))
    shipping()
    assert rig.signal(number) == 0
    assert rig.command("run", "CONFIG", "--once").returncode == 0
    assert receiver.messages == numbered(0, 300_000)


def test_once_against_a_dead_endpoint_fails_and_keeps_everything_for_a_corrected_url(rig, receiver):
    rig.write(numbered(0, 100))
    rig.configure(sink={"type": "http", "url": f"http://127.0.0.1:{free_port()}"})
    result = rig.command("run", "CONFIG", "--once")
    assert result.returncode == 1
    assert result.stderr.count("Connection refused") == 1
    assert "kept: 100 for sinks.out" in result.stderr
    rig.log.unlink()
    rig.configure(sink={"type": "http", "url": receiver.url})
    assert rig.command("run", "CONFIG", "--once").returncode == 0
    assert receiver.messages == numbered(0, 100)


def test_many_more_files_than_descriptors(rig, receiver, shipping):
    paths = [rig.logs / f"{number}.log" for number in range(2000)]
    for path in paths:
        rig.write([path.name], path)
    shipping(program("prlimit"), "--nofile=128:128")
    wait_until(lambda: receiver.count == 2001)
    for path in paths[::10]:
        rig.write([path.name], path)
    wait_until(lambda: receiver.count == 2201)
    assert collections.Counter(receiver.messages) == collections.Counter(
        [*numbered(0, 1), *(path.name for path in paths + paths[::10])]
    )
    assert rig.warnings() == []


def test_an_unreadable_file_is_read_when_it_becomes_readable(rig, receiver, shipping):
    closed, archive = rig.logs / "closed.log", rig.logs / "closed.log.1"
    for path in (closed, archive):
        rig.write([path.name], path)
        path.chmod(0)
    shipping(*[program("setpriv"), "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0))
    assert f"cannot read {closed}: Permission denied" in rig.said()
    for path in (archive, closed):
        path.chmod(0o644)
    wait_until(lambda: receiver.count == 2)
    rig.signal(signal.SIGTERM)
    rig.command("run", "CONFIG", "--once")
    assert receiver.messages == [*numbered(0, 1), "closed.log"]

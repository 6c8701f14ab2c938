"""These tests run the real journalctl, on journal files written by systemd-journal-remote."""

import itertools
import os
import signal
import struct
import subprocess

import pytest

from support.rig import COMMAND, numbered, wait_until
from support.servers import program

BEGINNING = 1_790_000_000_123_456


@pytest.fixture
def journal(rig):
    program("journalctl")
    folder, count = rig.folder / "journal", itertools.count()
    folder.mkdir()
    rig.configure({"type": "journald", "directory": "journal"})

    def write(entries, file="a", boot="1"):
        export = b""
        for entry in entries:
            number = next(count)
            export += b"__REALTIME_TIMESTAMP=%d\n__MONOTONIC_TIMESTAMP=%d\n" % (
                BEGINNING + number,
                number + 1,
            )
            export += b"_BOOT_ID=%s\n" % (boot * 32).encode()
            for name, value in [("MESSAGE", entry)] if isinstance(entry, str) else entry:
                data = value if isinstance(value, bytes) else value.encode()
                export += name.encode() + b"\n" + struct.pack("<Q", len(data)) + data + b"\n"
            export += b"\n"
        command = [program("systemd-journal-remote"), f"--output={folder}/{file}.journal", "-"]
        subprocess.run(command, input=export, check=True, capture_output=True)

    return write


def test_an_entry_as_an_event(rig, journal):
    fields = {"_HOSTNAME": "web1", "SYSLOG_IDENTIFIER": "sshd", "_PID": "42", "_SYSTEMD_UNIT": "ssh.service"}
    fields |= {"PRIORITY": "3", "SYSLOG_FACILITY": "4", "MESSAGE": b"\x1b[31mred\xff\n" + b"x" * 9000}
    journal([[*fields.items(), ("TAG", "a"), ("TAG", "b")]])
    assert rig.run_once().ok
    assert rig.events() == [
        {
            "message": "\x1b[31mred\ufffd\n" + "x" * 9000,
            "timestamp": "2026-09-21T14:13:20.123456Z",
            "host": "web1",
            "app": "sshd",
            "pid": "42",
            "unit": "ssh.service",
            "severity": "err",
            "facility": "auth",
            "TAG": ["a", "b"],
            "_BOOT_ID": "1" * 32,
        }
    ]


def test_it_follows_every_boot_and_goes_on_from_its_cursor(rig, journal):
    lines = numbered(0, 5000)
    journal(lines[:2000])
    journal(lines[2000:3000], boot="2")
    rig.start()
    rig.wait_for(3000)
    journal(lines[3000:4000], boot="2")
    rig.wait_for(4000)
    assert rig.stop().ok
    journal(lines[4000:], boot="3")
    assert rig.run_once().ok and rig.run_once().ok
    assert rig.messages() == lines and len(set(rig.event_ids())) == len(lines)


def test_no_entry_is_skipped_when_the_cursors_own_is_gone(rig, journal):
    journal(["a", "b"])
    assert rig.run_once().ok
    (rig.folder / "journal/a.journal").unlink()
    journal(["c", "d"], file="b")
    assert rig.run_once().ok
    assert rig.messages() == ["a", "b", "c", "d"]


@pytest.mark.parametrize("old", [[], ["other"], ["wanted", "wanted", "other"]])
@pytest.mark.parametrize("once", [True, False])
def test_start_at_end_skips_only_what_exists_at_the_first_start(rig, journal, old, once):
    def write(message, tags=("wanted",)):
        journal([[("MESSAGE", message), ("TAG", tag)] for tag in tags])

    if old:
        write("old", old)
    rig.configure({"type": "journald", "directory": "journal", "matches": ["TAG=wanted"], "start_at": "end"})
    if once:
        assert rig.run_once().ok
        write("a")
    else:
        rig.start()
        write("a")
        rig.wait_for(1)
        assert rig.stop().ok
    write("b")
    assert rig.run_once().ok
    assert rig.messages() == ["a", "b"]


def test_start_at_end_does_not_apply_again_after_the_state_is_lost(rig, journal):
    journal(["old"])
    rig.configure({"type": "journald", "directory": "journal", "start_at": "end"})
    assert rig.run_once().ok
    journal(["new"])
    (rig.state / "state.db").unlink()
    assert rig.run_once().ok
    assert rig.messages() == ["old", "new"]


def test_it_announces_that_it_will_send_the_whole_journal(rig, journal):
    journal(["a"])
    rig.configure({"type": "journald", "directory": "journal"}, sink={"type": "null"})
    first, second = (rig.command("run", "CONFIG", "--once").stderr for _ in range(2))
    assert all(part in first for part in ("whole journal", "M on disk", "renamed_from", "start_at"))
    assert "whole journal" not in second


def test_units_and_matches(rig, journal):
    journal(
        [[("MESSAGE", u + p), ("_SYSTEMD_UNIT", f"{u}.service"), ("PRIORITY", p)] for u in "ab" for p in "36"]
    )
    rig.configure({"type": "journald", "directory": "journal", "units": ["b"], "matches": ["PRIORITY=3"]})
    assert rig.run_once().ok
    assert rig.messages() == ["b3"]
    rig.configure({"type": "journald", "matches": ["--flush"]})
    assert "FIELD=value" in rig.mistakes()[0]


def test_kill_9_in_an_outage_and_the_death_of_journalctl_lose_nothing(rig, journal, receiver):
    lines, receiver.answer = numbered(0, 300), lambda body: 503
    rig.configure({"type": "journald", "directory": "journal"}, sink={"type": "http", "url": receiver.url})
    journal(lines[:100])
    rig.spawn()
    wait_until(lambda: receiver.requests)
    rig.signal(signal.SIGKILL)
    journal(lines[100:200])
    receiver.answer = lambda body: 200
    rig.spawn()
    wait_until(lambda: receiver.count == 200)
    subprocess.run([program("pkill"), "-P", str(rig.process.pid)], check=True)
    journal(lines[200:])
    wait_until(lambda: receiver.count == 300)
    assert receiver.messages == lines and "is started again" in rig.said()


def test_several_machines_need_a_source_each(rig, journal):
    for name in "ab":
        journal([[("MESSAGE", name), ("_MACHINE_ID", name * 32), ("_HOSTNAME", name)]], file=name)
    assert not rig.run_once().ok
    rig.configure({"type": "journald", "directory": "journal", "matches": ["_HOSTNAME=b"]})
    assert rig.run_once().ok
    assert rig.messages() == ["b"]


def test_a_failure_of_journalctl_fails_once(rig, journal):
    rig.configure({"type": "journald", "directory": "missing"}, sink={"type": "null"})
    result = rig.command("run", "CONFIG", "--once")
    assert result.returncode == 1 and "No such file" in result.stderr


def test_printing_into_the_journal_that_is_read_is_refused(rig):
    rig.configure({"type": "journald"}, sink={"type": "stdout"})
    with open(rig.folder / "stream", "w") as stream:
        status = os.fstat(stream.fileno())
        environment = os.environ | {"JOURNAL_STREAM": f"{status.st_dev}:{status.st_ino}"}
        result = subprocess.run(
            [*COMMAND, "check", rig.config], stdout=stream, stderr=subprocess.PIPE, env=environment
        )
    assert b"go round for ever" in result.stderr

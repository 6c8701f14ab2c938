import json
import re
import shutil

import pytest

from logferry import Fatal, Retry
from support.paths import DATA
from support.rig import numbered, wait_until
from support.watching import served

LINES = numbered(0, 30)


def down(name, batch):
    raise Retry("down")


@pytest.fixture
def backlog(rig):
    rig.write(LINES)
    rig.configure()
    rig.answer = down
    rig.run_once()


def spool(rig, *arguments):
    return rig.command("spool", arguments[0], "CONFIG", *arguments[1:])


def dead_messages(rig):
    return [letter.event[0]["message"] for letter in rig.dead_letters()]


def test_list_and_show(rig, backlog):
    rig.write(["\x1b[2J"], other := rig.logs / "\x1b[2J.log")
    rig.run_once()
    assert re.fullmatch(r"out  31 events  \d+ bytes  oldest \d+s\n", rig.command("spool", "CONFIG").stdout)
    by_log = [line.split("  ")[:2] for line in spool(rig, "list", "out").stdout.splitlines()]
    assert by_log == [[f"{rig.log}@0", "30 events"], [f"{other.parent}/\\x1b[2J.log@0", "1 event"]]
    shown = [json.loads(line) for line in spool(rig, "show", "out", "-n2").stdout.splitlines()]
    assert [(each["origin"], each["event"]["message"]) for each in shown] == [
        (f"{rig.log}@0", LINES[0]),
        (f"{rig.log}@15", LINES[1]),
    ]
    assert "\x1b" not in spool(rig, "show", "out", "-n99").stdout


def test_mistakes_change_nothing(rig, backlog):
    typo = spool(rig, "move", "ouy", "--all")
    assert typo.returncode == 2 and 'did you mean "out"' in typo.stderr
    assert [spool(rig, "move", "out", *how).returncode for how in ([], ["--all", "--first=1"])] == [2, 2]
    assert rig.spooled() == 30


def test_the_first_events_are_moved_and_the_rest_are_sent(rig, backlog):
    assert spool(rig, "move", "out", "--first=3").stdout == "moved 3 events to the dead letters\n"
    rig.answer = lambda name, batch: None
    assert rig.run_once().ok
    assert (dead_messages(rig), rig.messages()) == (LINES[:3], LINES[3:])


def test_a_removed_sinks_backlog_no_longer_stops_the_start(rig, backlog):
    rig.configure(sinks={"other": {"type": "null"}})
    with pytest.raises(Fatal, match="logferry spool move CONFIG out --all"):
        rig.run_once()
    assert "(not in the config)" in spool(rig, "list").stdout
    assert spool(rig, "move", "out", "--all").returncode == 0
    assert rig.run_once().ok and dead_messages(rig) == LINES


def test_a_move_stops_when_the_dead_letters_are_full(rig, backlog):
    rig.configure(dead_letters_size="2kB")
    result = spool(rig, "move", "out", "--all")
    assert result.returncode == 1 and f"still has {rig.spooled()} events" in result.stderr
    assert 0 < rig.spooled() < 30 and dead_messages(rig) == LINES[: 30 - rig.spooled()]


def test_an_older_format_is_listed_as_it_is(rig):
    shutil.copytree(DATA / "state-format-2", rig.folder, dirs_exist_ok=True)
    rig.config = rig.state
    assert re.fullmatch(r"out  1 event  \d+ bytes  oldest unknown\n", spool(rig, "list").stdout)
    assert json.loads(spool(rig, "show", "out").stdout)["event"]["message"] == "spooled"
    assert rig.query("PRAGMA user_version") == [(2,)]


def test_a_running_agent_moves_its_backlog(rig, backlog):
    with served(rig):
        assert "30 events" in spool(rig, "list").stdout
        assert spool(rig, "move", "out", "--first=3").returncode == 0
        assert (rig.spooled(), dead_messages(rig)) == (27, LINES[:3])
        assert spool(rig, "move", "out", "--all").stdout == "moved 27 events to the dead letters\n"
        assert (rig.spooled(), dead_messages(rig)) == (0, LINES)
        rig.answer = lambda name, batch: None
        rig.write(["later"])
        wait_until(lambda: rig.messages() == ["later"])

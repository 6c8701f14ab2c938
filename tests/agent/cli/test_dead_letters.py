import json

import pytest

from support.rig import wait_until


@pytest.fixture
def refused(rig, receiver):
    receiver.answer = lambda body: (400, {}, b"no \x1b[2J poison") if b"poison" in body else 200
    rig.write(["good", "n=1 poison\x9b", "n=2 poison", "good"])
    rig.configure({}, {"type": "kv"}, sink={"type": "http", "url": receiver.url})
    assert rig.run_once() == (True, 2)
    receiver.requests.clear()


def letters(rig, *arguments):
    return rig.command("dead-letters", arguments[0], "CONFIG", *arguments[1:])


def test_list_and_show_give_reason_and_origin_safely(rig, receiver, refused):
    listing = letters(rig, "list").stdout
    assert f"  out  {rig.log}@5  {receiver.url} answered 400 (no \\x1b[2J poison)" in listing.splitlines()[0]
    assert rig.command("dead-letters", "CONFIG").stdout == listing
    shown = letters(rig, "show", "1").stdout
    assert json.loads(shown)["event"]["message"] == "n=1 poison\x9b"
    assert shown.strip().isprintable()


def test_replay_resumes_at_the_component_and_reads_no_source(rig, receiver, refused):
    receiver.answer = lambda body: 200
    rig.write(["unread"])
    rig.configure({}, {"type": "kv", "prefix": "again_"}, sink={"type": "http", "url": receiver.url})
    assert letters(rig, "replay", "2").stdout == "replayed 1 dead letter\n"
    assert [(event["n"], "again_n" in event) for event in receiver.events] == [("2", False)]
    assert [letter.id for letter in rig.dead_letters()] == [1]


def test_a_running_agent_replays(rig, receiver, refused):
    receiver.answer = lambda body: 200
    rig.start()
    assert "the running agent will replay 2" in letters(rig, "replay").stdout
    wait_until(lambda: receiver.count == 2 and not rig.dead_letters())
    assert [event["n"] for event in receiver.events] == ["1", "2"]


def test_letters_of_a_component_that_is_gone_are_kept(rig, refused):
    rig.configure(sinks={"other": {"type": "null"}})
    result = letters(rig, "replay")
    assert (result.returncode, len(rig.dead_letters())) == (1, 2)
    assert 'dead letters of "out" are kept' in result.stderr


def test_purge_must_be_told_what(rig, refused):
    assert [letters(rig, "purge", *which).returncode for which in ([], ["1", "7"])] == [2, 2]
    assert letters(rig, "purge", "--component", "t1").stdout == "purged 0 dead letters\n"
    assert letters(rig, "purge", "1").stdout == "purged 1 dead letter\n"
    assert [letter.id for letter in rig.dead_letters()] == [2]


def test_what_is_refused_again_returns_to_the_dead_letters(rig, refused):
    assert "2 events went to the dead letters" in letters(rig, "replay").stderr
    assert ([letter.id for letter in rig.dead_letters()], rig.spooled()) == ([3, 4], 0)


@pytest.mark.parametrize("command", ["list", "replay", "purge"])
def test_a_misspelt_component_is_an_error(rig, refused, command):
    result = letters(rig, command, "--component", "ouy")
    assert result.returncode == 2 and 'did you mean "out"' in result.stderr

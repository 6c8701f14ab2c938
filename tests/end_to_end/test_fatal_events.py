"""Events that hang or kill the agent's process."""

import signal
import sys

import pytest

from support.rig import numbered, wait_until


def configure(rig, receiver, body):
    (rig.folder / "step.py").write_text(
        f"import os, re, time\ndef process(event):\n    {body}\n    return event\n"
    )
    rig.configure({}, {"type": "python", "file": "step.py"}, sink={"type": "http", "url": receiver.url})


def test_an_event_that_kills_the_agent_is_narrowed_down_and_becomes_a_dead_letter(rig, receiver):
    configure(rig, receiver, "event['message'] == 'fatal' and os._exit(9)")
    rig.write([*numbered(0, 20_000), "fatal", *numbered(20_000, 21_000)])
    statuses = []
    while 0 not in statuses and len(statuses) < 10:
        statuses.append(rig.command("run", "CONFIG", "--once").returncode)
    (letter,) = rig.dead_letters()
    assert (letter.component, letter.event[0]["message"]) == ("t1", "fatal")
    assert statuses[-3:] == [9, 9, 0]
    assert sorted(set(receiver.messages)) == numbered(0, 21_000)


def test_kill_9_during_a_slow_step_blames_no_event(rig, receiver):
    configure(rig, receiver, "time.sleep(0.02)")
    rig.write(numbered(0, 100))
    for _ in range(4):
        count = receiver.count
        rig.spawn()
        wait_until(lambda count=count: receiver.count > count + 2)
        rig.signal(signal.SIGKILL)
    assert rig.command("run", "CONFIG", "--once").returncode == 0
    assert (sorted(set(receiver.messages)), rig.dead_letters()) == (numbered(0, 100), [])


@pytest.mark.parametrize(
    "hang", ["time.sleep(600)", "re.match('(y+)+z', 'y' * 60)"], ids=["sleeps", "holds the GIL"]
)
def test_a_stop_names_the_step_that_hangs_and_its_line(rig, receiver, monkeypatch, hang):
    hurried = (
        "import logferry.cli.running as c, logferry.engine.agent as a, logferry.cli;"
        "c.EXITS_WITHIN, a.PIPELINE_STOPS_BY = 3, 0.5; logferry.cli.main()"
    )
    monkeypatch.setattr("support.rig.COMMAND", [sys.executable, "-c", hurried])
    configure(rig, receiver, f"open({str(rig.folder / 'hung')!r}, 'w'); {hang}")
    rig.write(["a"])
    rig.spawn()
    wait_until(lambda: (rig.folder / "hung").exists())
    rig.signal(signal.SIGTERM)
    assert "transforms.t1" in rig.said()
    assert "step.py:3" in rig.said() or 'step.py", line 3' in rig.said()

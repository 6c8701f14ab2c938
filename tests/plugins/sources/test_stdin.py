import json
import signal
import subprocess

from support.rig import numbered, wait_until


def test_it_ends_with_its_input(rig):
    rig.configure({"type": "stdin"}, sink={"type": "stdout"})
    result = rig.command("run", "CONFIG", input="\ufeff" + "\r\n".join(numbered(0, 30_000)))
    events = list(map(json.loads, result.stdout.splitlines()))
    assert (result.returncode, result.stderr) == (0, "")
    assert [event["message"] for event in events] == numbered(0, 30_000)
    assert events[0].keys() == {"message", "host", "timestamp"}


def test_what_was_read_during_an_outage_survives_a_stop(rig, receiver):
    receiver.answer = lambda body: 503
    rig.configure({"type": "stdin"}, sink={"type": "http", "url": receiver.url})
    rig.spawn(stdin=subprocess.PIPE)
    with rig.process.stdin as pipe:
        pipe.write(b"one\nhalf")
        pipe.flush()
        wait_until(lambda: receiver.requests)
        assert rig.signal(signal.SIGTERM) == 0
    receiver.answer = lambda body: 200
    rig.command("run", "CONFIG", input="")
    assert receiver.messages == ["one", "half"]

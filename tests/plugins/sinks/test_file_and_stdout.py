import json
import subprocess

from support.rig import COMMAND, numbered


def messages(text):
    return [json.loads(line)["message"] for line in text.splitlines()]


def test_the_file_sink_makes_its_folder_and_follows_a_rotation(rig):
    out = rig.folder / "new/out.ndjson"
    rig.configure(sink={"type": "file", "path": "new/out.ndjson"})
    rig.write("ab")
    rig.run_once()
    out.rename(rig.folder / "old")
    rig.write("c")
    rig.run_once()
    assert (messages((rig.folder / "old").read_text()), messages(out.read_text())) == (["a", "b"], ["c"])
    assert not out.stat().st_mode & 0o007


def test_a_torn_line_does_not_swallow_the_next(rig):
    (rig.folder / "out").write_text('{"mess')
    rig.configure(sink={"type": "file", "path": "out"})
    rig.write("a")
    rig.run_once()
    assert messages((rig.folder / "out").read_text().split("\n", 1)[1]) == ["a"]


def test_a_file_that_cannot_be_written_is_an_outage(rig):
    (rig.folder / "out").mkdir()
    rig.configure(sink={"type": "file", "path": "out"})
    rig.write("a")
    assert rig.run_once() == (False, 0)
    assert rig.spooled() == 1


def test_a_closed_pipe_ends_the_run_and_keeps_the_rest(rig):
    rig.write(numbered(0, 50_000))
    rig.configure(sink={"type": "stdout"})
    with subprocess.Popen(
        [*COMMAND, "run", rig.config], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as agent:
        agent.stdout.readline()
        agent.stdout.close()
        assert agent.stderr.readlines()[1:] == [
            "logferry: error: sinks.out: cannot write: Broken pipe; the rest is kept for the next run\n"
        ]
    assert agent.returncode == 1
    assert messages(rig.command("run", "CONFIG", "--once").stdout) == numbered(0, 50_000)

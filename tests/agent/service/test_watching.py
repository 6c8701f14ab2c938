"""A running agent, seen through its metrics, its control socket and systemd's eyes."""

import json
import os
import pty
import signal
import socket
import stat
import subprocess
import threading
from contextlib import suppress

import pytest

import logferry
from logferry.engine import agent, status
from support.rig import COMMAND, free_port, numbered, wait_until
from support.servers import program
from support.watching import figures, get, served


def test_metrics_count_each_port_and_survive_a_reload(rig, receiver):
    port = free_port()
    receiver.answer = lambda body: 400 if b"bad" in body else 200
    rig.configure({}, {"type": "kv"}, sink={"type": "http", "url": receiver.url}, metrics={"listen": port})
    rig.write(["a=1", "a=bad", "prose", "a=2"])
    rig.spawn_and_wait()
    assert rig.command("reload", "CONFIG").returncode == 0
    wait_until(lambda: figures(port)["dead_letters_total", "out"] == 1)
    expected = {
        ("events_out_total", "app", "main"): 4,
        ("events_in_total", "t1", "main"): 4,
        ("events_out_total", "t1", "unmatched"): 1,
        ("events_in_total", "out", "main"): 4,
        ("events_out_total", "out", "main"): 3,
        ("errors_total", "t1"): 0,
        ("lag_bytes", "app"): 0,
        ("undelivered_events", "out"): 0,
        ("healthy",): 1,
    }
    found = figures(port)
    assert {key: found[key] for key in expected} == expected
    delivered = sum(len(seen.body) for seen in receiver.requests if seen.status == 200)
    assert found["bytes_out_total", "out", "main"] == pytest.approx(delivered, rel=0.05)
    assert found["errors_total", "out"] >= 1
    lint = [program("promtool"), "check", "metrics"]
    assert subprocess.run(lint, input=get(port, "/metrics")[1], text=True).returncode == 0


def test_an_outage_shows_as_lag_spool_and_ill_health(rig, monkeypatch):
    def answer(name, batch):
        raise logferry.Retry("it is down")

    monkeypatch.setattr(status, "UNHEALTHY_AFTER", 0.1)
    port, rig.answer, lines = free_port(), answer, numbered(0, 100_000, width=60)
    rig.configure(sink={"spool_size": "1MB"}, metrics={"listen": str(port)})
    rig.write(lines)
    with served(rig):
        wait_until(lambda: get(port, "/health")[0] == 503 and figures(port)["spool_bytes", "out"])
        assert "sinks.out has failed" in get(port, "/health")[1] and get(port, "/live") == (200, "ok\n")
        before = figures(port)
        assert before["retries_total", "out"] and 0 < before["lag_bytes", "app"] < rig.log.stat().st_size
        rig.write(["x" * 999])
        wait_until(lambda: figures(port)["lag_bytes", "app"] == before["lag_bytes", "app"] + 1000)
        top = rig.command("top", "CONFIG", "--interval=0.1").stdout
        assert "stuck" in top and "held back" in top and "out: it is down" in top
        rig.answer = lambda name, batch: None
        rig.wait_for(len(lines) + 1)
        wait_until(lambda: get(port, "/health") == (200, "ok\n"))


def top(rig):
    return rig.command("top", "CONFIG", "--interval=0.1", env=os.environ | {"COLUMNS": "300"}).stdout


def test_top_shows_each_glob_that_matches_nothing_for_as_long_as_it_does(rig):
    def warnings():
        return status.status_of(running.topology).components[0].warnings

    port, late = free_port(), rig.logs / "late.txt"
    rig.configure({"paths": ["logs/{app,other}.log", "logs/*.txt"]}, metrics={"listen": port})
    rig.write(["a"])
    with served(rig) as running:
        rig.wait_for(1)
        shown = top(rig)
        assert f"app: no file matches {rig.logs}/*.txt\n" in shown and "other" not in shown
        assert "warning" in shown and get(port, "/health") == (200, "ok\n")
        rig.write(["b"], late)
        rig.wait_for(2)
        wait_until(lambda: not warnings())
        assert "no file matches" not in top(rig)
        late.unlink()
        wait_until(warnings)


def test_top_shows_a_refused_reload_until_one_succeeds(rig):
    rig.configure()
    with served(rig):
        rig.configure(sink={"spool_sise": "1MB"})
        assert rig.command("reload", "CONFIG").returncode == 2
        shown = top(rig)
        assert "the last reload was refused" in shown and 'did you mean "spool_size"' in shown
        rig.configure()
        assert rig.command("reload", "CONFIG").returncode == 0
        assert "refused, and" not in top(rig)


def test_lag_in_seconds_outlasts_a_restart_and_dropped_events_are_shown(rig):
    def answer(name, batch):
        raise logferry.Retry("it is down")

    port, rig.answer = free_port(), answer
    rig.configure(sink={"spool_size": "1MB", "when_full": "drop"}, metrics={"listen": port})
    rig.write(["old"])
    rig.run_once()
    rig.query("UPDATE spool SET queued_at = queued_at - 7200000000000, checksum = NULL")
    with served(rig):
        assert 7200 < figures(port)["lag_seconds", "out"] < 7260 and " 2h00m " in top(rig)
        rig.write(numbered(0, 30_000, width=100))
        wait_until(lambda: figures(port)["dropped_events_total", "out"])
        assert "out: dropped " in top(rig)
        rig.answer = lambda name, batch: None
        wait_until(lambda: figures(port)["lag_seconds", "out"] == 0)


def test_a_metrics_port_that_is_taken(rig):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        rig.configure(sink={"type": "null"}, metrics={"listen": taken.getsockname()[1]})
        result = rig.command("run", "CONFIG")
    assert result.returncode == 1 and "metrics: cannot listen" in result.stderr


def test_tap_samples_any_port_and_changes_nothing(rig, tmp_path):
    rig.configure({}, {"type": "kv"}, state_dir="deep" * 30)
    with served(rig) as running:
        socket_file = tmp_path / ("deep" * 30) / "control.sock"
        assert stat.S_IMODE(socket_file.stat().st_mode) == 0o600
        calls = [["tap", rig.config, "t1.unmatched", "-n2"], ["tap", "out", "--rate=3"]]
        first, second = (
            subprocess.Popen([*COMMAND, *call], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
            for call in calls
        )
        meters = running.topology.meters
        wait_until(lambda: meters.of("t1").taps_out and meters.of("out").taps_in)
        lines = ["a=1", "\x1b[2Jprose", "more prose", *numbered(0, 1000)]
        rig.write(lines)
        assert [json.loads(line)["message"] for line in first.communicate()[0].splitlines()] == lines[1:3]
        rig.wait_for(len(lines))
        assert json.loads(second.stdout.readline())["a"] == "1"
        second.kill()
        second.communicate()
        wait_until(lambda: not (meters.of("t1").taps_out or meters.of("out").taps_in))
        unknown = rig.command("tap", "CONFIG", "t1.unmached")
    assert unknown.returncode == 2 and 'did you mean "t1.unmatched"' in unknown.stderr
    assert rig.messages() == lines and not socket_file.exists()


def on_a_terminal(*arguments, until=b"", typed=b""):
    ours, theirs = pty.openpty()
    command = subprocess.Popen(
        [*COMMAND, *arguments], stdin=theirs, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    screen = b""
    with suppress(OSError), open(ours, "r+b", buffering=0) as terminal:
        while part := terminal.read(4096):
            screen += part
            if typed and until in screen:
                typed = terminal.write(typed) and b""
    return command.wait(), screen.decode()


def test_top_on_a_terminal_quits_at_q_and_gives_the_screen_back(rig):
    rig.configure()
    with served(rig):
        status, screen = on_a_terminal("top", rig.config, until=b"q quits", typed=b"q")
    assert status == 0 and "COMPONENT" in screen and "\x1b[?1049l" in screen


def test_once_ends_with_a_summary_and_shows_a_bar_only_on_a_terminal(rig, receiver):
    rig.configure(sink={"type": "http", "url": receiver.url})
    rig.write(numbered(0, 1200))
    announced, said = rig.command("run", "CONFIG", "--once").stderr.splitlines(keepends=True)
    assert "no saved positions, so it will send the 18,000 bytes" in announced
    assert said.startswith("logferry: read 1,200 events in ") and said.endswith(
        " s; delivered 1,200 to out\n"
    )
    assert rig.command("run", "CONFIG", "--once", "--quiet").stderr == ""
    rig.write(["a"])
    receiver.answer = lambda body: threading.Event().wait(1) or 200
    status, screen = on_a_terminal("run", rig.config, "--once")
    assert status == 0 and "1 read, 0 delivered" in screen and screen.endswith("delivered 1 to out\r\n")


def test_the_summary_stays_out_of_the_events_when_stderr_is_closed(rig):
    rig.configure(sink={"type": "stdout"})
    rig.write(["a"])
    result = rig.command("run", "CONFIG", "--once", preexec_fn=lambda: os.close(2))
    assert [json.loads(line)["message"] for line in result.stdout.splitlines()] == ["a"]


@pytest.fixture
def systemd(tmp_path, monkeypatch):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0logferry-test-{os.getpid()}")
        listener.settimeout(30)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@logferry-test-{os.getpid()}")
        monkeypatch.setenv("WATCHDOG_USEC", "150000")
        yield listener


def test_systemd_hears_of_each_stage(rig, systemd):
    def heard():
        while (word := systemd.recv(4096).decode().split("\n")[0]) == "WATCHDOG=1":
            pass
        return word

    rig.configure(sink={"type": "null"})
    rig.spawn()
    assert [systemd.recv(4096), systemd.recv(4096)] == [b"READY=1", b"WATCHDOG=1"]
    rig.process.send_signal(signal.SIGHUP)
    assert [heard(), heard()] == ["RELOADING=1", "READY=1"]
    assert rig.signal(signal.SIGTERM) == 0
    assert heard() == "STOPPING=1"


def test_the_watchdog_goes_unfed_when_a_transform_hangs(rig, systemd, monkeypatch):
    release = threading.Event()

    class Hang(logferry.Transform, name="hang"):
        def apply(self, batch):
            release.wait(30)
            return batch

    monkeypatch.setattr(agent, "STUCK_AFTER", 0.3)
    rig.components.append(Hang)
    rig.configure({}, {"type": "hang"})
    rig.write(["a"])
    with served(rig):
        systemd.settimeout(0.5)
        with pytest.raises(TimeoutError):
            for _ in range(200):
                systemd.recv(4096)
        release.set()
        systemd.settimeout(30)
        assert systemd.recv(4096) == b"WATCHDOG=1"

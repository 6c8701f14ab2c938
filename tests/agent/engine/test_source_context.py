"""What the host does for a source: renames, lost state, announcements, disk space and slow closes."""

import os
import shutil
import socket
import threading
import time
import urllib.request
from types import SimpleNamespace

import pytest

import logferry
from logferry.state.folder import HEADROOM
from support.rig import free_port, wait_until


@pytest.fixture
def probe(rig):
    """Adds the source `probe`. It emits and saves one more number at each start, unless `saves` is off."""
    seen = SimpleNamespace(contexts={}, loaded={}, leaves={})

    class Probe(logferry.Source, name="probe"):
        saves: bool = True
        fails: bool = False

        def open(self, context):
            if self.fails:
                raise logferry.Fatal("it cannot open")
            self.context = seen.contexts[context.name] = context
            self.loaded = seen.loaded[context.name] = context.load()

        def run(self, feed):
            number = self.loaded.get("next", 0)
            if self.saves:
                self.context.save("next", number + 1)
                self.context.save(f"by {self.context.name}", True)
            feed.emit([{"message": number}])
            while not (feed.once or feed.stopping):
                feed.wait(1)

        def close(self):
            self.context.handover.update(seen.leaves)
            seen.leaves = {}

    rig.components.append(Probe)
    return seen


def configure(rig, sink=None, **sources):
    rig.config.write_text('state_dir = "state"\n')
    for name, options in sources.items():
        rig.add(f"sources.{name}", **{"type": "probe", **options})
    rig.add("sinks.out", **{"type": "keep", "inputs": list(sources), **(sink or {})})


def run(rig, **sources):
    configure(rig, **sources)
    assert rig.run_once().ok


def savers(rig):
    return {name for (name,) in rig.query("SELECT component FROM saved")}


def test_a_rename_moves_the_positions_once_and_replaces_the_new_names(rig, probe):
    run(rig, old={})
    run(rig, old={})
    run(rig, new={})
    run(rig, new={"renamed_from": "old", "saves": False})
    run(rig, new={"renamed_from": "old"})
    assert probe.loaded["new"] == {"next": 2, "by old": True} and savers(rig) == {"new"}
    run(rig, new={"renamed_from": "old"})
    assert rig.messages() == [0, 1, 0, 2, 2, 3]
    run(rig, old={})
    assert probe.loaded["old"] == {} and probe.contexts["old"].state_lost_since is None


def test_a_rename_in_a_reload_takes_effect_only_if_that_succeeds(rig, probe):
    configure(rig, old={})
    rig.start()
    rig.wait_for(1)
    configure(rig, new={"renamed_from": "old"}, other={"fails": True})
    assert rig.reload()
    rig.wait_for(2)
    assert savers(rig) == {"old"} and os.listdir(rig.state / "first-saves") == ["old"]
    configure(rig, new={"renamed_from": "old"})
    assert rig.reload() == []
    rig.wait_for(3)
    assert rig.stop().ok
    assert rig.messages() == [0, 1, 2] and savers(rig) == {"new"}


def test_a_renamed_syslog_source_keeps_its_connections(rig, probe):
    port = free_port()
    syslog = {"type": "syslog", "listen": [f"tcp://127.0.0.1:{port}"]}
    configure(rig, old=syslog)
    rig.start()
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(b"<13>a\n<13>b")
        rig.wait_for(1)
        configure(rig, new=syslog | {"renamed_from": "old"}, other={"fails": True})
        assert rig.reload()
        configure(rig, new=syslog | {"renamed_from": "old"})
        assert rig.reload() == []
        client.sendall(b"c\n")
        rig.wait_for(2)
    assert rig.messages() == ["a", "bc"]


def test_a_renamed_file_source_repeats_and_loses_nothing(rig):
    files = {"type": "file", "paths": ["logs/*.log"]}
    rig.write(b"a\nb")
    configure(rig, old=files)
    rig.start()
    rig.wait_for(1)
    configure(rig, new=files | {"renamed_from": "old"})
    assert rig.reload() == []
    rig.write(["c"])
    rig.wait_for(2)
    assert rig.messages() == ["a", "bc"]


@pytest.mark.parametrize("failing", ["itself", "source", "metrics"])
def test_a_start_that_fails_moves_nothing(rig, failing, probe):
    run(rig, old={})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        if failing == "metrics":
            configure(rig, {"type": "null"}, new={"type": "file", "paths": ["*.log"], "renamed_from": "old"})
            rig.add("metrics", listen=f"127.0.0.1:{taken.getsockname()[1]}")
            assert "cannot listen" in rig.command("run", "CONFIG").stderr
        else:
            configure(
                rig,
                new={"renamed_from": "old", "fails": failing == "itself"},
                b={"fails": failing == "source", "saves": False},
            )
            rig.start()
            assert not rig.stop().ok
    assert savers(rig) == {"old"}


@pytest.mark.parametrize(
    ("old", "mistake"),
    [
        ("a", "sources.a is in"),
        ("b", "sources.b is in"),
        ("out", "sinks.out is in"),
        ("gone", "too"),
        ("../x", "only the old name"),
    ],
)
def test_renames_that_check_refuses(rig, probe, old, mistake):
    configure(rig, a={"renamed_from": "gone"}, b={"renamed_from": old})
    (line,) = rig.mistakes()
    assert "sources.b.renamed_from" in line and mistake in line


@pytest.mark.parametrize("damage", ["deleted", "checksum"])
def test_only_a_component_that_had_saved_has_lost_its_state(rig, probe, damage):
    began = time.time_ns()
    run(rig, a={}, b={}, never={"saves": False})
    ended = time.time_ns()
    run(rig, a={}, never={"saves": False})
    assert not any(context.state_lost_since for context in probe.contexts.values())
    if damage == "deleted":
        (rig.state / "state.db").unlink()
    else:
        rig.query("UPDATE saved SET value = CAST(value || 'x' AS BLOB)")
    run(rig, a={}, renamed={"renamed_from": "b"}, never={"saves": False}, new={})
    lost = {name: c.state_lost_since for name, c in probe.contexts.items() if c.state_lost_since}
    assert lost.keys() == {"a", "renamed"} and all(began < at < ended for at in lost.values())


def test_a_folder_from_before_the_markers_gets_them(rig, probe):
    run(rig, a={})
    shutil.rmtree(rig.state / "first-saves")
    run(rig, new={})
    assert probe.contexts["new"].state_lost_since is None
    (rig.state / "state.db").unlink()
    run(rig, a={})
    assert probe.contexts["a"].state_lost_since == (rig.state / "lock").stat().st_mtime_ns


def test_such_a_folder_with_no_positions_counts_as_lost_for_one_start(rig, probe):
    run(rig, a={"saves": False})
    shutil.rmtree(rig.state / "first-saves")
    rig.start()
    assert probe.contexts["a"].state_lost_since
    configure(rig, a={"saves": False}, new={})
    assert rig.reload() == [] and probe.contexts["new"].state_lost_since is None
    rig.stop()
    run(rig, a={})
    assert probe.contexts["a"].state_lost_since is None


def test_a_marker_that_cannot_be_written_is_only_a_warning(rig, probe, caplog):
    rig.state.mkdir()
    (rig.state / "first-saves").touch()
    run(rig, a={})
    assert savers(rig) == {"a"} and "starts as if it were new" in caplog.text


@pytest.mark.skipif(os.geteuid() != 0, reason="changing an owner needs root")
def test_markers_belong_to_the_owner_of_the_state_folder(rig, probe):
    rig.state.mkdir()
    os.chown(rig.state, 1234, 1234)
    run(rig, a={})
    assert {path.stat().st_uid for path in rig.state.rglob("*")} == {1234}


@pytest.mark.parametrize("spool_size", [200 << 20, 1 << 50])
def test_spare_disk_space_leaves_the_spools_their_room(rig, probe, monkeypatch, spool_size):
    usage = SimpleNamespace(free=1000 << 20)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    run(rig, sink={"spool_size": spool_size}, a={})
    assert probe.contexts["a"].spare_disk_space() == usage.free - HEADROOM - min(spool_size, 500 << 20)
    usage.free = HEADROOM
    assert probe.contexts["a"].spare_disk_space() == 0


@pytest.mark.parametrize("reloads", [False, True])
def test_a_slow_close_holds_up_only_the_release_of_the_state(rig, probe, reloads):
    configure(rig, a={})
    rig.start()
    rig.wait_for(1)
    may_finish, sockets = threading.Event(), [socket.socket(), socket.socket()]
    slow = SimpleNamespace(close=lambda: may_finish.wait(20))
    probe.leaves = {"first": sockets[0], "slow": slow, "last": sockets[1]}
    stopper = threading.Thread(target=rig.stop)
    if reloads:
        configure(rig, b={})
        threading.Thread(target=rig.reload).start()
        rig.wait_for(2)
    stopper.start()
    wait_until(lambda: all(each.fileno() < 0 for each in sockets), 5)
    wait_until(lambda: len(savers(rig)) == 1 + reloads, 5)
    stopper.join(1)
    with pytest.raises(logferry.Fatal, match="another logferry is using"):
        rig.run_once()
    may_finish.set()
    stopper.join()


def test_a_reload_returns_once_what_was_left_is_closed(rig, probe):
    configure(rig, a={})
    rig.start()
    closed = []
    probe.leaves = {"slow": SimpleNamespace(close=lambda: closed.append(time.sleep(0.3)))}
    configure(rig, b={})
    assert rig.reload() == [] and closed


PLUGIN = """
import logferry

class Loser(logferry.Source, name="loser"):
    files: int = 0

    def open(self, context):
        context.announce("100% of\\\\nit")
        context.count("lost files", self.files)
        context.count("lost bytes", 617 * self.files)

    def run(self, feed):
        while not (feed.once or feed.stopping):
            feed.wait(1)

@logferry.hookimpl
def logferry_components():
    return [Loser]
"""


@pytest.fixture
def loser(rig, monkeypatch):
    """Installs the source `loser` for the commands."""
    (rig.folder / "loser.py").write_text(PLUGIN)
    (metadata := rig.folder / "loser-1.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: loser\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[logferry]\nloser = loser\n")
    monkeypatch.setenv("PYTHONPATH", str(rig.folder), prepend=os.pathsep)


def test_announcements_reach_the_log_and_reload_but_not_a_quiet_run(rig, loser):
    said = "sources.app: 100% of\\nit\n"
    rig.configure({"type": "loser"}, sink={"type": "null"})
    assert rig.command("run", "CONFIG", "--once", "--quiet").stderr == ""
    rig.spawn_and_wait()
    rig.configure({"type": "loser", "files": 1}, sink={"type": "null"})
    assert rig.command("reload", "CONFIG").stdout == said + "reloaded\n"
    assert rig.command("reload", "CONFIG").stdout == "reloaded\n"
    assert rig.said().count(f"logferry: info: {said}") == 2


def test_lost_files_show_in_the_summary_top_and_the_metrics(rig, loser):
    said, listen = "2 files vanished unread (1,234 bytes or more)", f"127.0.0.1:{free_port()}"
    rig.configure({"type": "loser"}, sink={"type": "null"})
    assert "vanished" not in rig.command("run", "CONFIG", "--once").stderr
    rig.configure({"type": "loser", "files": 2}, sink={"type": "null"}, metrics={"listen": listen})
    result = rig.command("run", "CONFIG", "--once")
    assert result.returncode == 0 and result.stderr.endswith(f"; {said}\n")
    rig.spawn_and_wait()
    assert f"app: {said}" in rig.command("top", "CONFIG", "--interval=0.1").stdout
    with urllib.request.urlopen(f"http://{listen}/metrics") as response:
        metrics = response.read().decode()
    labels = '{component="app",kind="source",type="loser"}'
    assert f"lost_files_total{labels} 2.0" in metrics and f"lost_bytes_total{labels} 1234.0" in metrics

import os
import subprocess

import pytest
from hypothesis import HealthCheck, settings

from logferry.engine import agent
from logferry.engine.commit import commit_log
from logferry.engine.delivery import eviction, pacing, room
from logferry.engine.graph import retrying
from support.receiver import Receiver
from support.rig import Rig

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("brief", settings.get_profile("quick"), max_examples=50)
settings.register_profile("long", settings.get_profile("quick"), max_examples=7500)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in ("STATE_DIRECTORY", "NOTIFY_SOCKET"):
            monkeypatch.delenv(name)
    monkeypatch.setattr("logferry.messages.redaction._hidden", set())
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "xdg"))


@pytest.fixture
def hurry(monkeypatch):
    """Shortens the waits of an agent that runs in this process."""
    monkeypatch.setattr(pacing, "FIRST_DELAY", 0.005)
    monkeypatch.setattr(pacing, "MAX_DELAY", 0.05)
    monkeypatch.setattr(eviction, "DEAD_AFTER", 0.1)
    monkeypatch.setattr(room, "DROP_AFTER", 0.5)
    monkeypatch.setattr(commit_log, "COMMIT_INTERVAL", 0.02)
    monkeypatch.setattr(commit_log, "SPOOL_AFTER", 0.05)
    monkeypatch.setattr(agent, "WATCH_INTERVAL", 0.1)
    monkeypatch.setattr(retrying, "ONCE_TIMEOUT", 0.5)


@pytest.fixture
def rig(tmp_path, hurry):
    with Rig(tmp_path) as rig:
        yield rig


@pytest.fixture
def small_disk(rig):
    rig.state.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", rig.state], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk needs root")
    yield rig.state
    if rig.agent:
        rig.stop()
    subprocess.run(["umount", "-l", rig.state], check=True)


@pytest.fixture
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def start_ui(tmp_path):
    """Starts `logferry ui` on a config's path, or on a text that it writes to tmp_path/logferry.toml."""
    from support.ui import Ui

    started = []

    def start(config):
        if isinstance(config, str):
            (tmp_path / "logferry.toml").write_bytes(config.encode())
            config = tmp_path / "logferry.toml"
        started.append(Ui(config))
        return started[-1]

    yield start
    for ui in started:
        ui.close()

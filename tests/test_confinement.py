"""The agent under the restrictions that the DaemonSet and the unit ship with, in a real mount namespace."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support.paths import DATA, ROOT
from support.rig import COMMAND, Rig, numbered, wait_until
from support.servers import program

NOBODY = 65534


def of_the_daemonset():
    manifest = (ROOT / "packaging/daemonset.yaml").read_text()
    return {
        "user": int(re.search(r"runAsUser: (\d+)", manifest)[1]),
        "is_read_only": "readOnlyRootFilesystem: true" in manifest,
        "writable": re.findall(r"mountPath: ([^,}]+)}", manifest),
        "has_capabilities": "capabilities: {drop: [ALL]}" not in manifest,
        "may_gain_privileges": "allowPrivilegeEscalation: false" not in manifest,
        "umask": "0022",
    }


def of_the_unit():
    unit = dict(re.findall(r"^(\w+)=(.*)", (ROOT / "packaging/logferry.service").read_text(), re.MULTILINE))
    return {
        "user": 0 if unit.get("User", "root") == "root" else NOBODY,
        "is_read_only": unit["ProtectSystem"] == "strict",
        # Its private /tmp and its folders for sinks and sockets are left out: the agent must not need them.
        "writable": [f"/var/lib/{unit['StateDirectory']}"],
        "has_capabilities": unit["CapabilityBoundingSet"] != "",
        "may_gain_privileges": unit["NoNewPrivileges"] != "yes",
        "umask": unit["UMask"],
    }


def expose_installation():
    """Shell commands that let any user reach Python and the checkout, which may be in a private home."""
    needed = {Path(path).resolve() for path in (sys.base_prefix, sys.prefix, ROOT)}
    closed = {parent for path in needed for parent in path.parents if not parent.stat().st_mode & 0o001}
    outermost = [folder for folder in closed if closed.isdisjoint(folder.parents)]
    hidden = dict(enumerate((shlex.quote(str(path)) for path in needed if closed & {*path.parents}), 3))
    return "\n".join(
        [f"exec {fd}< {path}" for fd, path in hidden.items()]
        + [f"mount -t tmpfs -o mode=755 tmpfs {shlex.quote(str(folder))}" for folder in outermost]
        + [f"mkdir -p {path}; mount -c --bind /proc/self/fd/{fd} {path}" for fd, path in hidden.items()]
    )


class Confined(Rig):
    def __init__(self, folder, limits):
        super().__init__(folder)
        assert limits["is_read_only"] and limits["writable"] == ["/var/lib/logferry"]
        self.user = limits["user"]
        self.state.mkdir(0o700)
        state = shlex.quote(str(self.state))
        script = f"""
            {expose_installation()}
            findmnt --raw --noheadings --output TARGET | sort -u | while read -r target; do
                mount -o remount,bind,ro "$(printf %b "$target")" 2> /dev/null || true
            done
            for folder in / /tmp /var/tmp /dev/shm; do test ! -w $folder; done
            mount --bind {state} {state}; mount -o remount,bind,rw {state}
            umask {limits["umask"]}; cd /; exec "$@"
        """
        self.prefix = [program("unshare"), "--mount", "sh", "-ec", script, "sh", program("setpriv")]
        self.prefix += [f"--reuid={self.user}", f"--regid={self.user}", "--clear-groups"]
        self.prefix += [] if limits["has_capabilities"] else ["--bounding-set=-all", "--inh-caps=-all"]
        self.prefix += [] if limits["may_gain_privileges"] else ["--no-new-privs"]

    def give_state(self):
        for path in [self.state, *self.state.rglob("*")]:
            os.chown(path, self.user, self.user)

    def confined(self, *arguments):
        self.give_state()
        arguments = [self.config if argument == "CONFIG" else argument for argument in arguments]
        result = subprocess.run([*self.prefix, *COMMAND, *arguments], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result


@pytest.fixture(params=[of_the_daemonset, of_the_unit])
def confined(request, hurry):
    if subprocess.run([program("unshare"), "--mount", "true"], capture_output=True).returncode:
        pytest.skip("a mount namespace needs root")
    # Another user cannot enter pytest's own temporary folder.
    with tempfile.TemporaryDirectory() as folder, Confined(Path(folder), request.param()) as rig:
        rig.folder.chmod(0o755)
        yield rig


def test_an_outage_a_rescue_and_the_commands_need_only_the_state_folder(confined, receiver):
    rig, lines = confined, numbered(0, 20_000, width=400)
    receiver.answer = lambda body: 503
    rig.write(lines)
    rig.configure(sink={"type": "http", "url": receiver.url})
    rig.give_state()
    rig.spawn_and_wait(*rig.prefix)
    wait_until(lambda: rig.spooled() == len(lines))
    assert rig.signal(signal.SIGTERM) == 0
    rig.log.unlink()

    rig.query("DROP INDEX dead_letters_to_replay")
    moved = rig.confined("spool", "move", "CONFIG", "out", "--first=15000")
    assert "all that it held was rescued" in moved.stderr
    assert "5000 events" in rig.confined("spool", "list", "CONFIG").stdout
    rig.confined("dead-letters", "purge", "CONFIG", *map(str, range(1, 5001)))
    receiver.answer = lambda body: 200
    receiver.requests.clear()
    rig.confined("dead-letters", "replay", "CONFIG")
    assert sorted(event["message"] for event in receiver.events) == lines[5000:]


def test_a_migration_builds_a_large_index_without_a_temporary_file(confined):
    rig = confined
    shutil.copytree(DATA / "state-format-2/state", rig.state, dirs_exist_ok=True)
    # SQLite sorts in a temporary file once the keys outgrow 250 pages.
    rig.query(
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 20000) "
        "INSERT INTO spool SELECT NULL, ?, i % 100, count, events FROM n, (SELECT * FROM spool LIMIT 1)",
        "s" * 400,
    )
    rig.configure(sinks={"out": {"type": "null"}})
    assert rig.confined("spool", "list", "CONFIG").stdout.count("\n") == 2
    assert "damaged" not in rig.confined("spool", "move", "CONFIG", "out", "--all").stderr
    assert rig.query("PRAGMA user_version") > [(2,)]


def test_journald_needs_no_temporary_file(confined, receiver):
    rig = confined
    (rig.folder / "journal").mkdir()
    export = b"__REALTIME_TIMESTAMP=1790000000000000\n__MONOTONIC_TIMESTAMP=1\n_BOOT_ID=%s\nMESSAGE=a\n\n"
    journal = rig.folder / "journal/a.journal"
    command = [program("systemd-journal-remote"), f"--output={journal}", "-"]
    subprocess.run(command, input=export % (b"1" * 32), check=True, capture_output=True)
    journal.chmod(0o644)
    rig.configure({"type": "journald", "directory": "journal"}, sink={"type": "http", "url": receiver.url})
    rig.confined("run", "CONFIG", "--once")
    assert [event["message"] for event in receiver.events] == ["a"]

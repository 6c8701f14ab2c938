"""Which files are read."""

import errno
import gzip
import os
import socket
import time
from datetime import datetime, timezone

import pytest

from logferry_plugins.sources.file.names import sibling_of
from support.rig import numbered, wait_until


def make(rig, *names):
    for name in names:
        path = rig.logs / name
        path.parent.mkdir(parents=True, exist_ok=True)
        line = f"{name}\n".encode()
        path.write_bytes(gzip.compress(line) if name.endswith(".gz") else line)


def test_an_event_has_message_file_host_and_timestamp(rig):
    rig.write("a")
    rig.configure()
    rig.run_once()
    (event,) = rig.events()
    read_at = datetime.fromisoformat(event.pop("timestamp").replace("Z", "+00:00"))
    assert abs((datetime.now(timezone.utc) - read_at).total_seconds()) < 60
    assert event == {"message": "a", "file": str(rig.log), "host": socket.gethostname()}


@pytest.mark.parametrize(
    ("paths", "exclude", "expected"),
    [
        (["logs/*.log"], [], ["a.log", "b.log"]),
        (["logs/**/*.log"], [], ["a.log", "b.log", "x/c.log", "x/y/d.log"]),
        (["logs/**"], ["*.txt", "logs/x/y"], ["a.log", "b.log", "x/c.log"]),
        (["logs/*/*.{log,txt}", "logs/x/c.log", "logs/../logs/[a].log"], [], ["a.log", "x/c.log", "x/e.txt"]),
        (["logs/**/?.log"], ["**/y/**", "b.log"], ["a.log", "x/c.log"]),
        (["logs/.*"], [], [".hidden.log"]),
    ],
)
def test_globs(rig, paths, exclude, expected):
    make(rig, "a.log", "b.log", ".hidden.log", "x/c.log", "x/e.txt", "x/y/d.log")
    (rig.logs / "x/y/loop").symlink_to(rig.logs)
    os.mkfifo(rig.logs / "pipe.log")
    rig.configure({"paths": paths, "exclude": exclude})
    assert rig.run_once().ok
    assert sorted(rig.messages()) == expected


def test_odd_names(rig):
    folder = rig.folder / "conf [1]"
    folder.mkdir()
    rig.config = folder / "logferry.toml"
    rig.write("a", folder / os.fsdecode(b"caf\xe9 \n.log"))
    rig.configure({"paths": ["**"], "exclude": ["*.toml"]})
    rig.run_once()
    rig.run_once()
    assert [(event["message"], event["file"]) for event in rig.events()] == [
        ("a", f"{folder}/caf\ufffd \n.log")
    ]


def test_a_file_with_several_names_is_read_once(rig):
    rig.write("a")
    os.link(rig.log, rig.logs / "hard.log")
    (rig.logs / "soft.log").symlink_to(rig.log)
    (rig.logs / "dangling.log").symlink_to("nowhere")
    rig.configure()
    assert rig.run_once().ok
    assert rig.messages() == ["a"]


@pytest.mark.parametrize(
    "suffix",
    [
        ".1",
        ".12.gz",
        ".gz",
        ".old",
        "-20260301",
        "-20260301.gz",
        ".2026-03-01",
        ".2026-03-01_10",
        "-1772359200",
        ".20260301-101500.gz",
    ],
)
def test_rotation_suffixes(suffix):
    assert sibling_of(f"app.log{suffix}")[0] == "app.log"


def test_a_copy_with_a_short_date_supplies_what_a_truncation_took(rig):
    rig.write(["read"])
    rig.configure()
    rig.run_once()
    rig.write(["unread"])
    (rig.logs / "app.log-010326").write_bytes(rig.log.read_bytes())
    os.truncate(rig.log, 0)
    rig.run_once()
    assert rig.messages() == ["read", "unread"]


def test_only_later_siblings_are_read_outside_the_globs(rig):
    make(rig, "app.log", "app.log.1", "app.log.2.gz", "secret.log")
    rig.configure({"exclude": ["secret.log", "*.9"]})
    rig.run_once()
    (rig.logs / "app.log.1").rename(rig.logs / "app.log.3")
    (rig.logs / "app.log.2.gz").rename(rig.logs / "app.log.4.gz")
    make(
        rig, "app.log.2.gz", "app.log.1", "app.log.9", "app.log.bak", "app.log-2", "app.txt.1", "secret.log.1"
    )
    rig.run_once()
    assert rig.messages() == ["app.log", "app.log.2.gz", "app.log.1"]


def test_archives_that_match_are_read_oldest_first(rig):
    make(rig, "app.log.10.gz", "app.log.2.gz", "app.log.1", "app.log", "app.log.3.xz")
    for path in rig.logs.iterdir():
        os.utime(path, (1e9, 1e9))
    rig.configure({"paths": ["logs/app.log*"]})
    rig.run_once()
    assert rig.messages() == ["app.log.10.gz", "app.log.2.gz", "app.log.1", "app.log"]


def test_a_glob_that_is_added_later_leaves_its_archives_and_one_that_returns_keeps_its_place(rig):
    make(rig, "a.log", "b.log", "b.log.1")
    for name in ("a", "b", "a"):
        rig.configure({"paths": [f"logs/{name}.log"]})
        rig.run_once()
        rig.write([f"after {name}"], rig.logs / "a.log")
    assert rig.messages() == ["a.log", "b.log", "after a", "after b"]


@pytest.mark.parametrize("inotify", [True, False])
def test_folders_and_files_that_appear_later(rig, monkeypatch, caplog, inotify):
    def exhausted(*args, **options):
        raise OSError(errno.ENOSPC, "inotify watch limit reached")

    if not inotify:
        monkeypatch.setattr("watchdog.observers.api.BaseObserver.schedule", exhausted)
    rig.configure({"paths": ["logs/late/**/*.log"]})
    rig.start()
    wait_until(lambda: "no file matches" in caplog.text)
    make(rig, "late/x/a.log")
    rig.wait_for(1)
    (rig.logs / "late/b.log").touch()
    time.sleep(0.3)
    rig.write("b", rig.logs / "late/b.log")
    rig.wait_for(2)
    assert rig.messages() == ["late/x/a.log", "b"]
    assert inotify or "inotify watch limit reached" in caplog.text


def test_a_link_is_followed_through_its_targets_rotation_and_to_a_new_target(rig):
    pods = rig.folder / "pods"
    pods.mkdir()
    rig.write("a", pods / "0.log")
    rig.log.symlink_to(pods / "0.log")
    rig.configure()
    rig.run_once()
    rig.write("b", pods / "0.log")
    (pods / "0.log").rename(pods / "0.log.20260301-100000")
    rig.write("c", pods / "0.log.20260301-110000")
    rig.write("d", pods / "0.log")
    rig.run_once()
    rig.write("e", pods / "0.log")
    rig.write("f", pods / "1.log")
    rig.log.unlink()
    rig.log.symlink_to(pods / "1.log")
    rig.run_once()
    assert rig.messages() == list("abcdef")
    assert {event["file"] for event in rig.events()} == {str(rig.log)}


def test_a_huge_backlog_starves_no_other_file(rig):
    rig.write(numbered(0, 200_000, width=100), rig.logs / "a.log")
    rig.write(["small"], rig.logs / "b.log")
    rig.configure()
    rig.run_once()
    assert rig.messages().index("small") < 20_000


def test_more_logs_can_change_at_once_than_a_batch_has_turns(rig, monkeypatch):
    for module in ("reader", "tailer"):
        monkeypatch.setattr(f"logferry_plugins.sources.file.{module}.MAX_TURNS_PER_BATCH", 4)
    logs = [rig.logs / f"{number}x.log" for number in range(30)]
    rig.configure()
    rig.start()
    for turn in range(6):
        for log in logs:
            rig.write([f"{log.name} {turn}"], log)
        rig.wait_for((turn + 1) * len(logs))
    assert sorted(rig.messages()) == sorted(f"{log.name} {turn}" for log in logs for turn in range(6))

"""Generations that go beyond the watched names are found on proof, or else reported."""

import glob
import gzip
import os
import shutil
import time

import pytest

from logferry_plugins.sources.file import search
from logferry_plugins.sources.file.content import OpenFile
from logferry_plugins.sources.file.generation import KEPT_FOR
from logferry_plugins.sources.file.names import PatternIndex, is_rotation_name, pattern_of
from logferry_plugins.sources.file.records import load_catalog
from logferry_plugins.sources.file.sampler import Sampler
from support.rig import numbered, wait_until
from support.simulated_log import COMPRESS

HEADER = "#Fields: date time status"


@pytest.fixture
def rig(rig):
    rig.configure({"paths": ["logs/app.log"]})
    return rig


def rotate(rig, name, *, copies=False):
    time.sleep(0.01)  # a tick of the file system's clock
    path = rig.logs / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if copies or path.suffix in COMPRESS:
        path.write_bytes(COMPRESS.get(path.suffix, bytes)(rig.log.read_bytes()))
        os.truncate(rig.log, 0) if copies else rig.log.unlink()
    else:
        rig.log.rename(path)
    time.sleep(0.01)


def warnings(caplog):
    messages = [record.getMessage() for record in caplog.records if record.levelname in ("WARNING", "ERROR")]
    return [message for message in messages if not message.startswith("no file matches")]


@pytest.mark.parametrize(
    "name",
    [
        "app.1.log",
        "app-2026-03-01T10-00-00.000.log",
        "app.2026-03-01.0.log.gz",
        "app.log_01.Mar.2026",
        "app.7.xz",
        "2026-03-01-app.log",
        "app20260301.log.zst",
        "app.log.bz2",
        "app.log.2026-03-01-10",
    ],
)
def test_names_of_rotations(name):
    assert is_rotation_name(f"/logs/old/{name}", "/logs/app.log")


@pytest.mark.parametrize(
    "name", ["app.log", "app.txt", "app.1", "app-error.log", "app-error.1.log", "apple.1.log"]
)
def test_names_of_other_files(name):
    assert not is_rotation_name(f"/logs/old/{name}", "/logs/app.log")


@pytest.mark.parametrize(
    ("seen", "alike", "other"),
    [
        ("w-1.3.log.gz", "w-1.12.log", "w-2.3.log"),
        ("w-1-20260301.log", "w-1-20260302.log.xz", "w-1-7.log"),
        ("w-1.log.2026-03-01-AM", "w-1.log.2026-03-01-PM", "w-1.log.2026-03-01-XM"),
        ("2026-03/w-1.log.1", "2026-04/w-1.log.2", "new/w-1.log.2"),
        ("@4000000069a41f2c0b8d3a14.s", "@4000000069a41fff0b8d3a1e.s", "@4000000069a41fff0b8d3a1e.u"),
    ],
)
def test_a_pattern_has_wildcards_only_for_what_a_rotation_adds(seen, alike, other):
    index = PatternIndex([pattern_of(f"/srv/1/{seen}", "/srv/1/w-1.log")])
    assert index.find(f"/srv/1/{alike}")
    assert not index.find(f"/srv/1/{other}") and not index.find(f"/srv/2/{alike}")


@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize("name", ["old/app.log.{}", "app.2026-03-01.{}.log.gz", "2026/03/app-0{}.log.zst"])
def test_several_rotations_during_a_stop_lose_nothing_and_send_no_history(rig, caplog, name, copies):
    rig.write(["history"])
    rotate(rig, name.format(0))
    rig.write(numbered(0, 10))
    rig.run_once()
    for number in (1, 2, 3):
        rig.write(numbered(number * 10, number * 10 + 10))
        rotate(rig, name.format(number), copies=copies)
    rig.write(["last"])
    assert rig.run_once().ok and rig.run_once().ok
    assert rig.messages() == [*numbered(0, 40), "last"]
    assert {event["file"] for event in rig.events()} == {str(rig.log)}
    assert warnings(caplog) == []


def test_a_file_is_found_under_any_name_by_its_inode(rig):
    rig.write("a")
    rig.run_once()
    rig.write("b")
    rotate(rig, "kept/what happened")
    rig.run_once()
    assert rig.messages() == ["a", "b"]


@pytest.mark.parametrize("name", ["report.csv", "other.1.log", "sub/app.log", "sub/app.log.1"])
def test_a_stranger_with_the_same_header_or_inode_is_not_sent(rig, caplog, name):
    rig.write([HEADER])
    rig.run_once()
    time.sleep(0.01)
    (rig.logs / "sub").mkdir()
    rig.write([HEADER], rig.logs / "sub/app.log")
    rig.write([HEADER, "secret"], rig.logs / name)
    rig.log.unlink()
    rig.pretend_inode_went_to(rig.logs / name)
    rig.run_once()
    assert rig.messages() == [HEADER]
    assert len(warnings(caplog)) == 1


@pytest.mark.parametrize("exclude", ["old", "*.1"])
def test_an_excluded_file_is_never_opened(rig, monkeypatch, exclude):
    opened, open_file = [], OpenFile.__init__
    monkeypatch.setattr(
        OpenFile, "__init__", lambda self, *where: opened.append(where[0]) or open_file(self, *where)
    )
    rig.configure({"paths": ["logs/app.log"], "exclude": [exclude], "rotated": ["logs/old/*"]})
    rig.write("a")
    rig.run_once()
    rig.write("b")
    rotate(rig, "old/app.log.1")
    rig.run_once()
    assert rig.messages() == ["a"] and set(opened) == {str(rig.log)}


def test_no_search_is_made_while_no_file_is_missing(rig, monkeypatch):
    monkeypatch.setattr(search, "_walk", None)
    rig.write("a")
    rig.start()
    for count in range(1, 5):
        rig.wait_for(count)
        rig.write("b")
    assert rig.stop().ok


def test_the_search_is_bounded(rig, monkeypatch, caplog):
    monkeypatch.setattr(search, "MAX_ENTRIES_IN_SUBFOLDERS", 5)
    rig.write("a")
    rig.run_once()
    rig.write("b")
    rotate(rig, "old/deeper/app.log.1")
    for number in range(10):
        (rig.logs / f"old/{number}.txt").touch()
    rig.run_once()
    assert rig.messages() == ["a"] and "has vanished" in caplog.text


@pytest.mark.parametrize("is_set_late", [False, True])
def test_rotated_leads_to_any_name_and_also_mends_a_reported_loss(rig, caplog, is_set_late):
    options = {"paths": ["logs/app.log"], "rotated": ["archive/*"]}
    rig.write(["history"])
    rotate(rig, "../archive/apple.gz")
    rig.write("a")
    if not is_set_late:
        rig.configure(options)
    rig.run_once()
    for line, name in (("b", "pear.gz"), ("c", "plum.xz")):
        rig.write(line)
        rotate(rig, f"../archive/{name}")
    rig.run_once()
    assert len(warnings(caplog)) == is_set_late
    rig.configure(options)
    rig.run_once()
    rig.run_once()
    assert rig.messages() == list("abc")


@pytest.mark.parametrize("copies", [False, True])
@pytest.mark.parametrize("name", ["old/app.log.1.gz", "app.1.log", "app-2026-03-01.log.xz"])
def test_the_first_rotation_of_a_log_that_was_empty_is_found(rig, caplog, name, copies):
    rig.log.touch()
    rig.run_once()
    rig.write("a")
    rotate(rig, name, copies=copies)
    rig.run_once()
    assert rig.messages() == ["a"] and warnings(caplog) == []


def test_a_file_that_may_be_another_instances_is_only_named(rig, caplog):
    rig.log.touch()
    rig.run_once()
    rig.write("a")
    rotate(rig, "app-2.log", copies=True)
    rig.run_once()
    assert rig.messages() == []
    assert f"if {rig.logs}/app-2.log is its rotation" in caplog.text


def test_svlogds_compressed_rotations_are_found(rig):
    rig.log = rig.logs / "current"
    rig.configure({"paths": ["logs/current"]})
    rig.write("a")
    rig.run_once()
    for line in "bc":
        rig.write(line)
        rotate(rig, "next.gz")
        (rig.logs / "next.gz").rename(rig.logs / f"@4000000069a41f2c0b8d3a1{line}.s")
    rig.run_once()
    assert rig.messages() == list("abc")


def test_a_rotated_file_with_late_lines_is_searched_for(rig):
    rig.write("a")
    rig.run_once()
    rotate(rig, "app.log.1")
    rig.run_once()
    rig.write("b", rig.logs / "app.log.1")
    os.renames(rig.logs / "app.log.1", rig.logs / "old/app.log.1")
    rig.run_once()
    assert rig.messages() == ["a", "b"]


def test_a_file_that_is_excluded_under_its_real_path_is_not_sent(rig):
    (rig.folder / "archive").mkdir()
    (rig.logs / "old").symlink_to(rig.folder / "archive")
    rig.configure({"paths": ["logs/app.log"], "exclude": ["archive/app.log.7"]})
    rig.write("a")
    rig.run_once()
    rotate(rig, "old/app.log.1")
    rig.write(["secret"], rig.logs / "old/app.log.7")
    rig.write("b", rig.logs / "old/app.log.2")
    rig.run_once()
    assert rig.messages() == ["a", "b"]


def test_each_loss_is_named(rig):
    rig.configure(sink={"type": "null"})
    for number in range(30):
        rig.write("a", rig.logs / f"{number}.log")
    rig.command("run", "CONFIG", "--once")
    shutil.rmtree(rig.logs)
    assert rig.command("run", "CONFIG", "--once").stderr.count(".log has vanished") == 30


def test_the_clean_up_of_an_earlier_days_log_is_quiet(rig, caplog):
    rig.configure()
    for day in (1, 2):
        rig.write("a", rig.logs / f"app-2026-03-0{day}.log")
        rig.run_once()
    time.sleep(0.6)
    (rig.logs / "app-2026-03-01.log").unlink()
    rig.run_once()
    assert warnings(caplog) == []


def test_a_new_file_is_held_open_while_its_log_waits_for_an_archive(rig, monkeypatch):
    rig.write("a")
    rig.run_once()
    rotate(rig, "app.log.1.gz")
    rig.write("b")
    with monkeypatch.context() as patch:
        patch.setattr(Sampler, "advance", lambda sampler: time.sleep(0.01))
        rig.start()
        wait_until(lambda: str(rig.log) in map(os.path.realpath, glob.glob("/proc/self/fd/*")))
        rig.log.unlink()
        time.sleep(0.3)
    rig.wait_for(2)
    assert rig.messages() == ["a", "b"]


def test_an_empty_log_is_held_open(rig):
    with rig.log.open("a") as writer:
        rig.start()
        wait_until(lambda: rig.query("SELECT 1 FROM saved WHERE key LIKE 'generation:%'"))
        rig.log.rename(rig.folder / "out of sight")
        writer.write("late\n")
    rig.wait_for(1)
    assert rig.messages() == ["late"]


@pytest.mark.parametrize("vanish", [os.unlink, lambda path: os.truncate(path, 0)])
def test_a_vanished_generation_is_reported_once(rig, vanish):
    rig.configure(sink={"type": "null"})
    rig.write(numbered(0, 10))
    rig.command("run", "CONFIG", "--once")
    rig.write(numbered(10, 20))
    vanish(rig.log)
    rig.write(["new"])
    warning, summary = rig.command("run", "CONFIG", "--once").stderr.splitlines()
    assert f"warning: sources.app: {rig.log} " in warning and "`rotated`" in warning
    assert "1 file vanished unread" in summary
    assert "vanished" not in rig.command("run", "CONFIG", "--once").stderr


def test_a_log_that_is_deleted_and_written_again_with_the_same_lines_is_sent_again(rig):
    for _ in range(2):
        rig.log.unlink(missing_ok=True)
        rig.write(["the backup is done"])
        rig.run_once()
    assert rig.messages() == ["the backup is done"] * 2


def test_logs_that_are_moved_to_a_new_folder_at_the_same_path_repeat_nothing(rig, caplog):
    rig.write("a")
    rig.run_once()
    shutil.copytree(rig.logs.rename(rig.folder / "old disk"), rig.logs, copy_function=shutil.copy)
    rig.write("b")
    rig.run_once()
    assert rig.messages() == ["a", "b"] and warnings(caplog) == []


def test_lines_read_between_an_unseen_copy_and_its_truncation_cause_no_repeats(rig):
    (rig.logs / "old").mkdir()
    rig.write(numbered(0, 100))
    rig.start()
    rig.wait_for(100)
    shutil.copy(rig.log, rig.logs / "old/app.log.1")
    rig.write(["between"])
    rig.wait_for(101)
    os.truncate(rig.log, 0)
    rig.write(["last"])
    wait_until(lambda: "last" in rig.messages())
    assert rig.messages() == [*numbered(0, 100), "between", "last"]
    assert rig.agent.topology.meters.of("app").counts == {}


def test_an_archive_that_is_dated_before_the_copy_it_was_made_from_repeats_nothing(rig):
    rig.write([])
    rig.start()
    copy, archive = rig.logs / "app.log.1", rig.logs / "app.log.1.xz"
    last_write = time.time_ns()
    time.sleep(0.05)
    copy.write_text("a\nb\n")
    rig.wait_for(2)
    (rig.logs / "draft").write_bytes(COMPRESS[".xz"](copy.read_bytes()))
    os.utime(rig.logs / "draft", ns=(last_write, last_write))
    copy.unlink()
    (rig.logs / "draft").rename(archive)
    time.sleep(1)
    rig.write(["last"])
    wait_until(lambda: "last" in rig.messages())
    assert rig.messages() == ["a", "b", "last"]


def test_a_logs_pattern_outlasts_all_its_files(rig, hurry):
    (old := rig.logs / "old").mkdir()
    rig.write(["first"])
    rig.configure()
    rig.run_once()
    rig.log.rename(old / "app.log.1")
    rig.run_once()
    (old / "app.log.1").unlink()
    rig.run_once()
    assert not rig.query("SELECT key FROM saved WHERE key LIKE 'generation:%'")
    rig.write(["second"])
    rig.log.rename(old / "app.log.1")
    rig.run_once()
    assert rig.messages() == ["first", "second"]


def test_the_pattern_of_a_log_that_is_gone_claims_no_watched_file(rig, hurry):
    rig.write(["first"])
    rig.configure()
    rig.run_once()
    rotated = rig.log.rename(rig.logs / "app-1.log")
    rig.run_once()
    rotated.unlink()
    rig.run_once()
    rig.write(["started", "done"], rig.logs / "app-2.log")
    rig.run_once()
    rig.write(["started"], rig.logs / "app-3.log")
    rig.run_once()
    assert rig.messages() == ["first", "started", "done", "started"]


def test_an_unused_pattern_expires():
    catalog = load_catalog({"pattern:" + b"/logs/old/app.log.\0s".hex(): [b"/logs/app.log", 1]})
    assert catalog.patterns_in_use
    catalog.age_patterns(100, but_of=())
    catalog.age_patterns(100 + KEPT_FOR, but_of=())
    assert catalog.patterns and not catalog.patterns_in_use
    catalog.age_patterns(101 + KEPT_FOR, but_of=())
    assert not catalog.patterns


@pytest.mark.parametrize("header", [[], ["time,user"]])
def test_a_first_copytruncate_is_found_though_it_was_compressed_after_the_last_write(rig, hurry, header):
    rig.write(header)
    rig.configure({"paths": ["logs/app.log"]})
    rig.run_once()
    rig.write(["first"])
    copied = rig.log.read_bytes()
    os.truncate(rig.log, 0)
    rig.write([*header, "second"])
    time.sleep(0.02)  # a tick of the file system's clock
    (rig.logs / "app.2026-03-01.1.log.gz").write_bytes(gzip.compress(copied))
    rig.run_once()
    assert rig.messages() == [*header, "first", *header, "second"]

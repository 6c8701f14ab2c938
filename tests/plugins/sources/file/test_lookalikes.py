"""Logs in one folder that begin alike, as with a CSV header, are never taken for each other."""

import os
import shutil
import time

import pytest

from support.rig import numbered
from support.rotating_log import BANNER, gzip_in_place


def write_as(rig, lines, path):
    rig.write(lines, plain := path.with_name(path.name.removesuffix(".gz")))
    if plain != path:
        gzip_in_place(plain)


def sent_as(rig, name):
    return [event["message"] for event in rig.events() if event["file"] == str(rig.logs / name)]


@pytest.mark.parametrize("name", ["web.log", "web.log.1", "web.log.1.gz", "web.log.gz"])
def test_a_shorter_log_is_no_early_copy_of_an_emptied_one(rig, name):
    rig.configure()
    rig.run_once()
    write_as(rig, [BANNER, "web"], unseen := rig.folder / name)
    rig.write([BANNER, *numbered(0, 100)])
    rig.run_once()
    os.truncate(rig.log, 0)
    unseen.rename(rig.logs / name)
    rig.run_once()
    assert sent_as(rig, "app.log") == [BANNER, *numbered(0, 100)]
    assert sent_as(rig, "web.log") == [BANNER, "web"]


@pytest.mark.parametrize("name", ["web.log", "web.log.1", "web.log.1.gz"])
def test_a_log_that_held_only_its_banner_is_not_continued_in_another(rig, name):
    web = rig.logs / "web.log"
    rig.write([BANNER])
    rig.write([BANNER, "first"], web)
    rig.configure()
    rig.run_once()
    os.truncate(rig.log, 0)
    os.truncate(web, 0)
    write_as(rig, [BANNER, "second"], rig.logs / name)
    rig.run_once()
    assert sent_as(rig, "app.log") == [BANNER]
    assert sent_as(rig, "web.log") == [BANNER, "first", BANNER, "second"]


@pytest.mark.parametrize(("name", "suffix"), [("app.log.1", ""), ("app.log.1.gz", ""), ("app.log.1", ".gz")])
def test_a_deleted_rotation_of_only_a_banner_is_not_continued_in_a_later_one(rig, name, suffix):
    rig.configure()
    rig.run_once()
    write_as(rig, [BANNER], oldest := rig.logs / name)
    rig.write([BANNER, "first"])
    rig.run_once()
    oldest.unlink()
    rig.write(["second"])
    rig.log.rename(second := rig.logs / "app.log.2")
    if suffix:
        gzip_in_place(second)
    time.sleep(0.02)  # a tick of the file system's clock
    write_as(rig, [BANNER, "third"], rig.logs / f"app.log.1{suffix}")
    rig.write([BANNER, "fourth"])
    rig.run_once()
    assert rig.messages() == [BANNER, BANNER, "first", "second", BANNER, "third", BANNER, "fourth"]


@pytest.mark.parametrize(("name", "count"), [("app-20260301.log", 100), ("backup.log", 10_000)])
@pytest.mark.parametrize("read_on", [[], ["late"]])
def test_a_copytruncate_to_another_watched_name_repeats_only_in_doubt(rig, name, count, read_on):
    lines = [BANNER, *numbered(0, count)]
    rig.write(lines)
    rig.configure()
    copy = shutil.copy(rig.log, rig.folder / name)
    rig.write(read_on)
    rig.run_once()
    copy.rename(rig.logs / name)
    os.truncate(rig.log, 0)
    rig.write(["last"])
    rig.run_once()
    # The end of a small copy cannot be checked once the lines after it have been read, in an earlier run.
    in_doubt = lines if read_on and count == 100 else []
    assert rig.messages() == [*lines, *read_on, *in_doubt, "last"]


@pytest.mark.parametrize("name", ["web.log", "web.log.1", "web.log.gz"])
@pytest.mark.parametrize("deleted", [False, True])
def test_another_log_with_the_same_lines_is_read_even_on_the_same_inode(rig, name, deleted):
    lines = ["the backup has started", "the backup is done"]
    rig.configure()
    rig.run_once()
    rig.write(lines)
    rig.run_once()
    time.sleep(0.02)  # a tick of the file system's clock
    rig.log.unlink() if deleted else os.truncate(rig.log, 0)
    write_as(rig, lines, rig.logs / name)
    if deleted:
        rig.pretend_inode_went_to(rig.logs / name)
    rig.run_once()
    assert sent_as(rig, "app.log") == sent_as(rig, "web.log") == lines


@pytest.mark.parametrize("compress", [False, True])
def test_a_small_log_that_gets_any_other_name_during_a_stop_is_not_sent_again(rig, compress):
    rig.write(numbered(0, 5))
    rig.configure()
    rig.run_once()
    renamed = rig.log.rename(rig.logs / "done.log")
    gzip_in_place(renamed) if compress else rig.write(["late"], renamed)
    rig.run_once()
    assert rig.messages() == numbered(0, 5) + ["late"] * (not compress)

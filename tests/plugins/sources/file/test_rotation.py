"""A log's generations are one stream, read oldest first and once."""

import contextlib
import gzip
import os
import shutil
import threading
import time

import pytest

from logferry import Retry
from logferry_plugins.sources.file import reader
from logferry_plugins.sources.file.catalog import Catalog
from logferry_plugins.sources.file.decide import new_files
from logferry_plugins.sources.file.reader import Reader
from logferry_plugins.sources.file.sampler import Sampler
from logferry_plugins.sources.file.scan import Scan
from logferry_plugins.sources.file.tailer import Tailer
from support.rig import numbered, wait_until
from support.rotating_log import gzip_in_place

BANNER = ["banner " + "=" * 5000]


def sibling(rig, suffix):
    return rig.logs / f"app.log{suffix}"


def compress(path):
    path.with_name(path.name + ".gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


@pytest.fixture
def blocked(rig):
    """An agent whose sink is down from its first line, with no room for more. Set it to go on."""
    released = threading.Event()
    rig.answer = lambda name, batch: None if released.is_set() else {0: Retry("down")}

    def start(**source):
        rig.write(["first"], rig.logs / "other.log")
        rig.configure(source, sink={"spool_size": "1B"})
        rig.start()
        wait_until(lambda: len(rig.attempts) > 1)
        return released

    yield start
    released.set()


def known_generations(rig):
    return rig.query("SELECT count(*) FROM saved WHERE key LIKE 'generation:%'")[0][0]


def test_a_writer_may_go_on_in_the_rotated_file(rig):
    rig.write("a")
    rig.configure()
    rig.start()
    rig.wait_for(1)
    rig.write(b"ha")
    rig.log.rename(sibling(rig, ".old"))
    rig.write("b")
    rig.wait_for(2)
    rig.write(["lf"], sibling(rig, ".old"))
    rig.wait_for(3)
    rig.stop()
    rig.write("c", sibling(rig, ".old"))
    rig.write("d")
    rig.run_once()
    assert rig.messages() == ["a", "b", "half", "c", "d"]


def test_files_that_are_rotated_and_deleted_under_back_pressure_are_read_whole(rig, blocked):
    released = blocked()
    for number in range(3):
        rig.write(numbered(number * 20_000, (number + 1) * 20_000))
        wait_until(lambda number=number: len(open_logs(rig)) == number + 2)
        rig.log.unlink()
    time.sleep(0.5)
    released.set()
    rig.wait_for(60_001)
    assert rig.messages() == ["first", *numbered(0, 60_000)]


def open_logs(rig):
    links = []
    for name in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            links.append(os.readlink(f"/proc/self/fd/{name}"))
    return [link for link in links if link.startswith(f"{rig.logs}/")]


def test_deleted_files_are_given_up_only_on_request_and_counted(rig, blocked, caplog):
    blocked(max_deleted_size="1kB")
    rig.write(numbered(0, 1000))
    size = rig.log.stat().st_size
    wait_until(lambda: len(open_logs(rig)) == 2)
    rig.log.unlink()
    wait_until(lambda: f"gave up {size} unread bytes" in caplog.text and len(open_logs(rig)) == 1)


def test_a_deleted_file_is_finished_closed_and_forgotten(rig, monkeypatch):
    monkeypatch.setattr("logferry_plugins.sources.file.tailer.GRACE", 0.2)
    rig.write(b"a\nhalf")
    rig.configure()
    rig.start()
    rig.wait_for(1)
    rig.log.unlink()
    wait_until(lambda: not open_logs(rig) and not known_generations(rig))
    rig.write(b"a\nhalf\n")
    rig.wait_for(4)
    assert rig.messages() == ["a", "half", "a", "half"]


@pytest.mark.parametrize("copy", ["app.log.1", "app.1.log"])
@pytest.mark.parametrize("running", [False, True])
def test_copytruncate_with_a_refill_past_the_old_position(rig, copy, running):
    rig.write(numbered(0, 100))
    rig.configure()
    rig.start()
    rig.wait_for(100)
    if not running:
        rig.stop()
    rig.write(numbered(100, 200))
    shutil.copy(rig.log, rig.logs / copy)
    time.sleep(0.1)
    os.truncate(rig.log, 0)
    rig.write(numbered(200, 1000))
    if not running:
        rig.start()
    rig.wait_for(1000)
    rig.stop()
    rig.run_once()
    assert rig.messages() == numbered(0, 1000)


def test_lines_read_between_the_copy_and_the_truncation_cause_no_repeats(rig):
    rig.write(numbered(0, 100))
    rig.configure()
    rig.run_once()
    shutil.copy(rig.log, sibling(rig, ".1"))
    rig.write(numbered(100, 110))
    rig.run_once()
    os.truncate(rig.log, 0)
    rig.write(numbered(110, 120))
    rig.run_once()
    assert rig.messages() == numbered(0, 120)


def test_a_copy_that_no_truncation_follows_is_not_shipped(rig):
    rig.write(numbered(0, 100))
    rig.configure()
    rig.start()
    rig.wait_for(100)
    shutil.copy(rig.log, sibling(rig, "-20260301"))
    time.sleep(0.3)
    rig.write(numbered(100, 110))
    rig.log.rename(sibling(rig, ".1"))
    rig.write(numbered(110, 120))
    rig.wait_for(120)
    rig.stop()
    rig.run_once()
    assert rig.messages() == numbered(0, 120)


@pytest.mark.parametrize("replace", [lambda log: os.truncate(log, 0), os.unlink])
@pytest.mark.parametrize("count", [3, 900])
def test_a_new_file_with_the_same_banner_or_inode_is_read_whole(rig, replace, count):
    rig.write(BANNER + numbered(0, 500))
    rig.configure()
    rig.run_once()
    replace(rig.log)
    rig.write(BANNER + numbered(500, 500 + count))
    rig.run_once()
    assert rig.messages() == BANNER + numbered(0, 500) + BANNER + numbered(500, 500 + count)
    assert len(set(rig.event_ids())) == len(rig.messages())


def test_files_and_generations_with_equal_content_are_all_read(rig):
    rig.write(BANNER)
    rig.configure()
    rig.run_once()
    rig.log.rename(sibling(rig, ".2"))
    for path in (sibling(rig, ".1"), rig.log, rig.logs / "twin.log"):
        rig.write(BANNER, path)
    rig.run_once()
    assert rig.messages() == BANNER * 4


def test_a_tiny_file_ships_and_grows_without_repeats(rig):
    rig.configure()
    for lines in (["a"], numbered(0, 5), numbered(5, 5000)):
        rig.write(lines)
        rig.run_once()
    assert rig.messages() == ["a", *numbered(0, 5000)]


@pytest.mark.parametrize("new_inodes", [False, True])
def test_a_changed_device_number_repeats_nothing(rig, new_inodes):
    rig.configure({"paths": ["logs/*"]})
    rig.write("a", sibling(rig, ".2"))
    compress(sibling(rig, ".2"))
    rig.write("b", sibling(rig, ".1"))
    rig.write("c")
    rig.run_once()
    rig.edit_saved(
        lambda record: record | {"inode": [record["inode"][0] + 1, record["inode"][1] + 10**9 * new_inodes]},
        "generation:%",
    )
    rig.write("d")
    rig.run_once()
    assert rig.messages() == list("abcd")


def test_a_file_that_rsync_replaces_with_a_longer_one_is_continued(rig):
    rig.write(numbered(0, 10))
    rig.configure()
    rig.start()
    rig.wait_for(10)
    rig.write(numbered(0, 20), rig.logs / ".incoming")
    (rig.logs / ".incoming").rename(rig.log)
    wait_until(lambda: numbered(19, 20)[0] in rig.messages())
    assert rig.messages() == numbered(0, 20)


def test_a_rotation_that_rsync_mirrors_is_continued(rig):
    rig.write(numbered(0, 10))
    rig.configure()
    rig.start()
    rig.wait_for(10)
    rig.write(numbered(0, 20), rig.logs / ".rotated")
    rig.write(["last"], rig.logs / ".live")
    (rig.logs / ".live").rename(rig.log)
    (rig.logs / ".rotated").rename(sibling(rig, ".1"))
    rig.wait_for(21)
    assert sorted(rig.messages()) == ["last", *numbered(0, 20)]


def test_a_file_that_is_shredded_after_its_compression_is_not_sent(rig, caplog):
    rig.write("a")
    rig.configure()
    rig.start()
    rig.wait_for(1)
    rig.log.rename(sibling(rig, ".1"))
    sibling(rig, ".1.gz").write_bytes(gzip.compress(b"a\n"))
    wait_until(lambda: known_generations(rig) == 2)
    sibling(rig, ".1").write_bytes(b"random\n" * 600)
    time.sleep(0.7)
    sibling(rig, ".1").unlink()
    rig.write("b")
    rig.wait_for(2)
    assert rig.messages() == ["a", "b"] and "could not be sent" not in caplog.text


@pytest.mark.parametrize("count", [10, 120_000])
def test_the_unread_rest_of_a_gzipped_generation_is_sent(rig, count):
    rig.write(numbered(0, count, width=50))
    rig.write(b"half a ")
    rig.configure()
    rig.start()
    rig.wait_for(count)
    rig.stop()
    rig.write(b"line\nno end")
    compress(rig.log.rename(sibling(rig, ".1")))
    rig.write(["new"])
    rig.run_once()
    sibling(rig, ".1.gz").rename(sibling(rig, ".2.gz"))
    rig.run_once()
    assert rig.messages() == [*numbered(0, count, width=50), "half a line", "no end", "new"]


def test_a_half_written_archive_is_waited_for(rig, monkeypatch):
    monkeypatch.setattr(new_files, "MAX_WAIT_FOR_ARCHIVE", 0.2)
    rig.write(numbered(0, 3000))
    rig.configure()
    rig.run_once()
    rig.write(numbered(3000, 5000))
    archive = gzip.compress(rig.log.read_bytes())
    rig.log.unlink()
    rig.write(archive[: len(archive) // 2], sibling(rig, ".1.gz"))
    rig.write(["new"])
    assert not rig.run_once().ok
    rig.write(archive[len(archive) // 2 :], sibling(rig, ".1.gz"))
    rig.run_once()
    assert rig.messages() == [*numbered(0, 3000), "new", *numbered(3000, 5000)]


def test_an_archive_that_stays_broken_gives_what_it_can(rig, caplog):
    archive = gzip.compress("".join(f"{line}\n" for line in numbered(0, 5000)).encode())
    rig.write(archive[:-2000], rig.logs / "old.gz")
    os.utime(rig.logs / "old.gz", (1e9, 1e9))
    rig.configure({"paths": ["logs/*"]})
    rig.run_once()
    rig.run_once()
    assert rig.messages()[:3000] == numbered(0, 3000)
    assert len(rig.messages()) < 5000
    assert "cut short or damaged" in caplog.text


def test_a_writer_without_append_leaves_a_hole_that_is_skipped(rig):
    rig.configure()
    with open(rig.log, "wb", buffering=0) as writer:
        for number, hole in enumerate([0, 0, 1 << 33]):
            writer.seek(hole, os.SEEK_CUR)
            writer.write(f"line {number}\n".encode())
            rig.run_once()
            os.truncate(rig.log, 0)
    assert rig.messages() == ["line 0", "line 1", "line 2"]


def test_space_that_a_writer_reserved_is_read_when_it_is_filled(rig):
    rig.write(b"a\n" + bytes(100_000))
    rig.configure()
    rig.run_once()
    with open(rig.log, "r+b") as writer:
        writer.write(b"a\nb\n")
    rig.run_once()
    assert rig.messages() == ["a", "b"]


def test_a_generation_that_is_first_seen_beside_its_archive_is_sent_once(rig, monkeypatch):
    monkeypatch.setattr("logferry_plugins.sources.file.tailer.GRACE", 0.2)
    rig.configure()
    rig.run_once()
    rig.write(numbered(0, 5), sibling(rig, ".1"))
    sibling(rig, ".1.gz").write_bytes(gzip.compress(sibling(rig, ".1").read_bytes()))
    rig.start()
    rig.wait_for(5)
    sibling(rig, ".1").unlink()
    sibling(rig, ".1.gz").rename(sibling(rig, ".2.gz"))
    time.sleep(1)
    rig.stop()
    rig.run_once()
    assert rig.messages() == numbered(0, 5)


@pytest.mark.parametrize(
    ("archive", "pack", "count"),
    [("app-20260301.log", compress, 5), ("other.log", gzip_in_place, 5), ("other.log", compress, 5000)],
)
def test_a_log_that_is_renamed_within_the_glob_and_compressed_is_sent_once(rig, archive, pack, count):
    rig.write(numbered(0, count))
    rig.configure()
    rig.start()
    rig.wait_for(count)
    pack(rig.log.rename(rig.logs / archive))
    rig.write(["last"])
    rig.wait_for(count + 1)
    time.sleep(0.3)
    rig.stop()
    rig.run_once()
    assert rig.messages() == [*numbered(0, count), "last"]


def test_a_backup_and_an_unpacked_archive_are_not_sent_again(rig):
    rig.write(numbered(0, 5))
    rig.configure()
    rig.run_once()
    shutil.copy(rig.log, sibling(rig, ".old"))
    rig.run_once()
    rig.write(numbered(5, 10))
    rig.log.rename(sibling(rig, ".1"))
    rig.run_once()
    compress(sibling(rig, ".1"))
    rig.run_once()
    sibling(rig, ".1").write_bytes(gzip.decompress(sibling(rig, ".1.gz").read_bytes()))
    rig.run_once()
    assert rig.messages() == numbered(0, 10)


def rotate_twice_while_reading_waits(rig, blocked):
    """Leaves three generations that are known and unread."""
    released = blocked()
    for number, suffix in enumerate([".2", ".1", None]):
        rig.write(numbered(number * 10, number * 10 + 10))
        wait_until(lambda number=number: known_generations(rig) == number + 2)
        if suffix:
            rig.log.rename(sibling(rig, suffix))
    return released


def stop_unread(rig, released):
    rig.agent.stop()  # before the sink is released, or reading would go on
    released.set()
    rig.stop()


@pytest.mark.parametrize("suffix", [".2", ".1"])
@pytest.mark.parametrize("once", [False, True])
def test_a_generation_that_is_compressed_during_a_stop_keeps_its_turn(rig, blocked, suffix, once):
    stop_unread(rig, rotate_twice_while_reading_waits(rig, blocked))
    compress(sibling(rig, suffix))
    rig.configure()
    rig.run_once() if once else rig.start()
    rig.wait_for(31)
    assert rig.messages() == ["first", *numbered(0, 30)]


@pytest.mark.parametrize("move", [compress, lambda path: path.rename(path.with_suffix(".3"))])
def test_a_generation_that_moves_while_it_is_closed_keeps_its_turn(rig, blocked, monkeypatch, move):
    monkeypatch.setattr("resource.getrlimit", lambda which: (0, 0))
    released = rotate_twice_while_reading_waits(rig, blocked)
    read = Reader.read

    def move_and_read(reader, *only):
        if sibling(rig, ".2").exists():
            move(sibling(rig, ".2"))
        return read(reader, *only)

    monkeypatch.setattr(Reader, "read", move_and_read)
    released.set()
    rig.wait_for(31)
    assert rig.messages() == ["first", *numbered(0, 30)]


def test_the_archive_of_a_generation_that_was_read_holds_up_no_later_line(rig, monkeypatch):
    monkeypatch.setattr(reader, "GRACE", 0)
    rig.write("a")
    rig.configure()
    rig.start()
    rig.wait_for(1)
    rig.log.rename(sibling(rig, ".1"))
    rig.write("b")
    rig.wait_for(2)
    wait_until(lambda: len(open_logs(rig)) == 1)
    decompressing = threading.Event()
    monkeypatch.setattr(Sampler, "advance", lambda sampler: decompressing.set())
    gzip_in_place(sibling(rig, ".1"))
    wait_until(decompressing.is_set)
    rig.write("c")
    rig.wait_for(3)
    assert rig.messages() == ["a", "b", "c"]


@pytest.mark.parametrize("suffixes", [[".3.gz", ".2", ".1"], ["-20260101", "-20260102.gz", "-20260103"]])
def test_rotations_keep_their_order_while_there_is_no_live_file(rig, suffixes):
    for number, suffix in enumerate(suffixes):
        path = sibling(rig, suffix.removesuffix(".gz"))
        rig.write(numbered(number * 30_000, (number + 1) * 30_000, 50), path)
        if suffix.endswith(".gz"):
            compress(path)
    rig.configure({"paths": ["logs/app.log*"]})
    rig.run_once()
    assert rig.messages() == numbered(0, 90_000, 50)


def test_numbered_files_that_are_written_side_by_side_take_turns(rig):
    rig.write(numbered(0, 300_000, 50), sibling(rig, ".1042"))
    rig.write(["other"], sibling(rig, ".1041"))
    rig.answer = lambda name, batch: rig.write(["more"], sibling(rig, ".1042"))
    rig.configure({"paths": ["logs/app.log*"]}, sink={"spool_size": "1B"})
    rig.start()
    rig.wait_for(300_001)
    assert "other" in rig.messages()[:250_000]


def test_a_tiny_rotation_with_no_live_file_is_known_in_its_archive(rig):
    rig.write("a", sibling(rig, ".1"))
    rig.configure({"paths": ["logs/app.log*"]})
    rig.run_once()
    compress(sibling(rig, ".1"))
    rig.run_once()
    assert rig.messages() == ["a"]


@contextlib.contextmanager
def between_two_looks(monkeypatch):
    arrived, done = threading.Event(), threading.Event()
    turn = Tailer.turn

    def wait_and_turn(tailer):
        arrived.set()
        done.wait()
        turn(tailer)

    monkeypatch.setattr(Tailer, "turn", wait_and_turn)
    try:
        wait_until(arrived.is_set)
        yield
    finally:
        done.set()


@pytest.mark.parametrize("banner", [[], BANNER], ids=["tiny", "banner"])
def test_a_file_that_is_emptied_refilled_and_compressed_unseen_is_read(rig, blocked, monkeypatch, banner):
    released = blocked()
    rig.write([*banner, "aaa"])
    wait_until(lambda: known_generations(rig) == 2)
    with between_two_looks(monkeypatch):
        os.truncate(rig.log, 0)
        rig.write([*banner, *"bcd"])
        rig.log.rename(sibling(rig, ".1"))
        compress(sibling(rig, ".1"))
    time.sleep(0.6)  # for the archive to be identified while nothing is read
    released.set()
    wait_until(lambda: "d" in rig.messages())
    assert rig.messages() == ["first", *banner, *"bcd"]


@pytest.mark.parametrize("running", [False, True])
def test_an_empty_archive_is_nobodys_copy(rig, monkeypatch, running):
    rig.write(numbered(0, 10))
    rig.configure()
    rig.start()
    rig.wait_for(10)
    if not running:
        rig.stop()
    with between_two_looks(monkeypatch) if running else contextlib.nullcontext():
        sibling(rig, ".2.gz").write_bytes(gzip.compress(b""))
        time.sleep(0.02)
        rig.write(numbered(10, 20))
        rig.log.rename(sibling(rig, ".1"))
        compress(sibling(rig, ".1"))
        rig.write(["last"])
    if not running:
        rig.start()
    wait_until(lambda: "last" in rig.messages())
    assert rig.messages() == [*numbered(0, 20), "last"]


@pytest.mark.parametrize("lines", [numbered(0, 100), ["a"]], ids=["long", "tiny"])
def test_a_copytruncate_just_as_a_file_is_first_opened_keeps_the_order(rig, monkeypatch, lines):
    rig.configure()
    rig.run_once()
    rig.write(lines)
    add = Catalog.add

    def rotate_and_add(*arguments):
        monkeypatch.setattr(Catalog, "add", add)
        shutil.copy(rig.log, sibling(rig, ".1"))
        os.truncate(rig.log, 0)
        compress(sibling(rig, ".1"))
        rig.write(["last"])
        return add(*arguments)

    monkeypatch.setattr(Catalog, "add", rotate_and_add)
    rig.start()
    rig.wait_for(len(lines) + 1)
    assert rig.messages() == [*lines, "last"]


def test_an_archive_whose_name_and_inode_are_reused_is_forgotten(rig):
    rig.configure({"paths": ["logs/app.log*"]})
    for number in range(3):
        sibling(rig, ".1.gz").write_bytes(gzip.compress(f"archive number {number}\n".encode()))
        rig.run_once()
    assert (len(rig.messages()), known_generations(rig)) == (3, 1)


def test_an_archive_that_grows_is_continued(rig):
    rig.configure({"paths": ["logs/app.log*"]})
    for number in range(3):
        rig.write(gzip.compress(f"member number {number}\n".encode()), sibling(rig, ".1.gz"))
        rig.run_once()
    assert rig.messages() == [f"member number {number}" for number in range(3)]


def test_a_generation_that_scans_miss_while_it_is_renamed_keeps_its_turn(rig, blocked, monkeypatch):
    stop_unread(rig, rotate_twice_while_reading_waits(rig, blocked))
    add, renames = Scan._add, {"2": ".3", "3": ".4"}

    def rename_and_add(scan, found, *arguments):
        if suffix := renames.pop(found.path[-1], None):
            time.sleep(0.02)  # so that the folder's time stamp changes
            os.rename(found.path, sibling(rig, suffix))
        add(scan, found, *arguments)

    monkeypatch.setattr(Scan, "_add", rename_and_add)
    rig.configure()
    rig.run_once()
    assert rig.messages() == ["first", *numbered(0, 30)]


def test_an_archive_of_only_the_banner_does_not_displace_that_of_an_unread_generation(
    rig, blocked, monkeypatch
):
    released = blocked()
    rig.write([*BANNER, "a"])
    wait_until(lambda: known_generations(rig) == 2)
    rig.log.rename(sibling(rig, ".1"))
    time.sleep(0.5)  # for the rename to be seen
    with between_two_looks(monkeypatch):
        rig.write(["b"], sibling(rig, ".1"))
        gzip_in_place(sibling(rig, ".1").rename(sibling(rig, ".2")))
        time.sleep(0.02)
        rig.write(BANNER, sibling(rig, ".1"))
        gzip_in_place(sibling(rig, ".1"))
    time.sleep(0.5)  # for both to be identified while nothing is read
    rig.write(["last"])
    wait_until(lambda: known_generations(rig) > 2)
    stop_unread(rig, released)
    rig.configure()
    rig.run_once()
    assert rig.messages() == ["first", *BANNER, "a", "b", *BANNER, "last"]


def test_a_later_generation_on_the_inode_of_one_that_held_only_its_banner_keeps_its_turn(rig):
    rig.write(BANNER)
    rig.configure()
    rig.run_once()
    for suffix, line in ((".2", "a"), (".1", "b")):
        gzip_in_place(rig.log.rename(sibling(rig, suffix)))
        time.sleep(0.02)
        rig.write([*BANNER, line])
    rig.pretend_inode_went_to(rig.log)
    rig.run_once()
    assert rig.messages() == [*BANNER, *BANNER, "a", *BANNER, "b"]


@pytest.mark.parametrize("newer_was_seen", [False, True])
def test_an_unread_rotation_keeps_its_turn_when_the_live_file_goes(rig, blocked, newer_was_seen):
    released = blocked(paths=["logs/app.log*", "logs/other.log"])
    rig.write(["newer"] * newer_was_seen)
    rig.write(["older"], older := rig.folder / "older")
    os.utime(older, (time.time() - 10,) * 2)
    older.rename(sibling(rig, "-20260301"))
    wait_until(lambda: known_generations(rig) == 3)
    stop_unread(rig, released)
    rig.write(["newer"] * (not newer_was_seen))
    rig.log.rename(sibling(rig, "-20260302"))
    rig.run_once()
    assert rig.messages() == ["first", "older", "newer"]

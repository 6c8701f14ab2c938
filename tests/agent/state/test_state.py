import lzma
import os
import random
import shutil
import time
from collections import Counter

import pytest

from logferry import Fatal, Retry
from logferry.state import State
from support.paths import DATA
from support.rig import numbered, wait_until
from support.state import downgrade, fill

FORMAT_1 = DATA / "state-format-1"


def down(name, batch):
    raise Retry("down")


@pytest.fixture
def spooled_lines(rig, request):
    lines = numbered(0, getattr(request, "param", 20_000), width=150)
    rig.write(lines)
    rig.configure()
    rig.answer, answer = down, rig.answer
    rig.run_once()
    rig.answer = answer
    assert rig.spooled() == len(lines)
    return lines


def test_state_is_private_and_locked(rig):
    rig.write("a")
    rig.configure()
    rig.start()
    rig.wait_for(1)
    assert [path for path in [rig.state, *rig.state.iterdir()] if path.stat().st_mode & 0o077] == []
    with pytest.raises(Fatal, match="another logferry is using"):
        rig.run_once()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_newer_format_is_refused_untouched(rig, spooled_lines):
    rig.query("PRAGMA user_version = 99")
    before = contents(rig.state)
    with pytest.raises(Fatal, match="has format 99"):
        rig.run_once()
    assert contents(rig.state) == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: bytes(len(data)),
        lambda data: data[: len(data) // 2],
        lambda data: data[:-100],
        lambda data: data.replace(b"line 0010000 ", b"line 001OOOO "),
        lambda data: data[:100] + bytes(16284) + data[16384:],
        lambda data: data.replace(b"CREATE TABLE spool", b"CREATE \xff\xfeBLE spool"),
        lambda data: data[: 1 << 20] + random.Random(1).randbytes(1 << 18) + data[(1 << 20) + (1 << 18) :],
    ],
)
def test_damaged_state_is_set_aside_and_nothing_is_lost(rig, spooled_lines, caplog, damage):
    database = rig.state / "state.db"
    database.write_bytes(damaged := damage(database.read_bytes()))
    assert rig.run_once().ok
    assert set(rig.messages()) == set(spooled_lines)
    assert ("was damaged" if damaged else "is empty") in caplog.text
    assert len(list(rig.state.glob("damaged-*.db"))) == bool(damaged)


# Spool enough chunks that the pages which index the first ones survive when the file is truncated.
@pytest.mark.parametrize("spooled_lines", [100_000], indirect=True)
def test_intact_chunks_are_rescued_from_a_damaged_database(rig, spooled_lines):
    rig.log.unlink()
    database = rig.state / "state.db"
    os.truncate(database, database.stat().st_size * 3 // 4)
    rig.run_once()
    assert len(rig.messages()) > 5000
    assert rig.messages() == spooled_lines[: len(rig.messages())]


def test_a_chunk_that_rots_while_the_agent_runs_is_kept_and_reported(rig, spooled_lines, caplog):
    rig.answer, answer = down, rig.answer
    rig.attempts.clear()
    rig.start()
    wait_until(lambda: rig.attempts)
    ((chunk_id, blob),) = rig.query("SELECT id, events FROM spool ORDER BY id DESC LIMIT 1")
    rig.query(
        "UPDATE spool SET events = ? WHERE id = ?", blob.replace(b"line 0019999", b"line 001OOOO"), chunk_id
    )
    rig.answer = answer
    wait_until(lambda: rig.spooled() == 0)
    lost = len(spooled_lines) - len(rig.messages())
    assert 0 < lost < 8192
    assert f"{lost} spooled events are damaged" in caplog.text
    assert b"line 001OOOO" in next(rig.state.glob("damaged-*.chunk")).read_bytes()


def test_a_damaged_position_means_reading_again(rig):
    rig.write("ab")
    rig.configure()
    rig.run_once()
    rig.query("UPDATE saved SET value = CAST(value || 'x' AS BLOB)")
    rig.run_once()
    assert rig.messages() == list("abab")


def test_a_spool_leaves_room_to_empty_its_journal(rig, small_disk, caplog):
    rig.write(numbered(0, 150_000, width=200))
    rig.configure()
    rig.answer = down
    rig.start()
    wait_until(lambda: "nearly full" in caplog.text)
    fill(small_disk)
    ((pages,),) = rig.query("PRAGMA page_count")
    assert pages * 16384 - (small_disk / "state.db").stat().st_size < 1 << 20
    (small_disk / "filler").unlink()


def test_a_spool_that_fills_its_disk_slows_reading_and_drains(rig, small_disk, caplog):
    lines = numbered(0, 150_000, width=200)
    rig.write(lines)
    rig.configure()
    rig.answer, answer = down, rig.answer
    rig.start()
    wait_until(lambda: "nearly full" in caplog.text)
    fill(small_disk)
    rig.answer = answer
    rig.wait_for(10_000)
    (small_disk / "filler").unlink()
    rig.wait_for(len(lines))
    assert rig.stop().ok
    assert rig.messages() == lines


def test_delivery_goes_on_when_something_else_fills_the_disk(rig, small_disk):
    rig.write(numbered(0, 10))
    rig.configure()
    rig.start()
    rig.wait_for(10)
    fill(small_disk)
    for count in range(20, 60, 10):
        rig.write(numbered(count - 10, count))
        rig.wait_for(count)
    rig.stop()
    fill(small_disk)
    (small_disk / "filler").unlink()
    rig.run_once()
    assert rig.messages() == numbered(0, 50)


def test_format_1_opens_whole(rig):
    """The stored state was made during an outage, in the middle of a stack trace and of a line."""
    shutil.copytree(FORMAT_1, rig.folder, dirs_exist_ok=True)
    move_positions(rig, b"/var/log/app", bytes(rig.logs))
    rig.configure({"multiline": {"continues": r"^\s"}}, {"type": "json", "keep_source": False})
    (letter,) = rig.dead_letters()
    assert (letter.component, letter.reason, letter.event[0]["message"]) == ("out", "refused", "poison")
    rig.write(b" line\nlast\n")
    assert rig.run_once().ok
    first, second, *rest = rig.events()
    assert {key: first[key] for key in ("price", "tags", "ok", "none", "raw", "file")} == {
        "price": 1.1,
        "tags": ["a", {"b": 2}],
        "ok": True,
        "none": None,
        "raw": b"\0\xff",
        "file": "/var/log/app/app.log",
    }
    assert b'"price":1.10' in rig.batches["out"][0].to_ndjson()
    assert [event["message"] for event in [second, *rest]] == [
        "caf\ufffd",
        "Error\n  at one\n  at half a line",
        "last",
    ]
    assert rig.event_ids()[:3] == [
        "ecef5112e87e9b10128aac8ba9e5a073",
        "ecef5112f7c1227ee191d704d73426f3",
        "ecef51124acb767321e9a3e1a0fa7d76",
    ]


@pytest.mark.parametrize("was_empty", [False, True])
def test_format_1_sends_an_archive_that_it_could_not_read_only_from_where_it_stopped(rig, was_empty):
    rig.configure({"paths": ["logs/app.log*"]})
    read = [] if was_empty else ["read"]
    rig.write(read)
    rig.run_once()
    format_1 = ("name", "log", "path", "inode", "modified", "fingerprint", "offset", "held")
    rig.edit_saved(lambda record: {key: record[key] for key in format_1}, "generation:%")
    rig.query("DELETE FROM saved WHERE key = 'archives_since' OR (key != 'started' AND ?)", was_empty)
    downgrade(rig.state / "state.db", 1)
    time.sleep(0.01)  # a tick of the file system's clock
    rig.write(lzma.compress(b"read long ago\n"), old := rig.logs / "app.log.2.xz")
    os.utime(old, (time.time() - 30,) * 2)
    rig.write(["unread"])
    rig.write(lzma.compress(rig.log.read_bytes()), rig.logs / "app.log.1.xz")
    rig.log.unlink()
    rig.run_once()
    assert rig.messages() == [*read, "unread"]


def test_format_2_opens_whole(rig, caplog):
    """It was stored with a full spool, half a line, a deleted file, a backup and an old archive."""
    shutil.copytree(DATA / "state-format-2", rig.folder, dirs_exist_ok=True)
    move_positions(rig, b"/var/log/app", bytes(rig.logs))
    rig.configure()
    rig.write(b" line\n")
    assert rig.run_once().ok
    assert sorted(rig.messages()) == ["half a line", "saved at the stop", "spooled"]
    assert "could not be sent" not in caplog.text and "damaged" not in caplog.text


def test_format_3_opens_whole(rig, caplog):
    """It has two chunks of each of two logs."""
    shutil.copytree(DATA / "state-format-3", rig.folder, dirs_exist_ok=True)
    rig.configure()
    assert rig.run_once().ok
    assert rig.messages() == ["app 0", "web 0", "app 1", "web 1"]
    assert "damaged" not in caplog.text


def test_format_3_gives_a_transform_its_state_and_its_waiting_input(rig):
    shutil.copytree(DATA / "state-format-3-transforms", rig.folder, dirs_exist_ok=True)
    (rig.folder / "step.py").write_text(
        'def process(event, state):\n    event["n"] = state["n"] = state["n"] + 1\n    return event\n'
    )
    rig.configure({}, {"type": "python", "file": "step.py"})
    assert rig.run_once().ok
    assert [(event["message"], event["n"], event["long"]) for event in rig.events()] == [
        (message, n, "x" * 2000) for n, message in enumerate("abcd", 1)
    ]


def test_format_4_keeps_a_header_the_keys_seen_and_an_open_window(rig, caplog):
    shutil.copytree(DATA / "state-format-4", rig.folder, dirs_exist_ok=True)
    move_positions(rig, b"/var/log/app", bytes(rig.logs))
    repeated, over_the_limit, new = "3,bo,100", "4,ann,100", "5,bo,1"
    rig.write(
        [f"2026-03-01T10:00:09Z,{row}" for row in (repeated, over_the_limit, new)], rig.logs / "app.csv"
    )
    assert rig.run_once().ok
    totals = Counter()
    for row in rig.events():
        totals[row["user"]] += row["total"]
    assert totals == {"ann": 10, "bo": 8}
    assert "damaged" not in caplog.text


def test_format_1_is_migrated_by_the_agent_and_not_by_dead_letters(rig):
    shutil.copytree(FORMAT_1, rig.folder, dirs_exist_ok=True)
    rig.configure(sink={"type": "null"})
    assert "refused" in rig.command("dead-letters", "list", "CONFIG").stdout
    assert rig.query("PRAGMA user_version") == [(1,)]
    State(rig.state).close()
    assert rig.query("PRAGMA user_version") == [(4,)]


def move_positions(rig, old, new):
    """Positions are saved by path, and the stored state was made in another folder than the test's."""
    rig.edit_saved(
        lambda saved: {k: v.replace(old, new) if isinstance(v, bytes) else v for k, v in saved.items()},
        "generation:%",
    )


def test_generations_rotated_since_the_first_start_are_read_after_the_state_is_lost(rig):
    rig.write(["ancient"], rig.logs / "app.log.9")
    os.utime(rig.logs / "app.log.9", (1e9, 1e9))
    rig.configure()
    rig.run_once()
    rig.write("a", rig.logs / "app.log.1")
    rig.write("b")
    os.truncate(rig.state / "state.db", 0)
    assert rig.command("dead-letters", "list", "CONFIG").returncode == 1
    rig.run_once()
    assert rig.messages() == ["a", "b"]


def test_a_rescue_that_runs_out_of_space_is_made_again(rig, small_disk, spooled_lines):
    rig.log.unlink()
    rig.query("DROP TABLE dead_letters")
    fill(small_disk)
    os.truncate(small_disk / "filler", (small_disk / "filler").stat().st_size - (1 << 20))
    with pytest.raises(Fatal, match="disk is full"):
        rig.run_once()
    (small_disk / "filler").unlink()
    assert rig.run_once().ok
    assert rig.messages() == spooled_lines

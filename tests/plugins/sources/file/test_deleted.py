"""The unread rest of a deleted file outlasts a stop."""

import gzip
import time

import pytest

from logferry import Retry
from logferry_plugins.sources.file import deleted
from support.rig import numbered, wait_until

LINES = numbered(0, 60_000, width=50)


def down(name, batch):
    raise Retry("down")


def stop_with_a_deleted_file(rig, path=None, **options):
    """The first batch fills the spool, and the rest is unread."""
    rig.answer, answer = down, rig.answer
    data = "".join(f"{line}\n" for line in LINES).encode()
    rig.write(gzip.compress(data) if path else data, path)
    rig.configure({"paths": ["logs/*"], **options}, sink={"spool_size": "1B"})
    rig.start()
    wait_until(rig.spooled)
    (path or rig.log).unlink()
    rig.stop()
    rig.answer = answer


def saved(rig):
    return [path for path in (rig.state / "deleted").rglob("*") if path.is_file()]


@pytest.mark.parametrize("archive", [None, "app.log.1.gz"])
def test_it_is_saved_sent_first_and_removed(rig, caplog, archive):
    stop_with_a_deleted_file(rig, archive and rig.logs / archive)
    assert [path.stat().st_mode & 0o777 for path in saved(rig)] == [0o600]
    rig.write(["new"])
    assert rig.run_once().ok and rig.run_once().ok
    assert rig.messages() == [*LINES, "new"]
    assert len(set(rig.event_ids())) == len(LINES) + 1
    assert saved(rig) == [] and "could not be" not in caplog.text


def test_it_outlasts_a_second_stop(rig):
    stop_with_a_deleted_file(rig)
    rig.answer, answer = down, rig.answer
    rig.start()
    time.sleep(0.3)
    rig.stop()
    rig.answer = answer
    rig.start()
    rig.wait_for(len(LINES))
    wait_until(lambda: not saved(rig))
    assert rig.messages() == LINES


def test_it_follows_a_renamed_source(rig):
    stop_with_a_deleted_file(rig)
    text = rig.config.read_text().replace('["app"]', '["new"]')
    rig.config.write_text(text.replace("[sources.app]", '[sources.new]\nrenamed_from = "app"'))
    rig.run_once()
    assert rig.messages() == LINES and saved(rig) == []


def test_it_is_sent_even_if_the_positions_are_lost(rig):
    stop_with_a_deleted_file(rig)
    rig.query("DELETE FROM saved")
    rig.run_once()
    assert rig.messages() == LINES and saved(rig) == []


@pytest.mark.parametrize("limit", ["room", "time"])
def test_what_cannot_be_saved_is_counted(rig, monkeypatch, caplog, limit):
    if limit == "room":
        monkeypatch.setattr("logferry.state.folder.Folder.spare_space", lambda folder, spool_room: 100_000)
    else:
        monkeypatch.setattr(deleted, "MAX_SECONDS", 0)
    stop_with_a_deleted_file(rig)
    assert "could not be saved" in caplog.text
    assert sum(path.stat().st_blocks * 512 for path in saved(rig)) < 200_000
    rig.start()
    counts = rig.agent.topology.meters.of("app").counts
    wait_until(lambda: counts["lost files"])
    sent = len(LINES) - counts["lost bytes"] // (len(LINES[0]) + 1)
    rig.wait_for(sent)
    rig.stop()
    assert counts["lost files"] == 1 and rig.messages()[: sent - 1] == LINES[: sent - 1]
    assert len(rig.messages()) == sent < len(LINES)


def test_max_deleted_size_limits_what_is_saved(rig, caplog):
    stop_with_a_deleted_file(rig, max_deleted_size="1kB")
    assert sum(path.stat().st_blocks * 512 for path in saved(rig)) < 100_000
    assert "gave up" in caplog.text or "could not be saved" in caplog.text

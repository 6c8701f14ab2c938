"""What a first start skips, and what it says."""

import os
import time

import pytest

from support.rig import numbered, wait_until

OPTIONS = [{"start_at": "end"}, {"ignore_older": "1h"}]


def write_long_ago(rig, lines, path=None):
    rig.write(lines, path)
    os.utime(path or rig.log, (time.time() - 7200,) * 2)


@pytest.mark.parametrize("options", OPTIONS)
def test_only_what_exists_at_the_first_start_is_skipped(rig, options):
    write_long_ago(rig, b"history\nwith no end")
    rig.configure(options)
    rig.run_once()
    rig.write(["", "appended"])
    write_long_ago(rig, ["moved in"], rig.logs / "later.log")
    rig.run_once()
    assert sorted(rig.messages()) == ["appended", "moved in"]


def test_ignore_older_reads_a_recent_file_whole(rig):
    write_long_ago(rig, ["old"], rig.logs / "old.log")
    rig.write(["recent"])
    rig.configure({"ignore_older": "1h"})
    rig.run_once()
    assert rig.messages() == ["recent"]


def test_a_line_that_is_being_written_at_the_start_is_sent_whole(rig):
    rig.write(b"history\nha")
    rig.configure({"start_at": "end"})
    rig.start()
    rig.write(["lf"])
    rig.wait_for(1)
    assert rig.messages() == ["half"]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_the_byte_order_of_a_skipped_start_still_holds(rig, encoding):
    rig.write("\ufeffhistory\n".encode(encoding))
    rig.configure({"start_at": "end", "encoding": "utf-16"})
    rig.run_once()
    rig.write("new\n".encode(encoding))
    rig.run_once()
    assert rig.messages() == ["new"]


@pytest.mark.parametrize("options", OPTIONS)
def test_nothing_is_skipped_after_the_state_is_lost(rig, options):
    write_long_ago(rig, ["history"])
    rig.configure(options)
    rig.run_once()
    write_long_ago(rig, ["unread"])
    (rig.state / "state.db").write_bytes(b"")
    rig.run_once()
    assert rig.messages() == ["history", "unread"]


def test_the_two_options_exclude_each_other(rig):
    rig.configure(OPTIONS[0] | OPTIONS[1])
    assert "remove one of them" in rig.mistakes()[0]


@pytest.mark.parametrize("renamed_from", ["", 'renamed_from = "app"'])
def test_a_renamed_source_says_what_it_sends_again_unless_it_takes_the_positions_over(rig, renamed_from):
    rig.write(numbered(0, 100))
    rig.configure(sink={"type": "file", "path": "out.ndjson"})
    rig.spawn_and_wait()
    out = rig.folder / "out.ndjson"
    wait_until(lambda: out.exists() and out.read_text().count("\n") == 100)
    text = rig.config.read_text().replace('["app"]', '["new"]')
    rig.config.write_text(text.replace("[sources.app]", f"[sources.new]\n{renamed_from}"))
    said = rig.command("reload", "CONFIG")
    assert ("it will send the 1,500 bytes" in said.stdout + said.stderr) == (not renamed_from)
    rig.write(["last"])
    wait_until(lambda: '"last"' in out.read_text())
    assert out.read_text().count("\n") == (101 if renamed_from else 201)

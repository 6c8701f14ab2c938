import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logferry import kernels
from support.strategies import ORIGIN

PIECES = [
    *(text.encode() for text in ['"', "\\", "a", " ", "\t", "\x01", "\x7f", "\x85", "\xa0", "я", "語", "😀"]),
    *[b"\x80", b"\xc0\x80", b"\xd1", b"\xe8\xaa", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xff"],
]


def written(line):
    batch, _ = kernels.Framer(1 << 16).feed(kernels.Progress(), line + b'\n"\t\xff"', ORIGIN, {})
    return batch.to_ndjson().decode()


def slowly_written(line):
    text = json.dumps({"message": line.decode(errors="replace")}, ensure_ascii=False, separators=(",", ":"))
    return re.sub("[\x80-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


@given(st.lists(st.tuples(st.sampled_from(PIECES), st.integers(1, 30)), max_size=20))
def test_runs_of_any_bytes_are_escaped_and_repaired(runs):
    line = b"".join(piece * count for piece, count in runs)
    assert written(line) == slowly_written(line)


@given(st.text('"\\ab', min_size=6, max_size=200))
def test_text_with_many_quotes(text):
    assert written(text.encode()) == slowly_written(text.encode())


@pytest.mark.parametrize("filler", ['a"', "\\", "я", "語", "😀"])
def test_every_piece_at_every_place_in_a_block(filler):
    around = filler.encode() * 70
    for piece in PIECES:
        for place in range(70):
            line = around[:place] + piece + around[:70]
            assert written(line) == slowly_written(line)

"""Chained commands, against the same commands run one after another."""

from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logferry import Batch, Schema
from logferry.spl import programs
from logferry_native.spl.commands.chain import Chain
from support.language import FakeContext

COMMANDS = st.sampled_from(
    [
        r"parse-regexp a, '(\w+) (\w+)' as b, d",
        r"parse-regexp d, '(\d)(\d)' as e, a",
        "extend c = concat(a, b), f = c",
        "extend b = cast(d as bigint)",
        "extend a = null",
        "where b != 'x'",
        "where d is not null",
        "project-away a",
        "project-away d, e, f",
        "project b, d",
        "project-rename d = a",
        "parse-csv a as c, e",
    ]
)
EVENTS = st.lists(
    st.dictionaries(st.sampled_from("abcdef"), st.sampled_from(["x 12", "y z", "x", "34", "", 5, None])),
    max_size=8,
)


def outcome(text, batch):
    context = FakeContext()
    events = programs.compile_program(text, "sql", Schema(), {}).run(batch, context)[""]
    return events, context


@given(st.lists(COMMANDS, min_size=2, max_size=6), EVENTS, st.sampled_from([1, 200]))
def test_a_chain_gives_what_its_commands_give(commands, events, repeats):
    text, batch = " | ".join(commands), Batch(events * repeats)
    try:
        with mock.patch.object(programs, "chained", list):
            wanted, wanted_context = outcome(text, batch)
    except programs.BadProgram:  # it names a field that it has removed
        return
    got, context = outcome(text, batch)
    assert (got.to_ndjson(), got.size, got.event_ids()) == (
        wanted.to_ndjson(),
        wanted.size,
        wanted.event_ids(),
    )
    assert (context.counts, context.letters) == (wanted_context.counts, wanted_context.letters)


def test_a_batch_keeps_only_the_last_commands_fields():
    batch = Batch([dict.fromkeys("abcdefgh", "x")] * 5000)
    one, _ = outcome("extend i = a", batch)
    five, _ = outcome(" | ".join(["extend i = a"] * 5), batch)
    assert five.nbytes < 1.1 * one.nbytes


def test_only_commands_that_can_be_chained_are_taken():
    with pytest.raises(TypeError, match="cannot be chained"):
        Chain([object()])

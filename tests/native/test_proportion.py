"""Inputs that would cost the product of two sizes."""

import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logferry import Batch, kernels
from logferry.state import DeadLetter, schema
from support.language import FakeContext, run
from support.strategies import ORIGIN, frame_all

LONG = 100_000


def test_long_values_are_stored_once_however_they_alternate():
    events = [{"v": letter * LONG} for letter in "ab" * 50]
    batch = Batch(events)
    packed = kernels.pack(batch)
    assert max(batch.nbytes, batch.compact().nbytes, len(packed), kernels.unpack(packed).nbytes) < 4 * LONG
    assert list(kernels.unpack(packed)) == list(batch.compact()) == events


@given(st.lists(st.tuples(st.integers(1020, 1060), st.integers(0, 1059), st.booleans()), max_size=30))
def test_long_values_that_differ_in_one_byte_or_in_kind_stay_apart(shapes):
    texts = [(("a" * at + "b").ljust(size, "a")[:size], is_text) for size, at, is_text in shapes * 2]
    events = [{"v": text if is_text else text.encode()} for text, is_text in texts]
    assert list(kernels.unpack(kernels.pack(Batch(events).compact()))) == events


def test_a_reference_to_a_long_value_that_was_not_stored_is_malformed():
    packed = kernels.pack(Batch([{"a": "x" * 2000, "b": "x" * 2000}]))
    with pytest.raises(ValueError, match="malformed"):
        kernels.unpack(packed[:-1] + b"\x01")


def test_dead_letters_do_not_each_hold_a_copy_of_a_long_path():
    batch, _ = kernels.Framer(1000).feed(kernels.Progress(), b"\n" * 2000, ORIGIN, {"file": "d" * 4090})
    tracemalloc.start()
    dead_letters = DeadLetter.for_each(batch, "t", "", "why")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < batch.size // 8
    assert kernels.unpack(schema.verified(dead_letters[-1].blob))[0] == batch[-1]
    assert dead_letters[-1].size == len("why") + len(dead_letters[-1].blob)


def test_a_container_record_of_many_pieces():
    line = "2026-01-01T00:00:00Z stdout F " + "aé" * 5000 + "\n"
    batches = frame_all(kernels.Framer(16, format="cri"), [line.encode()])
    assert "".join(text for batch in batches for text in batch.values("message")) == "aé" * 5000


@pytest.mark.parametrize(
    ("program", "event", "reason"),
    [
        ("extend x = replace(a, 'a', a)", {"a": "a" * 11_000}, "32 times"),
        ("extend x = regexp_replace(a, '(?=(.*))', '$1')", {"a": "a" * 11_000}, "32 times"),
        ("where a like b", {"a": "a" * 20_000, "b": "%" + "a" * 10_000 + "b"}, "too long"),
        ("extend x = trim(a, b)", {"a": "a" * 20_000, "b": "b" * 10_000 + "a"}, "too long"),
        ("expand-values a as x", {"a": [1] * 9999} | {f"k{n}": 1 for n in range(2000)}, "too much memory"),
        (
            "expand-values a as x | expand-values b as y",
            {"a": [1] * 1200, "b": [1] * 1200},
            "too much memory",
        ),
    ],
)
def test_an_event_that_would_multiply_is_a_dead_letter_and_the_next_passes(program, event, reason):
    witness = FakeContext()
    assert len(run(program, [event, {"a": "a", "b": "a"}], witness=witness)[""]) == 1
    ((said, letter),) = witness.letters
    assert reason in said and letter == event


def test_what_is_made_of_a_value_that_events_share_is_shared_too(rig):
    program = {"type": "spl", "program": "expand-values xs as x | extend y = concat(pad, '!')"}
    sizes = []
    rig.answer = lambda name, batch: sizes.append(batch.nbytes)
    assert len(rig.transform([{"pad": "p" * 10_000, "xs": [1] * 500}], program)) == 500
    assert max(sizes) < 1 << 20


def test_a_kv_prefix_from_a_long_field_fails_the_event(rig):
    pairs = " ".join(f"k{number}=1" for number in range(1000))
    events = [{"p": "p" * 10_000, "message": pairs}, {"p": "p" * 20, "message": pairs}]
    refused, parsed = rig.transform(events, {"type": "kv", "prefix": "%{p}", "tag_on_failure": ["failed"]})
    assert refused == events[0] | {"tags": ["failed"]}
    assert len(parsed) == 1002


def test_a_lookup_copies_a_long_value_once_for_a_batch(rig):
    (rig.folder / "t.jsonl").write_text("".join(json.dumps({"k": k, "v": k * 10_000}) + "\n" for k in "ab"))
    lookup = {"type": "lookup", "table_file": "t.jsonl", "key_fields": ["k"], "lookup_value_field": "v"}
    sizes = []
    rig.answer = lambda name, batch: sizes.append(batch.nbytes)
    events = rig.transform([{"k": k} for k in "ab" * 250], lookup)
    assert events == [{"k": k, "v": k * 10_000} for k in "ab" * 250]
    assert max(sizes) < 1 << 20

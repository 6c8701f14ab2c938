import base64
import contextlib
import datetime
import decimal
import ipaddress
import itertools
import json
import uuid

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logferry import Batch, concat, kernels
from logferry_native.encode.spool import pack, unpack
from logferry_native.events.combine import BatchBuilder, cut, keeps_order, merge
from logferry_native.events.tags import branch
from logferry_native.spl.commands.reshape import Reshape
from support.strategies import ORIGIN, events, frame_all, measured

batches = st.lists(events, max_size=6)


def origins(batch):
    return [batch.origin(index) for index in range(len(batch))]


@given(batches)
def test_events_come_back_as_they_went_in(given_events):
    batch = Batch(given_events)
    as_json = json.loads(json.dumps(given_events, default=lambda data: base64.b64encode(data).decode()))
    assert list(batch) == given_events
    assert json.loads(batch.to_json_array()) == as_json
    assert [json.loads(line) for line in batch.to_ndjson().split(b"\n")[:-1]] == as_json


@given(batches, st.slices(6))
def test_a_slice_is_like_a_lists(given_events, chosen):
    batch = Batch(given_events)
    assert list(batch[chosen]) == given_events[chosen]
    assert origins(batch[chosen]) == origins(batch)[chosen]


@given(st.lists(batches, max_size=4))
def test_concat_and_merge_keep_every_event(parts):
    assert list(concat(map(Batch, parts))) == [event for part in parts for event in part]
    by_position = sorted((p, n) for n, part in enumerate(parts) for p in range(len(part)))
    assert list(merge(map(Batch, parts))) == [parts[n][p] for p, n in by_position]


@pytest.mark.parametrize(
    "copy", [lambda batch: unpack(pack(batch)), Batch.compact], ids=["packed", "compact"]
)
@given(batches, batches)
def test_a_copy_keeps_events_and_origins(copy, first, second):
    batch = branch(concat([Batch(first), Batch(second)]), 7)
    restored = measured(copy(batch))
    assert restored.to_ndjson() == batch.to_ndjson()
    assert list(restored) == list(batch)
    assert origins(restored) == origins(batch)
    assert restored.event_ids() == [origin.event_id for origin in origins(batch)]


@given(batches, st.integers(0, 999), st.integers(0, 3), st.binary(max_size=12))
def test_unpacking_garbage_raises_or_gives_a_sound_batch(given_events, at, cut, garbage):
    data = pack(Batch(given_events))
    at %= len(data) + 1
    with contextlib.suppress(ValueError):
        batch = unpack(data[:at] + garbage + data[at + cut :])
        assert unpack(pack(batch)).to_ndjson() == batch.to_ndjson()


def test_a_derived_batch_outlives_its_parent_and_leaves_it_unchanged():
    parent = Batch([{"a": "x", "b": 1}, {"b": 2}, {"a": None}])
    upper, labelled = parent.map("a", str.upper), parent.with_values("b", ["new", None, 3])
    assert list(parent) == [{"a": "x", "b": 1}, {"b": 2}, {"a": None}]
    del parent
    assert list(upper) == [{"a": "X", "b": 1}, {"b": 2}, {"a": None}]
    assert list(labelled) == [{"a": "x", "b": "new"}, {}, {"a": None, "b": 3}]
    assert labelled.filter(bool).values("b") == ["new", 3]


def test_an_event_keeps_its_id_and_its_expansions_get_their_own():
    batch = Batch([{"n": 1}, {"n": 2}])
    assert origins(batch.map_events(lambda event: {"other": 1})) == origins(batch)
    expanded = batch.map_events(lambda event: [event] * 300).map_events(lambda event: [event] * 300)
    assert len({origin.event_id for origin in origins(expanded)}) == 2 * 300 * 300


def test_ids_never_change_between_versions():
    batch = Batch([{}], [ORIGIN._replace(offset=5)])
    assert batch.origin(0).event_id == "2fa45d3f2c08f94cd4a2880d0fd5b00a"
    assert branch(batch, 1).origin(0).event_id == "2fa45d3f8bba0f22710574f48473d1b8"


def test_what_an_event_failed_to_become_leaves_no_trace():
    failed = []
    result = Batch([{"n": 1}, {"n": 2}]).map_events(
        lambda event: [{"ok": 1}, {"half": 1, "bad": object()}] if event["n"] == 1 else event,
        lambda index, error: failed.append((index, str(error))),
    )
    assert list(result) == [{"n": 2}]
    assert failed == [(0, "field 'bad': an event holds JSON values and bytes, not object")]


def test_python_values_that_json_lacks():
    event = {"when": datetime.date(2026, 3, 1), "name": "a\udcff", "nested": ({"raw": b"\xff"},)}
    assert list(Batch([event])) == [{"when": "2026-03-01", "name": "a\ufffd", "nested": [{"raw": "/w=="}]}]


def test_values_of_the_standard_library():
    values = [
        decimal.Decimal("1.10"),
        uuid.UUID(int=1),
        ipaddress.ip_address("::1"),
        datetime.timedelta(0, 2),
    ]
    expected = b'{"a":[1.10,"00000000-0000-0000-0000-000000000001","::1",2.0]}\n'
    assert Batch([{"a": values}]).to_ndjson() == expected
    with pytest.raises(ValueError, match="field 'a': JSON has no number NaN"):
        Batch([{"a": 1}]).map("a", lambda _: decimal.Decimal("nan"))


def test_values_of_numpy():
    values = [np.int8(1), np.float32(0.1), np.bool_(1), np.array([[1, 2]]), np.datetime64("2026-03-01")]
    assert Batch([{"a": values}]).to_ndjson() == b'{"a":[1,0.1,true,[[1,2]],"2026-03-01"]}\n'


@pytest.mark.parametrize("event", [{"a": float("nan")}, {1: "a"}, {"a": {2: 3}}, {"a": {1}}, "text"])
def test_what_is_not_an_event_is_refused(event):
    with pytest.raises((TypeError, ValueError)):
        Batch([event])


def test_a_value_that_holds_itself_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="nested more than 256"):
        Batch([{"a": loop}])


def test_size_is_the_length_of_the_output_for_plain_text():
    batch = Batch([{"a": "text", "long": "x" * 100}, {}])
    assert batch[:1].size == len(batch[:1].to_ndjson()) + 1
    assert batch[1:].size == len(batch[1:].to_ndjson())


def test_an_event_of_more_than_4_gib_has_its_size():
    copies = [(f"{number:04}", "a") for number in range(4096)]
    large, _, _ = Reshape(copies, ["a"]).run(Batch([{"a": "x" * 2**20}]))
    assert large.size == 4096 * (2**20 + len(',"0000":""')) + 3


@given(st.lists(batches, max_size=5))
def test_a_builder_gives_what_concat_does(lists):
    builder, parts = BatchBuilder(), [Batch(each) for each in lists]
    memory = sum(builder.add(part) for part in parts)
    expected = concat(parts).to_ndjson(), origins(concat(parts))
    del parts
    built = measured(builder.finish())
    assert (built.to_ndjson(), origins(built)) == expected
    assert built.positions() == list(range(len(built)))
    assert memory == (built.nbytes if lists else 0)
    assert not builder.finish()


def test_a_compact_part_outlives_its_batch_and_is_small():
    whole = frame_all(kernels.Framer(1000), [b"".join(b"%0200d\n" % number for number in range(2000))])[0]
    part, expected, memory = whole[::20].compact(), whole[::20].to_ndjson(), whole.nbytes
    del whole
    assert part.to_ndjson() == expected
    assert part.nbytes < memory / 10


def at_positions(positions):
    return Batch({"n": n} for n in range(10)).take(positions)


@given(st.lists(st.integers(0, 9)), st.booleans(), st.integers(0, 12))
def test_cut_parts_no_events_that_share_a_position(positions, is_sorted, count):
    positions = sorted(positions) if is_sorted else positions
    slices = [each.positions() for each in cut(at_positions(positions), count)]
    assert [position for each in slices for position in each] == positions
    assert all(max(first) < min(second) for first, second in itertools.pairwise(slices))
    assert 1 <= len(slices) <= max(count, 1)
    if positions == sorted(set(positions)):
        assert len(slices) == max(1, min(count, len(positions)))


@given(st.lists(st.integers(0, 9), max_size=3), st.lists(st.integers(0, 9), max_size=3).map(sorted))
def test_keeps_order(made, given_positions):
    bounded = [*given_positions[:1], *made, *given_positions[-1:]]
    expected = not made or (bool(given_positions) and bounded == sorted(bounded))
    assert keeps_order(at_positions(made), at_positions(given_positions)) == expected

import datetime
import gc
import json
import random
import sys
import weakref
from collections import OrderedDict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from logferry import Batch, kernels
from support import dicts_twin
from support.strategies import ORIGIN, frame_all, measured

# JSON texts. Many share their size or their last bytes, or differ only in kind.
VALUES = [
    *b'1 "1" 0 -0 -7 1.5 1.10 1e3 true "true" false null "null" "" "a" "\\u0000a" "a\\"b" "\\n"'.split(),
    *b'999999999999999999 -9223372036854775808 9223372036854775808 [] "[]" {} [1,[2]]'.split(),
    *(b'"%s%s"' % (start, b"x" * size) for start in (b"a", b"b") for size in (6, 7, 14, 15, 16, 40, 1100)),
    '"café"'.encode(),
    b'{"a": 1.10, "b": ["\\u00e9"]}',
]


def some_batch(rng):
    """Mostly a few key sequences. Some batches have more keys or sequences than the caches hold."""
    keys = [f"k{number}" for number in range(rng.choice([3, 8, 8, 40, 150]))]
    sequences = [rng.sample(keys, rng.randint(0, len(keys))) for _ in range(rng.choice([1, 3, 100]))]
    values = rng.sample(VALUES, rng.choice([2, 6, len(VALUES)]))
    lines = [
        b"{%s}" % b",".join(b'"%s":%s' % (key.encode(), rng.choice(values)) for key in rng.choice(sequences))
        for _ in range(rng.randint(1, 800 // len(keys)))
    ]
    batch, _ = kernels.parse_json(Batch({"m": line} for line in lines), "m", keep_source=False)
    assert len(batch) == len(lines)
    return batch.with_values("raw", [rng.choice([None, None, b"", b"1", b"\xff" * 9]) for _ in lines])


class Meddler:
    """A function that does at random all that a function may do."""

    def __init__(self, seed):
        self.rng, self.seen, self.kept = random.Random(seed), [], []

    def __call__(self, event):
        assert type(event) is dict
        self.seen.append(repr(event))
        rng = self.rng
        if rng.random() < 0.3:
            self.kept.append(event)
        for _ in range(rng.randint(0, 3)):
            self.change(event)
        if self.kept:
            self.change(rng.choice(self.kept))
        return rng.choice(
            [
                *[lambda: event] * 6,
                lambda: None,
                lambda: dict(reversed(event.items())),
                lambda: OrderedDict(event),
                lambda: {name.upper(): item for name, item in event.items()},
                lambda: [event, {"other": 1}, event],
                lambda: self.kept[-2:],
                lambda: (self.change(event) for _ in range(3)),
                lambda: [event, {**event, "bad": object()}],
                lambda: {**event, 1: 2},
                lambda: 1 / 0,
            ]
        )()

    def change(self, event):
        rng = self.rng
        name, other = (rng.choice([*event, "new"]) for _ in range(2))
        item = event.get(name)
        match rng.randrange(7):
            case 0:
                event.pop(name, None)
            case 1:
                event[name] = event.pop(name, None)
            case 2:
                event[name], event[other] = event.get(other), item
            case 3:  # A freed object's address is soon used again.
                event[name] = None
                event[name] = f"fresh {rng.random()}"
            case 4:
                event[name] = rng.choice([True, False, None, -12, 2**70, 0.5, 'é"', "\ud800", b"x"])
            case 5 if self.kept:
                event[name] = rng.choice(self.kept).get(other)
            case _:
                for item in event.values():
                    if isinstance(item, list):
                        item.append(1)
                    elif isinstance(item, dict):
                        item["added"] = name
                    elif hasattr(item, "spelling"):
                        item.spelling = "2.50"
        return event


def outcome(map_events, batch, seed):
    function, errors = Meddler(seed), []
    result = map_events(batch, function, lambda index, error: errors.append((index, repr(error))))
    return measured(result).to_ndjson(), repr(list(result)), errors, function.seen, repr(function.kept)


@pytest.mark.parametrize("seed", range(60))
def test_a_function_gives_the_same_as_on_each_event_alone(seed):
    batch = some_batch(random.Random(seed))
    before = batch.to_ndjson()
    assert outcome(Batch.map_events, batch, seed) == outcome(dicts_twin.map_events, batch, seed)
    assert batch.to_ndjson() == before


@pytest.mark.parametrize("seed", range(20))
def test_iterating_and_constructing_give_the_same_as_on_each_event_alone(seed):
    batch = some_batch(random.Random(seed))[1:]
    events = dicts_twin.dicts(batch)
    assert repr(list(batch)) == repr(events)
    assert measured(Batch(events)).to_ndjson() == dicts_twin.batch_of(events).to_ndjson()


@given(st.integers() | st.sampled_from([2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 10**18 - 1, 10**18]))
def test_an_integer_is_spelled_as_python_spells_it(number):
    batch = Batch([{"n": number}])
    assert batch.to_ndjson() == b'{"n":%d}\n' % number
    assert repr(list(batch)) == repr([{"n": number}])


def test_text_that_is_not_utf8_leaves_as_the_function_saw_it():
    lines = frame_all(kernels.Framer(100), [b"a\xff\na\xff\n"])[0]
    assert b"a\xff" in kernels.pack(lines)
    assert b"a\xff" not in kernels.pack(lines.map_events(lambda event: event))


def test_untouched_values_are_not_copied_and_outlive_their_batch():
    events = [{"text": f"{number:0900}"} for number in range(500)]
    batch = Batch(events, [ORIGIN] * len(events))
    result = batch.map_events(lambda event: {"added": True, "renamed": event["text"]})
    assert result.nbytes < 1.3 * batch.nbytes
    del batch
    overwriting = Batch({"text": "x" * 900} for _ in events)
    assert result.values("renamed") == [event["text"] for event in events] != overwriting.values("text")


def test_a_dict_that_changes_while_it_is_converted_is_an_error():
    class Clearing(datetime.date):
        def isoformat(self):
            event.clear()
            return "today"

    event = {"".join(["da", "y"]): Clearing(2026, 1, 1), "after": 1}
    with pytest.raises(RuntimeError, match="changed size"):
        Batch([event])


def test_an_event_that_holds_its_own_iterator_is_collected():
    class Witness:
        pass

    events, witness = iter(Batch([{"list": []}] * 2)), Witness()
    next(events)["list"].extend([events, witness])
    alive = weakref.ref(witness)
    del events, witness
    gc.collect()
    assert alive() is None


def test_no_reference_is_leaked_or_lost():
    batch = Batch(
        [{"same": "text", "number": 1000 + n % 3, "list": [n], f"k{n}": f"v{n}"} for n in range(200)]
    )
    given_objects, own = [], json.loads('{"own name": "own value"}')

    def function(event):
        given_objects.extend([*event, *event.values()])
        return [event | own, {"bad": object()}] if event["number"] == 1000 else event | own

    def counts(objects):
        return [sys.getrefcount(each) for each in {id(each): each for each in objects}.values()]

    before = counts([*own, *own.values()])
    batch.map_events(function, lambda index, error: None)
    Batch(function(event) for event in batch if event["number"] != 1000)
    gc.collect()
    assert counts([*own, *own.values()]) == before
    # Objects that are shared in the same way, and that the kernel never saw.
    unseen = fresh_copies(given_objects)
    assert counts(given_objects) == counts(unseen)


def fresh_copies(objects):
    copies = {id(each): json.loads(json.dumps(each)) for each in objects}
    return [copies[id(each)] for each in objects]


def test_memory_does_not_grow():
    batch = some_batch(random.Random(1))

    def blocks_after(runs):
        for seed in range(runs):
            batch.map_events(Meddler(seed), lambda index, error: None)
            next(iter(batch))
        gc.collect()
        return sys.getallocatedblocks()

    warmed_up = blocks_after(30)
    assert blocks_after(30) < warmed_up + 30

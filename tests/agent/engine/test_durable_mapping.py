import collections
import copy
import datetime
import decimal
import random
import uuid

import pytest

from logferry.engine.graph.durable_mapping import DurableMapping


class Disk:
    def __init__(self):
        self.rows, self.time, self.evicted = {}, 0, []

    def open(self):
        return DurableMapping(self.rows, lambda: self.time, self.evicted.append)

    def commit(self, state):
        self.rows = {number: row for number, row in (self.rows | state.take_changes()).items() if row}


@pytest.mark.parametrize("seed", range(30))
def test_it_agrees_with_a_dict_that_is_copied_at_each_boundary(seed):
    dice, disk = random.Random(seed), Disk()
    state, model, at_event, at_call = disk.open(), {}, {}, {}
    for number in range(400):
        key, action = dice.choice(["a", 1, (2, "b"), None]), dice.randrange(10)
        model = {key: entry for key, entry in model.items() if entry[1] > disk.time}
        if action < 2:
            ttl = dice.choice([None, 3])
            state.set(key, [number], ttl)
            model[key] = [number], disk.time + (ttl or 1e9)
        elif action == 2:
            state.setdefault(key, []).append(number)
            model.setdefault(key, ([], 1e9))[0].append(number)
        elif action == 3:
            assert state.pop(key, None) == model.pop(key, [None])[0]
        elif action == 4:
            state.end_event()
            at_event = copy.deepcopy(model)
        elif action == 5:
            state.undo_event()
            model = copy.deepcopy(at_event)
        elif action == 6:
            state.undo_call()
            model, at_event = copy.deepcopy(at_call), copy.deepcopy(at_call)
        elif action == 7:
            disk.commit(state)
            at_call, at_event = copy.deepcopy(model), copy.deepcopy(model)
            state = dice.choice([state, disk.open()])
        elif action == 8:
            disk.time += 1
        else:
            assert dict(state.items()) == {key: value for key, (value, _) in model.items()}
            assert len(state) == len(model)


def test_values_keep_their_types():
    disk, values = Disk(), [{1}, (1, 2), collections.Counter("aab"), decimal.Decimal("1.10"), uuid.uuid4()]
    values += [datetime.datetime.now(datetime.timezone.utc), collections.defaultdict(list), 2**80]
    (state := disk.open()).update(enumerate(values))
    disk.commit(state)
    assert [(value, type(value)) for value in disk.open().values()] == [(each, type(each)) for each in values]
    with pytest.raises(TypeError, match="not Disk"):
        state["a"] = [disk]


def test_a_container_that_is_kept_between_calls_is_still_saved_and_rolled_back():
    disk = Disk()
    kept = (state := disk.open()).setdefault("a", [])
    disk.commit(state)
    kept.append("undone")
    state.undo_call()
    kept.append("saved")
    disk.commit(state)
    assert disk.open()["a"] == ["saved"]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("kind", [list, set, collections.deque, collections.Counter, bytearray])
def test_a_kept_container_at_any_depth_is_saved_and_rolled_back(kind, seed):
    dice, disk = random.Random(seed), Disk()
    state = disk.open()
    state["a"] = {"in": [(0, kind())]}
    disk.commit(state)
    kept = state["a"]["in"][0][1]
    disk.commit(state)
    add = getattr(kept, "update", None) or kept.extend
    now, at_event, at_call = [], [], []
    for number in range(60):
        action = dice.randrange(7)
        if action < 2:
            add([number])
            now = [*now, number]
        elif action == 2:
            state.end_event()
            at_event = now
        elif action == 3:
            state["a"]["in"].pop()
            state["a"] = dice.choice([0, {}])
            state.undo_event()
            now = at_event
        elif action == 4:
            state.undo_event()
            now = at_event
        elif action == 5:
            state.undo_call()
            now = at_event = at_call
        else:
            disk.commit(state)
            at_event = at_call = now
            assert disk.open()["a"] == {"in": [(0, kind(now))]}
        assert kept == kind(now)


def test_only_values_that_the_plugin_can_reach_stay_lent():
    state, shared = Disk().open(), [[]]
    state.update(a={"x": shared, "y": ()}, b=[shared, shared], c=([],), d=[collections.Counter()])
    kept = state["c"]
    del shared
    state.end_event()
    assert state._lent == {"c": kept}


def test_the_least_recently_written_are_evicted_and_expired_rows_are_deleted():
    disk = Disk()
    (state := disk.open()).update(a=1, b=1, c=1)
    disk.commit(state)
    state["a"] = 2
    disk.commit(state)
    state = disk.open()
    state.max_keys, state.ttl = 3, 5
    state["d"] = 1
    disk.commit(state)
    assert (set(disk.open()), disk.evicted) == ({"a", "c", "d"}, [1])
    disk.time = 5
    disk.commit(state)
    assert len(disk.rows) == 2

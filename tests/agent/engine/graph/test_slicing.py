"""A transform that runs in slices gives what it gives on one thread. Slicing is forced, on any machine."""

import json
import logging
import random
import threading
from collections import Counter
from types import SimpleNamespace

import pytest

import logferry
from logferry import Batch, Origin
from logferry.api.cores import cores
from logferry.engine import Agent
from logferry.engine.graph import call_size
from logferry.engine.graph.slice_policy import SlicePolicy
from logferry.engine.graph.slicing import SliceContext
from logferry.engine.runtime.threads import where_is
from logferry.testing import wait_until
from support.formats import SAMPLES
from support.rig import Rig, numbered

TIME = "2026-03-01T10:00:00Z"


@pytest.fixture(autouse=True)
def forced(monkeypatch):
    """Cuts every call for three threads. Returns how many calls were `kept` as slices, and `discarded`."""
    calls = Counter()
    monkeypatch.setattr(cores, "count", lambda: min(cores.limit, 3))
    monkeypatch.setattr(cores, "limit", cores.limit)
    monkeypatch.setattr(SlicePolicy, "slices_for", lambda self, events, now: min(events, 7))
    monkeypatch.setattr(SlicePolicy, "note_sliced", lambda *_: calls.update(["kept"]))
    monkeypatch.setattr(SlicePolicy, "note_no_gain", lambda _: calls.update(["discarded"]))
    monkeypatch.setattr(call_size, "CALL_TIME", 60)  # so that load cannot change the calls' sizes
    return calls


def in_batches(lines, size=150):
    events = [{"message": line, "timestamp": TIME, "host": "here"} for line in lines]
    origins = [Origin(bytes(16), offset, "app.log", 0) for offset in range(len(events))]
    return [Batch(events[at : at + size], origins[at : at + size]) for at in range(0, len(events), size)]


def outcome(folder, lines, transforms, max_cores, components=(), sinks=None):
    """All that a run leaves behind."""
    (folder := folder / str(max_cores)).mkdir()
    rig = Rig(folder)
    rig.given, rig.components = in_batches(lines), [*rig.components, *components]
    rig.configure({"type": "given"}, *transforms, sinks=sinks, max_cores=max_cores)
    agent = Agent(rig.load(), once=True)
    agent.run()
    meters = [agent.topology.meters.of(f"t{number + 1}") for number in range(len(transforms))]
    return {
        "sent": {name: b"".join(each.to_ndjson() for each in rig.batches[name]) for name in rig.batches},
        "ids": {name: rig.event_ids(name) for name in rig.batches},
        "dead": [(each.reason, each.event.event_ids(), list(each.event)) for each in rig.dead_letters()],
        "meters": [(each.events_in, each.events_out, each.counts, each.errors) for each in meters],
    }


def compare(folder, lines, *transforms, **options):
    on_one, on_three = (outcome(folder, lines, transforms, count, **options) for count in (1, 3))
    assert on_three == on_one and on_one["sent"]
    return on_one


def mixed_lines(count=900):
    """Real logs, among JSON and pairs whose keys differ from line to line."""
    rng = random.Random(1)
    real = [line for path in sorted(SAMPLES.iterdir()) for line in path.read_text("latin-1").split("\n")]
    values = ["1", "x", 'a "b"', "é\t", "", TIME, "2026-13-01T00:00:00Z", "y" * 1100]
    keys = ["a", "b", "n", "host", "time", "timestamp", "password", *(f"k{n}" for n in range(40))]

    def line():
        fields = {key: rng.choice(values) for key in rng.sample(keys, rng.randrange(9))}
        pairs = " ".join(f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in fields.items())
        return rng.choice([*rng.sample(real, 2), pairs, json.dumps(fields | {"list": [1, 2, 3]})])

    return [line() for _ in range(count)]


def spl(program):
    return {"type": "spl", "program": program}


CHAINS = {
    "json": [{"type": "json", "time_field": "time"}],
    "json to a target": [{"type": "json", "target": "log", "keep_source": False}],
    "kv": [{"type": "kv"}],
    "kv by patterns": [{"type": "kv", "field_split_pattern": " +", "transform_key": "uppercase"}],
    "grok": [{"type": "grok", "patterns": ["%{COMBINEDAPACHELOG}", "%{WORD:first} %{INT:n:int}"]}],
    "mask": [{"type": "json"}, {"type": "mask", "keys": ["password"], "patterns": [r"\d+\.\d+"]}],
    "spl": [spl("parse-kv message | where a != 'x' | extend size = length(message), timestamp = b")],
    "spl with wildcards": [
        spl("parse-json message | project-away -wildcard \"k1*\" | pack-fields -include='k.*' as ks")
    ],
    "spl with shared positions": [
        spl("parse-json message | expand-values list"),
        spl("* | extend way = 1; * | extend way = 2"),
    ],
    **{
        name: [{"type": "parse", "format": name, "timezone": "Europe/Paris"}]
        for name, format in logferry.kernels.FORMATS.items()
        if not format.TAKES_GIL
    },
}


@pytest.mark.parametrize("chain", CHAINS)
def test_built_in_transforms_give_the_same(tmp_path, hurry, forced, chain):
    compare(tmp_path, mixed_lines(), *CHAINS[chain])
    assert forced["kept"] >= 5 and not forced["discarded"]


def test_side_ports_and_inputs_that_meet(tmp_path, hurry, forced):
    transforms = {"type": "json"}, {"type": "kv", "inputs": ["t1", "t1.unmatched", "app"]}
    found = compare(
        tmp_path, mixed_lines(), *transforms, sinks={"out": {}, "rest": {"inputs": ["t2.unmatched"]}}
    )
    assert found["sent"].keys() == {"out", "rest"} and forced["kept"] and not forced["discarded"]


def test_dead_letters_of_a_program(tmp_path, hurry, forced):
    lines = ["x" * (999 if number % 400 in (300, 301, 340) else 1) for number in range(900)]
    found = compare(tmp_path, lines, spl("extend n = replace(message, 'x', message)"))
    assert len(found["dead"]) == 6 and forced["kept"] and forced["discarded"]


@pytest.mark.parametrize(
    "transform",
    [
        spl("extend a = lpad(message, 30)"),
        spl("expand-values message"),
        {"type": "parse", "format": "syslog"},
    ],
)
def test_what_needs_the_gil_or_the_whole_batch_stays_whole(tmp_path, hurry, forced, transform):
    compare(tmp_path, numbered(0, 300), transform)
    assert not forced


class Plugin(logferry.Transform, name="plugin"):
    """Does something unusual when its batch has line 500."""

    stateless = safe_to_repeat = True
    does: str

    def open(self, context):
        self.context, self.is_running = context, False

    def plan(self, plan):
        self.service = {"is_up": False}

    def apply(self, batch):
        assert not self.is_running
        self.is_running = True
        try:
            self.context.count("seen", len(batch))
            odd = batch.filter(lambda event: "0000500" in event["message"])
            return getattr(self, self.does)(batch, odd) if odd else batch
        finally:
            self.is_running = False

    def raises(self, batch, odd):
        raise SystemExit("no")

    def retries(self, batch, odd):
        if self.service["is_up"]:
            return batch
        self.service["is_up"] = len(batch) == 150  # it stays away until the host has heard of it
        raise logferry.Retry("later")

    def puts_back(self, batch, odd):
        self.context.put_back(batch[batch.values("message").index(odd[0]["message"]) + 1 :])
        return batch[: batch.values("message").index(odd[0]["message"]) + 1]

    def warns(self, batch, odd):
        self.context.log.warning("odd")
        return batch

    def fails_in_map(self, batch, odd):
        return batch.map("message", lambda text: 1 / 0 if "0000500" in text else text)

    def reorders(self, batch, odd):
        return batch[::-1]


@pytest.mark.parametrize("does", ["raises", "retries", "puts_back", "warns", "fails_in_map", "reorders"])
def test_an_unusual_slice_is_discarded(tmp_path, hurry, forced, does):
    compare(tmp_path, numbered(0, 900), {"type": "plugin", "does": does}, components=[Plugin])
    assert forced["kept"] and forced["discarded"]


class Splitting(logferry.Transform, name="splitting"):
    """Drops line 100, doubles the others, and fails on line 500."""

    stateless = True

    def process(self, event):
        if "0000500" in event["message"]:
            raise ValueError("no")
        return None if "0000100" in event["message"] else [event, event | {"is_copy": True}]


def test_a_transform_that_defines_process_is_sliced(tmp_path, hurry, forced):
    found = compare(tmp_path, numbered(0, 900), {"type": "splitting"}, components=[Splitting])
    assert len(found["dead"]) == 1 and len(found["ids"]["out"]) == 2 * 898
    assert forced["kept"] and forced["discarded"] == 1


def test_a_slice_that_passes_the_deadline_asks_for_the_whole_call():
    context = SliceContext(SimpleNamespace(log=logging.getLogger("slow"), deadline=0))
    assert len(context.map_events(Batch([{}] * 3), dict, until_deadline=False)) == 3
    assert not context.needs_whole_call
    assert len(context.map_events(Batch([{}] * 3), dict)) == 1 and context.needs_whole_call


def test_slices_run_at_once_and_every_copy_is_closed(rig):
    barrier, opened, closed = threading.Barrier(3, timeout=20), [], []

    class Meeting(logferry.Transform, name="meeting"):
        stateless = True

        def open(self, context):
            self.has_met = not opened
            opened.append(self)

        def apply(self, batch):
            if not self.has_met:
                self.has_met = barrier.wait() >= 0
            return batch

        def close(self):
            closed.append(self)

    rig.components.append(Meeting)
    events = [{"n": n} for n in range(300)]
    assert rig.transform(events, {"type": "meeting"}) == events and not barrier.broken
    assert len(opened) == 4 and sorted(map(id, opened)) == sorted(map(id, closed))


def test_a_hang_in_a_slice_is_shown_by_its_line():
    # The caller's own item ends once the helper has taken the other.
    has_begun, may_end = threading.Event(), threading.Event()

    def work(item):
        if threading.current_thread() is caller:
            has_begun.wait(20)
        else:
            has_begun.set(), may_end.wait(20)

    line = work.__code__.co_firstlineno + 4
    (caller := threading.Thread(target=cores.map, args=(work, [1, 2], 2))).start()
    try:
        wait_until(lambda: where_is(caller) == f", at {__file__}:{line}")
    finally:
        may_end.set()
        caller.join()


def test_a_plugin_is_not_sliced_unless_it_says_so(rig, forced):
    class Numbering(logferry.Transform, name="numbering"):
        def apply(self, batch):
            return batch.with_values("n", range(len(batch)))

    rig.components.append(Numbering)
    assert len(rig.transform([{}] * 300, {"type": "numbering"})) == 300 and not forced


def test_open_may_say_that_it_is_stateless(rig, forced):
    class Deciding(logferry.Transform, name="deciding"):
        def open(self, context):
            self.stateless = True

        def apply(self, batch):
            return batch

    rig.components.append(Deciding)
    assert len(rig.transform([{}] * 300, {"type": "deciding"})) == 300 and forced["kept"]


def test_a_copy_that_cannot_open_leaves_it_on_one_core(rig, forced, caplog):
    class Loading(logferry.Transform, name="loading"):
        stateless = True

        def open(self, context):
            context.load()

        def apply(self, batch):
            return batch

    rig.components.append(Loading)
    assert len(rig.transform([{}] * 300, {"type": "loading"})) == 300 and not forced
    assert caplog.text.count("it is stateless, yet uses context.load") == 1


def test_copies_keep_the_pattern_file_that_was_loaded(rig, forced):
    (patterns := rig.folder / "patterns").write_text("MINE \\d+\n")
    rig.configure({}, {"type": "grok", "patterns": "%{MINE:n}", "pattern_files": ["patterns"]})
    rig.start()
    patterns.write_text("MINE [a-z]+\n")
    rig.write(numbered(0, 300))
    rig.wait_for(300)
    assert [event["n"] for event in rig.events()] == [f"{n:07}" for n in range(300)] and forced["kept"]


def test_reloads_and_a_restart_under_a_backlog_lose_and_repeat_nothing(rig, forced):
    lines = numbered(0, 60_000, width=200)
    rig.configure({}, spl("extend a = 0"))
    rig.start()
    for number in range(1, 4):
        rig.write(lines[(number - 1) * 20_000 : number * 20_000])
        rig.wait_for((number - 1) * 20_000 + 100)
        rig.configure({}, spl(f"extend a = {number}"), max_cores=1 + number % 3)
        assert rig.reload() == [] and cores.count() == 1 + number % 3
    rig.stop()
    assert rig.run_once().ok
    assert rig.messages() == lines
    assert forced["kept"]

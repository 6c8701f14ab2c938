"""`context.state`, and the isolation of a failing event, in the real host."""

import asyncio
import time

import pytest

import logferry
from logferry.engine.graph.component_context import ComponentContext


class Seen(logferry.Transform, name="seen"):
    def open(self, context):
        assert context.load() == {}
        self.state = context.state
        self.state.max_keys = 3

    def process(self, event):
        if event["id"] in self.state:
            return None
        self.state.set(event["id"], True, ttl=60)
        return event | {"share": 1 // event.get("by", 1)}


def ids(rig, *events):
    events = [each if isinstance(each, dict) else {"id": each} for each in events]
    return [event["id"] for event in rig.transform(events, {"type": "seen"})]


def test_state_survives_a_restart_expires_and_forgets_a_failed_event(rig, monkeypatch):
    rig.components.append(Seen)
    assert ids(rig, 1, {"id": 2, "by": 0}, 1, 3) == [1, 3]
    assert ids(rig, 1, 2, 3) == [2]
    monkeypatch.setattr(ComponentContext, "clock", staticmethod(lambda: time.time() + 61))
    assert ids(rig, 1, 1) == [1]


def test_eviction_is_said_once(rig, caplog):
    rig.components.append(Seen)
    rig.given = [[{"id": n} for n in range(start, start + 5)] for start in (0, 5, 10)]
    rig.configure({"type": "given"}, {"type": "seen"})
    assert rig.run_once().ok
    assert caplog.text.count("state is full") == 1


def test_a_source_keeps_its_state_through_a_retry_and_a_rename(rig):
    failures = [logferry.Retry()]

    class Pages(logferry.Source, name="pages"):
        def open(self, context):
            self.cursor = context.state.setdefault("cursor", {"page": 0})

        def run(self, feed):
            for _ in range(2):
                self.cursor["page"] += 1
                if self.cursor["page"] == 2 and failures:
                    raise failures.pop()
                feed.emit([{"message": self.cursor["page"]}])

    rig.components.append(Pages)
    rig.configure({"type": "pages"})
    assert rig.run_once().ok
    rig.configure({"type": "pages", "renamed_from": "app"})
    rig.config.write_text(
        rig.config.read_text().replace("sources.app", "sources.new").replace('["app"]', '["new"]')
    )
    assert rig.run_once().ok and rig.run_once().ok
    assert rig.messages() == [1, 2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize("error", [ValueError, SystemExit, asyncio.CancelledError])
@pytest.mark.parametrize("method", ["process", "map", "super"])
def test_a_failing_event_is_isolated_with_no_second_call(rig, error, method):
    calls = []

    def number(state, value):
        calls.append(value)
        state.setdefault("all", []).append(value)
        if value == "B":
            raise error
        return "".join(state["all"])

    class Base(logferry.Transform):
        def open(self, context):
            self.state = context.state

    class Process(Base, name="process"):
        def process(self, event):
            return {"n": number(self.state, event["n"].upper())}

    class Super(Process, name="super"):
        def apply(self, batch):
            return super().apply(batch.map("n", str.upper))

    class Map(Base, name="map"):
        def apply(self, batch):
            return batch.map("n", str.upper).map("n", lambda value: number(self.state, value))

    rig.components += [Process, Super, Map]
    assert rig.transform([{"n": n} for n in "abc"], {"type": method}) == [{"n": "A"}, {"n": "AC"}]
    assert calls == list("ABC")
    assert [letter.event[0] for letter in rig.dead_letters()] == [{"n": "b"}]


def test_a_call_that_fails_is_rolled_back(rig):
    class Dedupe(logferry.Transform, name="whole"):
        def open(self, context):
            self.state = context.state

        def apply(self, batch):
            return batch.filter(lambda event: self.is_new(6 // event["n"]))

        def is_new(self, key):
            is_new, self.state[key] = key not in self.state, True
            return is_new

    rig.components.append(Dedupe)
    assert rig.transform([{"n": n} for n in (1, 2, 0, 3)], {"type": "whole"}) == [{"n": n} for n in (1, 2, 3)]
    assert len(rig.dead_letters()) == 1


def test_retry_keeps_what_is_done_and_undoes_its_own_event(rig):
    calls = []

    class Flaky(logferry.Transform, name="flaky"):
        def open(self, context):
            self.state = context.state

        def process(self, event):
            calls.append(event["n"])
            self.state["count"] = self.state.get("count", 0) + 1
            if calls == [1, 2]:
                raise logferry.Retry
            return {"count": self.state["count"]}

    rig.components.append(Flaky)
    assert rig.transform([{"n": n} for n in (1, 2, 3)], {"type": "flaky"}) == [
        {"count": n} for n in (1, 2, 3)
    ]
    assert calls == [1, 2, 2, 3]


def test_map_events_stops_at_the_deadline_and_gets_the_rest_later(rig):
    sizes, results, events = [], [], [{"n": n} for n in range(20)]

    class Hurried(logferry.Transform, name="hurried"):
        def open(self, context):
            self.context = context

        def apply(self, batch):
            self.context.deadline = 0
            sizes.append(len(batch))
            results.append(self.context.map_events(batch, dict))
            return results[-1]

    rig.components.append(Hurried)
    assert rig.transform(events, {"type": "hurried"}) == events
    assert max(sizes) > 1 and list(map(len, results)) == [1] * 20


def test_state_that_is_first_used_in_the_middle_of_a_batch_is_undone_event_by_event(rig):
    class Late(logferry.Transform, name="late"):
        def open(self, context):
            self.context = context

        def apply(self, batch):
            return self.context.map_events(batch, self.count)

        def count(self, event):
            if event["n"]:
                state = self.context.state
                state["count"] = state.get("count", 0) + 1
                return {"count": state["count"], "ratio": 1 // (event["n"] - 2)}

    rig.components.append(Late)
    events = rig.transform([{"n": n} for n in range(4)], {"type": "late"})
    assert [event["count"] for event in events] == [1, 2]

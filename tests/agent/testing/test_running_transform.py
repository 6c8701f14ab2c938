import pytest

import logferry
from logferry.testing import Harness


class Total(logferry.Transform, name="total"):
    tick_interval = 0.1

    def open(self, context):
        self.context, self.total = context, context.load().get("total", 0)

    def process(self, event):
        self.total += event["n"]
        self.context.save("total", self.total)

    def tick(self):
        return [{"at": round(self.context.now(), 3), "share": 1 / self.total}]

    def finish(self):
        return [{"total": self.total}]


class Away(logferry.Transform, name="away"):
    input_ports = ("other",)

    def open(self, context):
        self.context = context

    def apply_ports(self, inputs):
        if self.context.now() < 100:
            raise logferry.Retry("it is away", after=30)
        return logferry.concat(
            [each.with_values("port", [port] * len(each)) for port, each in inputs.items()]
        )


class Seen(logferry.Transform, name="seen"):
    def open(self, context):
        self.state = context.state

    def process(self, event):
        self.state.set(event["id"], True, ttl=60)
        return {"keys": sorted(self.state)}


class Plugin:
    @logferry.hookimpl
    def logferry_components(self):
        return [Total, Away, Seen]


@pytest.fixture
def harness(tmp_path):
    return Harness(tmp_path, [Plugin()])


def test_each_tick_sees_its_own_time(harness):
    with harness.running({"type": "total"}, now=1_800_000_000) as total:
        total.feed([{"n": 1}])
        assert total.advance(0.05).events == []
        times = [event["at"] for event in total.advance(0.95).events]
        assert times == [1_800_000_000 + n / 10 for n in range(1, 11)]
        assert total.now == 1_800_000_001


def test_saved_state_survives_a_restart(harness):
    with harness.running({"type": "total"}) as total:
        assert [event for _, event in total.feed([{"n": 2}, {"n": "x"}]).dead_letters] == [{"n": "x"}]
        total.restart()
        assert total.feed([{"n": 3}] * 5000) == ({"": []}, [])
    with harness.running({"type": "total"}) as total:
        assert total.finish().events == [{"total": 15002}]


def test_state_expires_by_the_simulated_clock(harness):
    with harness.running({"type": "seen"}, now=0) as seen:
        seen.feed([{"id": "a"}])
        seen.advance(59)
        seen.restart()
        assert seen.feed([{"id": "b"}]).events == [{"keys": ["a", "b"]}]
        seen.advance(2)
        assert seen.feed([{"id": "c"}]).events == [{"keys": ["b", "c"]}]


def test_a_failing_tick_fails_the_test(harness):
    with harness.running({"type": "total"}) as total, pytest.raises(AssertionError, match="division by zero"):
        total.advance(1)


def test_events_wait_for_a_retry_across_a_restart(harness):
    with harness.running({"type": "away"}, ports=["other"], now=0) as away:
        assert away.feed([{"n": 1}]).events == away.feed([{"n": 2}], "other").events == []
        assert away.restart().events == away.advance(110).events == []
        assert away.waiting == 2
        assert away.advance(20).events == [{"n": 1, "port": ""}, {"n": 2, "port": "other"}]
        assert away.feed([{"n": 3}]).events == [{"n": 3, "port": ""}]

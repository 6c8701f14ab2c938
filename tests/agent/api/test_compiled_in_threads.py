import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import logferry
from logferry.api.routing import Shards, Template
from logferry.api.schema import Schema
from logferry.engine import Agent
from logferry.spl.programs import compile_expression, compile_program
from logferry.testing import Harness
from support.language import FakeContext

THREADS = 8
BACKTRACKS = "a" * 40 + "b"
PROGRAM = r"""
* | parse-regexp line, '(\w+)=(\d+)' as name, number
  | parse-kv line | parse-json body | parse-csv row as first, second
  | extend day = date_parse(stamp, '%Y-%m-%d'), digits = regexp_extract(stamp, '\d+'), m.a = upper(name)
  | where flag = 1 | project-away row
"""


def batch_of(thread):
    """Each thread's batch has its own size, values and key ids."""
    return logferry.Batch(
        {f"pad{index}": 0 for index in range(thread)}
        | {"line": f"t{thread}={n} k{thread}=v", "body": f'{{"j{thread}":{n}}}', "row": f"{thread},{n}"}
        | {"stamp": f"20{thread:02}-01-{n % 28 + 1:02}" if n % (thread + 2) else "never"}
        | ({"flag": n % 2} if n % 5 else {})
        for n in range(1000 + 100 * thread)
    )


def assert_same_in_threads(call):
    batches = [batch_of(thread) for thread in range(THREADS)]
    expected = list(map(call, batches))
    with ThreadPoolExecutor(THREADS) as threads:
        for index, result in enumerate(threads.map(call, batches * 10)):
            assert result == expected[index % THREADS]
    return expected


def test_a_program_gives_each_thread_its_own_events_and_counts():
    program = compile_program(PROGRAM, "sql", Schema(), {})

    def call(batch):
        context = FakeContext()
        return program.run(batch, context)[""].to_ndjson(), context.counts

    (_, counts), *_ = assert_same_in_threads(call)
    assert (counts["failed time parses"], counts["regex misses"], counts["dropped on null"]) == (
        500,
        500,
        200,
    )


def test_expressions_templates_and_shards_give_each_thread_its_own_values():
    key = compile_expression(r"regexp_extract(line, 't\d=\d')", "sql", Schema(), {})
    template = Template(["/", ""], {"key": key}, ["key"], bytes.decode, str, None)
    shards = Shards(["a", "b", "c"], key)
    assert_same_in_threads(
        lambda batch: (
            key.evaluate(batch, FakeContext())[1],
            {to: part.event_ids() for to, part in template.split(batch).items()},
            [part and part.event_ids() for part in shards.split(batch)],
        )
    )


def test_calls_do_not_wait_for_each_other():
    barrier = threading.Barrier(THREADS, timeout=10)
    expression = compile_expression("meet(n)", "sql", Schema(), {"meet": lambda n: barrier.wait()})
    with ThreadPoolExecutor(THREADS) as threads:
        results = threads.map(
            lambda n: expression.evaluate(logferry.Batch([{"n": n}]), FakeContext())[1], range(THREADS)
        )
        assert sorted(results) == [[n] for n in range(THREADS)]


def test_misses_are_not_counted_for_a_later_call():
    expression, context = compile_expression("regexp_extract(n, 'x')", "sql", Schema(), {}), FakeContext()
    expression.assign(logferry.Batch([{"n": "a"}]), "field")
    expression.evaluate(logferry.Batch([{"n": "b"}]), context)
    assert context.counts["regex misses"] == 1


@pytest.mark.parametrize("way", ["filter", "evaluate", "run", "chained", "copied"])
def test_in_a_sink_only_the_event_that_fails_is_a_dead_letter(tmp_path, way):
    delivered, condition = [], "regexp_like(text, '^(a+)+$')"

    class Events(logferry.Source, name="events"):
        def run(self, feed):
            for start in range(0, 800, 50):
                feed.emit(
                    {"n": n, "text": BACKTRACKS if n % 300 == 7 else "a"} for n in range(start, start + 50)
                )

    class Choosy(logferry.Sink, name="choosy"):
        def plan(self, plan):
            self.test, self.late = plan.expression("", condition), plan.expression("", "n >= 2")
            self.double, self.program = plan.expression("", "n * 2"), plan.program("", f"where {condition}")

        def open(self, context):
            self.context = context

        def send(self, batch):
            if way == "chained":
                batch = self.late.filter(batch, self.context)
            elif way == "copied":
                batch = logferry.Batch(list(batch))
            if way == "run":
                batch = self.program.run(batch, self.context)[logferry.MAIN]
            elif way == "evaluate":
                batch, _ = self.test.evaluate(batch, self.context)
            else:
                batch = self.test.filter(batch, self.context)
            time.sleep(0.002)
            delivered.extend(self.double.evaluate(batch, self.context)[1])

    class Plugin:
        @logferry.hookimpl
        def logferry_components(self):
            return [Events, Choosy]

    harness = Harness(tmp_path, [Plugin()])
    sinks = {"out": {"type": "choosy", "inputs": ["in"], "requests_in_flight": THREADS}}
    assert Agent(harness._config({"in": {"type": "events"}}, {}, sinks), once=True).run().ok
    assert sorted(event["n"] for _, event in harness.dead_letters()) == [7, 307, 607]
    assert sorted(delivered) == [2 * n for n in range(2 * (way == "chained"), 800) if n % 300 != 7]

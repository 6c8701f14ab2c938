import pytest

from logferry.testing import Harness, wait_until

STEPS = """
from __future__ import annotations
import dataclasses

@dataclasses.dataclass
class Limit:
    value: int

def process(event):
    if event["n"] == 1:
        return None
    event["share"] = 6 // event["n"]
    return event

def repeat(event, times):
    for copy in range(Limit(times).value):
        yield event | {"copy": copy}
"""


def python(rig, text, **options):
    (rig.folder / "steps.py").write_bytes(text.encode())
    return {"type": "python", "file": "steps.py", **options}


@pytest.mark.parametrize("text", [STEPS, "\ufeff" + STEPS.replace("\n", "\r\n")], ids=["clean", "windows"])
def test_a_function_changes_drops_and_fails_on_events(rig, text):
    assert rig.transform([{"n": n} for n in range(3)], python(rig, text)) == [{"n": 2, "share": 3}]
    assert rig.dead_letters()[0].reason.startswith("steps.py:12: ZeroDivisionError")
    assert not (rig.folder / "__pycache__").exists()


def test_a_generator_with_arguments(rig):
    events = rig.transform([{}], python(rig, STEPS, function="repeat", arguments={"times": 2}))
    assert events == [{"copy": 0}, {"copy": 1}] and len(set(rig.event_ids())) == 2


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        ("def process(event):\n  return (\n", {}, "steps.py:2: '(' was never closed"),
        ("\nimport no_such_thing\n", {}, "steps.py:2: ModuleNotFoundError"),
        ("raise SystemExit(3)", {}, "steps.py:1: SystemExit"),
        (STEPS, {"function": "proces"}, "(it has process, repeat)"),
        (STEPS, {"function": "repeat"}, "missing a required argument: 'times'"),
        (STEPS, {"file": "none.py"}, "No such file"),
        ("def process(event):\n  event['a'] = 1\n", {}, "would drop every event"),
        (STEPS, {"concurrency": 2}, "write `async def process`"),
        ("async def process(event, state):\n  return event\n", {"concurrency": 2}, "takes `state`"),
    ],
)
def test_check_finds_a_mistake_in_the_file(rig, text, options, cause):
    rig.configure({}, python(rig, text, **options))
    (mistake,) = rig.mistakes()
    assert cause in mistake


ASYNC = """
import asyncio, sys, logferry
running, asked = set(), []

async def leave():
    sys.exit(3)

async def process(event):
    n = event["n"]
    running.add(n)
    await asyncio.sleep(0.002 * (n % 3))
    event["beside"] = len(running)
    running.remove(n)
    if n == 2:
        await asyncio.create_task(leave())
    if n == 4:
        raise asyncio.CancelledError
    if n == 9 and not asked:
        asked.append(n)
        raise logferry.Retry
    return event

async def twice(event, state):
    for _ in range(2):
        state["n"] = state.get("n", 0) + 1
        yield {"n": state["n"] // event["by"]}
"""


@pytest.mark.parametrize("concurrency", [1, 4])
def test_an_async_function_keeps_order_through_failures_and_a_retry(rig, concurrency):
    events = rig.transform([{"n": n} for n in range(20)], python(rig, ASYNC, concurrency=concurrency))
    assert [event["n"] for event in events] == [n for n in range(20) if n not in (2, 4)]
    assert max(event["beside"] for event in events) == concurrency
    assert [letter.reason.split(": ")[:2] for letter in rig.dead_letters()] == [
        ["steps.py:6", "SystemExit"],
        ["steps.py:17", "CancelledError"],
    ]


def test_only_a_call_that_asked_for_a_retry_is_made_again(rig):
    text = """
import asyncio, collections, logferry
calls = collections.Counter()
async def process(event):
    calls[n := event["n"]] += 1
    await asyncio.sleep(0.02 if n in (2, 5) else 0)
    if n in (2, 5) and calls[n] == 1:
        raise logferry.Retry
    return {"n": n, "calls": calls[n], "fails": 1 // (n - 7)}
"""
    events = rig.transform([{"n": n} for n in range(20)], python(rig, text, concurrency=8))
    assert [(e["n"], e["calls"]) for e in events] == [(n, 1 + (n in (2, 5))) for n in range(20) if n != 7]
    assert len(rig.dead_letters()) == 1


def test_slow_calls_still_run_together(rig):
    text = "import asyncio\nall = asyncio.Queue()\nasync def process(event):\n  all.put_nowait(1)\n"
    text += "  await asyncio.sleep(0.3)\n  return {'started': all.qsize()}\n"
    events = rig.transform([{}] * 24, python(rig, text, concurrency=8))
    assert {event["started"] for event in events} == {8, 16, 24}


def test_state_lasts_and_is_rolled_back_for_a_failing_event(rig):
    step = python(rig, ASYNC, function="twice")
    assert rig.transform([{"by": 1}, {"by": 0}], step) == [{"n": 1}, {"n": 2}]
    assert rig.transform([{"by": 1}], step) == [{"n": 3}, {"n": 4}]


def test_state_in_arguments_is_an_ordinary_argument(rig):
    step = python(rig, "def process(event, state):\n  return {'in': state}", arguments={"state": "Ohio"})
    assert rig.transform([{}], step) == [{"in": "Ohio"}]


def test_a_function_of_a_whole_batch(rig):
    text = "def process(events):\n  for e in events:\n    e['of'] = 6 // e['n']\n  return events[::-1]\n"
    step = python(rig, text, batch=True)
    result = Harness(rig.folder).transform(step, [{"n": 1}, {"n": 2}])
    assert result.events == [{"n": 2, "of": 3}, {"n": 1, "of": 6}]
    assert rig.transform([{"n": 0}, {"n": 2}], step) == [{"n": 2, "of": 3}]
    assert rig.batches["out"][0].origin(0).offset == 1
    assert rig.dead_letters()[0].reason.startswith("steps.py:3: ZeroDivisionError")
    step = python(rig, "def process(events):\n  return [{'count': len(events)}, events[0]]", batch=True)
    assert Harness(rig.folder).transform(step, [{"n": 1}, {"n": 2}]).events == [{"count": 2}, {"n": 1}]


def test_a_bad_value_is_named_with_its_field_and_line(rig):
    assert rig.transform([{}], python(rig, "\ndef process(event):\n  return {'a': [object()]}")) == []
    assert rig.dead_letters()[0].reason.startswith("steps.py:2: TypeError: field 'a': ")


def test_each_step_has_its_own_neighbours(rig):
    steps = []
    for name in "ab":
        (rig.folder / name / "tools").mkdir(parents=True)
        (rig.folder / name / "json.py").write_text(
            "import json, tools.names\nfrom helper import tag\n"
            "def process(event):\n  return event | {tools.names.NAME: json.dumps(tag(event))}"
        )
        (rig.folder / name / "helper.py").write_text(
            "from tools import names\ndef tag(event):\n  return names.NAME * event['n']"
        )
        (rig.folder / name / "tools/names.py").write_text(f"NAME = {name!r}")
        steps.append({"type": "python", "file": f"{name}/json.py"})
    assert rig.transform([{"n": 2}, {}], *steps) == [{"n": 2, "a": '"aa"', "b": '"bb"'}]
    assert rig.dead_letters()[0].reason == "helper.py:3: KeyError: 'n'"
    assert not list(rig.folder.rglob("__pycache__"))


def test_an_edit_to_a_neighbour_is_reloaded(rig):
    (rig.folder / "helper.py").write_text("WORD = 'old'")
    rig.configure({}, python(rig, "def process(event):\n  import helper\n  return {'message': helper.WORD}"))
    rig.write(["one"])
    rig.start()
    wait_until(rig.messages)
    (rig.folder / "helper.py").write_text("WORD = 'new'")
    assert not rig.reload()
    rig.write(["two"])
    wait_until(lambda: len(rig.messages()) == 2)
    assert rig.messages() == ["old", "new"]

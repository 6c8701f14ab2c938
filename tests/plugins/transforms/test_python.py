import pytest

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
        ("async def process(event):\n  return event\n", {}, "is async"),
    ],
)
def test_check_finds_a_mistake_in_the_file(rig, text, options, cause):
    rig.configure({}, python(rig, text, **options))
    (mistake,) = rig.mistakes()
    assert cause in mistake

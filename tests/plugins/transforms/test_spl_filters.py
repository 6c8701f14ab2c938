"""`drop` and `where`, and the counts of what went missing."""

import pytest

from support.language import FakeContext, run

EVENTS = [{"level": "debug"}, {"level": "info"}, {"message": "panic"}]


@pytest.mark.parametrize(
    ("program", "kept", "counts"),
    [
        ("drop level = 'debug'", [1, 2], {"reached no output": 1}),
        ("drop level", [0, 1, 2], {}),
        ("where level != 'debug'", [1], {"reached no output": 2, "dropped on null": 1}),
        ("where level > 1", [], {"reached no output": 3, "dropped on null": 3}),
        ("where level = 'a'; where level = 'b'", [], {"reached no output": 3, "dropped on null": 1}),
        ("where level = 'info'; drop level = 'info'", [0, 1, 2], {}),
        ("drop regexp_extract(level, '^d') is not null", [1, 2], {"reached no output": 1, "regex misses": 1}),
    ],
)
def test_what_is_kept_and_counted(program, kept, counts):
    witness = FakeContext()
    assert run(program, EVENTS, witness=witness) == {"": [EVENTS[index] for index in kept]}
    assert +witness.counts == counts


def test_a_runaway_regex_in_drop_makes_a_dead_letter():
    witness = FakeContext()
    assert run("drop regexp_extract(m, '(a+)+b') = 'x'", [{"m": "a" * 50 + "!b"}], witness=witness) == {
        "": []
    }
    assert (len(witness.letters), +witness.counts) == (1, {})


@pytest.fixture
def routed(rig):
    sinks = {
        "out": {"type": "null", "predicate": "level = 'info'"},
        "alerts": {"type": "null", "predicate": "level = 'error'", "inputs": ["t1"]},
    }
    rig.configure({}, {"type": "kv"}, sinks=sinks)
    rig.write(["level=info", "level=error", "level=debug", "panic"])
    return rig


def test_preview_counts_what_predicates_turn_away(routed):
    lines = routed.command("preview", "CONFIG").stdout.splitlines()
    assert {"transforms.t1: reached no sink: 2", "sinks.alerts: dropped on null: 1"} <= set(lines)


def test_test_counts_them_too(routed):
    cases = routed.folder / "cases.toml"
    cases.write_text('[[test]]\nname = "panic"\ninput.app = ["panic"]\nexpect.out = []\n')
    result = routed.command("test", "CONFIG", str(cases))
    assert result.returncode == 0
    assert "t1: reached no sink: 1" in result.stdout
    assert "sinks.out: dropped on null: 1" in result.stdout


def test_a_sink_without_a_predicate_takes_all(rig):
    sinks = {"out": {"type": "null"}, "alerts": {"type": "null", "predicate": "false", "inputs": ["app"]}}
    rig.configure({}, sinks=sinks)
    rig.write(["a"])
    shown = rig.command("preview", "CONFIG").stdout
    assert "sinks.alerts: reached no output: 1" in shown
    assert "reached no sink" not in shown

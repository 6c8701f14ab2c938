"""How parsed fields join their event, in every parser that takes names from the log."""

import json
from pathlib import Path

import pytest

from logferry import MAIN, Batch, Plan
from logferry.config.planning import LazyCompiler
from logferry_plugins.transforms.json import Json
from logferry_plugins.transforms.kv import Kv
from support.language import FakeContext, run
from support.strategies import measured

READ = "2026-03-04T10:11:12.000Z"
OWN = "2026-03-01T10:00:00.120Z"


def as_pairs(fields):
    return " ".join(f'{name}="{value}"' for name, value in fields.items())


def transform(kind, spell):
    def parse(fields, old, context, **options):
        parser = kind(keep_source=False, **options)
        parser.plan(Plan({}, (), {}, LazyCompiler({}), Path()))
        parser.open(context)
        return list(measured(parser.apply(Batch([{"message": spell(fields), **old}] * 3))[MAIN]))

    return parse


def command(name, operands, spell):
    def parse(fields, old, context, **options):
        flags = " ".join(f"-{flag.replace('_', '-')}='{value}'" for flag, value in options.items())
        program = f"{name} {flags} {operands} | project-away message"
        return run(program, [{"message": spell(fields), **old}] * 3, witness=context)[""]

    return parse


TRANSFORMS = {"json": transform(Json, json.dumps), "kv": transform(Kv, as_pairs)}
PARSERS = {
    **TRANSFORMS,
    "parse-json": command("parse-json", "message", json.dumps),
    "parse-kv": command("parse-kv", "message", as_pairs),
    "parse-kv -regexp": command("parse-kv -regexp", """message, '(\\S+)="(.*?)"'""", as_pairs),
}


def parsed(parser, fields, old, misses=0, **options):
    """The event, which must be the same when its keys and its minute are known from the lines before."""
    context = FakeContext()
    first, *others = PARSERS[parser](fields, old, context, **options)
    assert others == [first, first]
    assert context.counts["failed time parses"] == 3 * misses
    return first


@pytest.mark.parametrize("parser", PARSERS)
@pytest.mark.parametrize(
    ("fields", "old", "expected"),
    [
        *(
            ({name: "log"}, {name: "real"}, {name: "real", f"{name}_extracted": "log"})
            for name in ("file", "host", "peer", "namespace", "pod", "container")
        ),
        ({"pod": "log", "app": "log"}, {"app": "old"}, {"pod": "log", "app": "log"}),
        ({"host": "same"}, {"host": "same"}, {"host": "same"}),
        (
            {"host": "a", "host_extracted": "b"},
            {"host": "real"},
            {"host": "real", "host_extracted": "b", "host_extracted_extracted": "a"},
        ),
        (
            {"host": "second"},
            {"host": "real", "host_extracted": "first"},
            {"host": "real", "host_extracted": "first", "host_extracted_extracted": "second"},
        ),
        ({"host": "a"}, {"host": "real", "host_extracted": "a"}, {"host": "real", "host_extracted": "a"}),
    ],
)
def test_the_origin_is_kept(parser, fields, old, expected):
    assert parsed(parser, fields, old) == expected


@pytest.mark.parametrize("parser", TRANSFORMS)
@pytest.mark.parametrize(
    ("overwrite", "kept"), [(None, "host pod"), (True, ""), (False, "host pod app"), (("host",), "pod")]
)
def test_overwrite(parser, overwrite, kept):
    fields, old = (dict.fromkeys(["host", "pod", "app"], value) for value in ("log", "old"))
    expected = fields | dict.fromkeys(kept.split(), "old") | {f"{n}_extracted": "log" for n in kept.split()}
    assert parsed(parser, fields, old, overwrite=overwrite) == expected


def test_what_the_config_names_is_set():
    old = {"host": "real"}
    assert parsed("json", {"a": 1}, old, target="host") == {"host": {"a": 1}}
    assert parsed("kv", {"a": 1}, old, default_keys={"host": "given"}) == {"a": "1", "host": "given"}
    for program in ("parse-regexp m, '(?<host>.+)'", "parse-csv m as host"):
        assert run(program, [{"m": "log", **old}])[""] == [{"m": "log", "host": "log"}]


def test_a_prefix_cannot_make_an_origin_field():
    assert parsed("parse-json", {"st": "a"}, {"host": "b"}, prefix="ho") == {
        "host": "b",
        "host_extracted": "a",
    }


def test_preserve_leaves_the_old_fields_and_time():
    old = {"host": "real", "app": "old", "timestamp": READ}
    assert parsed("parse-kv", {"host": "a", "app": "b", "ts": OWN}, old, mode="preserve") == old | {"ts": OWN}


@pytest.mark.parametrize("parser", PARSERS)
@pytest.mark.parametrize("name", ["@timestamp", "timestamp", "time", "ts"])
@pytest.mark.parametrize(
    "written",
    [OWN, "2026-03-01T11:00:00.12+01:00", "2026-03-01 05:00:00,120 -0500", 1772359200.12, "1772359200120000"],
)
def test_an_instant_is_the_events_time(parser, name, written):
    event = parsed(parser, {name: written}, {"timestamp": READ})
    assert event.pop("timestamp") == OWN
    assert {key: str(value) for key, value in event.items()} == (
        {} if name == "timestamp" else {name: str(written)}
    )


@pytest.mark.parametrize("parser", PARSERS)
@pytest.mark.parametrize(
    "written",
    [
        *("", "soon", "0.153", "946684799", "4102444800", "-1772359200", "2026-03-01", "2026-03-01 10:00:00"),
        *("2026-02-30T10:00:00Z", "0001-01-01T00:00:00Z", "2000-01-01T00:00:61Z", "2000-01-01T00:00:00.Z"),
    ],
)
def test_what_is_not_plainly_an_instant_stays_as_text(parser, written):
    old = {"timestamp": READ}
    assert parsed(parser, {"time": written}, old) == old | {"time": written}
    assert parsed(parser, {"timestamp": written}, old, misses=1) == old | {"timestamp_extracted": written}


@pytest.mark.parametrize("parser", PARSERS)
@pytest.mark.parametrize(
    ("fields", "options", "misses", "changes"),
    [
        ({"ts": READ, "time": OWN}, {}, 0, {"timestamp": OWN}),
        ({"time": "0.5", "ts": OWN}, {}, 0, {"timestamp": OWN}),
        ({"timestamp": "soon", "ts": OWN}, {}, 1, {"timestamp": OWN, "timestamp_extracted": "soon"}),
        ({"timestamp": READ, "@timestamp": OWN}, {}, 0, {"timestamp": OWN, "timestamp_extracted": READ}),
        ({"ts": READ, "at": OWN}, {"time_field": "at"}, 0, {"timestamp": OWN}),
        ({"at": "915148800"}, {"time_field": "at"}, 0, {"timestamp": "1999-01-01T00:00:00.000Z"}),
        ({"ts": OWN, "at": "soon"}, {"time_field": "at"}, 1, {"timestamp": READ}),
        ({"ts": OWN}, {"time_field": "at"}, 1, {"timestamp": READ}),
        ({"ts": OWN}, {"time_field": ""}, 0, {"timestamp": READ}),
        ({"timestamp": OWN}, {"time_field": ""}, 0, {"timestamp": READ, "timestamp_extracted": OWN}),
        ({"ts": "2026-03-01 11:00:00,120"}, {"timezone": "Europe/Paris"}, 0, {"timestamp": OWN}),
        ({"ts": OWN}, {"timezone": "Europe/Paris"}, 0, {"timestamp": OWN}),
        ({"ts": "2026-03-01"}, {"timezone": "UTC"}, 0, {"timestamp": READ}),
    ],
)
def test_which_field_gives_the_time(parser, fields, options, misses, changes):
    assert parsed(parser, fields, {"timestamp": READ}, misses, **options) == fields | changes


def test_an_old_field_does_not_give_the_time():
    old = {"timestamp": READ, "ts": OWN}
    assert parsed("json", {"a": 1}, old) == old | {"a": 1}


@pytest.mark.parametrize("target", [None, "log"])
@pytest.mark.parametrize(
    ("fields", "time_field"),
    [({"time": None, "ts": OWN}, None), ({"t": {"$date": OWN}}, "t.$date"), ({"a.b": OWN}, "a.b")],
)
def test_a_nested_time(target, fields, time_field):
    event = parsed("json", fields, {"timestamp": READ}, target=target, time_field=time_field)
    assert event == {"timestamp": OWN, **({target: fields} if target else fields)}


@pytest.mark.parametrize("kind", ["json", "kv"])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"timezone": "Mars/Base"}, 'timezone: no time zone "Mars/Base"'),
        ({"timezone": "UTC", "time_field": ""}, "timezone: no time is read"),
        ({"overwrite": ["hots"]}, 'overwrite: "hots" is no origin field'),
        ({"overwrite": True, "target": "log"}, "overwrite: fields under `target` replace nothing"),
    ],
)
def test_bad_options(rig, kind, options, message):
    rig.configure({}, {"type": kind, **options})
    (mistake,) = rig.mistakes()
    assert message in mistake


def test_of_groups_that_share_a_name_the_first_that_matched_gives_the_value():
    program = r"parse-regexp m, '(?J)^(?<a>\d)?(?<a>[a-z])?(?<a>!)?' | project a"
    found = run(program, [{"m": text} for text in ("1x", "x!", "!")])[""]
    assert found == [{"a": "1"}, {"a": "x"}, {"a": "!"}]


@pytest.mark.parametrize("program", [r"parse-regexp m, '(?<a>\d)'", r"parse-kv -regexp m, '(\w)=(\d)'"])
def test_regex_misses_are_counted(program):
    context, events = FakeContext(), [{"m": "prose"}, {"other": 1}]
    assert run(program, [*events, {"m": "a=1"}], witness=context)[""] == [*events, {"m": "a=1", "a": "1"}]
    assert +context.counts == {"regex misses": 1}

"""Commands that name nested fields, against plain Python."""

import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from logferry import Batch, Schema
from logferry.api.language import BadProgram
from logferry.spl.programs import compile_program
from support import paths_twin as twin
from support.language import FakeContext, run

NAMES = st.sampled_from("ab")
VALUES = st.recursive(
    st.sampled_from([None, 1, True, "", 'é"', '{"a":']),
    lambda inner: (
        st.dictionaries(NAMES, inner, min_size=1)
        | st.lists(inner, max_size=3)
        | st.dictionaries(NAMES, inner).map(lambda value: json.dumps(value, indent=1))
    ),
    max_leaves=8,
)
EVENTS = st.lists(st.dictionaries(st.sampled_from(["a", "b", "a.b", "a.a", "a.b.a"]), VALUES), max_size=6)


def paths(names, indexes):
    tails = st.just([]) | st.tuples(indexes, st.lists(names, max_size=1)).map(lambda t: [t[0], *t[1]])
    return st.builds(list.__add__, st.lists(names, min_size=1, max_size=3), tails)


PATHS = paths(NAMES, st.integers(-2, 1))
PATTERNS = st.lists(
    paths(st.sampled_from(["a", "b", "*", "a*"]), st.sampled_from([0, -1, None])),
    min_size=1,
    max_size=3,
    unique_by=twin.spelled,
)


def out(program, *events):
    return run(program, list(events))[""]


@given(PATTERNS, EVENTS)
def test_removing_and_keeping(patterns, events):
    listed = ", ".join(map(twin.spelled, patterns))
    assert out(f"fields - {listed}", *events) == [twin.without(event, patterns) for event in events]
    assert out(f"fields {listed}", *events) == [twin.only(event, patterns) for event in events]


@given(PATHS, EVENTS)
def test_setting(path, events):
    name = twin.spelled(path)
    assert out(f"extend {name} = 'new'", *events) == [twin.with_value(e, path, "new") for e in events]
    assert out(f"extend {name} = null", *events) == [twin.without(event, [path]) for event in events]


@given(st.lists(NAMES, min_size=1, max_size=4).map(".".join), EVENTS)
def test_expressions_read_what_was_set_and_nothing_that_was_removed(name, events):
    assert out(f"extend {name} = 'new' | project v = {name}", *events) == [{"v": "new"}] * len(events)
    for removal in (f"project-away {name}", f"project-rename c = {name}"):
        assert out(f"where {name} is not null", *out(removal, *events)) == []


@given(PATHS.filter(lambda path: len(path) > 1), PATHS, EVENTS)
def test_renaming(old, new, events):
    parent, last = old[:-1], len(old) - 1
    if isinstance(old[last], int) and new[:last] == parent and new[last:]:
        assume(not isinstance(new[last], int))  # Moves within one list have their own tests.
    expected = [
        twin.with_value(twin.without(event, [old]), new, read["v"]) if read else twin.without(event, [old])
        for event, read in zip(events, out(f"project v = {twin.spelled(old)}", *events), strict=True)
    ]
    assert out(f"project-rename {twin.spelled(new)} = {twin.spelled(old)}", *events) == expected


@pytest.mark.parametrize(
    "command", ["project-away {}", "fields - {}", "extend {} = 'x'", "eval {} = null", "fields - *.pass*"]
)
@pytest.mark.parametrize(
    "user",
    [
        '{"password":"hunter2","password":"hunter2"}',
        r'{"p\u0061ssword":"hunter2"}',
        r'"\ufeff { \"pass\\u0077ord\" : \"hunter2\" }"',
        '{"password":{"old":["hunter2"]}},"user.password":"hunter2"',
    ],
)
def test_no_spelling_of_a_member_is_shipped(command, user):
    for prefix, line in [("", f'{{"user":{user}}}'), ("a.", f'{{"a":{{"user":{user.split(",")[0]}}}}}')]:
        events = Batch([{"m": line}])
        program = f"parse-json m | project-away m | {command.format(prefix + 'user.password')}"
        output = compile_program(program, "sql", Schema(), {}).run(events, FakeContext())[""]
        assert len(output) == 1
        assert b"hunter2" not in output.to_ndjson()


def test_every_repeat_of_a_parent_is_edited():
    event = {"m": '{"u":{"p":"secret"},"u":5}'}
    assert out("project-away m.u.p", event) == [{"m": '{"u":{},"u":5}'}]
    assert out("extend m.u.p = 1", event) == [{"m": '{"u":{"p":1},"u":5}', "m.u.p": 1}]


@pytest.mark.parametrize(
    ("program", "event", "expected"),
    [
        ('project-away "a.b"', {"a.b": 1, "a": {"b": 2}}, [{"a": {"b": 2}}]),
        ("project-away a.\"b.c\", a['d e']", {"a": {"b.c": 1, "d e": 2, "f": 3}}, [{"a": {"f": 3}}]),
        ('project-away -wildcard "a.*"', {"a.b": 1, "a": {"b": 2}}, [{"a": {"b": 2}}]),
        ("project-away a[0], a[1]", {"a": [1, 2, 3]}, [{"a": [3]}]),
        ("extend a.b = 1, c = a.b + 1, a.d = c", {}, [{"a": {"b": 1, "d": 2}, "c": 2}]),
        (
            "project x = a, a.b, y.z = a.c",
            {"a": {"b": 1, "c": 2}},
            [{"x": {"b": 1, "c": 2}, "a": {"b": 1}, "y": {"z": 2}}],
        ),
        ("select a.b, c.d, 1 as a.e", {"a": {"b": 1, "c": 2}, "c.d": 3}, [{"a": {"b": 1, "e": 1}, "c.d": 3}]),
        ("project-rename a.b = a.c, a.c = a.b", {"a": {"b": 1, "c": 2}}, [{"a": {"b": 2, "c": 1}}]),
        ("project-rename user.name = user", {"user": "bo"}, [{"user": {"name": "bo"}}]),
        ("project-rename a.b = c", {"a": {"b": 1}, "\x000": 2}, [{"a": {"b": 1}}]),
        ("expand-values a.b as c.d", {"a": {"b": [1, None]}}, [{"a": {}, "c": {"d": d}} for d in (1, None)]),
        ("expand-values -keep a.b as c", {"a": {"b": [1]}}, [{"a": {"b": [1]}, "c": 1}]),
        ("expand-values a.b as c", {"a": {"b": []}}, [{"a": {"b": []}}]),
        ("expand-values a.b", {"a": {"b": "[1,"}}, [{"a": {"b": "[1,"}}]),
        ("expand-values a.b", {"a.b": [1]}, [{"a.b": 1}]),
        ("pack-fields -include='^x' as a.b", {"x": 1, "a": {"c": 2}}, [{"a": {"c": 2, "b": {"x": 1}}}]),
        (
            "parse-csv -mode='preserve' m as a.b, a.c",
            {"m": "1,2", "a": {"b": 0}},
            [{"m": "1,2", "a": {"b": 0, "c": "2"}}],
        ),
        ("parse-regexp m, '(x)' as a.b", {"m": "", "a": {"b": 0}}, [{"m": "", "a": {"b": 0}}]),
        ("parse-kv a.b", {"a": {"b": "k=v"}}, [{"a": {"b": "k=v"}, "k": "v"}]),
        (
            "parse-json -path='$.c' a.b",
            {"a": {"b": '{"c":{"d":1}}'}},
            [{"a": {"b": '{"c":{"d":1}}'}, "d": 1}],
        ),
        ("extend f = flatten(u) | parse-json f | project-away f, u", {"u": {"a": {"b": 1}}}, [{"a.b": 1}]),
    ],
)
def test_commands(program, event, expected):
    assert out(program, event) == expected


@pytest.mark.parametrize(
    ("program", "fields"),
    [
        ("extend http.status = 1", {"m", "http"}),
        ("project-away m.a | project-rename b = m.b", {"m", "b"}),
        ("project m.a", {"m"}),
        ("parse-csv m as a.b | project-away m", {"a"}),
        ('extend m.a = 1 | project v = "m.a"', {"v"}),
    ],
)
def test_the_fields_that_check_infers(program, fields):
    assert compile_program(program, "sql", Schema.of(["m"]), {}).schemas[""].fields == fields


@pytest.mark.parametrize(
    "program", ["project-away u.p", "parse-kv u.p", "project u.p", "project-rename a = u[0]"]
)
def test_a_path_from_an_unknown_field_is_refused(program):
    with pytest.raises(BadProgram, match='no field "u"'):
        compile_program(program, "sql", Schema.of(["m"]), {})


@pytest.mark.parametrize(
    ("program", "event", "reason"),
    [
        ("fields - *.p", {"a": '{"a":' * 70 + "1" + "}" * 70}, "64 levels"),
        ("expand-values a.list", {"a": {"list": [0] * 1000, "text": "x" * 100_000}}, "too much memory"),
    ],
)
def test_limits(program, event, reason):
    witness = FakeContext()
    assert run(program, [event, {"b": 1}], witness=witness)[""] == [{"b": 1}]
    assert [reason in letter for letter, _ in witness.letters] == [True]


@pytest.mark.parametrize("odd", ["NaN", "[-Infinity]", r'"\x22"'])
def test_paths_read_the_text_that_parse_json_repairs(odd):
    events = [{"user": f'{{"x":{odd},"password":"SECRET"}}'}]
    for program in ("project-away user.password", "fields - *.password", "extend user.password = 1"):
        assert "SECRET" not in str(run(program, events))
    program = "project p = user.password, n = cardinality(user), q = json_parse(user).password"
    assert run(program, events)[""] == [{"p": "SECRET", "n": 2, "q": "SECRET"}]


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        ("l[1] = l[0]", [1, 3]),
        ("l[0] = l[2]", [3, 2]),
        ("l[0] = l[0]", [1, 2, 3]),
        ("l[0] = l[1], l[1] = l[0]", [2, 1, 3]),
    ],
)
def test_a_renaming_counts_elements_as_they_were(pairs, expected):
    assert run(f"project-rename {pairs}", [{"l": [1, 2, 3]}])[""] == [{"l": expected}]


@pytest.mark.parametrize("pair", ["l[-1] = l[0]", "l[0].a = l[0]"])
def test_a_renaming_that_could_remove_its_own_target_is_refused(pair):
    with pytest.raises(BadProgram, match="use extend"):
        run(f"project-rename {pair}", [])

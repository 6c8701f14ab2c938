import hashlib
import json
import re
import time

import pytest

import logferry
from logferry.api.language import BadProgram
from logferry.spl.functions import ALIASES, BUILT_IN
from support.language import FakeContext, run, value
from support.paths import ROOT

MANUAL = (ROOT / "docs/language.md").read_text()
RUNAWAY = "(a+)+b"


def rows(header):
    tables = re.findall(rf"^\| {header} \|.*\n\|[-|]+\n((?:\|.*\n)+)", MANUAL, re.MULTILINE)
    return [re.findall("`(.*?)`", row.replace(r"\|", "|")) for table in tables for row in table.splitlines()]


@pytest.mark.parametrize("row", rows(r"Program \| In"), ids=lambda row: row[0])
def test_the_manuals_commands(row):
    program, given, *expected = row
    assert run(program, [json.loads(given)]) == {"": list(map(json.loads, expected))}


@pytest.mark.parametrize(("expression", "expected"), rows("Expression"))
def test_the_manuals_expressions(expression, expected):
    assert json.dumps(value(expression), separators=(",", ":"), ensure_ascii=False) == expected


@pytest.mark.parametrize(("expression", "expected"), rows("SPL2"))
def test_the_manuals_spl2(expression, expected):
    assert json.dumps(value(expression, "spl2"), separators=(",", ":")) == expected


def test_the_manual_has_every_function():
    names = [
        name.replace("url_extract", "") for name in BUILT_IN if name.isidentifier() and name not in ALIASES
    ]
    assert [name for name in names if name not in MANUAL] == []


def test_named_and_unnamed_datasets(rig):
    program = r"""
    -- Output unnamed dataset __UNNAMED__
    *
    | where mode is null;

    .let src = *
    | where mode is not null;

    .let valid = $src
    | where mode = 'a'
    | parse-regexp content, '(\S+)\s+(\S+)\s+(\S+)' as x, y, z
    | project x, y, z;

    $valid;

    $src
    | where mode = 'b'
    | parse-csv content as u, v
    | project u, v;
    """
    rig.given = [
        [
            {"mode": "b", "content": "1,2"},
            {"mode": "a", "content": "p q r"},
            {"content": "plain"},
            {"mode": "c"},
        ]
    ]
    sinks = {"out": {"inputs": ["t1.__UNNAMED__"]}, "valid": {"inputs": ["t1.valid"]}}
    rig.configure({"type": "given"}, {"type": "spl", "program": program}, sinks=sinks)
    rig.run_once()
    assert rig.events() == [{"u": "1", "v": "2"}, {"content": "plain"}]
    assert rig.events("valid") == [{"x": "p", "y": "q", "z": "r"}]
    witness = FakeContext()
    run(program, rig.given[0], witness=witness)
    assert witness.counts["reached no output"] == 1


@pytest.mark.parametrize(
    ("tag", "expression", "expected"),
    [
        ("project", "dst_project", "blue"),
        ("logstore", "concat('log-', cast(status as VARCHAR))", "log-200"),
        ("hash_key", "to_hex(md5(to_utf8(field)))", hashlib.md5(b"x").hexdigest().upper()),
    ],
)
def test_routing_tags(tag, expression, expected):
    field = f"__tag__:__sls_etl_output_{tag}__"
    (event,) = run(
        f'| extend "{field}"={expression}', [{"dst_project": "blue", "status": 200, "field": "x"}]
    )[""]
    assert event[field] == expected


def test_splunks_quoting():
    assert [value("not(isnull('productId'))", "spl2", **event) for event in ({"productId": 1}, {})] == [
        True,
        False,
    ]
    assert value(r""""a\"" + cast('b c', "string")""", "spl2", **{"b c": 1}) == 'a"1'
    assert value('case(n == 1, "one", n == 2, "two")', "spl2", n=2) == "two"


def test_a_path_prefers_the_flat_field():
    assert [
        value("a.b.c", **event)
        for event in ({"a.b.c": 1, "a": {"b": {"c": 2}}}, {"a.b": '{"c":3}'}, {"a": 4})
    ] == [1, 3, None]


@pytest.mark.parametrize(
    ("program", "given", "expected"),
    [
        ("parse-csv -strict m as a, b", {"m": "1,2,3"}, {}),
        ("parse-csv -delim='^_^' m as a, b, c", {"m": "1^2^_^"}, {"a": "1^2", "b": ""}),
        ("parse-kv -mode='preserve' -prefix=p m", {"m": "a=1 b=2", "pa": 0}, {"pb": "2"}),
        ("parse-kv m, '&', '='", {"m": 'a="x&y"&z&b=1=2'}, {"a": '"x', "b": "1=2"}),
        ("parse-kv -format=query m", {"m": "?a=%41"}, {"a": "A"}),
        ("parse-json -mode=preserve m", {"m": '{"a":1,"m":2}'}, {"a": 1}),
        ("parse-json -path='$.none' m", {"m": "{}"}, {}),
        ("parse-regexp m, '(x)' as a", {"m": 5}, {}),
        ("project-rename a = none", {"a": 1}, {}),
        ("expand-values m as a", {"m": "[1,"}, {}),
        ("expand-values m as a", {"m": []}, {}),
        ("expand-values -limit=1 -keep -path='$.l' m as a", {"m": '{"l":["x",2]}'}, {"a": "x"}),
        ("pack-fields -keep -exclude='b' as p", {"a": 1, "b": 2}, {"p": {"a": 1}}),
        ("select *, a + 1 as a", {"a": 1, "b": 2}, {"a": 2}),
    ],
)
def test_details_of_commands(program, given, expected):
    assert run(program, [given]) == {"": [given | expected]}


def test_copies_of_an_event_have_their_own_ids(rig):
    rig.transform([{"l": [1, 1]}], {"type": "spl", "program": "*; *; * | expand-values l"})
    assert len(set(rig.event_ids())) == 4


def test_time_is_now_and_event_id_is_the_events(rig):
    (event,) = rig.transform([{}], {"type": "spl", "program": "extend t = time(), id = event_id()"})
    assert abs(event["t"] / 1000 - time.time()) < 60
    assert [event["id"]] == rig.event_ids()


def test_a_time_without_a_zone_is_the_machines(rig, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    rig.write(["2026-03-01 09:00"])
    rig.configure(
        {}, {"type": "spl", "program": "select parse_time(message, '%F %R') as t"}, sink={"type": "stdout"}
    )
    assert rig.command("run", "CONFIG", "--once").stdout == '{"t":"2026-03-01T00:00:00.000Z"}\n'


@pytest.mark.parametrize(
    ("pattern", "hard"), [(RUNAWAY, "a" * 50 + "!b"), (r"((?:a|b)*)\d", "ab" * 100_000)], ids=["deep", "long"]
)
def test_a_runaway_parse_leaves_the_event_unparsed_and_is_counted(pattern, hard):
    witness = FakeContext()
    outputs = run(
        f"parse-regexp m, '{pattern}' as x | extend y = regexp_extract(m, '{pattern}')",
        [{"m": hard}],
        witness=witness,
    )
    assert (outputs, witness.letters, witness.counts["regex gave up"]) == ({"": [{"m": hard}]}, [], 2)


@pytest.mark.parametrize(
    "command",
    [
        f"where not regexp_like(m, '{RUNAWAY}')",
        f"where regexp_extract(m, '{RUNAWAY}') is null",
        f"extend m = regexp_replace(m, '{RUNAWAY}', '*')",
    ],
)
def test_a_runaway_filter_or_replace_makes_a_dead_letter_that_leaves_by_no_port(command):
    witness, events = FakeContext(), [{"m": "x"}, {"m": "a" * 50 + "!b"}, {"m": "y"}]
    outputs = run(f".let all = *; $all; * | extend n = 1 | {command} | project m", events, witness=witness)
    assert outputs == {"all": events[::2], "": events[::2]}
    assert witness.letters == [("a regex backtracked past its limit", events[1])]
    assert witness.counts["reached no output"] == 0


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        ("expand-values l", "10,000 events"),
        ("extend " + ", ".join([f"s = concat({'s, ' * 19}s)"] * 3), "128 MiB"),
    ],
)
def test_an_event_past_a_limit_is_a_dead_letter(program, reason):
    witness = FakeContext()
    assert run(program, [{"l": [0] * 10_001, "s": "x" * 20_000}], witness=witness) == {"": []}
    assert reason in witness.letters[0][0]


@pytest.mark.parametrize(
    ("program", "marked", "message"),
    [
        ("* | wher a", "wher", 'did you mean "where"?'),
        ("where lenght(a) > 1", "lenght", 'did you mean "length"?'),
        ("where substr(a)", "substr", "takes 2 to 3 arguments, not 1"),
        ("where not(isnull('id'))", "'id'", 'dialect = "spl2"'),
        ("where 'id' is not null", "'id'", 'dialect = "spl2"'),
        ("where a = 'open", "'open", "never closed"),
        ("where a = 1 b", "b", 'expected "|"'),
        ("where regexp_like(a, b)", "b)", "must be written out"),
        ("where regexp_like(a, '(')", "'('", "missing closing parenthesis"),
        ("where cast(a as varchr)", "varchr", 'did you mean "varchar"?'),
        ("where cidr_match(ip, '10.0.0.0/8')", "'10", "the network comes first"),
        ("extend t = parse_time(a, '%Q')", "'%Q", 'no time code "%Q"'),
        ("extend t = parse_time(a, '%Y', '../x')", "'../", "no time zone"),
        ("parse-regexp m, '(a)(b)' as x", "'(a)", "2 groups, and AS names 1"),
        ("parse-csv -delimiter=';' m as a", "-delimiter", 'did you mean "-delim"?'),
        ("parse-kv m, '%{key}='", "'%{", "has no %{val}"),
        ("project a | where b", "b", 'no field "b" can be here'),
        ('project a | where a = "x"', '"x"', "text goes in 'these' quotes"),
        ("project-away a | extend b = a", "a", "was removed"),
        ("project-rename x = a, x = b", "x = b", "named twice"),
        (".let one = *; $onr", "$onr", 'did you mean "one"?'),
        (".let one = *", "", "outputs nothing"),
        ("where " + "(" * 5000 + "1" + ")" * 5000, "(((", "nested more than 40"),
        ("where " + "not " * 5000 + "a", "not", "nested more than 40"),
        ("where " + "1+" * 5000 + "1", "+1", "more than 100 operations"),
        ("where " + "nullif(" * 30 + "a" + ", 1)" * 30, "nullif", "too large"),
        ("*" + "|where a" * 1001, "where", "at most 1,000 commands"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_named_with_a_caret(program, marked, message):
    with pytest.raises(BadProgram) as raised:
        run(program, [])
    said, (line, caret) = raised.value.mistakes[0]
    assert message in said
    assert line[len(caret) - 1 :].startswith(marked)


def test_check_shows_each_mistake_with_its_line(rig):
    rig.configure(
        {},
        {"type": "spl", "program": "*\n| where level = 1\n| extend a = lowr(message)"},
        sink={"type": "null"},
    )
    result = rig.command("check", "CONFIG")
    assert result.returncode == 2
    assert [line.partition("program: ")[2] or line for line in result.stderr.splitlines()] == [
        'line 2: no field "level" can be here; parse it out first, '
        "or choose from file, host, message, timestamp",
        "    | where level = 1",
        "            ^",
        'line 3: no function "lowr"; did you mean "lower"?',
        "    | extend a = lowr(message)",
        "                 ^",
    ]


def test_a_program_past_the_size_limit_is_refused():
    with pytest.raises(BadProgram, match="longer than 100,000"):
        run("*" + " " * 100_000, [])


def test_an_output_dataset_must_be_read(rig):
    rig.configure({}, {"type": "spl", "program": ".let errors = *; $errors; *"})
    assert 'nothing reads "t1.errors"' in rig.mistakes()[0]


def test_a_plugin_adds_a_function(rig):
    def initials(name, between=""):
        return between.join(word[0] for word in name.split())

    rig.logferry_functions = logferry.hookimpl(lambda: [initials])
    events = rig.transform(
        [{"n": "Ada Lo"}, {}, {"n": 5}], {"type": "spl", "program": "select initials(n, '.') as i"}
    )
    assert events == [{"i": "A.L"}, {}]
    assert rig.dead_letters()[0].reason.startswith("initials(): AttributeError")


def test_a_sinks_predicate(rig):
    rig.given = [[{"id": 1}, {}, {"id": 2, "m": "a" * 50 + "!b"}]]
    sinks = {
        "out": {"predicate": "not(isnull('id'))", "dialect": "spl2"},
        "picky": {"predicate": f"id = 1 or regexp_like(m, '{RUNAWAY}')"},
    }
    rig.configure({"type": "given"}, sinks=sinks)
    rig.run_once()
    assert (rig.events(), rig.events("picky")) == (rig.given[0][::2], [{"id": 1}])
    assert [letter.component for letter in rig.dead_letters()] == ["picky"]

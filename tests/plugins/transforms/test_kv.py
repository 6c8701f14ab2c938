import json

import pytest

from support.paths import DATA

CASES = [
    pytest.param(case, id=f"{path.stem}/{case['name']}")
    for path in sorted(DATA.glob("kv-*.jsonl"))
    for case in map(json.loads, path.read_text().splitlines())
]


def kv(rig, event, **options):
    (result,) = rig.transform(
        [{"message": event} if isinstance(event, str) else event], {"type": "kv", **options}
    )
    return result


def pairs(rig, line, **options):
    return kv(rig, line, keep_source=False, **options)


@pytest.mark.parametrize("case", CASES)
def test_case(rig, case):
    if "error" in case:
        rig.configure({}, {"type": "kv", **case["options"]})
        (mistake,) = rig.mistakes()
        assert f"transforms.t1.pattern: {case['error']}" in mistake
    else:
        event = {case["options"].get("source", "message"): case["input"]}
        assert kv(rig, event, time_field="", **case["options"]) == event | case["expected"]


@pytest.mark.parametrize("wrapper", ["{}", "kv|{}|"])
@pytest.mark.parametrize(
    "pattern",
    [
        "",
        " ",
        "%{key}:%{val}",
        "%{key}:%{val} ",
        " %{key}:%{val}",
        "%{key}:%{val} %{key}:%{val} %{key}:%{val}",
    ],
)
def test_equivalent_spellings(rig, wrapper, pattern):
    assert pairs(rig, "foo:bar snot:badger", pattern=wrapper.format(pattern)) == {
        "foo": "bar",
        "snot": "badger",
    }


def test_the_wrapper_has_its_own_escapes(rig):
    assert pairs(rig, "a=1|b=2\tc=3", pattern=r"kv|\|%{key}=%{val}\\t|") == {"a": "1", "b": "2", "c": "3"}


def test_events_without_pairs_leave_by_unmatched_or_else_keep_their_place(rig):
    events = [{"message": "a=1"}, {"message": "prose"}, {"other": 1}, {"message": 5}, {"message": "a=2"}]
    parser = {"type": "kv", "keep_source": False}
    assert rig.transform(events, parser) == [{"a": "1"}, *events[1:4], {"a": "2"}]
    rig.batches = {}
    rig.configure({"type": "given"}, parser, sinks={"out": {}, "rest": {"inputs": ["t1.unmatched"]}})
    rig.run_once()
    assert (rig.events(), rig.events("rest")) == ([{"a": "1"}, {"a": "2"}], events[1:4])


def test_parsed_fields_replace_older_ones(rig):
    assert pairs(rig, {"message": "app=b message=hi", "app": "a", "file": "f"}) == {
        "app": "b",
        "message": "hi",
        "file": "f",
    }


def test_a_cef_header_gives_seven_fields(rig):
    line = r"<13>fw CEF:0|Acme|Fire\|wall|1.2|100|Port scan a=b|7|src=192.0.2.7 msg=two\nlines C:\\x"
    assert pairs(rig, line, format="cef") == {
        "cefVersion": "0",
        "deviceVendor": "Acme",
        "deviceProduct": "Fire|wall",
        "deviceVersion": "1.2",
        "deviceEventClassId": "100",
        "name": "Port scan a=b",
        "severity": "7",
        "src": "192.0.2.7",
        "msg": "two\nlines C:\\x",
    }


@pytest.mark.parametrize(
    ("line", "header", "extension"),
    [
        ("CEF: 0|V|P|1|2|N|7|a=1", "0|V|P|1|2|N|7", {"a": "1"}),
        ("CEF:0|V|P|a=1 b=x|y", "0|V|P", {"a": "1", "b": "x|y"}),
        ("CEF:0|V|P|1|2|N|a=1", "0|V|P|1|2|N", {"a": "1"}),
        ("CEF:0|V|P|1|2|N|Very High a=1", "0|V|P|1|2|N|Very High", {"a": "1"}),
        ("CEF:0|V|P|1|2|N|7", "0|V|P|1|2|N|7", {}),
        ("CEF:0|V|P|", "0|V|P", {}),
        ("CEF:0|V|P|1|2|user=root came|7| a=1 \r", "0|V|P|1|2|user=root came|7", {"a": "1"}),
        (
            "CEF:0|V|P|1|2|N|7|a =1 b  =2 c=x = y == z",
            "0|V|P|1|2|N|7",
            {"a": "1", "b": "2", "c": "x = y == z"},
        ),
        ("CEF:0|V|P|1|2|N|7|name=M severity=7", "0|V|P|1|2|N|7", {"name_extracted": "M"}),
        ("CEF:0|V|name=M", "0|V", {"name": "M"}),
        ("msg=see CEF:0 for more", "", {"msg": "see CEF:0 for more"}),
    ],
)
def test_loose_cef(rig, line, header, extension):
    names = [
        "cefVersion",
        "deviceVendor",
        "deviceProduct",
        "deviceVersion",
        "deviceEventClassId",
        "name",
        "severity",
    ]
    expected = dict(zip(names, filter(None, header.split("|")), strict=False))
    assert pairs(rig, line, format="cef") == expected | extension


@pytest.mark.parametrize(
    "path",
    [r"C:\Users\nina", r"c:\new\report", "C:\\temp\\", "D:\\", r"\\nas\new", r"ran C:\new\run.exe", "a\\n\\"],
)
def test_a_windows_path_keeps_its_backslashes_whether_or_not_they_are_escaped(rig, path):
    lines = [f'dir="{written}" user="bo b"' for written in (path, path.replace("\\", "\\\\"))]
    for format in ("logfmt", "cef"):
        events = [{"message": line.replace('"', "") if format == "cef" else line} for line in lines]
        rig.batches = {}
        found = rig.transform(events, {"type": "kv", "format": format, "keep_source": False})
        assert found == [{"dir": path, "user": "bo b"}] * 2


def test_a_line_that_ends_in_a_capital_and_a_colon_is_no_path(rig):
    line = r'a="plan B:\n\"x\"" b="plan B:\r\nStop"'
    assert pairs(rig, line) == {"a": 'plan B:\n"x"', "b": "plan B:\r\nStop"}


def test_escapes_that_only_resemble_a_path_are_decoded(rig):
    line = r'a="for x:\nnext" b="say \"hi\" to C:\\new" c="5\" disk"'
    assert pairs(rig, line) == {"a": "for x:\nnext", "b": 'say "hi" to C:\\new', "c": '5" disk'}


def test_a_cef_account_has_no_line_break(rig):
    found = pairs(rig, r"suser=CORP\nina duser=CORP\\rob msg=one\ntwo", format="cef")
    assert found == {"suser": r"CORP\nina", "duser": r"CORP\rob", "msg": "one\ntwo"}


def test_field_references_expand(rig):
    event = {"message": "a=1 b=2 c=3", "kind": "net", "drop": "b"}
    found = pairs(
        rig, event, prefix="%{kind}_%{none}", include_keys=["a", "%{[drop]}", "c"], exclude_keys=["%{drop}"]
    )
    assert found == {"net_%{none}a": "1", "net_%{none}c": "3", "kind": "net", "drop": "b"}


def test_an_array_is_parsed_into_one_map(rig):
    assert pairs(rig, {"message": ["a=1", 5, 'a=2 b="x\ty"']}) == {"a": ["1", "2"], "b": "x\ty"}


def test_logstash_brackets_around_a_field_name(rig):
    assert kv(rig, {"raw": "a=1"}, format="logstash", source="[raw]", target="[kv]") == {
        "raw": "a=1",
        "kv": {"a": "1"},
    }


def test_logstash_bugs_are_not_copied(rig):
    found = pairs(
        rig, 'port=8080 port=80 v="*a*\n*b*"', format="logstash", allow_duplicate_values=False, trim_value="*"
    )
    assert found == {"port": ["8080", "80"], "v": "a*\n*b"}


def test_defaults_go_under_the_target_even_with_no_pair(rig):
    assert pairs(rig, "prose", target="kv", default_keys={"n": 1}) == {"message": "prose", "kv": {"n": 1}}


def test_a_runaway_regex_tags_the_event_and_sets_no_field(rig):
    event = {"message": "k=v;" + "a" * 60 + "!b", "tags": ["old"]}
    assert pairs(rig, event, field_split_pattern=";|(a+)+b") == event | {
        "tags": ["old", "_kv_filter_timeout"]
    }


def test_nesting_past_the_limit_tags_the_event(rig):
    assert "tags" not in kv(rig, "a=" * 17 + "1", recursive=True)
    event = {"message": "a=" * 18 + "1", "tags": "old"}
    assert pairs(rig, event, recursive=True, tag_on_failure=["x", "y"]) == event | {"tags": ["old", "x", "y"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"value_split": ""}, "value_split: it cannot be empty"),
        ({"field_split": ",="}, "field_split: overlap: '='"),
        ({"field_split_pattern": "("}, "field_split_pattern: bad pattern '(': missing closing parenthesis"),
        ({"trim_key": "z-a"}, "trim_key: bad pattern"),
        ({"trim_key": "<>[]"}, r"']' needs a backslash"),
        ({"pattern": "&", "field_split": "&"}, "keep one of the two"),
        ({"format": "logstash", "target": "[a][b]"}, "target: a nested field"),
    ],
)
def test_bad_options(rig, options, message):
    rig.configure({}, {"type": "kv", **options})
    (mistake,) = rig.mistakes()
    assert message in mistake

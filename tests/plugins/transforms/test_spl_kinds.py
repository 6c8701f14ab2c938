"""`check` refuses what can never work, and nothing that can."""

import itertools

import pytest

import logferry
from logferry.api.language import BadProgram
from support.language import run, unchecked


@pytest.mark.parametrize(
    ("program", "message"),
    [
        ("where xxhash64(m) % 10 = 0", "this is bytes"),
        ("extend h = md5(m) | drop a = 1 | where abs(h) > 1", "this is bytes"),
        ("extend h = cast(md5(m) as bigint)", "this is bytes"),
        ("extend n = 'a' + 1", "the text 'a'"),
        ("where a != null", "IS NOT NULL"),
        ("where 'status' >= 500", "cannot be compared"),
        ("where sha1(m) = 'da39a3'", "to_hex"),
        ("where lower(level) in ('WARN', 'ERROR')", "lower case"),
        ("where to_hex(m) = 'ff'", "upper case"),
        ("where length(m)", "a condition is needed"),
        ("drop level = 'a' or 'b'", "a condition is needed"),
        ("drop password, token", "project-away"),
        ("extend a = substr(m, 0, 3)", "count from 1"),
        ("extend a = n % 0", "zero"),
        ("extend timestamp = 'soon'", "must stay a time"),
        (".let a = select format_time(t, '%d/%m') as timestamp; $a | where true", "must stay a time"),
        ("project m | fields - pass*", 'no field like "pass*"'),
        (".let safe = * | project-away password; *", "nothing uses $safe"),
    ],
)
def test_refused(program, message):
    with pytest.raises(BadProgram) as raised:
        run(program, [])
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "program",
    [
        "extend h = md5(m), h = length(h) | where h % 2 = 0",
        "extend h = md5(m) | parse-regexp m, '(?<h>.)' | where h + 1 = 2",
        ".let a = extend m = md5(m); $a | where false; where m + 1 = 2",
        "where lower(m) in ('a', '1') and m in (1, null) and substr(m, 1) + 1 = 2",
        "project m, n = 1 | fields - n*",
        "where to_utf8(m) = '1' and to_hex(xxhash64(m)) >= '0'",
        "extend timestamp = '2.1.2026' | project-rename day = timestamp",
    ],
)
def test_accepted(program):
    assert len(run(program, [{"m": "1"}])[""]) == 1


def test_an_operation_that_is_refused_is_always_null():
    operands = [
        "a",
        "1",
        "'1'",
        "'true'",
        "'x'",
        "true",
        "null",
        "to_utf8(a)",
        "length(a)",
        "trim(a)",
        "isnull(a)",
    ]
    samples, refused = [{"a": a} for a in (1, "1", "true", True, "x", b"1", [1])], 0
    for left, operator, right in itertools.product(operands, ["+", "=", "<"], operands):
        program = f"select {left} {operator} {right} as result"
        try:
            run(program, [])
        except BadProgram:
            refused += 1
            with unchecked():
                assert not any(run(program, samples)[""]), program
    assert refused > 100


def test_a_predicate_must_be_a_condition(rig):
    rig.configure({}, sink={"type": "null", "predicate": "length(message)"})
    assert "never true or false" in rig.mistakes()[0]


def test_a_plugins_function_may_give_anything(rig):
    def md5(text):
        return len(text)

    rig.logferry_functions = logferry.hookimpl(lambda: [md5])
    assert rig.transform([{"m": "ab"}], {"type": "spl", "program": "select md5(m) + 1 as n"}) == [{"n": 3}]


@pytest.mark.parametrize(
    ("condition", "reason"),
    [
        ("lower(a) in ('ERROR', 'x')", "lower case"),
        ("lower(a) like 'ERR%'", "lower case"),
        ("starts_with(upper(a), 'err')", "upper case"),
        ("regexp_extract(a, '(?J)(?<n>a)|(?<n>b)', 'n') = 'a'", "several groups are named n"),
    ],
)
def test_a_match_that_cannot_work_is_refused(condition, reason):
    with pytest.raises(BadProgram, match=reason):
        run(f"where {condition}", [])

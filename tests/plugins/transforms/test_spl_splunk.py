"""The `spl2` dialect gives Splunk's answers."""

import hashlib
import itertools
import sqlite3
import time
from contextlib import closing

import pytest

from logferry.api.language import BadProgram
from support.language import run, value


@pytest.mark.parametrize(
    ("expression", "a", "b", "expected"),
    [
        ("a / b", 6, 2, 3),
        ("a / b", "-7", 2, -3.5),
        ("a / b", 1, 0, None),
        ("a + b", "1", "2", 3),
        ("a + b", "x", "2", "x2"),
        ("a + b", "x", 2, None),
        ("tostring(a) + b", 1, "2", "12"),
        ("a > b", "10", "9", True),
        ("a > b", "10", "x", False),
        ("a.b + b", {"b": 1}, 2, 3),
        ("round(a, b)", 2.555, 2, 2.56),
        ("round(a, b)", 555, -1, 560),
        ('replace(a, "[0-9]", "$")', "a1b2", None, "a$b$"),
        ('replace(a, "(b)", "\\\\1\\\\1")', "ab", None, "abb"),
        ('cidrmatch("10.0.0.0/8", a)', "x", None, False),
        ("sha256(a)", "é", None, hashlib.sha256("é".encode()).hexdigest()),
        ("len(sha1(a)) + len(sha512(a))", "x", None, 168),
    ],
)
def test_answers(expression, a, b, expected):
    result = value(expression, "spl2", a=a, b=b)
    assert (result, type(result)) == (expected, type(expected))


def test_substr_is_sqlites():
    events = [{"s": "féry", "i": i, "n": n} for i, n in itertools.product(range(-6, 7), repeat=2)]
    found = run("select substr(s, i) as a, substr(s, i, n) as b", events, "spl2")[""]
    with closing(sqlite3.connect(":memory:")) as db:
        expected = [db.execute("select substr(:s, :i), substr(:s, :i, :n)", e).fetchone() for e in events]
    assert [(event["a"], event["b"]) for event in found] == expected


def test_now_is_in_seconds():
    now = value("now()", "spl2")
    assert isinstance(now, int)
    assert abs(now - time.time()) < 60


@pytest.mark.parametrize(
    ("expression", "advice"),
    [
        ("a . b", "join text with +"),
        ('a."-".b', "join text with +"),
        ('"x".b', "join text with +"),
        ("lower(a).b", "join text with +"),
        ("lower(a) + 1", "tonumber()"),
        ('replace(a, "(x)", "$1")', "\\1"),
        ("to_hex(md5(a))", "hex text"),
        ('strftime(a, "%F")', "format_time"),
        ('tostring(a, "hex")', "takes 1 argument"),
        ("if(a, 1)", "takes 3 arguments"),
    ],
)
def test_refused_with_advice(expression, advice):
    with pytest.raises(BadProgram) as raised:
        value(expression, "spl2")
    assert advice in str(raised.value)

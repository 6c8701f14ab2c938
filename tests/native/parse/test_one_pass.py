"""The one-pass matcher, against PCRE2."""

import random
import re

import pytest

from logferry_native.parse.one_pass.compiler import compile_one_pass
from support.one_pass import check_one_pass

CLASSES = re.split(
    " ", r'. \S \s \d \D \w \W \t \n a \. [^"] [^\]] [a-c] [^\s,] [\w.-] [\s\S] [^\s\S] [^^] [[] [\W1]'
)
COUNTS = ["", "+", "+", "*", "*", "?", "{2}", "{0}", "{1,3}", "{2,}", "{1,}", "{0,20}"]
LITERALS = [" ", " ", ",", '"', "a", "1", "]", "}", "é", "€", "\n", ", a literal of many bytes"]
ODDITIES = re.split(" ", r"| ^ $ \b \h \pL \x{e9} (?i) (?=a) (a)? \1 {,2} [é] é+ []a] [[:alpha:]] \Q (*UCP)")
PIECES = [
    *(char.encode() for char in 'aabc11 ,."]^[_-\t\n\r\v\0\x7fé€\x85\xa0\u2028😀'),
    *(b"\xff", b"\xc3", b"\x80", b"\xe2\x82", b"a" * 17, b"1" * 40),
]


def generated(r):
    """A pattern, and lines that have its literal text with random text for its classes."""
    pattern, lines, depth = r.choice(["^", ""]), [b""] * 24, 0
    for _ in range(r.randint(1, 6)):
        if r.random() < 0.5:
            pattern, depth = pattern + r.choice(["(", "(", "(?:", f"(?<g{len(pattern)}>"]), depth + 1
        if r.random() < 0.5:
            literal = r.choice(LITERALS)
            pattern, lines = pattern + literal, [line + literal.encode() for line in lines]
        else:
            count = r.choice(COUNTS)
            pattern += r.choice(CLASSES) + count + (r.choice(["", "", "", "?", "+"]) if count else "")
            lines = [line + b"".join(r.choices(PIECES, k=r.randint(0, 3))) for line in lines]
        if depth and r.random() < 0.6:
            pattern, depth = pattern + ")", depth - 1
        if r.random() < 0.03:
            pattern += r.choice(ODDITIES)
    ends = [b"", b"", b"", b"\n", b" a"]
    return pattern + ")" * depth + r.choice(["$", ""]), [line + r.choice(ends) for line in lines]


def test_generated_patterns_give_the_results_of_pcre2():
    r = random.Random(1)
    assert sum(check_one_pass(*generated(r)) for _ in range(2000)) > 5000


@pytest.mark.parametrize(
    ("pattern", "line"),
    [
        (r'^(\S+) \[([^\]]+)\] "(\S+) (\S+)" (\d{3}) "([^"]*)"$', 'h [1/Mar 0] "GET /é" 200 ""'),
        (r"(?P<level>\w+): (?<text>.*?) in (.*)", "warn: 遅い in in a.py"),
        (r"^\[(.*)\] (a(b)c)", "[a] [b] abc and more"),
    ],
)
def test_usual_patterns_need_no_pcre2(pattern, line):
    assert check_one_pass(pattern, [line] * 50) == 50


def test_lines_that_need_backtracking_still_match():
    assert check_one_pass(r"(.*) (.*) (\d+)$", ["a b c 1"] * 100) == 0


@pytest.mark.parametrize("pattern", ["a|b", "(a)?", "(?i)a", r"\bx", "(.*?)$", "a$b", "[é]", "é+", r"(a)\1"])
def test_other_patterns_are_left_to_pcre2(pattern):
    assert compile_one_pass(pattern) is None

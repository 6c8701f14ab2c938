"""Runs programs without an agent, and generates them with their meaning in plain Python."""

import collections
import contextlib
import logging
import math
import operator
import re
from typing import NamedTuple
from unittest import mock

from hypothesis import strategies as st

from logferry import Batch, Schema
from logferry.spl import kinds
from logferry.spl.programs import compile_program
from support.strategies import measured


class FakeContext:
    """A fake `Context` that records counts and dead letters."""

    log = logging.getLogger("test")

    def __init__(self):
        self.counts, self.letters = collections.Counter(), []

    def count(self, what, number=1):
        self.counts[what] += number

    def dead_letter(self, events, reason):
        self.letters += [(reason, event) for event in events]


def run(program, events, dialect="sql", witness=None):
    """The events at each port."""
    batch = events if isinstance(events, Batch) else Batch(events)
    outputs = compile_program(program, dialect, Schema(), {}).run(batch, witness or FakeContext())
    return {port: list(measured(events)) for port, events in outputs.items()}


@contextlib.contextmanager
def unchecked():
    """Compile even the operations that can never work, to see what they give."""
    with mock.patch.multiple(kinds, check_call=mock.DEFAULT, check_conversion=mock.DEFAULT):
        yield


def value(expression, dialect="sql", **event):
    ((result,),) = run(f"select {expression} as result", [event], dialect).values()
    return result.get("result")


class Code(NamedTuple):
    text: str
    meaning: object

    def __repr__(self):
        return self.text


def number(x):
    if isinstance(x, str) and re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", x):
        x = int(x) if re.fullmatch("[-+]?[0-9]+", x) and -(2**63) <= int(x) < 2**63 else float(x)
    return x if type(x) in (int, float) and math.isfinite(x) else None


def truth(x):
    return (
        {"true": True, "false": False}.get(x.lower())
        if isinstance(x, str)
        else x
        if isinstance(x, bool)
        else None
    )


def text(x):
    if isinstance(x, float):
        shortest = next(s for s in (f"{x:.{digits}g}" for digits in (15, 16, 17)) if float(s) == x)
        return shortest + ("" if re.search("[.e]", shortest) else ".0")
    return str(x).lower() if isinstance(x, bool) else None if x is None else str(x)


def strict(function, *converters):
    def meaning(*values):
        converted = [convert(x) for convert, x in zip(converters, values, strict=True)]
        return None if any(x is None for x in converted) else function(*converted)

    return meaning


def comparing(relation):
    def meaning(a, b):
        if isinstance(a, str) and isinstance(b, str):
            return relation(a.encode(), b.encode())
        if all(re.fullmatch("[1-9][0-9]{18,}", str(x)) for x in (a, b)):  # long ids keep all their digits
            return relation(int(a), int(b))
        convert = truth if bool in (type(a), type(b)) else number
        a, b = convert(a), convert(b)
        return (
            None
            if a is None or b is None
            else relation(*((a, b) if type(a) is type(b) else (float(a), float(b))))
        )

    return meaning


def arithmetic(on_integers, on_reals=None):
    def meaning(a, b):
        try:
            if type(a) is type(b) is int:
                return result if -(2**63) <= (result := on_integers(a, b)) < 2**63 else None
            return number((on_reals or on_integers)(float(a), float(b)))
        except (ZeroDivisionError, ValueError):
            return None

    return strict(meaning, number, number)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def logic(settles):
    def meaning(*values):
        truths = list(map(truth, values))
        return settles if settles in truths else None if None in truths else not settles

    return meaning


def like(subject, pattern):
    return bool(
        re.fullmatch(
            "".join({"%": ".*", "_": "."}.get(c) or re.escape(c) for c in pattern), subject, re.DOTALL
        )
    )


def as_bigint(x):
    if isinstance(x, float):
        whole = int(math.copysign(math.floor(abs(x)) + (abs(x) % 1 >= 0.5), x))
        return whole if abs(whole) < 2**63 else None
    return int(x) if isinstance(x, bool) else number(x) if type(number(x)) is int else None


def substr(subject, start):
    return subject[start - 1 :] if start > 0 else subject[start:] if -len(subject) <= start < 0 else ""


def whole(x):
    x = number(x)
    return int(x) if x is not None and x == int(x) and (type(x) is int or abs(x) < 2**63) else None


AND, OR, EQUAL = logic(False), logic(True), comparing(operator.eq)
FORMS = {
    "({} + {})": arithmetic(operator.add),
    "({} - {})": arithmetic(operator.sub),
    "({} * {})": arithmetic(operator.mul),
    "({} / {})": arithmetic(quotient, operator.truediv),
    "({} % {})": arithmetic(lambda a, b: a - b * quotient(a, b), math.fmod),
    "({} = {})": EQUAL,
    "({} <> {})": comparing(operator.ne),
    "({} < {})": comparing(operator.lt),
    "({} >= {})": comparing(operator.ge),
    "({} and {})": AND,
    "({} or {})": OR,
    "(not {})": strict(operator.not_, truth),
    "({} in ({}, {}))": lambda x, a, b: OR(EQUAL(x, a), EQUAL(x, b)),
    "({} between {} and {})": lambda x, a, b: AND(comparing(operator.ge)(x, a), comparing(operator.le)(x, b)),
    "({} like {})": strict(like, text, text),
    "(coalesce({}) is null)": lambda x: x is None,
    "case when {} then {} else {} end": lambda condition, a, b: a if truth(condition) else b,
    "case {} when {} then {} end": lambda x, a, b: b if EQUAL(x, a) else None,
    "coalesce({}, {})": lambda a, b: b if a is None else a,
    "nullif({}, {})": lambda a, b: None if EQUAL(a, b) else a,
    "cast({} as bigint)": as_bigint,
    "try_cast({} as varchar)": text,
    "({} || {})": strict(operator.add, text, text),
    "length({})": strict(len, text),
    "upper({})": strict(str.upper, text),
    "trim({})": strict(lambda x: x.strip(" \t\n\v\f\r"), text),
    "rtrim({}, {})": strict(str.rstrip, text, text),
    "substr({}, {})": strict(substr, text, whole),
    "strpos({}, {})": strict(lambda x, part: x.find(part) + 1, text, text),
    "ends_with({}, {})": strict(str.endswith, text, text),
    "replace({}, {}, {})": strict(lambda x, old, new: x.replace(old, new) if old else x, text, text, text),
    "split_part({}, {}, 2)": strict(lambda x, by: [*x.split(by), None][1] if by else None, text, text),
    "regexp_replace({}, '(a*)é?', '<$1>')": strict(lambda x: re.sub("(a*)é?", r"<\1>", x), text),
    "regexp_extract({}, '[0-9]+')": strict(lambda x: (re.search("[0-9]+", x) or [None])[0], text),
    "to_hex(to_utf8({}))": strict(lambda x: x.encode().hex().upper(), text),
}
NAMES = st.sampled_from("abc")
SCALARS = st.one_of(
    st.sampled_from([None, True, False, 0, 1, -1, 2, 7, 2**63 - 1, -(2**63), 0.5, -2.5, 1e300, 3.0]),
    st.sampled_from(
        ["", "1", "007", "-2", "+3", "1.5", ".5", "1e2", "1e999", "true", "FALSE", "9223372036854775808"]
    ),
    st.text("a1é%_ '", max_size=5),
    st.text("aé", min_size=15, max_size=70),
)
EVENTS = st.lists(st.dictionaries(NAMES, SCALARS), max_size=5)


def _constant(x):
    written = "null" if x is None else "'" + x.replace("'", "''") + "'" if isinstance(x, str) else text(x)
    return Code(written, lambda event: x)


def _applied(form, operands):
    operands = operands[: form.count("{}")]
    return Code(
        form.format(*operands), lambda event: FORMS[form](*(code.meaning(event) for code in operands))
    )


def _applications(operands):
    return st.builds(_applied, st.sampled_from(sorted(FORMS)), st.tuples(operands, operands, operands))


LEAVES = NAMES.map(lambda name: Code(name, lambda event: event.get(name))) | SCALARS.map(_constant)
EXPRESSIONS = _applications(LEAVES | _applications(LEAVES | _applications(LEAVES)))


def _with(event, name, new):
    return {key: old for key, old in event.items() if key != name} | ({} if new is None else {name: new})


COMMANDS = st.one_of(
    EXPRESSIONS.map(
        lambda code: Code(f"where {code}", lambda event: [event] if truth(code.meaning(event)) else [])
    ),
    st.builds(
        lambda name, code: Code(f"extend {name} = {code}", lambda e: [_with(e, name, code.meaning(e))]),
        NAMES,
        EXPRESSIONS,
    ),
    NAMES.map(lambda name: Code(f"project-away -wildcard {name}*", lambda event: [_with(event, name, None)])),
    st.just(
        Code(
            "project a = b, b = a, c",
            lambda e: [{new: e[old] for new, old in ("ab", "ba", "cc") if old in e}],
        )
    ),
    st.just(
        Code(
            "project-rename a = b, b = a",
            lambda e: [{{"a": "b", "b": "a"}.get(k, k): v for k, v in e.items()}],
        )
    ),
)

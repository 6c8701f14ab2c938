"""The `spl2` dialect: where Splunk gives a name or an operator another meaning than SQL does."""

import functools
import re
from collections.abc import Sequence

from logferry.spl import kinds
from logferry.spl.functions import ALIASES, BUILT_IN, NOT, Arguments, BadArgument, Definition, group_number
from logferry.spl.kinds import Kind
from logferry.spl.syntax import Apply
from logferry_native.spl.functions import splunk as native
from logferry_native.spl.functions.lists import ANY_EQUAL
from logferry_native.spl.functions.match import RegexReplace
from logferry_native.spl.functions.number import FUNCTIONS as NUMBER_FUNCTIONS
from logferry_native.spl.functions.text import FUNCTIONS as TEXT_FUNCTIONS
from logferry_native.spl.functions.time import FUNCTIONS as TIME_FUNCTIONS
from logferry_native.spl.nodes import Case, Coalesce, Compare, ExprNode, IsNull, Literal, Logic, PythonCall
from logferry_native.values.regex import Regex

_HASHES = ("md5", "sha1", "sha256", "sha512")
COUNTERPARTS = {
    "strftime": "format_time(time, format)",
    "strptime": "parse_time(text, format), which gives RFC 3339 text",
    "relative_time": "date_trunc(unit, time)",
    "urldecode": "url_decode(text)",
    "spath": 'json_extract(text, "$.path")',
    "in": "value IN (a, b)",
}
"""What to write in place of Splunk's functions that are missing here."""


def _joins(operands: Sequence[Kind]) -> bool:
    return any(kind.type == "text" for kind in operands)


def result_of(call: Apply, arguments: Sequence[Kind]) -> Kind:
    if call.function in _HASHES:
        return Kind("text", case="lower")
    if call.function == "+" and kinds.NUMBER.type not in (kind.type for kind in arguments):
        return kinds.TEXT if _joins(arguments) else kinds.ANYTHING
    return {"now": kinds.NUMBER, "match": kinds.BOOLEAN}.get(call.function) or kinds.of_result(
        call, arguments
    )


def _plus(x: Arguments) -> ExprNode:
    if any(kind.type == "a number" for kind in x.kinds):
        if _joins(x.kinds):
            raise ValueError("+ takes two numbers or two texts; convert one with tonumber() or tostring()")
        return BUILT_IN["+"].make(x)
    return TEXT_FUNCTIONS["concat"](*x) if _joins(x.kinds) else native.PLUS(*x)


def _order(operator: str, x: Arguments) -> ExprNode:
    """Splunk takes a field that spells a number for a number, so that 10 is more than 9."""
    as_given = BUILT_IN[operator].make(x)
    if any(kind != kinds.ANYTHING for kind in x.kinds):
        return as_given
    left, right = map(NUMBER_FUNCTIONS["tonumber"], x)
    return Coalesce([Compare(operator, left, [right]), as_given])


def _equals(x: Arguments) -> ExprNode:
    """A multivalue field equals each of its values."""
    if kinds.ANYTHING not in x.kinds or any(kind.is_time for kind in x.kinds):
        return BUILT_IN["="].make(x)
    return Logic([ANY_EQUAL(x[0], other) for other in x[1:]], is_or=True)


def _member(x: Arguments) -> ExprNode:
    if x.kinds[0].type in ("text", "a number"):
        raise ValueError(f"{x.kinds[0]} has no members; join text with +, or read JSON with json_extract()")
    return BUILT_IN["[]"].make(x)


def _replace(x: Arguments) -> ExprNode:
    regex = x.literal(1, Regex)

    def parts_of(replacement: str) -> list[str | int]:
        if found := re.search(r"(?<!\\)\$(\d)", replacement):
            raise ValueError(rf"write a group as \{found[1]}, or a dollar sign as \$")
        tokens = re.findall(r"\\(\d)|\\([$\\])|(.[^\\]*)", replacement, re.DOTALL)
        return [group_number(regex, digit) if digit else sign or text for digit, sign, text in tokens]

    return RegexReplace(x[0], regex, x.literal(2, parts_of))


def _hash(name: str, x: Arguments) -> ExprNode:
    import hashlib  # loads OpenSSL, which takes 3 MB

    return PythonCall(name, lambda data: hashlib.new(name, data, usedforsecurity=False).hexdigest(), x, "y")


def _encode(name: str, x: Arguments) -> ExprNode:
    if isinstance(tree := x.trees[0], Apply) and tree.function in _HASHES:
        raise BadArgument(
            f"{tree.function}() gives hex text in spl2; from_hex() of it gives the bytes", tree.at
        )
    return BUILT_IN[name].make(x)


def _trim(name: str, x: Arguments) -> ExprNode:
    return TEXT_FUNCTIONS[name](x[0], x[1] if x[1:] else Literal(" \t"))


def _split(text: str, separator: str) -> list[str]:
    return text.split(separator) if separator else list(text)


def _now(x: Arguments) -> ExprNode:
    return NUMBER_FUNCTIONS["floor"](native.DIVIDE(TIME_FUNCTIONS["time"](), Literal(1000)))


def _cidrmatch(x: Arguments) -> ExprNode:
    return Coalesce([BUILT_IN["cidr_match"].make(x), Case([IsNull(x[1]), Literal(None), Literal(False)])])


def _plain_number(name: str, x: Arguments) -> ExprNode:
    return native.PLAIN_NUMBER(BUILT_IN[name].make(x))


_DIFFERENT = {
    "+": Definition(2, 2, _plus),
    "/": Definition(2, 2, lambda x: native.DIVIDE(*x)),
    "=": BUILT_IN["="]._replace(make=_equals),
    "!=": Definition(2, 2, lambda x: NOT(_equals(x))),
    "[]": Definition(2, 2, _member),
    **{sign: Definition(2, 2, functools.partial(_order, sign)) for sign in ("<", "<=", ">", ">=")},
    **{name: Definition(1, 1, functools.partial(_hash, name)) for name in _HASHES},
    **{name: Definition(1, 1, functools.partial(_encode, name)) for name in ("to_hex", "to_base64")},
    **{name: Definition(1, 2, functools.partial(_trim, name)) for name in ("trim", "ltrim", "rtrim")},
    **{
        name: BUILT_IN[name]._replace(make=functools.partial(_plain_number, name))
        for name in ("power", "sqrt")
    },
    "if": Definition(3, 3, Case),
    "replace": Definition(3, 3, _replace),
    "substr": Definition(2, 3, lambda x: native.SUBSTR(*x)),
    "split": Definition(2, 2, lambda x: PythonCall("split", _split, x, "t")),
    "tostring": Definition(1, 1, lambda x: Coalesce([native.TOSTRING(*x), Literal("Null")])),
    "now": Definition(0, 0, _now),
    "cidrmatch": Definition(2, 2, _cidrmatch),
    "match": BUILT_IN["regexp_like"],
    "null": Definition(0, 0, lambda x: Literal(None)),
    "true": Definition(0, 0, lambda x: Literal(True)),
    "false": Definition(0, 0, lambda x: Literal(False)),
}
DEFINITIONS = (
    BUILT_IN | {alias: _DIFFERENT[name] for alias, name in ALIASES.items() if name in _DIFFERENT} | _DIFFERENT
)

"""Every operator and function: how many arguments it takes, and the nodes that it becomes."""

import functools
import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import timezone, tzinfo
from typing import Any, NamedTuple, TypeVar

from logferry.api.language import Dialect
from logferry.messages.phrases import counted, suggest
from logferry.spl import python_functions, time_formats
from logferry.spl.event_time import TIMESTAMP, UNREADABLE_TIME
from logferry.spl.kinds import Kind
from logferry.spl.syntax import Constant, Name, Tree
from logferry_native.parse.kv.pattern import separators_of
from logferry_native.parse.kv.separators import Separator
from logferry_native.parse.kv.tokenizer import Tokenizer
from logferry_native.spl.functions import json as json_functions
from logferry_native.spl.functions import lists as list_functions
from logferry_native.spl.functions import maps as map_functions
from logferry_native.spl.functions import match as match_functions
from logferry_native.spl.functions import number as number_functions
from logferry_native.spl.functions import text as text_functions
from logferry_native.spl.functions import time as time_functions
from logferry_native.spl.functions.json import MEMBER, SCALAR
from logferry_native.spl.functions.match import HasPairs, RegexExtract, RegexLike, RegexReplace
from logferry_native.spl.functions.text import ChangeCase
from logferry_native.spl.functions.time import AS_TIMESTAMP, TIME_ORDER, CastTime, FormatTime, ParseTime
from logferry_native.spl.nodes import (
    Case,
    Coalesce,
    Compare,
    EventId,
    ExprNode,
    FieldValue,
    Function,
    IsNull,
    Literal,
    Logic,
    PythonCall,
)
from logferry_native.values.regex import Regex
from logferry_native.values.zones import zone_named

T = TypeVar("T")
ANY_NUMBER = 10**6
NOT = number_functions.OPERATORS["not"]
_NATIVE = {
    **number_functions.FUNCTIONS,
    **text_functions.FUNCTIONS,
    **match_functions.FUNCTIONS,
    **json_functions.FUNCTIONS,
    **time_functions.FUNCTIONS,
    **map_functions.FUNCTIONS,
    **list_functions.FUNCTIONS,
}
_TYPES: dict[str, Callable[[ExprNode], ExprNode]] = {
    **dict.fromkeys(["varchar", "string", "text"], number_functions.CASTS["varchar"]),
    **dict.fromkeys(["bigint", "integer", "int", "long"], number_functions.CASTS["bigint"]),
    **dict.fromkeys(["double", "float", "real"], number_functions.CASTS["double"]),
    **dict.fromkeys(["boolean", "bool"], number_functions.CASTS["boolean"]),
    **dict.fromkeys(["varbinary", "bytes"], _NATIVE["to_utf8"]),
    "json": _NATIVE["json_parse"],
    "timestamp": CastTime,
}
_URL = r"^(?:([A-Za-z][A-Za-z0-9+.-]*):)?(?://(?:[^/?#]*@)?(\[[^\]/]*\]|[^/?#:]*)(?::(\d*))?)?([^?#]*)(?:\?([^#]*))?(?:#(.*))?"
_URL_PARTS = ("protocol", "host", "port", "path", "query", "fragment")
_PATH_PART = re.compile(r"""\.([^.\[\]*]+)|\[(-?\d{1,18})\]|\["([^"]*)"\]|\['([^']*)'\]""")


class BadArgument(ValueError):
    def __init__(self, message: str, at: int) -> None:
        super().__init__(message)
        self.at = at


class Arguments(list[ExprNode]):
    def __init__(
        self, nodes: Sequence[ExprNode], trees: Sequence[Tree], kinds: Sequence[Kind], dialect: Dialect
    ) -> None:
        super().__init__(nodes)
        self.trees, self.kinds, self.dialect = trees, kinds, dialect

    def literal(self, index: int, read: Callable[[str], T]) -> T:
        """Parse, with `read`, an argument that must be a constant, such as a regex."""
        tree = self.trees[index]
        if not isinstance(tree, Constant) or not isinstance(tree.value, str):
            quotes = "double" if self.dialect == "spl2" else "single"
            raise BadArgument(f"this must be written out, as a number or in {quotes} quotes", tree.at)
        try:
            return read(tree.value)
        except ValueError as error:
            raise BadArgument(str(error), tree.at) from None

    def optional(self, index: int, read: Callable[[str], T], default: T) -> T:
        return self.literal(index, read) if index < len(self) else default


class Definition(NamedTuple):
    min_arguments: int
    max_arguments: int
    make: Callable[[Arguments], ExprNode]

    def describe_count(self) -> str:
        if self.min_arguments == self.max_arguments:
            return counted(self.min_arguments, "argument")
        if self.max_arguments == ANY_NUMBER:
            return f"at least {self.min_arguments} arguments"
        return f"{self.min_arguments} to {self.max_arguments} arguments"


def follow_path(node: ExprNode, path: str) -> ExprNode:
    """Return a node that looks up a JSON path, such as $.a[0], in the value of `node`."""
    if not path.startswith("$") or _PATH_PART.sub("", path[1:]):
        raise ValueError(f'cannot read the path "{path}"; write it like $.name[0]["other name"]')
    parts = _PATH_PART.findall(path)
    for name, index, double, single in parts:
        node = MEMBER(node, Literal(int(index) if index else name or double or single))
    return node if parts else _NATIVE["json_parse"](node)


def tokenizer_for(pattern: str | None) -> Tokenizer:
    separators = (Separator(), Separator(chars="=")) if pattern is None else separators_of(pattern)
    return Tokenizer("logfmt", *separators)


def _native(function: Function) -> Definition:
    return Definition(function.least, function.most, lambda x: function(*x))


def _python(name: str, function: Callable[..., Any], takes: str = "a") -> Definition:
    parameters = inspect.signature(function).parameters.values()
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    maximum = ANY_NUMBER if any(p.kind is p.VAR_POSITIONAL for p in parameters) else len(positional)
    minimum = sum(p.default is p.empty for p in positional)
    return Definition(minimum, maximum, lambda x: PythonCall(name, function, x, takes))


def _hash(name: str, x: Arguments) -> ExprNode:
    from logferry.spl.hashes import hash_node  # loads OpenSSL, which takes 3 MB

    return hash_node(name, x)


def _is_null(x: Arguments) -> ExprNode:
    tree = x.trees[0]
    if isinstance(tree, Constant) and isinstance(tree.value, str) and not tree.is_number:
        fix = "put a field's name in single quotes"
        if x.dialect == "sql":
            fix = "put a field's name in double quotes, or set dialect = \"spl2\" for Splunk's quoting"
        raise BadArgument(f"this is text, which is never null; {fix}", tree.at)
    return IsNull(x[0])


def _type_named(name: str) -> Callable[[ExprNode], ExprNode]:
    if name not in _TYPES:
        raise ValueError(f'no type "{name}"; {suggest(name, _TYPES)}')
    return _TYPES[name]


def _case_of(x: Arguments) -> ExprNode:
    whens = range(1, len(x) - 1, 2)
    return Case(_compare("=", x, [index]) if index in whens else x[index] for index in range(1, len(x)))


def _like(x: Arguments) -> ExprNode:
    if len(x.optional(2, str.encode, b"\\")) != 1:
        raise BadArgument("an escape is one ASCII character", x.trees[2].at)
    return _NATIVE["like"](*x)


def group_number(regex: Regex, written: str) -> int:
    numbers = [int(written)] if written.isdecimal() else regex.group_numbers.get(written)
    if numbers is None or numbers[0] > regex.groups:
        raise ValueError(f"the pattern has no group {written}")
    if len(numbers) > 1:
        raise ValueError(f"several groups are named {written}; make them one with (?|...|...)")
    return numbers[0]


def _regexp_extract(x: Arguments) -> ExprNode:
    regex = x.literal(1, Regex)
    return RegexExtract(x[0], regex, x.optional(2, functools.partial(group_number, regex), 0))


def _regexp_replace(x: Arguments) -> ExprNode:
    regex = x.literal(1, Regex)

    def parts_of(replacement: str) -> list[str | int]:
        tokens = re.findall(r"[$\\](\d)|\$\{(\w+)\}|\\([$\\])|(.[^$\\]*)", replacement, re.DOTALL)
        return [
            group_number(regex, digit or name) if digit or name else sign or text
            for digit, name, sign, text in tokens
        ]

    return RegexReplace(x[0], regex, x.optional(2, parts_of, []))


def _url_part(part: str, x: Arguments) -> ExprNode:
    found = RegexExtract(x[0], Regex(_URL), 1 + _URL_PARTS.index(part))
    return _TYPES["bigint"](found) if part == "port" else found


def _url_parameter(x: Arguments) -> ExprNode:
    regex = Regex(rf"^[^?#]*\?(?:[^#]*?&)??{x.literal(1, re.escape)}(?:=|(?=[&#]|$))([^&#]*)")
    return _NATIVE["url_decode"](RegexExtract(x[0], regex, 1))


def _cidr_match(x: Arguments) -> ExprNode:
    if isinstance(x.trees[0], Constant):
        x.literal(0, python_functions.network)
    elif isinstance(second := x.trees[1], Constant) and "/" in str(second.value):
        raise BadArgument("the network comes first, and the address second", second.at)
    return _NATIVE["cidr_match"](*x)


def _parse_time(translate: Callable[[str], str], x: Arguments) -> ExprNode:
    format = x.literal(1, lambda written: time_formats.for_parsing(translate(written)))
    text, tree = x[0], x.trees[0]
    if isinstance(tree, Name) and tree.parts == (TIMESTAMP,):
        # A parser that could not read the log's `timestamp` has kept its text here.
        text = Coalesce([FieldValue(UNREADABLE_TIME), text])
    return ParseTime(text, format, x.optional(2, zone_named, None))


def _format_time(translate: Callable[[str], str], x: Arguments) -> ExprNode:
    utc: tzinfo | None = timezone.utc
    format = x.literal(1, lambda written: time_formats.for_writing(translate(written)))
    return FormatTime(x[0], format, x.optional(2, zone_named, utc))


def _date_trunc(x: Arguments) -> ExprNode:
    return AS_TIMESTAMP(FormatTime(x[1], x.literal(0, time_formats.truncating_to), timezone.utc))


def _compare(operator: str, x: Arguments, others: Sequence[int] = ()) -> ExprNode:
    """Compare the first argument with those at these indexes, or with all the rest."""
    nodes = [x[index] for index in others] or x[1:]
    if not any(x.kinds[index].is_time for index in (0, *(others or range(len(x))))):
        return Compare(operator, x[0], nodes)
    return Logic([Compare(operator, TIME_ORDER(x[0], node), [Literal(0)]) for node in nodes], is_or=True)


BUILT_IN = {
    **{name: _python(name, function, takes) for name, (function, takes) in python_functions.ALL.items()},
    **{
        name: Definition(1, 1, functools.partial(_hash, name))
        for name in ("md5", "sha1", "sha256", "sha512", "xxhash64")
    },
    "event_id": Definition(0, 0, lambda x: EventId()),
    **{name: _native(function) for name, function in _NATIVE.items()},
    **{sign: _native(number_functions.OPERATORS[sign]) for sign in "+-*/%"},
    **{
        sign: Definition(2, ANY_NUMBER, functools.partial(_compare, sign))
        for sign in ("=", "!=", "<", "<=", ">", ">=")
    },
    **{f"url_extract_{part}": Definition(1, 1, functools.partial(_url_part, part)) for part in _URL_PARTS},
    "[]": _native(MEMBER),
    " not": _native(NOT),
    " and": Definition(2, ANY_NUMBER, lambda x: Logic(x, is_or=False)),
    " or": Definition(2, ANY_NUMBER, lambda x: Logic(x, is_or=True)),
    " between": Definition(
        3, 3, lambda x: Logic([_compare(">=", x, [1]), _compare("<=", x, [2])], is_or=False)
    ),
    " case": Definition(2, ANY_NUMBER, Case),
    " case of": Definition(3, ANY_NUMBER, _case_of),
    " cast": Definition(2, 2, lambda x: x.literal(1, _type_named)(x[0])),
    "if": Definition(2, 3, Case),
    "coalesce": Definition(1, ANY_NUMBER, Coalesce),
    "nullif": Definition(2, 2, lambda x: Case([_compare("=", x), Literal(None), x[0]])),
    "isnull": Definition(1, 1, _is_null),
    "isnotnull": Definition(1, 1, lambda x: NOT(_is_null(x))),
    "tostring": _native(number_functions.CASTS["varchar"]),
    "like": Definition(2, 3, _like),
    "lower": Definition(1, 1, lambda x: ChangeCase(x[0], "lowercase")),
    "upper": Definition(1, 1, lambda x: ChangeCase(x[0], "uppercase")),
    "regexp_like": Definition(2, 2, lambda x: RegexLike(x[0], x.literal(1, Regex))),
    "regexp_extract": Definition(2, 3, _regexp_extract),
    "regexp_replace": Definition(2, 3, _regexp_replace),
    "is_kv": Definition(1, 2, lambda x: HasPairs(x[0], x.optional(1, tokenizer_for, tokenizer_for(None)))),
    "json_extract": Definition(2, 2, lambda x: x.literal(1, functools.partial(follow_path, x[0]))),
    "json_extract_scalar": Definition(
        2, 2, lambda x: SCALAR(x.literal(1, functools.partial(follow_path, x[0])))
    ),
    "url_extract_parameter": Definition(2, 2, _url_parameter),
    "cidr_match": Definition(2, 2, _cidr_match),
    "parse_time": Definition(2, 3, functools.partial(_parse_time, str)),
    "format_time": Definition(2, 3, functools.partial(_format_time, str)),
    "date_parse": Definition(2, 3, functools.partial(_parse_time, time_formats.from_mysql)),
    "date_format": Definition(2, 3, functools.partial(_format_time, time_formats.from_mysql)),
    "date_trunc": Definition(2, 2, _date_trunc),
    "now": Definition(0, 0, lambda x: AS_TIMESTAMP(_NATIVE["time"]())),
}
ALIASES = {
    "len": "length",
    "substring": "substr",
    "pow": "power",
    "ceiling": "ceil",
    "cidrmatch": "cidr_match",
    "base64": "to_base64",
}
BUILT_IN |= {alias: BUILT_IN[name] for alias, name in ALIASES.items()}


def with_plugins(
    built_in: dict[str, Definition], plugin_functions: Mapping[str, Callable[..., Any]]
) -> dict[str, Definition]:
    """All functions by name. A plugin's overrides a built-in, so that adding a built-in breaks no program."""
    return built_in | {name: _python(name, function) for name, function in plugin_functions.items()}

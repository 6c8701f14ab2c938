"""What is known of a value before any event is seen, and the operations that this shows can never work.

Only certainties count. A field's value may be anything, and text may spell a number or a boolean.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from logferry.spl.syntax import Apply, Constant

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?", re.ASCII)
_COMPARISONS = ("=", "!=", "<", "<=", ">", ">=", " between")


class Kind(NamedTuple):
    type: Literal["anything", "null", "a boolean", "a number", "text", "bytes"]
    constant: str | None = None
    """The text or the number, if the program spells it out."""
    case: Literal["lower", "upper"] | None = None
    size: int | None = None
    """Of a hash, in bytes."""
    is_time: bool = False

    def __str__(self) -> str:
        return (
            f"the text {self.constant!r}" if self.type == "text" and self.constant is not None else self.type
        )

    @property
    def may_be_number(self) -> bool:
        if self.type == "text":
            return self.constant is None or bool(_NUMBER.fullmatch(self.constant))
        return self.type in ("anything", "a number")

    @property
    def may_be_boolean(self) -> bool:
        if self.type == "text":
            return self.constant is None or self.constant.lower() in ("true", "false")
        return self.type in ("anything", "a boolean")


ANYTHING, BOOLEAN, NUMBER = Kind("anything"), Kind("a boolean"), Kind("a number")
TEXT, BYTES, TIME = Kind("text"), Kind("bytes"), Kind("text", is_time=True)
HASH_SIZES = {"md5": 16, "sha1": 20, "sha256": 32, "sha512": 64, "xxhash64": 8}


def _all(kind: Kind, names: str) -> dict[str, Kind]:
    return dict.fromkeys(names.split(), kind)


RESULTS = {
    **dict.fromkeys([*_COMPARISONS, " not", " and", " or"], BOOLEAN),
    **_all(BOOLEAN, "isnull isnotnull like regexp_like contains starts_with ends_with is_kv is_ip"),
    **_all(BOOLEAN, "is_private_ip cidr_match cidrmatch json_array_contains"),
    **_all(NUMBER, "cardinality array_position mvcount"),
    **_all(NUMBER, "+ - * / % abs ceil ceiling floor mod pow power round sqrt tonumber len length strpos"),
    **_all(NUMBER, "codepoint time to_millis to_unixtime ip_version json_array_length url_extract_port"),
    **_all(TEXT, "concat substr substring trim ltrim rtrim replace split_part lpad rpad tostring from_utf8"),
    **_all(TEXT, "regexp_extract regexp_replace to_base64 base64 url_encode url_decode json_format"),
    **_all(TEXT, "array_join mvjoin"),
    **_all(TEXT, "format_time date_format event_id"),
    **_all(TIME, "parse_time date_parse date_trunc from_unixtime now"),
    **_all(BYTES, "to_utf8 to_bytes from_hex from_base64"),
    **_all(Kind("text", case="upper"), "upper to_hex"),
    "lower": Kind("text", case="lower"),
    **{name: Kind("bytes", size=size) for name, size in HASH_SIZES.items()},
}
_CASTS = {
    **_all(TEXT, "varchar string text"),
    "timestamp": TIME,
    **_all(NUMBER, "bigint integer int long double float real"),
    **_all(BOOLEAN, "boolean bool"),
    **_all(BYTES, "varbinary bytes"),
}


def of_constant(constant: Constant) -> Kind:
    if isinstance(constant.value, str):
        return Kind("a number" if constant.is_number else "text", constant.value)
    return Kind("null") if constant.value is None else BOOLEAN


def of_result(call: Apply, arguments: Sequence[Kind]) -> Kind:
    if call.function == " cast":
        return _CASTS.get(arguments[1].constant or "", ANYTHING)
    return RESULTS.get(call.function, ANYTHING)


def check_conversion(kind: Kind, letter: str) -> None:
    """Raise ValueError if no value of this kind converts to the type of this letter: see nodes.Call."""
    if letter in "ni" and kind.is_time:
        raise ValueError(
            "a number is needed here, and a time is text; get its seconds with to_unixtime(), "
            "as in to_unixtime(timestamp) > to_unixtime(now()) - 3600"
        )
    if letter in "ni" and not kind.may_be_number:
        advice = ""
        if kind.type == "bytes":
            advice = "; to sample by a hash, compare its hex digits, as in to_hex(xxhash64(id)) < '1A'"
        raise ValueError(f"a number is needed here, and this is {kind}{advice}")
    if letter == "b" and not kind.may_be_boolean:
        raise ValueError(f"a condition is needed here, and this is {kind}; compare it with something")


def check_call(call: Apply, arguments: Sequence[Kind]) -> None:
    """Raise ValueError if the call can never do what it says."""
    name = call.function
    if name in _COMPARISONS:
        subject, *others = arguments
        reasons = [_why_incomparable(name, subject, other) for other in others]
        if any(reasons) if name == " between" else all(reasons):  # IN needs only one that can match
            raise ValueError(next(filter(None, reasons)))
    if name in ("=", "!=", "like", "starts_with", "ends_with", "contains"):
        _check_case(name, arguments)
    for condition in _conditions(name, arguments):
        check_conversion(condition, "b")
    if name == " cast" and arguments[0].type == "bytes" and of_result(call, arguments) in (NUMBER, BOOLEAN):
        check_conversion(arguments[0], "n")
    if name in ("/", "%", "mod") and _is_zero(arguments[1]):
        raise ValueError("dividing by zero is always null")
    if name in ("substr", "substring") and _is_zero(arguments[1]):
        raise ValueError("positions count from 1, not 0")
    if name == "split_part" and _is_zero(arguments[2]):
        raise ValueError("parts count from 1, not 0")


def _check_case(name: str, arguments: Sequence[Kind]) -> None:
    subject, *others = arguments
    escape = others.pop().constant if name == "like" and others[1:] else ""
    for other in others:
        text = other.constant if other.type == "text" else None
        if text and escape is not None and _has_other_case(subject, text.replace(escape, "")):
            raise ValueError(f"this is in {subject.case} case, so it never matches {other}")


def _has_other_case(kind: Kind, text: str) -> bool:
    return bool(kind.case and re.search("[A-Z]" if kind.case == "lower" else "[a-z]", text))


def _conditions(name: str, arguments: Sequence[Kind]) -> Iterable[Kind]:
    if name in ("if", " case"):
        return arguments[:-1:2]
    return arguments if name in (" and", " or") else ()


def _is_zero(kind: Kind) -> bool:
    return kind.type == "a number" and kind.constant is not None and float(kind.constant) == 0


def _why_incomparable(operator: str, left: Kind, right: Kind) -> str | None:
    for one, other in ((left, right), (right, left)):
        if one.type == "null":
            return "a comparison with null is never true; write IS NULL or IS NOT NULL"
        if (one.type == "a number" and not other.may_be_number and other.type != "null") or (
            one.type == "a boolean" and not other.may_be_boolean and other.type != "null"
        ):
            return f"{one} cannot be compared with {other}"
        if operator in ("=", "!=") and other.type == "text" and (text := other.constant) is not None:
            if one.size is not None and one.size != len(text.encode()):
                return f"this hash is {one.size} bytes, so it never equals {other}; compare its to_hex()"
            if _has_other_case(one, text):
                return f"this is in {one.case} case, so it never equals {other}"
    return None

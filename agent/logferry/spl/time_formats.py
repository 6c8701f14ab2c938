"""Time formats, checked when a program is compiled."""

import re
from collections.abc import Mapping

from logferry.messages.phrases import suggest

_SHORTHANDS = {"F": "%Y-%m-%d", "T": "%H:%M:%S", "R": "%H:%M", "D": "%m/%d/%y", "n": "\n", "t": "\t"}
_FOR_PARSING = {
    **{code: f"%{code}" for code in "YymbdjawHIpMSfzZs%"},
    **{code: f"%{same}" for code, same in zip("BhAekluL", "bbadHIwf", strict=True)},
    **_SHORTHANDS,
    "X": "%H:%M:%S",
    "x": "%m/%d/%y",
    "c": "%a %b %d %H:%M:%S %Y",
}
_FOR_WRITING = {**{code: f"%{code}" for code in "YyGCmbBhdejaAwuUWVHIklpMSfLzZscxX%"}, **_SHORTHANDS}
_MYSQL = {
    **{code: f"%{code}" for code in "YymbdejaHIklpSfw%"},
    "M": "%B",
    "W": "%A",
    "i": "%M",
    "s": "%S",
    "h": "%I",
    "T": "%H:%M:%S",
    "r": "%I:%M:%S %p",
}
_UNITS = {
    "second": "%Y-%m-%d %H:%M:%S",
    "minute": "%Y-%m-%d %H:%M:00",
    "hour": "%Y-%m-%d %H:00:00",
    "day": "%Y-%m-%d",
    "month": "%Y-%m-01",
    "year": "%Y-01-01",
}


def _translate(format: str, codes: Mapping[str, str]) -> str:
    def meaning(code: re.Match[str]) -> str:
        if code[1] not in codes:
            raise ValueError(
                f'no time code "{code[0]}" here; there are {" ".join(f"%{c}" for c in sorted(codes))}'
            )
        return codes[code[1]]

    if "%" not in format:
        raise ValueError("a time format is made of codes, like %Y-%m-%d %H:%M:%S")
    return re.sub(r"%(.?)", meaning, format, flags=re.DOTALL)


def for_parsing(format: str) -> str:
    return _translate(format, _FOR_PARSING)


def for_writing(format: str) -> str:
    return _translate(format, _FOR_WRITING)


def from_mysql(format: str) -> str:
    return _translate(format, _MYSQL)


def truncating_to(unit: str) -> str:
    if unit.lower() not in _UNITS:
        raise ValueError(f'no unit "{unit}"; {suggest(unit, _UNITS)}')
    return _UNITS[unit.lower()]

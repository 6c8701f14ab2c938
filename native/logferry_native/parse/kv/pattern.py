"""Tremor's kv patterns, such as `%{key}=%{val}&`, which name the separators."""

import itertools
import re

from logferry_native.parse.kv.separators import Separator

_ESCAPES = {"\\": "\\", "n": "\n", "t": "\t", "r": "\r"}
_PAIR = re.compile(r"%\{key\}(.*?)%\{val\}", re.DOTALL)


def separators_of(pattern: str) -> tuple[Separator, Separator]:
    """What separates pairs, and what separates a key from its value. Raises ValueError."""
    if len(pattern) >= len("kv||") and pattern.startswith("kv|") and pattern.endswith("|"):
        pattern = re.sub(r"\\([\\|])", r"\1", pattern[3:-1])
    pieces = _PAIR.split(pattern)
    if "%{key}" in pieces[-1]:
        raise ValueError("%{key} has no %{val} after it; write a pair like %{key}=%{val}")
    fields = sorted({_unescape(piece) for piece in pieces[::2] if piece}) or [" "]
    values = sorted({_unescape(piece) for piece in pieces[1::2] if piece}) or [":"]
    _refuse_overlaps(fields, values)
    return Separator(strings=fields), Separator(strings=values)


def _unescape(separator: str) -> str:
    def meaning(escape: re.Match[str]) -> str:
        if not escape[1]:
            raise ValueError(r"a separator ends in a lone backslash; write \\ for a backslash")
        if escape[1] not in _ESCAPES:
            raise ValueError(
                rf"unknown escape: backslash before '{escape[1]}'; a pattern has \\, \n, \t and \r"
            )
        return _ESCAPES[escape[1]]

    return re.sub(r"\\(.?)", meaning, separator, flags=re.DOTALL)


def _refuse_overlaps(fields: list[str], values: list[str]) -> None:
    for one, other in itertools.permutations([*fields, *values], 2):
        if one in other:
            raise ValueError(
                f'overlap: separator "{one}" equals or lies inside another separator, "{other}"; change one '
                '(unless the pattern gives others, a space separates pairs and ":" a key from its value)'
            )
    for one, other in [*itertools.product(fields, values), *itertools.product(values, fields)]:
        # Shared spaces do not count as an overlap, so ", " may be used with " => ".
        if any(one[start:].strip(" ") and other.startswith(one[start:]) for start in range(1, len(one))):
            raise ValueError(f'overlap: "{one}" ends as "{other}" begins; change one')

"""Recognizes the PCRE2 patterns that have only literal text, repeated classes and plain groups."""

import functools
import re

from logferry_native.parse.one_pass.matcher import OnePass
from logferry_native.values.regex import Regex

_PUNCTUATION = r"[ -/:-@\[-`{-~]"
# Each of these classes has either all the characters beyond ASCII or none.
_ESCAPE = rf"\\(?:[dDsSwWtnr]|{_PUNCTUATION})"
_CLASS = rf"\.|{_ESCAPE}|\[(?![:.=])(?:\^|(?!\^))(?:{_ESCAPE}|(?!\[[:.=])[ -\[^-~])+\]"
_TOKEN = rf"""(?x)
    (?P<open> \( (?: \?: | \?P?<\w+> | (?![?*]) ) )
  | (?P<close> \) )
  | (?: (?P<literal> [^\\^$.|?*+()\[{{] | \\{_PUNCTUATION} ) | (?P<class> {_CLASS} ) )
    (?: (?P<count> [?*+] | \{{ [0-9]+ (?:,[0-9]*)? \}} ) (?P<mode> [?+]? ) )?
"""
_COUNTS = {None: (1, 1), "?": (0, 1), "*": (0, None), "+": (1, None)}


def compile_one_pass(pattern: str) -> OnePass | None:
    """Return None if the pattern is not that simple. PCRE2 must have accepted it."""
    runs: list[tuple[bytes, int, int | None, str]] = [(bytes(256), 0, 0, "")]
    literals = [b""]
    groups: list[list[tuple[int, int]]] = []
    open_groups: list[list[tuple[int, int]]] = []
    members_of = functools.cache(_members)
    at = int(pattern.startswith("^"))
    while token := re.compile(_TOKEN).match(pattern, at):
        at, here = token.end(), (len(literals) - 1, len(literals[-1]))
        if token["open"]:
            open_groups.append([here])
            if token["open"] != "(?:":
                groups.append(open_groups[-1])
        elif token["close"]:
            open_groups.pop().append(here)
        elif token["literal"] and not token["count"]:
            literals[-1] += token["literal"][-1].encode()
        elif token[0].isascii():
            members = members_of(token["literal"] or token["class"])
            runs.append((members, *_read_count(token["count"]), token["mode"] or ""))
            literals.append(b"")
        else:
            return None
    segments = [(*run, literal) for run, literal in zip(runs, literals, strict=True)]
    if pattern[at:] not in ("", "$") or any(mode == "?" and not literal for *_, mode, literal in segments):
        return None
    return OnePass(segments, [mark for group in groups for mark in group], pattern[at:] == "$")


def _read_count(count: str | None) -> tuple[int, int | None]:
    if count is None or count in _COUNTS:
        return _COUNTS[count]
    bounds = count[1:-1].split(",")
    return int(bounds[0]), int(bounds[-1]) if bounds[-1] else None


def _members(char_class: str) -> bytes:
    """A flag for each byte. PCRE2 is asked, so that the two cannot read a class differently."""
    regex = Regex(char_class)
    return bytes(regex.finds(chr(code)) for code in range(128)) + bytes([regex.finds("é")]) * 128

"""Compares the one-pass matcher with PCRE2."""

from logferry import Batch
from logferry_native.parse.one_pass.compiler import compile_one_pass
from logferry_native.spl.commands.parse import ParseRegex
from logferry_native.values.regex import Regex


def _parsed(regex, one_pass, lines):
    command = ParseRegex("m", map(str, range(regex.groups)), regex, one_pass)
    batch, _, gave_up = command.run(Batch({"m": line} for line in lines))
    return batch.to_ndjson(), command.misses, gave_up


def check_one_pass(pattern, lines):
    """Assert that the results are the same with it. Return how many lines it matched without PCRE2."""
    try:
        regex = Regex(pattern)
    except ValueError:
        return 0
    one_pass = compile_one_pass(pattern)
    if one_pass is None:
        return 0
    expected = _parsed(regex, None, lines)
    assert expected[2] or _parsed(regex, one_pass, lines) == expected, (pattern, lines)
    never = Regex("(?!)" + "()" * regex.groups)
    return len(lines) - _parsed(never, one_pass, lines)[1]

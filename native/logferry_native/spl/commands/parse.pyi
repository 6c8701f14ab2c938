from collections.abc import Iterable
from typing import final

from typing_extensions import disjoint_base

from logferry_native.parse.merger import Merger
from logferry_native.parse.one_pass.matcher import OnePass
from logferry_native.spl.commands.base import Command
from logferry_native.values.regex import Regex

@disjoint_base
class Parse(Command):
    misses: int
    """How many texts did not parse. The caller resets it."""

@final
class ParseRegex(Parse):
    def __new__(
        cls,
        source: str,
        names: Iterable[str | None],
        regex: Regex,
        one_pass: OnePass | None = None,
        *,
        overwrite: bool = True,
    ) -> ParseRegex: ...

@final
class ParsePairs(Parse):
    def __new__(
        cls, source: str, names: Iterable[str], regex: Regex, prefix: str, merger: Merger
    ) -> ParsePairs: ...

@final
class ParseCsv(Parse):
    def __new__(
        cls,
        source: str,
        names: Iterable[str],
        delimiter: str,
        quote: str,
        strict: bool,
        *,
        overwrite: bool = True,
    ) -> ParseCsv: ...

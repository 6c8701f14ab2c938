"""The commands that parse a field. An event that does not parse passes unchanged."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from logferry import kernels
from logferry.api.schema import Schema
from logferry.spl.functions import follow_path, tokenizer_for
from logferry.spl.operands import Operands, unescape_characters
from logferry.spl.paths import Staging
from logferry.spl.runtime import Operation
from logferry_native.events.combine import merge
from logferry_native.parse.json import parse_json as parse_json_batch
from logferry_native.parse.kv.separators import Separator
from logferry_native.parse.kv.tokenizer import Tokenizer
from logferry_native.parse.merger import Merger
from logferry_native.spl.commands.parse import Parse, ParseCsv, ParsePairs, ParseRegex
from logferry_native.spl.nodes import FieldValue
from logferry_native.values.regex import Regex

if TYPE_CHECKING:
    from logferry_native.spl.commands.grok import ParseGrok

_NOT_GIVEN = "\0"
_TIME_FLAGS = {"time-field": _NOT_GIVEN, "timezone": _NOT_GIVEN}


def parse_regexp(operands: Operands) -> list[Operation]:
    from logferry_native.parse.one_pass.compiler import compile_one_pass  # for a quicker start without it

    overwrite, _ = _flags(operands)
    staging = Staging(operands, overwrite=overwrite)
    source = staging.source()
    operands.scanner.expect(",")
    at = operands.scanner.at
    regex, one_pass = operands.compiled("a pattern", lambda text: (Regex(text), compile_one_pass(text)))
    by_number = {number: name for name, numbers in regex.group_numbers.items() for number in numbers}
    names = [by_number.get(number) for number in range(1, regex.groups + 1)]
    if operands.scanner.keyword("as"):
        names = list(staging.targets())
        if len(names) != regex.groups:
            raise operands.scanner.error(
                f"the pattern has {regex.groups} groups, and AS names {len(names)}; "
                "write (?:...) for a group with no name",
                at,
            )
    elif not by_number:
        raise operands.scanner.error("name the groups: add AS a, b or write (?<a>...)", at)
    else:
        operands.compiler.schema = operands.compiler.schema.adding(filter(None, names))
    command = ParseRegex(source, names, regex, one_pass, overwrite=overwrite)
    return staging.around(_counting_misses(operands, command))


def parse_grok(operands: Operands) -> list[Operation]:
    # Most programs need not import these.
    from logferry_native.parse.grok.compiler import compile_grok
    from logferry_native.parse.grok.matcher import Grok
    from logferry_native.spl.commands.grok import ParseGrok

    at = operands.scanner.at
    overwrite, flags = _flags(operands, **_TIME_FLAGS)
    merger = _merger(operands, at, overwrite, flags)
    time_field = _time_field(overwrite, flags)
    staging = Staging(operands)
    source = staging.source()
    operands.scanner.expect(",")
    patterns = operands.list_of(
        lambda: operands.compiled("a pattern", lambda text: compile_grok(text, {}, time_field))
    )
    fields = [field for compiled in patterns for field in compiled.fields]
    if time_field and not {time_field, time_field.split(".")[0]} & set(fields):
        raise operands.scanner.error(f'no pattern captures "{time_field}"', at)
    operands.compiler.schema = operands.compiler.schema.adding_parsed(fields)
    command = ParseGrok(source, Grok([compiled.pattern for compiled in patterns], merger))
    return staging.around(_counting_misses(operands, command))


def parse_csv(operands: Operands) -> list[Operation]:
    at = operands.scanner.at
    overwrite, flags = _flags(operands, "strict", delim=",", quote="")
    staging = Staging(operands, overwrite=overwrite)
    source = staging.source()
    operands.scanner.expect("as")
    names = staging.targets()
    delimiter, quote = unescape_characters(flags["delim"]), unescape_characters(flags["quote"])
    with operands.blaming(at):
        return staging.around(
            ParseCsv(source, names, delimiter, quote, bool(flags["strict"]), overwrite=overwrite)
        )


def parse_json(operands: Operands) -> list[Operation]:
    at = operands.scanner.at
    overwrite, flags = _flags(operands, path="", prefix="", **_TIME_FLAGS)
    merger = _merger(operands, at, overwrite, flags)
    staging = Staging(operands)
    field = staging.source()
    operands.compiler.schema = Schema()
    with operands.blaming(at):
        source = staging.computed(follow_path(FieldValue(field), flags["path"])) if flags["path"] else field
    return staging.around(
        lambda batch: merge(parse_json_batch(batch, source, prefix=flags["prefix"], merger=merger))
    )


def parse_kv(operands: Operands) -> list[Operation]:
    scanner, at = operands.scanner, operands.scanner.at
    overwrite, flags = _flags(operands, "regexp", prefix="", format="", **_TIME_FLAGS)
    merger = _merger(operands, at, overwrite, flags)
    staging = Staging(operands, overwrite=overwrite)
    source = staging.source()
    operands.compiler.schema = Schema()
    texts: list[str] = []
    while len(texts) < 2 and scanner.symbol(","):
        at = at if texts else scanner.at
        texts.append(operands.text("a pattern or a separator"))
    with operands.blaming(at):
        if flags["regexp"]:
            if len(texts) != 1:
                raise ValueError("-regexp takes one pattern, after the field and a comma")
            return staging.around(
                _counting_misses(operands, ParsePairs(source, [], Regex(texts[0]), flags["prefix"], merger))
            )
        tokenizer = _tokenizer(texts, flags["format"])
    parser = kernels.KvParser(tokenizer, source=source, prefix=flags["prefix"], merger=merger)
    return staging.around(lambda batch: merge(parser.parse(batch)))


def _counting_misses(operands: Operands, command: "Parse | ParseGrok") -> Operation:
    operands.compiler.counters.misses.append(("regex misses", command))
    return command


def _merger(operands: Operands, at: int, overwrite: bool, flags: Mapping[str, str]) -> Merger:
    """The rules for a command that takes its field names from the log."""
    time_field = _time_field(overwrite, flags)
    timezone = None if flags["timezone"] == _NOT_GIVEN else flags["timezone"]
    with operands.blaming(at):
        if timezone is not None and time_field == "":
            raise ValueError("-timezone has no time to read; name one with -time-field")
        merger = Merger(
            overwrite=None if overwrite else False,
            extracts=overwrite,
            time_field=time_field,
            timezone=timezone,
        )
    operands.compiler.counters.misses.append(("failed time parses", merger))
    return merger


def _time_field(overwrite: bool, flags: Mapping[str, str]) -> str | None:
    if flags["time-field"] != _NOT_GIVEN:
        return flags["time-field"]
    return None if overwrite else ""


def _tokenizer(texts: list[str], format: str) -> Tokenizer:
    if format and (texts or format not in ("logfmt", "query", "cef")):
        raise ValueError("-format is logfmt, query or cef, and takes the place of separators")
    if format in ("query", "cef"):
        dialect: Literal["query", "cef"] = "query" if format == "query" else "cef"
        return Tokenizer(
            dialect, Separator(chars="&") if dialect == "query" else Separator(cef=True), Separator(chars="=")
        )
    if len(texts) < 2:
        return tokenizer_for(texts[0] if texts else None)
    if texts[0] == texts[1]:
        raise ValueError("the two separators must differ")
    return Tokenizer("plain", *(Separator(strings=[unescape_characters(text)]) for text in texts))


def _flags(operands: Operands, *switches: str, **defaults: str) -> tuple[bool, Mapping[str, str]]:
    """Read a parse command's flags. Return whether parsed fields overwrite existing ones, and the flags."""
    at, flags = operands.scanner.at, operands.flags(*switches, mode="overwrite", **defaults)
    if flags["mode"] not in ("overwrite", "preserve"):
        raise operands.scanner.error("-mode is overwrite or preserve", at)
    return flags["mode"] == "overwrite", flags

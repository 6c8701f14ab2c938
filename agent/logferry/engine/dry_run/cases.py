"""Test cases for `logferry test`, written in TOML: input events, and the events expected at ports."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from logferry.api.components import Event
from logferry.api.options import Option, Options
from logferry.config import Config, Document, Graph, Output
from logferry.config.convert import build
from logferry.config.document import CASES_SUFFIX, toml_files_in
from logferry.config.toml_file import TomlFile
from logferry.engine.dry_run.preview import preview, sample_of
from logferry.messages.phrases import counted, suggest
from logferry_native.events.batch import Batch
from logferry_native.events.combine import concat

MAX_SHOWN = 5


class Case(Options):
    name: Annotated[str, Option("What the case shows.")]
    input: Annotated[dict[str, Any], Option("By source or port: a list of lines, or of events.")]
    expect: Annotated[dict[str, Any], Option("By port or sink: a list of events.")]
    exact: Annotated[bool, Option("Events may have no fields but those expected.")] = False
    absent: Annotated[tuple[str, ...], Option("Fields that none of the expected events may have.")] = ()
    dead_letters: Annotated[int, Option("How many events must fail.", min=0)] = 0


class Outcome(NamedTuple):
    differences: list[str]
    counts: list[str]
    """What the components counted, such as events that were dropped on null."""


def files_beside(config: Path) -> list[Path]:
    if config.is_dir():
        return [path for path in toml_files_in(config) if path.name.endswith(CASES_SUFFIX)]
    return [path for path in [config.with_name(config.stem + CASES_SUFFIX)] if path.exists()]


def read_cases(path: Path, graph: Graph) -> list[Case]:
    """Read a file of cases, and check them against the graph. Raises ConfigError."""
    document = Document(path, path.parent, [TomlFile(path)])
    tables = document.table.get("test")
    for key in document.table.keys() - {"test"}:
        document.report(key, "a file of cases has only [[test]] tables")
    if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        document.report("test", "start each case with [[test]], in two pairs of brackets")
        tables = []
    cases = []
    for number, table in enumerate(tables, 1):
        if case := build(Case, table, f"test.{number}", document):
            cases.append(case)
            for option, message in _mistakes(case, graph):
                document.report(f"test.{number}.{option}", message)
    document.raise_problems()
    return cases


def _by_port(table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield each port's name and value. TOML parses `parsed.unmatched = ...` as a nested table; undo that."""
    for name, value in table.items():
        if isinstance(value, dict) and value and all(isinstance(item, list) for item in value.values()):
            yield from ((f"{name}.{port}", events) for port, events in value.items())
        else:
            yield name, value


def _mistakes(case: Case, graph: Graph) -> Iterator[tuple[str, str]]:
    ports = graph.ports()
    for option, table in (("input", case.input), ("expect", case.expect)):
        if not table:
            yield option, "it is empty; name a component"
        for name, items in _by_port(table):
            if name not in ports:
                yield f"{option}.{name}", f'no component or port "{name}"; {suggest(name, ports)}'
                continue
            kind = graph.nodes[ports[name].component].kind
            takes_lines = option == "input" and kind == "source"
            if option == "input" and kind == "sink":
                yield f"{option}.{name}", "a sink has no output; give the events to what it reads"
            elif not isinstance(items, list) or not all(
                isinstance(item, dict) or (takes_lines and isinstance(item, str)) for item in items
            ):
                yield (
                    f"{option}.{name}",
                    'write a list of events, like [{ level = "info" }]'
                    + (', or of lines, like ["level=info"]' if takes_lines else ""),
                )
            else:
                try:
                    Batch(item for item in items if isinstance(item, dict))
                except (TypeError, ValueError) as error:
                    yield f"{option}.{name}", str(error)


def run_case(case: Case, load: Callable[[], Config]) -> Outcome:
    """The config is loaded anew, so that cases share no state."""
    config = load()
    ports = config.graph.ports()
    samples = [(ports[name], _events(config, ports[name], items)) for name, items in _by_port(case.input)]
    seen = {each.node.name: each for each in preview(config, samples)}
    lines: list[str] = []
    for name, expected in _by_port(case.expect):
        found = seen[ports[name].component].ports[ports[name].port]
        lines += _at_port(case, name, list(Batch(expected)), list(found))
    dead_letters = [(name, *dead_letter) for name, each in seen.items() for dead_letter in each.dead_letters]
    if len(dead_letters) != case.dead_letters:
        lines.append(f"expected {counted(case.dead_letters, 'dead letter')}, got {len(dead_letters)}")
        lines += [
            f"  {name}: {reason}: {_json(event[0])}" for name, reason, event in dead_letters[:MAX_SHOWN]
        ]
    counts = [
        f"{each.node.place}: {what}: {count}" for each in seen.values() for what, count in each.counts.items()
    ]
    return Outcome(lines, counts)


def _events(config: Config, output: Output, items: list[Any]) -> Batch:
    return concat(
        sample_of(config, output.component, "".join(line.removesuffix("\n") + "\n" for line in run).encode())
        if are_lines
        else Batch(run)
        for are_lines, run in itertools.groupby(items, key=lambda item: isinstance(item, str))
    )


def _at_port(case: Case, port: str, expected: list[Event], found: list[Event]) -> Iterator[str]:
    if len(expected) != len(found):
        yield f"{port}: expected {counted(len(expected), 'event')}, got {len(found)}"
        yield from (f"  {_json(event)}" for event in found[:MAX_SHOWN])
        return
    for number, (wanted, event) in enumerate(zip(expected, found, strict=True), 1):
        lines = []
        for field, value in wanted.items():
            if field not in event:
                lines.append(f"{field}: expected {_json(value)}, but it is missing")
            elif not _same(value, event[field]):
                lines.append(f"{field}: expected {_json(value)}, got {_json(event[field])}")
        for field, value in event.items():
            if field in case.absent or (case.exact and field not in wanted):
                lines.append(f"{field}: expected no such field, got {_json(value)}")
        if lines:
            yield f"{port}, event {number}: {_json(event)}"
            yield from (f"  {line}" for line in lines)


def _same(wanted: Any, found: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(found, dict):
        return wanted.keys() == found.keys() and all(_same(wanted[key], found[key]) for key in wanted)
    if isinstance(wanted, list) and isinstance(found, list):
        return len(wanted) == len(found) and all(map(_same, wanted, found))
    if isinstance(found, bytes):  # TOML has no bytes, so compare the JSON forms
        return _json(wanted) == _json(found)
    return isinstance(wanted, bool) == isinstance(found, bool) and bool(wanted == found)


def _json(value: object) -> str:
    return Batch([{"": value}]).to_ndjson().decode().removeprefix('{"":').removesuffix("}\n")

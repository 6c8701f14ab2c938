"""Compiles whole programs: statements, datasets and pipes."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from logferry.api.components import UNNAMED
from logferry.api.language import BadProgram, Dialect
from logferry.api.schema import Schema
from logferry.messages.phrases import suggest
from logferry.spl import field_commands, filter_commands, parse_commands, splunk_thru_hint
from logferry.spl.compiled import CompiledExpression, CompiledProgram
from logferry.spl.compiler import ExpressionCompiler
from logferry.spl.event_time import TIMESTAMP, UNREADABLE_TIME
from logferry.spl.operands import Operands
from logferry.spl.runtime import Dataset, ExpressionInstance, Operation, ProgramInstance, chained
from logferry.spl.scanner import Scanner

MAX_COMMANDS = 1000
COMMANDS: dict[str, Callable[[Operands], list[Operation]]] = {
    "drop": filter_commands.drop,
    "where": filter_commands.where,
    "extend": field_commands.extend,
    "eval": field_commands.extend,
    "project": field_commands.project,
    "select": field_commands.select,
    "fields": field_commands.fields,
    "project-away": field_commands.project_away,
    "project-rename": field_commands.project_rename,
    "expand-values": field_commands.expand_values,
    "pack-fields": field_commands.pack_fields,
    "parse-regexp": parse_commands.parse_regexp,
    "parse-grok": parse_commands.parse_grok,
    "parse-csv": parse_commands.parse_csv,
    "parse-json": parse_commands.parse_json,
    "thru": splunk_thru_hint.thru,
    "parse-kv": parse_commands.parse_kv,
}
_FILTERS = {"drop", "where"}
Functions = Mapping[str, Callable[..., Any]]


def compile_expression(
    text: str, dialect: Dialect, schema: Schema, functions: Functions
) -> CompiledExpression:
    """Raises BadProgram."""
    return CompiledExpression(lambda: _expression(text, dialect, schema, functions))


def compile_program(text: str, dialect: Dialect, schema: Schema, functions: Functions) -> CompiledProgram:
    """Raises BadProgram."""
    return CompiledProgram(
        lambda: _Statements(ExpressionCompiler(Scanner(text, dialect), schema, functions)).program()
    )


def _expression(text: str, dialect: Dialect, schema: Schema, functions: Functions) -> ExpressionInstance:
    scanner = Scanner(text, dialect)
    compiler = ExpressionCompiler(scanner, schema, functions)
    node = compiler.expression()
    if not scanner.at_end:
        raise scanner.expected("an operator, or the end")
    if scanner.mistakes:
        raise BadProgram(scanner.mistakes)
    return ExpressionInstance(node, compiler.counters, compiler.kind_of(node).may_be_boolean)


class _Statements:
    def __init__(self, compiler: ExpressionCompiler) -> None:
        self._compiler, self._scanner, self._input = compiler, compiler.scanner, compiler.schema
        self._datasets: list[Dataset] = []
        self._schemas: list[Schema] = []
        self._bad_times: list[int | None] = []
        self._named: dict[str, int] = {}
        self._outputs: dict[str, list[int]] = {}
        self._unused: dict[int, tuple[str, int]] = {}
        """The name and position of each named dataset that nothing has read yet."""
        self._commands = 0
        self._may_set_time = False

    def program(self) -> ProgramInstance:
        scanner = self._scanner
        while not scanner.at_end:
            if not scanner.symbol(";"):
                self._statement()
                if not scanner.at_end and not scanner.symbol(";"):
                    raise scanner.expected('"|" and a command, or ";"')
        if not self._outputs:
            raise scanner.error("the program outputs nothing; add a statement such as * or $name")
        for name, at in self._unused.values():
            scanner.report(f"nothing uses ${name}, so this has no effect; output it, or remove it", at)
        if scanner.mistakes:
            raise BadProgram(scanner.mistakes)
        schemas = {port: Schema.merge(map(self._output_schema, each)) for port, each in self._outputs.items()}
        counters, is_stateless = self._compiler.counters, self._compiler.is_stateless
        return ProgramInstance(self._datasets, self._outputs, schemas, counters, is_stateless=is_stateless)

    def _output_schema(self, index: int) -> Schema:
        schema = self._schemas[index]
        if self._datasets[index].may_set_time and schema.fields is not None and schema.allows(TIMESTAMP):
            return replace(schema, rare=schema.rare | {UNREADABLE_TIME})
        return schema

    def _statement(self) -> None:
        scanner, at = self._scanner, self._scanner.at
        if scanner.take(r"\.let\b"):
            name = self._dataset_name()
            scanner.expect("=")
            self._named[name] = self._pipe()[0]
            self._unused[self._named[name]] = name, at
            return
        index, port = self._pipe()
        if (bad_time_at := self._bad_times[index]) is not None:
            scanner.report(
                "timestamp must stay a time, so this has no effect; use another field, "
                "or RFC 3339 with an offset",
                bad_time_at,
            )
        if port and port in self._outputs:
            scanner.report(f"${port} is already output", at)
        self._outputs.setdefault(port, []).append(index)

    def _dataset_name(self) -> str:
        at, name = self._scanner.at, self._scanner.take(r"[a-z_][a-z0-9_]*")
        if name is None:
            raise self._scanner.expected("a dataset's name")
        if name == UNNAMED:
            raise self._scanner.error(f"{UNNAMED} is the main output's name; choose another", at)
        return name

    def _pipe(self) -> tuple[int, str]:
        """Compile a pipe, and return its dataset's index and its port. Only a bare `$name` names a port."""
        scanner, at = self._scanner, self._scanner.at
        name = self._dataset_name() if scanner.symbol("$") else ""
        if name and name not in self._named:
            raise scanner.error(
                f'no dataset "{name}" is defined before this; {suggest(name, self._named)}', at
            )
        parent = self._named.get(name)
        self._compiler.schema = self._input if parent is None else self._schemas[parent]
        self._compiler.field_kinds.clear()
        self._may_set_time = parent is not None and self._datasets[parent].may_set_time
        self._compiler.bad_time_at = None if parent is None else self._bad_times[parent]
        if parent is not None:
            self._unused.pop(parent, None)
        operations: list[Operation] = []
        if not name and not scanner.take(r"\*|\.\.\.") and not scanner.sees(r"\|"):
            operations += self._command()
        while scanner.symbol("|"):
            operations += self._command()
        self._datasets.append(Dataset(parent, chained(operations), self._may_set_time))
        self._bad_times.append(self._compiler.bad_time_at)
        self._schemas.append(self._compiler.schema)
        return len(self._datasets) - 1, "" if operations else name

    def _command(self) -> list[Operation]:
        scanner, at = self._scanner, self._scanner.at
        name = scanner.take(r"[a-z]+(?:-[a-z]+)*\b")
        if name is None:
            raise scanner.expected("a command")
        if name.lower() not in COMMANDS:
            raise scanner.error(f'no command "{name}"; {suggest(name, COMMANDS)}', at)
        self._commands += 1
        if self._commands > MAX_COMMANDS:
            raise scanner.error(f"a program has at most {MAX_COMMANDS:,} commands; split it up", at)
        command = name.lower()
        if command not in _FILTERS:
            self._may_set_time, self._compiler.bad_time_at = True, None
        operations = COMMANDS[command](Operands(self._compiler))
        if command not in _FILTERS and COMMANDS[command] is not field_commands.extend:
            self._compiler.field_kinds.clear()
        return operations

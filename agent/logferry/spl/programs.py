"""Compiles whole programs: statements, datasets and pipes."""

from collections.abc import Callable, Mapping
from typing import Any

from logferry.api.components import UNNAMED
from logferry.api.language import BadProgram, Dialect
from logferry.api.schema import Schema
from logferry.messages.phrases import suggest
from logferry.spl import field_commands, parse_commands, splunk_thru_hint
from logferry.spl.compiler import ExpressionCompiler
from logferry.spl.operands import Operands
from logferry.spl.runtime import CompiledExpression, CompiledProgram, Dataset, Operation
from logferry.spl.scanner import Scanner

MAX_COMMANDS = 1000
COMMANDS: dict[str, Callable[[Operands], list[Operation]]] = {
    "where": field_commands.where,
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
    "parse-csv": parse_commands.parse_csv,
    "parse-json": parse_commands.parse_json,
    "thru": splunk_thru_hint.thru,
    "parse-kv": parse_commands.parse_kv,
}
Functions = Mapping[str, Callable[..., Any]]


def compile_expression(
    text: str, dialect: Dialect, schema: Schema, functions: Functions
) -> CompiledExpression:
    """Raises BadProgram."""
    scanner = Scanner(text, dialect)
    node = ExpressionCompiler(scanner, schema, functions).expression()
    if not scanner.at_end:
        raise scanner.expected("an operator, or the end")
    if scanner.mistakes:
        raise BadProgram(scanner.mistakes)
    return CompiledExpression(node)


def compile_program(text: str, dialect: Dialect, schema: Schema, functions: Functions) -> CompiledProgram:
    """Raises BadProgram."""
    return _Statements(ExpressionCompiler(Scanner(text, dialect), schema, functions)).program()


class _Statements:
    def __init__(self, compiler: ExpressionCompiler) -> None:
        self._compiler, self._scanner, self._input = compiler, compiler.scanner, compiler.schema
        self._datasets: list[Dataset] = []
        self._schemas: list[Schema] = []
        self._named: dict[str, int] = {}
        self._outputs: dict[str, list[int]] = {}
        self._commands = 0

    def program(self) -> CompiledProgram:
        scanner = self._scanner
        while not scanner.at_end:
            if not scanner.symbol(";"):
                self._statement()
                if not scanner.at_end and not scanner.symbol(";"):
                    raise scanner.expected('"|" and a command, or ";"')
        if not self._outputs:
            raise scanner.error("the program outputs nothing; add a statement such as * or $name")
        if scanner.mistakes:
            raise BadProgram(scanner.mistakes)
        schemas = {
            port: Schema.merge(self._schemas[i] for i in indexes) for port, indexes in self._outputs.items()
        }
        return CompiledProgram(self._datasets, self._outputs, schemas)

    def _statement(self) -> None:
        scanner, at = self._scanner, self._scanner.at
        if scanner.take(r"\.let\b"):
            name = self._dataset_name()
            scanner.expect("=")
            self._named[name] = self._pipe()[0]
            return
        index, port = self._pipe()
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
        operations: list[Operation] = []
        if not name and not scanner.take(r"\*|\.\.\.") and not scanner.sees(r"\|"):
            operations += self._command()
        while scanner.symbol("|"):
            operations += self._command()
        self._datasets.append(Dataset(parent, operations))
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
        return COMMANDS[name.lower()](Operands(self._compiler))

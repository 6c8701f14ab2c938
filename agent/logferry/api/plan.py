"""What a component is told, and may compile, while its config is checked."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn, TypeVar

from logferry.api.language import BadProgram, Compiler, Dialect, Expression, Program
from logferry.api.options import Options, Problem
from logferry.api.routing import Template, split_template
from logferry.api.schema import Schema, missing_field

T = TypeVar("T")


class Abandoned(Exception):
    """The plan's problems leave the component's outputs unknown."""


class Plan:
    def __init__(
        self,
        inputs: Mapping[str, Mapping[str, Schema]],
        read: Collection[str],
        sinks: Mapping[str, Options | None],
        compiler: Compiler,
        config_dir: Path,
        upstream: Sequence[tuple[str, str, Callable[[str], bool]]] = (),
    ) -> None:
        self._inputs, self._read, self._sinks, self._compiler = inputs, read, sinks, compiler
        self.config_dir, self._upstream = config_dir, upstream
        self.problems: list[Problem] = []
        self.outputs: dict[str, Schema] = {}
        """For the component to fill, by port. A port that it leaves out may have any field."""
        self.claims: list[str] = []
        self.reading: list[tuple[str, Callable[[str], bool]]] = []

    def inputs(self, port: str = "") -> Mapping[str, Schema]:
        """By the name of each output that feeds the port."""
        return self._inputs.get(port, {})

    def input(self, port: str = "") -> Schema:
        return Schema.merge(self.inputs(port).values())

    def report(self, option: str, message: str) -> None:
        self.problems.append(Problem(option, message))

    def give_up(self, option: str, message: str) -> NoReturn:
        """Report a mistake that leaves the outputs unknown."""
        self.report(option, message)
        raise Abandoned

    def is_read(self, port: str) -> bool:
        """Whether something reads this output."""
        return port in self._read

    def sink(self, name: str) -> Options | None:
        """A sink that a `Link` names; None if that or the link has a mistake."""
        return self._sinks.get(name)

    def require(self, option: str, field: str, port: str = "") -> None:
        """Report a field that cannot be there."""
        if not self.input(port).allows(field):
            self.report(option, missing_field(field, self.input(port)))

    def claim(self, resource: str) -> None:
        """No other component may have this, such as standard input."""
        self.claims.append(resource)

    def reads(self, kind: str, covers: Callable[[str], bool]) -> None:
        """A source says which places of a kind, such as "file", it reads."""
        self.reading.append((kind, covers))

    def refuse_loop(self, kind: str, place: str) -> None:
        """Raises ValueError if a source that feeds this component reads there. It works at run time too."""
        for source, read, covers in self._upstream:
            if read == kind and covers(place):
                raise ValueError(
                    f"{source} reads this {kind} too, so events would go round for ever; write elsewhere"
                )

    def writes(self, option: str, kind: str, place: str) -> None:
        """A sink says where it writes. That is refused if a source that feeds it reads there."""
        with self._reporting(option):
            self.refuse_loop(kind, place)

    def template(
        self,
        option: str,
        text: str,
        escape: Callable[[bytes], str],
        *,
        fallback: str | None = None,
        vet: Callable[[str], object] = str,
        sample: str = "x",
        dialect: Dialect = "sql",
    ) -> Template:
        """Text with `{expression}`s. `escape` spells a value, `vet` checks a result: both may raise
        ValueError. If `vet` refuses the fallback, or the text with `sample` for its values, the config is
        at fault rather than an event.
        """
        try:
            literals, order = split_template(text)
        except ValueError as error:
            self.give_up(option, str(error))
        expressions = {written: self.expression(option, written, dialect) for written in order}
        with self._reporting(option):
            vet(sample.join(literals))
        if fallback is not None:
            with self._reporting("fallback"):
                vet(fallback)
        return Template(literals, expressions, order, escape, vet, fallback)

    def expression(self, option: str, text: str, dialect: Dialect = "sql") -> Expression:
        """If it has mistakes they are reported, and planning ends there."""
        return self._compile(self._compiler.expression, option, text, dialect)

    def program(self, option: str, text: str, dialect: Dialect = "sql") -> Program:
        return self._compile(self._compiler.program, option, text, dialect)

    @contextmanager
    def _reporting(self, option: str) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            self.report(option, str(error))

    def _compile(
        self, compile_text: Callable[[str, Dialect, Schema], T], option: str, text: str, dialect: Dialect
    ) -> T:
        try:
            return compile_text(text, dialect, self.input())
        except BadProgram as error:
            self.problems += [Problem(option, *mistake) for mistake in error.mistakes]
            raise Abandoned from None

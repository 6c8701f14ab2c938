"""What the API knows of the pipeline language. `logferry.spl` implements these interfaces."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Protocol

from logferry.api.context import Context
from logferry.api.schema import Schema
from logferry_native.events.batch import Batch

Dialect = Literal["sql", "spl2"]


class Mistake(NamedTuple):
    message: str
    excerpt: tuple[str, ...]
    """The line that has the mistake, and a line with a caret under it."""


class BadProgram(Exception):
    """A program or an expression does not compile."""

    def __init__(self, mistakes: list[Mistake]) -> None:
        super().__init__(mistakes[0].message)
        self.mistakes = mistakes


class Expression(Protocol):
    """A compiled expression. Any number of threads may run it at once."""

    may_be_condition: bool
    """False if its value can never be true or false, so that `filter` would keep nothing."""

    def filter(self, batch: Batch, context: Context) -> Batch:
        """Return the events for which it is true. An event that it fails on becomes a dead letter."""

    def assign(self, batch: Batch, field: str, *, alone: bool = False) -> Batch:
        """Return every event, with the value in `field`. The field is absent if the value is null or fails.

        With `alone`, the caller needs only that field, so the others may be left out.
        """

    def evaluate(self, batch: Batch, context: Context) -> tuple[Batch, list[Any]]:
        """Return the events and the value for each. An event that it fails on becomes a dead letter."""


class Program(Protocol):
    """A compiled program. Any number of threads may run it at once."""

    schemas: Mapping[str, Schema]
    """The fields of each output port."""
    is_stateless: bool
    """Whether a `stateless` transform may run it: it has no Python function and no `expand-values`."""

    def run(self, batch: Batch, context: Context) -> dict[str, Batch]:
        """Return the events of each output port. An event that fails anywhere is only a dead letter."""


class Compiler(Protocol):
    """Compiles text for events that have the fields of `schema`. Both methods raise BadProgram."""

    def expression(self, text: str, dialect: Dialect, schema: Schema) -> Expression: ...

    def program(self, text: str, dialect: Dialect, schema: Schema) -> Program: ...

"""Compiled programs and expressions, which any number of threads may run at once."""

from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from logferry.api.context import Context
from logferry.spl.runtime import ExpressionInstance, ProgramInstance
from logferry_native.events.batch import Batch

T = TypeVar("T")
R = TypeVar("R")


class _Pool(Generic[T]):
    """Lends each call an instance of its own. It grows to the most calls that have run at once."""

    def __init__(self, first: T, build: Callable[[], T]) -> None:
        self._idle, self._build = deque([first]), build  # a deque's pop and append are atomic

    def call(self, function: Callable[[T], R]) -> R:
        try:
            instance = self._idle.pop()
        except IndexError:
            instance = self._build()
        try:
            return function(instance)
        finally:
            self._idle.append(instance)


class CompiledProgram:
    """Implements `logferry.api.language.Program`, which documents the methods."""

    def __init__(self, build: Callable[[], ProgramInstance]) -> None:
        first = build()
        self._pool, self.schemas, self.is_stateless = _Pool(first, build), first.schemas, first.is_stateless

    def run(self, batch: Batch, context: Context) -> dict[str, Batch]:
        return self._pool.call(lambda instance: instance.run(batch, context))


class CompiledExpression:
    """Implements `logferry.api.language.Expression`, which documents the methods."""

    def __init__(self, build: Callable[[], ExpressionInstance]) -> None:
        first = build()
        self._pool, self.may_be_condition = _Pool(first, build), first.may_be_condition

    def filter(self, batch: Batch, context: Context) -> Batch:
        return self._pool.call(lambda instance: instance.filter(batch, context))

    def assign(self, batch: Batch, field: str, *, alone: bool = False) -> Batch:
        return self._pool.call(lambda instance: instance.assign(batch, field, alone=alone))

    def evaluate(self, batch: Batch, context: Context) -> tuple[Batch, list[Any]]:
        return self._pool.call(lambda instance: instance.evaluate(batch, context))

"""Runs compiled programs and expressions on batches."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from logferry.api.context import Context
from logferry.api.schema import Schema
from logferry_native.events.batch import Batch
from logferry_native.events.combine import (
    branch,
    concat,
    count_event_numbers,
    event_numbers,
    merge,
    number_events,
)
from logferry_native.spl.commands.base import Command, Extend, Where
from logferry_native.spl.nodes import ExprNode

TEMPORARY = "\0"
"""The prefix of temporary fields, which a command removes before it ends."""

Operation = Command | Callable[[Batch], Batch]


class Dataset(NamedTuple):
    parent: int | None
    """The index of an earlier dataset; None is the program's input."""
    operations: Sequence[Operation]


class CompiledProgram:
    """Implements `logferry.api.language.Program`. Only one thread at a time may use it."""

    def __init__(
        self, datasets: Sequence[Dataset], outputs: Mapping[str, Sequence[int]], schemas: Mapping[str, Schema]
    ) -> None:
        self._outputs, self.schemas = outputs, schemas
        needed = {index for indexes in outputs.values() for index in indexes}
        for index, (parent, _) in reversed(list(enumerate(datasets))):
            if index in needed and parent is not None:
                needed.add(parent)
        self._datasets = {index: datasets[index] for index in sorted(needed)}

    def run(self, batch: Batch, context: Context) -> dict[str, Batch]:
        """Return the events of each output port. An event that fails anywhere is only a dead letter."""
        results: dict[int | None, Batch] = {None: number_events(batch)}
        failures: dict[int, str] = {}
        for index, (parent, operations) in self._datasets.items():
            results[index] = _run_operations(operations, results[parent], failures, context)
        outputs = {}
        for port, indexes in self._outputs.items():
            # Two datasets may hold the same event, and then it needs two ids.
            parts = [
                branch(results[i], way) if len(indexes) > 1 else results[i]
                for way, i in enumerate(indexes, 1)
            ]
            outputs[port] = merge(parts)
        if failures:
            for reason, group in itertools.groupby(sorted(failures), key=failures.__getitem__):
                context.dead_letter(batch.take(group), reason)
            for port, events in outputs.items():
                outputs[port] = events.take(
                    i for i, number in enumerate(event_numbers(events)) if number not in failures
                )
        context.count(
            "reached no output",
            len(batch) - len(failures) - count_event_numbers(outputs.values(), len(batch)),
        )
        return outputs

    @classmethod
    def of(cls, *operations: Operation) -> "CompiledProgram":
        return cls([Dataset(None, operations)], {"": [0]}, {})


def _run_operations(
    operations: Sequence[Operation], events: Batch, failures: dict[int, str], context: Context
) -> Batch:
    for operation in operations:
        if not events:
            break
        if not isinstance(operation, Command):
            events = operation(events)
            continue
        events, failed, gave_up = operation.run(events)
        failures |= failed
        if gave_up:
            context.count("regex gave up", gave_up)
            context.log.warning("a regex backtracked past its limit, and left an event unparsed; simplify it")
    return events


class CompiledExpression:
    """Implements `logferry.api.language.Expression`, which documents the methods."""

    def __init__(self, node: ExprNode) -> None:
        self._node = node
        self._filter, self._evaluate = (
            CompiledProgram.of(Where(node)),
            CompiledProgram.of(Extend([(TEMPORARY, node)], alone=True)),
        )

    def filter(self, batch: Batch, context: Context) -> Batch:
        return self._filter.run(batch, context)[""]

    def assign(self, batch: Batch, field: str, *, alone: bool = False) -> Batch:
        events, failures, _ = Extend([(field, self._node)], alone=alone).run(number_events(batch))
        if not failures:
            return events
        both = concat([events, batch.take(failures)])
        order = event_numbers(events) + list(failures)
        return both.take(sorted(range(len(order)), key=order.__getitem__))

    def evaluate(self, batch: Batch, context: Context) -> tuple[Batch, list[Any]]:
        (events,) = self._evaluate.run(batch, context).values()
        return batch.take(event_numbers(events)), events.values(TEMPORARY)

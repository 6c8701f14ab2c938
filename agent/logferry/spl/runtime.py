"""Runs programs and expressions on batches. An instance has scratch state, so one call uses it at a time."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from logferry.api.context import Context
from logferry.api.schema import Schema
from logferry_native.events.batch import Batch
from logferry_native.events.combine import concat, merge
from logferry_native.events.tags import branch, count_event_numbers, event_numbers, number_events
from logferry_native.spl.commands.base import Command, Extend, Where
from logferry_native.spl.commands.chain import Chain, can_chain
from logferry_native.spl.filters import Condition, Undecided
from logferry_native.spl.nodes import ExprNode
from logferry_native.spl.valid_time import restore_times

TEMPORARY = "\0"
"""The prefix of temporary fields, which a command removes before it ends."""

Operation = Command | Callable[[Batch], Batch]


class Dataset(NamedTuple):
    parent: int | None
    """The index of an earlier dataset; None is the program's input."""
    operations: Sequence[Operation]
    may_set_time: bool = False
    """Whether these operations, or those of a parent, may write `timestamp`."""


class CountsMisses(Protocol):
    misses: int


class Counters:
    """What the nodes of one program count as it runs."""

    def __init__(self) -> None:
        self.undecided = Undecided()
        self.misses: list[tuple[str, CountsMisses]] = []

    def start(self, events: int) -> None:
        self.undecided.start(events)
        for _, node in self.misses:
            node.misses = 0

    def report_misses(self, context: Context) -> None:
        for what, node in self.misses:
            if node.misses:
                context.count(what, node.misses)


class ProgramInstance:
    """The native commands of a program, which a `CompiledProgram` lends to a call."""

    def __init__(
        self,
        datasets: Sequence[Dataset],
        outputs: Mapping[str, Sequence[int]],
        schemas: Mapping[str, Schema],
        counters: Counters,
        *,
        is_stateless: bool = False,
    ) -> None:
        self._datasets, self._outputs, self.schemas, self._counters = datasets, outputs, schemas, counters
        self.is_stateless = is_stateless

    def run(self, batch: Batch, context: Context) -> dict[str, Batch]:
        """Return the events of each output port. An event that fails anywhere is only a dead letter."""
        results: dict[int | None, Batch] = {None: number_events(batch)}
        failures: dict[int, str] = {}
        self._counters.start(len(batch))
        for index, (parent, operations, _) in enumerate(self._datasets):
            results[index] = _run_operations(operations, results[parent], failures, context)
        # Only now, since a program may put text in `timestamp` and then parse it.
        for index in itertools.chain(*self._outputs.values()):
            if self._datasets[index].may_set_time:
                results[index], restored = restore_times(results[index], batch)
                if restored:
                    context.count("invalid timestamps", restored)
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
        if dropped := self._counters.undecided.count_dropped(outputs.values(), failures):
            context.count("dropped on null", dropped)
        self._counters.report_misses(context)
        return outputs

    @classmethod
    def of(cls, operation: Operation, counters: Counters) -> "ProgramInstance":
        return cls([Dataset(None, [operation])], {"": [0]}, {}, counters)


def chained(operations: Sequence[Operation]) -> list[Operation]:
    """Join neighbouring commands where possible, since each operation leaves its fields in the batch."""
    joined: list[Operation] = []
    for _, group in itertools.groupby(operations, can_chain):
        neighbours = list(group)
        commands = list(filter(can_chain, neighbours))
        joined += [Chain(commands)] if len(commands) > 1 else neighbours
    return joined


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


class ExpressionInstance:
    """The native nodes of an expression, which a `CompiledExpression` lends to a call."""

    def __init__(self, node: ExprNode, counters: Counters, may_be_condition: bool) -> None:
        self._node, self.may_be_condition = node, may_be_condition
        self._filter, self._evaluate = (
            ProgramInstance.of(Where(Condition(node, counters.undecided)), counters),
            ProgramInstance.of(Extend([(TEMPORARY, node)], alone=True), counters),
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

"""Calls a transform. If that raises, finds the events at fault and makes only those dead letters."""

import itertools
from collections.abc import Callable, Iterator, Mapping

from logferry.api.components import MAIN, Transform
from logferry.api.errors import Fatal, Retry
from logferry.engine.commit.step import Step
from logferry.engine.graph.component_context import ComponentContext, reason_for
from logferry_native.events.batch import Batch

ByPort = Mapping[str, Batch]
VANISHED = (
    "it was missing from the output, or replaced by a new event, when the transform was called again after a "
    "failure; if that was meant, set safe_to_repeat = True in its class"
)


class IsolatingCall:
    """One batch's way through one transform."""

    def __init__(
        self, transform: Transform, apply: Callable[[ByPort], object], context: ComponentContext, step: Step
    ) -> None:
        """`apply` is the transform's `apply_ports`, or stands for it."""
        self._transform, self._apply, self._context, self._step = transform, apply, context, step
        self.results: list[ByPort] = []
        self.put_back: list[tuple[str, Batch]] = []
        """The events that have to be given again, in order, with their ports."""
        self.retry: Retry | None = None
        self.has_raised = False

    def run(self, inputs: ByPort, *, is_repeat: bool) -> None:
        if self.put_back:  # later events must wait behind those
            self.put_back += runs_in_order(self._transform, inputs)
            return
        try:
            with self._context.calling_with(inputs):
                result = self._apply(inputs)
        except Fatal:
            raise
        except BaseException as error:  # SystemExit and CancelledError too
            self._context.discard_staged()
            self.has_raised = True
            if isinstance(error, Retry):
                self.retry, self.put_back = error, list(runs_in_order(self._transform, inputs))
                return
            reason = reason_for(error)
        else:
            self._accept(inputs, checked(result), is_repeat)
            return
        self._isolate(inputs, reason)

    def _accept(self, inputs: ByPort, result: ByPort, is_repeat: bool) -> None:
        self.results.append(result)
        rest, self.retry = self._context.take_put_back()
        self.put_back = [(MAIN, rest)] if rest else []
        # Events at other ports, such as a table's rows, are not expected to come out.
        if is_repeat and MAIN in inputs and not self._transform.safe_to_repeat:
            self._keep_vanished(inputs[MAIN], [*result.values(), rest, *self._context.staged_dead_events()])
        self._step.absorb(self._context.take_staged())

    def _isolate(self, inputs: ByPort, reason: str) -> None:
        (port, events), *others = inputs.items()
        if others:
            parts = [dict([run]) for run in runs_in_order(self._transform, inputs)]
        elif len(events) > 1:
            parts = [{port: events[: len(events) // 2]}, {port: events[len(events) // 2 :]}]
        else:
            self._context.dead_letter(events, reason, port)
            self._step.absorb(self._context.take_staged())
            return
        for part in parts:
            self.run(part, is_repeat=True)

    def _keep_vanished(self, events: Batch, outputs: list[Batch]) -> None:
        """A transform that remembers the first call may take these events for duplicates."""
        given, made = list(_records(events)), [record for each in outputs for record in _records(each)]
        missing, new = set(given).difference(made), set(made).difference(given)
        if len(missing) > len(new):  # or else they were replaced by events with new origins
            vanished = events.take(index for index, record in enumerate(given) if record in missing)
            self._context.dead_letter(vanished, VANISHED)


def _records(events: Batch) -> Iterator[tuple[bytes, int]]:
    """Where each event was read. Events that are made from one have its record."""
    return (events.origin(index)[:2] for index in range(len(events)))


def runs_in_order(transform: Transform, inputs: ByPort) -> Iterator[tuple[str, Batch]]:
    """Split the inputs into runs of one port each, in the order that the events were read."""
    if len(inputs) == 1:
        yield from inputs.items()
        return
    ports = [*transform.input_ports, MAIN]
    in_order = sorted(
        (position, ports.index(port), index)
        for port, events in inputs.items()
        for index, position in enumerate(events.positions())
    )
    for rank, run in itertools.groupby(in_order, key=lambda event: event[1]):
        yield ports[rank], inputs[ports[rank]].take(index for _, _, index in run)


def checked(result: object) -> ByPort:
    by_port = {MAIN: result} if isinstance(result, Batch) else result
    if not isinstance(by_port, Mapping) or not all(isinstance(each, Batch) for each in by_port.values()):
        raise Fatal(f"it returned {type(result).__name__}; return a Batch, or a dict of them by port")
    return by_port

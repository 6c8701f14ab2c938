"""Calls one transform. If that raises, finds the events at fault and makes only those dead letters."""

import itertools
from collections.abc import Callable, Iterator, Mapping

from logferry.api.components import MAIN, Transform
from logferry.api.errors import Fatal, explain
from logferry.config import Node
from logferry.engine.commit.step import Step
from logferry.engine.graph.component_context import ComponentContext
from logferry_native.events.batch import Batch
from logferry_native.events.combine import merge

ByPort = Mapping[str, Batch]


class Stage:
    def __init__(self, node: Node, transform: Transform, context: ComponentContext, read: set[str]) -> None:
        """`read` names the output ports that something reads. The others are merged into the main one."""
        self.node, self.transform, self.context = node, transform, context
        self._leads_to = {
            output.port: output.port if output.port in read else MAIN for output in node.outputs()
        }
        self._port_order = [*transform.input_ports, MAIN]
        self.has_finished = False

    def open(self, step: Step) -> None:
        self.transform._attach(self.context)
        self.transform.open(self.context)
        step.absorb(self.context.take_staged())

    def run(self, inputs: ByPort, step: Step) -> ByPort:
        for port, events in inputs.items():
            self.context.meter.note_in(port, events)
        return self._route(list(self._isolating_failures(inputs, step)))

    def produce(self, method: Callable[[], object], step: Step) -> ByPort:
        """Call `tick` or `finish`."""
        result = self._checked(method())
        step.absorb(self.context.take_staged())
        return self._route([result])

    def _isolating_failures(self, inputs: ByPort, step: Step) -> Iterator[ByPort]:
        try:
            result = self.transform.apply_ports(inputs)
        except Fatal:
            raise
        except MemoryError:  # Stopping would not help: the same events would be read again at the next start.
            reason = "it ran out of memory"
        except Exception as error:
            reason = explain(error)
        else:
            step.absorb(self.context.take_staged())
            yield self._checked(result)
            return
        self.context.take_staged()  # discard what the failed call saved
        (port, events), *others = inputs.items()
        if others:
            parts = list(self._runs_in_order(inputs))
        elif len(events) > 1:
            parts = [{port: events[: len(events) // 2]}, {port: events[len(events) // 2 :]}]
        else:
            self.context.dead_letter(events, reason, port)
            step.absorb(self.context.take_staged())
            return
        for part in parts:
            yield from self._isolating_failures(part, step)

    def _runs_in_order(self, inputs: ByPort) -> Iterator[ByPort]:
        """Split the inputs into runs of one port each, in the order that the events were read."""
        in_order = sorted(
            (position, self._port_order.index(port), index)
            for port, events in inputs.items()
            for index, position in enumerate(events.positions())
        )
        for rank, run in itertools.groupby(in_order, key=lambda event: event[1]):
            port = self._port_order[rank]
            yield {port: inputs[port].take(index for _, _, index in run)}

    def _checked(self, result: object) -> ByPort:
        by_port = {MAIN: result} if isinstance(result, Batch) else result
        if not isinstance(by_port, Mapping) or not all(isinstance(b, Batch) for b in by_port.values()):
            raise Fatal(f"it returned {type(result).__name__}; return a Batch, or a dict of them by port")
        if unknown := by_port.keys() - self._leads_to.keys():
            raise Fatal(f"it returned events for the port {unknown.pop()!r}, which it does not declare")
        return by_port

    def _route(self, results: list[ByPort]) -> ByPort:
        parts: dict[str, list[Batch]] = {}
        for result in results:
            for port, events in result.items():
                if events:
                    parts.setdefault(self._leads_to[port], []).append(events)
                    if self._leads_to[port] != port:
                        self.context.meter.note_out(port, events)
        outputs = {port: merge(batches) for port, batches in parts.items()}
        for port, events in outputs.items():
            self.context.meter.note_out(port, events)
        return outputs

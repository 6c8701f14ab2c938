"""Runs one batch through the transforms, in the order of the graph, and collects each sink's input."""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import ExitStack

import xxhash

from logferry.api.components import MAIN, Transform
from logferry.config import Graph, Node, Output
from logferry.engine.commit.step import Step
from logferry.engine.graph.component_context import ComponentContext
from logferry.engine.graph.stage import Stage
from logferry.engine.runtime.failures import blame, close_with_a_warning
from logferry_native.events.batch import Batch
from logferry_native.events.combine import branch, merge

Replayed = Mapping[tuple[str, str], Batch]
"""Replayed dead letters, by the component and the port where they enter."""


class Flow:
    def __init__(
        self, graph: Graph, context_for: Callable[[Node], ComponentContext], running: Iterable[Stage] = ()
    ) -> None:
        """A stage in `running` is reused if the graph has the same transform object."""
        self.graph, self.sinks = graph, graph.of_kind("sink")
        self._sink_contexts = {node.name: context_for(node) for node in self.sinks}
        kept = {stage.node.name: stage for stage in running}
        self.stages: list[Stage] = []
        for name, node in graph.nodes.items():
            if name in kept and kept[name].transform is node.component:
                self.stages.append(kept[name])
            elif isinstance(node.component, Transform):
                read = {output.port for output in graph.read if output.component == name}
                self.stages.append(Stage(node, node.component, context_for(node), read))

    def open(self, step: Step, already_open: Collection[Stage] = ()) -> None:
        """Open every new transform. If one fails, those opened before it are closed."""
        with ExitStack() as opened:
            for stage in self.stages:
                if stage not in already_open:
                    with blame(stage.node.place):
                        stage.open(step)
                    opened.callback(close_with_a_warning, stage.transform, stage.context.log)
            opened.pop_all()

    def close(self, but: Collection[Stage] = ()) -> None:
        for stage in reversed(self.stages):
            if stage not in but:
                close_with_a_warning(stage.transform, stage.context.log)

    def produce(self, stage: Stage, method: Callable[[], object], step: Step) -> dict[Output, Batch]:
        with blame(stage.node.place):
            made = stage.produce(method, step)
        return {Output(stage.node.name, port): events for port, events in made.items() if events}

    def run(self, step: Step, outputs: dict[Output, Batch], replayed: Replayed) -> dict[str, Batch]:
        """Adds what leaves each transform to `outputs`. Returns what each sink is to deliver."""
        for stage in self.stages:
            if inputs := _inputs_of(stage.node, outputs, replayed):
                with blame(stage.node.place):
                    for port, events in stage.run(inputs, step).items():
                        outputs[Output(stage.node.name, port)] = events
        deliveries = {}
        for sink in self.sinks:
            events = _inputs_of(sink, outputs, replayed).get(MAIN) or Batch()
            context = self._sink_contexts[sink.name]
            if events and sink.predicate:
                events = sink.predicate.filter(events, context)
                step.absorb(context.take_staged())
            if events:
                context.meter.note_in(MAIN, events)
                deliveries[sink.name] = events
        return deliveries


def _inputs_of(node: Node, outputs: Mapping[Output, Batch], replayed: Replayed) -> dict[str, Batch]:
    # An event that arrives by two ways is two events, and a sink that keys by id must keep both.
    inputs_meet = len(node.upstream()) > 1
    inputs = {}
    for port, feeders in node.inputs.items():
        parts = [
            branch(events, xxhash.xxh3_64_intdigest(f"{feeder}>{port}".encode())) if inputs_meet else events
            for feeder in feeders
            if (events := outputs.get(feeder))
        ]
        if replayed_events := replayed.get((node.name, port)):
            parts.append(replayed_events)
        if parts:
            inputs[port] = merge(parts)
    return inputs

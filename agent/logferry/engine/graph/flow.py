"""Runs one batch through the transforms, in the order of the graph, and collects each sink's input."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack

import xxhash

from logferry.api.components import MAIN, Transform
from logferry.config import Graph, Node, Output
from logferry.engine.commit.step import Step
from logferry.engine.graph.component_context import ComponentContext
from logferry.engine.graph.stage import Stage
from logferry.engine.runtime.failures import blame
from logferry.state import State
from logferry_native.events.batch import Batch
from logferry_native.events.combine import merge
from logferry_native.events.tags import branch, count_event_numbers

Replayed = Mapping[tuple[str, str], Batch]
"""Replayed dead letters, by the component and the port where they enter."""


class Flow:
    def __init__(
        self,
        graph: Graph,
        context_for: Callable[[Node], ComponentContext],
        running: Iterable[Stage] = (),
        only: Collection[str] | None = None,
        state: State | None = None,
    ) -> None:
        """A stage in `running` is reused if the graph has the same transform object.

        `only` names the transforms to run, if not all. `state` is None in a preview.
        """
        self.graph, self.sinks = graph, graph.of_kind("sink")
        self._sink_contexts = {node.name: context_for(node) for node in self.sinks}
        self._only_filtered = {
            output: context_for(graph.nodes[output.component])
            for output in graph.read
            if all(node.predicate for node in graph.nodes.values() if output in node.upstream())
        }
        """The outputs that only sinks with a predicate read, each with its component's context."""
        kept = {stage.node.name: stage for stage in running}
        self.stages: list[Stage] = []
        for name, node in graph.nodes.items():
            if only is not None and name not in only:
                continue
            if name in kept and kept[name].transform is node.component:
                self.stages.append(kept[name])
            elif isinstance(node.component, Transform):
                read = {output.port for output in graph.read if output.component == name}
                self.stages.append(Stage(node, node.component, context_for(node), read, state))
        self.stage_names = [stage.node.name for stage in self.stages]

    def open(self, step: Step, already_open: Collection[Stage] = ()) -> None:
        """Open every new transform. If one fails, those opened before it are closed."""
        with ExitStack() as opened:
            for stage in self.stages:
                if stage not in already_open:
                    with blame(stage.node.place):
                        stage.open(step)
                    opened.callback(stage.close)
            opened.pop_all()

    def close(self, but: Collection[Stage] = ()) -> None:
        for stage in reversed(self.stages):
            if stage not in but:
                stage.close()

    def produce(self, stage: Stage, method: Callable[[], object], step: Step) -> dict[Output, Batch]:
        with blame(stage.node.place):
            made = stage.produce(method, step)
        return {Output(stage.node.name, port): events for port, events in made.items() if events}

    def run(self, step: Step, outputs: dict[Output, Batch], replayed: Replayed) -> dict[str, Batch]:
        """Adds what leaves each transform to `outputs`. Returns what each sink is to deliver."""
        for stage in self.stages:
            if (inputs := _inputs_of(stage.node, outputs, replayed)) or (not outputs and stage.is_due):
                with blame(stage.node.place):
                    for port, events in stage.run(inputs, step).items():
                        outputs[Output(stage.node.name, port)] = events
        deliveries = {}
        accepted: dict[Output | None, list[Batch]] = {}
        for sink in self.sinks:
            context, parts = self._sink_contexts[sink.name], []
            for feeder, events in arrivals(sink, MAIN, outputs, replayed):
                if sink.predicate:
                    events = sink.predicate.filter(events, context)
                    step.absorb(context.take_staged())
                    accepted.setdefault(feeder, []).append(events)
                if events:
                    parts.append(events)
            if parts:
                deliveries[sink.name] = merge(parts)
                context.meter.note_in(MAIN, deliveries[sink.name])
        for output, context in self._only_filtered.items():
            if size := len(outputs.get(output, ())):
                context.count("reached no sink", size - count_event_numbers(accepted[output], size))
        return deliveries


def _inputs_of(node: Node, outputs: Mapping[Output, Batch], replayed: Replayed) -> dict[str, Batch]:
    return {
        port: merge(parts)
        for port in node.inputs
        if (parts := [events for _, events in arrivals(node, port, outputs, replayed)])
    }


def arrivals(
    node: Node, port: str, outputs: Mapping[Output, Batch], replayed: Replayed
) -> Iterator[tuple[Output | None, Batch]]:
    """The batches that reach an input port, each with the output that it left; None for replayed events."""
    # An event that arrives by two ways is two events, and a sink that keys by id must keep both.
    inputs_meet = len(node.upstream()) > 1
    for feeder in node.inputs.get(port, ()):
        if events := outputs.get(feeder):
            if inputs_meet:
                events = branch(events, xxhash.xxh3_64_intdigest(f"{feeder}>{port}".encode()))
            yield feeder, events
    if events := replayed.get((node.name, port)):
        yield None, events

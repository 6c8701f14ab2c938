"""Runs a sample through the transforms, with no state and no sink."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from typing import NamedTuple

from logferry.components import MAIN, Source
from logferry.config import Config, Output
from logferry.engine.component_context import ComponentContext
from logferry.engine.failures import blame
from logferry.engine.flow import Flow
from logferry.engine.step import Step
from logferry.state import schema
from logferry_native.batch import Batch
from logferry_native.combine import concat
from logferry_native.packing import unpack


class Seen(NamedTuple):
    """Of one component."""

    place: str
    ports: dict[str, Batch]
    """What left it; for a sink, what it would be given."""
    counts: Counter[str]
    dead_letters: list[tuple[str, Batch]]


def preview(config: Config, samples: Mapping[str, bytes | None], most_events: int) -> Iterator[Seen]:
    """`samples` has, for each source to use, its input; or None, for it to look at its own."""
    graph, step = config.graph, Step()
    flow = Flow(graph, lambda node: ComponentContext(node, config, None, in_flow=True))
    left: dict[Output, list[Batch]] = {}

    def run(outputs: dict[Output, Batch]) -> None:
        deliveries = flow.run(step, outputs, {})
        for output, events in (
            outputs | {Output(sink): events for sink, events in deliveries.items()}
        ).items():
            left.setdefault(output, []).append(events)

    with ExitStack() as opened:
        flow.open(step, opened)
        for name, data in samples.items():
            node = graph.nodes[name]
            assert isinstance(node.component, Source)
            with blame(node.place):
                outputs = {
                    Output(name): node.component.sample(ComponentContext(node, config, None), data)[
                        :most_events
                    ]
                }
            run(outputs)
        for stage in flow.stages:
            run(flow.produce(stage, stage.transform.finish, step))
    for name, node in graph.nodes.items():
        shown = [output for output in node.outputs() if output in graph.read] or [Output(name, MAIN)]
        yield Seen(
            node.place,
            {output.port: concat(left.get(output, [])) for output in shown},
            flow.contexts[name].counts if name in flow.contexts else Counter(),
            [
                (x.reason, unpack(schema.verified(x.event) or b""))
                for x in step.letters
                if x.component == name
            ],
        )

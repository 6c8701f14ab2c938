"""Runs the part of the draft that leads to one component. Only the worker process may call this."""

from msgspec.structs import replace

from logferry.api.components import MAIN
from logferry.api.errors import Fatal
from logferry.config import Config, Document, Graph, Node, Output
from logferry.config.load import config_despite_mistakes
from logferry.config.registry import Registry
from logferry.engine.dry_run.preview import ComponentPreview, preview, sample_of
from logferry.ui.events.json_text import events_in, texts_of
from logferry.ui.events.messages import Events, Given, Lines, Packed, PortEvents, Sampled
from logferry_native.encode.spool import unpack
from logferry_native.events.batch import Batch

SAMPLE_SIZE = 500
_samples: dict[str, tuple[str, Batch]] = {}
"""Each source's options and sample. It is kept so that the events stay the same while the user types."""


def port_events(document: Document, registry: Registry, name: str, port: str, given: Sampled) -> PortEvents:
    config = part_leading_to(name, document, registry)
    ports = run(config, name, given)[name].ports
    if port not in ports:
        raise Fatal(f'"{name}" has no port "{port}"')
    return PortEvents(texts_of(ports[port][:SAMPLE_SIZE]), len(ports[port]))


def part_leading_to(
    name: str, document: Document, registry: Registry, *, separates_ports: bool = False
) -> Config:
    """The component and all that feed it. Raises Fatal if one of those has a mistake.

    With `separates_ports`, what leaves the component by an unread side port does not join its main output.
    """
    # An output that nothing reads yet is usual while a pipeline is being built, and harms no dry run.
    document.needs_readers = False
    config = config_despite_mistakes(document, registry)
    whole = config.graph
    if name not in whole.nodes:
        raise Fatal(f'there is no component "{name}"')
    nodes = {other: node for other, node in whole.nodes.items() if name in whole.downstream(other)}
    for place, message, _ in document.problems:
        if any(f"{place}.".startswith(f"{node.place}.") for node in nodes.values()):
            raise Fatal(f"{place}: {message}")
    for node in nodes.values():
        if node.component is None:
            raise Fatal(f"{node.place} needs a component that has a mistake")
    # Where a side port's events go depends on whether it is read, so one sink stands for the other readers.
    read = [output for output in whole.read if output.component in nodes]
    read += nodes[name].outputs() if separates_ports else []
    rest = Node("the rest", "sink", inputs={MAIN: list(dict.fromkeys(read))})
    return replace(config, graph=Graph(nodes | {rest.name: rest}))


def run(config: Config, name: str, given: Given) -> dict[str, ComponentPreview]:
    graph, node = config.graph, config.graph.nodes[name]
    # The sources that fill a lookup's table are sampled first, wherever the other events come from.
    sources = [
        source
        for each in graph.of_kind("transform")
        for port in each.inputs.keys() - {MAIN}
        for source in sorted(graph.sources_only_before(each, port))
    ]
    entering: list[tuple[Output, Batch]] = []
    match given:
        case Sampled(fresh):
            sources += [source.name for source in graph.of_kind("source")]
            if fresh:
                _samples.clear()
        case Lines(source, text):
            if source not in (each.name for each in graph.of_kind("source")):
                raise Fatal(f'no source "{source}" leads to "{name}"')
            entering = [(Output(source), sample_of(config, source, text.encode() + b"\n"))]
        case Events(by_output):
            entering = [(feeder_of(node, output), events_in(text)) for output, text in by_output.items()]
        case Packed(port, data):
            if not node.inputs.get(port):
                raise Fatal(f'the event came by an input that "{name}" no longer has')
            entering = [(node.inputs[port][0], unpack(data))]
    sampled = [(Output(source), _sample(config, source)) for source in dict.fromkeys(sources)]
    return {seen.node.name: seen for seen in preview(config, sampled + entering)}


def feeder_of(node: Node, output: str) -> Output:
    for feeder in node.upstream():
        if str(feeder) == output:
            return feeder
    raise Fatal(f'"{node.name}" does not read "{output}"')


def _sample(config: Config, source: str) -> Batch:
    options = repr(config.graph.nodes[source].table)
    if source not in _samples or _samples[source][0] != options:
        _samples[source] = options, _from_each_log(sample_of(config, source, None))
    return _samples[source][1]


def _from_each_log(events: Batch) -> Batch:
    """Cut a sample to size, so that each log has its share of it."""
    by_log: dict[str, list[int]] = {}
    for index in range(len(events)):
        by_log.setdefault(events.origin(index).name, []).append(index)
    ranked = sorted((rank, index) for log in by_log.values() for rank, index in enumerate(log[:SAMPLE_SIZE]))
    return events.take(sorted(index for _, index in ranked[:SAMPLE_SIZE])).compact()

"""A running agent's figures at one moment, for the metrics, the health check and `top`."""

import time
from collections import Counter
from contextlib import suppress

import msgspec

from logferry.api.components import MAIN
from logferry.config import Node
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry.engine.topology import Topology
from logferry.messages.log import safe

# Seconds for which a failure may last before the agent is unwell, and for which a warning is news.
PATIENCE, NEWS_FOR = 10.0, 30.0


class Traffic(msgspec.Struct):
    events: int
    bytes: int


class ComponentStatus(msgspec.Struct):
    name: str
    kind: str
    type: str
    inputs: dict[str, Traffic]
    outputs: dict[str, Traffic]
    """By port. A sink's one output is what it has delivered."""
    counts: dict[str, int]
    errors: int
    dead_letters: int
    trouble: str = ""
    lag: int | None = None
    is_held_back: bool = False
    has_ended: bool = False
    retries: int = 0
    undelivered: int = 0
    spool_size: int = 0
    spool_limit: int = 0
    failing_for: float | None = None


class Status(msgspec.Struct):
    components: list[ComponentStatus]
    problems: list[str]
    """Why the agent is unwell."""
    at: float = msgspec.field(default_factory=time.monotonic)


def status_of(topology: Topology) -> Status:
    components = [_of_component(node, topology) for node in topology.config.graph.nodes.values()]
    problems = [
        f"sinks.{sink.name} has failed for {sink.failing_for:.0f} s: {sink.trouble}"
        for sink in components
        if sink.failing_for is not None and sink.failing_for >= PATIENCE
    ]
    problems += ["the dead letters are full, so reading waits"] * topology.ledger.letters_full
    problems += ["the state cannot be written, so reading waits"] * topology.ledger.cannot_write
    return Status(components, problems)


def _of_component(node: Node, topology: Topology) -> ComponentStatus:
    def traffic(ports: list[str], events: Counter[str], size: Counter[str]) -> dict[str, Traffic]:
        return {port: Traffic(events[port], size[port]) for port in ports}

    assert node.component
    meter = topology.meters.of(node.name)
    status = ComponentStatus(
        node.name,
        node.kind,
        node.component.type_name,
        traffic(list(node.inputs), meter.events_in, meter.bytes_in),
        traffic([output.port for output in node.outputs()], meter.events_out, meter.bytes_out),
        dict(meter.counts),
        meter.errors,
        topology.ledger.letters_made[node.name],
    )
    if meter.errors and time.monotonic() - meter.last_error_at < NEWS_FOR and node.kind != "sink":
        status.trouble = safe(meter.last_error)
    if node.kind == "sink" and (outlet := topology.ledger.outlets.get(node.name)):
        _add_outlet(status, outlet)
    if reading := topology.sources.get(node.name):
        status.has_ended = not reading.thread.is_alive()
        status.is_held_back = node.name in topology.pipeline.paused or not topology.pipeline.has_room_after(
            node.name
        )
        with suppress(Exception):  # a plugin's slip must not blind the operator to the rest
            status.lag = reading.intake.source.lag() if reading.intake.is_open else None
    return status


def _add_outlet(status: ComponentStatus, outlet: SinkQueue) -> None:
    with outlet.work:
        status.outputs = {MAIN: Traffic(outlet.delivered, outlet.delivered_size)}
        status.retries, status.undelivered = outlet.retries, outlet.undelivered
        status.spool_size, status.spool_limit = outlet.spool_size, int(outlet.spool_limit)
        now, lanes = time.monotonic(), outlet.lanes.values()
        failures = [(since, lane.trouble) for lane in lanes if (since := lane.failing_since)]
        failures += [
            (lane.taken, "a request is still unanswered")
            for lane in lanes
            if lane.taken and not lane.failing_since and now - lane.taken > PATIENCE
        ]
    if failures:
        since, trouble = min(failures)
        status.failing_for, status.trouble = now - since, safe(trouble)

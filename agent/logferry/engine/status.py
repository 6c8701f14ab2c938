"""A running agent's figures at one moment, for the metrics, the health check and `top`."""

import time
from collections import Counter
from contextlib import suppress

import msgspec

from logferry.api.components import MAIN
from logferry.config import Node
from logferry.engine.delivery.sink_queue import SinkQueue
from logferry.engine.graph.retrying import Retrying
from logferry.engine.graph.stage import Stage
from logferry.engine.topology import Topology
from logferry.messages.log import safe

# Seconds that a component may fail before the health check does.
UNHEALTHY_AFTER = 10.0
# Seconds of work from which `top` calls a transform slow, and seconds of one call from which it has hung.
SLOW_CALL, HUNG_CALL = 1.0, 60.0
# Seconds for which `top` shows a warning.
WARNING_SHOWN_FOR = 30.0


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
    warnings: list[str] = []
    """Conditions that last, such as a glob that matches nothing. They do not fail the health check."""
    lag: int | None = None
    is_held_back: bool = False
    has_ended: bool = False
    retries: int = 0
    undelivered: int = 0
    lag_seconds: float = 0
    """The age of the oldest undelivered event."""
    dropped: int = 0
    spool_size: int = 0
    spool_limit: int = 0
    failing_for: float | None = None
    is_batching: bool = False
    is_slow: bool = False

    @property
    def lost_files(self) -> int:
        return self.counts.get("lost files", 0)

    @property
    def lost_bytes(self) -> int:
        return self.counts.get("lost bytes", 0)


class Status(msgspec.Struct):
    components: list[ComponentStatus]
    problems: list[str]
    """Why the health check fails, if it does."""
    refused_reload: list[str] = []
    """The mistakes in the config, if the last reload was refused."""
    at: float = msgspec.field(default_factory=time.monotonic)


def describe_losses(components: list[ComponentStatus]) -> str:
    """Say how many of these components' files vanished unread, or return "" if none did."""
    files = sum(component.lost_files for component in components)
    size = sum(component.lost_bytes for component in components)
    if not files:
        return ""
    known = f" ({size:,} byte{'' if size == 1 else 's'} or more)" if size else ""
    return f"{files:,} file{'' if files == 1 else 's'} vanished unread{known}"


def status_of(topology: Topology) -> Status:
    components = [_of_component(node, topology) for node in topology.config.graph.nodes.values()]
    problems = [
        f"{each.kind}s.{each.name} has failed for {each.failing_for:.0f} s: {each.trouble}"
        for each in components
        if each.failing_for is not None and each.failing_for >= UNHEALTHY_AFTER
    ]
    if topology.commit_log.dead_letters_full:
        problems.append("the dead letters are full, so reading waits")
    if problem := topology.state.write_problem():
        problems.append(f"the state cannot be written: {safe(problem)}")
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
        topology.commit_log.dead_letter_counts()[node.name],
    )
    if meter.errors and time.monotonic() - meter.last_error_at < WARNING_SHOWN_FOR and node.kind != "sink":
        status.trouble = safe(meter.last_error)
    if node.kind == "sink" and (queue := topology.commit_log.queues.get(node.name)):
        _add_queue(status, queue)
    if stage := topology.pipeline.stages.get(node.name):
        _add_stage(status, stage, topology)
    if source := topology.sources.get(node.name):
        _add_retries(status, source.runner.retrying)
        status.has_ended = not source.thread.is_alive()
        status.is_held_back = node.name in topology.pipeline.paused or not topology.pipeline.has_room_after(
            node.name
        )
        if source.runner.is_open:
            with suppress(Exception):  # a plugin's failure here must not hide the other figures
                status.lag = source.runner.source.lag()
            with suppress(Exception):
                status.warnings = list(map(safe, source.runner.source.current_warnings()))
    return status


def _add_retries(status: ComponentStatus, retrying: Retrying) -> None:
    status.retries = retrying.count
    if failure := retrying.failure:
        status.failing_for, status.trouble = time.monotonic() - failure.since, safe(failure.reason)


def _add_stage(status: ComponentStatus, stage: Stage, topology: Topology) -> None:
    status.undelivered, since = stage.waiting.count, stage.busy_since
    busy_for = time.monotonic() - since if since else 0
    if busy_for > SLOW_CALL:
        status.is_slow = True
        status.trouble = safe(
            f"one call has taken {busy_for:.0f} s so far{topology.pipeline.activity_of(stage)}"
        )
        status.failing_for = busy_for if busy_for > HUNG_CALL else None
    elif status.undelivered * stage.size.seconds_per_event > SLOW_CALL:
        status.is_slow = True
        status.trouble = (
            f"it takes {stage.size.seconds_per_event * 1000:.3g} ms an event, so its sources wait"
        )
    _add_retries(status, stage.retrying)


def _add_queue(status: ComponentStatus, queue: SinkQueue) -> None:
    status.outputs = {MAIN: Traffic(queue.delivered, queue.delivered_size)}
    status.retries, status.undelivered = queue.retries, queue.undelivered
    status.spool_size, status.spool_limit = queue.room.spool_size, int(queue.limits.spool)
    status.lag_seconds, status.dropped = queue.lag, queue.dropped
    status.is_batching = status.undelivered > 0 and queue.lag < queue.limits.batch_wait
    if failure := queue.failure():
        status.failing_for, status.trouble = time.monotonic() - failure.since, safe(failure.reason)

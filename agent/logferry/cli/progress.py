"""The progress bar and the summary of `logferry run --once`."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from logferry.engine.status import ComponentStatus, describe_losses, status_of
from logferry.engine.topology import Topology

REFRESH_INTERVAL = 0.2


@contextmanager
def showing_progress(topology: Topology) -> Iterator[None]:
    components = [node.component for node in topology.config.graph.nodes.values() if node.component]
    # Show no bar if a stdin source or a stdout sink uses the terminal, since it would garble their lines.
    descriptors = [{"stdin": 0, "stdout": 1}.get(component.type_name, -1) for component in components]
    if not (sys.stderr and sys.stderr.isatty()) or any(map(os.isatty, descriptors)):
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, done = bar.add_task("", total=None), threading.Event()

    def follow() -> None:
        max_lag = 0
        while not done.wait(REFRESH_INTERVAL):
            components = status_of(topology).components
            lag = sum(component.lag or 0 for component in components)
            max_lag = max(max_lag, lag)
            read, delivered = (sum(map(_out, _of(components, kind))) for kind in ("source", "sink"))
            figures = f"{read:,} read, {delivered:,} delivered"
            bar.update(task, total=max_lag or None, completed=max_lag - lag, description=figures)

    with bar:
        threading.Thread(target=follow, daemon=True).start()
        try:
            yield
        finally:
            done.set()


def summary(topology: Topology, seconds: float) -> str:
    components = status_of(topology).components
    read = sum(map(_out, _of(components, "source")))
    delivered = ", ".join(f"{_out(sink):,} to {sink.name}" for sink in _of(components, "sink"))
    parts = [f"read {read:,} event{'' if read == 1 else 's'} in {seconds:.1f} s", f"delivered {delivered}"]
    if kept := sum(component.undelivered for component in components):
        parts.append(f"kept {kept:,} for the next run")
    if dead_letters := sum(component.dead_letters for component in components):
        parts.append(f"{dead_letters:,} to the dead letters")
    if dropped := sum(component.dropped for component in components):
        parts.append(f"dropped {dropped:,} from a full spool")
    if losses := describe_losses(components):
        parts.append(losses)
    return "logferry: " + "; ".join(parts)


def _of(components: list[ComponentStatus], kind: str) -> list[ComponentStatus]:
    return [component for component in components if component.kind == kind]


def _out(component: ComponentStatus) -> int:
    return sum(traffic.events for traffic in component.outputs.values())

"""`logferry top`."""

import os
import select
import sys
import termios
import time
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click
import msgspec
from rich import box
from rich.console import Console, Group
from rich.filesize import decimal
from rich.live import Live
from rich.table import Table
from rich.text import Text

from logferry.api.components import MAIN
from logferry.api.errors import Fatal
from logferry.cli.common import CONFIG, state_dir_of_agent
from logferry.engine.status import ComponentStatus, Status, Traffic, describe_losses
from logferry.messages.log import printable
from logferry.messages.phrases import counted, duration
from logferry.service import control

RESPONSE_TIMEOUT = 10.0
FIRST_INTERVAL = 0.5
MAX_LINES_OF_A_KIND = 5
NUMERIC_COLUMNS = ("IN/S", "OUT/S", "TOTAL", "LAG", "AGE", "SPOOL", "DEAD")
KINDS = ("source", "transform", "sink")


@click.command()
@click.argument("config", type=CONFIG, required=False)
@click.option(
    "--interval", default=1.0, show_default=True, type=click.FloatRange(0.1, 3600), help="Seconds a frame."
)
@click.option("--once", is_flag=True, help="Print one frame, as it does when the output is no terminal.")
def top(config: Path | None, interval: float, once: bool) -> None:
    """Show the running pipeline: rates, lag, and the sink that is stuck."""
    state_dir, console = state_dir_of_agent(config), Console()

    def fetch_status() -> Status:
        lines = control.send_request(state_dir, control.ControlRequest("status"), RESPONSE_TIMEOUT)
        return msgspec.json.decode(control.first_line(lines), type=Status)

    before = fetch_status()
    if once or not console.is_terminal:
        time.sleep(interval)
        console.print(frame(before, fetch_status()))
        return
    wait = min(interval, FIRST_INTERVAL)
    with suppress(KeyboardInterrupt), _single_keys(), Live(screen=True, auto_refresh=False) as live:
        while not _quits_within(wait):
            try:
                now = fetch_status()
                live.update(Group(frame(before, now), Text("\nq quits", "dim")), refresh=True)
                before, wait = now, interval
            except Fatal as error:  # the agent may be restarting
                live.update(Text(printable(f"{error} (q quits)"), "red"), refresh=True)


@contextmanager
def _single_keys() -> Iterator[None]:
    """Make the terminal pass on each key at once, without waiting for Enter."""
    if not sys.stdin.isatty():
        yield
        return
    settings = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    keys = termios.tcgetattr(sys.stdin)
    keys[tty.CC][termios.VSUSP] = b"\0"  # disable Ctrl-Z, which would leave the shell on the alternate screen
    termios.tcsetattr(sys.stdin, termios.TCSANOW, keys)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, settings)


def _quits_within(seconds: float) -> bool:
    deadline, keys = time.monotonic() + seconds, [sys.stdin] if sys.stdin.isatty() else []
    while select.select(keys, [], [], max(0, deadline - time.monotonic()))[0]:
        typed = os.read(sys.stdin.fileno(), 64)
        if not typed or b"q" in typed.lower():
            return True
    return False


def frame(before: Status, now: Status) -> Group:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in ("COMPONENT", "TYPE", *NUMERIC_COLUMNS, "STATE"):
        table.add_column(heading, justify="right" if heading in NUMERIC_COLUMNS else "left", no_wrap=True)
    earlier, troubles = {component.name: component for component in before.components}, []
    for component in sorted(now.components, key=lambda component: KINDS.index(component.kind)):
        for row in _rows(earlier.get(component.name, component), component, now.at - before.at):
            table.add_row(*row)
        if component.trouble:
            colour = "red" if component.kind == "sink" else "yellow"
            troubles.append(Text.assemble((f"{component.name}: ", f"bold {colour}"), component.trouble))
        for warning in _first_few(component.warnings):
            troubles.append(Text.assemble((f"{component.name}: ", "bold yellow"), warning))
        if component.dropped:
            dropped = f"dropped {counted(component.dropped, 'event')} when its spool was full"
            troubles.append(Text.assemble((f"{component.name}: ", "bold red"), dropped))
        if losses := describe_losses([component]):
            troubles.append(Text.assemble((f"{component.name}: ", "bold red"), losses))
    troubles += [Text(problem, "red") for problem in now.problems if not problem.startswith("sinks.")]
    if now.refused_reload:
        troubles.append(Text("the last reload was refused, and the old config stays at work:", "bold red"))
        troubles += [Text(f"  {mistake}", "red") for mistake in _first_few(now.refused_reload)]
    return Group(table, Text(), *troubles) if troubles else Group(table)


def _first_few(lines: list[str]) -> list[str]:
    """One long list must not push the other troubles off the screen."""
    more = len(lines) - MAX_LINES_OF_A_KIND
    return [*lines[:MAX_LINES_OF_A_KIND], f"and {more} more"] if more > 1 else lines


def _rows(before: ComponentStatus, now: ComponentStatus, seconds: float) -> Iterator[list[Text | str]]:
    def rate(old: dict[str, Traffic], new: dict[str, Traffic], ports: list[str]) -> str:
        events = sum(new[port].events - old.get(port, new[port]).events for port in ports)
        return _short(max(events, 0) / seconds) if ports else ""

    main = [MAIN] if MAIN in now.outputs else []
    if now.lag:
        behind = decimal(now.lag).replace("bytes", "B")
    else:
        behind = _short(now.undelivered) if now.undelivered else ""
    yield [
        Text(now.name, "bold"),
        Text(printable(now.type), "cyan"),
        rate(before.inputs, now.inputs, list(now.inputs)),
        rate(before.outputs, now.outputs, main),
        _short(now.outputs[MAIN].events) if main else "",
        behind,
        duration(now.lag_seconds) if now.lag_seconds >= 1 else "",
        decimal(now.spool_size).replace("bytes", "B") if now.spool_size else "",
        Text(_short(now.dead_letters) if now.dead_letters else "", "red"),
        _state(now),
    ]
    for port, traffic in now.outputs.items():
        if port != MAIN and traffic.events:
            out = rate(before.outputs, now.outputs, [port])
            yield [Text(printable(f" .{port}"), "dim"), "", "", out, _short(traffic.events)]


def _state(component: ComponentStatus) -> Text:
    if component.failing_for is not None:
        minutes, seconds = divmod(int(component.failing_for), 60)
        return Text(f"stuck {minutes}:{seconds:02}", "bold red")
    if component.is_slow:
        return Text("slow", "yellow")
    if component.has_ended:
        return Text("ended", "dim")
    if component.is_held_back:
        return Text("held back", "yellow")
    if component.is_batching:
        return Text("batching", "green")
    if component.spool_size:
        return Text("catching up", "yellow")
    return Text("warning", "yellow") if component.trouble or component.warnings else Text("ok", "green")


def _short(number: float) -> str:
    for unit, scale in (("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= scale:
            return f"{number / scale:.1f}{unit}"
    return f"{number:.0f}"

"""`logferry preview`."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import click

from logferry.cli.common import config_argument
from logferry.cli.running import load
from logferry.config import Output
from logferry.engine.dry_run.preview import ComponentPreview, sample_of
from logferry.engine.dry_run.preview import preview as run_preview
from logferry.messages.log import safe
from logferry.messages.phrases import counted, suggest
from logferry.messages.redaction import redact
from logferry_native.events.batch import Batch

MAX_SAMPLE_BYTES = 16 << 20


@click.command()
@config_argument
@click.option(
    "--input",
    "sample",
    type=click.File("rb"),
    help="Use this file (- is standard input) as the sources' input.",
)
@click.option("--source", "names", multiple=True, metavar="NAME", help="Use only this source.")
@click.option(
    "--lines",
    default=1000,
    show_default=True,
    type=click.IntRange(1),
    help="Events to take from each source.",
)
@click.option(
    "--show", default=10, show_default=True, type=click.IntRange(0), help="Events to print for each port."
)
@click.option(
    "--json", "as_json", is_flag=True, help="Print every event, count and dead letter as a line of JSON."
)
def preview(
    config: Path, sample: BinaryIO | None, names: tuple[str, ...], lines: int, show: int, as_json: bool
) -> None:
    """Show what leaves each component and port, sending nothing and saving nothing.

    The sample is the start of each source's own input, unless --input gives one.
    """
    loaded = load(config)
    sources = [node.name for node in loaded.graph.of_kind("source")]
    for name in set(names).difference(sources):
        raise click.BadParameter(f'no source "{name}"; {suggest(name, sources)}', param_hint="--source")
    data = sample.read(MAX_SAMPLE_BYTES) if sample else None
    samples = [
        (Output(name), sample_of(loaded, name, data)[:lines]) for name in dict.fromkeys(names or sources)
    ]
    for seen in run_preview(loaded, samples):
        read = {
            port: e for port, e in seen.ports.items() if Output(seen.node.name, port) in loaded.graph.read
        }
        seen = seen._replace(ports=read or seen.ports)
        for line in _as_json(seen) if as_json else _as_text(seen, show):
            click.echo(line)


def _lines_of(events: Batch) -> list[str]:
    return events.to_ndjson().decode().split("\n")[:-1]


def _as_text(seen: ComponentPreview, show: int) -> Iterator[str]:
    for port, events in seen.ports.items():
        verb = "would get " if seen.node.place.startswith("sinks.") else ""
        yield (
            click.style(f"{seen.node.place}.{port}".strip("."), bold=True)
            + f": {verb}{counted(len(events), 'event')}"
        )
        yield from (f"  {line}" for line in _lines_of(events[:show]))
        if len(events) > show > 0:
            yield f"  ... and {len(events) - show} more"
    for what, count in seen.counts.items():
        yield click.style(f"{seen.node.place}: {what}: {count}", fg="yellow")
    if seen.dead_letters:
        yield click.style(f"{seen.node.place}: {counted(len(seen.dead_letters), 'dead letter')}", fg="red")
    for reason, event in seen.dead_letters[:show]:
        yield f"  {safe(reason)}: {_lines_of(event)[0]}"


def _as_json(seen: ComponentPreview) -> list[str]:
    name = seen.node.name
    records: list[dict[str, object]] = [
        {"port": port, "event": event} for port, events in seen.ports.items() for event in events
    ]
    records += [{"counted": what, "count": count} for what, count in seen.counts.items()]
    records += [{"dead_letter": redact(reason), "event": event[0]} for reason, event in seen.dead_letters]
    return _lines_of(Batch({"component": name, **record} for record in records))

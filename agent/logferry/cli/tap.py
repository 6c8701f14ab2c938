"""`logferry tap`."""

import itertools
import os
from contextlib import suppress
from pathlib import Path

import click
import msgspec

from logferry.cli.common import state_dir_of_agent
from logferry.messages.log import printable
from logferry.service import control


@click.command()
@click.argument("words", nargs=-1, required=True, metavar="[CONFIG] NAME")
@click.option(
    "--rate", default=10.0, show_default=True, type=click.FloatRange(0.01, 1e6), help="Most events a second."
)
@click.option("--count", "-n", type=click.IntRange(1), help="Stop after this many.")
def tap(words: tuple[str, ...], rate: float, count: int | None) -> None:
    """Print a sample of the live events at a port, changing nothing.

    NAME is a source, a transform or one of its ports; or a sink, for what it is given.
    """
    if len(words) > 2:
        raise click.UsageError("give one NAME, and at most one CONFIG")
    *config, name = words if os.path.exists(words[0]) or not os.path.exists(words[-1]) else words[::-1]
    state_dir = state_dir_of_agent(Path(config[0]) if config else None)
    lines = control.send_request(state_dir, control.ControlRequest("tap", printable(name)[:500], rate))
    for mistake in msgspec.json.decode(control.first_line(lines), type=control.ControlResponse).mistakes:
        raise click.BadParameter(mistake, param_hint="NAME")
    with suppress(KeyboardInterrupt):
        for line in itertools.islice(lines, count):
            click.echo(line, nl=False)

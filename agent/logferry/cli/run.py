"""`logferry run` and `logferry check`."""

import signal
import sys
from pathlib import Path

import click

from logferry.cli.common import FAILED, config_argument, counted, load, log, run_until_stopped
from logferry.engine import Agent
from logferry.log import printable
from logferry.registry import KINDS


@click.command()
@config_argument
@click.option("--once", is_flag=True, help="Read what is there now, deliver it, and exit.")
def run(config: Path, once: bool) -> None:
    """Run until SIGTERM or SIGINT, or until every source has ended."""
    agent = Agent(load(config), once=once)
    # By default it would kill the agent, and logrotate scripts send it freely.
    signal.signal(
        signal.SIGHUP, lambda *_: log.warning("SIGHUP is ignored; restart to apply a changed config")
    )
    if not run_until_stopped(agent).ok:
        sys.exit(FAILED)


@click.command()
@config_argument
def check(config: Path) -> None:
    """Report every mistake in a config, touching no state and no network."""
    graph = load(config).graph
    counts = ", ".join(counted(len(graph.of_kind(kind)), kind) for kind in KINDS)
    click.echo(printable(f"{config} is valid: {counts}"))

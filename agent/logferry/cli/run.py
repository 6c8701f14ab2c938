"""`logferry run`, `logferry check` and `logferry reload`."""

from pathlib import Path

import click
import msgspec

from logferry.cli.common import CONFIG, config_argument, state_dir_of_agent
from logferry.cli.running import load, run_agent
from logferry.config import ConfigError
from logferry.config.registry import KINDS
from logferry.messages.log import printable
from logferry.messages.phrases import counted
from logferry.service import control


@click.command()
@config_argument
@click.option("--once", is_flag=True, help="Read what is there now, deliver it, and exit.")
@click.option("--quiet", "-q", is_flag=True, help="With --once: show no progress, announcements or summary.")
def run(config: Path, once: bool, quiet: bool) -> None:
    """Run until SIGTERM or SIGINT. SIGHUP reloads the config."""
    run_agent(config, once=once, quiet=quiet)


@click.command()
@config_argument
def check(config: Path) -> None:
    """Report every mistake in a config, touching no state and no network."""
    graph = load(config).graph
    counts = ", ".join(counted(len(graph.of_kind(kind)), kind) for kind in KINDS)
    click.echo(printable(f"{config} is valid: {counts}"))


@click.command()
@click.argument("config", type=CONFIG, required=False)
def reload(config: Path | None) -> None:
    """Reload the running agent, as SIGHUP does, and say how it went."""
    response = control.first_line(
        control.send_request(state_dir_of_agent(config), control.ControlRequest("reload"))
    )
    result = msgspec.json.decode(response, type=control.ControlResponse)
    if result.mistakes:
        raise ConfigError([*result.mistakes, "the old config stays at work"])
    click.echo("\n".join([*result.announcements, "reloaded"]))

"""`logferry run`, `logferry check` and `logferry reload`."""

import importlib
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
import msgspec

from logferry.cli.common import CONFIG, config_argument, load, run_until_stopped, state_dir_of_agent
from logferry.cli.exit_codes import FAILED
from logferry.config import Config, ConfigError
from logferry.config.registry import KINDS
from logferry.engine import Agent
from logferry.messages.log import hide_announcements, printable
from logferry.messages.phrases import counted
from logferry.service import control
from logferry.service.host import ServiceHost


@click.command()
@config_argument
@click.option("--once", is_flag=True, help="Read what is there now, deliver it, and exit.")
@click.option("--quiet", "-q", is_flag=True, help="With --once: show no progress, announcements or summary.")
def run(config: Path, once: bool, quiet: bool) -> None:
    """Run until SIGTERM or SIGINT. SIGHUP reloads the config."""

    def load_again() -> Config:
        importlib.invalidate_caches()  # a plugin may have been installed
        return load(config)

    began, early_hangups = time.monotonic(), []
    # Without a handler, SIGHUP kills the process.
    signal.signal(signal.SIGHUP, lambda *_: early_hangups.append(True))
    if once and quiet:
        hide_announcements()
    agent = Agent(load(config), once=once)
    host = ServiceHost(agent, load_again)
    signal.signal(signal.SIGHUP, lambda *_: agent.call_soon(host.reload))
    if early_hangups:
        agent.call_soon(host.reload)

    @contextmanager
    def services() -> Iterator[None]:
        with host.serving():
            if once and not quiet:
                from logferry.cli.progress import showing_progress

                with showing_progress(agent.topology):
                    yield
            else:
                yield

    outcome = run_until_stopped(agent, services())
    if once and not quiet:
        from logferry.cli.progress import summary

        click.echo(summary(agent.topology, time.monotonic() - began), err=True)
    if not outcome.ok:
        sys.exit(FAILED)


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

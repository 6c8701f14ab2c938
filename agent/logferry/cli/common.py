"""What the commands share: exit statuses, loading a config, and running an agent."""

import gc
import logging
import resource
import signal
from pathlib import Path
from typing import Any

import click

from logferry.config import Config, ConfigError, load_config
from logferry.engine import Agent, Outcome
from logferry.errors import Fatal
from logferry.log import log_to_stderr, printable
from logferry.registry import Registry
from logferry_native.memory import keep_freed_memory

log = logging.getLogger("logferry")
FAILED, BAD_CONFIG = 1, 2
MOST_DESCRIPTORS = 65536

config_argument = click.argument("config", type=click.Path(path_type=Path, readable=False))


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        log_to_stderr()
        try:
            return super().invoke(ctx)
        except ConfigError as error:
            show_mistakes(error)
            ctx.exit(BAD_CONFIG)
        except Fatal as error:
            log.error("%s", error)
            ctx.exit(FAILED)


def show_mistakes(error: ConfigError) -> None:
    for line in error.lines:
        click.echo(printable(line), err=True)


def load(path: Path) -> Config:
    registry = Registry()
    config = load_config(path, registry)
    for plugin, reason in registry.failures.items():
        log.warning("the plugin %s failed to load, and this config does not need it: %s", plugin, reason)
    return config


def run_until_stopped(agent: Agent) -> Outcome:
    keep_freed_memory()
    gc.set_threshold(20_000)  # a batch makes thousands of objects that die together
    gc.freeze()  # what was imported lives for good, and need not be searched for cycles
    # A file that is held open can be read to its end even after it is deleted.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MOST_DESCRIPTORS)), hard))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: agent.stop())
    outcome = agent.run()
    if outcome.dead_letters:
        log.warning(
            "%s went to the dead letters; see `logferry dead-letters list CONFIG`",
            counted(outcome.dead_letters, "event"),
        )
    return outcome


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"

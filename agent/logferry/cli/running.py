"""Loads a config and runs its agent. A service does so without importing click."""

import gc
import importlib
import logging
import resource
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from logferry.cli.exit_codes import FAILED
from logferry.config import Config, Document, config_of
from logferry.config.registry import Registry
from logferry.engine import Agent, Outcome
from logferry.messages.log import hide_announcements
from logferry.messages.phrases import counted
from logferry.service.host import ServiceHost
from logferry_native.core.deadline import exit_after
from logferry_native.core.memory import keep_freed_memory

log = logging.getLogger("logferry")
MAX_DESCRIPTORS = 65536
# Seconds after SIGTERM, whatever a plugin does. systemd and Kubernetes allow at least 30.
EXITS_WITHIN = 28


def load(path: Path, *, needs_secrets: bool = True) -> Config:
    registry, document = Registry(), Document.read(path)
    document.needs_secrets = needs_secrets
    config = config_of(document, registry)
    for plugin, reason in registry.failures.items():
        log.warning("the plugin %s failed to load, and this config does not need it: %s", plugin, reason)
    return config


def run_agent(config: Path, *, once: bool = False, quiet: bool = False) -> None:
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
    if once and not quiet and sys.stderr:  # if that is closed, `print` would write among the events on stdout
        from logferry.cli.progress import summary

        print(summary(agent.topology, time.monotonic() - began), file=sys.stderr)
    if not outcome.ok:
        sys.exit(FAILED)


def run_until_stopped(agent: Agent, services: AbstractContextManager[object] | None = None) -> Outcome:
    keep_freed_memory()
    gc.set_threshold(20_000)  # a batch creates thousands of short-lived objects, so collect less often
    gc.freeze()  # imported objects are never freed, so the collector need not scan them
    # Raise the limit on open files: sources keep files open, to finish reading them after deletion.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, MAX_DESCRIPTORS)), hard))
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: agent.stop())
    exit_after([signal.SIGTERM, signal.SIGINT], EXITS_WITHIN)
    outcome = agent.run(services)
    if outcome.dead_letters:
        log.warning(
            "%s went to the dead letters; see `logferry dead-letters list CONFIG`",
            counted(outcome.dead_letters, "event"),
        )
    return outcome

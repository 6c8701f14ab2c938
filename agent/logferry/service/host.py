"""Runs an agent as a service: reloads, the control socket, metrics and systemd notifications."""

from __future__ import annotations

import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

import msgspec

from logferry.api.errors import Fatal, explain
from logferry.config import Config, ConfigError
from logferry.engine import Agent
from logferry.messages.log import ALWAYS_LOG, safe
from logferry.service.control import ControlRequest, ControlResponse, ControlServer
from logferry.service.systemd import Systemd

if TYPE_CHECKING:
    from logferry.service.metrics import MetricsServer

log = logging.getLogger("logferry")


class ServiceHost:
    def __init__(self, agent: Agent, load: Callable[[], Config]) -> None:
        self._agent, self._load, self._systemd = agent, load, Systemd()
        self._metrics: MetricsServer | None = None
        self._reload_mistakes: list[str] = []
        self._stopping = threading.Event()

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Serve the control socket and the metrics, and notify systemd, until the block ends."""
        config = self._agent.topology.config
        with ExitStack() as stack:
            try:
                stack.callback(ControlServer(config.state_dir, self._respond).close)
            except OSError as error:
                log.warning(
                    "cannot make a socket in %s (%s), so top, tap, reload and spool move will not work; "
                    "SIGHUP will",
                    config.state_dir,
                    error.strerror,
                )
            self._serve_metrics(config)
            stack.callback(self._serve_metrics, None)
            if self._systemd.ping_interval:
                threading.Thread(target=self._ping, name="watchdog", daemon=True).start()
            self._systemd.notify("READY=1")
            stack.callback(self._systemd.notify, "STOPPING=1")
            stack.callback(self._stopping.set)
            yield

    def reload(self) -> ControlResponse:
        """Reload the config, on the agent's thread. If there are mistakes, the old config stays."""
        self._systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        mistakes, announcements = [], []
        try:
            config = self._load()
            self._serve_metrics(config)
            announcements = list(map(safe, self._agent.topology.switch(config)))
            log.info("reloaded the config", extra=ALWAYS_LOG)
        except (ConfigError, Fatal) as error:
            mistakes = list(map(safe, error.lines if isinstance(error, ConfigError) else [explain(error)]))
            for line in [*mistakes, "the config was not reloaded, and the old one stays at work"]:
                log.error("%s", line, extra=ALWAYS_LOG)
            try:
                self._serve_metrics(self._agent.topology.config)
            except Fatal as lost:
                log.error("%s", lost)
        self._reload_mistakes = mistakes
        self._systemd.notify("READY=1", "STATUS=The last reload was refused" if mistakes else "STATUS=")
        return ControlResponse(mistakes, announcements)

    def _serve_metrics(self, config: Config | None) -> None:
        """Start, move or stop the metrics server to match the config. None stops it."""
        wanted = config.settings.metrics if config and not self._agent.once else None
        if self._metrics and (wanted is None or wanted.listen != self._metrics.address):
            self._metrics.close()
            self._metrics = None
        if wanted and not self._metrics:
            from logferry.service.metrics import MetricsServer  # slow to import

            self._metrics = MetricsServer(wanted.listen, self._agent, lambda: bool(self._reload_mistakes))

    def _ping(self) -> None:
        while not self._stopping.wait(self._systemd.ping_interval):
            if self._agent.is_stuck:
                log.error("a transform or the state's disk has hung; systemd will restart the agent")
            else:
                self._systemd.notify("WATCHDOG=1")

    def _respond(self, request: ControlRequest) -> Iterator[bytes]:
        if request.asks == "status":
            from logferry.engine.status import status_of

            status = status_of(self._agent.topology)
            status.refused_reload = self._reload_mistakes
            yield msgspec.json.encode(status) + b"\n"
        elif request.asks == "tap":
            from logferry.service.tap import tap

            yield from tap(self._agent.topology, request.port, request.rate)
        elif request.asks == "move":
            from logferry.service.move import move

            yield msgspec.json.encode(move(self._agent.topology, request.sink, request.first)) + b"\n"
        else:
            results: queue.SimpleQueue[ControlResponse] = queue.SimpleQueue()
            self._agent.call_soon(lambda: results.put(self.reload()))
            while not self._stopping.is_set():
                with suppress(queue.Empty):
                    yield msgspec.json.encode(results.get(timeout=1)) + b"\n"
                    return

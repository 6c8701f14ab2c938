"""Prometheus metrics and the health check, over HTTP."""

from __future__ import annotations

import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from logferry.api.errors import Fatal
from logferry.api.option_types import Address
from logferry.engine import Agent
from logferry.engine.status import ComponentStatus, status_of

MAX_CLIENTS = 16
Family = type[CounterMetricFamily] | type[GaugeMetricFamily]
Getter = Callable[[ComponentStatus], float | None]


def _of_sinks(getter: Getter) -> Getter:
    return lambda status: getter(status) if status.kind == "sink" else None


def _of_sources(getter: Getter) -> Getter:
    return lambda status: getter(status) if status.kind == "source" else None


_METRICS: list[tuple[Family, str, str, Getter]] = [
    (CounterMetricFamily, "errors", "Warnings and errors, logged or held back.", lambda c: c.errors),
    (CounterMetricFamily, "dead_letters", "Events set aside.", lambda c: c.dead_letters),
    (CounterMetricFamily, "retries", "Failures after which a sink waited.", _of_sinks(lambda c: c.retries)),
    (CounterMetricFamily, "dropped_events", "Given up by a full spool.", _of_sinks(lambda c: c.dropped)),
    (CounterMetricFamily, "lost_files", "Files that vanished unread.", _of_sources(lambda c: c.lost_files)),
    (CounterMetricFamily, "lost_bytes", "Their unread bytes, if known.", _of_sources(lambda c: c.lost_bytes)),
    (GaugeMetricFamily, "lag_bytes", "Input that waits to be read.", lambda c: c.lag),
    (GaugeMetricFamily, "lag_seconds", "The backlog's age.", _of_sinks(lambda c: c.lag_seconds)),
    (GaugeMetricFamily, "undelivered_events", "In memory or spooled.", _of_sinks(lambda c: c.undelivered)),
    (GaugeMetricFamily, "spool_bytes", "The spool's size.", _of_sinks(lambda c: c.spool_size)),
    (GaugeMetricFamily, "spool_limit_bytes", "Its spool_size.", _of_sinks(lambda c: c.spool_limit)),
    (GaugeMetricFamily, "failing_seconds", "The outage's age.", _of_sinks(lambda c: c.failing_for or 0)),
]
_LABELS = ["component", "kind", "type"]


class _AgentCollector(Collector):
    def __init__(self, agent: Agent, reload_failed: Callable[[], bool]) -> None:
        self._agent, self._reload_failed = agent, reload_failed

    def collect(self) -> Iterator[Metric]:
        status = status_of(self._agent.topology)
        labelled = [([c.name, c.kind, c.type], c) for c in status.components]
        for direction, meaning in (("in", "taken in"), ("out", "passed on, or by a sink delivered")):
            for unit, what in (("events", "Events"), ("bytes", "About the size as JSON of the events")):
                flow = CounterMetricFamily(
                    f"logferry_{unit}_{direction}", f"{what} {meaning}.", None, [*_LABELS, "port"]
                )
                for labels, component in labelled:
                    for port, traffic in (
                        component.inputs if direction == "in" else component.outputs
                    ).items():
                        flow.add_metric([*labels, port or "main"], getattr(traffic, unit))
                yield flow
        for family, name, meaning, getter in _METRICS:
            metric = family(f"logferry_{name}", meaning, labels=_LABELS)
            for labels, component in labelled:
                if (value := getter(component)) is not None:
                    metric.add_metric(labels, value)
            yield metric
        noted = CounterMetricFamily("logferry_noted", "A component's own counts.", labels=[*_LABELS, "what"])
        for labels, component in labelled:
            for what, count in component.counts.items():
                noted.add_metric([*labels, what], count)
        yield noted
        yield GaugeMetricFamily("logferry_healthy", "What /health says.", not status.problems)
        yield GaugeMetricFamily(
            "logferry_reload_failed", "The last reload was refused.", self._reload_failed()
        )


class MetricsServer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, address: Address, agent: Agent, reload_failed: Callable[[], bool]) -> None:
        super().__init__((address.host, address.port), _Handler, bind_and_activate=False)
        self.socket.close()
        try:
            self.socket = address.bind()
        except OSError as error:
            raise Fatal(
                f"metrics: cannot listen on {address}: {error.strerror}; give another listen"
            ) from None
        self.address, self.agent, self.registry = address, agent, CollectorRegistry()
        self.registry.register(_AgentCollector(agent, reload_failed))
        ProcessCollector(registry=self.registry)
        self._clients: list[socket.socket] = []
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._serve, name="metrics", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self.socket.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self.socket.close()

    def _serve(self) -> None:
        while not self._closed.is_set():  # serve_forever would wake twice a second
            self.handle_request()

    def verify_request(self, request: Any, client_address: object) -> bool:
        self._clients = [client for client in self._clients if client.fileno() >= 0] + [request]
        if (
            len(self._clients) > MAX_CLIENTS
        ):  # drop the oldest, so that idle clients cannot block the health check
            with suppress(OSError):
                self._clients.pop(0).shutdown(socket.SHUT_RDWR)
        return True

    def handle_error(self, request: object, client_address: object) -> None:
        """Log nothing: clients that disconnect or send garbage are routine."""


class _Handler(BaseHTTPRequestHandler):
    timeout = 10
    server: MetricsServer

    def log_message(self, format: str, *args: object) -> None:
        pass

    def version_string(self) -> str:
        return "logferry"

    def do_GET(self) -> None:
        path, agent = self.path.partition("?")[0], self.server.agent
        if path == "/metrics":
            self._respond(200, generate_latest(self.server.registry), "; version=0.0.4")
        elif path in ("/health", "/live"):
            problems = ["the pipeline is stuck"] if agent.is_stuck else []
            problems += status_of(agent.topology).problems if path == "/health" else []
            self._respond(503 if problems else 200, "\n".join([*(problems or ["ok"]), ""]).encode())
        else:
            self._respond(404, b"try /metrics, /health or /live\n")

    do_HEAD = do_GET

    def _respond(self, status: int, body: bytes, parameters: str = "") -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"text/plain{parameters}; charset=utf-8")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

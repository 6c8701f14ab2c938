"""Samples the events that pass a port, for `logferry tap`. The pipeline never waits for the client."""

import threading
import time
from collections.abc import Iterator

import msgspec

from logferry.api.components import UNNAMED
from logferry.engine.topology import Topology
from logferry.messages.phrases import suggest
from logferry.service.control import ControlResponse
from logferry_native.events.batch import Batch

MAX_WAITING_BYTES = 4 << 20
CLIENT_CHECK_INTERVAL = 0.5


class _Sampler:
    """Buffers up to `rate` events a second from one port, using a token bucket."""

    def __init__(self, port: str, rate: float) -> None:
        self._port, self._rate = port, rate
        self._tokens, self._at = max(rate, 1), time.monotonic()
        self._taken: list[bytes] = []
        self._lock, self._has_taken = threading.Lock(), threading.Event()

    def __call__(self, port: str, events: Batch) -> None:
        if port != self._port:
            return
        now = time.monotonic()
        self._tokens, self._at = (
            min(self._tokens + (now - self._at) * self._rate, max(self._rate, 1)),
            now,
        )
        count = min(int(self._tokens), len(events))
        with self._lock:
            if count and sum(map(len, self._taken)) < MAX_WAITING_BYTES:
                self._tokens -= count
                self._taken.append(events[:count].to_ndjson())
                self._has_taken.set()

    def take(self) -> bytes:
        self._has_taken.wait(CLIENT_CHECK_INTERVAL)
        with self._lock:
            self._has_taken.clear()
            taken, self._taken = self._taken, []
        return b"".join(taken)


def tap(topology: Topology, name: str, rate: float) -> Iterator[bytes]:
    nodes, ports = topology.config.graph.nodes, topology.config.graph.ports()
    output = ports.get(name.removesuffix(f".{UNNAMED}"))
    if output is None:
        yield (
            msgspec.json.encode(ControlResponse([f'no component or port "{name}"; {suggest(name, ports)}']))
            + b"\n"
        )
        return
    taps, sampler = topology.meters.taps_of(nodes[output.component]), _Sampler(output.port, rate)
    taps.append(sampler)
    try:
        yield msgspec.json.encode(ControlResponse()) + b"\n"
        while output.component in topology.config.graph.nodes:
            yield sampler.take()
    finally:
        taps.remove(sampler)

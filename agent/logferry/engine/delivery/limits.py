"""What a sink's options mean for its queue."""

from __future__ import annotations

import math
from typing import NamedTuple

from logferry.api.components import Sink
from logferry.api.object_sink import ObjectSink

MEMORY_FOR_ALL_SINKS = 4 << 20
MIN_MEMORY_PER_SINK = 2 << 20
MEMORY_PER_REQUEST = 3 << 20
# A routed sink gets this much more for each lane, so that many destinations do not mean tiny requests.
MEMORY_PER_LANE = 48 << 10
# Each of a sink's threads has one request in flight.
MAX_THREADS = 16
# Routing cuts a batch into small parts, and a request costs as much CPU as hundreds of events. So a routed
# sink waits this many seconds for more events.
LINGER = 0.1


class QueueLimits(NamedTuple):
    """The defaults are those of a spool whose sink is not running."""

    memory: int = 0
    """For the events that are not spooled yet."""
    spool: int = 0
    dead_letters: int = 0
    drops_when_full: bool = False
    batch_wait: float = 0.0
    keeps_whole_order: bool = False
    is_routed: bool = False
    spools_everything: bool = False
    in_flight: float = math.inf
    """About the most JSON in all of the sink's requests at one time."""

    @classmethod
    def of(cls, sink: Sink, sink_count: int, dead_letters: int) -> QueueLimits:
        extra_requests = sink.requests_in_flight if sink.is_routed else sink.requests_in_flight - 1
        # One request fills up while the one before it is in flight.
        share = max(min(MEMORY_FOR_ALL_SINKS // sink_count, 2 * sink.batch_size), MIN_MEMORY_PER_SINK)
        for_batches = 2 * (
            sink.batch_size if sink.batch_wait else max(0, sink.batch_size - MEMORY_PER_REQUEST)
        )
        is_streamed = isinstance(sink, ObjectSink)
        return cls(
            share + MEMORY_PER_REQUEST * extra_requests + (0 if is_streamed else for_batches),
            sink.spool_size,
            dead_letters,
            sink.when_full == "drop",
            sink.batch_wait,
            sink.idempotent,
            sink.is_routed,
            is_streamed,
            # `batch_wait` asks for full requests.
            2 * sink.batch_size * sink.requests_in_flight
            if sink.is_routed and not sink.batch_wait
            else math.inf,
        )

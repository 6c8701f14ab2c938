"""Gives a source's events the `timestamp` that they lack."""

import time

from logferry.api.components import Source
from logferry.api.timestamps import format_timestamp
from logferry_native.events.batch import Batch


def with_timestamps(source: Source, batch: Batch) -> Batch:
    if not source.auto_timestamp or None not in (given := batch.values("timestamp")):
        return batch
    now = format_timestamp(time.time_ns())
    return batch.with_values("timestamp", [now if value is None else value for value in given])

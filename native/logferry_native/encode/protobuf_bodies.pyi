from collections.abc import Iterable

from logferry_native.events.batch import Batch

def sls_body(batch: Batch, tags: Batch, left_out: Iterable[str]) -> bytes:
    """The fields of the first event of `tags` are the group's tags."""

def otlp_body(batch: Batch, resource: Batch) -> bytes:
    """One ResourceLogs. The fields of the first event of `resource` are its attributes."""

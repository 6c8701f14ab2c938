"""Whole-batch operations for plugins, over kernels that are loaded on first use."""

from collections.abc import Sequence

from logferry import kernels
from logferry.api.components import Event
from logferry_native.events.batch import Batch
from logferry_native.parse.json import parse_json as parse_json_natively


def group_by(batch: Batch, fields: Sequence[str]) -> list[tuple[Event, Batch]]:
    """Return each distinct set of the fields' values, less absent and null ones, with its events in order."""
    firsts, groups = kernels.group_by(batch, batch, fields)
    columns = {field: firsts.values(field) for field in fields}
    return [
        ({field: values[index] for field, values in columns.items() if values[index] is not None}, group)
        for index, group in enumerate(groups)
    ]


def parse_json(
    batch: Batch, source: str = "message", target: str | None = None, keep_source: bool = True
) -> tuple[Batch, Batch]:
    """Return the events whose `source` is a JSON object, with its members added as they are, and the rest."""
    return parse_json_natively(batch, source, target, keep_source)

"""The base class of sinks that write to key-value stores."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, ClassVar, Literal

from logferry.api.components import Event, Sink
from logferry.api.errors import Fatal, Reject
from logferry.api.options import Option, Problem
from logferry.api.plan import Plan
from logferry_native.events.batch import Batch

KEY = "_key"


class KvSink(Sink):
    """Define `write_rows` and, for a lookup's `table_from`, `read_rows`."""

    idempotent: ClassVar[bool] = True

    collection: Annotated[str, Option("The name of the collection.")]
    lookup_fields: Annotated[tuple[str, ...], Option("The fields of a row. No other is written.")] = ()
    event_fields: Annotated[
        tuple[str, ...], Option("The fields of an event that fill them. By default, those of the same names.")
    ] = ()
    mode: Annotated[
        Literal["append", "replace"],
        Option("`append` makes `_key` from the event's id; `replace` swaps the row under `_key`."),
    ] = "append"

    def write_rows(self, keys: list[str], rows: Batch) -> None:
        """Store each row, whole, under its key. No key comes twice. Raise as `send` does."""
        raise Fatal(f"{type(self).__name__} must define write_rows()")

    def read_rows(self) -> Iterable[Event]:
        """Return every row, with its `_key`. It is called from another thread, and without `open`."""
        raise Fatal(f"{type(self).__name__} cannot be read")

    @property
    def value_fields(self) -> list[str]:
        return [field for field in self.lookup_fields if field != KEY]

    def check(self) -> Iterator[Problem]:
        if self.event_fields and len(self.event_fields) != len(self.lookup_fields):
            counts = f"{len(self.event_fields)} fields, and lookup_fields has {len(self.lookup_fields)}"
            yield Problem(
                "event_fields", f"it has {counts}; they are paired in order, so list as many in each"
            )
        if self.mode == "replace" and KEY not in self.lookup_fields:
            yield Problem(
                "lookup_fields",
                'replace needs the row\'s key; add "_key" here, and the field that holds it to event_fields',
            )
        if self.mode == "replace" and self.requests_in_flight > 1:
            yield Problem("requests_in_flight", "an older row could then replace a newer one; remove it")
        if self.mode == "append" and KEY in self.lookup_fields:
            yield Problem("lookup_fields", 'append makes "_key" itself; remove it, or set mode = "replace"')
        if len(set(self.lookup_fields)) < len(self.lookup_fields):
            yield Problem("lookup_fields", "a field is listed twice; remove one")
        for option, names in (("collection", [self.collection]), ("lookup_fields", self.lookup_fields)):
            if not all(name and "\0" not in name for name in names):
                yield Problem(option, "a name cannot be empty or hold a NUL")

    def plan(self, plan: Plan) -> None:
        if plan.inputs() and not self.lookup_fields:
            plan.report("", 'it writes no field; add lookup_fields = ["NAME", ...]')
        for field in self.event_fields or self.lookup_fields:
            plan.require("event_fields", field)

    def send(self, batch: Batch) -> Mapping[int, Reject]:
        from logferry_native.spl.commands.reshape import Reshape  # imported late, for a quicker start

        sources = dict(zip(self.lookup_fields, self.event_fields or self.lookup_fields, strict=True))
        key_field = sources.pop(KEY, None)
        keys = batch.event_ids() if key_field is None else _keys(batch, key_field)
        latest = {key: index for index, key in enumerate(keys) if key}
        if latest:
            rows = Reshape(sources.items(), keep_matching=True).run(batch.take(latest.values()))[0]
            self.write_rows(list(latest), rows)
        keyless = Reject(f'its key, the field "{key_field}", is missing, empty or not a scalar', certain=True)
        return {index: keyless for index, key in enumerate(keys) if not key}


def _keys(batch: Batch, field: str) -> list[str]:
    """Each event's key, or "" if it has none. Bytes are written in hex, so that no two keys collide."""
    return [
        ""
        if text is None or isinstance(value, list | dict)
        else text.hex()
        if isinstance(value, bytes)
        else text.decode()
        for value, text in zip(batch.values(field), batch.texts(field), strict=True)
    ]

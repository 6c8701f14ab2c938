"""The classes that plugins extend. The host calls each from one thread, unless a method says otherwise."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, cast

from logferry.api.context import Context, Feed
from logferry.api.errors import Fatal, Reject, Retry, explain
from logferry.api.language import Dialect
from logferry.api.option_types import Size
from logferry.api.options import Option, Options
from logferry.api.plan import Plan
from logferry.api.routing import Destination, Routed, Template
from logferry_native.events.batch import Batch
from logferry_native.events.combine import merge
from logferry_native.parse.json import parse_json

Event = dict[str, Any]

MAIN = ""
"""The port that `inputs` feeds, and the output that a component's bare name stands for."""
UNNAMED = "__UNNAMED__"
"""Another name for the main output."""


class Link(NamedTuple):
    """An option of a transform that names a sink. Such a sink needs no `inputs`."""

    option: str
    sink: str
    port: str | None = None
    """The output that the sink is to be given, if any."""


class Component(Options):
    kind: ClassVar[str]
    type_name: ClassVar[str] = ""

    description: Annotated[str, Option("A note for whoever reads the config.")] = ""

    def __init_subclass__(cls, name: str = "") -> None:
        """`name` is what a config gives as `type`."""
        super().__init_subclass__()
        cls.type_name = name

    def plan(self, plan: Plan) -> None:
        """After `check`: learn the inputs' fields, compile expressions, and say what the outputs hold."""

    def open(self, context: Context) -> None:
        """Make run-time state. It is called before any event, and never by `logferry check`."""

    def close(self) -> None:
        """Release what `open` made: at the end, or when a reload replaces the component."""


class Source(Component):
    kind: ClassVar[str] = "source"

    def run(self, feed: Feed) -> None:
        """Emit events until the input ends or `feed.stopping`. Raising stops the agent."""
        raise NotImplementedError(f"{type(self).__name__} must define run()")

    def lag(self) -> int | None:
        """The bytes that wait to be read, if that can be known. Any thread may call it, after `open`."""
        return None

    def sample(self, context: Context, data: bytes | None) -> Batch:
        """For `preview`: the events of `data`, or else some of its own input, read without a trace.

        By default each line of `data` is an event if it is a JSON object, and else a `message`.
        """
        lines = Batch({"message": line.decode(errors="replace")} for line in (data or b"").splitlines())
        return merge(parse_json(lines, "message", keep_source=False))


class Transform(Component):
    """Define one of `process`, `apply` and `apply_ports`."""

    kind: ClassVar[str] = "transform"
    input_ports: ClassVar[Sequence[str]] = ()
    """Ports beside `inputs`, which a config feeds through `ports`. Ties go in this order, MAIN last."""
    side_ports: ClassVar[Sequence[str]] = ()
    """Optional outputs. What leaves by one that nothing reads goes on by the main output."""
    tick_interval: ClassVar[float | None] = None
    """Seconds between calls of `tick`. It is read again after each, so it may be a property."""

    def links(self) -> Iterable[Link]:
        return ()

    def output_ports(self) -> Sequence[str]:
        """The outputs that something must read."""
        return (MAIN,)

    def process(self, event: Event) -> Event | Iterable[Event] | None:
        """Return the event, several, or None to drop it. If it raises, the event is a dead letter."""
        raise Fatal(f"{type(self).__name__} must define process(), apply() or apply_ports()")

    def apply(self, batch: Batch) -> Batch | Mapping[str, Batch]:
        """Return a batch, or one for each port.

        If it raises, the host calls it again with ever smaller parts, and the events that fail
        alone are dead letters.
        """

        def set_aside(index: int, error: Exception) -> None:
            if isinstance(error, Fatal):
                raise error
            self._context.dead_letter(batch[index : index + 1], explain(error))

        return batch.map_events(self.process, set_aside)

    def apply_ports(self, inputs: Mapping[str, Batch]) -> Batch | Mapping[str, Batch]:
        """Like `apply`, with a batch for each port that has events. `positions` gives their order."""
        return self.apply(inputs[MAIN])

    def tick(self) -> Batch | Mapping[str, Batch]:
        """Return the events that the passing of time makes."""
        return {}

    def finish(self) -> Batch | Mapping[str, Batch]:
        """Every source has ended: return the events that are still held. It is not called at a stop."""
        return {}

    def _attach(self, context: Context) -> None:
        # Apart from `open`, so that a plugin need not call super().
        self._context = context


class Sink(Component):
    """Define `write` or `send`. The host does the batching, retries, spool and dead letters."""

    kind: ClassVar[str] = "sink"
    idempotent: ClassVar[bool] = False
    """Sending an event again does no harm, so the host may do that to keep the order."""

    predicate: Annotated[
        str | None, Option("An expression. Only the events for which it is true are sent.")
    ] = None
    dialect: Annotated[Dialect, Option("Of the predicate: `spl2` swaps the quotes of text and of names.")] = (
        "sql"
    )
    batch_size: Annotated[Size, Option("About the most JSON to send at once.", min=1, max=Size("64MiB"))] = (
        Size("3MB")
    )
    spool_size: Annotated[
        Size, Option("Disk space for undelivered events. When it is full, reading waits.", min=1)
    ] = Size("1GiB")

    requests_in_flight: Annotated[
        int,
        Option("For each destination. More than one is quicker over a distance, but keeps no order.", 1, 16),
    ] = 1

    _route_template = cast(Template | None, None)  # annotated, it would be read-only

    def route_by(self, template: Template) -> None:
        """In `plan`: each event goes to the address that the template makes of it."""
        self._route_template = template

    @property
    def is_routed(self) -> bool:
        """Whether `route` may give several destinations."""
        return self._route_template is not None and not self._route_template.is_fixed

    def route(self, batch: Batch) -> Routed:
        """The events by destination. Any thread may call it, without `open`: use a template from `plan`."""
        return self._route_template.split(batch) if self._route_template else {Destination(""): batch}

    def send_to(self, address: str, batch: Batch) -> Mapping[int, Retry | Reject] | None:
        """Like `send`, for a sink with routes. Each of its threads has its own copy of the sink."""
        return self.send(batch)

    def write(self, event: Event) -> None:
        """Deliver one event, or raise as `send` does."""
        raise Fatal(f"{type(self).__name__} must define write() or send()")

    def send(self, batch: Batch) -> Mapping[int, Retry | Reject] | None:
        """Deliver a batch. Returning means that the destination has it for good.

        Raise `Retry` or any `OSError` if it may work later, and `Reject` (as any other exception is
        taken) if the events are at fault. Where only some fail, return the verdicts by index.
        """
        verdicts: dict[int, Retry | Reject] = {}
        for index, event in enumerate(batch):
            try:
                result: object = self.write(event)  # type: ignore[func-returns-value]
                if isinstance(result, Retry | Reject):
                    raise result
                if result is False:
                    raise Fatal("write() returned False; to say that it failed, raise Retry or Reject")
            except Fatal:
                raise
            except Exception as error:
                verdict = verdicts[index] = verdict_of(error)
                if isinstance(verdict, Retry):
                    return verdicts | dict.fromkeys(range(index, len(batch)), verdict)
        return verdicts


def verdict_of(error: Exception) -> Retry | Reject:
    if isinstance(error, Retry | Reject):
        return error
    return Retry(explain(error)) if isinstance(error, OSError | MemoryError) else Reject(explain(error))

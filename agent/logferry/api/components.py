"""The classes that plugins extend. The host calls each from one thread, unless a method says otherwise."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, cast

from logferry.api.context import Context, Feed
from logferry.api.errors import Fatal, Reject, RequestFailed, Retry, explain
from logferry.api.language import Dialect
from logferry.api.option_types import Duration, Size
from logferry.api.options import Option, Options
from logferry.api.plan import Plan
from logferry.api.routing import Destination, Routed, Template
from logferry_native.events.batch import Batch
from logferry_native.events.combine import merge
from logferry_native.parse.json import parse_json

if TYPE_CHECKING:
    from prometheus_client.core import Metric

Event = dict[str, Any]

MAIN = ""
"""The default port: the input that `inputs` feeds, and the output that a component's bare name refers to."""
UNNAMED = "__UNNAMED__"
"""Another name for the main output."""


class Link(NamedTuple):
    """An option of a transform that names a sink. Such a sink needs no `inputs`."""

    option: str
    sink: str
    port: str | None = None
    """The transform's output port that feeds the sink, or None if it sends the sink no events."""


class Component(Options):
    kind: ClassVar[str]
    type_name: ClassVar[str] = ""

    description: Annotated[str, Option("A note for whoever reads the config.")] = ""

    def __init_subclass__(cls, name: str = "") -> None:
        """`name` is what a config gives as `type`."""
        super().__init_subclass__()
        cls.type_name = name

    def plan(self, plan: Plan) -> None:
        """Read the inputs' fields, compile expressions and declare the outputs' fields. Follows `check`."""

    def open(self, context: Context) -> None:
        """Create run-time state. It is called before any event, and never by `logferry check`."""

    def close(self) -> None:
        """Release what `open` created. It is called at shutdown, or when a reload replaces the component."""


class Source(Component):
    kind: ClassVar[str] = "source"
    auto_timestamp = True
    """Whether the host gives the present time to events with no `timestamp`. False saves the search."""

    renamed_from: Annotated[
        str | None, Option("The source's previous name. Its positions are carried over, so nothing repeats.")
    ] = None

    def run(self, feed: Feed) -> None:
        """Emit events until the input ends or `feed.stopping`.

        If it raises `Retry`, it is called again after a backoff. Any other exception stops the agent.
        """
        raise NotImplementedError(f"{type(self).__name__} must define run()")

    def lag(self) -> int | None:
        """Return the number of unread bytes, or None if unknown. Any thread may call it, after `open`."""
        return None

    def current_warnings(self) -> Sequence[str]:
        """Return what `top` should warn of for as long as it lasts. Any thread may call it, after `open`.

        To log one too, pass `extra={"is_current_warning": True}`, so that `top` does not show it twice.
        """
        return ()

    def sample(self, context: Context, data: bytes | None) -> Batch:
        """Return events for `preview`: those in `data` or, if that is None, some from the source's input.

        It must not consume input or save anything. By default, a line of `data` that is a JSON object becomes
        that event, and any other line becomes the field `message`.
        """
        lines = Batch({"message": line.decode(errors="replace")} for line in (data or b"").splitlines())
        return merge(parse_json(lines, "message", keep_source=False))


class Transform(Component):
    """Define one of `process`, `apply` and `apply_ports`."""

    kind: ClassVar[str] = "transform"
    input_ports: ClassVar[Sequence[str]] = ()
    """Input ports other than `inputs`, which a config feeds through `ports`.

    An event that arrives on several ports is handled in this order of ports, with MAIN last.
    """
    side_ports: ClassVar[Sequence[str]] = ()
    """Optional output ports. If nothing reads one, its events go to the main output."""
    drops: ClassVar[bool] = False
    """Whether its job is to drop. If so, what leaves by an unread side port `dropped` is only counted."""
    tick_interval: ClassVar[float | None] = None
    """Seconds between calls of `tick`. It is read again after each, so it may be a property."""

    safe_to_repeat: ClassVar[bool] = False
    """Whether `apply` gives the same result when it is called again with the same events, after a failure.

    If not, events that are missing from the output of the second call become dead letters.
    """

    stateless = False  # not annotated, since that would declare an option
    """Whether slices of a batch may run on several cores, each in a shallow copy that was opened anew.

    Say so only if what comes of an event depends on no other, a call has no outside effect, and most of
    its time is in native code that releases the GIL. It is read once, after `open`, which may set it.
    """

    @property
    def min_batch(self) -> int:
        """How many events it works on at once. However slow it is, the host does not cut batches smaller."""
        return 1

    @property
    def holds_events(self) -> bool:
        """Whether its saved state may hold events for `finish`. If so, a start must not leave it out."""
        return type(self).finish is not Transform.finish

    @property
    def has_more_to_finish(self) -> bool:
        """Whether `finish` has returned only part of what it holds, and must be called again.

        Any thread may ask.
        """
        return False

    def links(self) -> Iterable[Link]:
        """Return the options that name a sink."""
        return ()

    def output_ports(self) -> Sequence[str]:
        """Return the output ports that the config must connect to something."""
        return (MAIN,)

    def process(self, event: Event) -> Event | Iterable[Event] | None:
        """Return the event, several, or None to drop it. If it raises, the event is a dead letter."""
        raise Fatal(f"{type(self).__name__} must define process(), apply() or apply_ports()")

    def apply(self, batch: Batch) -> Batch | Mapping[str, Batch]:
        """Return a batch, or one for each output port.

        If it raises, the host retries with smaller and smaller parts of the batch. An event that fails on its
        own becomes a dead letter.
        """
        cls = type(self)
        if cls.apply is Transform.apply and cls.apply_ports is Transform.apply_ports:
            return self._context.map_events(batch, self.process)
        # The subclass may have changed the events, so they cannot be put back as input.
        return batch.map_events(self.process)

    def apply_ports(self, inputs: Mapping[str, Batch]) -> Batch | Mapping[str, Batch]:
        """Like `apply`, with a batch for each input port that has events.

        Each batch's `positions` give the order of the events across the ports.
        """
        return self.apply(inputs[MAIN])

    def tick(self) -> Batch | Mapping[str, Batch]:
        """Return any events that are due, such as expired entries. It is called every `tick_interval`."""
        return {}

    def finish(self) -> Batch | Mapping[str, Batch]:
        """Return the events still held once every source has ended. Stopping the agent does not call it."""
        return {}

    def _attach(self, context: Context) -> None:
        # This is separate from `open`, so that a plugin's `open` need not call super().
        self._context = context


class Sink(Component):
    """Define `write` or `send`. The host does the batching, retries, spool and dead letters."""

    kind: ClassVar[str] = "sink"
    idempotent: ClassVar[bool] = False
    """Whether duplicates are harmless, and the last write to a key wins.

    If so, the host keeps the order of all events, whatever their logs, and may resend some to do that.
    """

    predicate: Annotated[
        str | None,
        Option(
            "An expression. Only the events for which it is true are sent.",
            syntax="expression",
            important=True,
        ),
    ] = None
    dialect: Annotated[Dialect, Option("Of the predicate: `spl2` has Splunk's quotes and functions.")] = "sql"
    batch_size: Annotated[Size, Option("About the most JSON to send at once.", min=1, max=Size("64MiB"))] = (
        Size("3MB")
    )
    batch_events: Annotated[int | None, Option("The most events to send at once.", min=1)] = None
    batch_wait: Annotated[
        Duration, Option("How long events may wait, in the spool, for a request to fill up.", max=86400)
    ] = Duration("0s")
    spool_size: Annotated[Size, Option("Disk space for undelivered events.", min=1)] = Size("1GiB")
    when_full: Annotated[
        Literal["wait", "drop"],
        Option("When the spool is full, `wait` pauses reading, and `drop` discards its oldest events."),
    ] = "wait"
    requests_in_flight: Annotated[
        int,
        Option("For each destination. More than one is quicker over a distance, but keeps no order.", 1, 16),
    ] = 1

    # An annotation would make type checkers treat it as a read-only option.
    _route_template = cast(Template | None, None)

    def route_by(self, template: Template) -> None:
        """Send each event to the address that the template gives for it. Call this in `plan`."""
        self._route_template = template

    @property
    def is_routed(self) -> bool:
        """Whether `route` may give several destinations."""
        return self._route_template is not None and not self._route_template.is_fixed

    def route(self, batch: Batch) -> Routed:
        """Group the events by destination.

        Any thread may call it, without `open`, so it may use only what `plan` prepared.
        """
        return self._route_template.split(batch) if self._route_template else {Destination(""): batch}

    def collect_metrics(self, context: Context) -> Iterable[Metric]:
        """Return what to add to /metrics, under the names that `plan.exports` declared.

        The server's thread calls it at each scrape, without `open`, so it may use only what `plan` prepared.
        """
        return ()

    def send_to(self, address: str, batch: Batch) -> Mapping[int, Retry | Reject] | None:
        """Like `send`, for a routed sink. Each sending thread has its own copy of the sink."""
        return self.send(batch)

    def write(self, event: Event) -> None:
        """Deliver one event, or raise as `send` does."""
        raise Fatal(f"{type(self).__name__} must define write() or send()")

    def send(self, batch: Batch) -> Mapping[int, Retry | Reject] | None:
        """Deliver a batch. Returning means that the destination has stored it durably.

        Raise `Retry` or any `OSError` if it may work later, `Reject` if the events are at fault, and
        `RequestFailed` if it could be either. Any other exception counts as `Reject`. If only some events
        fail, return their verdicts by index.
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
            except BaseException as error:  # SystemExit and CancelledError too
                verdict = verdicts[index] = verdict_of(error)
                if isinstance(verdict, Retry):
                    return verdicts | dict.fromkeys(range(index, len(batch)), verdict)
        return verdicts


def verdict_of(error: BaseException) -> Retry | Reject:
    """Decide whether an exception from a sink means that its events are retried or rejected."""
    if isinstance(error, Retry | Reject):
        return error
    if isinstance(error, TimeoutError | ConnectionResetError):
        return RequestFailed(explain(error))
    return Retry(explain(error)) if isinstance(error, OSError | MemoryError) else Reject(explain(error))

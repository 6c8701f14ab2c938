from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, Protocol, final, overload, type_check_only

from logferry_native.events.origin import Origin

@type_check_only
class Isolation(Protocol):
    def on_success(self) -> None: ...
    def on_error(self, batch: Batch, index: int, error: BaseException) -> None:
        """Take charge of the event, which is then left out, or raise."""

isolation: ContextVar[Isolation | None]
"""The host sets this while it calls a transform. `map` and `map_events` report each event to it."""

def map_until(
    batch: Batch,
    function: Callable[[dict[str, Any]], object],
    on_error: Callable[[int, BaseException], bool],
    on_success: list[Callable[[], object]],
    deadline: float,
) -> tuple[Batch, int]:
    """Like `Batch.map_events`, and also returns how many events it got through.

    It stops before an event for which `on_error` returns True, or once `time.monotonic()` passes `deadline`.
    After each event that did not fail, it calls what is in `on_success` by then.
    """

@final
class Batch:
    """An immutable run of events. It may be kept, and shared between threads.

    Reading an event makes a new dict. The methods that return a batch keep each event's origin;
    events given to the constructor without `origins` get new ones.
    """

    def __new__(
        cls, events: Iterable[Mapping[str, Any]] | None = None, origins: Iterable[Origin] | None = None
    ) -> Batch: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[dict[str, Any]]: ...
    @overload
    def __getitem__(self, index: int, /) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, index: slice, /) -> Batch: ...
    @property
    def size(self) -> int:
        """Roughly the batch's length as NDJSON. Escapes and base64 are not counted."""

    @property
    def nbytes(self) -> int:
        """The bytes of memory that the batch keeps alive, including what it shares with others."""

    def count_within(self, size: int) -> int:
        """How many of its first events fit in this size."""

    def origin(self, index: int) -> Origin: ...
    def positions(self) -> list[int]:
        """Each event's place in the step, which orders events that came by different ports."""

    def values(self, field: str) -> list[Any]:
        """One field of every event; None where it is absent."""

    def texts(self, field: str) -> list[bytes | None]:
        """Like `values`, as UTF-8: text and bytes as they are, the rest as JSON, and null as None."""

    def field_names(self) -> list[str]:
        """The name of every field that at least one event has."""

    def event_ids(self) -> list[str]:
        """Each origin's `event_id`."""

    def with_values(self, field: str, values: Iterable[Any]) -> Batch:
        """Set one field of every event. None leaves the field out."""

    def map(self, field: str, function: Callable[[Any], Any]) -> Batch:
        """Change one field, in the events where it is there and not null.

        In a transform's `apply`, an event on which the function raises is left out, and is a dead letter.
        """

    def map_events(
        self,
        function: Callable[[dict[str, Any]], Mapping[str, Any] | Iterable[Mapping[str, Any]] | None],
        on_error: Callable[[int, BaseException], object] | None = None,
    ) -> Batch:
        """Replace each event with what the function returns: one event, several, or None.

        With `on_error`, an event that raises is left out and reported by its index. Otherwise, see `map`.
        """

    def filter(self, predicate: Callable[[dict[str, Any]], object]) -> Batch: ...
    def take(self, indexes: Iterable[int]) -> Batch: ...
    def compact(self) -> Batch:
        """The same events, in memory of their own. A part of a batch otherwise keeps all of it alive."""

    def to_ndjson(self) -> bytes: ...
    def to_json_array(self) -> bytes: ...

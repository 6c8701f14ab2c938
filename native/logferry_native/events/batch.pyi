from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, final, overload

from logferry_native.events.origin import Origin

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
        """Change one field, in the events where it is there and not null."""

    def map_events(
        self,
        function: Callable[[dict[str, Any]], Mapping[str, Any] | Iterable[Mapping[str, Any]] | None],
        on_error: Callable[[int, Exception], object] | None = None,
    ) -> Batch:
        """Replace each event with what the function returns: one event, several, or None.

        With `on_error`, an event that raises is left out and reported by its index.
        """

    def filter(self, predicate: Callable[[dict[str, Any]], object]) -> Batch: ...
    def take(self, indexes: Iterable[int]) -> Batch: ...
    def compact(self) -> Batch:
        """The same events, in memory of their own. A part of a batch otherwise keeps all of it alive."""

    def to_ndjson(self) -> bytes: ...
    def to_json_array(self) -> bytes: ...

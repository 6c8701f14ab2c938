from collections.abc import Callable, Iterable, Mapping
from typing import final

from logferry_native.events.batch import Batch
from logferry_native.events.origin import Origin

@final
class Groups:
    """One window's groups. Each has an accumulator for each of `functions`, from count (0) to distinct."""

    def __new__(cls, functions: Iterable[int]) -> Groups: ...
    def __len__(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def newest(self) -> int:
        """The latest time of an event that was added, in ms, or -1. It is not saved."""

    def segment(self) -> tuple[bytes, bool, bool]:
        """Return the changes since the last call, and whether a sweep begins and ends in them.

        When one ends, the segments before the one in which it began are no longer needed.
        """

    def load(self, segment: bytes) -> None:
        """Apply a segment. Give all that are needed, in order. Raises ValueError if it is malformed."""

    def take_rows(
        self,
        most: int,
        constants: Mapping[str, str],
        by: Iterable[str],
        results: Iterable[tuple[str, int, int | None, float]],
        origin: Origin,
    ) -> Batch:
        """Remove groups, and return a row for each. No event may be added afterwards.

        A result is a name, a function, its accumulator's index (None to count events) and a quantile.
        """

def add_to_groups(
    batch: Batch,
    by: list[tuple[Batch, str]],
    arguments: list[tuple[Batch, str]],
    window: int,
    max_groups: int,
    groups_at: Callable[[int], Groups],
) -> tuple[list[int], int, int]:
    """Add each event to its group, in the window that `groups_at` gives for a start. Times are in ms.

    `by` and `arguments` name fields of batches as long as `batch`. Returns the starts of the windows that
    changed, how many events joined an overflow group, and how many had an argument that is not a number.
    """

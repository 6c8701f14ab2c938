from collections.abc import Iterable, Sequence
from typing import final

from logferry_native.events.batch import Batch

def hash_key(key: bytes) -> int:
    """The key's XXH64 hash, with seed 0."""

def group_by(batch: Batch, values: Batch, fields: Iterable[str]) -> tuple[Batch, list[Batch]]:
    """Group the events by `fields` of their rows in `values`.

    Returns each group's first such row, and the groups.
    """

@final
class HashRouter:
    """A key's XXH64 picks one of 65,536 slots, which belongs to the name that scores highest for it."""

    def __new__(cls, names: Sequence[str]) -> HashRouter: ...
    def split(self, batch: Batch, values: Batch, field: str) -> list[Batch | None]:
        """Return a batch for each name, then one of the events with no key.

        An event's key is in its row of `values`.
        """

@final
class RangeRouter:
    """`begins` are the first keys of the ranges, in order, as hex."""

    def __new__(cls, begins: Sequence[str]) -> RangeRouter: ...
    def split(self, batch: Batch, field: str) -> list[Batch | None]:
        """Return a batch for each range, then one of the events with no key, then one of those with a
        malformed key.
        """

def group_by_log(batch: Batch) -> dict[int, Batch]:
    """Group the events by their origins' names. A key is a nonzero hash of a name, which spools store."""

def log_key(name: str) -> int:
    """The key that `group_by_log` gives to events whose origins have this name."""

from collections.abc import Iterable, Sequence
from typing import final

from logferry_native.events.batch import Batch

def hash_key(key: bytes) -> int:
    """XXH64."""

def group_by(batch: Batch, values: Batch, fields: Iterable[str]) -> tuple[Batch, list[Batch]]:
    """Each group's first row of `values`, and the events grouped by these fields of their row in it."""

@final
class HashRouter:
    """A key's XXH64 picks one of 65,536 slots, which belongs to the name that scores highest for it."""

    def __new__(cls, names: Sequence[str]) -> HashRouter: ...
    def split(self, batch: Batch, values: Batch, field: str) -> list[Batch | None]:
        """For each name, and then for the events with no key. Keys are in the same row of `values`."""

@final
class RangeRouter:
    """`begins` are the first keys of the ranges, in order, as hex."""

    def __new__(cls, begins: Sequence[str]) -> RangeRouter: ...
    def split(self, batch: Batch, field: str) -> list[Batch | None]:
        """For each range, then for the events with no key, then for those with a malformed one."""

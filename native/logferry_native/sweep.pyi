from collections.abc import Iterable
from typing import final

@final
class Sweep:
    """Each entry is a path with its st_ino, st_size and st_ctime_ns; zeros if it is missing."""

    def __new__(cls, entries: Iterable[tuple[str, int, int, int]]) -> Sweep: ...
    def changed(self) -> list[int]:
        """The indexes of the entries that changed since the last call."""

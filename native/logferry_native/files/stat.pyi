from collections.abc import Iterable
from typing import final

def created_ns(descriptor: int) -> int:
    """When the open file was created, or 0 if the system does not say."""

@final
class Sweep:
    """Polls paths for changes.

    An entry is a path with its st_ino, st_size and st_ctime_ns, or zeros if it is missing.
    """

    def __new__(cls, entries: Iterable[tuple[str, int, int, int]]) -> Sweep: ...
    def changed(self) -> list[int]:
        """The indexes of the entries that changed since the last call."""

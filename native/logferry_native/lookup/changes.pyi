from collections.abc import Iterable
from typing import final

from logferry_native.lookup.table import Table

@final
class TableState:
    """A table with its clock. Times are in milliseconds."""

    def __new__(cls, ttl: int, max_entries: int) -> TableState: ...
    def __len__(self) -> int: ...
    @property
    def ttl(self) -> int: ...
    @property
    def clock(self) -> int: ...
    @property
    def nbytes(self) -> int:
        """The bytes that the live entries take."""

    def replace(self, table: Table) -> None: ...
    def take_journal(self) -> tuple[bool, bytes]:
        """Return whether earlier journals are obsolete, and the changes since the last call."""

    def snapshot(self) -> list[bytes]:
        """Return journals that rebuild the whole table, and so replace all earlier ones."""

    def restore(self, journals: Iterable[bytes], clock: int) -> None: ...

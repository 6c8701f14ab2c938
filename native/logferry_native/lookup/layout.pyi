from collections.abc import Iterable
from typing import final

from logferry_native.events.batch import Batch
from logferry_native.lookup.table import Table

FAULTS: dict[int, tuple[str, str]]

@final
class Columns: ...

@final
class Layout:
    """Which fields of a row are a table's key and its values. It belongs to one thread."""

    def __new__(cls, key_fields: Iterable[str], value_fields: Iterable[str], networks: bool) -> Layout: ...
    @property
    def networks(self) -> bool: ...
    @property
    def saw_network(self) -> bool:
        """Whether a table with exact matching was given a key that looks like a CIDR network."""

    def fill(self, table: Table, rows: Batch, max_entries: int) -> list[tuple[int, str, str]]:
        """Add the rows. Returns the index, the kind of fault and the reason of each that was left out."""

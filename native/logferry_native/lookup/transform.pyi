from collections.abc import Iterable
from typing import final

from logferry_native.events.batch import Batch
from logferry_native.lookup.changes import TableState
from logferry_native.lookup.layout import Layout

@final
class Lookup:
    """Applies changes to a table and looks events up in it. It belongs to one thread."""

    transaction: int
    """The transaction's state: 0 none, 1 open, 2 spoiled by a faulty row, 3 abandoned."""
    has_committed: bool

    def __new__(
        cls,
        state: TableState,
        layout: Layout,
        key_fields: Iterable[str],
        output_fields: Iterable[str],
        *,
        timestamp_field: str = "",
        row_timestamp_field: str = "",
        overwrite: bool = False,
        renew: bool = False,
        lateness: int = 0,
    ) -> Lookup: ...
    def run(self, batch: Batch, wait: bool = False) -> tuple[list[Batch], list[tuple[int, Batch]], int]:
        """Process events tagged by `with_input_port`: 0 to 5 are begin, clear, update, delete, end and in.

        Returns the outputs (out, discarded, expired, late events, errors, late rows, faulty rows, the
        same with their errors, waiting events), the staged rows that were late with their ports, and
        how many events it took. With `wait`, `in` events are handed back, and it stops at a commit.
        """

    def take_staged(self) -> tuple[bool, bytes]:
        """Return whether earlier staged changes are obsolete, and those staged since the last call."""

    def restore_staged(self, parts: Iterable[bytes]) -> None: ...
    def abandon(self) -> None:
        """Drop the open transaction, and its further rows."""

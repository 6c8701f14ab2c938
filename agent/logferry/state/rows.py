"""The rows of each table, and their checksums."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import xxhash

from logferry.state.schema import CHECKSUM_SIZE, verified


class Table(NamedTuple):
    name: str
    types: tuple[type, ...]
    """Of its columns in their stored order, without the last, which is `checksum`."""
    first_checked: int = 0
    """The columns before this one are not part of the checksum."""
    events: int | None = None
    """The column that holds events."""

    def padded(self, row: tuple[Any, ...]) -> tuple[Any, ...]:
        """Add the columns that an older format lacks: zeros, and no checksum."""
        missing = len(self.types) - len(row)
        return row if missing < 0 else (*row, *[0] * missing, None)

    def has_right_types(self, values: Sequence[object]) -> bool:
        return tuple(map(type, values)) == self.types

    def has_intact_events(self, values: Sequence[object]) -> bool:
        return self.events is None or verified(values[self.events]) is not None


SPOOL = Table("spool", (int, str, int, int, bytes, int, int), events=4)
# SQLite chooses a dead letter's `id`, and `replay` changes.
DEAD_LETTERS = Table("dead_letters", (int, int, str, str, int, str, bytes), first_checked=2, events=6)
# A value is verified as it is loaded, so that damage to one costs only that one.
SAVED = Table("saved", (str, str, bytes))
TABLES = (SPOOL, DEAD_LETTERS, SAVED)


def row_checksum(values: Sequence[object]) -> int:
    """A blob is represented by its own checksum. The result has 32 bits, so that sums cannot overflow."""
    short = [value[:CHECKSUM_SIZE] if type(value) is bytes else value for value in values]
    return xxhash.xxh32_intdigest(msgspec.msgpack.encode(short))


def with_row_checksum(values: Sequence[object]) -> tuple[object, ...]:
    return (*values, row_checksum(values))

from typing import ClassVar

from typing_extensions import Self, disjoint_base

from logferry_native.events.batch import Batch
from logferry_native.parse.merger import Merger

@disjoint_base
class Format:
    """Parses the lines of one log format. Only one thread at a time may use it."""

    FIELDS: ClassVar[tuple[str, ...]]
    """The fields that it may give, besides `timestamp`, `severity` and those that the log names."""
    ORIGIN_FIELDS: ClassVar[tuple[str, ...]]
    """The origin fields that it replaces by default, since its header says where the line came from."""
    TAKES_GIL: ClassVar[bool]
    """Whether it may need the GIL for each line, so that more threads would gain nothing."""

    def __new__(cls, timezone: str | None = None) -> Self:
        """`timezone` is that of times with no offset. The default is the machine's."""

    def parse(
        self, batch: Batch, source: str, target: str | None, keep_source: bool, merger: Merger
    ) -> tuple[Batch, Batch]:
        """Return the events that were parsed, and the others unchanged."""

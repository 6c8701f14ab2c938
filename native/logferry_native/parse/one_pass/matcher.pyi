from collections.abc import Iterable, Sequence
from typing import final

@final
class OnePass:
    """A pattern as a series of segments, each a run of one class of characters and then literal text.

    A segment is (a flag for each byte in the class, least, most, mode, literal). Each group has two marks,
    for its start and its end: (a segment's index, an offset into its literal).
    """

    def __new__(
        cls,
        segments: Iterable[tuple[bytes, int, int | None, str, bytes]],
        marks: Sequence[tuple[int, int]],
        to_end: bool,
    ) -> OnePass: ...
    @property
    def groups(self) -> int: ...

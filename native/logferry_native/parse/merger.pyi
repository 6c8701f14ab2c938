from collections.abc import Iterable
from typing import final

ORIGIN_FIELDS: tuple[str, ...]

@final
class Merger:
    """How parsed fields join their event. Only one thread at a time may use it.

    A parsed field replaces the event's, unless that is kept. The parsed value then goes to NAME_extracted,
    or is discarded if `extracts` is false. `overwrite` says what is kept: None, ORIGIN_FIELDS; a list, those
    of them that it lacks; True, nothing; False, everything.

    `timestamp` is replaced only by a time: that of `time_field`, or if that is None, of the first usual time
    field that is plainly an instant. `timezone` is for times that have no offset.
    """

    misses: int
    """How many events had a `timestamp` that is no time, or no time in `time_field`. The caller resets it."""

    def __new__(
        cls,
        *,
        overwrite: bool | Iterable[str] | None = None,
        extracts: bool = True,
        time_field: str | None = None,
        timezone: str | None = None,
    ) -> Merger: ...

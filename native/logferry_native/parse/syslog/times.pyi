from collections.abc import Callable, Mapping
from typing import final

@final
class TimeReader:
    def __new__(
        cls,
        minute_of: Callable[[int, int, int, int, int | None, int | None], int | None],
        own_zones: Mapping[str, int],
    ) -> TimeReader:
        """`minute_of(month, day, hour, minute, year, offset)` is when that minute began, since the epoch.

        The year or the offset may be None. `own_zones` has the offsets of the configured zone's
        abbreviations, which match in any case and go before their common meanings. All are in seconds.
        """

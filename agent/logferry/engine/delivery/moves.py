"""What the retry policy tells a sender to do, and what it is told in return. `E` stands for one event."""

import enum
import math
from typing import Generic, TypeVar

from msgspec import Struct

from logferry.engine.delivery.search import Counts, Search

E = TypeVar("E")


class Fate(enum.Enum):
    """What becomes of the events of a move."""

    DELIVERED = enum.auto()
    PUT_BACK = enum.auto()
    PARKED = enum.auto()
    DEAD_LETTER = enum.auto()


class Parked(Struct, Generic[E], eq=False):
    event: E
    log: int
    reason: str
    has_been_passed: bool
    """The destination has accepted other events since this one first failed, alone or not."""
    is_singled_out: bool
    """It was rejected, and events that were first rejected along with it have been accepted."""
    strikes: int = 0


class Send(Struct):
    counts: Counts
    max_size: int
    search: Search | None = None


class Retest(Struct, Generic[E]):
    parked: Parked[E]
    may_strike: bool
    """Another event has been accepted, so a failure counts against this one."""


class LookAhead(Struct):
    """Send one of the newest events out of order, to tell a long run of bad events from an outage."""


Move = Send | Retest[E] | LookAhead


class Wait(Struct):
    until: float
    ends_for_new_events: bool
    reason: str = ""
    """Why the lane is held up. It is given once for each wait."""
    is_healthy: bool = False
    """Only events that others have passed are left, so the destination is not in doubt."""


FOR_EVENTS = Wait(math.inf, ends_for_new_events=True)


class Sent(Struct, Generic[E]):
    """What a `Send` came to."""

    counts: Counts
    size: int
    only_event: E | None
    """The event, if there was just one."""
    is_replay: bool = False

"""Where an event came from."""

import struct
from typing import NamedTuple

import xxhash


class Origin(NamedTuple):
    """Where an event was read. It stays with the event through transforms, the spool and the dead letters."""

    stream: bytes
    """Sixteen bytes that stand for one run of input, such as one generation of a file."""
    offset: int
    """Where in the stream the event's record begins."""
    name: str
    """The name of the stream's log, such as a path. Events with the same name are delivered in order."""
    read_at: int
    """When it was read, in nanoseconds since the epoch."""
    branch: int = 0
    """Tells apart the events that have one offset, such as those made from one record."""

    @property
    def event_id(self) -> str:
        """32 hex digits, the same each time this event is read or sent."""
        return event_id(self.stream + struct.pack("<QQ", self.offset, self.branch))


def event_id(identity: bytes) -> str:
    """Hash an event's packed stream id, offset and branch into its id.

    Nearby events of a stream share their first 8 digits, so that a database's index stores them together.
    """
    neighbourhood = identity[:16] + identity[18:24]  # all but the offset's low 16 bits
    return xxhash.xxh32_hexdigest(neighbourhood) + xxhash.xxh3_128_hexdigest(identity)[8:]

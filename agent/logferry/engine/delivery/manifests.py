"""The record of an object that is being uploaded, which lets a second upload replace the first."""

import os
from collections.abc import Container, Mapping, Sequence
from datetime import datetime, timezone

from msgspec import Struct, convert, msgpack

from logferry.engine.delivery.lane import Lane, Span
from logferry.state import State
from logferry.state.store import MANIFESTS


class Manifest(Struct, frozen=True):
    """It is stored before the upload, and deleted in the commit that takes its events out of the spool."""

    name: str
    ends: dict[int, tuple[int, int]]
    """By log, the id of the object's last chunk, and how many events of that chunk come after the object.

    They are counted from the chunk's end, since its row loses its first events as they are settled.
    """
    queued_by: int
    """When its newest chunk was queued. The ids of chunks that have left the spool may be used again."""
    limits: tuple[int, int | None]
    """The `batch_size` and `batch_events` that it was cut by."""

    @classmethod
    def of(cls, spans: Sequence[Span], limits: tuple[int, int | None]) -> "Manifest":
        """Name a new object. The spans must be in order."""
        name = f"{datetime.now(timezone.utc):%Y%m%dT%H%M%S.%fZ}-{os.urandom(8).hex()}"
        ends = {chunk.log.key: (chunk.id, chunk.count - stop) for chunk, _, stop in spans}
        return cls(name, ends, max(span.chunk.ref.queued_at for span in spans), limits)

    def count_covered(self, span: Span) -> int:
        """How many of the span's first events belong to the object."""
        chunk = span.chunk
        last_id, after = self.ends.get(chunk.log.key, (0, 0))
        if chunk.id > last_id or chunk.ref.queued_at > self.queued_by:
            return 0
        stop = min(span.stop, chunk.count - after) if chunk.id == last_id else span.stop
        return max(0, stop - span.start)


class Manifests:
    """Those of one sink's lanes. Its queue's lock guards it."""

    def __init__(self, sink: str, state: State, spooled_lanes: Container[int]) -> None:
        self._owner = MANIFESTS + sink
        self._by_lane: dict[int, Manifest] = {}
        self.unsaved: dict[tuple[str, str], bytes | None] = {}
        """Those that have changed, as `Changes.saved` has them."""
        for lane_key, value in state.saved(self._owner).items():
            if int(lane_key) in spooled_lanes:
                self._by_lane[int(lane_key)] = convert(value, Manifest)
            else:
                self.unsaved[self._owner, lane_key] = None

    @property
    def is_awaited(self) -> bool:
        """An upload waits for the commit of its manifest."""
        return any(self.unsaved.values())

    def of(self, lane: Lane) -> Manifest | None:
        return self._by_lane.get(lane.key)

    def is_unsaved(self, lane: Lane) -> bool:
        return (self._owner, str(lane.key)) in self.unsaved

    def set(self, lane: Lane, manifest: Manifest | None) -> None:
        self.unsaved[self._owner, str(lane.key)] = msgpack.encode(manifest) if manifest else None
        if manifest:
            self._by_lane[lane.key] = manifest
        else:
            del self._by_lane[lane.key]

    def mark_committed(self, saved: Mapping[tuple[str, str], bytes | None]) -> None:
        for key, value in saved.items():
            if self.unsaved[key] == value:
                del self.unsaved[key]

"""The step: everything that came of one batch, which is committed as a whole."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Mapping

from msgspec import Struct, field, msgpack

from logferry.engine.delivery.lane import Chunk
from logferry.state import DeadLetter


class DeliveryCallback(Struct):
    """A source's `on_delivery`, which is called once these chunks have left the spools."""

    source: str
    callback: Callable[[], object]
    chunks: set[int] = field(default_factory=set)


class DeliveryCallbacks:
    def __init__(self) -> None:
        self._by_source: dict[str, deque[DeliveryCallback]] = {}
        self._spooled: set[int] = set()

    def due(self, new: list[DeliveryCallback], written: Mapping[int, int]) -> list[Callable[[], object]]:
        """The callbacks to call after a commit, in order for each source. `written` is by chunk id."""
        for waiter in new:
            self._by_source.setdefault(waiter.source, deque()).append(waiter)
            self._spooled.update(filter(written.get, waiter.chunks))
        self._spooled.difference_update(chunk for chunk, size in written.items() if not size)
        callbacks = []
        for waiting in self._by_source.values():
            while waiting and self._spooled.isdisjoint(waiting[0].chunks):
                callbacks.append(waiting.popleft().callback)
        return callbacks


class Step(Struct):
    """It is stored in one transaction, or not at all."""

    saved: dict[tuple[str, str], bytes | None] = field(default_factory=dict)
    """What components saved, such as positions, by component and key. None deletes the key."""
    saved_size: int = 0
    """The bytes of every value that was saved, including those overwritten since."""
    dead_letters: list[DeadLetter] = field(default_factory=list)
    replayed: list[int] = field(default_factory=list)
    """The ids of the dead letters that this step replays, and that its commit deletes."""
    on_commit: list[Callable[[], object]] = field(default_factory=list)
    on_delivery: list[DeliveryCallback] = field(default_factory=list)
    chunks: list[Chunk] = field(default_factory=list)
    touches: set[str] = field(default_factory=set)
    """The names of the components that took part. It is committed after earlier steps that share any."""
    begun: float = field(default_factory=time.monotonic)

    @property
    def delivered(self) -> bool:
        return not any(chunk.left for chunk in self.chunks)

    def save(self, component: str, key: str, value: object) -> None:
        """None deletes the key."""
        encoded = self.saved[component, key] = None if value is None else msgpack.encode(value)
        self.saved_size += len(encoded or b"")

    def absorb(self, later: Step) -> None:
        self.saved.update(later.saved)
        self.saved_size += later.saved_size
        self.dead_letters += later.dead_letters
        self.replayed += later.replayed
        self.touches |= later.touches
        self.on_commit += later.on_commit
        self.on_delivery += later.on_delivery
        self.chunks += [chunk for chunk in later.chunks if chunk.left]

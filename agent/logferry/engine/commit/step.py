"""The unit of commit."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Mapping

from msgspec import Struct, field

from logferry.engine.delivery.sink_queue import Chunk
from logferry.state import DeadLetter


class Receipt(Struct):
    """A source's wish to hear when a step's events have left the spools too."""

    source: str
    callback: Callable[[], object]
    chunks: set[int] = field(default_factory=set)


class Receipts:
    def __init__(self) -> None:
        self._by_source: dict[str, deque[Receipt]] = {}
        self._spooled: set[int] = set()

    def due(self, new: list[Receipt], written: Mapping[int, int]) -> list[Callable[[], object]]:
        """After a commit, with the size of each chunk that it wrote. Each source hears in order."""
        for receipt in new:
            self._by_source.setdefault(receipt.source, deque()).append(receipt)
            self._spooled.update(filter(written.get, receipt.chunks))
        self._spooled.difference_update(chunk for chunk, size in written.items() if not size)
        callbacks = []
        for waiting in self._by_source.values():
            while waiting and self._spooled.isdisjoint(waiting[0].chunks):
                callbacks.append(waiting.popleft().callback)
        return callbacks


class Step(Struct):
    """All that came of one batch: it is stored in one transaction, or not at all."""

    saved: dict[tuple[str, str], bytes | None] = field(default_factory=dict)
    saved_size: int = 0
    """Of all that was saved, even if it was saved over since."""
    letters: list[DeadLetter] = field(default_factory=list)
    replayed: list[int] = field(default_factory=list)
    on_commit: list[Callable[[], object]] = field(default_factory=list)
    on_delivery: list[Receipt] = field(default_factory=list)
    chunks: list[Chunk] = field(default_factory=list)
    begun: float = field(default_factory=time.monotonic)

    @property
    def delivered(self) -> bool:
        return not any(chunk.left for chunk in self.chunks)

    def absorb(self, later: Step) -> None:
        self.saved.update(later.saved)
        self.saved_size += later.saved_size
        self.letters += later.letters
        self.replayed += later.replayed
        self.on_commit += later.on_commit
        self.on_delivery += later.on_delivery
        self.chunks += [chunk for chunk in later.chunks if chunk.left]

"""The unit of commit."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from logferry.engine.backlog import Chunk
from logferry.state import NewLetter


@dataclass
class Step:
    """All that came of one batch: it is stored in one transaction, or not at all."""

    saved: dict[tuple[str, str], bytes | None] = field(default_factory=dict)
    saved_size: int = 0
    """Of all that was saved, even if it was saved over since."""
    letters: list[NewLetter] = field(default_factory=list)
    replayed: list[int] = field(default_factory=list)
    on_commit: list[Callable[[], object]] = field(default_factory=list)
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
        self.chunks += [chunk for chunk in later.chunks if chunk.left]

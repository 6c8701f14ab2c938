"""The state that a lookup keeps across restarts.

It is committed together with the sources' checkpoints, so the two always agree.
"""

from collections import deque
from collections.abc import Iterator
from typing import Any

import logferry
from logferry import kernels

MAX_JOURNAL_BLOBS = 10_000


class SavedBlobs:
    """A list of blobs in the saved state, under the keys NAME:0, NAME:1 and so on."""

    def __init__(self, context: logferry.Context, name: str, saved: dict[str, Any]) -> None:
        self._context, self._name = context, name
        self.count = self.size = 0
        self._loaded: deque[bytes] = deque()
        while (blob := saved.pop(f"{name}:{self.count}", None)) is not None:
            self._loaded.append(blob)
            self.count, self.size = self.count + 1, self.size + len(blob)

    def take_loaded(self) -> Iterator[bytes]:
        """Yield the loaded blobs and release each one, so that a table is never in memory twice."""
        while self._loaded:
            yield self._loaded.popleft()

    def clear(self) -> None:
        for number in range(self.count):
            self._context.save(f"{self._name}:{number}", None)
        self.count = self.size = 0

    def add(self, reset: bool, *blobs: bytes) -> None:
        """Append the blobs that are not empty. With `reset`, they replace the existing ones."""
        if reset:
            self.clear()
        for blob in filter(None, blobs):
            self._context.save(f"{self._name}:{self.count}", blob)
            self.count, self.size = self.count + 1, self.size + len(blob)


class SavedTable:
    """Saves a table as a journal of its changes, plus the staged changes of an open transaction."""

    def __init__(
        self,
        context: logferry.Context,
        saved: dict[str, Any],
        state: kernels.TableState,
        lookup: kernels.Lookup,
        shape: list[int],
    ) -> None:
        """Restore the table from `saved`.

        `shape` is the number of key fields, the number of value fields, and whether keys are networks. A
        table that was saved with another shape is discarded.
        """
        self._context, self._state, self._lookup, self._shape = context, state, lookup, shape
        self._journal, self._staged = (
            SavedBlobs(context, "journal", saved),
            SavedBlobs(context, "staged", saved),
        )
        self._summary = saved.get("table")
        journal, staged = self._journal.take_loaded(), self._staged.take_loaded()
        if (
            self._summary
            and self._summary["shape"] == shape
            and self._summary["parts"] == [self._journal.count, self._staged.count]
        ):
            state.restore(journal, self._summary["clock"])
            lookup.restore_staged(staged)
            lookup.transaction, lookup.has_committed = (
                self._summary["transaction"],
                self._summary["committed"],
            )
        elif self._summary or [*journal, *staged]:
            context.log.warning(
                "the saved table is damaged, or has other keys or values than the config; it starts empty"
            )
            self._journal.clear()
            self._staged.clear()
            for key in saved.keys() - {"table"}:
                context.save(key, None)
            self.save()

    def save(self) -> None:
        self._journal.add(*self._state.take_journal())
        self._staged.add(*self._lookup.take_staged())
        # Replace the journal with a snapshot once it is much larger than the table, or has many blobs.
        if (
            self._journal.size > 2 * self._state.nbytes + (1 << 20)
            or self._journal.count > MAX_JOURNAL_BLOBS + self._journal.size // 10**6
        ):
            self._journal.add(True, *self._state.snapshot())
        summary = {
            "shape": self._shape,
            "parts": [self._journal.count, self._staged.count],
            "clock": self._state.clock,
            "transaction": self._lookup.transaction,
            "committed": self._lookup.has_committed,
        }
        if summary != self._summary:
            self._summary = summary
            self._context.save("table", summary)

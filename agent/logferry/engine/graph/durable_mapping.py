"""`context.state`: a mapping in memory whose changes are staged for a commit, or undone."""

import heapq
import itertools
import math
import sys
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from logferry.api.context import StateMapping
from logferry.engine.graph.stored_values import SCALARS, decode, encode

Row = tuple[bytes, bytes, float, int]
"""An encoded key, then the fields of its `Entry`."""


class Entry(NamedTuple):
    value: bytes
    expires: float
    serial: int
    """Later writes have higher serials."""


class DurableMapping(StateMapping):
    def __init__(
        self, rows: Mapping[int, Row], now: Callable[[], float], on_evict: Callable[[int], object]
    ) -> None:
        self._now, self._on_evict = now, on_evict
        self._entries: dict[Hashable, Entry] = {}
        self._rows: OrderedDict[Hashable, int] = OrderedDict()
        """The row number of each stored key, from the least recently written."""
        last_serial = 0
        for number, (encoded, *fields) in sorted(rows.items(), key=lambda row: row[1][3]):
            key, entry = decode(encoded), Entry._make(fields)
            self._entries[key], self._rows[key], last_serial = entry, number, entry.serial
        self._serials = itertools.count(last_serial + 1)
        self._index_expiries()
        self._lent: dict[Hashable, Any] = {}
        """The containers that the plugin has, and so may change in place."""
        self._lent_in_event: set[Hashable] = set()
        # What each changed key had before this event, and before this call: its entry and its lent container.
        self._before_event: dict[Hashable, tuple[Entry | None, Any]] = {}
        self._before_call: dict[Hashable, tuple[Entry | None, Any]] = {}

    def __contains__(self, key: object) -> bool:
        entry = self._entries.get(key)
        return entry is not None and (entry.expires == math.inf or entry.expires > self._now())

    def __getitem__(self, key: Hashable) -> Any:
        if key not in self:
            raise KeyError(key)
        value = self._lent[key] if key in self._lent else decode(self._entries[key].value)
        self._lend(key, value)
        return value

    def set(self, key: Hashable, value: Any, ttl: float | None = None) -> None:
        if type(key) not in SCALARS:
            encode(key)  # a key that cannot be stored must fail here, not in a commit
        ttl = self.ttl if ttl is None else ttl
        self._write(key, Entry(encode(value), math.inf if ttl is None else self._now() + ttl, self._serial()))
        self._lend(key, value)

    def __setitem__(self, key: Hashable, value: Any) -> None:
        self.set(key, value)

    def __delitem__(self, key: Hashable) -> None:
        if key not in self:
            raise KeyError(key)
        self._write(key, None)

    def __iter__(self) -> Iterator[Hashable]:
        self._expire()
        return iter(list(self._entries))

    def __len__(self) -> int:
        self._expire()
        return len(self._entries)

    def items(self) -> Any:
        # A key could expire between listing it and reading it.
        return self._snapshot().items()

    def values(self) -> Any:
        return self._snapshot().values()

    def clear(self) -> None:
        for key in self:
            self._write(key, None)

    def end_event(self) -> None:
        """Keep the changes so far, even if a later event fails. Raises if one cannot be stored."""
        if self._lent_in_event:
            self._note_changes_in_place(self._lent_in_event)
            self._lent_in_event.clear()
        if self._before_event:
            for key, before in self._before_event.items():
                self._before_call.setdefault(key, before)
            self._before_event.clear()

    def undo_event(self) -> None:
        self._undo(self._before_event)
        self._restore_in_place(self._lent_in_event)
        self._lent_in_event.clear()

    def end_call(self) -> None:
        """Like `end_event`, and also looks at the containers that the plugin has kept from earlier calls."""
        self._lent_in_event.update(self._lent)
        self.end_event()

    def undo_call(self) -> None:
        self.undo_event()
        self._undo(self._before_call)
        self._restore_in_place(self._lent)

    def take_changes(self) -> dict[int, Row | None]:
        """The rows to write, and None for those to delete. These changes can no longer be undone."""
        self._expire()
        self.end_call()
        changed, self._before_call = list(self._before_call), {}
        changes: dict[int, Row | None] = {}
        written = [(self._entries[key], key) for key in changed if key in self._entries]
        for key in changed:
            if key not in self._entries and key in self._rows:
                changes[self._rows.pop(key)] = None
        for entry, key in sorted(written, key=lambda pair: pair[0].serial):
            number = self._rows[key] = self._rows.pop(key, entry.serial)
            changes[number] = encode(key), *entry
        if written and (excess := len(self._rows) - self.max_keys) > 0:
            for _ in range(excess):
                key, number = self._rows.popitem(last=False)
                changes[number] = None
                del self._entries[key]
                self._lent.pop(key, None)
            self._on_evict(excess)
        # Two references are the dict's and the argument's. With no other, the plugin can change it no more.
        self._lent = {key: self._lent[key] for key in self._lent if sys.getrefcount(self._lent[key]) > 2}
        if len(self._expiries) > 2 * len(self._entries) + 1000:
            self._index_expiries()
        return changes

    def _serial(self) -> int:
        return next(self._serials)

    def _snapshot(self) -> dict[Hashable, Any]:
        values = {
            key: self._lent[key] if key in self._lent else decode(self._entries[key].value) for key in self
        }
        for key, value in values.items():
            self._lend(key, value)
        return values

    def _lend(self, key: Hashable, value: Any) -> None:
        if type(value) not in SCALARS:
            self._lent[key] = value
            self._lent_in_event.add(key)

    def _write(self, key: Hashable, entry: Entry | None) -> None:
        self._before_event.setdefault(key, (self._entries.get(key), self._lent.pop(key, None)))
        self._put(key, entry)

    def _put(self, key: Hashable, entry: Entry | None) -> None:
        if entry is None:
            self._entries.pop(key, None)
            return
        self._entries[key] = entry
        if entry.expires != math.inf:
            # A second serial breaks ties, since keys of different types cannot be compared.
            heapq.heappush(self._expiries, (entry.expires, self._serial(), key))

    def _note_changes_in_place(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            if key in self._lent and (data := encode(value := self._lent[key])) != self._entries[key].value:
                self._write(key, Entry(data, self._entries[key].expires, self._serial()))
                self._lent[key] = value

    def _undo(self, before: dict[Hashable, tuple[Entry | None, Any]]) -> None:
        for key, (entry, lent) in before.items():
            self._put(key, entry)
            self._lent.pop(key, None)
            self._lend(key, lent)
        before.clear()

    def _restore_in_place(self, keys: Iterable[Hashable]) -> None:
        for key in self._lent.keys() & keys:
            value, stored = self._lent[key], decode(self._entries[key].value)
            if isinstance(value, dict | set):
                value.clear()
                value.update(stored)
            elif isinstance(value, list | deque | bytearray):
                value.clear()
                value.extend(stored)
            else:
                del self._lent[key]

    def _index_expiries(self) -> None:
        self._expiries = sorted(
            (entry.expires, self._serial(), key)
            for key, entry in self._entries.items()
            if entry.expires != math.inf
        )

    def _expire(self) -> None:
        now = self._now()
        while self._expiries and self._expiries[0][0] <= now:
            key = heapq.heappop(self._expiries)[2]
            if key in self._entries and self._entries[key].expires <= now:
                self._write(key, None)

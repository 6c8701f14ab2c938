"""`context.state`: a mapping in memory whose changes are staged for a commit, or undone.

A container is lent for as long as the plugin can reach any part of it. At the end of each event, every
lent value is compared with its entry, or put back as it was.
"""

import heapq
import itertools
import math
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any, NamedTuple

from logferry.api.context import StateMapping
from logferry.engine.graph import containers
from logferry.engine.graph.stored_values import SCALARS, decode, encode

Row = tuple[bytes, bytes, float, int]
"""An encoded key, then the fields of its `Entry`."""


class Entry(NamedTuple):
    value: bytes
    expires: float
    serial: int
    """Later writes have higher serials."""


class Loan(NamedTuple):
    key: Hashable
    value: Any
    contents: containers.Snapshot
    is_new: bool
    """Whether the plugin gave it to `set` in this event, so that an undo takes it out of the mapping."""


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
        # What each changed key had before this event, and before this call.
        self._before_event: dict[Hashable, Entry | None] = {}
        self._before_call: dict[Hashable, Entry | None] = {}
        # The values lent in this event, and those still lent when this call began, as they were then.
        self._event_loans: list[Loan] = []
        self._call_loans: list[Loan] = []

    def __contains__(self, key: object) -> bool:
        entry = self._entries.get(key)
        return entry is not None and (entry.expires == math.inf or entry.expires > self._now())

    def __getitem__(self, key: Hashable) -> Any:
        if key not in self:
            raise KeyError(key)
        return self._read(key)

    def set(self, key: Hashable, value: Any, ttl: float | None = None) -> None:
        if type(key) not in SCALARS:
            encode(key)  # a key that cannot be stored must fail here, not in a commit
        ttl = self.ttl if ttl is None else ttl
        self._write(key, Entry(encode(value), math.inf if ttl is None else self._now() + ttl, self._serial()))
        self._lend(key, value, is_new=True)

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
        if self._event_loans:
            self._note_changes_in_place()
            self._renew_loans()
        if self._before_event:
            for key, before in self._before_event.items():
                self._before_call.setdefault(key, before)
            self._before_event.clear()

    def undo_event(self) -> None:
        self._undo(self._before_event, self._event_loans)

    def undo_call(self) -> None:
        self._undo(self._before_event | self._before_call, self._call_loans + self._event_loans)
        self._before_call.clear()

    def take_changes(self) -> dict[int, Row | None]:
        """The rows to write, and None for those to delete. These changes can no longer be undone."""
        self._expire()
        self.end_event()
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
        self._call_loans = []
        self._renew_loans()
        self._call_loans = self._event_loans.copy()
        if len(self._expiries) > 2 * len(self._entries) + 1000:
            self._index_expiries()
        return changes

    def _serial(self) -> int:
        return next(self._serials)

    def _snapshot(self) -> dict[Hashable, Any]:
        return {key: self._read(key) for key in self}

    def _read(self, key: Hashable) -> Any:
        if key in self._lent:
            return self._lent[key]
        self._lend(key, value := decode(self._entries[key].value))
        return value

    def _lend(self, key: Hashable, value: Any, *, is_new: bool = False) -> None:
        if type(value) not in SCALARS and (contents := containers.snapshot(value)):
            self._lent[key] = value
            self._event_loans.append(Loan(key, value, contents, is_new))

    def _renew_loans(self) -> None:
        """Forget the values that the plugin can no longer change, so that they cost no more time."""
        self._event_loans = []  # their references would count as the plugin's
        if self._lent:
            kept = {key: self._lent[key] for key in containers.reachable_elsewhere(self._lent)}
            self._lent = {}
            for key, value in kept.items():
                self._lend(key, value)

    def _write(self, key: Hashable, entry: Entry | None) -> None:
        self._before_event.setdefault(key, self._entries.get(key))
        self._lent.pop(key, None)
        self._put(key, entry)

    def _put(self, key: Hashable, entry: Entry | None) -> None:
        if entry is None:
            self._entries.pop(key, None)
            return
        self._entries[key] = entry
        if entry.expires != math.inf:
            # A second serial breaks ties, since keys of different types cannot be compared.
            heapq.heappush(self._expiries, (entry.expires, self._serial(), key))

    def _note_changes_in_place(self) -> None:
        for key, value in list(self._lent.items()):
            if (data := encode(value)) != self._entries[key].value:
                self._write(key, Entry(data, self._entries[key].expires, self._serial()))
                self._lent[key] = value

    def _undo(self, before: dict[Hashable, Entry | None], loans: list[Loan]) -> None:
        for key, entry in before.items():
            self._put(key, entry)
        for loan in reversed(loans):
            containers.restore(loan.contents)
        self._lent, self._event_loans, self._before_event = {}, [], {}
        for key, value, _, is_new in loans:
            if is_new or key in self._lent or key not in self._entries:
                continue
            # A value that was first lent after a change has no snapshot from before that change.
            if key in before and value != (stored := decode(self._entries[key].value)):
                if type(value) is not type(stored) or isinstance(value, tuple):
                    continue
                containers.restore([(value, containers.items_of(stored))])
            self._lend(key, value)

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

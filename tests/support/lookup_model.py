"""The lookup's rules in plain Python, one event at a time."""

import itertools
from dataclasses import dataclass


@dataclass(frozen=True)
class Entry:
    value: object  # None for a tombstone
    written: int
    touched: int
    serial: int


class Model:
    """Appends (port, the event's number or an expired key, a detail) to `said`."""

    def __init__(self, ttl, renew, overwrite, max_entries, waits):
        self.ttl, self.renew, self.overwrite, self.max_entries = ttl, renew, overwrite, max_entries
        self.table, self.clock, self.serials = {}, float("-inf"), itertools.count()
        self.staged, self.spoiled, self.said = None, False, []
        self.waiting = [] if waits else None

    def take(self, event):
        if event["port"] == "in":
            self.look_up(event) if self.waiting is None else self.waiting.append(event)
        elif event["port"] == "begin":
            if self.staged is not None:
                self.fault(event, "TransactionFailed")
            self.staged, self.spoiled = [], False
        elif event["port"] == "end":
            self.end(event)
        elif fault := self.fault_in_row(event):
            self.spoiled = True
            self.fault(event, fault)
        elif self.staged is not None:
            self.staged.append(event)
        elif not self.apply(event):
            self.fault(event, "TableFull")

    def release(self):
        waiting, self.waiting = self.waiting or [], None
        for event in waiting:
            self.look_up(event)

    def fault(self, event, kind):
        self.said.append(("error", event["n"], kind))

    def fault_in_row(self, event):
        if event["port"] == "clear":
            return None
        if self.ttl and not isinstance(event.get("t"), int):
            return "BadTimestamp"
        if event.get("k") is None or isinstance(event["k"], list):
            return "MissingKey" if event.get("k") is None else "BadKey"
        return "MissingValue" if event["port"] == "update" and "v" not in event else None

    def end(self, event):
        staged, self.staged = self.staged, None
        table, said = dict(self.table), list(self.said)
        if staged is None or self.spoiled:
            self.fault(event, "TransactionFailed")
        elif all(map(self.apply, staged)):
            self.release()
        else:
            self.table, self.said = table, said
            self.fault(event, "TableFull")

    def apply(self, event):
        if event["port"] == "clear":
            self.table = {}
            return True
        key, time, updates = str(event["k"]), event["t"] if self.ttl else 0, event["port"] == "update"
        old, outlived = self.table.get(key), self.ttl and time + self.ttl <= self.clock
        if (old and time < old.written) or (updates and outlived):
            self.said.append(("late", event["n"], None))
        elif not updates and (outlived or not self.ttl):
            self.table.pop(key, None)
        elif not old and len(self.table) >= self.max_entries:
            return False
        elif updates and old and old.value is not None:
            self.table[key] = Entry(event["v"], time, max(time, old.touched), old.serial)
        else:
            self.table[key] = Entry(event["v"] if updates else None, time, time, next(self.serials))
        return True

    def look_up(self, event):
        time = event.get("t")
        if self.ttl and not isinstance(time, int):
            return self.fault(event, "BadTimestamp")
        if isinstance(event.get("k"), list):
            return self.fault(event, "BadKey")
        if self.ttl:
            if time < self.clock - self.ttl:
                return self.said.append(("late", event["n"], None))
            self.clock = max(self.clock, time)
            for key, entry in sorted(self.table.items(), key=lambda pair: (pair[1].touched, pair[1].serial)):
                if entry.touched + self.ttl <= self.clock:
                    del self.table[key]
                    self.said += [("expired", key, entry.value)] * (entry.value is not None)
        key = str(event.get("k"))
        entry = self.table.get(key)
        if not entry or entry.value is None:
            return self.said.append(("discarded", event["n"], None))
        if self.renew and self.ttl:
            self.table[key] = Entry(entry.value, entry.written, max(entry.touched, time), entry.serial)
        self.said.append(("", event["n"], entry.value if self.overwrite else event.get("v", entry.value)))

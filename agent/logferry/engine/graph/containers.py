"""Tracks the lists, sets and dicts inside values of `context.state`, which a plugin may change in place."""

import sys
from collections import Counter, deque
from collections.abc import Hashable, Mapping
from typing import Any

from logferry.engine.graph.stored_values import SCALARS

_MUTABLE = (dict, list, set, deque, bytearray)
Snapshot = list[tuple[Any, list[Any]]]
"""Each container in a value, with its items."""


def snapshot(value: object) -> Snapshot:
    return [(part, items_of(part)) for part in _parts(value).values() if not isinstance(part, tuple)]


def restore(saved: Snapshot) -> None:
    """Put the same items back into the same containers, so that a reference to any of them stays good."""
    for container, items in saved:
        container.clear()
        if isinstance(container, dict):
            for key, item in items:  # Counter.update() would count the pairs
                container[key] = item
        elif isinstance(container, set):
            container.update(items)
        else:
            container.extend(items)


def items_of(container: Any) -> list[Any]:
    return list(container.items() if isinstance(container, dict) else container)


def reachable_elsewhere(values: Mapping[Hashable, Any]) -> set[Hashable]:
    """The keys whose value, or any container in it, has a reference from outside of `values`."""
    by_key = {key: _parts(values[key]) for key in values}
    ids = {key: list(parts) for key, parts in by_key.items()}
    parts = {number: part for each in by_key.values() for number, part in each.items()}
    del by_key
    inside = Counter(map(id, values.values()))
    inside.update(id(child) for part in parts.values() for child in _children(part))
    # An object that only `parts` refers to shows how many references the counting itself adds.
    parts[0] = []
    outside = {number: sys.getrefcount(parts[number]) - inside[number] for number in parts}
    return {key for key in ids if any(outside[number] > outside[0] for number in ids[key])}


def _parts(value: object) -> dict[int, Any]:
    """By id: every container through which the value can be changed."""
    parts, pending = {}, [value] if _can_change(value) else []
    while pending:
        if id(part := pending.pop()) not in parts:
            parts[id(part)] = part
            pending += _children(part)
    return parts


def _children(container: Any) -> list[Any]:
    items = container.values() if isinstance(container, dict) else container
    if isinstance(container, set | bytearray) or SCALARS.issuperset(map(type, items)):
        return []
    return list(filter(_can_change, items))


def _can_change(value: object) -> bool:
    return isinstance(value, _MUTABLE) or (isinstance(value, tuple) and any(map(_can_change, value)))

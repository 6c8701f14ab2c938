"""Destinations that depend on the event: `{field}` templates, and shards by a key."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from logferry.api.language import Expression
from logferry_native.events.batch import Batch

MAX_VALUE_LENGTH = 200
MAX_CACHED_DESTINATIONS = 1024
_PIECE = re.compile(r"\{\{|\}\}|\{((?:[^{}']|'[^']*')+)\}|[{}]|[^{}]+")
# How Vector and Promtail write a field. Read as escaped braces, it would send every event to one place.
_FOREIGN_FIELD = re.compile(r"\{\{ +\.?([A-Za-z_][\w.]*) +\}\}")


class Destination(NamedTuple):
    address: str
    label: str = ""
    """The field values in the address. Messages show these, since the address may hold a secret."""
    problem: str = ""
    """Why these events cannot be routed. If it is set, they become dead letters."""


Routed = Mapping[Destination, Batch]


def split_template(text: str) -> tuple[list[str], list[str]]:
    """Split a template into its literal texts and the expressions between them. Raises ValueError."""
    if found := _FOREIGN_FIELD.search(text):
        raise ValueError(f"a field is written {{{found[1]}}}, not {found[0]}")
    literals, expressions = [""], []
    for piece in _PIECE.finditer(text):
        if piece[1]:
            literals.append("")
            expressions.append(piece[1])
        elif piece[0] in "{}":
            raise ValueError("a field is written {name}; for a brace itself, write {{ or }}")
        else:
            literals[-1] += {"{{": "{", "}}": "}"}.get(piece[0], piece[0])
    return literals, expressions


class Template:
    """Builds each event's address from its fields. Any thread may use it."""

    def __init__(
        self,
        literals: list[str],
        expressions: Mapping[str, Expression],
        order: list[str],
        escape: Callable[[bytes], str],
        validate: Callable[[str], object],
        fallback: str | None,
    ) -> None:
        self.literals, self._expressions, self._order = literals, expressions, order
        self._escape, self._validate, self._fallback = escape, validate, fallback
        self._destination = functools.lru_cache(MAX_CACHED_DESTINATIONS)(self._fill_in)

    @property
    def is_fixed(self) -> bool:
        return not self._order

    @property
    def expressions(self) -> list[tuple[str, Expression]]:
        """What stands between the `literals`: each placeholder's text, and its compiled form."""
        return [(text, self._expressions[text]) for text in self._order]

    def split(self, batch: Batch) -> Routed:
        if self.is_fixed:
            return {Destination(self.literals[0]): batch}
        from logferry_native.events.combine import merge
        from logferry_native.routing.routers import group_by

        values = batch
        for text, expression in self._expressions.items():
            values = expression.assign(values, f"\0{text}", alone=len(self._expressions) == 1)
        firsts, groups = group_by(batch, values, [f"\0{text}" for text in self._expressions])
        columns = [_names_in(firsts, f"\0{text}") for text in self._expressions]
        routed: dict[Destination, Batch] = {}
        shared: dict[Destination, list[Batch]] = {}
        for names, group in zip(zip(*columns, strict=True), groups, strict=True):
            try:
                destination = self._destination(names)
                self._validate(destination.address)
            except ValueError as error:
                destination = self._unroutable(error)
            if routed.setdefault(destination, group) is not group:
                shared.setdefault(destination, [routed[destination]]).append(group)
        routed.update((destination, merge(parts)) for destination, parts in shared.items())
        return routed

    def _fill_in(self, values: tuple[bytes | None, ...]) -> Destination:
        """`values` has one for each distinct expression. Raises ValueError."""
        address, by_text = self.literals[0], dict(zip(self._expressions, values, strict=True))
        for text, literal in zip(self._order, self.literals[1:], strict=True):
            value = by_text[text]
            if not value or value in (b".", b"..") or len(value) > MAX_VALUE_LENGTH:
                raise ValueError(f"{{{text}}} is missing, empty, too long or not a name")
            address += self._escape(value) + literal
        return Destination(address, ", ".join((value or b"").decode(errors="replace") for value in values))

    def _unroutable(self, error: ValueError) -> Destination:
        if self._fallback is not None:
            return Destination(self._fallback, "the fallback")
        return Destination("", problem=f"it cannot be routed: {error}")


def _names_in(batch: Batch, field: str) -> list[bytes | None]:
    """Each event's value as text. A list or a map names nothing."""
    pairs = zip(batch.values(field), batch.texts(field), strict=True)
    return [None if isinstance(value, (list, dict)) else text for value, text in pairs]


class Shards:
    """Spreads events over addresses by a key. Any thread may use it."""

    def __init__(self, addresses: Sequence[str], key: Expression) -> None:
        from logferry_native.routing.routers import HashRouter

        self._key, self._router = key, HashRouter(addresses)

    def split(self, batch: Batch) -> list[Batch | None]:
        """Return a batch for each address, followed by one of the events whose key is null."""
        values = self._key.assign(batch, "\0", alone=True)
        return self._router.split(batch, values, "\0")

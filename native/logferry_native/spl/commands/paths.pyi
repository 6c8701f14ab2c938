from collections.abc import Iterable, Sequence
from typing import final

from typing_extensions import disjoint_base

from logferry_native.spl.commands.base import Command

@disjoint_base
class RouteCommand(Command):
    """A route is a field's name and then steps: a member's name, an index, or None for every element."""

@final
class Prune(RouteCommand):
    """Removes what the routes name, or with `keep` all else. In `patterns`, names have wildcards.

    With `only_with`, an event that lacks that field passes unchanged.
    """

    def __new__(
        cls,
        routes: Iterable[Sequence[str | int | None]],
        patterns: Iterable[Sequence[str | int | None]] = (),
        *,
        keep: bool = False,
        only_with: str | None = None,
    ) -> Prune: ...

@final
class Place(RouteCommand):
    """Moves the field `source` to a path, which has these routes, in the order that expressions try them.

    Where the path cannot be made without destroying a value, the field is renamed to `flat_name`.
    """

    def __new__(
        cls,
        source: str,
        routes: Iterable[Sequence[str | int | None]],
        flat_name: str,
        *,
        overwrite: bool = True,
        absent_removes: bool = False,
    ) -> Place: ...

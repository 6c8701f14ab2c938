from collections.abc import Iterable
from typing import final

from logferry_native.spl.commands.base import Command
from logferry_native.spl.nodes import ExprNode
from logferry_native.values.regex import Regex

@final
class Reshape(Command):
    """Copies each (new, old) pair of `moves` and removes `dropped`.

    Of the other fields, it removes those that match `patterns`, or with `keep_matching` those that do not.
    """

    def __new__(
        cls,
        moves: Iterable[tuple[str, str]] = (),
        dropped: Iterable[str] = (),
        patterns: Iterable[str] = (),
        *,
        keep_matching: bool = False,
    ) -> Reshape: ...

@final
class Pack(Command):
    def __new__(
        cls, target: str, included: Regex | None, excluded: Regex | None, strip: str, keep: bool
    ) -> Pack: ...

@final
class Expand(Command):
    def __new__(cls, members: ExprNode, target: str, dropped: str | None, limit: int) -> Expand: ...

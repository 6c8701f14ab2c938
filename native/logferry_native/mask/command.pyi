from collections.abc import Iterable
from typing import final

from logferry_native.spl.commands.base import Command
from logferry_native.values.regex import Regex

@final
class Mask(Command):
    """`secret_name` matches the end of a name, in a field's name or in decoded text."""

    def __new__(cls, secret_name: Regex | None, patterns: Iterable[Regex], replacement: str) -> Mask: ...

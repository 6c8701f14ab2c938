from collections.abc import Iterable
from typing import final

from logferry_native.spl.commands.base import Command
from logferry_native.values.regex import Regex

@final
class Mask(Command):
    """`secret_name` matches a field's name, and `key_in_text` a key and its separator in raw text."""

    def __new__(
        cls, secret_name: Regex | None, key_in_text: Regex | None, patterns: Iterable[Regex], replacement: str
    ) -> Mask: ...

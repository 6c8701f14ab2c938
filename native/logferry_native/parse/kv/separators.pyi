from collections.abc import Iterable
from typing import final

@final
class CharSet:
    """The characters that the inside of a regex class stands for. Raises ValueError if it is bad."""

    def __new__(cls, members: str) -> CharSet: ...
    def __contains__(self, character: str, /) -> bool: ...

@final
class Separator:
    """Any of `chars`, any of `strings`, a regex, or CEF's space before a key; else any byte up to 0x20.

    It belongs to one tokenizer.
    """

    def __new__(
        cls,
        *,
        chars: str | None = None,
        strings: Iterable[str] | None = None,
        pattern: str | None = None,
        cef: bool = False,
    ) -> Separator: ...

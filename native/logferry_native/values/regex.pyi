from typing import final

@final
class Regex:
    """A PCRE2 pattern. Raises ValueError if it does not compile."""

    def __new__(cls, pattern: str, *, anchored: bool = False, never_empty: bool = False) -> Regex: ...
    @property
    def groups(self) -> int: ...
    @property
    def group_numbers(self) -> dict[str, list[int]]:
        """The number of each named group."""

    def finds(self, text: str) -> bool: ...

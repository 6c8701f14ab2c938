from typing import Literal, final

from logferry_native.parse.kv.separators import CharSet

@final
class CaseMap: ...

@final
class Editor:
    """Trims, removes characters, then changes case. It belongs to one parser."""

    def __new__(
        cls,
        trim: CharSet | None = None,
        remove: CharSet | None = None,
        case: Literal["lowercase", "uppercase", "capitalize"] | None = None,
    ) -> Editor: ...

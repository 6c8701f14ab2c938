from datetime import tzinfo
from typing import final

from logferry_native.spl.nodes import Call, ExprNode, Function

AS_TIMESTAMP: Function
TIME_ORDER: Function
"""-1, 0 or 1. A time and a number compare as instants, and other values as they always do."""
FUNCTIONS: dict[str, Function]

@final
class ParseTime(Call):
    misses: int
    def __new__(cls, text: ExprNode, format: str, zone: tzinfo | None) -> ParseTime:
        """A `zone` of None means the machine's time zone."""

@final
class CastTime(Call):
    misses: int
    def __new__(cls, value: ExprNode) -> CastTime: ...

@final
class FormatTime(Call):
    def __new__(cls, time: ExprNode, format: str, zone: tzinfo | None) -> FormatTime: ...

from typing import final

from logferry_native.parse.kv.tokenizer import Tokenizer
from logferry_native.spl.nodes import Call, ExprNode, Function
from logferry_native.values.regex import Regex

FUNCTIONS: dict[str, Function]

@final
class RegexLike(Call):
    def __new__(cls, text: ExprNode, regex: Regex) -> RegexLike: ...

@final
class RegexExtract(Call):
    misses: int
    def __new__(cls, text: ExprNode, regex: Regex, group: int) -> RegexExtract: ...

@final
class RegexReplace(Call):
    def __new__(cls, text: ExprNode, regex: Regex, replacement: list[str | int]) -> RegexReplace:
        """The replacement's numbers stand for groups."""

@final
class HasPairs(Call):
    def __new__(cls, text: ExprNode, tokenizer: Tokenizer) -> HasPairs: ...

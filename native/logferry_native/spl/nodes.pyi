from collections.abc import Callable, Iterable, Sequence
from typing import Any, final

from typing_extensions import disjoint_base

@disjoint_base
class ExprNode:
    @property
    def depth(self) -> int: ...
    @property
    def size(self) -> float: ...

@final
class Literal(ExprNode):
    def __new__(cls, value: object, *, is_number: bool = False) -> Literal:
        """With `is_number`, the value is a JSON number's spelling."""

@final
class FieldValue(ExprNode):
    def __new__(cls, name: str) -> FieldValue: ...

@final
class Logic(ExprNode):
    def __new__(cls, operands: Iterable[ExprNode], *, is_or: bool) -> Logic: ...

@final
class IsNull(ExprNode):
    def __new__(cls, operand: ExprNode) -> IsNull: ...

@final
class Compare(ExprNode):
    def __new__(cls, operator: str, subject: ExprNode, others: Iterable[ExprNode]) -> Compare: ...

@final
class Case(ExprNode):
    def __new__(cls, parts: Iterable[ExprNode]) -> Case: ...

@final
class Coalesce(ExprNode):
    def __new__(cls, operands: Iterable[ExprNode]) -> Coalesce: ...

@disjoint_base
class Call(ExprNode):
    @property
    def arguments(self) -> list[tuple[ExprNode, str]]:
        """Each argument, with the letter of the type that it is converted to."""

@disjoint_base
class Function:
    @property
    def least(self) -> int: ...
    @property
    def most(self) -> int: ...
    def __call__(self, *arguments: ExprNode) -> ExprNode: ...

@final
class PythonCall(Call):
    def __new__(
        cls, name: str, function: Callable[..., Any], arguments: Sequence[ExprNode], takes: str = "a"
    ) -> PythonCall: ...

@final
class EventId(ExprNode): ...

from collections.abc import Callable, Iterable, Sequence
from typing import Any, final

from typing_extensions import disjoint_base

@disjoint_base
class Node:
    @property
    def depth(self) -> int: ...
    @property
    def size(self) -> float: ...

@final
class Literal(Node):
    def __new__(cls, value: object, *, is_number: bool = False) -> Literal:
        """With `is_number`, the value is a JSON number's spelling."""

@final
class FieldValue(Node):
    def __new__(cls, name: str) -> FieldValue: ...

@final
class Logic(Node):
    def __new__(cls, operands: Iterable[Node], *, is_or: bool) -> Logic: ...

@final
class IsNull(Node):
    def __new__(cls, operand: Node) -> IsNull: ...

@final
class Compare(Node):
    def __new__(cls, operator: str, subject: Node, others: Iterable[Node]) -> Compare: ...

@final
class Case(Node):
    def __new__(cls, parts: Iterable[Node]) -> Case: ...

@final
class Coalesce(Node):
    def __new__(cls, operands: Iterable[Node]) -> Coalesce: ...

@disjoint_base
class Call(Node): ...

@final
class Function:
    @property
    def least(self) -> int: ...
    @property
    def most(self) -> int: ...
    def __call__(self, *arguments: Node) -> Node: ...

@final
class PythonCall(Call):
    def __new__(
        cls, name: str, function: Callable[..., Any], arguments: Sequence[Node], takes: str = "a"
    ) -> PythonCall: ...

@final
class EventId(Node): ...

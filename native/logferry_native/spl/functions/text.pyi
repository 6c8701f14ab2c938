from typing import final

from logferry_native.spl.nodes import Call, Function, Node

FUNCTIONS: dict[str, Function]

@final
class ChangeCase(Call):
    def __new__(cls, text: Node, case: str) -> ChangeCase: ...

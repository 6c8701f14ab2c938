from typing import final

from logferry_native.spl.nodes import Call, ExprNode, Function

FUNCTIONS: dict[str, Function]

@final
class ChangeCase(Call):
    def __new__(cls, text: ExprNode, case: str) -> ChangeCase: ...

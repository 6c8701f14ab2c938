from logferry_native.nodes import Function

MEMBER: Function
SCALAR: Function
FUNCTIONS: dict[str, Function]

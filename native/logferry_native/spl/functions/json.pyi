from logferry_native.spl.nodes import Function

MEMBER: Function
SCALAR: Function
FUNCTIONS: dict[str, Function]

from logferry_native.spl.nodes import Function

HAS_MEMBERS: Function
FUNCTIONS: dict[str, Function]

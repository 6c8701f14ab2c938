from logferry_native.spl.nodes import Function

OPERATORS: dict[str, Function]
CASTS: dict[str, Function]
FUNCTIONS: dict[str, Function]

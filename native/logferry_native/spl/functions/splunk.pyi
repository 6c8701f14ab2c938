from logferry_native.spl.nodes import Function

PLUS: Function
DIVIDE: Function
PLAIN_NUMBER: Function
SUBSTR: Function
TOSTRING: Function

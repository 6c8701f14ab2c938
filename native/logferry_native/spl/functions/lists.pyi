from logferry_native.spl.nodes import Function

FUNCTIONS: dict[str, Function]
"""Its `contains` and `length` take the place of those for text, and call them for anything but a list."""

from logferry_native.spl.nodes import Function

ANY_EQUAL: Function
"""Splunk's `=`: a list equals any other value that one of its elements equals."""
FUNCTIONS: dict[str, Function]
"""Its `contains` and `length` take the place of those for text, and call them for anything but a list."""

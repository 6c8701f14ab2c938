"""The rule for assigning to `timestamp`: only a null that the program spells out removes it."""

import re

from msgspec.structs import replace

from logferry.spl.syntax import Apply, Constant, Name, Tree
from logferry_native.spl.valid_time import is_instant

TIMESTAMP = "timestamp"
UNREADABLE_TIME = "timestamp_extracted"
"""Where a value goes that was put in `timestamp`, and is not a time."""
_NOT_RFC_3339 = {"format_time": "%[aAbBhcDxp]|/|^%[demH]\\W", "date_format": "%[abMWpr]|/|^%[demH]\\W"}


def or_old_time(tree: Tree) -> Tree:
    """Rewrite the value so that it is the event's present `timestamp` wherever it turns out to be null."""
    old = Name(tree.at, (TIMESTAMP,), is_quoted=True)
    if isinstance(tree, Constant) or (isinstance(tree, Name) and tree.parts == old.parts):
        return tree
    if isinstance(tree, Apply) and tree.function == "null":
        return tree
    # The parser names CASE with a leading space, so that no function can have its name.
    if isinstance(tree, Apply) and tree.function in ("if", " case", " case of") and tree.arguments[1:]:
        start = 1 if tree.function == " case of" else 0
        parts = list(tree.arguments)
        has_else = (len(parts) - start) % 2
        for index in range(start + 1, len(parts), 2):
            parts[index] = or_old_time(parts[index])
        otherwise = or_old_time(parts.pop()) if has_else else old
        return replace(tree, arguments=(*parts, otherwise))
    return Apply(tree.at, "coalesce", (tree, old), tree.depth + 1)


def is_never_a_time(tree: Tree) -> bool:
    """Whether the value can be seen not to be an instant."""
    if isinstance(tree, Constant):
        return tree.value is not None and not is_instant(str(tree.value))
    if isinstance(tree, Apply) and tree.function in _NOT_RFC_3339 and tree.arguments[1:]:
        format = tree.arguments[1]
        return isinstance(format, Constant) and bool(
            re.search(_NOT_RFC_3339[tree.function], str(format.value))
        )
    return False

"""Describes the types and defaults of options, for error messages, the reference and the JSON Schema."""

import json
import types
import typing
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from logferry.api.option_types import Address, Duration, Size
from logferry.api.options import REQUIRED, Options
from logferry.api.secret import Secret

_NAMES: dict[Any, str] = {
    str: "text",
    int: "integer",
    float: "number",
    bool: "true or false",
    list: "list",
    dict: "table",
    Any: "any value",
    Duration: "duration",
    Size: "size",
    Address: "address",
    Path: "path",
    Secret: "secret text",
}


def alternatives(kind: Any) -> list[Any]:
    """The members of a union type, except None, which TOML cannot express."""
    members = typing.get_args(kind) if typing.get_origin(kind) in (typing.Union, types.UnionType) else [kind]
    return [member for member in members if member is not type(None)]


def is_table(kind: Any) -> bool:
    return typing.get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Options)


def describe_type(kind: Any) -> str:
    if (members := alternatives(kind)) != [kind]:
        return " or ".join(map(describe_type, members))
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return " or ".join(f'"{choice}"' for choice in arguments)
    if origin in (list, tuple, set, frozenset, Sequence):
        return f"list of {describe_type(arguments[0])}"
    if origin in (dict, Mapping):
        return f"table of {describe_type(arguments[1])}"
    return "table" if is_table(kind) else _NAMES.get(kind) or getattr(kind, "__name__", str(kind))


def written_default(default: object) -> object:
    """The default as a config would write it, or None if there is none to show."""
    if default is REQUIRED or default in (None, "", ()) or isinstance(default, Secret | Options):
        return None
    if isinstance(default, Duration | Size | Path):
        return str(default)
    return json.loads(json.dumps(default, default=str))


def describe_value(value: object) -> str:
    """Describe a value by its type alone, since it may be a secret."""
    if isinstance(value, bool):
        return "a boolean"
    if isinstance(value, str):
        return "text"
    if isinstance(value, list | dict) and value:
        items = value.values() if isinstance(value, dict) else value
        return f"a {_NAMES[type(value)]} holding {' and '.join(sorted(set(map(describe_value, items))))}"
    return "an integer" if isinstance(value, int) else f"a {_NAMES.get(type(value), 'date or time')}"

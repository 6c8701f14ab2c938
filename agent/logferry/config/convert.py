"""Converts a TOML table to typed options, and reports every mistake."""

import os
import typing
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from logferry.api.errors import explain
from logferry.api.option_types import Address, Duration, Size
from logferry.api.options import REQUIRED, Declared, Options, declared_options
from logferry.api.secret import Secret
from logferry.config.document import Document, Unusable
from logferry.config.equivalents import equivalent_option
from logferry.config.settings import Settings
from logferry.config.type_descriptions import alternatives, describe_type, describe_value, is_table
from logferry.config.variables import FromVariable, secret_of
from logferry.messages.phrases import suggest
from logferry.messages.redaction import is_maybe_public

T = TypeVar("T", bound=Options)


class _Mistake(Exception):
    """A mistake in a value. It is no ValueError, since msgspec would wrap that and change its message."""


def build(
    cls: type[T], table: Mapping[str, Any], place: str, document: Document, other_keys: Iterable[str] = ()
) -> T | None:
    """Return the options, or None if one is unusable. `other_keys` are allowed, and left to the caller."""
    declared = declared_options(cls)
    known = {*declared, *other_keys}
    for name in table:
        if name not in known:
            if ours := equivalent_option(name, known):
                advice = f'did you mean "{ours}"?'
            elif name in declared_options(Settings):  # TOML gives it to the last table above it
                advice = "it belongs at the top of the config, before the first [table]"
            else:
                advice = suggest(name, known)
            document.report(_within(place, name), f"unknown option; {advice}")
    values = {}
    for name, declaration in declared.items():
        if name in table:
            values[name] = convert(table[name], declaration, _within(place, name), document)
        elif declaration.default is REQUIRED:
            wanted = f"{describe_type(declaration.type)}. {declaration.option.help}".strip()
            document.report(place, f'the option "{name}" is missing; add it, as {wanted}')
            values[name] = Unusable()
    if any(isinstance(value, Unusable) for value in values.values()):
        return None
    options = cls(**values)
    try:
        for problem in options.check():
            document.report(_within(place, problem.place), problem.message)
    except Exception as error:
        document.report(place, explain(error))
    return options


def convert(value: Any, declared: Declared, place: str, document: Document) -> Any:
    """Return the typed value, or report the mistake and return Unusable."""
    kind, *others = alternatives(declared.type)
    if others and typing.get_origin(others[-1]) in (list, tuple):  # one value, or a list of them
        declared = declared._replace(type=others[-1] if isinstance(value, list) else kind)
    if is_table(kind) and isinstance(value, dict):
        return build(kind, value, place, document) or Unusable()
    if typing.get_origin(kind) is dict and is_table(inner := typing.get_args(kind)[1]) and _is_tables(value):
        # Built here, since msgspec's hook is not told the name, which a mistake's place needs.
        tables = {name: build(inner, table, _within(place, name), document) for name, table in value.items()}
        return Unusable() if None in tables.values() else tables
    if _holds_unusable(value):
        return Unusable()
    # msgspec takes no union with a table in it, and the value is not a table.
    wanted = others[-1] if others and is_table(kind) else declared.type
    originals: dict[int, Any] = {}
    try:
        converted = msgspec.convert(
            _plain(value, originals),
            wanted,
            strict=not isinstance(value, FromVariable),
            dec_hook=lambda custom, given: _custom(custom, originals.get(id(given), given), place, document),
        )
        _check_bounds(converted, declared)
        return converted
    except msgspec.ValidationError:
        document.report(place, _mismatch(value, declared.type))
    except _Mistake as mistake:
        if mistake.args:
            document.report(place, str(mistake))
    return Unusable()


def _within(place: str, name: str) -> str:
    return f"{place}.{name}".strip(".")


def _is_tables(value: Any) -> bool:
    return isinstance(value, dict) and all(isinstance(item, dict) for item in value.values())


def _holds_unusable(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return isinstance(value, Unusable) or any(map(_holds_unusable, items))


def _plain(value: Any, originals: dict[int, Any]) -> Any:
    """Copy a value with each FromVariable as a plain str, which msgspec needs.

    `originals` maps the id of each copy to its original, which knows the variables that it came from.
    """
    if isinstance(value, dict):
        plain: Any = {key: _plain(item, originals) for key, item in value.items()}
    elif isinstance(value, list):
        plain = [_plain(item, originals) for item in value]
    elif isinstance(value, FromVariable):
        plain = str(value)
    else:
        return value
    originals[id(plain)] = value
    return plain


def _custom(kind: type, value: Any, place: str, document: Document) -> Any:
    """Convert a value to a type that msgspec does not know."""
    if is_table(kind) and isinstance(value, dict):
        if (options := build(kind, value, place, document)) is None:
            raise _Mistake
        return options
    if kind is Duration and type(value) in (int, float):
        raise _Mistake(f'a duration needs its unit, like "{value}s" or "{value}ms"')
    if kind is Size and (type(value) is int or (isinstance(value, str) and value.isdecimal())):
        return Size(int(value))
    if kind is Address and type(value) is int:
        value = str(value)
    if not isinstance(value, str) or kind not in (Address, Duration, Size, Secret, Path):
        raise TypeError
    if kind is Secret and value.startswith("$") and value[1:] in os.environ and type(value) is str:
        raise _Mistake("a variable is written in braces, like ${NAME}")
    if kind is Secret:
        return secret_of(value, maybe_public=is_maybe_public(place))
    if kind is Path:
        if not value or "\0" in value:
            raise _Mistake("a path cannot be empty or hold a NUL")
        return document.folder / os.path.expanduser(value)
    try:
        return kind(str(value))
    except (ValueError, OverflowError) as error:
        raise _Mistake(str(error)) from None


def _check_bounds(value: Any, declared: Declared) -> None:
    minimum, maximum = declared.option.min, declared.option.max
    if minimum is not None and not value >= minimum:
        raise _Mistake(f"it must be at least {type(value)(minimum)}")
    if maximum is not None and not value <= maximum:
        raise _Mistake(f"it must be at most {type(value)(maximum)}")


def _mismatch(value: Any, wanted: Any) -> str:
    kind = alternatives(wanted)[0]
    if typing.get_origin(kind) is Literal and isinstance(value, str):
        return f'"{value}" is not a choice; {suggest(value, map(str, typing.get_args(kind)))}'
    message = f"expected {describe_type(wanted)}, found {describe_value(value)}"
    if describe_type(kind).startswith("list") and not isinstance(value, list | dict):
        return f"{message}; put it in square brackets"
    if kind in (int, float, bool) and isinstance(value, str) and _converts_from_text(value, kind):
        return f"{message}; write it without quotes"
    if kind is int and isinstance(value, float):
        return f"{message}; write it with digits alone"
    if kind in (str, Address, Secret, Path) and not isinstance(value, list | dict):
        return f"{message}; put it in quotes"
    if is_table(kind):
        return f"{message}; write {{ {next(iter(declared_options(kind)), 'key')} = ... }}"
    return message


def _converts_from_text(text: str, kind: type) -> bool:
    try:
        msgspec.convert(str(text), kind, strict=False)
    except msgspec.ValidationError:
        return False
    return True

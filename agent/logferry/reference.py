"""Prints docs/reference.md, from the options that the built-in components declare."""

import inspect
import json
from collections.abc import Collection, Iterator

from logferry.components import Component
from logferry.config.load import Settings
from logferry.option_types import Duration, Size
from logferry.options import REQUIRED, declared_options
from logferry.registry import KINDS, Registry
from logferry.wording import alternatives, describe_type, is_table

_HEAD = ["| Option | Type | Default | Meaning |", "|---|---|---|---|"]


def reference() -> str:
    lines = ["# Option reference", "", "`make docs` writes this page from the components' declarations.", ""]
    lines += ["## The top of a config", "", *_HEAD, *_rows(Settings), ""]
    registry = Registry()
    for base in sorted(Component.__subclasses__(), key=lambda base: KINDS.index(base.kind)):
        lines += [f"## {base.kind.title()}s", "", f"Every {base.kind} has:", "", *_HEAD, *_rows(base), ""]
        for name in registry.names(base.kind):
            for cls in registry.find(base.kind, name):
                if cls.__module__.startswith("logferry_plugins."):
                    rows = list(_rows(cls, skip=declared_options(base)))
                    lines += [f"### `{name}` {base.kind}", "", inspect.getdoc(cls) or "", ""]
                    lines += [*_HEAD, *rows, ""] * bool(rows)
    return "\n".join(lines)


def _rows(cls: type, prefix: str = "", skip: Collection[str] = ()) -> Iterator[str]:
    declared = declared_options(cls)
    for name in sorted(declared, key=lambda name: declared[name].default is not REQUIRED):
        if name in skip:
            continue
        kind, default, option = declared[name]
        cells = [f"`{prefix}{name}`", describe_type(kind), _spell(default), option.help]
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
        if is_table(table := alternatives(kind)[0]):
            yield from _rows(table, f"{prefix}{name}.")


def _spell(default: object) -> str:
    if default is REQUIRED:
        return "required"
    if default in (None, "", ()):
        return ""
    return f"`{json.dumps(str(default) if isinstance(default, Duration | Size) else default)}`"


if __name__ == "__main__":
    print(reference(), end="")

"""Prints docs/reference.md, from the options that the built-in components declare."""

import inspect
import json
from collections.abc import Collection, Iterator

from logferry.api.components import Component
from logferry.api.options import REQUIRED, declared_options
from logferry.config.registry import BUILT_IN, KINDS, Registry
from logferry.config.settings import Settings
from logferry.config.type_descriptions import alternatives, describe_type, is_table, written_default

_HEAD = ["| Option | Type | Default | Meaning |", "|---|---|---|---|"]


def reference() -> str:
    lines = ["# Option reference", "", "`make docs` writes this page from the components' declarations.", ""]
    lines += ["## The top of a config", "", *_HEAD, *_rows(Settings), ""]
    registry = Registry()
    for base in sorted(Component.__subclasses__(), key=lambda base: KINDS.index(base.kind)):
        lines += [f"## {base.kind.title()}s", "", f"Every {base.kind} has:", "", *_HEAD, *_rows(base), ""]
        for name in registry.names(base.kind):
            for cls in registry.find(base.kind, name):
                if cls.__module__.startswith(BUILT_IN):
                    rows = list(_rows(cls, skip=declared_options(base)))
                    lines += [f"### `{name}` {base.kind}", "", inspect.getdoc(cls) or "", ""]
                    if rows:
                        lines += [*_HEAD, *rows, ""]
    return "\n".join(lines)


def describe_options(cls: type, prefix: str = "", skip: Collection[str] = ()) -> Iterator[tuple[str, ...]]:
    """Yield the name, type, default and help text of each option, the required ones first."""
    declared = declared_options(cls)
    for name in sorted(declared, key=lambda name: declared[name].default is not REQUIRED):
        if name in skip:
            continue
        kind, default, option = declared[name]
        written = written_default(default)
        spelled = "required" if default is REQUIRED else "" if written is None else json.dumps(written)
        yield prefix + name, describe_type(kind), spelled, option.help
        if is_table(table := alternatives(kind)[0]):
            yield from describe_options(table, f"{prefix}{name}.")


def _rows(cls: type, skip: Collection[str] = ()) -> Iterator[str]:
    for name, kind, default, meaning in describe_options(cls, skip=skip):
        cells = [f"`{name}`", kind, default if default in ("", "required") else f"`{default}`", meaning]
        yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


if __name__ == "__main__":
    print(reference(), end="")

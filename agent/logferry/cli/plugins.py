"""`logferry plugins` and `logferry schema`."""

import inspect
import json
import textwrap
from collections.abc import Iterator
from typing import Any

import click

from logferry.api.components import Component
from logferry.cli.new_plugin import new
from logferry.config.json_schema import json_schema
from logferry.config.reference import describe_options
from logferry.config.registry import KINDS, Registry
from logferry.messages.log import printable
from logferry.messages.phrases import suggest

WIDTH = 100


class _Plugins(click.Command):
    """Hands `plugins new` to its own command. A click group could not also take a component's name."""

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        if args[:1] == ["new"]:
            return new.make_context(f"{info_name} new", args[1:], parent, **extra)
        return super().make_context(info_name, args, parent, **extra)


@click.command(cls=_Plugins)
@click.argument("name", required=False)
def plugins(name: str | None) -> None:
    """List the components and where each came from, or show the options of one.

    NAME is like `kafka`, or like `sink.kafka`. `logferry plugins new NAME` starts a plugin of your own.
    """
    registry = Registry()
    classes = registry.all()
    if name is None:
        lines = list(_listing(registry, classes))
    else:
        chosen = [cls for cls in classes if name in (cls.type_name, f"{cls.kind}.{cls.type_name}")]
        lines = [line for cls in chosen for line in _details(registry, cls)]
        if function := registry.functions.get(name.lower()):
            lines += [f"{name}{inspect.signature(function)}, a function from {registry.origin_of(function)}"]
            lines += (inspect.getdoc(function) or "").splitlines()
        if not lines:
            advice = suggest(name, {*(cls.type_name for cls in classes), *registry.functions})
            raise click.BadParameter(printable(f'no component "{name}"; {advice}'), param_hint="NAME")
    click.echo("\n".join(map(printable, lines)).rstrip())
    for plugin, reason in registry.failures.items():
        click.echo(printable(f"the plugin {plugin} failed to load: {reason}"), err=True)


def _summary(thing: object) -> str:
    return (vars(thing).get("__doc__") or getattr(thing, "__doc__", None) or "").strip().partition("\n")[0]


def _listing(registry: Registry, classes: list[type[Component]]) -> Iterator[str]:
    rows = [("KIND", "NAME", "FROM", "")]
    for kind in KINDS:
        rows += [(kind, c.type_name, registry.origin_of(c), _summary(c)) for c in classes if c.kind == kind]
    rows += [("function", name, registry.origin_of(f), _summary(f)) for name, f in registry.functions.items()]
    widths = [max(len(row[column]) for row in rows) for column in range(3)]
    for *cells, summary in rows:
        yield "  ".join([*map(str.ljust, cells, widths), summary.partition(". ")[0].rstrip(".")]).rstrip()


def _details(registry: Registry, cls: type[Component]) -> Iterator[str]:
    yield f'{cls.kind} "{cls.type_name}", from {registry.origin_of(cls)} ({cls.__module__})'
    yield from inspect.cleandoc(cls.__doc__ or "").splitlines()
    yield ""
    for name, kind, default, meaning in describe_options(cls):
        remark = "" if not default else ", required" if default == "required" else f", by default {default}"
        yield f"  {name}: {kind}{remark}"
        yield from textwrap.wrap(meaning, WIDTH, initial_indent=" " * 6, subsequent_indent=" " * 6)
    yield ""


@click.command()
def schema() -> None:
    """Print a JSON Schema of the config, for editors. It covers the installed plugins."""
    click.echo(json.dumps(json_schema(Registry()), indent=2))

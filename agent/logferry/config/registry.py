"""Finds the installed components."""

from collections.abc import Callable, Iterable
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from logferry.api import hooks
from logferry.api.components import Component
from logferry.api.errors import explain

KINDS = ("source", "transform", "sink")
BUILT_IN = "logferry_plugins."


class Registry:
    """The installed components and functions. An entry point named like `sink.http` loads on first use."""

    def __init__(self, plugins: Iterable[object] = ()) -> None:
        """`plugins` are modules or objects to use beside the installed ones."""
        self.failures: dict[str, str] = {}
        self.functions: dict[str, Callable[..., Any]] = {}
        self._manager = pluggy.PluginManager(hooks.PROJECT)
        self._manager.add_hookspecs(hooks)
        self._classes: dict[str, list[type[Component]]] = {}
        self._entries: dict[object, EntryPoint | None] = {}
        self._unloaded: dict[str, list[EntryPoint]] = {}
        for entry in entry_points(group=hooks.PROJECT):
            kind, _, name = entry.name.partition(".")
            if kind in KINDS and name:
                self._unloaded.setdefault(entry.name, []).append(entry)
            else:
                self._load(entry)
        for plugin in plugins:
            self._register(plugin)

    def names(self, kind: str) -> list[str]:
        keys = {*self._classes, *self._unloaded}
        return sorted(key.partition(".")[2] for key in keys if key.startswith(f"{kind}."))

    def find(self, kind: str, name: str) -> list[type[Component]]:
        """Return the classes of this name. A plugin overrides a built-in; several results are a conflict."""
        for entry in self._unloaded.pop(f"{kind}.{name}", []):
            self._load(entry)
        classes = self._classes.get(f"{kind}.{name}", [])
        return [cls for cls in classes if not cls.__module__.startswith(BUILT_IN)] or classes

    def all(self) -> list[type[Component]]:
        return [cls for kind in KINDS for name in self.names(kind) for cls in self.find(kind, name)]

    def origin_of(self, offered: object) -> str:
        """The distribution that a class or a function came from."""
        entry = self._entries.get(offered)
        return f"{entry.dist.name} {entry.dist.version}" if entry and entry.dist else "this program"

    def _load(self, entry: EntryPoint) -> None:
        try:
            self._register(entry.load(), entry)
        except (Exception, SystemExit) as error:
            self.failures[f'"{entry.name}" ({entry.value})'] = explain(error)

    def _register(self, plugin: object, entry: EntryPoint | None = None) -> None:
        if self._manager.is_registered(plugin):
            return
        others = self._manager.get_plugins()
        try:
            self._manager.register(plugin)
            self._manager.check_pending()
            offers = self._manager.subset_hook_caller("logferry_components", others)()
            function_offers = self._manager.subset_hook_caller("logferry_functions", others)()
            functions = {
                function.__name__.lower(): function for offer in function_offers for function in offer
            }
            if clashes := functions.keys() & self.functions.keys():
                raise TypeError(f"another plugin has a function {min(clashes)}() too")
            if not offers and not function_offers:
                raise TypeError(f"{plugin!r} has no logferry_components() marked with @logferry.hookimpl")
            classes = [cls for offer in offers for cls in offer]
            for cls in classes:
                if not (isinstance(cls, type) and issubclass(cls, Component) and cls.type_name):
                    raise TypeError(
                        f'{cls!r} is not a class like `class Clip(logferry.Transform, name="clip")`'
                    )
        except Exception:
            self._manager.unregister(plugin, self._manager.get_canonical_name(plugin))
            raise
        self.functions |= functions
        self._entries |= dict.fromkeys([*classes, *functions.values()], entry)
        for cls in classes:
            self._classes.setdefault(f"{cls.kind}.{cls.type_name}", []).append(cls)

"""Loads a step's file and the neighbours that it imports, as a package that no other step or load shares."""

import ast
import builtins
import functools
import importlib.util
import itertools
import sys
import types
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from typing import Any

_numbers = itertools.count()


class StepModules:
    def __init__(self, file: Path) -> None:
        self._file, self._package = file, f"logferry_step_{next(_numbers)}"
        self._neighbours: dict[str, list[Path]] = {}
        # print() goes to stderr, because a sink may be writing events to stdout.
        self._builtins = vars(builtins) | {
            "__import__": self._import,
            "print": functools.partial(print, file=sys.stderr),
        }

    def files(self) -> list[Path]:
        """The file and each neighbour that it may import, even indirectly or inside a function."""
        files = [self._file]
        for file in files:
            with suppress(OSError, SyntaxError, ValueError):  # importing it will report that
                for name in _imported_names(ast.parse(file.read_bytes())):
                    files += [each for each in self._files_of(name) if each not in files]
        return files

    def load(self) -> types.ModuleType:
        package = sys.modules[self._package] = types.ModuleType(self._package)
        package.__path__ = [str(self._file.parent)]
        sys.meta_path.insert(0, self)
        importlib.invalidate_caches()
        name = f"{self._package}.{self._file.stem.replace('.', '_')}"
        # The dataclasses module looks up a class's module in sys.modules.
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__, module.__package__ = str(self._file), self._package
        _Loader(name, str(self._file), self._builtins).exec_module(module)
        return module

    def unload(self) -> None:
        # A new list, since another thread may be going through the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        for name in list(sys.modules):
            if name.partition(".")[0] == self._package:
                del sys.modules[name]

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{self._package}.") else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path, self._builtins)
        return spec

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> types.ModuleType:
        top = name.partition(".")[0]
        if level or not self._is_neighbour(top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        return builtins.__import__(name, {"__package__": self._package}, None, fromlist, 1)

    def _files_of(self, name: str) -> list[Path]:
        if name not in self._neighbours:
            folder = self._file.parent
            self._neighbours[name] = [*folder.glob(f"{name}.py"), *sorted(folder.glob(f"{name}/**/*.py"))]
        return self._neighbours[name]

    def _is_neighbour(self, name: str) -> bool:
        """An installed module comes first, so that a step called json.py can import json."""
        if not (files := self._files_of(name)):
            return False
        spec = importlib.util.find_spec(name)
        return spec is None or spec.origin is None or Path(spec.origin) in files


class _Loader(SourceFileLoader):
    """Uses no bytecode cache, which would litter the config's folder and can miss a quick edit."""

    def __init__(self, name: str, path: str, own_builtins: dict[str, Any]) -> None:
        super().__init__(name, path)
        self._builtins = own_builtins

    def exec_module(self, module: types.ModuleType) -> None:
        vars(module)["__builtins__"] = self._builtins
        exec(compile(Path(self.path).read_bytes(), self.path, "exec"), vars(module))


def _imported_names(tree: ast.Module) -> list[str]:
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module:
            names.append(node.module)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names += [alias.name for alias in node.names if alias.name != "*"]
    return [name.partition(".")[0] for name in names]

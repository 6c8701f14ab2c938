"""Reads the entry points of the installed distributions.

importlib.metadata finds the same ones, but it imports `email` and `zipfile`, which costs a run a tenth of its
start-up. So it is used only for what is rare: a distribution's version, and zip files and eggs.
"""

import functools
import importlib
import os
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple


class EntryPoint(NamedTuple):
    name: str
    value: str
    """`module` or `module:attribute`, either of which may be followed by `[extras]`."""
    distribution: str

    def load(self) -> object:
        module, _, attribute = (part.strip() for part in self.value.partition("[")[0].partition(":"))
        return functools.reduce(getattr, filter(None, attribute.split(".")), importlib.import_module(module))

    def describe_distribution(self) -> str:
        from importlib.metadata import distribution

        found = distribution(self.distribution)
        return f"{found.name} {found.version}"


def entry_points(group: str) -> list[EntryPoint]:
    """Of two distributions with one name, only the first on `sys.path` counts."""
    texts: dict[str, str] = {}
    for place in sys.path:
        for distribution, text in _distributions_in(os.fspath(place) or "."):
            texts.setdefault(re.sub(r"[-_.]+", "_", distribution).lower(), text)
    return [
        EntryPoint(name, value, distribution)
        for distribution, text in texts.items()
        for name, value in _section(text, group)
    ]


def _distributions_in(place: str) -> Iterator[tuple[str, str]]:
    """Yields each one's name, and the text of its entry_points.txt."""
    if os.path.isfile(place) or (place.endswith(".egg") and os.path.isdir(place)):
        from importlib.metadata import distributions

        for found in distributions(path=[place]):
            yield found.name, found.read_text("entry_points.txt") or ""
        return
    try:
        names = os.listdir(place)
    except OSError:
        return
    for name in names:
        if name.endswith((".dist-info", ".egg-info")):
            yield name.rpartition(".")[0].partition("-")[0], _read(f"{place}/{name}/entry_points.txt")


def _read(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read().decode()
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return ""


def _section(text: str, group: str) -> Iterator[tuple[str, str]]:
    if group not in text:
        return
    section = ""
    for line in map(str.strip, text.splitlines()):
        if line.startswith("["):
            section = line.strip("[]")
        elif section == group and "=" in line and not line.startswith("#"):
            name, _, value = line.partition("=")
            yield name.strip(), value.strip()
